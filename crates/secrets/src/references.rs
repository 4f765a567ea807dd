//! `${credential:NAME}`, by which a config refers to a secret without holding it.

/// How a reference starts.
pub const OPENING: &str = "${credential:";

/// Whether a secret may have this name: letters, digits and `_`, and no digit first.
pub fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// The reference to the secret of this name.
pub fn reference_to(name: &str) -> String {
    format!("{OPENING}{name}}}")
}

/// The names that `text` refers to, in order.
///
/// ```
/// assert!(cordis_secrets::references::names_in("${credential:A}:${credential:B} ${C}").eq(["A", "B"]));
/// ```
pub fn names_in(text: &str) -> impl Iterator<Item = &str> {
    references_in(text).filter_map(|(_, name)| name)
}

/// Whether something in `text` starts like a reference and is none.
pub fn has_malformed(text: &str) -> bool {
    references_in(text).any(|(_, name)| name.is_none())
}

/// Replaces each reference for which `value_of` has a value. Values are not searched for references in turn.
pub fn substitute<'a>(text: &str, mut value_of: impl FnMut(&str) -> Option<&'a str>) -> String {
    let mut expanded = String::new();
    let mut done = 0;
    for (start, name) in references_in(text) {
        if let Some(name) = name
            && let Some(value) = value_of(name)
        {
            expanded.extend([&text[done..start], value]);
            done = start + OPENING.len() + name.len() + "}".len();
        }
    }
    expanded + &text[done..]
}

/// Where each reference starts, and its name unless it is malformed.
fn references_in(text: &str) -> impl Iterator<Item = (usize, Option<&str>)> {
    text.match_indices(OPENING).map(|(start, _)| {
        let rest = &text[start + OPENING.len()..];
        // Stopping at `$` keeps a text of many openings from being searched to its end for each of them.
        let end = rest.find(['}', '$']).filter(|end| rest[*end..].starts_with('}'));
        (start, end.map(|end| &rest[..end]).filter(|name| is_name(name)))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn only_references_change_and_values_are_not_expanded(around in "[${}:aé]{0,8}", value in "[a$]{0,3}") {
            let value = value + "${credential:B}";
            let text = [&around, "${credential:A}", &around, "${credential:_1}"].concat();
            prop_assert_eq!(substitute(&text, |_| Some(&value)), [&*around, &value, &around, &value].concat());
            prop_assert_eq!(substitute(&text, |_| None), text);
        }
    }
}
