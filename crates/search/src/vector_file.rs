//! The file that keeps one model's vectors between runs.
//!
//! It holds [`HEADER`], then records of a key and its vector in little-endian `f32`, then the SHA-256 of all that. The
//! records that were used last come first. The file is only ever replaced as a whole, so it needs no lock: if two
//! processes write at once, the other's new vectors are computed again some day.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use sha2::{Digest, Sha256};

const HEADER: &[u8] = b"cordis-mcp vectors 1\n";
const CHECKSUM_BYTES: usize = 32;
/// About 21,000 vectors of 384 numbers.
const MAX_FILE_BYTES: usize = 32 << 20;

/// The SHA-256 of the texts that a vector was computed from.
pub type Key = [u8; 32];
pub type Vectors = HashMap<Key, Arc<[f32]>>;

pub struct VectorFile {
    pub path: PathBuf,
    /// How many numbers a vector has.
    pub width: usize,
}

impl VectorFile {
    /// The stored vectors whose keys are wanted.
    pub fn read(&self, is_wanted: impl Fn(&Key) -> bool) -> Vectors {
        let content = self.content().unwrap_or_default();
        let decode = |bytes: &[u8]| bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        self.records(&content).filter(|(key, _)| is_wanted(key)).map(|(key, bytes)| (*key, decode(bytes))).collect()
    }

    /// Stores these vectors, and after them as many of the stored ones as fit.
    pub fn write(&self, vectors: &Vectors) -> io::Result<()> {
        let mut content = HEADER.to_vec();
        let room = (MAX_FILE_BYTES - HEADER.len() - CHECKSUM_BYTES) / self.record_bytes();
        for (key, vector) in vectors.iter().take(room) {
            content.extend(key);
            content.extend(vector.iter().flat_map(|value| value.to_le_bytes()));
        }
        let stored = self.content().unwrap_or_default();
        let others = self.records(&stored).filter(|(key, _)| !vectors.contains_key(*key));
        for (key, bytes) in others.take(room.saturating_sub(vectors.len())) {
            content.extend(key);
            content.extend(bytes);
        }
        content.extend(Sha256::digest(&content));

        let folder = self.path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&content)?;
        draft.persist(&self.path)?;
        Ok(())
    }

    /// The file without its checksum. `None` if it is missing, damaged or of another version.
    fn content(&self) -> Option<Vec<u8>> {
        let mut content = Vec::new();
        File::open(&self.path).ok()?.take(MAX_FILE_BYTES as u64).read_to_end(&mut content).ok()?;
        let checksum = content.split_off(content.len().checked_sub(CHECKSUM_BYTES)?);
        (content.starts_with(HEADER) && Sha256::digest(&content)[..] == checksum).then_some(content)
    }

    fn records<'a>(&self, content: &'a [u8]) -> impl Iterator<Item = (&'a Key, &'a [u8])> {
        let records = content.strip_prefix(HEADER).unwrap_or_default();
        records.chunks_exact(self.record_bytes()).filter_map(<[u8]>::split_first_chunk)
    }

    fn record_bytes(&self) -> usize {
        size_of::<Key>() + self.width * size_of::<f32>()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn vectors(keys: std::ops::Range<u8>, width: usize) -> Vectors {
        keys.map(|key| ([key; 32], vec![f32::from(key); width].into())).collect()
    }

    #[test]
    fn the_oldest_vectors_make_room() {
        let folder = tempfile::tempdir().unwrap();
        let width = MAX_FILE_BYTES / size_of::<f32>() / 3;
        let file = VectorFile { path: folder.path().join("vectors"), width };
        for key in 0..3 {
            file.write(&vectors(key..key + 1, width)).unwrap();
        }
        assert!(file.read(|_| true) == vectors(1..3, width));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_damaged_file_gives_no_vectors(position: prop::sample::Index, is_cut: bool) {
            let folder = tempfile::tempdir().unwrap();
            let file = VectorFile { path: folder.path().join("vectors"), width: 3 };
            file.write(&vectors(0..4, 3)).unwrap();
            prop_assert_eq!(file.read(|key| key[0] < 2), vectors(0..2, 3));

            let mut content = fs::read(&file.path).unwrap();
            let position = position.index(content.len());
            if is_cut { content.truncate(position) } else { content[position] ^= 1 }
            fs::write(&file.path, content).unwrap();
            prop_assert!(file.read(|_| true).is_empty());
        }
    }
}
