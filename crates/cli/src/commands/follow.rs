//! What `calls` and `logs` share: printing the end of a growing list, and then what is added to it.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::Context;
use clap::Args;

use crate::exit::Exit;
use crate::terminal;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How many of the earlier entries a terminal gets, unless `--lines` says otherwise.
const LINES_AT_A_TERMINAL: usize = 200;

#[derive(Args, Clone, Copy)]
#[group(skip)]
pub struct Options {
    /// Stay up, and print each new entry
    #[arg(short, long)]
    follow: bool,
    /// Begin with the last N entries [default: 200 at a terminal, otherwise all]
    #[arg(short = 'n', long, value_name = "N")]
    lines: Option<usize>,
}

/// A list that grows.
pub trait Listing {
    type Entry;

    /// The entries that have not been read yet. All but the last `wanted` may be left out.
    fn read_new(&mut self, wanted: usize) -> anyhow::Result<Vec<Self::Entry>>;

    /// Whole lines. `entries` is not empty.
    fn show(&mut self, entries: &[Self::Entry]) -> String;

    /// What to tell a person who gets no entry.
    fn explain_empty(&self) -> String;
}

pub async fn print(mut listing: impl Listing, Options { follow, lines }: Options) -> anyhow::Result<Exit> {
    let is_terminal = io::stdout().is_terminal();
    let limit = lines.unwrap_or(if is_terminal { LINES_AT_A_TERMINAL } else { usize::MAX });
    // One more shows whether any are left out.
    let mut entries = listing.read_new(limit.saturating_add(1))?;
    let left_out = entries.len().saturating_sub(limit);
    if entries.is_empty() && is_terminal {
        terminal::write_stderr(&format!("{}\n", listing.explain_empty()));
    } else if left_out > 0 && lines.is_none() {
        terminal::write_stderr("(earlier entries are left out; -n N shows the last N)\n");
    }
    entries.drain(..left_out);
    loop {
        if !entries.is_empty() {
            let text = listing.show(&entries);
            // A slow reader must not keep a signal from ending the command.
            match tokio::task::spawn_blocking(move || terminal::write_stdout(text)).await? {
                // The reader has seen enough, as `head` does.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(Exit::Done),
                printed => printed.context("cannot write the result")?,
            }
        }
        if !follow {
            return Ok(Exit::Done);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        entries = listing.read_new(usize::MAX)?;
    }
}
