//! The catalogues of all rows. A row's tools, its generation, come and go in one step, and so does each other kind of
//! entry.

use std::sync::{Arc, Weak};

use foldhash::{HashMap, HashSet, HashSetExt};
use host_abi::raw;
use parking_lot::{RwLock, RwLockWriteGuard};
use tokio::sync::watch;

use crate::catalog::{Changes, Entry, Snapshot};
use crate::pinned::PinnedTools;

/// One row's tools. `I` is the type of the instance that has published them, which the registry only compares.
pub(crate) struct Generation<I> {
    /// The row's place in the plan, which outlasts its instances.
    pub(crate) slot: u64,
    pub(crate) row_id: String,
    pub(crate) instance: Weak<I>,
    pub(crate) runner: Arc<raw::ToolsRef>,
    /// As they are listed, in the order in which they were published.
    pub(crate) tools: Vec<Entry>,
    /// `None` unless the row is pinned.
    pub(crate) pinned: Option<PinnedTools>,
}

impl<I> Generation<I> {
    /// The tools as the plugin has published them, whatever is pinned.
    pub(crate) fn published(&self) -> &[Entry] {
        self.pinned.as_ref().map_or(&self.tools, |pinned| &pinned.published)
    }

    /// The position by which the runner knows a listed tool. `None` if the tool is not as it was pinned.
    pub(crate) fn position_of(&self, index: usize) -> Option<usize> {
        self.pinned.as_ref().map_or(Some(index), |pinned| pinned.positions[index])
    }
}

/// Lets a tool be the key under which it is found by name.
#[derive(PartialEq, Eq)]
struct ByName(Entry);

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

struct ToolTable<I> {
    by_name: HashMap<ByName, (Arc<Generation<I>>, usize)>,
    by_slot: HashMap<u64, Arc<Generation<I>>>,
    /// Built when first asked for, so that starting many rows does not sort all tools once for each.
    snapshot: Option<Snapshot>,
}

impl<I> ToolTable<I> {
    fn remove(&mut self, slot: u64) -> Option<Arc<Generation<I>>> {
        let generation = self.by_slot.remove(&slot)?;
        for tool in &generation.tools {
            self.by_name.remove(tool.name());
        }
        Some(generation)
    }

    fn clash(&self, generation: &Generation<I>) -> Option<String> {
        let mut seen = HashSet::with_capacity(generation.tools.len());
        generation.tools.iter().map(Entry::name).find_map(|name| match self.by_name.get(name) {
            Some((owner, _)) if owner.slot != generation.slot => {
                Some(format!("the name {name} of row {} belongs to row {}", generation.row_id, owner.row_id))
            }
            _ => (!seen.insert(name)).then(|| format!("row {} lists the name {name} twice", generation.row_id)),
        })
    }

    fn lists_the_same(&self, generation: &Generation<I>) -> bool {
        let is_listed =
            |tool: &Entry| self.by_name.get_key_value(tool.name()).is_some_and(|(known, _)| known.0 == *tool);
        let old_count = self.by_slot.get(&generation.slot).map_or(0, |old| old.tools.len());
        old_count == generation.tools.len() && generation.tools.iter().all(is_listed)
    }
}

/// The entries of one kind other than tools.
struct EntryTable<I> {
    by_slot: HashMap<u64, (Weak<I>, Vec<Entry>)>,
    snapshot: Option<Snapshot>,
}

pub(crate) struct Registry<I> {
    tools: RwLock<ToolTable<I>>,
    tool_changes: watch::Sender<()>,
    /// By kind.
    entries: RwLock<HashMap<String, EntryTable<I>>>,
    entry_changes: watch::Sender<()>,
}

impl<I> Default for Registry<I> {
    fn default() -> Self {
        let tools = ToolTable { by_name: HashMap::default(), by_slot: HashMap::default(), snapshot: None };
        Self {
            tools: RwLock::new(tools),
            tool_changes: watch::Sender::default(),
            entries: RwLock::default(),
            entry_changes: watch::Sender::default(),
        }
    }
}

impl<I> Registry<I> {
    /// Replaces the generation of a row. On a clash the row is left with no tools.
    pub(crate) fn publish(&self, generation: Generation<I>) -> Result<(), String> {
        let generation = Arc::new(generation);
        let mut table = self.tools.write();
        let clash = table.clash(&generation);
        let is_same = table.lists_the_same(&generation);
        let replaced = table.remove(generation.slot);
        if let Some(clash) = clash {
            self.finish(table, has_tools(replaced.as_deref()), replaced);
            return Err(clash);
        }
        let named = |(index, tool): (usize, &Entry)| (ByName(tool.clone()), (Arc::clone(&generation), index));
        table.by_name.extend(generation.tools.iter().enumerate().map(named));
        table.by_slot.insert(generation.slot, generation);
        self.finish(table, !is_same, replaced);
        Ok(())
    }

    /// Replaces a row's entries of one kind. The same entries from a new instance count as a change, because whoever
    /// has set something up with the old instance must do so again.
    pub(crate) fn publish_entries(&self, kind: &str, slot: u64, instance: Weak<I>, entries: Vec<Entry>) {
        let mut kinds = self.entries.write();
        let new_table = || EntryTable { by_slot: HashMap::default(), snapshot: None };
        let table = kinds.entry(kind.into()).or_insert_with(new_table);
        if !table.by_slot.get(&slot).is_some_and(|(owner, old)| owner.ptr_eq(&instance) && *old == entries) {
            table.by_slot.insert(slot, (instance, entries));
            table.snapshot = None;
            self.entry_changes.send_replace(());
        }
    }

    /// Removes all that a row has published, apart from what comes from the instance `except`.
    pub(crate) fn withdraw(&self, slot: u64, except: Option<&I>) {
        let is_kept = |owner: &Weak<I>| except.is_some_and(|kept| std::ptr::eq(owner.as_ptr(), kept));
        for table in self.entries.write().values_mut() {
            if table.by_slot.get(&slot).is_some_and(|(owner, _)| !is_kept(owner)) {
                table.by_slot.remove(&slot);
                table.snapshot = None;
                self.entry_changes.send_replace(());
            }
        }
        let mut table = self.tools.write();
        if table.by_slot.get(&slot).is_some_and(|generation| !is_kept(&generation.instance)) {
            let removed = table.remove(slot);
            self.finish(table, has_tools(removed.as_deref()), removed);
        }
    }

    fn finish(&self, mut table: RwLockWriteGuard<'_, ToolTable<I>>, changed: bool, old: Option<Arc<Generation<I>>>) {
        if changed {
            table.snapshot = None;
            self.tool_changes.send_replace(());
        }
        // Dropping a generation runs the plugin's code, which may call back, so the lock must be free by then.
        drop(table);
        drop(old);
    }

    pub(crate) fn find(&self, name: &str) -> Option<(Arc<Generation<I>>, usize)> {
        self.tools.read().by_name.get(name).cloned()
    }

    pub(crate) fn tool(&self, name: &str) -> Option<Entry> {
        self.tools.read().by_name.get_key_value(name).map(|(tool, _)| tool.0.clone())
    }

    pub(crate) fn generation(&self, slot: u64) -> Option<Arc<Generation<I>>> {
        self.tools.read().by_slot.get(&slot).cloned()
    }

    pub(crate) fn count(&self, slot: u64) -> usize {
        self.tools.read().by_slot.get(&slot).map_or(0, |generation| generation.tools.len())
    }

    pub(crate) fn tools(&self) -> Snapshot {
        if let Some(snapshot) = &self.tools.read().snapshot {
            return snapshot.clone();
        }
        let ToolTable { by_slot, snapshot, .. } = &mut *self.tools.write();
        let all = || by_slot.values().flat_map(|generation| generation.tools.iter().cloned()).collect();
        snapshot.get_or_insert_with(|| Snapshot::sorted(all())).clone()
    }

    pub(crate) fn entries(&self, kind: &str) -> Snapshot {
        let mut kinds = self.entries.write();
        let Some(EntryTable { by_slot, snapshot }) = kinds.get_mut(kind) else { return Snapshot::default() };
        let all = || by_slot.values().flat_map(|(_, entries)| entries.iter().cloned()).collect();
        snapshot.get_or_insert_with(|| Snapshot::sorted(all())).clone()
    }

    pub(crate) fn tool_changes(&self) -> Changes {
        Changes(self.tool_changes.subscribe())
    }

    pub(crate) fn entry_changes(&self) -> Changes {
        Changes(self.entry_changes.subscribe())
    }
}

fn has_tools<I>(generation: Option<&Generation<I>>) -> bool {
    generation.is_some_and(|generation| !generation.tools.is_empty())
}
