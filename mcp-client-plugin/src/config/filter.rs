//! `includeTools` and `excludeTools`.

use host_abi::Fault;
use mcp_wire::glob;
use mcp_wire::protocol::NAME_PREFIX;

/// Which of a server's tools are offered.
pub struct Filter {
    include: Option<Vec<Pattern>>,
    exclude: Vec<Pattern>,
}

/// A tool's name on its server, and its public one.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub raw: &'a str,
    pub public: &'a str,
}

struct Pattern {
    /// Its field and its text, for a warning.
    origin: String,
    glob: String,
    /// An exclusion also matches the exact name that `tools` or `serve` show, or else a copied name would exclude nothing.
    takes_public_name: bool,
}

impl Pattern {
    fn matches(&self, Names { raw, public }: Names<'_>) -> bool {
        let is_public_name = || public == self.glob || public.strip_prefix(NAME_PREFIX) == Some(&self.glob);
        glob::matches(&self.glob, raw) || (self.takes_public_name && is_public_name())
    }
}

fn compile(field: &str, globs: &[String], takes_public_name: bool) -> Result<Vec<Pattern>, Fault> {
    let checked = |(index, text): (usize, &String)| {
        glob::validate(text)
            .map_err(|error| Fault::new([field, &index.to_string()], format!("is not a valid glob: {error}")))?;
        Ok(Pattern { origin: format!("{text} in {field}"), glob: text.clone(), takes_public_name })
    };
    globs.iter().enumerate().map(checked).collect()
}

impl Filter {
    pub fn new(include: Option<Vec<String>>, exclude: Vec<String>) -> Result<Self, Fault> {
        Ok(Self {
            include: include.map(|globs| compile("includeTools", &globs, false)).transpose()?,
            exclude: compile("excludeTools", &exclude, true)?,
        })
    }

    pub fn start_selection(&self) -> Selection<'_> {
        Selection { filter: self, has_matched: vec![false; self.patterns().count()] }
    }

    fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.include.iter().flatten().chain(&self.exclude)
    }
}

/// Applies a filter to the tools of one list, and remembers which patterns have matched.
pub struct Selection<'a> {
    filter: &'a Filter,
    /// One for each pattern, those of `includeTools` first.
    has_matched: Vec<bool>,
}

pub struct Verdict {
    is_included: bool,
    pub is_excluded: bool,
}

impl Verdict {
    pub fn is_offered(&self) -> bool {
        self.is_included && !self.is_excluded
    }
}

impl Selection<'_> {
    pub fn judge(&mut self, names: Names<'_>) -> Verdict {
        let inclusions = self.filter.include.as_ref().map_or(0, Vec::len);
        let mut verdict = Verdict { is_included: self.filter.include.is_none(), is_excluded: false };
        for (index, _) in self.filter.patterns().enumerate().filter(|(_, pattern)| pattern.matches(names)) {
            self.has_matched[index] = true;
            if index < inclusions {
                verdict.is_included = true;
            } else {
                verdict.is_excluded = true;
            }
        }
        verdict
    }

    pub fn unmatched_patterns(&self) -> Vec<String> {
        let patterns = self.filter.patterns().zip(&self.has_matched);
        patterns.filter(|(_, has_matched)| !**has_matched).map(|(pattern, _)| pattern.origin.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::naming;

    fn admitted<const N: usize>(include: Option<&[&str]>, exclude: &[&str], tools: [&str; N]) -> [bool; N] {
        let owned = |globs: &[&str]| globs.iter().map(ToString::to_string).collect();
        let filter = Filter::new(include.map(owned), owned(exclude)).unwrap();
        tools.map(|raw| {
            filter.start_selection().judge(Names { raw, public: &naming::public_name("s", raw) }).is_offered()
        })
    }

    #[test]
    fn exclusion_wins_and_a_star_crosses_slashes() {
        let tools = ["repo/get", "repo/x/delete", "a1", "c1"];
        assert_eq!(admitted(Some(&["repo*", "{a,b}?"]), &["*delete"], tools), [true, false, true, false]);
        assert_eq!(admitted(Some(&[]), &[], ["any"]), [false]);
        assert_eq!(Filter::new(None, vec!["[a".into()]).err().unwrap().path, ["excludeTools", "0"]);
    }

    #[test]
    fn a_public_name_can_exclude_its_own_tool_and_admits_none() {
        let exclude = ["mcp__s__a", "s__b", "mcp__s__a_b_407e8e5cd262", "mcp_*", "s__*"];
        assert_eq!(admitted(None, &exclude, ["a", "b", "a.b", "c"]), [false, false, false, true]);
        assert_eq!(admitted(Some(&["s__*", "mcp__s__a"]), &[], ["s__a", "a"]), [true, false]);
    }
}
