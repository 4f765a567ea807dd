//! Gets an embedding model from Hugging Face or from a folder, and runs it on the CPU.

mod download;
mod error;
mod files;
mod hub;
mod onnx;
mod source;
mod wordpiece;

pub use self::download::Progress;
pub use self::error::ModelError;
pub use self::hub::DEFAULT_MODEL;
pub use self::source::Source;
pub use self::wordpiece::{Tokenizer, TokenizerError};
