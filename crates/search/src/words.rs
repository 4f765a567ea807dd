//! Scores tools by the words that they share with a query, with BM25F.
//!
//! Three kinds of terms count: stems, pairs of neighbouring stems, and fragments of stems.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::document::Document;
use crate::terms::{Stems, fragments};
use crate::text::first_sentence;

/// BM25's `k1`: how soon more occurrences of a term stop counting.
const SATURATION: f32 = 1.2;
/// BM25's `b`: how much less an occurrence counts in a long field.
const LENGTH_PENALTY: f32 = 0.85;
/// Slightly below 1, because the rarest words of a request are often its data, such as a person's name.
const RARITY_EXPONENT: f32 = 0.9;

const PAIR_WEIGHT: f32 = 0.25;
const FRAGMENT_WEIGHT: f32 = 0.2;
/// A tool that shares no stem with the query needs this many fragments to count as a match.
const MIN_FRAGMENTS: usize = 3;
/// What a tool gains, as a share of its score, if the query has all the words of its name.
const WHOLE_NAME_BONUS: f32 = 0.25;

const FIELD_COUNT: usize = 7;
/// The position of the name in [`fields`].
const NAME_FIELD: usize = 0;

/// Up to two texts, each with what its words count. The field's length is that of both together.
type Field<'a> = [(&'a str, f32); 2];

fn fields(document: &Document) -> [Field<'_>; FIELD_COUNT] {
    let field = |text, weight| [(text, weight), ("", 0.0)];
    let (summary, details) = document.description.split_at(first_sentence(&document.description).len());
    [
        field(&document.own_name, 2.0),
        field(&document.server, 1.5),
        field(&document.title, 1.0),
        [(summary, 1.3), (details, 0.7)],
        field(&document.parameter_names, 0.5),
        field(&document.parameter_descriptions, 0.25),
        field(&document.choices, 0.5),
    ]
}

/// A number that stands for a stem or a fragment.
type Id = u32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Term {
    Stem(Id),
    Pair(Id, Id),
    Fragment(Id),
}

/// A tool that has a term.
struct Posting {
    tool: u32,
    /// The sum of the weights of the term's occurrences.
    frequency: f32,
}

/// Numbers the stems and their fragments.
#[derive(Default)]
struct Vocabulary {
    stems: HashMap<String, Id>,
    fragments: HashMap<String, Id>,
    /// By the stem's id.
    fragments_of_stem: Vec<Vec<Id>>,
}

impl Vocabulary {
    fn add(&mut self, stem: String) -> Id {
        *self.stems.entry(stem).or_insert_with_key(|stem| {
            let add_fragment = |fragment| {
                let next = self.fragments.len() as Id;
                *self.fragments.entry(fragment).or_insert(next)
            };
            self.fragments_of_stem.push(fragments(stem).into_iter().map(add_fragment).collect());
            self.fragments_of_stem.len() as Id - 1
        })
    }
}

/// The stems of each text of a field, with the text's weight.
type StemmedField = [(Vec<Id>, f32); 2];

fn length(field: &StemmedField) -> f32 {
    field.iter().map(|(stems, _)| stems.len() as f32).sum()
}

pub struct WordIndex {
    vocabulary: Vocabulary,
    postings: HashMap<Term, Vec<Posting>>,
    /// The stems of each tool's name.
    names: Vec<Vec<Id>>,
}

impl WordIndex {
    pub fn new(documents: &[Document]) -> Self {
        let (mut stems, mut vocabulary) = (Stems::new(), Vocabulary::default());
        let mut ids_in = |text| stems.of(text).into_iter().map(|stem| vocabulary.add(stem)).collect();
        let tools: Vec<[StemmedField; FIELD_COUNT]> = documents
            .iter()
            .map(|document| fields(document).map(|field| field.map(|(text, weight)| (ids_in(text), weight))))
            .collect();
        let mean_lengths: [f32; FIELD_COUNT] = std::array::from_fn(|field| {
            tools.iter().map(|fields| length(&fields[field])).sum::<f32>() / tools.len() as f32
        });

        let mut index = Self { vocabulary, postings: HashMap::default(), names: Vec::new() };
        for (tool, fields) in (0..).zip(&tools) {
            for (field, mean_length) in fields.iter().zip(mean_lengths) {
                let dilution = 1.0 - LENGTH_PENALTY + LENGTH_PENALTY * length(field) / mean_length;
                for (stems, weight) in field {
                    index.add(tool, stems, weight / dilution);
                }
            }
            index.names.push(fields[NAME_FIELD][0].0.clone());
        }
        index
    }

    /// Adds one text of a tool. Tools are added in their order.
    fn add(&mut self, tool: u32, stems: &[Id], weight: f32) {
        let pairs = stems.windows(2).map(|pair| Term::Pair(pair[0], pair[1]));
        let fragments = stems.iter().flat_map(|stem| &self.vocabulary.fragments_of_stem[*stem as usize]);
        for term in stems.iter().copied().map(Term::Stem).chain(pairs).chain(fragments.copied().map(Term::Fragment)) {
            let postings = self.postings.entry(term).or_default();
            match postings.last_mut() {
                Some(last) if last.tool == tool => last.frequency += weight,
                _ => postings.push(Posting { tool, frequency: weight }),
            }
        }
    }

    /// A score for each tool. It is zero for one that does not match.
    pub fn scores(&self, query: &str) -> Vec<f32> {
        let terms = self.terms_of_query(query);
        let tool_count = self.names.len();
        let mut scores = vec![0.0; tool_count];
        // A stem counts as the number of fragments that suffices for a match.
        let mut fragments_matched = vec![0; tool_count];
        for (term, occurrences) in &terms {
            let Some(postings) = self.postings.get(term) else { continue };
            let (weight, as_fragments) = match term {
                Term::Stem(_) => (1.0, MIN_FRAGMENTS),
                Term::Pair(..) => (PAIR_WEIGHT, 0),
                Term::Fragment(_) => (FRAGMENT_WEIGHT, 1),
            };
            // A term that the query repeats counts at most twice.
            let emphasis = 2.0 * occurrences / (occurrences + 1.0);
            let weight = weight * emphasis * rarity(postings.len(), tool_count);
            for Posting { tool, frequency } in postings {
                scores[*tool as usize] += weight * frequency * (SATURATION + 1.0) / (frequency + SATURATION);
                fragments_matched[*tool as usize] += as_fragments;
            }
        }
        for ((score, name), fragments_matched) in scores.iter_mut().zip(&self.names).zip(fragments_matched) {
            if fragments_matched < MIN_FRAGMENTS {
                *score = 0.0;
            } else if !name.is_empty() {
                let named = name.iter().filter(|stem| terms.contains_key(&Term::Stem(**stem))).count();
                *score *= 1.0 + WHOLE_NAME_BONUS * (named as f32 / name.len() as f32).powi(2);
            }
        }
        scores
    }

    /// How often the query has each known term. The map is ordered, so that sums are rounded alike each time.
    fn terms_of_query(&self, query: &str) -> BTreeMap<Term, f32> {
        let mut terms = BTreeMap::new();
        let mut count = |term| *terms.entry(term).or_default() += 1.0;
        let mut previous = None;
        for stem in Stems::new().of(query) {
            let id = self.vocabulary.stems.get(&stem).copied();
            if let Some(id) = id {
                count(Term::Stem(id));
                if let Some(previous) = previous {
                    count(Term::Pair(previous, id));
                }
            }
            previous = id;
            for id in fragments(&stem).iter().filter_map(|fragment| self.vocabulary.fragments.get(fragment)) {
                count(Term::Fragment(*id));
            }
        }
        terms
    }
}

/// The inverse document frequency of a term that `having` of all tools have.
fn rarity(having: usize, all: usize) -> f32 {
    (((all - having) as f32 + 0.5) / (having as f32 + 0.5)).ln_1p().powf(RARITY_EXPONENT)
}
