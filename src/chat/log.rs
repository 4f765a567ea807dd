//! The files of a chat: each session's log, and the whole of results that were cut. Only the user can read them.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cordis_mcp::text::redact;
use cordis_os::folders::create_private;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::unblocked;
use crate::logging::timestamp;

/// A shorter run of base64's characters may be a name, a path or a digest.
const SHORTEST_PAYLOAD: usize = 256;
/// Of Ruby, PEM, and MIME.
const LINE_WIDTHS: [usize; 3] = [60, 64, 76];

#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}; make room there, or set XDG_STATE_HOME to another folder", path.display())]
pub struct LogError {
    path: PathBuf,
    cause: io::Error,
}

/// A JSON Lines file that only grows.
#[derive(Clone)]
pub struct Log(Arc<(PathBuf, File)>);

impl Log {
    pub async fn create(folder: PathBuf) -> Result<Self, LogError> {
        let name =
            format!("{}-{:08x}.jsonl", timestamp().replace(['-', ':'], ""), getrandom::u32().unwrap_or_default());
        let path = folder.join(name);
        tracing::info!("this session's log is {}", path.display());
        unblocked(move || {
            let create = |()| File::options().append(true).create_new(true).mode(0o600).open(&path);
            match create_private(&folder).and_then(create) {
                Ok(file) => Ok(Self(Arc::new((path, file)))),
                Err(cause) => Err(LogError { path, cause }),
            }
        })
        .await
    }

    /// One write for each line, so a kill can tear only the last. After a failed write the file is as it was.
    pub async fn append(&self, mut record: Value) -> Result<(), LogError> {
        let log = self.clone();
        unblocked(move || {
            let (path, file) = &*log.0;
            scrub(&mut record);
            record["time"] = timestamp().into();
            let write = |mut file: &File| {
                let length = file.metadata()?.len();
                file.write_all(format!("{record}\n").as_bytes()).inspect_err(|_| _ = file.set_len(length))
            };
            write(file).map_err(|cause| LogError { path: path.clone(), cause })
        })
        .await
    }
}

/// Puts `text` into a file named after its SHA-256, which appears whole or not at all. Blocks.
pub fn keep(folder: &Path, text: &str) -> Result<PathBuf, LogError> {
    let path = folder.join(hex::encode(Sha256::digest(text))).with_extension("txt");
    let write = |()| {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_data()?;
        Ok(file.persist(&path)?)
    };
    match create_private(folder).and_then(write) {
        Ok(_) => Ok(path),
        Err(cause) => Err(LogError { path, cause }),
    }
}

/// Takes the secrets and the binary payloads out of each text.
fn scrub(value: &mut Value) {
    match value {
        Value::String(text) => *text = without_payloads(&redact(text)),
        Value::Array(items) => items.iter_mut().for_each(scrub),
        Value::Object(members) => {
            members.iter_mut().filter(|(name, _)| *name != "type").for_each(|(_, value)| scrub(value))
        }
        _ => {}
    }
}

/// Images never get this far, but a tool or a model may put base64 into plain text.
fn without_payloads(mut rest: &str) -> String {
    let mut kept = String::with_capacity(rest.len());
    while let Some(first) = rest.chars().next() {
        let (run, after) = rest.split_at(length_of_run(rest).max(first.len_utf8()));
        // By its first line, as a list of digests has lines of one length too.
        let first_line = || run.lines().flat_map(|line| line.split("\\n")).next().unwrap_or_default();
        let is_mixed = || first_line().contains(char::is_uppercase) && first_line().contains(char::is_lowercase);
        if (run.len() >= SHORTEST_PAYLOAD && is_mixed()) || (kept.ends_with(";base64,") && is_base64(run.as_bytes()[0]))
        {
            kept += &format!("[{} encoded characters left out]", run.len());
        } else {
            kept += run;
        }
        rest = after;
    }
    kept
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=-_".contains(&byte)
}

/// How far `text` goes on as base64 does: with `\/` for a slash, and in lines of one length.
fn length_of_run(text: &str) -> usize {
    let (mut at, mut column, mut width) = (0, 0, None);
    loop {
        let rest = &text[at..];
        let line_break = ["\r\n", "\n", "\\r\\n", "\\n"].into_iter().find(|ending| rest.starts_with(ending));
        (at, column) = match (rest.as_bytes(), line_break) {
            ([byte, ..], _) if is_base64(*byte) => (at + 1, column + 1),
            ([b'\\', b'/', ..], _) => (at + 2, column + 1),
            (_, Some(ending)) if LINE_WIDTHS.contains(&column) && *width.get_or_insert(column) == column => {
                (at + ending.len(), 0)
            }
            _ => return at,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn base64_is_left_out_and_other_text_stays() {
        assert_eq!(without_payloads("é data:a/b;base64,QQ== é"), "é data:a/b;base64,[4 encoded characters left out] é");
        assert_eq!(without_payloads(&format!("\"{}\"", "QUjD".repeat(64))), "\"[256 encoded characters left out]\"");
        for encoded in ["Qu-_".repeat(64), "QUj\\/".repeat(64), format!("{}\n", "QUjD".repeat(19)).repeat(4) + "QQ=="] {
            assert_eq!(without_payloads(&encoded), format!("[{} encoded characters left out]", encoded.len()));
        }
        let plain = format!("Line one\n{} /a/Path+1=2", "ab12".repeat(100));
        assert_eq!(without_payloads(&plain), plain);
        let digests = format!("{}\n", "ab12".repeat(16)).repeat(5) + "Total";
        assert_eq!(without_payloads(&digests), digests);
    }
}
