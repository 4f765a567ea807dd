//! Finds the id in a message that cannot be parsed, because it is broken or too large, so that its call can fail at
//! once instead of timing out.

/// What the start of a server's message says about the request that it answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MessageStart {
    /// It has this id, and a result or an error.
    Response(u64),
    /// It is an object that has shown neither a method nor that.
    Undecided,
    /// It has a method, or is not an object.
    NoResponse,
}

impl MessageStart {
    /// Reads the first bytes of a message.
    pub fn of(head: &[u8]) -> Self {
        if !head.trim_ascii_start().starts_with(b"{") || has_member(head, b"\"method\"") {
            return Self::NoResponse;
        }
        let id = top_level_strings(head).find_map(|member| numeric(id_at(member)?.0));
        id.filter(|_| has_outcome(head)).map_or(Self::Undecided, Self::Response)
    }
}

/// Whether the start of an object has a `result` or an `error`.
pub(crate) fn has_outcome(head: &[u8]) -> bool {
    has_member(head, b"\"result\"") || has_member(head, b"\"error\"")
}

fn has_member(head: &[u8], quoted_key: &[u8]) -> bool {
    top_level_strings(head).any(|member| value_of(member, quoted_key).is_some())
}

/// Each string at the top level of what may be a broken or cut-off object, with all that follows it. A later
/// object on the same line is not looked into.
fn top_level_strings(head: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (mut depth, mut at) = (0_isize, 0);
    std::iter::from_fn(move || {
        loop {
            let rest = head.get(at..)?;
            at += 1;
            match rest.first()? {
                b'{' | b'[' => depth += 1,
                b'}' | b']' if depth == 1 => return None,
                b'}' | b']' => depth -= 1,
                b'"' => {
                    while head.get(at).is_some_and(|byte| *byte != b'"') {
                        at += if head[at] == b'\\' { 2 } else { 1 };
                    }
                    at += 1;
                    if depth == 1 {
                        return Some(rest);
                    }
                }
                _ => {}
            }
        }
    })
}

/// The id in the start of a client's message, as JSON.
pub fn request_id_in_head(head: &[u8]) -> Option<String> {
    let id = top_level_strings(head).find_map(id_at)?.0;
    serde_json::from_str(id).is_ok_and(|id: serde_json::Value| id.is_string() || id.is_number()).then(|| id.into())
}

/// The id among the last members of an object, when only its end is at hand.
pub fn id_in_tail(tail: &[u8]) -> Option<u64> {
    let (before, member) = tail.split_at(memchr::memmem::rfind(tail, b"\"id\"")?);
    // After anything else, the quote is an escaped one inside another key.
    before.trim_ascii_end().last().filter(|byte| matches!(byte, b',' | b'{'))?;
    let (id, rest) = id_at(member)?;
    // One closing brace after it means that it belongs to the outermost object.
    let rest = rest.trim_ascii_end().strip_suffix(b"}")?;
    if rest.iter().any(|byte| b"{}[]".contains(byte)) { None } else { numeric(id) }
}

pub(crate) fn numeric(id: &str) -> Option<u64> {
    let digits = id.trim_matches('"');
    digits.strip_suffix(".0").unwrap_or(digits).parse().ok()
}

fn value_of<'a>(member: &'a [u8], key: &[u8]) -> Option<&'a [u8]> {
    member.strip_prefix(key)?.trim_ascii_start().strip_prefix(b":")
}

fn id_at(member: &[u8]) -> Option<(&str, &[u8])> {
    let value = value_of(member, b"\"id\"")?;
    let (id, rest) = value.split_at(memchr::memchr2(b',', b'}', &value[..value.len().min(128)])?);
    Some((str::from_utf8(id).ok()?.trim(), rest))
}
