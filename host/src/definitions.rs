//! Asks a row's server itself for its definitions, whatever is pinned or stored.

use cordis_pins::{PROMPT, Pins, SERVER, prompts};

use crate::dispatch::Dispatcher;
use crate::error::RequestError;
use crate::request::Request;
use crate::{absence, pinned};

/// A list with more pages than this is taken to have no end.
const MAX_PAGES: usize = 1000;

/// All that pinning the row would store.
pub(crate) async fn present(dispatcher: &Dispatcher, row: &str) -> Result<Pins, RequestError> {
    let absent = || absence::of_row(&dispatcher.rows, row);
    let instance = dispatcher.rows.instance_of(row).ok_or_else(absent)?;
    instance.attempt.wait().await.as_ref().map_err(|_| absent())?;
    if let Some(service) = instance.offered_service() {
        let _ = service.refresh(host_abi::TOOL_KIND.into()).await;
    }
    let handshake = instance.pin_state.lock().entries.get(SERVER).and_then(|entries| entries.first().cloned());
    let mut pins = Pins::default();
    if let Some(handshake) = handshake {
        pins.add_entry(SERVER, handshake.name(), handshake.fields());
        if prompts::are_declared(handshake.fields()) {
            let listed = match list_prompts(dispatcher, row).await {
                Err(RequestError::Reported { error, .. }) if prompts::means_none(error.code) => Vec::new(),
                outcome => outcome?,
            };
            // Of two prompts with one name, the first is listed.
            for definition in listed.iter().rev() {
                if let Some(name) = prompts::name_in(definition) {
                    pins.add_entry(PROMPT, &name, definition);
                }
            }
        }
    }
    let generation = dispatcher.rows.services.registry.generation(instance.slot);
    Ok(Pins { tools: pinned::of_tools(generation.as_ref().map_or(&[], |tools| tools.published())).tools, ..pins })
}

/// Each definition as JSON.
pub(crate) async fn list_prompts(dispatcher: &Dispatcher, row: &str) -> Result<Vec<String>, RequestError> {
    let mut definitions = Vec::new();
    let mut params = prompts::FIRST_PAGE.to_owned();
    for _ in 0..MAX_PAGES {
        let page = dispatcher.dispatch(Box::new(Request::to_row(row, prompts::LIST, params))).await?;
        let (listed, next) = prompts::read_page(page.json());
        definitions.extend(listed.into_iter().map(String::from));
        let Some(next) = next else { return Ok(definitions) };
        params = next;
    }
    Err(RequestError::failed(&format!("{row}: its list of prompts has more than {MAX_PAGES} pages")))
}
