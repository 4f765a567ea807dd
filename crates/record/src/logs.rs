//! What servers have written beside their messages, and their starts and exits.
//!
//! Each server has a rolling file of its own, so a noisy one pushes out only its own lines. A line is a JSON array of
//! the time, the process, the stream and the text.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io};

use cordis_host::text::{printable, redact};
use serde::Deserialize;

use crate::queue::BatchQueue;
use crate::rolling::{Appended, Format, Reader, RollingFile};
use crate::time::Timestamp;

const FORMAT: Format = Format { suffix: ".v1.jsonl", segment_bytes: 512 << 10, segments: 4 };
const MAX_TEXT_BYTES: usize = 4000;
const MAX_FOLDER_NAME: usize = 64;
const MAX_QUEUED_LINES: usize = 8192;
const PAUSE_BETWEEN_BATCHES: Duration = Duration::from_millis(10);
/// Past either limit, the logs of the servers that have been silent for longest are deleted.
const MAX_TOTAL_BYTES: u64 = 128 << 20;
const MAX_SERVERS: usize = 2000;
const PRUNE_INTERVAL: Duration = Duration::from_secs(10);

/// One line of a server's log.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct LogEntry {
    /// When its host has read it.
    pub time: Timestamp,
    /// The server's process, if it has one.
    pub pid: Option<u32>,
    /// Where the server has written it, such as `stderr`. Empty for an event, such as a start, which the host describes.
    pub stream: String,
    /// Without secrets or control characters.
    pub text: String,
    /// The row's label. It is the name of the folder, so it is not in the line.
    #[serde(skip)]
    pub server: String,
}

impl LogEntry {
    /// Reads a line of this server's log. `None` if it is damaged.
    pub fn parse(server: &str, line: &str) -> Option<Self> {
        Some(Self { server: server.into(), ..serde_json::from_str(line).ok()? })
    }

    fn write_line(&self, out: &mut Vec<u8>) {
        let fields = (self.time, self.pid, &self.stream, &self.text);
        serde_json::to_writer(&mut *out, &fields).expect("writing to memory cannot fail");
        out.push(b'\n');
    }
}

/// Stores the servers' logs, without ever making its caller wait for the disk.
pub struct LogWriter(BatchQueue<LogEntry>);

impl LogWriter {
    /// Keeps the logs in the folder `logs` of this folder. Nothing is created before the first line.
    pub fn new(state_folder: &Path) -> Self {
        let mut folder = LogFolder { path: LogReader::folder(state_folder), pruned_at: None, is_failing: false };
        Self(BatchQueue::new(MAX_QUEUED_LINES, PAUSE_BETWEEN_BATCHES, move |batch, _| folder.write(batch)))
    }

    /// Adds a line. The parameters are those of [`LogEntry`].
    pub fn write(&self, server: &str, pid: Option<u32>, stream: &str, text: &str) {
        // Secrets are masked first, as half of one would not be recognised.
        let mut text = printable(&redact(text)).replace('\n', " ");
        if text.len() > MAX_TEXT_BYTES {
            text = format!("{}...", &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]);
        }
        self.0.push(LogEntry { time: Timestamp::now(), pid, stream: stream.into(), text, server: folder_name(server) });
    }

    /// Blocks until all lines are written, or until `deadline`.
    pub fn flush(&self, deadline: Instant) {
        self.0.flush(deadline);
    }
}

/// A `serverName` is its own folder name, but other plugins may give their rows any label.
fn folder_name(server: &str) -> String {
    let allowed = |character: char| if character.is_ascii_alphanumeric() || character == '-' { character } else { '_' };
    if server.is_empty() { "_".into() } else { server.chars().take(MAX_FOLDER_NAME).map(allowed).collect() }
}

/// The names of the servers that have a log.
fn servers_in(folder: &Path) -> io::Result<Vec<String>> {
    let listing = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        listing => listing?,
    };
    let folders = listing.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    Ok(folders.filter_map(|entry| entry.file_name().into_string().ok()).collect())
}

/// The writer's side, on the queue's thread.
struct LogFolder {
    path: PathBuf,
    pruned_at: Option<Instant>,
    /// Keeps a lasting failure from being logged for each batch.
    is_failing: bool,
}

impl LogFolder {
    fn write(&mut self, batch: &[LogEntry]) {
        let mut lines_by_server = BTreeMap::<&str, Vec<u8>>::new();
        for entry in batch {
            entry.write_line(lines_by_server.entry(&entry.server).or_default());
        }
        let mut has_new_segment = false;
        let mut failure = None;
        for (server, lines) in lines_by_server {
            match RollingFile::new(self.path.join(server), FORMAT).append(&lines) {
                Ok(appended) => has_new_segment |= appended == Appended::ToNewSegment,
                Err(error) => failure = Some(error),
            }
        }
        if let Some(error) = failure.as_ref().filter(|_| !self.is_failing) {
            tracing::info!("cannot keep the servers' logs in {}: {error}", self.path.display());
        }
        self.is_failing = failure.is_some();
        if has_new_segment && self.pruned_at.is_none_or(|time| time.elapsed() > PRUNE_INTERVAL) {
            self.pruned_at = Some(Instant::now());
            prune(&self.path, MAX_SERVERS, MAX_TOTAL_BYTES);
        }
    }
}

/// Keeps the logs that were written last, as far as the limits allow.
fn prune(folder: &Path, max_servers: usize, max_bytes: u64) {
    let mut logs = Vec::new();
    for log in servers_in(folder).unwrap_or_default().iter().map(|server| folder.join(server)) {
        let segments: Vec<_> =
            fs::read_dir(&log).into_iter().flatten().flatten().filter_map(|entry| entry.metadata().ok()).collect();
        // A folder without segments has only just been made.
        let written_at = segments.iter().filter_map(|segment| segment.modified().ok()).max();
        let bytes: u64 = segments.iter().map(fs::Metadata::len).sum();
        logs.push((written_at.unwrap_or_else(SystemTime::now), bytes, log));
    }
    logs.sort_unstable();
    let mut total_bytes = 0;
    for (newer_logs, (_, bytes, log)) in logs.into_iter().rev().enumerate() {
        total_bytes += bytes;
        if newer_logs >= max_servers || total_bytes > max_bytes {
            let _ = fs::remove_dir_all(log);
        }
    }
}

/// Reads the logs of one server or of all, and then what is added to them.
pub struct LogReader {
    folder: PathBuf,
    only: Option<String>,
    readers: BTreeMap<String, Reader>,
}

impl LogReader {
    /// For the logs in this state folder; with `only`, for that server's.
    pub fn new(state_folder: &Path, only: Option<&str>) -> Self {
        Self { folder: Self::folder(state_folder), only: only.map(folder_name), readers: BTreeMap::new() }
    }

    /// Where the logs of this state folder lie.
    pub fn folder(state_folder: &Path) -> PathBuf {
        state_folder.join("logs")
    }

    /// The names of the servers that have a log in this state folder.
    pub fn servers(state_folder: &Path) -> io::Result<Vec<String>> {
        servers_in(&Self::folder(state_folder))
    }

    /// The last `limit` of the lines that have not been read yet, oldest first. Damaged lines are skipped.
    pub fn read_new(&mut self, limit: usize) -> io::Result<Vec<LogEntry>> {
        let servers = match &self.only {
            Some(server) => vec![server.clone()],
            None => servers_in(&self.folder)?,
        };
        let mut entries = Vec::new();
        for server in servers {
            let new_reader = || Reader::new(RollingFile::new(self.folder.join(&server), FORMAT));
            let reader = self.readers.entry(server.clone()).or_insert_with(new_reader);
            reader.read_new(|line| entries.extend(LogEntry::parse(&server, line)))?;
            // One server's log is small, but all of them together need not be.
            if entries.len() > limit {
                entries.sort_by_key(|entry| entry.time);
                entries.drain(..entries.len() - limit);
            }
        }
        entries.sort_by_key(|entry| entry.time);
        Ok(entries)
    }
}

#[cfg(test)]
mod tests {
    use cordis_host::text::is_unprintable;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use tempfile::TempDir;

    use super::*;

    #[test]
    fn the_logs_that_have_been_silent_for_longest_go_first() {
        for (max_servers, max_bytes) in [(2, u64::MAX), (usize::MAX, 250)] {
            let folder = TempDir::new().unwrap();
            for (server, age) in [("a", 10), ("b", 30), ("c", 20)] {
                fs::create_dir(folder.path().join(server)).unwrap();
                let segment = fs::File::create(folder.path().join(server).join("000001.v1.jsonl")).unwrap();
                segment.set_len(100).unwrap();
                segment.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
            }
            prune(folder.path(), max_servers, max_bytes);
            assert_eq!(["a", "b", "c"].map(|server| folder.path().join(server).exists()), [true, false, true]);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_of_any_server_is_one_printable_line(
            server in prop_oneof![Just("../x".to_owned()), any::<String>()],
            text in any::<Vec<char>>(),
            times in 1..200usize,
        ) {
            let folder = TempDir::new().unwrap();
            let writer = LogWriter::new(folder.path());
            writer.write(&server, Some(7), "stderr", &String::from_iter(text).repeat(times));
            writer.flush(Instant::now() + Duration::from_secs(60));
            for only in [None, Some(server.as_str())] {
                let entries = LogReader::new(folder.path(), only).read_new(usize::MAX).unwrap();
                prop_assert_eq!(entries.len(), 1);
                let text = &entries[0].text;
                prop_assert!(text.len() <= MAX_TEXT_BYTES + 3 && !text.contains(is_unprintable) && !text.contains('\n'));
            }
        }
    }
}
