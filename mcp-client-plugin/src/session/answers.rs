//! Gets the answer to one request of a server's: from the caller, or else what stands in for a caller's answer.

use std::path::Path;

use host_abi::{Caller, Failure, ReportedError};
use mcp_wire::protocol::method;
use mcp_wire::{RpcError, json};
use serde_json::{Value, json};
use url::Url;

/// The answer to a form that nobody has decided on. `decline` would say that the user has refused.
pub const CANCELLED_FORM: &str = r#"{"action":"cancel"}"#;

pub struct Answerer<'a> {
    pub caller: &'a Caller,
    /// `None` if the row offers no roots.
    pub roots: Option<Roots<'a>>,
}

/// Where a server's roots come from. Each path is the folder that the host runs in.
#[derive(Clone, Copy)]
pub enum Roots<'a> {
    /// From the caller, or else the project.
    CallerOrProject(&'a Path),
    /// A server keeps its roots, so one that a project's clients share is never given those of one client.
    Project(&'a Path),
    /// A server that all projects share runs in the home folder, which nobody has offered to it.
    CallerOnly,
}

impl Answerer<'_> {
    /// Whether the row lets its server ask for this at all.
    pub fn offers(&self, method: &str) -> bool {
        method != method::LIST_ROOTS || self.roots.is_some()
    }

    /// Whether the answer is the same for every caller.
    pub fn needs_no_caller(&self, method: &str) -> bool {
        !self.offers(method) || (method == method::LIST_ROOTS && matches!(self.roots, Some(Roots::Project(_))))
    }

    /// `params` and the result are JSON.
    pub async fn answer(&self, method: &str, params: &str) -> Result<String, RpcError> {
        if self.needs_no_caller(method) {
            return self.answer_in_callers_place(method, params);
        }
        if !self.caller.takes_messages() {
            return match method {
                method::ELICIT if is_form(params) => Ok(self.fill_in_form(params).await),
                _ => self.answer_in_callers_place(method, params),
            };
        }
        match self.caller.request(method, params).await {
            Ok(result) => Ok(result),
            Err(Failure::Reported { error: ReportedError { code, message, data }, .. }) => {
                Err(RpcError::new(code, message).with_data(data.unwrap_or_default()))
            }
            Err(Failure::Refused(_)) => self.answer_in_callers_place(method, params),
            Err(failure) => unanswered(method, &failure.to_string()),
        }
    }

    /// For a request that the caller cannot be shown.
    fn answer_in_callers_place(&self, method: &str, params: &str) -> Result<String, RpcError> {
        match (method, self.roots) {
            (method::ELICIT, _) if is_form(params) => Ok(CANCELLED_FORM.into()),
            (method::ELICIT, _) => Err(RpcError::new(RpcError::INVALID_PARAMS, "only form elicitation is offered")),
            (method::LIST_ROOTS, Some(Roots::CallerOnly)) => Ok(json!({"roots": []}).to_string()),
            (method::LIST_ROOTS, Some(Roots::CallerOrProject(folder) | Roots::Project(folder))) => {
                let project = cordis_os::folders::project_of(folder);
                let roots = Url::from_file_path(project).map(|uri| json!({"uri": uri.as_str()}));
                Ok(json!({"roots": Vec::from_iter(roots)}).to_string())
            }
            _ => Err(RpcError::method_not_found()),
        }
    }

    /// Shows a form to a caller that is no MCP client. Fields that an accepted form leaves out get their defaults.
    async fn fill_in_form(&self, params: &str) -> String {
        let form: Value = serde_json::from_str(params).unwrap_or_default();
        let answer = self.caller.ask(&form).await.unwrap_or_default();
        match answer["action"].as_str() {
            Some("accept") => {
                let mut content = answer["content"].as_object().cloned().unwrap_or_default();
                for (name, field) in form["requestedSchema"]["properties"].as_object().into_iter().flatten() {
                    if let Some(default) = field.get("default") {
                        content.entry(name).or_insert_with(|| default.clone());
                    }
                }
                json!({"action": "accept", "content": content}).to_string()
            }
            Some("decline") => r#"{"action":"decline"}"#.into(),
            _ => CANCELLED_FORM.into(),
        }
    }
}

/// What the server is told of a request to which no answer will come.
pub fn unanswered(method: &str, why: &str) -> Result<String, RpcError> {
    if method == method::ELICIT { Ok(CANCELLED_FORM.into()) } else { Err(RpcError::new(RpcError::INTERNAL, why)) }
}

fn is_form(elicitation: &str) -> bool {
    json::get(elicitation, &["mode"]).and_then(json::unquote).is_none_or(|mode| mode == "form")
}
