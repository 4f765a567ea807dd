//! Finds the old row that each new row continues. There are four rules, and the first that applies decides:
//!
//! 1. A row continues the one with the same id.
//! 2. It continues the one that holds its namespace.
//! 3. A faulty row without an id is an edit of a row that is gone, unless it had that fault before.
//! 4. A row that starts continues one that stops, if they may be one server under a new name.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

use crate::loader::Row;

/// A row of the config in force.
pub(crate) struct Old<'a, R> {
    pub(crate) row: &'a Row<R>,
    /// What its instance was made from, and the namespace that it holds. A faulty row may still have one.
    pub(crate) running: Option<(&'a R, Option<&'a str>)>,
    /// Whether the last plan has spared it.
    pub(crate) is_spared: bool,
}

impl<'a, R> Old<'a, R> {
    /// The namespace that its instance holds.
    pub(super) fn namespace(&self) -> Option<&'a str> {
        self.running?.1
    }
}

/// The old rows without a successor of which a faulty row could be an edit.
pub(super) enum Candidates {
    None,
    /// The fault is not new, so only those that were spared for it before.
    Spared,
    All,
}

impl Candidates {
    pub(super) fn includes<R>(&self, old: &Old<'_, R>) -> bool {
        match self {
            Self::None => false,
            Self::Spared => old.is_spared,
            Self::All => true,
        }
    }
}

pub(super) struct Pairs {
    /// For each new row, the old row that it continues.
    pub(super) predecessors: Vec<Option<usize>>,
    /// For each old row, whether it has a successor or is spared.
    taken: Vec<bool>,
}

impl Pairs {
    pub(super) fn new(old_rows: usize, new_rows: usize) -> Self {
        Self { predecessors: vec![None; new_rows], taken: vec![false; old_rows] }
    }

    pub(super) fn by_id<R>(&mut self, old: &[Old<'_, R>], new: &[Row<R>]) {
        let old_ids = old.iter().map(|old| old.row.given_id.as_deref());
        self.pair(old_ids, new.iter().map(|row| row.given_id.as_deref()), |_, _| true);
    }

    /// A row with neither an id nor a namespace goes by its plugin. Where rows compete, an unchanged one comes first.
    pub(super) fn by_namespace<R: PartialEq>(&mut self, old: &[Old<'_, R>], new: &[Row<R>]) {
        let running = old.iter().map(|old| old.running?.1.or(plugin_if_no_id(old.row)));
        let wanted = new.iter().map(|row| row.namespace().or(plugin_if_no_id(row).filter(|_| starts(row))));
        let is_unchanged = |old_index: usize, new_index: usize| match (old[old_index].running, &new[new_index].recipe) {
            (Some((current, _)), Some(Ok(recipe))) => current == recipe,
            _ => false,
        };
        self.pair(running.clone(), wanted.clone(), is_unchanged);
        self.pair(running, wanted, |_, _| true);
    }

    /// Nothing tells which row a faulty one was, so the other candidates must run on as well. They are returned.
    pub(super) fn by_fault<R>(&mut self, old: &[Old<'_, R>], new: &[Row<R>]) -> Candidates {
        let faults = new.iter().map(fault_if_no_id);
        self.pair(old.iter().map(|old| fault_if_no_id(old.row)), faults.clone(), |_, _| true);

        // The typo may be in `id` itself, but then the row is too broken to claim a namespace.
        let could_be_edit = |old_index: usize, new_index: usize| {
            let row = &new[new_index];
            plugin_if_no_id(old[old_index].row) == Some(&row.name) || (row.claim.is_none() && row.covers.is_none())
        };
        let running = old.iter().map(|old| old.running.map(drop));
        if self.pair(running, faults.clone().map(|fault| fault.map(drop)), could_be_edit) {
            return Candidates::All;
        }
        let is_running = |predecessor: &Option<usize>| predecessor.is_some_and(|index| old[index].running.is_some());
        let is_unmended = faults.zip(&self.predecessors).any(|(fault, old)| fault.is_some() && is_running(old));
        if is_unmended { Candidates::Spared } else { Candidates::None }
    }

    /// A renamed server must have exited before it starts again. Its other fields are the same, or else it has no id.
    pub(super) fn by_likeness<R>(&mut self, old: &[Old<'_, R>], new: &[Row<R>]) {
        let stopping = old.iter().map(|old| old.running.map(|_| old.row));
        let starting = new.iter().map(|row| Some(row).filter(|row| starts(row)));
        let other_fields = |row: Option<&Row<R>>| Some(row?.claim.as_ref()?.rest);
        self.pair(stopping.clone().map(other_fields), starting.clone().map(other_fields), |_, _| true);
        self.pair(stopping.map(|row| plugin_if_no_id(row?)), starting.map(|row| plugin_if_no_id(row?)), |_, _| true);
    }

    /// Keeps the chosen running rows that have no successor from getting one, and returns them.
    pub(super) fn take_running<R>(&mut self, old: &[Old<'_, R>], chosen: impl Fn(&Old<'_, R>) -> bool) -> Vec<usize> {
        let mut indices = Vec::new();
        for (index, old) in old.iter().enumerate() {
            if !self.taken[index] && old.running.is_some() && chosen(old) {
                self.taken[index] = true;
                indices.push(index);
            }
        }
        indices
    }

    /// Pairs, in order, the unpaired rows that have equal keys and fit. `fits` is given the index of an old row and of
    /// a new one. Returns whether any were paired.
    fn pair<K: Eq + Hash>(
        &mut self,
        old_keys: impl Iterator<Item = Option<K>>,
        new_keys: impl Iterator<Item = Option<K>>,
        fits: impl Fn(usize, usize) -> bool,
    ) -> bool {
        let mut unpaired: HashMap<K, VecDeque<usize>> = HashMap::new();
        for (index, key) in old_keys.enumerate() {
            if let Some(key) = key
                && !self.taken[index]
            {
                unpaired.entry(key).or_default().push_back(index);
            }
        }
        let mut has_paired = false;
        for (new_index, key) in new_keys.enumerate() {
            if self.predecessors[new_index].is_none()
                && let Some(candidates) = key.and_then(|key| unpaired.get_mut(&key))
                && let Some(position) = candidates.iter().position(|old_index| fits(*old_index, new_index))
            {
                self.taken[candidates[position]] = true;
                self.predecessors[new_index] = candidates.remove(position);
                has_paired = true;
            }
        }
        has_paired
    }
}

fn starts<R>(row: &Row<R>) -> bool {
    matches!(row.recipe, Some(Ok(_)))
}

fn plugin_if_no_id<R>(row: &Row<R>) -> Option<&str> {
    row.given_id.is_none().then_some(&row.name)
}

/// With the namespace, as two rows can have the same message.
fn fault_if_no_id<R>(row: &Row<R>) -> Option<(&str, Option<&str>)> {
    let fault = row.fault().filter(|_| row.given_id.is_none())?;
    Some((&fault.message, row.namespace()))
}
