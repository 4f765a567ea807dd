//! Keeps the folder of all stored catalogues bounded.

use std::cmp::Reverse;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

const MAX_FILES: usize = 2048;
const MAX_TOTAL_BYTES: u64 = 64 << 20;
/// Looking at all files after each write would make the first start of many rows quadratic. So a process does it after
/// its first write, and then whenever it has written this much.
const BYTES_BETWEEN_CHECKS: usize = 4 << 20;
/// What a small file counts as in that sum.
const MIN_BYTES_OF_A_WRITE: usize = 64 << 10;

/// Removes the files that have gone unused for longest, if there are too many. `root` has a folder for each row.
pub fn after_write(root: &Path, bytes: usize) {
    static UNCHECKED_BYTES: AtomicUsize = AtomicUsize::new(BYTES_BETWEEN_CHECKS);
    let bytes = bytes.max(MIN_BYTES_OF_A_WRITE);
    if UNCHECKED_BYTES.fetch_add(bytes, Ordering::Relaxed) + bytes < BYTES_BETWEEN_CHECKS {
        return;
    }
    UNCHECKED_BYTES.store(0, Ordering::Relaxed);

    let entries_of = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    // This follows no link, so nothing outside the folder is removed.
    let rows = entries_of(root).filter(|row| row.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut files = Vec::new();
    for file in rows.flat_map(|row| entries_of(&row.path())) {
        if let Ok(metadata) = file.metadata() {
            files.push((metadata.modified().ok(), metadata.len(), file.path()));
        }
    }
    files.sort_by_key(|(used_at, ..)| Reverse(*used_at));
    let mut total = 0;
    for (index, (_, length, path)) in files.iter().enumerate() {
        total += length;
        if index >= MAX_FILES || total > MAX_TOTAL_BYTES {
            let _ = fs::remove_file(path);
            // This fails while the row has other files.
            let _ = path.parent().map(fs::remove_dir);
        }
    }
}
