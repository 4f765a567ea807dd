//! The tools of all rows. A row's tools, its generation, come and go in one step.

use std::ops::Deref;
use std::sync::{Arc, Weak};

use abi_stable::std_types::RVec;
use foldhash::{HashMap, HashSet, HashSetExt};
use host_abi::raw;
use parking_lot::RwLock;
use serde_json::value::RawValue;
use tokio::sync::watch;

use crate::instance::Instance;

/// A tool's definition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tool(Arc<raw::Entry>);

impl Tool {
    /// The name to call it by.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// All other fields, as a JSON object in its source's own spelling.
    pub fn fields(&self) -> &str {
        &self.0.body
    }

    /// One field, as JSON.
    pub fn field(&self, name: &str) -> Option<&RawValue> {
        serde_json::from_str::<HashMap<String, &RawValue>>(self.fields()).ok()?.remove(name)
    }

    /// The description; empty if there is none.
    pub fn description(&self) -> String {
        self.field("description").and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
    }

    /// Appends the whole definition as a JSON object, under the given name.
    pub fn write_json(&self, name: &str, out: &mut String) {
        let fields = self.fields().trim().strip_prefix('{').unwrap_or("}").trim_start();
        let separator = if fields.starts_with('}') { "" } else { "," };
        out.extend([r#"{"name":"#, &serde_json::json!(name).to_string(), separator, fields]);
    }
}

/// All tools at one instant, sorted by name. It never changes, and is cheap to clone.
#[derive(Debug, Clone, Default)]
pub struct Snapshot(Arc<[Tool]>);

impl Snapshot {
    /// The tool of this name.
    pub fn find(&self, name: &str) -> Option<&Tool> {
        self.0.binary_search_by(|tool| tool.name().cmp(name)).ok().map(|index| &self.0[index])
    }

    /// Whether both were taken with no change in between, so that what was derived from one holds for the other.
    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Deref for Snapshot {
    type Target = [Tool];

    fn deref(&self) -> &[Tool] {
        &self.0
    }
}

/// Tells of changes to the list of tools. Changes that come faster than they are awaited count as one.
#[derive(Clone)]
pub struct Changes(watch::Receiver<()>);

impl Changes {
    /// Waits for a change since the subscription or the last wait. False once the host is gone.
    pub async fn changed(&mut self) -> bool {
        self.0.changed().await.is_ok()
    }
}

pub(crate) struct Generation {
    /// The row's place in the plan, which outlasts its instances.
    pub(crate) slot: u64,
    pub(crate) row: String,
    pub(crate) instance: Weak<Instance>,
    pub(crate) runner: raw::ToolsRef,
    /// In the order in which they were published.
    pub(crate) tools: Vec<Tool>,
}

/// Lets a tool be the key under which it is found by name.
#[derive(PartialEq, Eq)]
struct ByName(Tool);

impl std::hash::Hash for ByName {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.name().hash(state);
    }
}

impl std::borrow::Borrow<str> for ByName {
    fn borrow(&self) -> &str {
        self.0.name()
    }
}

#[derive(Default)]
struct Table {
    by_name: HashMap<ByName, (Arc<Generation>, usize)>,
    by_slot: HashMap<u64, Arc<Generation>>,
    /// Built when first asked for, so that starting many rows does not sort all tools once for each.
    snapshot: Option<Snapshot>,
}

impl Table {
    fn remove(&mut self, slot: u64) -> Option<Arc<Generation>> {
        let generation = self.by_slot.remove(&slot)?;
        for tool in &generation.tools {
            self.by_name.remove(tool.name());
        }
        Some(generation)
    }

    fn clash(&self, generation: &Generation) -> Option<String> {
        let mut seen = HashSet::with_capacity(generation.tools.len());
        generation.tools.iter().map(Tool::name).find_map(|name| match self.by_name.get(name) {
            Some((owner, _)) if owner.slot != generation.slot => {
                Some(format!("the name {name} of row {} belongs to row {}", generation.row, owner.row))
            }
            _ => (!seen.insert(name)).then(|| format!("row {} lists the name {name} twice", generation.row)),
        })
    }

    fn lists_the_same(&self, generation: &Generation) -> bool {
        let listed = |tool: &Tool| self.by_name.get_key_value(tool.name()).is_some_and(|(known, _)| known.0 == *tool);
        self.by_slot.get(&generation.slot).map_or(0, |old| old.tools.len()) == generation.tools.len()
            && generation.tools.iter().all(listed)
    }
}

#[derive(Default)]
pub(crate) struct Registry {
    table: RwLock<Table>,
    changes: watch::Sender<()>,
}

impl Registry {
    /// Replaces the generation of the instance's row. On a clash the row is left with none.
    pub(crate) fn publish(
        &self,
        instance: &Arc<Instance>,
        definitions: RVec<raw::Entry>,
        runner: raw::ToolsRef,
    ) -> Result<(), String> {
        let tools = definitions.into_iter().map(|entry| Tool(Arc::new(entry))).collect();
        let generation = Arc::new(Generation {
            slot: instance.slot,
            row: instance.id.clone(),
            instance: Arc::downgrade(instance),
            runner,
            tools,
        });
        let mut table = self.table.write();
        if let Some(clash) = table.clash(&generation) {
            drop(table);
            self.withdraw(instance.slot, |_| true);
            return Err(clash);
        }
        let changed = !table.lists_the_same(&generation);
        let replaced = table.remove(instance.slot);
        let entries = generation
            .tools
            .iter()
            .enumerate()
            .map(|(index, tool)| (ByName(tool.clone()), (Arc::clone(&generation), index)));
        table.by_name.extend(entries);
        table.by_slot.insert(instance.slot, generation);
        self.finish(table, changed, replaced);
        Ok(())
    }

    /// Removes a row's generation, if `should` says so of it.
    pub(crate) fn withdraw(&self, slot: u64, should: impl FnOnce(&Generation) -> bool) {
        let mut table = self.table.write();
        let removed =
            table.by_slot.get(&slot).is_some_and(|generation| should(generation)).then(|| table.remove(slot)).flatten();
        self.finish(table, removed.as_ref().is_some_and(|generation| !generation.tools.is_empty()), removed);
    }

    fn finish(&self, mut table: parking_lot::RwLockWriteGuard<'_, Table>, changed: bool, old: Option<Arc<Generation>>) {
        if changed {
            table.snapshot = None;
            self.changes.send_replace(());
        }
        // Dropping a generation runs the plugin's code, which may call back.
        drop(table);
        drop(old);
    }

    pub(crate) fn find(&self, name: &str) -> Option<(Arc<Generation>, usize)> {
        self.table.read().by_name.get(name).cloned()
    }

    pub(crate) fn generations(&self) -> Vec<Arc<Generation>> {
        self.table.read().by_slot.values().cloned().collect()
    }

    pub(crate) fn count(&self, slot: u64) -> usize {
        self.table.read().by_slot.get(&slot).map_or(0, |generation| generation.tools.len())
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        if let Some(snapshot) = &self.table.read().snapshot {
            return snapshot.clone();
        }
        let Table { by_slot, snapshot, .. } = &mut *self.table.write();
        let sorted = || {
            let mut tools: Vec<_> = by_slot.values().flat_map(|generation| generation.tools.iter().cloned()).collect();
            tools.sort_by(|a, b| a.name().cmp(b.name()));
            Snapshot(tools.into())
        };
        snapshot.get_or_insert_with(sorted).clone()
    }

    pub(crate) fn subscribe(&self) -> Changes {
        Changes(self.changes.subscribe())
    }
}
