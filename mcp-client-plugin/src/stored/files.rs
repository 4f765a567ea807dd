//! The file of one stored catalogue.
//!
//! Its first line has the format's version, and a checksum of the file's name and of the JSON that follows. So a file
//! that is damaged, or has been put in another's place, is recognised. That also makes `fsync` unnecessary.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use cordis_os::files::private_options;
use sha2::{Digest, Sha256};

const FORMAT: &str = "cordis-mcp catalogue 1";
pub const MAX_FILE_BYTES: usize = 8 << 20;
/// A file's time says when it was last used, with this precision.
const TOUCH_INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);

fn first_line(path: &Path, json: &str) -> String {
    let mut checksum = Sha256::new();
    // The row's folder and the file itself.
    for part in path.iter().rev().take(2) {
        checksum.update(part.as_encoded_bytes());
    }
    checksum.update(json);
    format!("{FORMAT} {}\n", hex::encode(checksum.finalize()))
}

/// The JSON in the file, unless that is missing or not sound.
pub fn read(path: &Path) -> Option<String> {
    // Opening anything but a plain file could block.
    let metadata = path.symlink_metadata().ok().filter(|metadata| metadata.is_file())?;
    if metadata.len() > MAX_FILE_BYTES as u64 {
        return None;
    }
    let mut first = fs::read_to_string(path).ok()?;
    let json = first.split_off(first.find('\n')? + 1);
    if first != first_line(path, &json) {
        return None;
    }
    if metadata.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > TOUCH_INTERVAL)) {
        let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    }
    Some(json)
}

/// Replaces the file in one step.
pub fn write(path: &Path, json: &str) -> io::Result<()> {
    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    let content = first_line(path, json) + json;
    if content.len() > MAX_FILE_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let draft = path.with_extension(format!("{}-{}.new", std::process::id(), DRAFTS.fetch_add(1, Ordering::Relaxed)));
    let mut file = private_options().create_new(true).open(&draft)?;
    let written = file.write_all(content.as_bytes()).and_then(|()| fs::rename(&draft, path));
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written
}
