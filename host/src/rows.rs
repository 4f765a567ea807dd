//! The rows in force and their instances: carries out plans.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use host_abi::Status;
use parking_lot::Mutex;

use crate::instance::{Instance, Services};
use crate::loader::{Recipe, Row};
use crate::plan::{Action, Old, plan};
use crate::text::safe_line;
use crate::{ConfigError, Focus, RowState, RowStatus};

/// A row, through all its edits.
pub(crate) struct Slot {
    pub(crate) number: u64,
    pub(crate) row: Row,
    pub(crate) instance: Option<Arc<Instance>>,
    /// Whether it runs on although the config, which has a fault, does not show it.
    is_spared: bool,
}

impl Slot {
    pub(crate) fn could_own(&self, tool: &str) -> bool {
        let held = self.instance.as_ref().and_then(|instance| instance.origin.namespace.as_deref());
        held.or(self.row.namespace()).is_some_and(|namespace| tool.starts_with(namespace))
    }
}

#[derive(Default)]
pub(crate) struct Table {
    pub(crate) slots: Vec<Slot>,
    /// Retired instances that may not have stopped yet.
    pub(crate) leaving: Vec<Arc<Instance>>,
    next_number: u64,
}

pub(crate) struct Rows {
    pub(crate) table: Mutex<Table>,
    pub(crate) services: Arc<Services>,
    /// What `inject` can name besides other rows.
    pub(crate) built_in: Vec<&'static str>,
    pub(crate) focus: Focus,
    pub(crate) ignores_pins: bool,
}

impl Rows {
    /// Makes `rows` the rows in force, and returns their faults. Instances start and stop in the background.
    pub(crate) fn apply(self: &Arc<Self>, mut rows: Vec<Row>) -> Vec<ConfigError> {
        let mut table = self.table.lock();
        let old: Vec<_> = table
            .slots
            .iter()
            .map(|slot| Old {
                row: &slot.row,
                running: slot
                    .instance
                    .as_ref()
                    .map(|instance| (&instance.recipe, instance.origin.namespace.as_deref())),
                is_spared: slot.is_spared,
            })
            .collect();
        let plan = plan(&old, &mut rows);
        let wanted = self.focus.select(&rows);
        let mut old: Vec<_> = std::mem::take(&mut table.slots).into_iter().map(Some).collect();
        let mut starting = Vec::new();
        for ((mut row, (predecessor, action)), wanted) in rows.into_iter().zip(plan.steps).zip(wanted) {
            row.pins.take_if(|_| self.ignores_pins);
            table.next_number += 1;
            let (number, mut instance) = predecessor
                .and_then(|index| old[index].take())
                .map_or((table.next_number, None), |slot| (slot.number, slot.instance));
            match (&row.recipe, action) {
                (Some(Ok(_)), Action::Keep) => {
                    if let Some(kept) = &instance {
                        kept.publisher().set_pins(row.pins.clone());
                    }
                }
                // A faulty row runs on as it was, and keeps its pins if it is restarted.
                (_, Action::Keep) => row.pins = instance.as_ref().and_then(|kept| kept.pin_state.lock().pins.clone()),
                (Some(Ok(recipe)), Action::Start) if wanted => {
                    starting.push((table.slots.len(), Arc::clone(recipe), row.namespace().map(String::from)))
                }
                _ => table.retire(instance.take(), None, false),
            }
            table.slots.push(Slot { number, row, instance, is_spared: false });
        }
        let faults = table.slots.iter().filter_map(|slot| slot.row.fault().cloned()).collect();
        table
            .slots
            .extend(plan.spared.into_iter().filter_map(|index| Some(Slot { is_spared: true, ..old[index].take()? })));
        old.into_iter().flatten().for_each(|slot| table.retire(slot.instance, None, false));
        self.start(&mut table, starting);
        faults
    }

    pub(crate) fn instances(&self, chosen: impl Fn(&Slot) -> bool) -> Vec<Arc<Instance>> {
        self.table.lock().slots.iter().filter(|slot| chosen(slot)).filter_map(|slot| slot.instance.clone()).collect()
    }

    /// The instance of the row with this label or id.
    pub(crate) fn instance_of(&self, name: &str) -> Option<Arc<Instance>> {
        self.table.lock().find(name)?.instance.clone()
    }

    /// Gives each chosen row that has an instance a new one, and returns those.
    pub(crate) fn restart(self: &Arc<Self>, chosen: impl Fn(&Slot) -> bool) -> Vec<Arc<Instance>> {
        let mut table = self.table.lock();
        let running = table
            .slots
            .iter()
            .enumerate()
            .filter(|(_, slot)| chosen(slot))
            .filter_map(|(index, slot)| Some((index, slot.instance.as_ref()?)));
        let starting = running
            .map(|(index, instance)| (index, Arc::clone(&instance.recipe), instance.origin.namespace.clone()))
            .collect();
        self.start(&mut table, starting)
    }

    fn start(
        self: &Arc<Self>,
        table: &mut Table,
        starting: Vec<(usize, Arc<Recipe>, Option<String>)>,
    ) -> Vec<Arc<Instance>> {
        table.leaving.retain(|instance| !instance.stopped.is_cancelled());
        for (index, recipe, namespace) in &starting {
            let old = table.slots[*index].instance.take();
            // Under another namespace the old names will not come back, and another row may want them.
            let hands_over = old.as_ref().is_some_and(|old| old.origin.namespace == *namespace);
            table.retire(old, Some(recipe), hands_over);
        }
        let launch = |(index, recipe, namespace): (usize, _, Option<String>)| {
            let slot = &mut table.slots[index];
            let instance = Instance::new(&self.services, slot.number, &slot.row, namespace.as_deref(), recipe);
            let precedes = |old: &&Arc<Instance>| {
                old.slot == slot.number || (namespace.is_some() && old.origin.namespace == namespace)
            };
            let predecessors = table.leaving.iter().filter(precedes).cloned().collect();
            self.services.lender.handle.spawn(Arc::clone(self).run_instance(Arc::clone(&instance), predecessors));
            Arc::clone(slot.instance.insert(instance))
        };
        let started = starting.into_iter().map(launch).collect();
        self.services.states.send_replace(());
        started
    }

    async fn run_instance(self: Arc<Self>, instance: Arc<Instance>, predecessors: Vec<Arc<Instance>>) {
        // Not cut short by retirement: a successor of this instance counts on these being gone too.
        for predecessor in predecessors {
            predecessor.stopped.cancelled().await;
        }
        if instance.retired.run_until_cancelled(self.injected(&instance)).await.is_some() {
            instance.run().await;
            instance.retired.cancelled().await;
        }
        instance.mark_stopped();
    }

    /// Waits for the services that the instance injects.
    async fn injected(&self, instance: &Instance) {
        let mut states = self.services.states.subscribe();
        while !instance.recipe.inject.is_empty() {
            let (missing, hopeful) = {
                let table = self.table.lock();
                (
                    self.missing(&table, instance).collect::<Vec<_>>().join(", "),
                    self.may_soon_start(&table, instance, &mut HashMap::new()),
                )
            };
            if missing.is_empty() {
                return instance.set_report(RowState::Starting, Status::default());
            }
            instance.set_report(
                RowState::Waiting,
                Status { error: Some(format!("it waits for {missing}, named in its `inject`")), ..Status::default() },
            );
            if !hopeful && !instance.attempt.initialized() {
                tracing::warn!(
                    "row {} waits for {}, named in its `inject`",
                    safe_line(&instance.origin.id),
                    safe_line(&missing)
                );
                instance.end_attempt();
            }
            let _ = states.changed().await;
        }
    }

    fn missing<'a>(&'a self, table: &'a Table, instance: &'a Instance) -> impl Iterator<Item = &'a str> {
        let is_there = |name: &&str| {
            self.built_in.contains(name) || table.provider(name).is_some_and(|provider| provider.state().is_healthy())
        };
        instance.recipe.inject.iter().map(String::as_str).filter(move |name| !is_there(name))
    }

    /// Whether all that the instance lacks is still on its first attempt. `known` has the answers of this walk so far.
    fn may_soon_start(&self, table: &Table, instance: &Instance, known: &mut HashMap<u64, bool>) -> bool {
        if let Some(hopeful) = known.get(&instance.slot) {
            return *hopeful;
        }
        // What a cycle finds.
        known.insert(instance.slot, false);
        let hopeful = self.missing(table, instance).all(|name| {
            table
                .provider(name)
                .is_some_and(|provider| !provider.attempt.initialized() && self.may_soon_start(table, provider, known))
        });
        known.insert(instance.slot, hopeful);
        hopeful
    }

    pub(crate) fn status(&self, slot: &Slot) -> RowStatus {
        let report = slot.instance.as_ref().map(|instance| instance.report());
        let state = report.as_ref().map(|report| report.state).unwrap_or(match slot.row.recipe {
            None => RowState::Disabled,
            Some(Err(_)) => RowState::Invalid,
            Some(Ok(_)) => RowState::Idle,
        });
        let elapsed = report.as_ref().map_or(0, |report| report.made.elapsed().as_millis() as u64);
        let status = report.map(|report| report.status).unwrap_or_default();
        RowStatus {
            id: slot.row.id().into(),
            name: slot.row.name.clone(),
            label: slot.row.label.clone(),
            state,
            protocol: status.protocol,
            pid: status.pid,
            scope: status.scope.as_deref().map(safe_line),
            clients: status.clients,
            background_host: status.background_host,
            tools: self.services.registry.count(slot.number),
            restarts: status.restarts,
            retry_in_ms: status.retry_in_ms.map(|delay| delay.saturating_sub(elapsed)),
            error: slot.row.fault().map(ToString::to_string).or(status.error),
        }
    }
}

impl Table {
    /// The row with this label or id. Entries name their rows by label, so a label wins over another row's id.
    pub(crate) fn find(&self, name: &str) -> Option<&Slot> {
        let matching = self.slots.iter().filter(|slot| slot.row.answers_to(name));
        matching.min_by_key(|slot| (slot.instance.is_none(), slot.row.label.as_deref() != Some(name)))
    }

    /// `next` is the recipe of the instance that takes its place.
    pub(crate) fn retire(&mut self, instance: Option<Arc<Instance>>, next: Option<&Recipe>, has_successor: bool) {
        let Some(instance) = instance else { return };
        let old = &instance.recipe;
        let is_unchanged =
            next.is_some_and(|next| next.settings == old.settings && next.credentials == old.credentials);
        instance.is_outdated.store(!is_unchanged, Ordering::SeqCst);
        instance.has_successor.store(has_successor, Ordering::SeqCst);
        // Its own task does this too, but later: a call that follows the reload must not run under the old settings.
        instance.calls.close();
        instance.retired.cancel();
        self.leaving.push(instance);
    }

    fn provider(&self, name: &str) -> Option<&Instance> {
        self.slots.iter().filter(|slot| slot.row.answers_to(name)).find_map(|slot| slot.instance.as_deref())
    }
}
