//! `--only`, `--except` and `--read-only`, as a gateway or a token has them.

use std::fmt;
use std::str::FromStr;

use mcp_wire::glob;
use serde::{Deserialize, Serialize};

/// Which tools and prompts a view keeps. The default keeps all.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// If there are any, a name must match one of them.
    pub only: Vec<Glob>,
    /// A name that matches one of these is left out, whatever `only` says.
    pub except: Vec<Glob>,
    /// Whether a tool must also have `readOnlyHint: true`.
    #[serde(rename = "readOnly")]
    pub is_read_only: bool,
}

impl Filter {
    /// Whether it can leave anything out.
    pub fn narrows(&self) -> bool {
        !self.only.is_empty() || !self.except.is_empty() || self.is_read_only
    }

    /// Whether the globs keep something that goes by these names.
    pub(super) fn keeps(&self, names: &[&str]) -> bool {
        let matches = |glob: &Glob| names.iter().any(|name| glob.matches(name));
        (self.only.is_empty() || self.only.iter().any(matches)) && !self.except.iter().any(matches)
    }

    /// False only if the globs are sure to keep no name that starts with `prefix`.
    pub(super) fn may_keep_some(&self, prefix: &str) -> bool {
        let is_included = self.only.is_empty() || self.only.iter().any(|glob| glob.may_match_some(prefix));
        is_included && !self.except.iter().any(|glob| glob.matches_all(prefix))
    }
}

/// A pattern for names, with `*`, `?`, `[ab]` and `{a,b}`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Glob(String);

/// Why a text is no [`Glob`].
#[derive(Debug, thiserror::Error)]
pub enum GlobError {
    /// As a script makes it from a variable that is not set.
    #[error("the glob is empty")]
    Empty,
    /// Such as a bracket that is not closed.
    #[error("{0}")]
    Syntax(glob::Error),
}

impl Glob {
    /// The glob as it was written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        glob::matches(&self.0, name)
    }

    /// The characters before the first special one, and the rest.
    fn split_at_wildcard(&self) -> (&str, &str) {
        self.0.split_at(self.0.find(['*', '?', '[', '{', '!', '\\']).unwrap_or(self.0.len()))
    }

    fn may_match_some(&self, prefix: &str) -> bool {
        let (literal, rest) = self.split_at_wildcard();
        literal.starts_with(prefix) || (!rest.is_empty() && prefix.starts_with(literal))
    }

    fn matches_all(&self, prefix: &str) -> bool {
        let (literal, rest) = self.split_at_wildcard();
        rest == "*" && prefix.starts_with(literal)
    }
}

impl TryFrom<String> for Glob {
    type Error = GlobError;

    fn try_from(text: String) -> Result<Self, GlobError> {
        if text.is_empty() {
            return Err(GlobError::Empty);
        }
        glob::validate(&text).map_err(GlobError::Syntax)?;
        Ok(Self(text))
    }
}

impl FromStr for Glob {
    type Err = GlobError;

    fn from_str(text: &str) -> Result<Self, GlobError> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn filter(only: &[impl AsRef<str>], except: &[impl AsRef<str>]) -> Filter {
        let only = only.iter().filter_map(|glob| glob.as_ref().parse().ok()).collect();
        let except = except.iter().filter_map(|glob| glob.as_ref().parse().ok()).collect();
        Filter { only, except, is_read_only: false }
    }

    #[test]
    fn an_exclusion_wins_and_a_star_crosses_slashes() {
        let filter = filter(&["repo*", "{a,b}?"], &["*delete", "repo/x"]);
        let kept = ["repo/get", "repo/x/delete", "repo/x", "a1", "c1"].map(|name| filter.keeps(&[name]));
        assert_eq!(kept, [true, false, false, true, false]);
    }

    #[test]
    fn an_empty_or_unclosed_glob_is_refused() {
        for text in ["", "[a", "{a,b", "a\\"] {
            assert!(text.parse::<Glob>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_prefix_that_is_ruled_out_starts_no_kept_name(
            only in prop::collection::vec(r"[ab/*?!]{1,3}|a?\{a,b_\}\*?|\[ab\]\*", 0..3),
            except in prop::collection::vec("[ab/*?!]{1,3}", 0..2),
            prefix in "[ab]{0,2}",
            rest in "[ab/]{0,2}",
        ) {
            let filter = filter(&only, &except);
            let name = [&*prefix, &rest].concat();
            prop_assert!(filter.may_keep_some(&prefix) || !filter.keeps(&[&name]));
        }
    }
}
