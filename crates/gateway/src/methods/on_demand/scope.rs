//! Which rows of a view have their tools on demand.

use std::collections::BTreeSet;

use crate::state::State;
use crate::view::View;

#[derive(Clone)]
pub enum Scope {
    AllRows,
    Rows(BTreeSet<String>),
}

impl Scope {
    /// The view of one server has none, because it shows that server as it is.
    pub fn of(state: &State, view: &View) -> Self {
        if !view.is_merged() {
            return Self::Rows(BTreeSet::new());
        }
        if state.options.is_on_demand {
            return Self::AllRows;
        }
        let servers = view.servers(&state.servers);
        Self::Rows(servers.values().filter(|server| server.is_on_demand()).map(|server| server.row.clone()).collect())
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Rows(rows) if rows.is_empty())
    }

    pub fn has_row(&self, row: &str) -> bool {
        match self {
            Self::AllRows => true,
            Self::Rows(rows) => rows.contains(row),
        }
    }
}
