//! Turns text into the terms that the ranking by words compares.

use foldhash::HashMap;
use rust_stemmers::{Algorithm, Stemmer};

use crate::text::{camel_case_parts, is_ideograph, without_accents};

/// Words that say nothing about a task: those of English grammar, and those with which people ask for something. Words
/// that tell tools apart, such as "all", "up" and "off", are not among them.
const STOP_WORDS: &str = "a able about after again against also am an and another any anyone anything are as at be \
    because been before being best both but by can certain could currently d did do does doing don during each etc few \
    for from give good great had has have having he hello help her here hers hey hi him his how i if in into is isn it \
    its itself just kindly know let lets like ll looking m many may me might more most much must my myself need needed \
    needs no nor not of on one only or other our ours own particular please possible provide re really s same shall she \
    should so some someone something specific specifically such t tell than thank thanks that the their theirs them \
    then there these they thing things this those through to too try trying until us use used using ve very via want \
    wants was way we well were what when where which while who whom why will with would you your yours";

/// Anything longer is an encoded value rather than a word.
const MAX_WORD_BYTES: usize = 64;
const FRAGMENT_LENGTH: usize = 4;

/// Finds the stems in texts, and remembers them, because stemming is most of the work of indexing.
pub struct Stems {
    stemmer: Stemmer,
    /// By the word in small letters. A stop word has none.
    known: HashMap<String, Option<String>>,
}

impl Stems {
    pub fn new() -> Self {
        let known = STOP_WORDS.split(' ').map(|word| (word.into(), None)).collect();
        Self { stemmer: Stemmer::create(Algorithm::English), known }
    }

    /// The stems of the text's words, in their order. A word in `camelCase` gives its parts and then itself, so that
    /// `GitHub` matches "github" too.
    pub fn of(&mut self, text: &str) -> Vec<String> {
        let mut stems = Vec::new();
        for word in words(&without_accents(text)) {
            if word.starts_with(is_written_without_spaces) {
                stems.extend(windows(word, 2));
            } else if word.len() <= MAX_WORD_BYTES {
                let mut parts = camel_case_parts(word);
                if parts.len() > 1 {
                    parts.push(word);
                }
                stems.extend(parts.into_iter().filter_map(|part| self.of_word(part)));
            }
        }
        stems
    }

    fn of_word(&mut self, word: &str) -> Option<String> {
        let stem = |word: &String| Some(self.stemmer.stem(word).into_owned());
        self.known.entry(word.to_lowercase()).or_insert_with_key(stem).clone()
    }
}

/// The pieces of a stem, by which it also matches a longer, joined or misspelled word. Spaces mark its ends.
pub fn fragments(stem: &str) -> Vec<String> {
    windows(&format!(" {stem} "), FRAGMENT_LENGTH)
}

/// Every run of this many characters, or the whole text if it is shorter.
fn windows(text: &str, length: usize) -> Vec<String> {
    let characters: Vec<_> = text.chars().collect();
    characters.windows(length.min(characters.len())).map(String::from_iter).collect()
}

/// Chinese and Japanese do not mark where a word ends, so pairs of characters stand in for their words.
fn is_written_without_spaces(character: char) -> bool {
    is_ideograph(character) || matches!(character, '\u{3040}'..='\u{30ff}')
}

/// The runs of letters and digits. A run also ends where a script without spaces begins or ends.
fn words(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = &text[text.find(char::is_alphanumeric)?..];
        let has_no_spaces = text.starts_with(is_written_without_spaces);
        let ends_word = |next: char| !next.is_alphanumeric() || is_written_without_spaces(next) != has_no_spaces;
        let (word, rest) = text.split_at(text.find(ends_word).unwrap_or(text.len()));
        text = rest;
        Some(word)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_becomes_stems() {
        let mut stems = Stems::new();
        assert_eq!(stems.of("Please list the GitHub cafés"), ["list", "git", "hub", "github", "cafe"]);
        assert_eq!(stems.of("用bing搜索网页"), ["用", "bing", "搜索", "索网", "网页"]);
    }
}
