//! Where prompts come from: the command line, a person at a terminal, or the lines of standard input.

use anyhow::{Context, ensure};
use cordis_os::streams::has_unread_input;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, Stdin};

use super::frontend::note;
use crate::terminal::{self, Editor, Typed};

const MAX_LINE_BYTES: usize = 16 << 20;

pub enum Input {
    /// The value of `--prompt`, until it is taken.
    One(Option<String>),
    /// All of standard input is the one prompt.
    Whole {
        is_read: bool,
    },
    Terminal(Editor),
    Lines(BufReader<Stdin>),
}

pub enum Entry {
    Prompt(String),
    New,
    Help,
    End,
    /// Ctrl-C twice in a row at the prompt.
    Interrupt,
}

impl Input {
    pub fn new(prompt: Option<String>) -> anyhow::Result<Self> {
        ensure!(prompt.as_ref().is_none_or(|prompt| !prompt.trim().is_empty()), "the prompt is empty");
        Ok(match prompt {
            Some(prompt) if prompt == "-" => Self::Whole { is_read: false },
            Some(_) => Self::One(prompt),
            None if terminal::can_ask() => Self::Terminal(Editor::new().context("cannot use the terminal")?),
            None => Self::Lines(BufReader::new(tokio::io::stdin())),
        })
    }

    pub fn is_interactive(&self) -> bool {
        matches!(self, Self::Terminal(_))
    }

    pub async fn next(&mut self) -> anyhow::Result<Entry> {
        let mut was_interrupted = false;
        loop {
            let typed = match self {
                Self::Whole { is_read: true } => return Ok(Entry::End),
                Self::Whole { is_read } => {
                    *is_read = true;
                    return read_whole().await.context("cannot read standard input").map(Entry::Prompt);
                }
                Self::One(prompt) => {
                    // This is checked only after the turn, so that a slow writer has had time to write something.
                    if prompt.is_none() && has_unread_input(std::io::stdin()) {
                        tracing::warn!("standard input was not sent; `-p -` takes all of it as the prompt");
                    }
                    return Ok(prompt.take().map_or(Entry::End, Entry::Prompt));
                }
                Self::Terminal(editor) => editor.read("> ").await.context("cannot read from the terminal")?,
                Self::Lines(stdin) => read_line(stdin).await.context("cannot read standard input")?,
            };
            let is_second_interrupt = was_interrupted;
            was_interrupted = matches!(typed, Typed::Interrupt);
            match typed {
                Typed::End => return Ok(Entry::End),
                Typed::Interrupt if is_second_interrupt => return Ok(Entry::Interrupt),
                Typed::Interrupt => note("Ctrl-C again leaves.").await,
                Typed::Line(line) => match line.trim() {
                    "" => {}
                    "/new" => return Ok(Entry::New),
                    "/help" => return Ok(Entry::Help),
                    "/exit" | "/quit" => return Ok(Entry::End),
                    _ => return Ok(Entry::Prompt(line)),
                },
            }
        }
    }
}

async fn read_whole() -> anyhow::Result<String> {
    let mut text = String::new();
    tokio::io::stdin().take(MAX_LINE_BYTES as u64 + 1).read_to_string(&mut text).await?;
    ensure!(text.len() <= MAX_LINE_BYTES, "it is longer than {} MiB", MAX_LINE_BYTES >> 20);
    ensure!(!text.trim().is_empty(), "it is empty");
    Ok(text.trim_start_matches('\u{feff}').into())
}

async fn read_line(stdin: &mut BufReader<Stdin>) -> anyhow::Result<Typed> {
    let mut line = Vec::new();
    if stdin.take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line).await? == 0 {
        return Ok(Typed::End);
    }
    ensure!(line.len() <= MAX_LINE_BYTES, "a line is longer than {} MiB", MAX_LINE_BYTES >> 20);
    let line = str::from_utf8(&line).context("a line is not UTF-8")?;
    Ok(Typed::Line(line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into()))
}
