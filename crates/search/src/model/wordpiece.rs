//! BERT's tokenizer. The general libraries for `tokenizer.json` take longer to compile than all the rest of the search.

use foldhash::HashMap;
use mcp_wire::json;
use unicode_general_category::{GeneralCategory, get_general_category};

use crate::text::{is_ideograph, without_accents};

/// A text is cut after this many tokens. The time that a model takes grows with their number.
const MAX_TOKENS: usize = 128;
/// As in BERT, a longer word is an unknown token.
const MAX_WORD_CHARACTERS: usize = 100;
/// Marks a piece that continues a word.
const CONTINUATION: &str = "##";

/// Why a `tokenizer.json` cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what each variant means")]
pub enum TokenizerError {
    #[error("it is not JSON in UTF-8")]
    NotJson,
    #[error("it is not a WordPiece tokenizer, as models of the BERT family have")]
    NotWordPiece,
    #[error("it lacks the token {0}")]
    MissingToken(&'static str),
}

/// Splits text into the pieces of words that a model knows.
pub struct Tokenizer {
    ids: HashMap<String, i32>,
    lowers_case: bool,
    strips_accents: bool,
    start: i32,
    end: i32,
    unknown: i32,
}

impl Tokenizer {
    /// Reads a `tokenizer.json` of Hugging Face.
    pub fn parse(file: &[u8]) -> Result<Self, TokenizerError> {
        let file = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
        let file: &serde_json::value::RawValue = serde_json::from_slice(file).map_err(|_| TokenizerError::NotJson)?;
        let [model, normalizer] = json::members(file.get(), ["model", "normalizer"]);
        let [prefix, vocabulary] = json::members(model.unwrap_or("{}"), ["continuing_subword_prefix", "vocab"]);
        if prefix.and_then(json::unquote).as_deref() != Some(CONTINUATION) {
            return Err(TokenizerError::NotWordPiece);
        }
        let ids: HashMap<String, i32> =
            serde_json::from_str(vocabulary.unwrap_or_default()).map_err(|_| TokenizerError::NotWordPiece)?;
        let id_of = |token| ids.get(token).copied().ok_or(TokenizerError::MissingToken(token));
        let setting = |name| json::get(normalizer?, &[name])?.parse().ok();
        let lowers_case = setting("lowercase").unwrap_or(true);
        Ok(Self {
            lowers_case,
            strips_accents: setting("strip_accents").unwrap_or(lowers_case),
            start: id_of("[CLS]")?,
            end: id_of("[SEP]")?,
            unknown: id_of("[UNK]")?,
            ids,
        })
    }

    /// The ids of the text's tokens, between those that mark its start and its end.
    pub fn tokens(&self, text: &str) -> Vec<i32> {
        let text = if self.strips_accents { without_accents(text) } else { text.into() };
        let text = if self.lowers_case { text.to_lowercase() } else { text.into() };
        let mut spaced = String::new();
        for character in text.chars().filter(|character| !is_invisible(*character)) {
            if is_word_by_itself(character) {
                spaced.extend([' ', character, ' ']);
            } else {
                spaced.push(character);
            }
        }
        let pieces = spaced.split_whitespace().flat_map(|word| self.pieces(word).unwrap_or_else(|| vec![self.unknown]));
        [self.start].into_iter().chain(pieces.take(MAX_TOKENS - 2)).chain([self.end]).collect()
    }

    /// Takes the longest known piece off the word, again and again. `None` if no piece fits at some point.
    fn pieces(&self, word: &str) -> Option<Vec<i32>> {
        if word.chars().count() > MAX_WORD_CHARACTERS {
            return None;
        }
        let mut pieces = Vec::new();
        let mut rest = word;
        while !rest.is_empty() {
            let prefix = if pieces.is_empty() { "" } else { CONTINUATION };
            let mut piece = [prefix, rest].concat();
            while !self.ids.contains_key(&piece) {
                piece.pop();
                if piece.len() == prefix.len() {
                    return None;
                }
            }
            pieces.push(self.ids[&piece]);
            rest = &rest[piece.len() - prefix.len()..];
        }
        Some(pieces)
    }
}

fn is_invisible(character: char) -> bool {
    let is_control = character.is_control() && !character.is_whitespace();
    is_control || character == char::REPLACEMENT_CHARACTER || get_general_category(character) == GeneralCategory::Format
}

fn is_word_by_itself(character: char) -> bool {
    let is_punctuation = get_general_category(character).abbreviation().starts_with('P');
    character.is_ascii_punctuation() || is_punctuation || is_ideograph(character)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const FILE: &str = r###"{"model": {"continuing_subword_prefix": "##", "vocab":
        {"[CLS]": 0, "[SEP]": 1, "[UNK]": 2, "cafe": 3, "##s": 4, "!": 5, "搜": 6, "ca": 7, "##": 8, "": 9}}}"###;

    #[test]
    fn words_are_split_into_their_longest_known_pieces() {
        let tokenizer = Tokenizer::parse(FILE.as_bytes()).unwrap();
        assert_eq!(tokenizer.tokens("Caf\u{200b}és! 搜索 cafex"), [0, 3, 4, 5, 6, 2, 2, 1]);
        assert_eq!(tokenizer.tokens(&"cafe ".repeat(500)).len(), MAX_TOKENS);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 256, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_gives_tokens_between_the_marks(text in "(cafe|ca|s|#| |\\PC|\\pC){0,200}") {
            let tokens = Tokenizer::parse(FILE.as_bytes()).unwrap().tokens(&text);
            prop_assert!(tokens.len() <= MAX_TOKENS && tokens.starts_with(&[0]) && tokens.ends_with(&[1]));
        }

        #[test]
        fn a_file_that_is_cut_off_is_refused(length in 0..FILE.len()) {
            prop_assert!(Tokenizer::parse(&FILE.as_bytes()[..length]).is_err());
        }
    }
}
