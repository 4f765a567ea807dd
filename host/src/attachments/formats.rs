//! The image formats that are admitted, and the check that an image decodes.
//!
//! The decoders are called directly, because the `image` crate adds encoders and colour management to the build.

use std::io::Cursor;
use std::num::NonZeroU64;

use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

pub const MAX_SIDE: u32 = 8192;

pub struct Format {
    pub mime_type: &'static str,
    pub extension: &'static str,
    /// Decodes the image, or the first frame of an animation. The size is checked before any pixel is read.
    pub decode: fn(&[u8]) -> Result<Size, Defect>,
}

pub const FORMATS: [Format; 4] = [
    Format { mime_type: "image/png", extension: "png", decode: decode_png },
    Format { mime_type: "image/jpeg", extension: "jpg", decode: decode_jpeg },
    Format { mime_type: "image/webp", extension: "webp", decode: decode_webp },
    Format { mime_type: "image/gif", extension: "gif", decode: decode_gif },
];

pub struct Size {
    pub width: u32,
    pub height: u32,
}

pub enum Defect {
    TooLarge(Size),
    Undecodable,
    CutShort,
}

impl<E: std::error::Error> From<E> for Defect {
    fn from(_: E) -> Self {
        Self::Undecodable
    }
}

fn within_limit((width, height): (u32, u32)) -> Result<Size, Defect> {
    let size = Size { width, height };
    if width.max(height) > MAX_SIDE { Err(Defect::TooLarge(size)) } else { Ok(size) }
}

fn decode_png(bytes: &[u8]) -> Result<Size, Defect> {
    let mut decoder = png::Decoder::new(Cursor::new(bytes));
    let size = within_limit(decoder.read_header_info()?.size())?;
    // Without this, a missing palette would go unnoticed.
    decoder.set_transformations(png::Transformations::EXPAND);
    let mut rows = decoder.read_info()?;
    while rows.next_row()?.is_some() {}
    Ok(size)
}

fn decode_jpeg(bytes: &[u8]) -> Result<Size, Defect> {
    // The decoder's own limit is lifted, so that a large image gets the same message in every format.
    let options = DecoderOptions::default().set_strict_mode(false).set_max_width(usize::MAX).set_max_height(usize::MAX);
    let mut decoder = zune_jpeg::JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    decoder.decode_headers()?;
    // A height of 0 says that the real one follows the pixels, too late to be checked.
    let header = decoder.info().filter(|header| header.height > 0).ok_or(Defect::Undecodable)?;
    let size = within_limit((header.width.into(), header.height.into()))?;
    decoder.decode()?;
    if jpeg_is_whole(bytes) { Ok(size) } else { Err(Defect::CutShort) }
}

fn decode_webp(bytes: &[u8]) -> Result<Size, Defect> {
    let mut decoder = image_webp::WebPDecoder::new(Cursor::new(bytes))?;
    let size = within_limit(decoder.dimensions())?;
    let mut pixels = vec![0; decoder.output_buffer_size().ok_or(Defect::Undecodable)?];
    decoder.read_image(&mut pixels)?;
    Ok(size)
}

fn decode_gif(bytes: &[u8]) -> Result<Size, Defect> {
    /// A frame states its own size, which may exceed that of the image. It takes one byte for a pixel.
    const MAX_FRAME_BYTES: NonZeroU64 = NonZeroU64::new((MAX_SIDE as u64).pow(2)).unwrap();
    let mut options = gif::DecodeOptions::new();
    options.set_memory_limit(gif::MemoryLimit::Bytes(MAX_FRAME_BYTES));
    let mut decoder = options.read_info(bytes)?;
    let size = within_limit((decoder.width().into(), decoder.height().into()))?;
    decoder.read_next_frame()?.ok_or(Defect::Undecodable)?;
    Ok(size)
}

/// Whether the end marker follows the first scan. The decoder paints what is missing grey, and reports no error.
fn jpeg_is_whole(mut rest: &[u8]) -> bool {
    loop {
        rest = match rest {
            [0xFF, 0xDA, scans @ ..] => return scans.windows(2).any(|marker| marker == [0xFF, 0xD9]),
            // A segment is skipped by its length, as it may hold a thumbnail with markers of its own.
            [0xFF, 0xC0..=0xCF | 0xDB..=0xFE, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([*high, *low]))..).unwrap_or_default()
            }
            [_, after @ ..] => after,
            [] => return false,
        }
    }
}
