//! Reads a `.env` file as the editors do. The dotenv crates cannot be used: they expand `$NAME` in values, which
//! would change a password.

/// The variables, in order. A line that sets none is skipped.
pub fn parse(text: &str) -> Vec<(String, String)> {
    let text = text.replace("\r\n", "\n");
    let mut variables = Vec::new();
    let mut rest = text.as_str();
    while !rest.is_empty() {
        if let Some((name, start_of_value)) = assignment(rest) {
            let (value, after) = quoted(start_of_value).unwrap_or_else(|| (unquoted(start_of_value), start_of_value));
            variables.push((name.into(), value));
            rest = after;
        }
        rest = rest.split_once('\n').map_or("", |(_, next_lines)| next_lines);
    }
    variables
}

/// If the first line of `text` sets a variable: its name, and all of `text` from where its value starts.
fn assignment(text: &str) -> Option<(&str, &str)> {
    let (before, _) = text.lines().next()?.split_once('=')?;
    let name = before.trim().trim_start_matches("export ").trim();
    let is_valid = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    is_valid.then(|| (name, text[before.len() + 1..].trim_start_matches([' ', '\t'])))
}

/// The value up to a comment or the end of the line.
fn unquoted(text: &str) -> String {
    text.split(['#', '\n']).next().unwrap_or_default().trim().into()
}

/// The value in the quotes that `text` starts with, which may span lines, and what follows them.
fn quoted(text: &str) -> Option<(String, &str)> {
    let quote = text.chars().next().filter(|first| "\"'`".contains(*first))?;
    let inside = &text[1..];
    let (end, _) = inside.match_indices(quote).find(|(at, _)| !inside[..*at].ends_with('\\'))?;
    let value = &inside[..end];
    Some((if quote == '"' { value.replace("\\n", "\n").replace("\\r", "\r") } else { value.into() }, &inside[end..]))
}

#[cfg(test)]
mod tests {
    #[test]
    fn values_are_unquoted_and_never_expanded() {
        let text = "# A='x\r\nexport B = p$HOME # note\r\nC='a #b' # note\nD=\"1\\n2\n3=4\"\nnoise\nE=\nF=a=b";
        let expected = [("B", "p$HOME"), ("C", "a #b"), ("D", "1\n2\n3=4"), ("E", ""), ("F", "a=b")];
        assert_eq!(super::parse(text), expected.map(|(name, value)| (name.into(), value.into())));
    }
}
