//! The record, one call a line.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use console::style;
use cordis_record::{CallEntry, CallReader, Outcome};
use serde::Serialize;

use super::columns::Column::{Left, Right};
use super::columns::{Columns, name};
use super::units;
use crate::commands::follow::Listing;
use crate::terminal;

pub fn cannot_read(state_folder: &Path) -> String {
    format!("cannot read the call record in {}", CallReader::folder(state_folder).display())
}

pub struct CallList {
    reader: CallReader,
    state_folder: PathBuf,
    is_json: bool,
    columns: Columns<7>,
}

impl CallList {
    pub fn new(state_folder: &Path, is_json: bool) -> Self {
        let columns = Columns::new([
            Left("TIME"),
            Left("CLIENT"),
            Left("SERVER"),
            Left("TOOL"),
            Left("OUTCOME"),
            Right("DURATION"),
            Right("RETURNED"),
        ]);
        Self { reader: CallReader::new(state_folder), state_folder: state_folder.into(), is_json, columns }
    }
}

impl Listing for CallList {
    type Entry = CallEntry<'static>;

    fn read_new(&mut self, _wanted: usize) -> anyhow::Result<Vec<Self::Entry>> {
        let mut calls = Vec::new();
        self.reader.read_new(|call| calls.push(call.into_owned())).with_context(|| cannot_read(&self.state_folder))?;
        Ok(calls)
    }

    fn show(&mut self, calls: &[Self::Entry]) -> String {
        if self.is_json {
            terminal::json_for_stdout(calls.iter().map(json_of).collect::<Vec<_>>().join("\n"))
        } else {
            self.columns.lay_out(&calls.iter().map(cells_of).collect::<Vec<_>>())
        }
    }

    fn explain_empty(&self) -> String {
        "no call has been recorded yet; `serve`, `call` and `chat` record theirs".into()
    }
}

fn cells_of(call: &CallEntry<'_>) -> [String; 7] {
    let client = match &*call.token {
        "" => name(&call.client).into(),
        token => format!("{} (token {})", name(&call.client), name(token)),
    };
    let outcome = match call.outcome {
        Outcome::Ok => style(call.outcome.as_str()),
        Outcome::Cancelled => style(call.outcome.as_str()).yellow(),
        Outcome::Error | Outcome::Timeout | Outcome::Refused => style(call.outcome.as_str()).red(),
    };
    [
        call.time.to_string(),
        client,
        name(&call.server).into(),
        name(&call.tool).into(),
        outcome.to_string(),
        units::duration(Duration::from_micros(call.duration_us)),
        if call.result_bytes == 0 { "-".into() } else { units::bytes(call.result_bytes) },
    ]
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct JsonCall<'a> {
    time: String,
    client: Option<&'a str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    token: &'a str,
    server: &'a str,
    tool: &'a str,
    duration_ms: f64,
    outcome: Outcome,
    result_bytes: u64,
}

fn json_of(call: &CallEntry<'_>) -> String {
    let call = JsonCall {
        time: call.time.to_string(),
        client: Some(&*call.client).filter(|client| !client.is_empty()),
        token: &call.token,
        server: &call.server,
        tool: &call.tool,
        duration_ms: call.duration_us as f64 / 1e3,
        outcome: call.outcome,
        result_bytes: call.result_bytes,
    };
    serde_json::to_string(&call).expect("it holds only text and numbers")
}
