//! The stored form of a call.
//!
//! A line is a JSON array of the fields of [`CallEntry`], in their order. That is a third of the size of an object, which
//! makes it cheaper to write and lets the same disk space hold more calls.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};

use cordis_host::text::safe_line;
use serde::{Deserialize, Serialize};

use crate::rolling::{Format, Reader, RollingFile};
use crate::time::Timestamp;

const FORMAT: Format = Format { suffix: ".v1.jsonl", segment_bytes: 1 << 20, segments: 8 };
pub const MAX_NAME_BYTES: usize = 200;

/// How a call has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// With a result.
    Ok,
    /// With an error, or with a result that reports one.
    Error,
    /// No answer came in time.
    Timeout,
    /// Its client gave it up, or its host ended.
    Cancelled,
    /// It was not sent to the server.
    Refused,
}

impl Outcome {
    pub(crate) const ALL: [Self; 5] = [Self::Ok, Self::Error, Self::Timeout, Self::Cancelled, Self::Refused];

    /// As it is written in the record.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Error => "error",
            Self::Timeout => "timeout",
            Self::Cancelled => "cancelled",
            Self::Refused => "refused",
        }
    }

    /// A cancellation is the client's choice, so it is no failure.
    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Ok | Self::Cancelled)
    }
}

/// One call in the record.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct CallEntry<'a> {
    /// When it began.
    pub time: Timestamp,
    /// How long it took, in microseconds.
    pub duration_us: u64,
    /// The size of its result as JSON; 0 without one.
    pub result_bytes: u64,
    /// How it ended.
    pub outcome: Outcome,
    /// The row's label, or else its id.
    #[serde(borrow)]
    pub server: Cow<'a, str>,
    /// The server's own name for the tool.
    #[serde(borrow)]
    pub tool: Cow<'a, str>,
    /// The name that the client has given itself; empty without one.
    #[serde(borrow)]
    pub client: Cow<'a, str>,
    /// The name of the client's token; empty without one.
    #[serde(borrow)]
    pub token: Cow<'a, str>,
}

impl<'a> CallEntry<'a> {
    /// Reads a line of the record. `None` if it is damaged.
    pub fn parse(line: &'a str) -> Option<Self> {
        serde_json::from_str(line).ok()
    }

    /// The same, independent of the line that it was read from.
    pub fn into_owned(self) -> CallEntry<'static> {
        let own = |name: Cow<'_, str>| Cow::Owned(name.into_owned());
        let Self { time, duration_us, result_bytes, outcome, server, tool, client, token } = self;
        CallEntry {
            time,
            duration_us,
            result_bytes,
            outcome,
            server: own(server),
            tool: own(tool),
            client: own(client),
            token: own(token),
        }
    }
}

/// The end of a line, from its names on. Calls in a row often have the same names, so this is made once for them all.
pub struct EncodedNames(String);

impl EncodedNames {
    /// Takes the server, the tool, the client and the token.
    pub fn new(names: [&str; 4]) -> Self {
        let array = serde_json::Value::from_iter(names.map(safe_name)).to_string();
        Self(format!(",{}\n", &array[1..]))
    }

    /// Appends a whole line that has these names.
    pub fn write_line(&self, time: Timestamp, duration_us: u64, bytes: u64, outcome: Outcome, out: &mut Vec<u8>) {
        serde_json::to_writer(&mut *out, &(time, duration_us, bytes, outcome)).expect("writing to memory cannot fail");
        let closing_bracket = out.len() - 1;
        out.truncate(closing_bracket);
        out.extend_from_slice(self.0.as_bytes());
    }
}

/// A name without secrets or control characters, and of a bounded length.
pub fn safe_name(name: &str) -> String {
    let mut name = safe_line(name);
    name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
    name
}

pub fn rolling_file(state_folder: &Path) -> RollingFile {
    RollingFile::new(CallReader::folder(state_folder), FORMAT)
}

/// Reads the call record, and then what is added to it.
pub struct CallReader(Reader);

impl CallReader {
    /// For the record in this state folder.
    pub fn new(state_folder: &Path) -> Self {
        Self(Reader::new(rolling_file(state_folder)))
    }

    /// Where the record of this state folder lies.
    pub fn folder(state_folder: &Path) -> PathBuf {
        state_folder.join("calls")
    }

    /// Passes each call that has not been read yet to `take`, in the order in which they were recorded. Damaged lines
    /// are skipped.
    pub fn read_new(&mut self, mut take: impl FnMut(CallEntry<'_>)) -> io::Result<()> {
        self.0.read_new(|line| {
            if let Some(entry) = CallEntry::parse(line) {
                take(entry);
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_line_reads_back_and_no_part_of_it_does(
            names in any::<[Vec<char>; 4]>(),
            duration_us in any::<u64>(),
            bytes in any::<u64>(),
            outcome in prop::sample::select(&Outcome::ALL[..]),
        ) {
            let names = names.map(String::from_iter);
            let time = Timestamp::now();
            let mut line = Vec::new();
            EncodedNames::new(names.each_ref().map(String::as_str)).write_line(time, duration_us, bytes, outcome, &mut line);
            let line = str::from_utf8(&line).unwrap().strip_suffix('\n').unwrap();
            prop_assert!(!line.contains('\n'));

            let entry = CallEntry::parse(line).unwrap();
            prop_assert_eq!((entry.time, entry.duration_us, entry.result_bytes), (time, duration_us, bytes));
            prop_assert_eq!(entry.outcome.as_str(), outcome.as_str());
            prop_assert_eq!([entry.server, entry.tool, entry.client, entry.token], names.map(|name| safe_name(&name)));
            prop_assert!(line.char_indices().all(|(end, _)| CallEntry::parse(&line[..end]).is_none()));
        }
    }
}
