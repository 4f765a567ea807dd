//! The host for the one row that has been handed over.

use std::sync::Arc;

use cordis_gateway::shared_client;
use cordis_host::{Builder, Layer, Next, Request, RequestError, Response};
use cordis_sharing::{BACKGROUND_OPTION, Failure, Handover, REFETCH_METHOD, encode_failure};
use mcp_wire::protocol::{MCP_CLIENT_NAMES, method};
use serde_json::json;

use super::usage::Usage;
use crate::app::App;
use crate::bundled;

/// What a client asks of any server that it connects to. That is no use of the server.
const ROUTINE_METHODS: [&str; 5] =
    [method::LIST_PROMPTS, method::LIST_RESOURCES, method::LIST_TEMPLATES, method::SET_LOG_LEVEL, REFETCH_METHOD];

pub fn builder(app: &App, handover: Handover, usage: &Arc<Usage>) -> Builder {
    for secret in &handover.secrets {
        cordis_host::text::conceal(secret);
    }
    let rows = json!([{"name": MCP_CLIENT_NAMES[0], "config": handover.config}]);
    bundled::builder()
        .environment(app.environment.clone())
        .config_text("/dev/null/the shared row", as_yaml(&rows.to_string()))
        .plugin_option(BACKGROUND_OPTION, "true")
        .client(shared_client())
        .layer(Relay(Arc::clone(usage)))
}

/// JSON is YAML, but for some characters that YAML takes only as escapes.
fn as_yaml(json: &str) -> String {
    let mut yaml = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '\u{7f}'..='\u{ffff}' => yaml += &format!("\\u{:04x}", u32::from(character)),
            _ => yaml.push(character),
        }
    }
    yaml
}

/// Notes when the server is used, and keeps the kind of each failure for the client.
struct Relay(Arc<Usage>);

impl Layer for Relay {
    fn handle<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> Response<'a> {
        Box::pin(async move {
            let _in_use = (!ROUTINE_METHODS.contains(&&*request.method)).then(|| self.0.begin_request());
            next.run(request).await.map_err(for_client)
        })
    }
}

/// The gateway would make a failed result of it, but the client must see a timeout as it sees one of its own.
fn for_client(error: RequestError) -> RequestError {
    let summary = error.to_string();
    let failure = match error {
        RequestError::Reported { .. } => return error,
        RequestError::TimedOut(_) => Failure::TimedOut(summary.clone()),
        RequestError::Refused(_) | RequestError::UnknownTool { .. } | RequestError::Unavailable { .. } => {
            Failure::Refused(summary.clone())
        }
        _ => Failure::Other(summary.clone()),
    };
    RequestError::Reported { summary, error: Box::new(encode_failure(&failure)) }
}
