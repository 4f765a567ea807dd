//! Which tools the model may use.

use std::collections::HashSet;

use cordis_chat::{Refusal, ToolCall};
use cordis_host::Tool;
use cordis_host::text::safe_line;
use cordis_os::terminal::discard_typeahead;
use mcp_wire::glob;

use crate::terminal;

pub struct Approvals {
    /// The values of `--allow`.
    globs: Vec<String>,
    /// The tools that the user has said yes to. They stay approved after `/new`.
    granted: HashSet<String>,
}

impl Approvals {
    pub fn new(globs: Vec<String>, tools: &[Tool]) -> Self {
        for glob in globs.iter().filter(|glob| !tools.iter().any(|tool| glob::matches(glob, tool.name()))) {
            tracing::warn!("--allow {glob} matches no tool at present; `cordis-mcp tools` lists their names");
        }
        Self { globs, granted: HashSet::new() }
    }

    pub async fn approve(&mut self, ToolCall { name, arguments, .. }: &ToolCall) -> Result<(), Refusal> {
        if self.granted.contains(name) || self.globs.iter().any(|glob| glob::matches(glob, name)) {
            return Ok(());
        }
        if !terminal::can_ask() {
            tracing::warn!("refused {name}: there is no terminal to ask at; --allow {name} approves it beforehand");
            return Err(Refusal::NotApproved);
        }
        // The arguments are not shortened, because the user must see all that they approve.
        let question = format!(
            "The model wants to call {} with {}\nAllow this tool? [y]es, [o]nce, [N]o: ",
            safe_line(name),
            safe_line(arguments)
        );
        // What was typed before the question is no answer to it.
        discard_typeahead();
        match terminal::read_line(question).await.unwrap_or_default().trim().to_lowercase().as_str() {
            "y" | "yes" => _ = self.granted.insert(name.clone()),
            "o" | "once" => {}
            _ => return Err(Refusal::Declined),
        }
        Ok(())
    }
}
