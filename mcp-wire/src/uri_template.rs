//! Tells whether a URI could have come from a resource template (RFC 6570).

/// Whether some values for the variables of `template` give `uri`.
///
/// This is as generous as the servers of the official SDKs, whose own matching has the last word: a value need not
/// be percent-encoded, and query parameters may be missing, unknown or in any order. A template with an unclosed
/// brace matches only itself.
///
/// ```
/// use mcp_wire::uri_template::matches;
///
/// assert!(matches("notes://{user}/inbox{?limit}", "notes://ada/inbox?limit=5"));
/// assert!(!matches("notes://{user}/inbox", "notes://ada/old/inbox"));
/// assert!(matches("file:///{+path}", "file:///a/b.txt"));
/// ```
pub fn matches(template: &str, uri: &str) -> bool {
    let Some((prefix, mut rest)) = template.split_once('{') else { return template == uri };
    let Some(tail) = uri.strip_prefix(prefix) else { return false };
    let tail = tail.as_bytes();
    // `ends[n]` tells whether the parts so far can match the first `n` bytes. Each part updates it in one pass, so
    // nothing is ever tried twice.
    let mut ends = vec![false; tail.len() + 1];
    ends[0] = true;
    loop {
        let Some((expression, after)) = rest.split_once('}') else { return template == uri };
        Expansion::of(expression).advance(&mut ends, tail);
        let next = after.split_once('{');
        advance_over_literal(&mut ends, tail, next.map_or(after, |(literal, _)| literal).as_bytes());
        match next {
            Some((_, after_brace)) if ends.contains(&true) => rest = after_brace,
            _ => return ends[tail.len()],
        }
    }
}

/// What one expression can expand to, if it is not empty.
struct Expansion {
    /// The bytes of which one must come first. Empty if there is no such byte.
    leaders: &'static [u8],
    /// How many slashes may follow that byte.
    slashes: usize,
}

impl Expansion {
    fn of(expression: &str) -> Self {
        const ANY: usize = usize::MAX;
        let is_exploded = expression.contains('*');
        let (leaders, slashes): (&[u8], _) = match expression.bytes().next() {
            Some(b'+') => (b"", ANY),
            Some(b'#') => (b"#", ANY),
            // Which of the two comes first depends on whether an earlier parameter was given.
            Some(b'?' | b'&') => (b"?&", ANY),
            Some(b'/') if is_exploded => (b"/", ANY),
            Some(b'/') => (b"/", expression.matches(',').count()),
            Some(b'.') => (b".", 0),
            Some(b';') => (b";", 0),
            // FastMCP reads `{path*}` as several segments.
            _ if is_exploded => (b"", ANY),
            _ => (b"", 0),
        };
        Self { leaders, slashes }
    }

    fn advance(&self, ends: &mut [bool], uri: &[u8]) {
        // Of all expansions that reach this far, the latest to start has the most slashes to spare.
        let mut spare_slashes = None;
        let mut can_start = ends[0];
        for (position, byte) in uri.iter().enumerate() {
            if can_start && self.leaders.is_empty() {
                spare_slashes = Some(self.slashes);
            }
            if can_start && self.leaders.contains(byte) {
                spare_slashes = Some(self.slashes);
            } else if *byte == b'/' {
                spare_slashes = spare_slashes.and_then(|spare: usize| spare.checked_sub(1));
            }
            can_start = ends[position + 1];
            ends[position + 1] |= spare_slashes.is_some();
        }
    }
}

/// Finds all occurrences of the literal, overlapping ones too, by the method of Knuth, Morris and Pratt.
fn advance_over_literal(ends: &mut Vec<bool>, uri: &[u8], literal: &[u8]) {
    if literal.is_empty() {
        return;
    }
    // `borders[n]` is the length of the longest proper prefix of `literal[..n]` that is also its suffix.
    let mut borders = vec![0; literal.len() + 1];
    let extend = |borders: &[usize], mut matched: usize, byte: u8| {
        while matched > 0 && literal.get(matched) != Some(&byte) {
            matched = borders[matched];
        }
        matched + usize::from(literal[matched] == byte)
    };
    for length in 2..=literal.len() {
        borders[length] = extend(&borders, borders[length - 1], literal[length - 1]);
    }
    let mut new_ends = vec![false; ends.len()];
    let mut matched = 0;
    for (position, byte) in uri.iter().enumerate() {
        matched = extend(&borders, matched, *byte);
        new_ends[position + 1] = matched == literal.len() && ends[position + 1 - matched];
    }
    *ends = new_ends;
}
