//! The gateway's filter and a token's, taken together for one view.

use std::sync::Arc;

use cordis_host::Entry;
use mcp_wire::json;
use mcp_wire::protocol::NAME_PREFIX;

use super::filter::{Filter, Glob};
use super::token::Token;

/// Whether a tool says that it changes nothing.
pub fn is_read_only(tool: &Entry) -> bool {
    json::get(tool.fields(), &["annotations", "readOnlyHint"]) == Some("true")
}

pub struct Guard {
    gateway: Filter,
    token: Option<Arc<Token>>,
    is_merged: bool,
    narrows: bool,
}

impl Guard {
    pub fn new(gateway: Filter, token: Option<Arc<Token>>, is_merged: bool) -> Self {
        let narrows = gateway.narrows() || token.as_ref().is_some_and(|token| token.filter.narrows());
        Self { gateway, token, is_merged, narrows }
    }

    /// The named token whose view this is. `None` on a stream, and for the gateway's own token.
    pub fn token(&self) -> Option<&Arc<Token>> {
        self.token.as_ref()
    }

    /// Whether it can leave anything out.
    pub fn narrows(&self) -> bool {
        self.narrows
    }

    pub fn is_read_only(&self) -> bool {
        self.gateway.is_read_only || self.token_filter().is_some_and(|filter| filter.is_read_only)
    }

    fn token_filter(&self) -> Option<&Filter> {
        self.token.as_ref().map(|token| &token.filter)
    }

    pub fn keeps_tool(&self, tool: &Entry) -> bool {
        if !self.narrows {
            return true;
        }
        self.keeps_name(&Names::of_tool(tool)) && (!self.is_read_only() || is_read_only(tool))
    }

    pub fn keeps_prompt(&self, row: &str, name: &str) -> bool {
        !self.narrows || self.keeps_name(&Names::of(row, name))
    }

    /// Whether a row without any tools and prompts is kept. It is judged as if it had one with an empty name, which
    /// `ROW__*` matches and `ROW__tool` does not.
    pub fn keeps_empty_row(&self, row: &str) -> bool {
        self.keeps_prompt(row, "")
    }

    /// False if the globs are sure to keep nothing of this row, whatever its server lists.
    pub fn may_keep_row(&self, row: &str) -> bool {
        let prefix = [row, "__"].concat();
        self.gateway.may_keep_some(if self.is_merged { &prefix } else { "" })
            && self.token_filter().is_none_or(|filter| filter.may_keep_some(&prefix))
    }

    fn keeps_name(&self, names: &Names<'_>) -> bool {
        let among_all = names.among_all();
        if !self.token_filter().is_none_or(|filter| filter.keeps(&among_all)) {
            return false;
        }
        if self.is_merged {
            return self.gateway.keeps(&among_all);
        }
        // Over HTTP both views are behind the same token, so `--except s__tool` must hold at `/mcp/s` as well.
        let names_its_server = |glob: &&Glob| glob.as_str().contains("__");
        let mut qualified_exclusions = self.gateway.except.iter().filter(names_its_server);
        self.gateway.keeps(&[names.own])
            && !qualified_exclusions.any(|glob| among_all.iter().any(|name| glob.matches(name)))
    }

    /// Whether a method that we do not know may be passed to a row that the view keeps.
    pub fn passes_unknown_method(&self, method: &str) -> bool {
        if !self.narrows {
            return true;
        }
        // Nothing says that such a method only reads. And one in these groups may name a tool or a prompt.
        let method = mcp_wire::protocol::folded(method);
        !self.is_read_only() && !["tools/", "prompts/", "completion/"].iter().any(|group| method.starts_with(group))
    }

    /// The gateway's globs that match none of these tools and prompts.
    pub fn unmatched_globs(&self, tools: &[Entry], prompts: &[&Entry]) -> Vec<&Glob> {
        let prompts = prompts.iter().map(|prompt| Names::of(prompt.row(), prompt.name()));
        let all: Vec<_> = tools.iter().map(Names::of_tool).chain(prompts).collect();
        let matches = |glob: &Glob, names: &Names<'_>, is_exclusion: bool| {
            let takes_qualified = self.is_merged || (is_exclusion && glob.as_str().contains("__"));
            (!self.is_merged && glob.matches(names.own))
                || (takes_qualified && names.among_all().iter().any(|name| glob.matches(name)))
        };
        let only = self.gateway.only.iter().filter(|glob| !all.iter().any(|names| matches(glob, names, false)));
        let except = self.gateway.except.iter().filter(|glob| !all.iter().any(|names| matches(glob, names, true)));
        only.chain(except).collect()
    }
}

/// The names of one tool or prompt.
struct Names<'a> {
    own: &'a str,
    /// `<serverName>__<name>`
    qualified: String,
    /// A tool's name in the view of all servers. It differs from `qualified` if that is too long or has odd characters.
    listed: Option<&'a str>,
}

impl<'a> Names<'a> {
    fn of(row: &str, own: &'a str) -> Self {
        Self { own, qualified: [row, "__", own].concat(), listed: None }
    }

    fn of_tool(tool: &'a Entry) -> Self {
        let listed = tool.name().strip_prefix(NAME_PREFIX).unwrap_or(tool.name());
        Self { listed: Some(listed), ..Self::of(tool.row(), tool.own_name()) }
    }

    fn among_all(&self) -> [&str; 2] {
        [&self.qualified, self.listed.unwrap_or(&self.qualified)]
    }
}
