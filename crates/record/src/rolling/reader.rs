//! Reads a rolling file, and then what is added to it.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};

use cordis_os::files::is_same_file;

use super::file::RollingFile;

/// No writer makes a segment this large, so what lies beyond is not worth the memory.
const MAX_READ_BYTES: u64 = 32 << 20;

pub struct Reader {
    file: RollingFile,
    /// One for each segment, because a slow writer may still append to an older one.
    positions: BTreeMap<u64, Position>,
}

struct Position {
    segment: Metadata,
    /// The end of the last whole line that has been read.
    offset: u64,
}

impl Position {
    /// After the folder has been deleted, the numbers begin again, and the system may reuse an inode too.
    fn is_valid_for(&self, segment: &Metadata) -> bool {
        is_same_file(&self.segment, segment)
            && self.segment.created().ok() == segment.created().ok()
            && self.offset <= segment.len()
    }
}

impl Reader {
    pub fn new(file: RollingFile) -> Self {
        Self { file, positions: BTreeMap::new() }
    }

    /// Passes each whole line that has not been read yet to `take`, oldest first. Lines that are not text are skipped.
    pub fn read_new(&mut self, mut take: impl FnMut(&str)) -> io::Result<()> {
        let numbers = self.file.numbers()?;
        self.positions.retain(|number, _| numbers.contains(number));
        for number in numbers {
            let lines = match self.read_segment(number) {
                // A writer has deleted it since it was listed.
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                lines => lines?,
            };
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', &lines) {
                if let Ok(line) = str::from_utf8(&lines[start..end]) {
                    take(line);
                }
                start = end + 1;
            }
        }
        Ok(())
    }

    /// The whole lines that have been added to a segment.
    fn read_segment(&mut self, number: u64) -> io::Result<Vec<u8>> {
        let path = self.file.path_of(number);
        let segment = path.symlink_metadata()?;
        let known = self.positions.get(&number).filter(|position| position.is_valid_for(&segment));
        let offset = known.map_or(0, |position| position.offset);
        // Opening anything but a plain file could block.
        if !segment.is_file() || offset == segment.len() {
            return Ok(Vec::new());
        }
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(offset))?;
        let mut lines = Vec::with_capacity((segment.len() - offset).min(MAX_READ_BYTES) as usize);
        file.take(MAX_READ_BYTES).read_to_end(&mut lines)?;
        lines.truncate(memchr::memrchr(b'\n', &lines).map_or(0, |last| last + 1));
        self.positions.insert(number, Position { segment, offset: offset + lines.len() as u64 });
        Ok(lines)
    }
}
