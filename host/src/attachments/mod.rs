mod formats;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use abi_stable::std_types::{RSlice, RString};
use cordis_os::folders;
use host_abi::{Attachment, Image, raw};
use sha2::{Digest, Sha256};

use self::formats::{Defect, FORMATS, MAX_SIDE, Size};

const MAX_IMAGES: usize = 20;
const MAX_BYTES: usize = 20 << 20;

/// Why images were not stored, or an attachment cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AttachmentError {
    /// A batch is too long.
    #[error("a result may hold at most {MAX_IMAGES} images, and this one has {0}")]
    TooMany(usize),
    /// An image is not of an admitted type, size or content.
    #[error("image {position} {reason}")]
    Refused {
        /// Counted from 1.
        position: usize,
        /// What is wrong with it.
        reason: String,
    },
    /// The file no longer has the bytes that it is named after.
    #[error("the attachment {0} has been changed or damaged")]
    Damaged(String),
    /// The file system failed.
    #[error("cannot use {}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

/// A folder of images that only the user can read, each unaltered and named `<SHA-256>.<extension>`. An image
/// that one batch repeats gets a file each time: `<SHA-256>-2.<extension>` and so on.
#[derive(Debug, Clone)]
pub struct AttachmentStore {
    folder: PathBuf,
}

impl AttachmentStore {
    /// The folder is made when the first image is stored.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    /// Decodes all images, and only then stores them. A file appears whole or not at all.
    pub fn store(&self, images: &[Image<'_>]) -> Result<Vec<Attachment>, AttachmentError> {
        if images.len() > MAX_IMAGES {
            return Err(AttachmentError::TooMany(images.len()));
        }
        let admit = |(index, image): (usize, &Image<'_>)| {
            let twins = images[..index].iter().filter(|earlier| earlier.bytes == image.bytes).count();
            self.admit(image, twins).map_err(|reason| AttachmentError::Refused { position: index + 1, reason })
        };
        let attachments = images.iter().enumerate().map(admit).collect::<Result<Vec<_>, _>>()?;
        self.write(images, &attachments).map_err(|cause| AttachmentError::Io { path: self.folder.clone(), cause })?;
        Ok(attachments)
    }

    /// The bytes of an attachment, checked against its id.
    pub fn read(&self, attachment: &Attachment) -> Result<Vec<u8>, AttachmentError> {
        let path = self.folder.join(attachment.path.file_name().unwrap_or_default());
        let bytes = fs::read(&path).map_err(|cause| AttachmentError::Io { path, cause })?;
        if digest(&bytes) == attachment.id { Ok(bytes) } else { Err(AttachmentError::Damaged(attachment.id.clone())) }
    }

    fn admit(&self, image: &Image<'_>, twins: usize) -> Result<Attachment, String> {
        let format = FORMATS
            .into_iter()
            .find(|format| format.mime_type == image.mime_type)
            .ok_or("is not declared as PNG, JPEG, WebP or GIF")?;
        if image.bytes.len() > MAX_BYTES {
            return Err(format!("is larger than {} MiB", MAX_BYTES >> 20));
        }
        let Size { width, height } = (format.decode)(image.bytes).map_err(|defect| match defect {
            Defect::TooLarge(Size { width, height }) => {
                format!("has {width} by {height} pixels, more than {MAX_SIDE} a side")
            }
            Defect::Undecodable => format!("does not decode as {}", image.mime_type),
            Defect::CutShort => format!("does not decode as {}: it is cut short", image.mime_type),
        })?;
        let id = digest(image.bytes);
        let stem = if twins == 0 { id.clone() } else { format!("{id}-{}", twins + 1) };
        let path = self.folder.join(stem).with_extension(format.extension);
        let path = path.to_string_lossy().into_owned().into();
        Ok(Attachment { id, mime_type: image.mime_type.into(), bytes: image.bytes.len() as u64, width, height, path })
    }

    fn write(&self, images: &[Image<'_>], attachments: &[Attachment]) -> io::Result<()> {
        folders::create_private(&self.folder)?;
        let mut written = Vec::new();
        for (image, attachment) in images.iter().zip(attachments) {
            let path = self.folder.join(attachment.path.file_name().unwrap_or_default());
            if !holds(&path, image.bytes) {
                let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
                file.write_all(image.bytes)?;
                written.push((file, path));
            }
        }
        written.iter().try_for_each(|(file, _)| file.as_file().sync_data())?;
        written.into_iter().try_for_each(|(file, path)| file.persist(path).map(drop).map_err(Into::into))
    }
}

fn holds(path: &Path, bytes: &[u8]) -> bool {
    fs::read(path).is_ok_and(|stored| stored == bytes)
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

impl raw::ImagesApi for AttachmentStore {
    fn store(&self, images: RSlice<'_, raw::Labelled<'_>>) -> raw::Outcome<RString> {
        let images: Vec<_> = images
            .iter()
            .map(|image| Image { mime_type: image.label.as_str(), bytes: image.bytes.as_slice() })
            .collect();
        // Decoders meet hostile bytes, and a panic must not cross the ABI.
        let stored = std::panic::catch_unwind(|| self.store(&images).map_err(|error| error.to_string()));
        let stored = stored.unwrap_or_else(|_| Err("an image could not be decoded".into()));
        stored.map(|attachments| serde_json::json!(attachments).to_string().into()).map_err(Into::into).into()
    }
}
