//! Tells a whole command line from the path of a program that has spaces in it.

use crate::template::UNKNOWN;

/// What a `command` holds.
#[derive(Debug, PartialEq)]
pub enum Command {
    Program,
    /// The program and its first arguments.
    Line(Vec<String>),
    /// A path with spaces that is not on this machine, or a line whose program is not.
    Unclear,
    /// It has operators, assignments, a comment or an open quote.
    NeedsShell,
}

/// `is_file` is asked about texts that may still hold references.
pub fn classify(command: &str, mut is_file: impl FnMut(&str) -> bool) -> Command {
    let protected = protect_references(command);
    if !protected.contains(char::is_whitespace) || is_file(command) {
        return Command::Program;
    }
    let Some(words) = shlex::split(&protected) else { return Command::NeedsShell };
    let words: Vec<String> = words.iter().map(|word| word.replace(UNKNOWN, " ")).collect();
    let Some(program) = words.first() else { return Command::Program };
    let is_operator = |word: &str| {
        word.contains(['|', '<', '>', '`'])
            || word.contains("$(")
            || word.ends_with(['&', ';'])
            || word.starts_with('#')
    };
    if program.contains('=') || has_unquoted(&protected, is_operator) {
        return Command::NeedsShell;
    }
    let typed_program = protected.split_whitespace().next().unwrap_or_default();
    let is_quoted = typed_program.starts_with(['"', '\'']);
    let is_bare_name = !typed_program.contains(['/', '\\']);
    let is_before_option = !typed_program.contains('\\') && words.get(1).is_some_and(|word| is_option(word));
    if is_quoted || is_bare_name || is_before_option || is_file(program) {
        Command::Line(words)
    } else {
        Command::Unclear
    }
}

fn is_option(word: &str) -> bool {
    word.starts_with('-') && word != "-"
}

/// Whether a word outside all quotes passes the test.
fn has_unquoted(line: &str, test: impl Fn(&str) -> bool) -> bool {
    let mut open_quote = None;
    let mut outside = String::new();
    for character in line.chars() {
        match open_quote {
            None if matches!(character, '"' | '\'') => open_quote = Some(character),
            None => outside.push(character),
            Some(quote) if quote == character => open_quote = None,
            Some(_) => {}
        }
    }
    outside.split_whitespace().any(test)
}

/// Hides the spaces between braces, so that a reference such as `${NAME:-a b}` stays in one word.
fn protect_references(line: &str) -> String {
    let mut depth = 0_usize;
    let protect = |character| {
        match character {
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            ' ' if depth > 0 => return UNKNOWN,
            _ => {}
        }
        character
    };
    line.chars().map(protect).collect()
}

#[cfg(test)]
mod tests {
    use super::{Command, classify};

    #[test]
    fn a_line_is_split_only_where_it_cannot_be_a_path() {
        let check = |command| classify(command, |path| ["/opt/My App/run", "/usr/bin/node"].contains(&path));
        let line = |words: &[&str]| Command::Line(words.iter().map(|word| (*word).into()).collect());
        assert_eq!(check("npx -y 'a | b' ${X:-c d}"), line(&["npx", "-y", "a | b", "${X:-c d}"]));
        assert_eq!(check("/usr/bin/node main.js"), line(&["/usr/bin/node", "main.js"]));
        assert_eq!(check("/absent --stdio"), line(&["/absent", "--stdio"]));
        assert_eq!(check("\"/opt/Other App/run\" a"), line(&["/opt/Other App/run", "a"]));
        assert_eq!(check("/opt/My App/run"), Command::Program);
        assert_eq!(check("${{ secrets.PROGRAM }}"), Command::Program);
        for unclear in ["/opt/Other App/run", "/opt/Code - Insiders/run", r"C:\Program Files\node.exe"] {
            assert_eq!(check(unclear), Command::Unclear, "{unclear}");
        }
        for script in ["cd a && b", "A=1 b", "a 2>/dev/null", "a $(b)", "a #b", "a 'b"] {
            assert_eq!(check(script), Command::NeedsShell, "{script}");
        }
    }

    #[test]
    fn quoted_words_come_back_as_they_were() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let mut words = vec![String::from("run")];
            for _ in 0..random.usize(1..4) {
                let length = random.usize(0..6);
                words.push(
                    (0..length)
                        .filter_map(|_| random.choice(['a', ' ', '$', '|', '&', '}', 'é', '#', '\\', '"']))
                        .collect(),
                );
            }
            let line = words.iter().map(|word| format!("'{word}'")).collect::<Vec<_>>().join(" ");
            assert_eq!(classify(&line, |_| false), Command::Line(words), "{line}");
        }
    }
}
