use crate::loader::Row;

/// Which rows a host starts. The rows that those inject are started too.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Focus {
    /// All that are enabled.
    #[default]
    Everything,
    /// Those that could own the tool of this name.
    OwnerOf(String),
    /// Those that could own a tool of one of these names.
    OwnersOf(Vec<String>),
    /// The row with this id or label.
    Row(String),
    /// The rows with these ids or labels.
    Rows(Vec<String>),
    /// Those that have pins.
    Pinned,
    /// None; they are only checked.
    Nothing,
}

impl Focus {
    /// For each row, whether it is started.
    pub(crate) fn select(&self, rows: &[Row]) -> Vec<bool> {
        // A row without a namespace may publish any name.
        let could_own = |row: &Row, tool: &str| row.namespace().is_none_or(|namespace| tool.starts_with(namespace));
        let is_chosen = |row: &Row| match self {
            Self::Everything => true,
            Self::OwnerOf(tool) => could_own(row, tool),
            Self::OwnersOf(tools) => tools.iter().any(|tool| could_own(row, tool)),
            Self::Row(name) => row.answers_to(name),
            Self::Rows(names) => names.iter().any(|name| row.answers_to(name)),
            Self::Pinned => row.pins.is_some(),
            Self::Nothing => false,
        };
        let mut is_wanted: Vec<_> = rows.iter().map(is_chosen).collect();
        let mut pending: Vec<_> = (0..rows.len()).filter(|index| is_wanted[*index]).collect();
        while let Some(index) = pending.pop() {
            let Some(Ok(recipe)) = &rows[index].recipe else { continue };
            for name in &recipe.inject {
                for (other, row) in rows.iter().enumerate() {
                    if !is_wanted[other] && row.answers_to(name) {
                        is_wanted[other] = true;
                        pending.push(other);
                    }
                }
            }
        }
        is_wanted
    }
}
