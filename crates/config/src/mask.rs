//! Masks what looks like a credential wherever it stands in a row, also in a field that no plugin knows.

use cordis_secrets::credentials::{DISTINCTIVE, MASK, is_secret_name, masked, masked_javascript, secrets_in};

use crate::node::{Member, Node, Value};

/// Masks the secrets that their name or shape gives away. Returns how many values have changed.
pub fn mask_by_name(row: &mut Node) -> usize {
    mask("", "", row)
}

fn mask(outer_key: &str, key: &str, node: &mut Node) -> usize {
    match &mut node.value {
        Value::List(items) => items.iter_mut().map(|item| mask(outer_key, key, item)).sum(),
        Value::Map(members) => {
            members.iter_mut().map(|member| mask_key(member) + mask(key, &member.key, &mut member.node)).sum()
        }
        // A row's id may have an include's as its prefix, as in `auth:files`.
        Value::Text(_) if outer_key.is_empty() && key == "id" => 0,
        Value::Text(text) => replace(masked(text, &secrets_in(key, text)), text),
        // A short number is a setting, as in `maxTokens: 4096`.
        Value::Plain(number) if is_secret_name(key) && number.len() >= DISTINCTIVE => {
            node.value = Value::Text(MASK.into());
            1
        }
        Value::Expression(source) => {
            let gives_secret = is_secret_name(key) || outer_key == "headers" || key == "headers";
            replace(masked_javascript(source, gives_secret), source)
        }
        _ => 0,
    }
}

/// Returns how many values that changed: 0 or 1.
fn replace(new: String, text: &mut String) -> usize {
    let has_changed = new != *text;
    *text = new;
    usize::from(has_changed)
}

/// Without a space after its colon, YAML reads a whole `NAME:value` as a key.
fn mask_key(member: &mut Member) -> usize {
    let Some(at) = member.key.find([':', '=']).filter(|_| member.node.value == Value::Null) else { return 0 };
    member.key.replace_range(at + 1.., MASK);
    1
}
