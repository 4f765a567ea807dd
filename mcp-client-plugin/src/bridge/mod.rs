//! Runs the calls of one generation on whichever connection the server has now.

mod burst;
mod server;

use std::sync::{Arc, OnceLock};

use host_abi::{Call, Error, Runtime, Schema, Tools};
use mcp_wire::headers::{Mirror, encode_value};
use mcp_wire::protocol::method;
use mcp_wire::{Field, Message, RpcError, json};

pub use self::server::Server;
use crate::excerpt::excerpt;
use crate::failure::Failure;
use crate::projection::ToolResult;
use crate::session::{Request, Session};
use crate::{catalog, resources};

/// What calling a listed tool does.
pub enum Action {
    Call(RemoteTool),
    ListResources,
    ReadResource,
}

pub struct RemoteTool {
    raw_name: String,
    /// Compiled on first use; `None` then for one that does not compile.
    output_schema: Option<Box<(String, OnceLock<Option<Schema>>)>>,
    mirrors: Vec<Mirror>,
}

impl RemoteTool {
    pub fn new(raw_name: String, output_schema: Option<&str>, mirrors: Vec<Mirror>) -> Self {
        Self {
            raw_name,
            output_schema: output_schema.map(|schema| Box::new((schema.into(), OnceLock::new()))),
            mirrors,
        }
    }

    async fn call(&self, session: &Session, call: &Call) -> Result<Message, Failure> {
        let mirrored: Vec<_> = self
            .mirrors
            .iter()
            .filter_map(|mirror| Some((mirror.header.as_str(), encode_value(&mirror.value(&call.arguments)?).into())))
            .collect();
        let members = [r#""name":"#, &json::quote(&self.raw_name), r#","arguments":"#, &call.arguments];
        session
            .complete(Request {
                method: method::CALL_TOOL,
                members: &members,
                subject: Some(&self.raw_name),
                mirrored: &mirrored,
                caller: Some(&call.caller),
                reservation: None,
            })
            .await
    }

    /// The server turned the call away because its headers have changed. It has not run, so it may be sent again.
    async fn call_as_now_defined(&self, session: &Session, call: &Call, refusal: Failure) -> Result<Message, Failure> {
        session.inbox.tools_changed.send_replace(());
        let is_redefined = |tool: &&Self| tool.raw_name == self.raw_name && tool.mirrors != self.mirrors;
        let actions = catalog::fetch(session).await?.actions;
        let mut tools =
            actions.iter().filter_map(|action| if let Action::Call(tool) = action { Some(tool) } else { None });
        tools.find(is_redefined).ok_or(refusal)?.call(session, call).await
    }

    fn check_output(&self, result: &ToolResult, runtime: &Runtime) -> Result<(), Failure> {
        let Some((source, compiled)) = self.output_schema.as_deref().filter(|_| !result.reports_failure()) else {
            return Ok(());
        };
        let compile = || {
            let ignore = |why: &_| {
                tracing::debug!(
                    "the outputSchema of {} is ignored: {}",
                    excerpt(&self.raw_name),
                    excerpt(&format!("{why}"))
                )
            };
            runtime.compile_schema(source).inspect_err(ignore).ok()
        };
        let Some(schema) = compiled.get_or_init(compile) else { return Ok(()) };
        let structured = result.0.field(Field::StructuredContent);
        schema.check(structured.unwrap_or("null")).map_err(|why| {
            Failure::Invalid(match structured {
                Some(_) => format!("the result does not match the tool's outputSchema {}", excerpt(&why.to_string())),
                None => "the tool declares an outputSchema, but its result has no structuredContent".into(),
            })
        })
    }
}

pub struct Bridge {
    pub server: Arc<Server>,
    pub actions: Vec<Action>,
}

impl Bridge {
    async fn run(&self, call: &Call) -> Result<ToolResult, Failure> {
        let _turn = self.server.turn().await?;
        let session = self.server.session().await?;
        match self.run_on(&session, call).await {
            Err(Failure::SessionRefused(_)) if self.server.reconnects_on_demand() => {
                Box::pin(async { self.run_on(&*self.server.successor(Some(&session)).await?, call).await }).await
            }
            outcome => outcome,
        }
    }

    async fn run_on(&self, session: &Session, call: &Call) -> Result<ToolResult, Failure> {
        let tool = match &self.actions[call.index] {
            Action::Call(tool) => tool,
            Action::ListResources => return Box::pin(resources::list(session, &call.arguments)).await.map(ToolResult),
            Action::ReadResource => {
                return Box::pin(resources::read(session, &call.arguments, &call.caller)).await.map(ToolResult);
            }
        };
        let result = ToolResult(match tool.call(session, call).await {
            Err(refusal)
                if refusal.status() == Some(400)
                    && refusal.rpc().is_some_and(|error| error.code == RpcError::HEADER_MISMATCH) =>
            {
                Box::pin(tool.call_as_now_defined(session, call, refusal)).await?
            }
            result => result?,
        });
        tool.check_output(&result, &self.server.runtime).map(|()| result)
    }
}

impl Tools for Bridge {
    type Output = ToolResult;

    async fn call(&self, call: Call) -> Result<ToolResult, Error> {
        let Server { settings, runtime, .. } = &*self.server;
        let outcome = runtime.timeout(settings.call_timeout, self.run(&call)).await;
        let result_bytes = outcome.iter().flatten().map(|result| result.0.body().len()).sum::<usize>();
        self.server.burst.note(result_bytes.max(call.arguments.len()), runtime);
        let outcome =
            outcome.unwrap_or(Err(Failure::Timeout { field: "toolCallTimeoutMs", limit: settings.call_timeout }));
        outcome.map_err(|failure| format!("{}: {failure}", settings.server_name).into())
    }
}
