//! Decompresses a body as it comes.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};

/// How much is decoded at a time. It can grow a thousandfold, and the reader must get to check its limit in between.
const STEP_BYTES: usize = 1 << 10;

pub(crate) struct Decoder {
    format: Format,
    /// What has come and is not decoded yet.
    input: Bytes,
}

enum Format {
    Gzip(MultiGzDecoder<Vec<u8>>),
    Deflate(ZlibDecoder<Vec<u8>>),
}

impl Decoder {
    /// The decoder that a response needs. The headers that describe its compressed form are removed then.
    pub(crate) fn for_response(headers: &mut HeaderMap) -> Option<Box<Self>> {
        let format = match headers.get(CONTENT_ENCODING)?.as_bytes() {
            b"gzip" => Format::Gzip(MultiGzDecoder::new(Vec::new())),
            b"deflate" => Format::Deflate(ZlibDecoder::new(Vec::new())),
            _ => return None,
        };
        headers.remove(CONTENT_ENCODING);
        headers.remove(CONTENT_LENGTH);
        Some(Box::new(Self { format, input: Bytes::new() }))
    }

    /// Call this only once [`next_chunk`](Self::next_chunk) has nothing more.
    pub(crate) fn feed(&mut self, input: Bytes) {
        self.input = input;
    }

    /// `None` if it needs more input.
    pub(crate) fn next_chunk(&mut self) -> io::Result<Option<Bytes>> {
        while !self.input.is_empty() {
            let step = self.input.split_to(self.input.len().min(STEP_BYTES));
            let decode = |decoder: &mut dyn Write| decoder.write_all(&step).and_then(|()| decoder.flush());
            let output = match &mut self.format {
                Format::Gzip(decoder) => decode(decoder).map(|()| decoder.get_mut())?,
                Format::Deflate(decoder) => decode(decoder).map(|()| decoder.get_mut())?,
            };
            if !output.is_empty() {
                return Ok(Some(std::mem::take(output).into()));
            }
        }
        Ok(None)
    }

    /// Checks the end of the input.
    pub(crate) fn finish(&mut self) -> io::Result<()> {
        match &mut self.format {
            Format::Gzip(decoder) => decoder.try_finish(),
            Format::Deflate(decoder) => decoder.try_finish(),
        }
    }
}
