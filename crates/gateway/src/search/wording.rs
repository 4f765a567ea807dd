//! Brings a request's words closer to those in which tools are described.

/// What tool authors write, with what people say for it. Only words that are common to many servers belong here.
const USUAL_WORDS: [(&str, &[&str]); 12] = [
    ("create", &["make", "new", "add", "start"]),
    ("delete", &["remove", "erase", "forget", "drop"]),
    ("update edit", &["change", "modify", "replace", "fix"]),
    ("read get", &["show", "open", "view", "print", "display", "fetch"]),
    ("list", &["which", "enumerate"]),
    ("search", &["find", "locate", "lookup"]),
    ("write", &["save", "store"]),
    ("send post", &["tell", "notify"]),
    ("run execute", &["launch", "invoke"]),
    ("directory", &["folder", "dir"]),
    ("image", &["picture", "photo", "screenshot"]),
    ("memory", &["remember", "recall", "forget"]),
];

/// The usual words for what a query says in others.
pub fn related_words(query: &str) -> String {
    let said = words(query).to_lowercase();
    let says = |word: &&str| said.split(' ').any(|said| said == *word || said.strip_suffix('s') == Some(word));
    let usual = USUAL_WORDS.iter().filter(|(_, others)| others.iter().any(says)).map(|(usual, _)| *usual);
    usual.chain(query.split_whitespace().any(is_file_name).then_some("file")).collect::<Vec<_>>().join(" ")
}

fn is_file_name(word: &str) -> bool {
    word.trim_end_matches(|last: char| last.is_ascii_punctuation()).rsplit_once('.').is_some_and(|(_, extension)| {
        (2..=4).contains(&extension.len()) && extension.starts_with(|first: char| first.is_ascii_lowercase())
    })
}

/// Splits `snake_case` and `camelCase`.
pub fn words(text: &str) -> String {
    let mut words = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_uppercase() && words.ends_with(char::is_lowercase) {
            words.push(' ');
        }
        words.push(if character.is_alphanumeric() || character == '\'' { character } else { ' ' });
    }
    words
}
