//! Puts what one instance publishes into the registry, through its pins.

use std::sync::{Arc, Weak};

use cordis_pins::{PINNED_KINDS, Pins};
use host_abi::raw;
use parking_lot::Mutex;

use crate::catalog::{Entry, Origin};
use crate::pinned::{self, PinState};
use crate::registry::{Generation, Registry};

/// `I` is the type of the instance, as in the [`Registry`].
pub(crate) struct Publisher<'a, I> {
    pub(crate) registry: &'a Registry<I>,
    pub(crate) slot: u64,
    pub(crate) origin: &'a Origin,
    pub(crate) instance: Weak<I>,
    /// It is locked for each whole step, as the plugin and a reload may publish from different threads.
    pub(crate) state: &'a Mutex<PinState>,
}

impl<I> Publisher<'_, I> {
    pub(crate) fn publish_tools(&self, tools: Vec<Entry>, runner: raw::ToolsRef) -> Result<(), String> {
        // These outlive the lock, because dropping either runs the plugin's code, which may call back.
        let runner = Arc::new(runner);
        let previous = self.registry.generation(self.slot);
        let state = self.state.lock();
        let earlier = previous.as_ref().map(|previous| previous.published());
        pinned::log_tool_changes(&self.origin.name, state.pins.as_deref(), earlier, &tools);
        self.register_tools(state.pins.as_deref(), tools, Arc::clone(&runner))
    }

    pub(crate) fn publish_entries(&self, kind: &str, entries: Vec<Entry>) {
        let Some(kind) = PINNED_KINDS.into_iter().find(|pinned| *pinned == kind) else {
            return self.register_entries(kind, entries);
        };
        let mut state = self.state.lock();
        let shown = pinned::entries(state.pins.as_deref(), kind, &entries);
        let earlier = state.entries.get(kind);
        if earlier != Some(&entries)
            && let Some(old) = if state.pins.is_some() { Some(&shown) } else { earlier }
        {
            let [old, new] = [old, &entries].map(|entries| pinned::of_entries(kind, entries));
            pinned::log_changes(&self.origin.name, &old, &new, state.pins.is_some());
        }
        state.entries.insert(kind, entries);
        self.register_entries(kind, shown);
    }

    /// Applies other pins to all that has been published.
    pub(crate) fn set_pins(&self, pins: Option<Arc<Pins>>) {
        let mut state = self.state.lock();
        if state.pins == pins {
            return;
        }
        state.pins = pins;
        for (kind, entries) in &state.entries {
            self.register_entries(kind, pinned::entries(state.pins.as_deref(), kind, entries));
        }
        // Until this instance has published tools, those of its predecessor are listed, and calls wait for its own.
        let current = self.registry.generation(self.slot).filter(|current| current.instance.ptr_eq(&self.instance));
        if let Some(current) = current
            && let Err(clash) =
                self.register_tools(state.pins.as_deref(), current.published().to_vec(), Arc::clone(&current.runner))
        {
            tracing::error!("{}", crate::text::safe_line(&clash));
        }
    }

    fn register_tools(&self, pins: Option<&Pins>, tools: Vec<Entry>, runner: Arc<raw::ToolsRef>) -> Result<(), String> {
        let (tools, pinned) = match pins {
            Some(pins) => {
                let (listed, pinned) = pinned::tools(pins, tools);
                (listed, Some(pinned))
            }
            None => (tools, None),
        };
        let (row_id, instance) = (self.origin.id.clone(), self.instance.clone());
        self.registry.publish(Generation { slot: self.slot, row_id, instance, runner, tools, pinned })
    }

    fn register_entries(&self, kind: &str, entries: Vec<Entry>) {
        self.registry.publish_entries(kind, self.slot, self.instance.clone(), entries);
    }
}
