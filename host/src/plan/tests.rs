use std::collections::HashSet;

use cordis_config::{ConfigError, Location};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::decide::{Action, Plan, plan};
use super::pairing::Old;
use crate::loader::row::{Claim, Row};

/// A namespace and a revision: as in a real recipe, the config decides the namespace.
type Recipe = (Option<u8>, u8);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Health {
    Sound,
    Faulty,
    Disabled,
}

#[derive(Debug, Clone, Copy)]
struct Written {
    has_id: bool,
    recipe: Recipe,
    health: Health,
}

/// Each place stands for one id, so that ids do not repeat.
type File = Vec<(usize, Written)>;

fn files(health: impl Strategy<Value = Health>) -> impl Strategy<Value = File> {
    let written = (any::<bool>(), (proptest::option::weighted(0.8, 0..5_u8), 0..2_u8), health)
        .prop_map(|(has_id, recipe, health)| Written { has_id, recipe, health });
    proptest::collection::vec(written, 0..7).prop_map(|rows| rows.into_iter().enumerate().collect()).prop_shuffle()
}

fn any_file() -> impl Strategy<Value = File> {
    files(prop_oneof![4 => Just(Health::Sound), 1 => Just(Health::Faulty), 1 => Just(Health::Disabled)])
}

fn row(&(id, Written { has_id, recipe, health }): &(usize, Written)) -> Row<Recipe> {
    let claim = |number| Claim {
        namespace: format!("n{number}_"),
        field: "name".into(),
        at: Location::default(),
        rest: recipe.1.into(),
    };
    Row {
        given_id: has_id.then(|| format!("row-{id}")),
        name: "plugin".into(),
        label: None,
        ancestors: Vec::new(),
        covers: None,
        claim: recipe.0.filter(|_| health != Health::Disabled).map(claim),
        essential: false,
        is_from_project: false,
        lock_file: None,
        pins: None,
        recipe: match health {
            Health::Sound => Some(Ok(recipe)),
            Health::Faulty => Some(Err(ConfigError::new(&Location::default(), "faulty"))),
            Health::Disabled => None,
        },
    }
}

/// Carries out plans as a host does.
#[derive(Default)]
struct Model {
    rows: Vec<Row<Recipe>>,
    running: Vec<Option<(Recipe, Option<String>)>>,
    /// How many of the rows are in the file. The others have been spared.
    written: usize,
}

impl Model {
    fn apply(&mut self, file: &File) -> Plan {
        self.apply_rows(file.iter().map(row).collect())
    }

    fn apply_rows(&mut self, mut rows: Vec<Row<Recipe>>) -> Plan {
        let running =
            self.running.iter().map(|running| running.as_ref().map(|(recipe, held)| (recipe, held.as_deref())));
        let old: Vec<_> = self
            .rows
            .iter()
            .zip(running)
            .enumerate()
            .map(|(index, (row, running))| Old { row, running, is_spared: index >= self.written })
            .collect();
        let plan = plan(&old, &mut rows);
        let outcome = |(row, (predecessor, action)): (&Row<Recipe>, &(Option<usize>, Action))| match action {
            Action::Keep => Some(self.running[predecessor.unwrap()].clone().unwrap()),
            Action::Start => Some((row.recipe.clone().unwrap().unwrap(), row.namespace().map(Into::into))),
            Action::Off => None,
        };
        let spared = plan.spared.iter().map(|index| self.running[*index].clone());
        self.running = rows.iter().zip(&plan.steps).map(outcome).chain(spared).collect();
        self.written = rows.len();
        let before = std::mem::replace(&mut self.rows, rows).into_iter().enumerate();
        self.rows.extend(before.filter(|(index, _)| plan.spared.contains(index)).map(|(_, row)| row));
        plan
    }

    fn after(history: &[File]) -> Self {
        let mut model = Self::default();
        history.iter().for_each(|file| drop(model.apply(file)));
        model
    }
}

fn histories() -> impl Strategy<Value = Vec<File>> {
    proptest::collection::vec(any_file(), 0..4)
}

fn is_unique<T: Eq + std::hash::Hash>(mut items: impl Iterator<Item = T>) -> bool {
    let mut seen = HashSet::new();
    items.all(|item| seen.insert(item))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_instance_or_namespace_has_two_rows(history in histories(), file in any_file()) {
        let mut model = Model::after(&history);
        let plan = model.apply(&file);
        prop_assert!(is_unique(plan.steps.iter().filter_map(|(predecessor, _)| *predecessor)));
        prop_assert!(is_unique(model.running.iter().flatten().filter_map(|(_, held)| held.as_ref())));
    }

    #[test]
    fn sound_rows_run_as_written_and_disabled_ones_do_not(history in histories(), file in any_file()) {
        let mut model = Model::after(&history);
        model.apply(&file);
        for (row, running) in model.rows.iter().zip(&model.running) {
            match &row.recipe {
                Some(Ok(recipe)) => prop_assert_eq!(running.as_ref().map(|running| &running.0), Some(recipe)),
                Some(Err(_)) => {}
                None => prop_assert!(running.is_none()),
            }
        }
    }

    #[test]
    fn loading_the_same_file_again_touches_nothing(history in histories(), file in any_file()) {
        let mut model = Model::after(&history);
        model.apply(&file);
        let running = model.running.iter().flatten().count();
        let Plan { steps, spared } = model.apply(&file);
        prop_assert!(steps.iter().all(|(_, action)| *action != Action::Start));
        prop_assert_eq!(steps.iter().filter(|(_, action)| *action == Action::Keep).count() + spared.len(), running);
    }

    #[test]
    fn reordering_rows_touches_nothing(
        (file, shuffled) in files(Just(Health::Sound)).prop_flat_map(|file| (Just(file.clone()), Just(file).prop_shuffle()))
    ) {
        let mut model = Model::after(&[file]);
        let running = model.running.iter().flatten().count();
        let steps = model.apply(&shuffled).steps;
        prop_assert!(steps.iter().all(|(_, action)| *action != Action::Start));
        prop_assert_eq!(steps.iter().filter(|(_, action)| *action == Action::Keep).count(), running);
    }

    #[test]
    fn a_fault_in_a_row_stops_nothing(mut file in any_file(), broken in any::<prop::sample::Index>()) {
        let mut model = Model::after(std::slice::from_ref(&file));
        let running = model.running.iter().flatten().count();
        if !file.is_empty() {
            broken.get_mut(&mut file).1.health = Health::Faulty;
        }
        let steps = model.apply(&file).steps;
        prop_assert_eq!(steps.iter().filter(|(_, action)| *action == Action::Keep).count(), running);
    }

    #[test]
    fn a_row_that_was_faulty_all_along_never_takes_over_a_removed_one(mut file in any_file(), kept in any::<[bool; 7]>()) {
        // With the namespace of a removed row, it would be that server's row.
        file.iter_mut().for_each(|(id, written)| written.recipe.0 = written.recipe.0.map(|_| *id as u8));
        let mut model = Model::after(std::slice::from_ref(&file));
        let plan = model.apply(&file.into_iter().filter(|(id, _)| kept[*id]).collect());
        prop_assert!(plan.spared.is_empty());
        prop_assert!(model.rows.iter().zip(&model.running).all(|(row, running)| row.fault().is_none() || running.is_none()));
    }

    #[test]
    fn at_the_start_the_earlier_row_gets_a_namespace(file in files(Just(Health::Sound))) {
        let model = Model::after(std::slice::from_ref(&file));
        let mut taken = HashSet::new();
        for ((_, written), row) in file.iter().zip(&model.rows) {
            prop_assert_eq!(row.fault().is_none(), written.recipe.0.is_none_or(|namespace| taken.insert(namespace)));
        }
    }
}

#[test]
fn the_rows_of_a_group_that_turns_faulty_are_spared() {
    let written = |health| row(&(0, Written { has_id: true, recipe: (None, 0), health }));
    let mut model = Model::default();
    model.apply_rows(vec![Row { ancestors: vec!["group".into()], ..written(Health::Sound) }]);
    let group = Row { given_id: Some("group".into()), covers: Some("group".into()), ..written(Health::Faulty) };
    assert_eq!(model.apply_rows(vec![group]).spared, [0]);
}

#[test]
fn while_a_faulty_row_could_be_either_of_two_both_run_on() {
    let written = |namespace, health| (0, Written { has_id: false, recipe: (namespace, 0), health });
    let mut model = Model::after(&[vec![written(Some(1), Health::Sound), written(Some(2), Health::Sound)]]);
    for _ in 0..2 {
        model.apply(&vec![written(None, Health::Faulty)]);
        assert_eq!(model.running.iter().flatten().count(), 2);
    }
    assert_eq!(model.apply(&vec![written(Some(2), Health::Sound)]).steps, [(Some(1), Action::Keep)]);
    assert_eq!(model.rows.len(), 1);
}

#[test]
fn a_row_that_may_be_a_renamed_one_continues_it() {
    let predecessor = |has_id, rest| {
        let written = |id, rest| vec![(id, Written { has_id, recipe: (Some(id as u8), rest), health: Health::Sound })];
        Model::after(&[written(1, 0)]).apply(&written(2, rest)).steps[0].0
    };
    assert_eq!([predecessor(true, 0), predecessor(false, 1), predecessor(true, 1)], [Some(0), Some(0), None]);
}
