//! Runs the calls of one tool list on whichever connection the server has now.

use std::sync::Arc;

use host_abi::{Call, Error, Tools};
use mcp_wire::protocol::method;
use mcp_wire::{Field, RpcError};

use super::limit::Permit;
use super::server::Server;
use super::table::ToolTable;
use crate::catalog::{self, Action};
use crate::failure::Failure;
use crate::fairness;
use crate::output_schema::Outcome;
use crate::projection::ToolResult;
use crate::session::{Reply, Request, Reservation, Session};
use crate::tool::ServerTool;

pub struct Bridge {
    pub server: Arc<Server>,
    pub table: ToolTable,
}

impl Tools for Bridge {
    type Output = ToolResult;

    async fn call(&self, call: Call) -> Result<ToolResult, Error> {
        let Server { settings, runtime, burst, activity, .. } = &*self.server;
        let _open = activity.begin_use();
        if !activity.is_awake() {
            // The start has a time limit of its own.
            Box::pin(activity.wake()).await;
        }
        let mut is_sent = false;
        let outcome =
            runtime.timeout(settings.role.wait_for(settings.call_timeout), self.run(&call, &mut is_sent)).await;
        let Some(outcome) = outcome.unwrap_or_else(|_| Err(self.server.time_out(is_sent))).transpose() else {
            return Err(host_abi::Failure::Outdated { arguments: call.arguments.into(), meta: call.meta.into() }.into());
        };
        let result_bytes = outcome.as_ref().map_or(0, |result| result.message.body().len());
        burst.note(result_bytes.max(call.arguments.len()), runtime);
        outcome.map_err(|failure| self.server.failure_for_host(&failure, is_sent).into())
    }

    async fn refresh(&self) {
        self.server.freshness.ensure(&self.server.runtime).await;
    }

    fn is_stale(&self) -> bool {
        self.table.has_notice()
    }
}

impl Bridge {
    /// `None` if the server has given a new list since this one, and so the call has not been sent.
    async fn run(&self, call: &Call, is_sent: &mut bool) -> Result<Option<ToolResult>, Failure> {
        let permit = self.server.permit().await?;
        let session = self.server.session().await?;
        let Some(action) = self.table.action_at(call.index, self.server.activity.sleeps()) else {
            return self.server.tools.lock().clone().map(|()| None);
        };
        *is_sent = true;
        match self.run_on(&session, action, call, permit.as_ref()).await {
            // The server has not run the call, so it may be sent again.
            Err(Failure::SessionRefused(_)) if self.server.reconnects_on_demand() => {
                *is_sent = false;
                let session = Box::pin(self.server.next_session(Some(&session))).await?;
                *is_sent = true;
                Box::pin(self.run_on(&session, action, call, permit.as_ref())).await.map(Some)
            }
            outcome => outcome.map(Some),
        }
    }

    async fn run_on(
        &self,
        session: &Session,
        action: &Action,
        call: &Call,
        permit: Option<&Arc<Permit>>,
    ) -> Result<ToolResult, Failure> {
        let reservation = permit.map(|permit| Arc::clone(permit) as Reservation);
        let base = &Request {
            forwarded: &call.meta,
            caller: Some(&call.caller),
            reservation: reservation.as_ref(),
            ..Request::default()
        };
        if let Some(permit) = permit {
            permit.begin(session.pid());
        }
        let answer = match action {
            // Boxed, because two small futures come from the allocator's cache, and one large one does not.
            Action::Call(tool) => match Box::pin(tool.call(session, &call.arguments, base)).await {
                Err(refusal) if is_header_mismatch(&refusal) => {
                    Box::pin(call_with_new_headers(tool, session, &call.arguments, base, refusal)).await
                }
                answer => answer,
            },
            Action::Resources(tool) => Box::pin(tool.call(session, &call.arguments, *base)).await,
        };
        if let Some(permit) = permit {
            permit.finish();
        }
        self.server.health.note_call(answer.as_ref().err());
        self.server.note_tasks(method::CALL_TOOL, &call.meta, &answer);
        let Reply { message, is_final } = answer?;
        let result = ToolResult { message, is_final };
        if is_final && let Action::Call(tool) = action {
            return self.check_output(tool, result, session).await;
        }
        Ok(result)
    }

    async fn check_output(
        &self,
        tool: &ServerTool,
        result: ToolResult,
        session: &Session,
    ) -> Result<ToolResult, Failure> {
        // A background host has checked the result, unless it came as that of a task.
        if self.server.settings.role.shared_server().is_some() && !tool.requires_task {
            return Ok(result);
        }
        let Some(schema) = tool.output_schema.as_ref().filter(|_| !result.reports_failure()) else { return Ok(result) };
        let structured = result.message.field(Field::StructuredContent);
        let (outcome, result) = if schema.is_slow_for(structured.map_or(0, str::len)) {
            let (schema, runtime) = (Arc::clone(schema), self.server.runtime.clone());
            let check = move || (schema.check(result.message.field(Field::StructuredContent), &runtime), result);
            Box::pin(fairness::on_thread(check)).await
        } else {
            (schema.check(structured, &self.server.runtime), result)
        };
        match outcome {
            Outcome::Valid => Ok(result),
            Outcome::Unchecked(obstacle) => {
                self.server.warn_of_unchecked_result(&tool.raw_name, &obstacle);
                Ok(result)
            }
            Outcome::Invalid(mismatch) => {
                // The server may have been redeployed with another schema, and have no way to announce that.
                session.inbox.tools_changed.send_replace(());
                Err(Failure::Invalid(format!("{mismatch}. The tool has run, and returned:\n{}", result.text())))
            }
        }
    }
}

/// Whether the server has turned a call away, without running it, because it expects other headers.
fn is_header_mismatch(failure: &Failure) -> bool {
    failure.status() == Some(400) && failure.rpc().is_some_and(|error| error.code == RpcError::HEADER_MISMATCH)
}

/// Sends the call again if the tool's current definition does ask for other headers.
async fn call_with_new_headers(
    tool: &ServerTool,
    session: &Session,
    arguments: &str,
    base: &Request<'_>,
    refusal: Failure,
) -> Result<Reply, Failure> {
    session.inbox.tools_changed.send_replace(());
    let Ok(fetched) = catalog::fetch(session).await else { return Err(refusal) };
    for action in fetched.items.actions {
        if let Action::Call(current) = action
            && current.raw_name == tool.raw_name
            && current.mirrors != tool.mirrors
        {
            return current.call(session, arguments, base).await;
        }
    }
    Err(refusal)
}
