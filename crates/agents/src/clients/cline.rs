//! Cline, which has one file for the user, and counts `timeout` in seconds.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::client::{Client, Declared, Evidence, Timeouts};
use crate::error::ServerError;
use crate::fields::Fields;
use crate::places::UserPlaces;
use crate::references::Reference;
use crate::scope::Scope;
use crate::sections::{any_entry_has, mentions};
use crate::server::Transport;
use crate::template::{Piece, Template, is_identifier};

const FILE: &str = "cline_mcp_settings.json";
const CALLBACK_PORT: u16 = 1456;

pub struct Cline;

impl Client for Cline {
    fn id(&self) -> &'static str {
        "cline"
    }

    fn name(&self) -> &'static str {
        "Cline"
    }

    fn user_files(&self, places: &UserPlaces) -> Vec<PathBuf> {
        let mut files = vec![places.folder("CLINE_DIR", ".cline").join("data/settings").join(FILE)];
        files.extend(places.extension_files(&format!("saoudrizwan.claude-dev/settings/{FILE}")));
        files
    }

    fn recognize(&self, file: &Path, document: &Value) -> Option<Evidence> {
        if file.ends_with(FILE) {
            return Some(Evidence::FileName);
        }
        if !any_entry_has(document, &["autoApprove", "transportType"]) {
            return None;
        }
        Some(if mentions(&document["mcpServers"], &["${env:"]) { Evidence::References } else { Evidence::Typical })
    }

    fn translate(&self, fields: &mut Fields, _scope: &Scope) -> Result<(), ServerError> {
        // This is where Cline keeps the state of a login, which does not move.
        fields.ignore(&[
            "oauth.clientInformation",
            "oauth.codeVerifier",
            "oauth.discoveryState",
            "oauth.redirectUrl",
            "oauth.lastError",
            "oauth.authorizationRequired",
            "oauth.lastAuthenticatedAt",
            "remoteConfigured",
        ]);
        fields.flatten("oauthClient", "oauth.");
        Ok(())
    }

    fn timeouts(&self) -> Timeouts {
        Timeouts::SECONDS.covering_start()
    }

    fn resolve(&self, reference: Reference, _scope: &Scope, _notes: &mut Vec<String>) -> Option<Template> {
        let name = reference.braced()?.strip_prefix("env:")?.trim();
        is_identifier(name).then(|| Piece::variable(name.into()).into())
    }

    fn redirect_uri(&self, port: Option<u16>) -> Option<String> {
        Some(format!("http://127.0.0.1:{}/mcp/oauth/callback", port.unwrap_or(CALLBACK_PORT)))
    }

    fn remote_transport(&self, declared: Declared) -> Transport {
        match declared {
            Declared::Http => Transport::StreamableHttp,
            Declared::Nothing | Declared::Sse => Transport::Sse,
        }
    }
}
