//! Decides what a new config means for the rows that exist. Pure: it starts and stops nothing.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet, VecDeque};

use crate::loader::Row;
use cordis_config::ConfigError;

/// A row of the config in force.
pub(crate) struct Old<'a, R> {
    pub(crate) row: &'a Row<R>,
    /// What its instance was made from, and the namespace that it holds. A faulty row may still have one.
    pub(crate) running: Option<(&'a R, Option<&'a str>)>,
    /// Whether the last plan has spared it.
    pub(crate) is_spared: bool,
}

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
    let faulty_groups: HashSet<_> =
        faulty.flat_map(|row| [row.covers.clone(), row.given_id.clone()]).flatten().collect();
    let in_faulty_group = |row: &Row<R>| row.ancestors.iter().any(|group| faulty_groups.contains(group));
    let (predecessors, has_guess) = pair(old, new);
    let is_guess_open = new.iter().zip(&predecessors).any(|(row, predecessor)| {
        fault_of_unnamed(row).is_some() && predecessor.is_some_and(|index| old[index].running.is_some())
    });
    let may_be_meant = |old: &Old<'_, R>| has_guess || (old.is_spared && is_guess_open) || in_faulty_group(old.row);
    let continued: HashSet<_> = predecessors.iter().flatten().collect();
    let spared: Vec<_> = (0..old.len())
        .filter(|index| !continued.contains(index) && old[*index].running.is_some() && may_be_meant(&old[*index]))
        .collect();
    loop {
        let running = |index: usize| old[predecessors[index]?].running;
        let action = |(index, row): (usize, &Row<R>)| match (&row.recipe, running(index)) {
            (Some(Ok(recipe)), Some((current, _))) if recipe == current => Action::Keep,
            (Some(Ok(_)), _) => Action::Start,
            (Some(Err(_)), Some(_)) => Action::Keep,
            (None, Some(_)) if in_faulty_group(row) => Action::Keep,
            _ => Action::Off,
        };
        let actions: Vec<_> = new.iter().enumerate().map(action).collect();

        // What goes on running keeps its namespace; then come rows that had theirs before; then the file's order.
        let kept = (0..new.len())
            .filter(|index| actions[*index] == Action::Keep)
            .filter_map(|index| Some((running(index)?.1?, new[index].id())));
        let mut owners: HashMap<_, _> = kept
            .chain(spared.iter().filter_map(|index| Some((old[*index].running?.1?, old[*index].row.id()))))
            .collect();
        let mut starting: Vec<_> = (0..new.len()).filter(|index| actions[*index] == Action::Start).collect();
        starting.sort_by_key(|index| running(*index).is_none_or(|(_, namespace)| namespace != new[*index].namespace()));
        let mut losers = Vec::new();
        for index in starting {
            let (id, Some(claim)) = (new[index].id(), &new[index].claim) else { continue };
            if let Some(owner) = owners.get(claim.namespace.as_str()) {
                let label = new[index].label.as_deref().unwrap_or(&claim.namespace);
                let message = format!("config.{}: {label} is already taken by row {owner}", claim.field);
                losers.push((index, ConfigError::new(&claim.at, message).in_row(id)));
            } else {
                owners.insert(&claim.namespace, id);
            }
        }
        if losers.is_empty() {
            let predecessors = pair_renamed(old, new, predecessors, &spared);
            return Plan { steps: predecessors.into_iter().zip(actions).collect(), spared };
        }
        // A loser keeps its old instance, whose namespace may have been given away above: hence another round.
        for (index, fault) in losers {
            new[index].recipe = Some(Err(fault));
        }
    }
}

/// For each new row, the old row that it continues; and whether that is a mere guess for a faulty one.
fn pair<R: PartialEq>(old: &[Old<'_, R>], new: &[Row<R>]) -> (Vec<Option<usize>>, bool) {
    let mut pairing = Pairing { old, new, predecessors: vec![None; new.len()], taken: vec![false; old.len()] };
    pairing.by(|old| old.row.given_id.as_deref(), |row| row.given_id.as_deref(), |_, _| true);
    let same_recipe =
        |old: &Old<'_, R>, row: &Row<R>| matches!((old.running, &row.recipe), (Some((a, _)), Some(Ok(b))) if a == b);
    // A row that gains, loses or changes its id is still the same server.
    pairing.by(|old| old.running?.1, Row::namespace, same_recipe);
    pairing.by(|old| old.running?.1, Row::namespace, |_, _| true);
    pairing.by(|old| unnamed(old.row), |row| unnamed(row).filter(|_| row.claim.is_none()), same_recipe);
    // A row that has had this very fault before is not what has become of one that is gone.
    pairing.by(|old| fault_of_unnamed(old.row), fault_of_unnamed, |old, row| old.row.namespace() == row.namespace());
    let certain = pairing.predecessors.clone();
    pairing.by(
        |old| unnamed(old.row),
        unnamed,
        |old, row| {
            old.running.is_some_and(|(_, namespace)| {
                row.fault().is_some() || (namespace.is_none() && row.claim.is_none() && row.recipe.is_some())
            })
        },
    );
    // A typo in `id` or `name` itself leaves nothing to go by but the order.
    pairing.by(
        |old| old.running.map(|_| ""),
        |row| row.fault().filter(|_| row.given_id.is_none() && row.claim.is_none() && row.covers.is_none()).map(|_| ""),
        |_, _| true,
    );
    let is_guessed = |index: usize| new[index].fault().is_some() && certain[index] != pairing.predecessors[index];
    let has_guess = (0..new.len()).any(is_guessed);
    (pairing.predecessors, has_guess)
}

/// Pairs rows that start with rows that stop, where they may be one server under a new name: it must not run twice.
fn pair_renamed<R>(
    old: &[Old<'_, R>],
    new: &[Row<R>],
    predecessors: Vec<Option<usize>>,
    spared: &[usize],
) -> Vec<Option<usize>> {
    let mut taken: Vec<_> = old.iter().map(|old| old.running.is_none()).collect();
    predecessors.iter().flatten().chain(spared).for_each(|index| taken[*index] = true);
    let mut pairing = Pairing { old, new, predecessors, taken };
    let starts = |row: &Row<R>| matches!(row.recipe, Some(Ok(_)));
    let rest = |row: &Row<R>| row.claim.as_ref().map(|claim| claim.rest);
    let is_alike = |old: &Old<'_, R>, row: &Row<R>| rest(row).is_some() && rest(row) == rest(old.row);
    pairing.by(|_| Some(""), |row| starts(row).then_some(""), is_alike);
    pairing.by(|old| unnamed(old.row), |row| unnamed(row).filter(|_| starts(row)), |_, _| true);
    pairing.predecessors
}

fn fault_of_unnamed<R>(row: &Row<R>) -> Option<&str> {
    row.fault().filter(|_| row.given_id.is_none()).map(|fault| fault.message.as_str())
}

/// The plugin's name, for a row without an id.
fn unnamed<R>(row: &Row<R>) -> Option<&str> {
    row.given_id.is_none().then_some(&row.name)
}

struct Pairing<'a, R> {
    old: &'a [Old<'a, R>],
    new: &'a [Row<R>],
    predecessors: Vec<Option<usize>>,
    taken: Vec<bool>,
}

impl<'a, R> Pairing<'a, R> {
    /// Pairs, in order, the rows that are still single, have equal keys and fit.
    fn by(
        &mut self,
        old_key: impl Fn(&'a Old<'a, R>) -> Option<&'a str>,
        new_key: impl Fn(&'a Row<R>) -> Option<&'a str>,
        fits: impl Fn(&Old<'_, R>, &Row<R>) -> bool,
    ) {
        let mut single: HashMap<_, VecDeque<_>> = HashMap::new();
        for (index, old) in self.old.iter().enumerate().filter(|(index, _)| !self.taken[*index]) {
            single.entry(old_key(old)).or_default().push_back(index);
        }
        for (row, predecessor) in
            self.new.iter().zip(&mut self.predecessors).filter(|(_, predecessor)| predecessor.is_none())
        {
            let Some(candidates) = new_key(row).and_then(|key| single.get_mut(&Some(key))) else { continue };
            *predecessor = candidates
                .iter()
                .position(|index| fits(&self.old[*index], row))
                .and_then(|position| candidates.remove(position));
            if let Some(index) = *predecessor {
                self.taken[index] = true;
            }
        }
    }
}
