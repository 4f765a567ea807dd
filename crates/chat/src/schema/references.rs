//! Finds what a `$ref` refers to within its own schema.

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// The limit on the schemas that one resolver hands out, in bytes of JSON.
const MAX_RESOLVED_BYTES: usize = 1 << 20;
/// The limit on the values that one resolver looks at in all its searches for anchors and ids.
const MAX_SEARCHED_VALUES: usize = 2_000_000;

/// Follows references. Its callers copy what they are given, so it stops at a limit: otherwise a small schema with
/// many references could grow without bounds.
pub struct Resolver<'a> {
    root: &'a Value,
    resolved_bytes: usize,
    searched_values: usize,
}

impl<'a> Resolver<'a> {
    pub fn new(root: &'a Value) -> Self {
        Self { root, resolved_bytes: 0, searched_values: 0 }
    }

    /// Resolves a JSON pointer, an anchor or the `$id` of an embedded schema. Nothing is ever fetched.
    pub fn resolve(&mut self, reference: &str) -> Option<&'a Value> {
        if self.resolved_bytes > MAX_RESOLVED_BYTES {
            return None;
        }
        let (id, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let resource = if id.is_empty() { self.root } else { self.find(self.root, &|schema| schema["$id"] == id)? };
        let fragment = percent_decode_str(fragment).decode_utf8().ok()?;
        let target = if fragment.is_empty() || fragment.starts_with('/') {
            resource.pointer(&fragment)?
        } else {
            // Before 2019 an anchor was written as an `$id` that starts with `#`.
            self.find(resource, &|schema| schema["$anchor"] == *fragment || schema["$id"] == reference)?
        };
        self.resolved_bytes += target.to_string().len();
        Some(target)
    }

    fn find(&mut self, value: &'a Value, is_wanted: &impl Fn(&Value) -> bool) -> Option<&'a Value> {
        if self.searched_values >= MAX_SEARCHED_VALUES {
            return None;
        }
        self.searched_values += 1;
        match value {
            Value::Object(_) if is_wanted(value) => Some(value),
            Value::Object(members) => members.values().find_map(|member| self.find(member, is_wanted)),
            Value::Array(items) => items.iter().find_map(|item| self.find(item, is_wanted)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn searches_for_anchors_end_at_their_limit_and_pointers_still_resolve() {
        let root = json!({"enum": vec![0; MAX_SEARCHED_VALUES / 10], "$defs": {"last": {"$anchor": "last"}}});
        let mut resolver = Resolver::new(&root);
        let found = (0..20).take_while(|_| resolver.resolve("#last").is_some()).count();
        assert_eq!(found, 9);
        assert_eq!(resolver.resolve("#/$defs/last"), Some(&root["$defs"]["last"]));
    }
}
