//! Finds the resource templates whose URIs could belong to more than one row.

use std::collections::HashSet;

use mcp_wire::uri_template;

/// With more pairs than this to compare, all templates count as overlapping. That only makes their URIs longer.
const MAX_PAIRS: usize = 50_000;

/// A row, and one of its templates.
pub type Template<'a> = (&'a str, &'a str);

/// The templates from which a URI could be made that also fits a template of another row.
pub fn overlapping(mut templates: Vec<Template<'_>>) -> HashSet<Template<'_>> {
    // Two templates can overlap only if the fixed start of one begins with that of the other. This order puts those
    // next to each other.
    templates.sort_by_key(group_of);
    let groups: Vec<_> = templates.chunk_by(|one, next| group_of(one) == group_of(next)).collect();
    let mut found = HashSet::new();
    let mut pairs = 0;
    for (index, group) in groups.iter().enumerate() {
        let (start, row) = group_of(&group[0]);
        let related = groups[index + 1..].iter().take_while(|other| group_of(&other[0]).0.starts_with(start));
        for others in related.filter(|others| others[0].0 != row) {
            pairs += group.len() * others.len();
            if pairs > MAX_PAIRS {
                return templates.iter().copied().collect();
            }
            for one in *group {
                found.extend(others.iter().filter(|other| overlap(one.1, other.1)).flat_map(|other| [*one, *other]));
            }
        }
    }
    found
}

/// The text before a template's first variable, and its row.
fn group_of<'a>((row, template): &Template<'a>) -> (&'a str, &'a str) {
    (template.split('{').next().unwrap_or_default(), row)
}

fn overlap(one: &str, other: &str) -> bool {
    uri_template::matches(one, &example(other)) || uri_template::matches(other, &example(one))
}

/// One URI that fits the template.
fn example(template: &str) -> String {
    let mut parts = template.split('{');
    let mut uri = parts.next().unwrap_or_default().to_owned();
    for (expression, literal) in parts.filter_map(|part| part.split_once('}')) {
        // The other operators may expand to nothing.
        let value = if expression.starts_with(['?', '&', '#', ';', '.', '/']) { "" } else { "x" };
        uri.extend([value, literal]);
    }
    uri
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn too_many_pairs_make_all_templates_overlap() {
        let names: Vec<_> = (0..1000).map(|number| format!("x://{{id}}/{number}")).collect();
        let of_rows = |rows: [&'static str; 2]| (0..names.len()).map(|at| (rows[at % 2], &*names[at])).collect();
        assert_eq!(overlapping(of_rows(["a", "a"])).len(), 0);
        assert_eq!(overlapping(of_rows(["a", "b"])).len(), 1000);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_finds_what_comparing_all_pairs_finds(
            given in prop::collection::vec(("[abc]", r"(x|y|/|\{v\}|\{\+v\}|\{\?v\}){0,4}"), 0..12),
        ) {
            let all: Vec<_> = given.iter().map(|(row, template)| (&**row, &**template)).collect();
            let has_partner = |one: &Template<'_>| all.iter().any(|other| other.0 != one.0 && overlap(one.1, other.1));
            prop_assert_eq!(overlapping(all.clone()), all.iter().copied().filter(has_partner).collect::<HashSet<_>>());
        }
    }
}
