//! Ranks tools for a request, by its words and by its meaning.
//!
//! An [`Index`] of [`Document`]s ranks by words at once. It also ranks by meaning once a [`Meaning`] has learned its
//! documents, which takes an embedding model. The feature `model` downloads and runs one.
//!
//! ```
//! use cordis_search::{Document, Index};
//!
//! let index = Index::new(vec![
//!     Document::new("mail__send", "mail", "send", r#"{"description": "Sends an invoice"}"#),
//!     Document::new("sky__rain", "sky", "rain", r#"{"description": "Tells the weather"}"#),
//! ]);
//! assert_eq!(index.search("the invoices", None).names, ["mail__send"]);
//! ```

mod document;
mod index;
mod meaning;
#[cfg(feature = "model")]
pub mod model;
mod terms;
mod text;
mod vector;
mod vector_file;
mod words;

pub use crate::document::Document;
pub use crate::index::{Found, Index, Ranking};
pub use crate::meaning::{EncodeError, Encoder, Meaning};
pub use crate::text::{first_sentence, summary};
