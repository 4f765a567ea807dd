//! What a command can ask of a host, and what it is told.

use std::path::PathBuf;

use cordis_gateway::RpcError;
use cordis_host::{Host, Projection, RequestError, RowStatus};
use serde::{Deserialize, Serialize};

use crate::exit::Exit;

/// The method that carries a [`Request`] over a control socket, under the key `request`. Its result is a [`Reply`].
pub const METHOD: &str = "cordis-mcp/command";
/// The key under which a form on a control socket names its row.
pub const ROW_KEY: &str = "cordis-mcp/row";

#[derive(Clone, Serialize, Deserialize)]
pub enum Request {
    Tools {
        name: Option<String>,
    },
    /// The tools that `search_tools` can find.
    SearchableTools,
    Call(Call),
    Status,
    /// Ends the shared servers of a row or a group, so that a restart does not merely connect to them again.
    StopShared {
        row: String,
    },
    Restart {
        row: Option<String>,
    },
    /// A request of MCP itself, to the view of all servers. `params` is JSON.
    Mcp {
        method: String,
        params: String,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub name: String,
    pub input: Input,
    pub save_images: Option<PathBuf>,
    pub with_value: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Input {
    Json(String),
    Pairs(Vec<String>),
}

#[derive(Serialize, Deserialize)]
pub struct SearchableTool {
    /// Its name in the view of all servers.
    pub name: String,
    pub row: String,
    pub own_name: String,
    /// As JSON, under its name in the registry.
    pub definition: String,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// A list of definitions, or the one that was named.
    Tools {
        json: String,
        has_faults: bool,
    },
    SearchableTools {
        tools: Vec<SearchableTool>,
        has_faults: bool,
    },
    Called {
        is_error: bool,
        content: Projection,
        value: Option<String>,
    },
    Status {
        rows: Vec<RowStatus>,
        refused_edit: Option<String>,
    },
    /// The result of a request of MCP itself, as JSON.
    Mcp(String),
    Refused {
        exit: Exit,
        message: String,
    },
}

impl Reply {
    pub(super) fn status(host: &Host, rows: Vec<RowStatus>) -> Self {
        let refused_edit =
            host.refused_edit().map(|fault| format!("the last edit of the config was not applied: {fault}"));
        Self::Status { rows, refused_edit }
    }

    pub(super) fn refusal(exit: Exit, why: impl ToString) -> Self {
        Self::Refused { exit, message: why.to_string() }
    }
}

impl From<RequestError> for Reply {
    fn from(error: RequestError) -> Self {
        let is_usage = matches!(error, RequestError::UnknownTool { .. } | RequestError::Misconfigured(_));
        if matches!(error, RequestError::UnknownTool { suggestion: None, .. }) {
            return Self::refusal(Exit::Usage, format!("{error}; `cordis-mcp tools` lists the names"));
        }
        Self::refusal(if is_usage { Exit::Usage } else { Exit::Failed }, error)
    }
}

impl From<RpcError> for Reply {
    fn from(error: RpcError) -> Self {
        let is_usage = [RpcError::INVALID_PARAMS, RpcError::RESOURCE_NOT_FOUND].contains(&error.code);
        Self::refusal(if is_usage { Exit::Usage } else { Exit::Failed }, error)
    }
}
