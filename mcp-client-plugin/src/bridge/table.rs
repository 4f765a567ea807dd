//! What calling each tool of one published list does.

use crate::catalog::Action;

pub struct ToolTable {
    /// Empty for a stored list.
    actions: Vec<Action>,
    /// How often the row had been put to sleep when the server gave this list. `None` for a stored list.
    sleeps: Option<u64>,
}

impl ToolTable {
    pub fn fetched(actions: Vec<Action>, sleeps: u64) -> Self {
        Self { actions, sleeps: Some(sleeps) }
    }

    pub fn stored() -> Self {
        Self { actions: Vec::new(), sleeps: None }
    }

    /// `None` if the row has slept since it got this list, so that the server may have another by now.
    pub fn action_at(&self, index: usize, sleeps: u64) -> Option<&Action> {
        self.actions.get(index).filter(|_| self.sleeps == Some(sleeps))
    }
}
