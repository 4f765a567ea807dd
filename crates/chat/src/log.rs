//! The files of a chat: each session's log, and the whole of results that were cut. Only the user can read them.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use cordis_os::files::private_options;
use cordis_os::folders::create_private;
use cordis_secrets::text::redact;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::blocking::run_blocking;
use crate::error::LogError;

/// A shorter run of base64's characters may be a name, a path or a digest.
const SHORTEST_PAYLOAD: usize = 256;
/// The widths at which Ruby, PEM and MIME wrap base64.
const LINE_WIDTHS: [usize; 3] = [60, 64, 76];

/// The members that hold a provider's signatures and encrypted reasoning. They are base64 but no payload, and the
/// conversation could not be continued without them.
const OPAQUE_MEMBERS: [&str; 3] = ["extraContent", "signature", "data"];

/// A JSON Lines file that only grows.
#[derive(Clone)]
pub struct Log {
    path: PathBuf,
    file: Arc<File>,
}

impl Log {
    pub async fn create(folder: PathBuf) -> Result<Self, LogError> {
        let time = timestamp().replace(['-', ':'], "");
        let name = format!("{time}-{:08x}.jsonl", getrandom::u32().unwrap_or_default());
        let path = folder.join(&name);
        tracing::info!("this session's log is {}", path.display());
        match run_blocking(move || create_for_appending(&folder, &name)).await {
            Ok(file) => Ok(Self { path, file: Arc::new(file) }),
            Err(cause) => Err(LogError { path, cause }),
        }
    }

    pub async fn append(&self, mut record: Value) -> Result<(), LogError> {
        let Self { path, file } = self.clone();
        run_blocking(move || {
            scrub(&mut record, false);
            record["time"] = timestamp().into();
            append_line(&file, &record).map_err(|cause| LogError { path, cause })
        })
        .await
    }
}

/// Now, in RFC 3339, in UTC.
fn timestamp() -> String {
    humantime::format_rfc3339_micros(SystemTime::now()).to_string()
}

fn create_for_appending(folder: &Path, name: &str) -> io::Result<File> {
    create_private(folder)?;
    private_options().append(true).create_new(true).open(folder.join(name))
}

/// Each line is one write, so a kill can leave only the last line unfinished. A failed write is taken back.
fn append_line(mut file: &File, record: &Value) -> io::Result<()> {
    let length = file.metadata()?.len();
    file.write_all(format!("{record}\n").as_bytes()).inspect_err(|_| _ = file.set_len(length))
}

/// Puts `text` into a file named after its SHA-256, which appears whole or not at all. Blocks.
pub fn store_result(folder: &Path, text: &str) -> Result<PathBuf, LogError> {
    let path = folder.join(hex::encode(Sha256::digest(text))).with_extension("txt");
    let write = || -> io::Result<()> {
        create_private(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_data()?;
        file.persist(&path)?;
        Ok(())
    };
    match write() {
        Ok(()) => Ok(path),
        Err(cause) => Err(LogError { path, cause }),
    }
}

/// Takes the secrets out of each text, and the binary payloads out of each that is not opaque.
fn scrub(value: &mut Value, is_opaque: bool) {
    match value {
        Value::String(text) if is_opaque => *text = redact(text).into_owned(),
        Value::String(text) => *text = without_payloads(&redact(text)),
        Value::Array(items) => items.iter_mut().for_each(|item| scrub(item, is_opaque)),
        Value::Object(members) => {
            // A record's type must stay readable even if a secret has the same spelling.
            for (name, member) in members.iter_mut().filter(|(name, _)| *name != "type") {
                scrub(member, is_opaque || OPAQUE_MEMBERS.contains(&name.as_str()));
            }
        }
        _ => {}
    }
}

/// Images never get this far, but a tool or a model may put base64 into plain text.
fn without_payloads(mut rest: &str) -> String {
    let mut kept = String::with_capacity(rest.len());
    while let Some(first) = rest.chars().next() {
        let (run, after) = rest.split_at(length_of_run(rest).max(first.len_utf8()));
        let is_data_uri = kept.ends_with(";base64,") && is_base64(run.as_bytes()[0]);
        if is_data_uri || (run.len() >= SHORTEST_PAYLOAD && first_line_has_both_cases(run)) {
            kept += &format!("[{} encoded characters left out]", run.len());
        } else {
            kept += run;
        }
        rest = after;
    }
    kept
}

/// Tells wrapped base64 from a list of hexadecimal digests, whose lines have one length too.
fn first_line_has_both_cases(run: &str) -> bool {
    let first_line = run.lines().flat_map(|line| line.split("\\n")).next().unwrap_or_default();
    first_line.contains(char::is_uppercase) && first_line.contains(char::is_lowercase)
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=-_".contains(&byte)
}

/// The length of the base64 at the start of `text`. It may have `\/` for a slash, and be wrapped at one width.
fn length_of_run(text: &str) -> usize {
    let mut length = 0;
    let mut column = 0;
    let mut line_width = None;
    loop {
        let rest = &text[length..];
        let line_break = ["\r\n", "\n", "\\r\\n", "\\n"].into_iter().find(|ending| rest.starts_with(ending));
        if rest.bytes().next().is_some_and(is_base64) {
            length += 1;
            column += 1;
        } else if rest.starts_with("\\/") {
            length += 2;
            column += 1;
        } else if let Some(ending) = line_break
            && LINE_WIDTHS.contains(&column)
            && line_width.is_none_or(|width| width == column)
        {
            length += ending.len();
            line_width = Some(column);
            column = 0;
        } else {
            return length;
        }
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
