//! Goose, which calls servers extensions, and counts `timeout` in seconds. Its config maps names to them, and a recipe
//! lists them.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::client::{Client, Evidence, Timeouts};
use crate::error::{FileError, ServerError};
use crate::fields::{Fields, texts_in};
use crate::origin::Origin;
use crate::places::UserPlaces;
use crate::references::Reference;
use crate::scope::Scope;
use crate::sections::{Entry, entries_in, entries_in_list};
use crate::server::Server;
use crate::syntax::Syntax;
use crate::template::{Piece, Template};

pub struct Goose;

impl Client for Goose {
    fn id(&self) -> &'static str {
        "goose"
    }

    fn name(&self) -> &'static str {
        "Goose"
    }

    fn syntax(&self) -> Syntax {
        Syntax::Yaml
    }

    fn user_files(&self, places: &UserPlaces) -> Vec<PathBuf> {
        vec![places.config_file("goose/config.yaml")]
    }

    fn recognize(&self, _file: &Path, document: &Value) -> Option<Evidence> {
        (!document["extensions"].is_null() && document["mcpServers"].is_null()).then_some(Evidence::Layout)
    }

    fn entries(&self, document: &Value, _origin: &Origin, _notes: &mut Vec<String>) -> Result<Vec<Entry>, FileError> {
        match &document["extensions"] {
            Value::Array(list) => entries_in_list(list),
            map => entries_in(map, "extensions"),
        }
    }

    fn translate(&self, fields: &mut Fields, _scope: &Scope) -> Result<(), ServerError> {
        if matches!(fields.get("type").as_str(), Some("builtin" | "platform" | "frontend")) {
            return Err(ServerError::NotAServer("it is a part of Goose"));
        }
        fields.rename(&["cmd"], "command");
        fields.rename(&["uri"], "url");
        fields.ignore(&["bundled", "display_name", "env_keys"]);
        // The variables of a remote server are only there for its address and headers to refer to.
        if fields.has("command") {
            fields.rename(&["envs"], "env");
        } else {
            fields.take("envs");
        }
        // An empty list means all tools.
        if let Some(tools) = fields.list("available_tools")?.filter(|tools| !tools.is_empty()) {
            fields.set("includeTools", tools);
        }
        Ok(())
    }

    fn complete(&self, server: &mut Server, scope: &Scope) -> Result<(), ServerError> {
        for name in texts_in(&scope.entry["env_keys"]).filter(|name| scope.entry["envs"][name].is_null()) {
            server.supply_variable(name, Piece::variable(name.into()).into())?;
            server.notes.push(format!("{name} is now read from the environment, and not from Goose's keyring"));
        }
        Ok(())
    }

    fn timeouts(&self) -> Timeouts {
        Timeouts::SECONDS.with_default(300_000).covering_start()
    }

    fn resolve(&self, reference: Reference, scope: &Scope, _notes: &mut Vec<String>) -> Option<Template> {
        let (Reference::Braced(name) | Reference::Bare(name)) = reference else { return None };
        let name = name.trim();
        if scope.entry["uri"].is_null() {
            return None;
        }
        if let Some(value) = scope.entry["envs"][name].as_str() {
            return Some(Template::secret(value));
        }
        texts_in(&scope.entry["env_keys"]).any(|key| key == name).then(|| Piece::variable(name.into()).into())
    }
}
