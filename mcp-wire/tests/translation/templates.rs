//! URI templates.

use mcp_wire::uri_template::matches;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::generate::seeded;

/// Tries every split, for templates of literals, `{x}` and `{+x}`.
fn matches_slowly(parts: &[&str], uri: &str) -> bool {
    let Some((part, rest)) = parts.split_first() else { return uri.is_empty() };
    (0..=uri.len()).any(|length| {
        let (taken, left) = uri.split_at(length);
        let fits = match *part {
            "{x}" => !taken.contains('/'),
            "{+x}" => true,
            literal => taken == literal,
        };
        fits && matches_slowly(rest, left)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..seeded() })]

    #[test]
    fn matching_agrees_with_trying_every_split(parts in vec(select(["a", "aa", "ab", "/", "{x}", "{+x}"].as_slice()), 0..6), uri in "[aab/]{0,7}") {
        prop_assert_eq!(matches(&parts.concat(), &uri), matches_slowly(&parts, &uri));
    }
}

#[test]
fn each_operator_matches_what_it_expands_to() {
    for (template, matching, other) in [
        ("n://{a}/x", "n://é 1/x", "n://1/2/x"),
        ("n://{path*}/x", "n://1/2/x", "m://1/x"),
        ("n://{+path}.md", "n://1/2.md", "n://1/2.txt"),
        ("n://a{#part}", "n://a#b/c", "n://ab"),
        ("n://a{.type}", "n://a.tar.gz", "n://a.b/c"),
        ("n://a{/b,c}", "n://a/1/2", "n://a/1/2/3"),
        ("n://a{/b*}", "n://a/1/2/3", "n://ab/1"),
        ("n://a{;b,c}", "n://a;b=1;c", "n://a,b=1"),
        ("n://a{?b,c}", "n://a?c=/&b=1", "n://a/b"),
        ("n://a{?b}{&c}", "n://a", "n://ab"),
        ("n://{open", "n://{open", "n://open"),
    ] {
        assert!(matches(template, matching), "{template} {matching}");
        assert!(!matches(template, other), "{template} {other}");
    }
}

#[test]
fn many_variables_do_not_backtrack() {
    assert!(!matches(&("{+x}a".repeat(60) + "b"), &"a".repeat(2000)));
}
