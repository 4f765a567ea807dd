//! Finds the segments of a rolling file, and appends to them.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use cordis_os::{files, folders};

/// The size of a segment is checked before each write, so this bounds how far one writer can overfill it.
const MAX_WRITE_BYTES: usize = 64 << 10;

/// What kind of rolling file it is.
#[derive(Clone, Copy)]
pub struct Format {
    /// How the names of its segments end. It holds the version of the lines, so other versions are left alone.
    pub suffix: &'static str,
    pub segment_bytes: u64,
    pub segments: u64,
}

pub struct RollingFile {
    folder: PathBuf,
    format: Format,
}

/// Whether an append has added a segment to the folder.
#[derive(PartialEq)]
pub enum Appended {
    ToExistingSegment,
    ToNewSegment,
}

impl RollingFile {
    /// Touches nothing on disk.
    pub fn new(folder: PathBuf, format: Format) -> Self {
        Self { folder, format }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn path_of(&self, number: u64) -> PathBuf {
        self.folder.join(format!("{number:06}{}", self.format.suffix))
    }

    /// The numbers of the segments, oldest first.
    pub(super) fn numbers(&self) -> io::Result<Vec<u64>> {
        let listing = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            listing => listing?,
        };
        let number_of =
            |entry: fs::DirEntry| entry.file_name().to_str()?.strip_suffix(self.format.suffix)?.parse().ok();
        let mut numbers: Vec<u64> = listing.flatten().filter_map(number_of).collect();
        numbers.sort_unstable();
        numbers.dedup();
        Ok(numbers)
    }

    /// Appends `lines`, each of which ends with a line feed.
    pub fn append(&self, mut lines: &[u8]) -> io::Result<Appended> {
        let mut appended = Appended::ToExistingSegment;
        while !lines.is_empty() {
            let mut segment = self.open_newest()?;
            if segment.metadata()?.len() == 0 {
                appended = Appended::ToNewSegment;
            } else if ends_in_mid_line(&mut segment)? {
                // A write has been cut short, and must not take our first line with it.
                segment.write_all(b"\n")?;
            }
            loop {
                let (piece, rest) = split_after_line(lines, MAX_WRITE_BYTES);
                segment.write_all(piece)?;
                lines = rest;
                if lines.is_empty() || !self.has_room(&segment.metadata()?) {
                    break;
                }
            }
        }
        Ok(appended)
    }

    fn has_room(&self, segment: &Metadata) -> bool {
        segment.is_file() && segment.len() < self.format.segment_bytes
    }

    /// Writers that find the same segment full all begin the same next one.
    fn open_newest(&self) -> io::Result<File> {
        let numbers = self.numbers()?;
        let newest = match numbers.last() {
            Some(&last) if self.path_of(last).symlink_metadata().is_ok_and(|found| self.has_room(&found)) => last,
            Some(last) => last.checked_add(1).ok_or(io::ErrorKind::InvalidFilename)?,
            None => {
                folders::create_private(&self.folder)?;
                1
            }
        };
        for &old in numbers.iter().filter(|&&number| newest - number >= self.format.segments) {
            let _ = fs::remove_file(self.path_of(old));
        }
        files::private_options().read(true).append(true).create(true).open(self.path_of(newest))
    }
}

fn ends_in_mid_line(segment: &mut File) -> io::Result<bool> {
    let mut last = [0];
    segment.seek(SeekFrom::End(-1))?;
    segment.read_exact(&mut last)?;
    Ok(last != *b"\n")
}

/// Splits at the first end of a line from `position` on.
fn split_after_line(lines: &[u8], position: usize) -> (&[u8], &[u8]) {
    let line_feed = lines.get(position..).and_then(|rest| memchr::memchr(b'\n', rest));
    lines.split_at(line_feed.map_or(lines.len(), |offset| position + offset + 1))
}
