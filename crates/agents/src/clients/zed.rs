//! Zed, which keeps servers among its settings, calls them context servers, and counts `timeout` in seconds.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::client::{Client, Declared, Evidence, Timeouts};
use crate::error::{FileError, ServerError};
use crate::fields::Fields;
use crate::origin::Origin;
use crate::places::UserPlaces;
use crate::scope::Scope;
use crate::sections::{Entry, entries_under};
use crate::server::Transport;

pub struct Zed;

impl Client for Zed {
    fn id(&self) -> &'static str {
        "zed"
    }

    fn name(&self) -> &'static str {
        "Zed"
    }

    fn project_files(&self) -> &'static [&'static str] {
        &[".zed/settings.json"]
    }

    fn user_files(&self, places: &UserPlaces) -> Vec<PathBuf> {
        vec![places.config_file("zed/settings.json")]
    }

    fn recognize(&self, _file: &Path, document: &Value) -> Option<Evidence> {
        (!document["context_servers"].is_null()).then_some(Evidence::Layout)
    }

    fn entries(&self, document: &Value, _origin: &Origin, notes: &mut Vec<String>) -> Result<Vec<Entry>, FileError> {
        entries_under(document, "context_servers", notes)
    }

    fn translate(&self, fields: &mut Fields, scope: &Scope) -> Result<(), ServerError> {
        // Older versions have the program in an object of its own.
        fields.flatten("command", "");
        fields.rename(&["path"], "command");
        if !fields.has("command") && !fields.has("url") {
            return Err(ServerError::NotAServer(
                "it sets up an extension of Zed, and only that knows the server's command",
            ));
        }
        fields.ignore(&["source", "remote"]);
        fields.set_default("timeout", scope.document["context_server_timeout"].clone());
        Ok(())
    }

    fn timeouts(&self) -> Timeouts {
        Timeouts::SECONDS
    }

    fn remote_transport(&self, _declared: Declared) -> Transport {
        Transport::StreamableHttp
    }
}
