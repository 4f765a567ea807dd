//! What calling each tool of one published list does.

use host_abi::Definition;

use crate::catalog::Action;

pub struct ToolTable {
    /// The public names, one on each line, in the order in which they were published. They are read only after a sleep.
    names: String,
    /// Empty for a stored list.
    actions: Vec<Action>,
    /// How often the row had been put to sleep when the server gave this list. `None` for a stored list.
    sleeps: Option<u64>,
}

impl ToolTable {
    pub fn fetched(definitions: &[Definition], actions: Vec<Action>, sleeps: u64) -> Self {
        Self { actions, sleeps: Some(sleeps), ..Self::stored(definitions) }
    }

    pub fn stored(definitions: &[Definition]) -> Self {
        let names = definitions.iter().flat_map(|definition| [&definition.name, "\n"]).collect();
        Self { names, actions: Vec::new(), sleeps: None }
    }

    /// `None` if the row has slept since it got this list, so that the server may have another by now.
    pub fn action_at(&self, index: usize, sleeps: u64) -> Option<&Action> {
        self.actions.get(index).filter(|_| self.sleeps == Some(sleeps))
    }

    pub fn name_at(&self, index: usize) -> &str {
        self.names.lines().nth(index).unwrap_or_default()
    }

    pub fn action_named(&self, name: &str) -> Option<&Action> {
        self.actions.get(self.names.lines().position(|known| known == name)?)
    }
}
