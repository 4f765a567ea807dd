use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Refusal, Text, raw};

/// What a tool returned: a lossless value for programs, and on demand a projection for models and people.
pub trait Output: Send + Sync + 'static {
    /// Names the shape of [`value`](Self::value), for consumers that know it.
    const FORMAT: &'static str = "json";

    /// Whether the tool reported that it failed.
    fn is_error(&self) -> bool {
        false
    }

    /// False if the call goes on in further requests of its caller, as when this only asks for more input.
    fn is_final(&self) -> bool {
        true
    }

    /// The canonical value, as JSON.
    fn value(&self) -> &str;

    /// What a model or a person reads. `images` is there only if the reader takes images.
    fn project(&self, images: Option<&ImageStore>) -> Vec<Block>;
}

/// A piece of a projection.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Block {
    /// Text.
    Text {
        /// As the tool wrote it, control characters included.
        text: Text,
    },
    /// A stored image.
    Image(Attachment),
}

impl Block {
    /// A block of text.
    pub fn text(text: impl Into<Text>) -> Self {
        Self::Text { text: text.into() }
    }

    pub(crate) fn into_raw(self) -> raw::Entry {
        match self {
            Self::Text { text } => raw::Entry { name: "text".into(), body: text },
            Self::Image(image) => {
                raw::Entry { name: "image".into(), body: serde_json::json!(image).to_string().into() }
            }
        }
    }
}

impl From<raw::Entry> for Block {
    fn from(raw::Entry { name, body }: raw::Entry) -> Self {
        let image = (name == "image").then(|| serde_json::from_str(&body).ok()).flatten();
        image.map_or(Self::Text { text: body }, Self::Image)
    }
}

/// An image in the host's attachment store.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attachment {
    /// The SHA-256 of the bytes, in hex.
    pub id: String,
    /// Such as `image/png`.
    pub mime_type: String,
    /// The size of the file.
    pub bytes: u64,
    /// In pixels.
    pub width: u32,
    /// In pixels.
    pub height: u32,
    /// Where the file was put.
    pub path: PathBuf,
}

/// An image to store.
pub struct Image<'a> {
    /// The type that its sender declared.
    pub mime_type: &'a str,
    /// The encoded file.
    pub bytes: &'a [u8],
}

/// The host's attachment store.
pub struct ImageStore(pub(crate) raw::ImagesRef);

impl ImageStore {
    /// Checks all images, then stores them.
    ///
    /// # Errors
    /// If any image is refused. None is stored then.
    pub fn store(&self, images: &[Image<'_>]) -> Result<Vec<Attachment>, Refusal> {
        let images: Vec<_> = images
            .iter()
            .map(|image| raw::Labelled { label: image.mime_type.into(), bytes: image.bytes.into() })
            .collect();
        let stored = Refusal::check(self.0.store(images.as_slice().into()))?;
        serde_json::from_str(&stored).map_err(|error| Refusal(error.to_string()))
    }
}

/// An output that is only text. Its value is a JSON string.
pub struct TextOutput {
    text: String,
    json: String,
}

impl TextOutput {
    /// Wraps `text`.
    pub fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        Self { json: serde_json::json!(text).to_string(), text }
    }
}

impl Output for TextOutput {
    fn value(&self) -> &str {
        &self.json
    }

    fn project(&self, _: Option<&ImageStore>) -> Vec<Block> {
        vec![Block::text(self.text.as_str())]
    }
}
