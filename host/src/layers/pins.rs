use std::sync::Arc;

use cordis_pins::{Pins, prompts};

use crate::definitions::list_prompts;
use crate::dispatch::Response;
use crate::error::RequestError;
use crate::layer::{Layer, Next};
use crate::output::Output;
use crate::request::{Request, Target};
use crate::text::safe_line;

/// Applies a row's pins to the requests that list and get its prompts. Its tools and instructions need no layer, because
/// they are read from the registry, which holds only pinned text.
pub(super) struct PinnedPrompts;

impl Layer for PinnedPrompts {
    fn applies_to(&self, request: &Request) -> bool {
        prompts::covers(&request.method)
    }

    fn handle<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> Response<'a> {
        Box::pin(async move {
            let Target::Row(name) = &request.target else { return next.run(request).await };
            let (instance, _) = next.dispatcher.service_of(name).await?;
            let pins: Option<Arc<Pins>> = instance.pin_state.lock().pins.clone();
            let Some(pins) = pins else { return next.run(request).await };
            if request.method == prompts::LIST {
                return Ok(Output::of_json(prompts::show_page(&pins.prompts, next.run(request).await?.json())));
            }
            let row = &*instance.origin.name;
            let name = prompts::name_in(&request.params).unwrap_or_default();
            let refusal = || RequestError::Refused(safe_line(&cordis_pins::refusal(row, "prompt", &name)));
            if !pins.prompts.contains_key(&name) {
                return Err(refusal());
            }
            // Getting a prompt changes nothing, and it wakes the server, so that the list below is not a stored one.
            let outcome = next.run(request).await;
            let listed = list_prompts(next.dispatcher, row).await?;
            let is_meant = |definition: &&String| prompts::name_in(definition).as_ref() == Some(&name);
            match listed.iter().find(is_meant) {
                Some(definition) if prompts::is_as_pinned(&pins.prompts, definition) => outcome,
                _ => Err(refusal()),
            }
        })
    }
}
