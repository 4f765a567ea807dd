//! Decides which rows keep their instance, which get a new one, and who holds each namespace.

use std::collections::{HashMap, HashSet};

use cordis_config::ConfigError;

use super::pairing::{Old, Pairs};
use crate::loader::Row;

/// What becomes of a new row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    /// Its predecessor's instance goes on untouched.
    Keep,
    /// It gets a new instance, once its predecessor's has stopped.
    Start,
    /// It has no instance; its predecessor's stops.
    Off,
}

#[derive(Debug)]
pub(crate) struct Plan {
    /// For each new row, the old row that it continues and what to do.
    pub(crate) steps: Vec<(Option<usize>, Action)>,
    /// Old rows that stay as they are, because the group around them is now faulty, or a faulty row could be any of
    /// them. All others without a successor stop.
    pub(crate) spared: Vec<usize>,
}

/// A new row that loses its namespace to another is made faulty.
pub(crate) fn plan<R: PartialEq>(old: &[Old<'_, R>], new: &mut [Row<R>]) -> Plan {
    // By id too, as the fault may be such that the row no longer looks like a group.
    let faulty = new.iter().filter(|row| row.fault().is_some());
    let faulty_groups: HashSet<_> = faulty.flat_map(|row| row.covers.iter().chain(&row.given_id)).cloned().collect();
    let in_faulty_group = |row: &Row<R>| row.ancestors.iter().any(|group| faulty_groups.contains(group));

    let mut pairs = Pairs::new(old.len(), new.len());
    pairs.by_id(old, new);
    pairs.by_namespace(old, new);
    let may_be_any = pairs.by_fault(old, new);
    let spared = pairs.take_running(old, |old| may_be_any.includes(old) || in_faulty_group(old.row));

    loop {
        let running: Vec<_> = pairs.predecessors.iter().map(|index| old[(*index)?].running).collect();
        let mut actions = Vec::new();
        for (row, running) in new.iter().zip(&running) {
            actions.push(match (&row.recipe, running) {
                (Some(Ok(recipe)), Some((current, _))) if recipe == *current => Action::Keep,
                (Some(Ok(_)), _) => Action::Start,
                (Some(Err(_)), Some(_)) => Action::Keep,
                (None, Some(_)) if in_faulty_group(row) => Action::Keep,
                _ => Action::Off,
            });
        }
        let held: Vec<_> = running.iter().map(|running| (*running)?.1).collect();
        let held_by_spared = spared.iter().filter_map(|index| Some((old[*index].namespace()?, old[*index].row.id())));
        let conflicts = namespace_conflicts(new, &actions, &held, held_by_spared.collect());
        if conflicts.is_empty() {
            // Only now, so that a row that cannot start does not keep a removed one running.
            pairs.by_likeness(old, new);
            return Plan { steps: pairs.predecessors.into_iter().zip(actions).collect(), spared };
        }
        // A row that is now faulty keeps its old instance and that one's namespace, which can cause new conflicts.
        for (index, fault) in conflicts {
            new[index].recipe = Some(Err(fault));
        }
    }
}

/// The rows that would start in a namespace that another row gets, each with its fault. `held` has the namespace of
/// each row's predecessor, and `owners` the id of the row that holds a namespace already.
fn namespace_conflicts<'a, R>(
    rows: &'a [Row<R>],
    actions: &[Action],
    held: &[Option<&'a str>],
    mut owners: HashMap<&'a str, &'a str>,
) -> Vec<(usize, ConfigError)> {
    let mut starting = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        match (actions[index], held[index]) {
            (Action::Keep, Some(namespace)) => _ = owners.insert(namespace, row.id()),
            (Action::Start, _) => starting.push(index),
            _ => {}
        }
    }
    // A row that restarts in its old namespace comes first. Otherwise the order of the file decides.
    starting.sort_by_key(|index| held[*index] != rows[*index].namespace());
    let mut conflicts = Vec::new();
    for index in starting {
        let row = &rows[index];
        let Some(claim) = &row.claim else { continue };
        if let Some(owner) = owners.get(claim.namespace.as_str()) {
            let label = row.label.as_deref().unwrap_or(&claim.namespace);
            let message = format!("config.{}: {label} is already taken by row {owner}", claim.field);
            conflicts.push((index, ConfigError::new(&claim.at, message).in_row(row.id())));
        } else {
            owners.insert(&claim.namespace, row.id());
        }
    }
    conflicts
}
