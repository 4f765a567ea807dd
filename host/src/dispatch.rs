//! The end of the request path in the host: finds the row, and hands the request to its plugin.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use host_abi::{Failure, raw};
use tokio::time::timeout;

use crate::absence;
use crate::attachments::AttachmentStore;
use crate::error::RequestError;
use crate::instance::{DRAIN_TIMEOUT, Instance};
use crate::output::Output;
use crate::registry::Generation;
use crate::request::{Request, Target};
use crate::rows::Rows;
use crate::text::safe_line;

/// What [`Layer::handle`](crate::Layer::handle) returns: `Box::pin(async move { ... })`.
pub type Response<'a> = BoxFuture<'a, Result<Output, RequestError>>;

pub(crate) struct Dispatcher {
    pub(crate) rows: Arc<Rows>,
    pub(crate) attachments: Option<Arc<AttachmentStore>>,
}

impl Dispatcher {
    pub(crate) async fn dispatch(&self, mut request: Box<Request>) -> Result<Output, RequestError> {
        let name = match &request.target {
            Target::Tool(name) => name,
            Target::Row(_) => return Box::pin(self.ask_row(*request)).await,
        };
        let mut found = self.rows.services.registry.find(name);
        if let Some((listed, _)) = &found
            && (listed.pinned.is_some() || request.context.precondition.is_some())
            && listed.runner.is_stale()
        {
            Box::pin(self.await_announced_tools(listed)).await?;
            found = self.rows.services.registry.find(name);
        }
        let (generation, index) = found.ok_or_else(|| absence::of_tool(&self.rows, name))?;
        let instance = generation.instance.upgrade();
        let Some((instance, _in_flight)) = instance.as_ref().and_then(|instance| Some((instance, instance.admit()?)))
        else {
            return self.call_successor(generation, request).await;
        };
        let Some(position) = generation.position_of(index) else {
            return self.call_changed_tool(instance, generation, index, request).await;
        };
        if let Some(precondition) = request.context.precondition {
            precondition(&generation.tools[index]).map_err(RequestError::Refused)?;
        }
        let (arguments, meta) = (std::mem::take(&mut request.params), request.meta.take().unwrap_or_default());
        let caller = request.context.listener.clone().for_row(&instance.origin.name);
        let answer = generation.runner.call_with_meta(position, arguments.into(), meta.into(), caller.into());
        match self.await_answer(instance, answer).await {
            Err(Failure::Outdated { arguments, meta }) => {
                request.params = arguments;
                request.meta = Some(meta);
                self.call_newer_generation(generation, request).await
            }
            outcome => Ok(outcome?),
        }
    }

    /// Waits for the list that replaces `stale`. Pins and preconditions go by a tool's definition, so a call that has
    /// either is refused if that list does not come.
    async fn await_announced_tools(&self, stale: &Arc<Generation<Instance>>) -> Result<(), RequestError> {
        let Some(instance) = stale.instance.upgrade() else { return Ok(()) };
        refresh_tools(&instance).await;
        let current = self.rows.services.registry.generation(stale.slot);
        // A call to an instance that is being replaced goes on to its successor.
        if instance.calls.is_closed() || current.is_none_or(|current| !Arc::ptr_eq(&current, stale)) {
            return Ok(());
        }
        let cause = instance.report().status.error.unwrap_or_else(|| "try again in a moment".into());
        let row = &instance.origin.name;
        let refusal = format!("not sent: the tools of {row} may have changed, and it has not listed them yet: {cause}");
        Err(RequestError::Refused(safe_line(&refusal)))
    }

    /// Refuses the call of a tool that is not as it was pinned. The list may be a stored one from before the pins, so the
    /// server is asked first.
    fn call_changed_tool<'a>(
        &'a self,
        instance: &'a Instance,
        generation: Arc<Generation<Instance>>,
        index: usize,
        request: Box<Request>,
    ) -> Response<'a> {
        Box::pin(async move {
            refresh_tools(instance).await;
            let tool = &generation.tools[index];
            match self.rows.services.registry.find(tool.name()) {
                Some((current, index)) if current.position_of(index).is_some() => self.dispatch(request).await,
                _ => Err(RequestError::Refused(safe_line(&cordis_pins::refusal(tool.row(), "tool", tool.own_name())))),
            }
        })
    }

    /// Makes a call again that its plugin has handed back, because the row's tools were replaced while it waited.
    fn call_newer_generation(&self, old: Arc<Generation<Instance>>, request: Box<Request>) -> Response<'_> {
        Box::pin(async move {
            let name = request.tool().unwrap_or_default();
            let is_replaced = old.instance.upgrade().is_none_or(|instance| instance.calls.is_closed());
            match self.rows.services.registry.find(name) {
                Some((current, _)) if is_replaced || !Arc::ptr_eq(&current, &old) => self.dispatch(request).await,
                _ => {
                    let refusal = format!("not sent: row {} no longer has the tool {name}", old.row_id);
                    Err(RequestError::Refused(safe_line(&refusal)))
                }
            }
        })
    }

    async fn await_answer(&self, instance: &Instance, answer: raw::Answer<raw::OutputRef>) -> Result<Output, Failure> {
        tokio::select! {
            biased;
            answer = answer => Ok(Output { raw: Failure::decode(answer)?, store: self.attachments.clone() }),
            () = instance.cut_off.cancelled() => Err(Failure::Other(instance.why_cut_off())),
        }
    }

    /// Holds a call that arrives while its row is being replaced. The wait counts towards the call's time limit.
    fn call_successor(&self, outgoing: Arc<Generation<Instance>>, request: Box<Request>) -> Response<'_> {
        Box::pin(async move {
            let failed = |cause: &str| RequestError::failed(&format!("row {} {cause}", outgoing.row_id));
            let is_running = !self.rows.services.shutdown.is_cancelled();
            let successor = self.rows.instances(|slot| slot.number == outgoing.slot).pop();
            let successor = successor.filter(|instance| is_running && !instance.calls.is_closed());
            let successor = successor.ok_or_else(|| failed("has been stopped"))?;
            let stopping = outgoing.instance.upgrade().unwrap_or_else(|| Arc::clone(&successor));
            let longest_wait = DRAIN_TIMEOUT.saturating_add(stopping.recipe.disposal_timeout);
            let call = async {
                let attempt = timeout(longest_wait, successor.attempt.wait());
                attempt.await.map_err(|_| failed("is still restarting"))?;
                self.dispatch(request).await
            };
            let Some((limit, field)) = &successor.recipe.call_timeout else { return call.await };
            let too_late = || format!("was restarting, and gave no answer within {field} ({} ms)", limit.as_millis());
            timeout(*limit, call).await.unwrap_or_else(|_| Err(failed(&too_late())))
        })
    }

    async fn ask_row(&self, Request { method, target, params, context, .. }: Request) -> Result<Output, RequestError> {
        let (Target::Row(name) | Target::Tool(name)) = &target;
        let (instance, service) = self.service_of(name).await?;
        let _in_flight = instance.admit().ok_or_else(|| RequestError::failed(&instance.why_cut_off()))?;
        let caller = context.listener.for_row(&instance.origin.name);
        let answer = service.request(method.into_owned().into(), params.into(), caller.into());
        Ok(self.await_answer(&instance, answer).await?)
    }

    /// The row's service. While the row is starting or being replaced, this waits for its first attempt.
    pub(crate) async fn service_of(&self, name: &str) -> Result<(Arc<Instance>, Arc<raw::ServiceRef>), RequestError> {
        loop {
            let instance = self.rows.instance_of(name).ok_or_else(|| absence::of_row(&self.rows, name))?;
            match instance.service().await {
                _ if instance.retired.is_cancelled() && !self.rows.services.shutdown.is_cancelled() => {}
                Some(service) => return Ok((instance, service)),
                None => return Err(absence::of_row(&self.rows, name)),
            }
        }
    }
}

/// Has the plugin publish its server's present tools, which wakes a sleeping one.
async fn refresh_tools(instance: &Instance) {
    if let Some(service) = instance.offered_service() {
        instance.cut_off.run_until_cancelled(service.refresh(host_abi::TOOL_KIND.into())).await;
    }
}
