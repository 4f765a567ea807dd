//! Gives tools and queries vectors, which are close to each other if the texts mean the same.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::document::Document;
use crate::vector::{dot, mean, normalized};
use crate::vector_file::{Key, VectorFile, Vectors};

/// Long indexing is saved this often, so that a process that ends early has not worked in vain.
const SAVE_INTERVAL: Duration = Duration::from_secs(5);
/// Two texts that have nothing in common, to find out what similarity a model gives to such texts.
const UNRELATED_TEXTS: [&str; 2] = ["Delete a table from the database", "Will it rain in Lisbon tomorrow?"];
/// Keeps a model that finds all texts alike from having its noise magnified without limit.
const MAX_UNRELATED_SIMILARITY: f32 = 0.9;

/// An embedding model.
pub trait Encoder: Send + Sync {
    /// A vector for each token of the text. There is at least one, and all have the same length.
    fn encode(&self, text: &str) -> Result<Vec<Vec<f32>>, EncodeError>;
}

/// A model has failed on a text.
#[derive(Debug, thiserror::Error)]
#[error("the search model has failed: {0}")]
pub struct EncodeError(pub Box<dyn Error + Send + Sync>);

/// A model, with the vectors of the tools that it has learned last.
pub struct Meaning {
    encoder: Box<dyn Encoder>,
    /// Brings similarities to the same range for all models. Some give unrelated texts 0, and others 0.7.
    scale: f32,
    file: Option<VectorFile>,
    learned: Mutex<Vectors>,
}

/// What a model reads of a tool.
pub(crate) struct Passages {
    texts: [String; 2],
    key: Key,
}

impl Passages {
    pub fn of(document: &Document) -> Self {
        let texts = document.passages();
        let key = Sha256::new().chain_update(Sha256::digest(&texts[0])).chain_update(&texts[1]).finalize().into();
        Self { texts, key }
    }
}

/// The vectors of a query.
pub(crate) struct Query {
    whole: Vec<f32>,
    tokens: Vec<Vec<f32>>,
    scale: f32,
}

impl Query {
    pub fn similarity(&self, tool: &[f32]) -> f32 {
        self.scale * dot(&self.whole, tool)
    }

    /// The similarity of the token that is closest to the tool. In a long request, often one word names the task.
    pub fn best_token_similarity(&self, tool: &[f32]) -> f32 {
        self.scale * self.tokens.iter().map(|token| dot(token, tool)).fold(f32::MIN, f32::max)
    }
}

impl Meaning {
    /// Tries the model out. `cache` is the file that keeps this model's vectors between runs.
    pub fn new(encoder: Box<dyn Encoder>, cache: Option<PathBuf>) -> Result<Self, EncodeError> {
        let one = embed(&*encoder, UNRELATED_TEXTS[0])?;
        let other = embed(&*encoder, UNRELATED_TEXTS[1])?;
        let scale = 1.0 / (1.0 - dot(&one, &other).clamp(0.0, MAX_UNRELATED_SIMILARITY));
        let file = cache.map(|path| VectorFile { path, width: one.len() });
        Ok(Self { encoder, scale, file, learned: Mutex::default() })
    }

    /// Computes the vectors that are neither in memory nor in the file, and forgets those of other tools.
    pub(crate) fn learn(&self, tools: &[Passages], should_stop: &dyn Fn() -> bool) -> Result<(), EncodeError> {
        let wanted: HashSet<_> = tools.iter().map(|tool| &tool.key).collect();
        let is_missing = |key: &Key| !self.learned.lock().contains_key(key);
        self.learned.lock().retain(|key, _| wanted.contains(key));
        let read_file = || {
            if let Some(file) = &self.file {
                let stored = file.read(|key| wanted.contains(key) && is_missing(key));
                self.learned.lock().extend(stored);
            }
        };
        if wanted.iter().any(|key| is_missing(key)) {
            read_file();
        }

        let mut unsaved_since = None;
        for tool in tools.iter().filter(|tool| is_missing(&tool.key)).take_while(|_| !should_stop()) {
            let vector = self.vector_of(tool)?;
            self.learned.lock().insert(tool.key, vector);
            if unsaved_since.get_or_insert_with(Instant::now).elapsed() > SAVE_INTERVAL {
                // Another process may be working on the same tools.
                read_file();
                self.save();
                unsaved_since = None;
            }
        }
        if unsaved_since.is_some() {
            self.save();
        }
        Ok(())
    }

    fn vector_of(&self, Passages { texts: [short, long], .. }: &Passages) -> Result<Arc<[f32]>, EncodeError> {
        let mut vectors = vec![embed(&*self.encoder, short)?];
        if long != short {
            vectors.push(embed(&*self.encoder, long)?);
        }
        Ok(mean(&vectors).into())
    }

    fn save(&self) {
        let Some(file) = &self.file else { return };
        let learned = self.learned.lock().clone();
        if let Err(error) = file.write(&learned) {
            tracing::warn!("cannot write {}, so the next start indexes the tools again: {error}", file.path.display());
        }
    }

    /// The vectors of these tools, if all have been learned.
    pub(crate) fn vectors(&self, tools: &[Passages]) -> Option<Vec<Arc<[f32]>>> {
        let learned = self.learned.lock();
        tools.iter().map(|tool| learned.get(&tool.key).cloned()).collect()
    }

    pub(crate) fn query(&self, text: &str) -> Result<Query, EncodeError> {
        let tokens = self.encoder.encode(text)?;
        let whole = normalized(mean(&tokens));
        Ok(Query { whole, tokens: tokens.into_iter().map(normalized).collect(), scale: self.scale })
    }
}

fn embed(encoder: &dyn Encoder, text: &str) -> Result<Vec<f32>, EncodeError> {
    Ok(normalized(mean(&encoder.encode(text)?)))
}
