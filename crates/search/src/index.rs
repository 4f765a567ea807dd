//! Combines the scores by words and by meaning into one ranking.

use std::sync::Arc;

use foldhash::HashMap;

use crate::document::Document;
use crate::meaning::{EncodeError, Meaning, Passages, Query};
use crate::text::cut;
use crate::words::WordIndex;

const MAX_QUERY_BYTES: usize = 2048;
/// What a point of the score by words counts beside the similarity, which is at most about 1. The scores are added as
/// they are, so a strong match of words decides, and a weak one leaves the decision to the meaning.
const WORDS_WEIGHT: f32 = 0.012;
/// The share of its server's mean score that a tool gains. A request often says more about the server than the tool.
const SERVER_WEIGHT: f32 = 0.2;
/// How many of the best tools are also compared with each token of the query, and the share that this gets.
const SHORTLIST: usize = 50;
const BEST_TOKEN_WEIGHT: f32 = 0.3;

/// What a search has gone by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ranking {
    /// Only the words of the query.
    Words,
    /// Its words and its meaning.
    Meaning,
}

impl Ranking {
    /// `words` or `meaning`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Words => "words",
            Self::Meaning => "meaning",
        }
    }
}

/// The outcome of a search.
pub struct Found<'a> {
    /// What it has gone by.
    pub ranking: Ranking,
    /// The names of the tools that match, best first. By meaning, all tools match more or less.
    pub names: Vec<&'a str>,
}

/// Tools that can be searched. Building and searching it take CPU time, so neither belongs on an async thread.
pub struct Index {
    tools: Vec<Tool>,
    /// In the order of `tools`.
    passages: Vec<Passages>,
    words: WordIndex,
    /// How many tools each server has.
    server_sizes: Vec<f32>,
}

struct Tool {
    name: String,
    own_name: String,
    /// The position of its server in `server_sizes`.
    server: usize,
}

impl Tool {
    fn is_called(&self, query: &str) -> bool {
        let query = query.strip_prefix(mcp_wire::protocol::NAME_PREFIX).unwrap_or(query);
        let has_it_as_suffix = self.name.strip_suffix(query).is_some_and(|rest| rest.ends_with("__"));
        self.name == query || self.own_name == query || has_it_as_suffix
    }
}

impl Index {
    /// Tools with the same score are found in this order.
    pub fn new(documents: Vec<Document>) -> Self {
        let words = WordIndex::new(&documents);
        let passages = documents.iter().map(Passages::of).collect();
        let (mut tools, mut server_sizes) = (Vec::new(), Vec::new());
        let mut servers = HashMap::default();
        for Document { name, own_name, server, .. } in documents {
            let server = *servers.entry(server).or_insert_with(|| {
                server_sizes.push(0.0);
                server_sizes.len() - 1
            });
            server_sizes[server] += 1.0;
            tools.push(Tool { name, own_name, server });
        }
        Self { tools, passages, words, server_sizes }
    }

    /// Has `meaning` learn these tools in place of others. That takes some milliseconds for each tool that is new to
    /// it, and ends early if `should_stop` says so.
    pub fn teach(&self, meaning: &Meaning, should_stop: &dyn Fn() -> bool) -> Result<(), EncodeError> {
        meaning.learn(&self.passages, should_stop)
    }

    /// Ranks by meaning too if `meaning` has learned all of these tools. An empty query matches nothing.
    pub fn search(&self, query: &str, meaning: Option<&Meaning>) -> Found<'_> {
        let query = cut(query, MAX_QUERY_BYTES).trim();
        let learned = meaning.and_then(|meaning| Some((meaning, meaning.vectors(&self.passages)?)));
        if query.is_empty() {
            return Found { ranking: learned.map_or(Ranking::Words, |_| Ranking::Meaning), names: Vec::new() };
        }
        let word_scores = self.words.scores(query);
        let (ranking, order) = match learned.map(|(meaning, vectors)| (meaning.query(query), vectors)) {
            Some((Ok(encoded), vectors)) => (Ranking::Meaning, self.order_by_meaning(&encoded, &vectors, &word_scores)),
            Some((Err(error), _)) => {
                tracing::warn!("{error}; this search goes by words");
                (Ranking::Words, self.order_by_words(&word_scores))
            }
            None => (Ranking::Words, self.order_by_words(&word_scores)),
        };
        // A tool that is asked for by name comes first, even if its name is all stop words.
        let named = self.tools.iter().filter(|tool| tool.is_called(query));
        let others = order.into_iter().map(|position| &self.tools[position]).filter(|tool| !tool.is_called(query));
        Found { ranking, names: named.chain(others).map(|tool| &*tool.name).collect() }
    }

    fn order_by_words(&self, word_scores: &[f32]) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.tools.len()).filter(|position| word_scores[*position] > 0.0).collect();
        sort_by_score(&mut order, &self.with_server_scores(word_scores));
        order
    }

    fn order_by_meaning(&self, query: &Query, vectors: &[Arc<[f32]>], word_scores: &[f32]) -> Vec<usize> {
        let combined = |(vector, words): (&Arc<[f32]>, &f32)| query.similarity(vector) + WORDS_WEIGHT * words;
        let mut scores = self.with_server_scores(&vectors.iter().zip(word_scores).map(combined).collect::<Vec<_>>());
        let mut order: Vec<_> = (0..self.tools.len()).collect();
        sort_by_score(&mut order, &scores);

        let shortlist = &mut order[..SHORTLIST.min(self.tools.len())];
        for &position in shortlist.iter() {
            let vector = &vectors[position];
            scores[position] += BEST_TOKEN_WEIGHT * (query.best_token_similarity(vector) - query.similarity(vector));
        }
        sort_by_score(shortlist, &scores);
        order
    }

    fn with_server_scores(&self, scores: &[f32]) -> Vec<f32> {
        let mut means = vec![0.0; self.server_sizes.len()];
        for (tool, score) in self.tools.iter().zip(scores) {
            means[tool.server] += score / self.server_sizes[tool.server];
        }
        self.tools.iter().zip(scores).map(|(tool, score)| score + SERVER_WEIGHT * means[tool.server]).collect()
    }
}

fn sort_by_score(positions: &mut [usize], scores: &[f32]) {
    positions.sort_by(|one, other| scores[*other].total_cmp(&scores[*one]));
}
