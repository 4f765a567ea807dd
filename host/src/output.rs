//! What a request returns.

use std::fmt;
use std::sync::Arc;

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{ROk, ROption, RStr, RVec};
use cordis_secrets::text::redact;
use host_abi::{Block, raw};
use serde::{Deserialize, Serialize};

use crate::attachments::AttachmentStore;
use crate::error::RequestError;

/// What the reader of a projection can take in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Route {
    /// Text alone; each image becomes a line that says so.
    #[default]
    Text,
    /// Images too, if the host has an attachment store.
    TextAndImages,
}

/// What a tool, or another request, returned.
pub struct Output {
    pub(crate) raw: raw::OutputRef,
    pub(crate) store: Option<Arc<AttachmentStore>>,
}

impl Output {
    /// A result that the host has written itself.
    pub(crate) fn of_json(json: String) -> Self {
        Self { raw: raw::OutputRef::from_value(OwnResult(json), TD_Opaque), store: None }
    }

    /// Whether the tool reported that it failed.
    pub fn is_error(&self) -> bool {
        self.raw.is_error()
    }

    /// False if the call goes on in further requests: this asks the caller for input, or names a task to follow. Only a
    /// caller whose request has said that it can do so gets such an output.
    pub fn is_final(&self) -> bool {
        self.raw.is_final()
    }

    /// The canonical value as JSON text, with nothing lost.
    pub fn json(&self) -> &str {
        self.raw.value().as_str()
    }

    /// The plugin's name for the shape of the canonical value.
    pub fn format(&self) -> &str {
        self.raw.format().as_str()
    }

    /// Reads the canonical value into a type of the caller's, which may borrow from it.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.json())
    }

    /// What a model or a person reads. That of a failure is an error message, and so shows no secret.
    ///
    /// With [`Route::TextAndImages`] this decodes and writes files, so it blocks.
    pub fn project(&self, route: Route) -> Result<Projection, RequestError> {
        self.project_into(self.store.as_deref().filter(|_| route == Route::TextAndImages))
    }

    /// Like [`project`](Self::project), with images going to this store instead of the host's.
    pub fn project_into(&self, store: Option<&AttachmentStore>) -> Result<Projection, RequestError> {
        let store =
            store.filter(|_| !self.is_error()).map(|store| raw::ImagesRef::from_value(store.clone(), TD_Opaque));
        let blocks = self.raw.project(store.into()).into_result().map_err(|cause| RequestError::failed(&cause))?;
        let shown = |block| match Block::from(block) {
            Block::Text { text } if self.is_error() => Block::text(redact(&text)),
            block => block,
        };
        Ok(Projection { blocks: blocks.into_iter().map(shown).collect() })
    }
}

struct OwnResult(String);

impl raw::OutputApi for OwnResult {
    fn is_error(&self) -> bool {
        false
    }

    fn format(&self) -> RStr<'_> {
        "json".into()
    }

    fn value(&self) -> RStr<'_> {
        self.0.as_str().into()
    }

    fn project(&self, _: ROption<raw::ImagesRef>) -> raw::Outcome<RVec<raw::Entry>> {
        ROk(vec![raw::Entry { name: "text".into(), body: self.0.as_str().into() }].into())
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Output").field(&self.json()).finish()
    }
}

/// A result as a model or a person reads it. It displays as its blocks, one after the other on lines of their own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Projection {
    /// In the tool's order.
    pub blocks: Vec<Block>,
}

impl Projection {
    /// The same as `to_string`, without copying a projection that is all text.
    pub fn into_text(mut self) -> host_abi::Text {
        match &mut self.blocks[..] {
            [Block::Text { text }] => std::mem::take(text),
            _ => self.to_string().into(),
        }
    }
}

impl fmt::Display for Projection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, block) in self.blocks.iter().enumerate() {
            formatter.write_str(if index == 0 { "" } else { "\n" })?;
            match block {
                Block::Text { text } => formatter.write_str(text)?,
                Block::Image(image) => write!(
                    formatter,
                    "[image: {}, {}x{}, saved as {}]",
                    image.mime_type,
                    image.width,
                    image.height,
                    image.path.display()
                )?,
            }
        }
        Ok(())
    }
}
