//! What calling each tool of one published list does.

use tokio::sync::watch;

use crate::catalog::Action;

pub struct ToolTable {
    /// Empty for a stored list.
    actions: Vec<Action>,
    /// How often the row had been put to sleep when the server gave this list. `None` for a stored list.
    sleeps: Option<u64>,
    /// Has seen the server's notices of a change up to the start of the fetch. `None` for a stored list.
    notices: Option<watch::Receiver<()>>,
}

impl ToolTable {
    pub fn fetched(actions: Vec<Action>, sleeps: u64, notices: watch::Receiver<()>) -> Self {
        Self { actions, sleeps: Some(sleeps), notices: Some(notices) }
    }

    pub fn stored() -> Self {
        Self { actions: Vec::new(), sleeps: None, notices: None }
    }

    /// Whether the server has announced a change that this list may lack. It stays true after the connection has ended.
    pub fn has_notice(&self) -> bool {
        self.notices.as_ref().is_some_and(|notices| notices.borrow().has_changed())
    }

    /// `None` if the row has slept since it got this list, so that the server may have another by now.
    pub fn action_at(&self, index: usize, sleeps: u64) -> Option<&Action> {
        self.actions.get(index).filter(|_| self.sleeps == Some(sleeps))
    }
}
