//! A prompt with line editing and a history, which is kept in memory only.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cordis_os::terminal::Settings;
use parking_lot::Mutex;
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};

const BRACKETED_PASTE_OFF: &[u8] = b"\x1b[?2004l";

static IS_IN_PROMPT_LINE: AtomicBool = AtomicBool::new(false);

/// Moves below a prompt that is waiting, so that a log line does not run on from what has been typed.
pub(super) fn leave_prompt_line() {
    if IS_IN_PROMPT_LINE.swap(false, Relaxed) {
        let _ = io::stderr().write_all(b"\n");
    }
}

pub enum Typed {
    Line(String),
    /// Ctrl-C.
    Interrupt,
    /// Ctrl-D.
    End,
}

pub struct Editor {
    /// Locked by the thread that waits for a line.
    editor: Arc<Mutex<DefaultEditor>>,
    /// The terminal's settings before the editor changed them.
    settings: Option<Settings>,
}

impl Editor {
    pub fn new() -> Result<Self, ReadlineError> {
        // The prompt and its echo stay out of a redirected standard output.
        let behavior = if io::stdout().is_terminal() { Behavior::Stdio } else { Behavior::PreferTerm };
        let editor = DefaultEditor::with_config(Config::builder().behavior(behavior).auto_add_history(true).build())?;
        Ok(Self { editor: Arc::new(Mutex::new(editor)), settings: Settings::current() })
    }

    /// The wait cannot be cancelled, so drop this future only to end the process.
    pub async fn read(&mut self, prompt: &'static str) -> Result<Typed, ReadlineError> {
        let editor = Arc::clone(&self.editor);
        IS_IN_PROMPT_LINE.store(true, Relaxed);
        let typed = tokio::task::spawn_blocking(move || editor.lock().readline(prompt)).await;
        IS_IN_PROMPT_LINE.store(false, Relaxed);
        match typed.map_err(io::Error::from)? {
            Ok(line) => Ok(Typed::Line(line)),
            Err(ReadlineError::Interrupted) => Ok(Typed::Interrupt),
            Err(ReadlineError::Eof) => Ok(Typed::End),
            Err(error) => Err(error),
        }
    }
}

/// A process that is told to end at the prompt must not leave the terminal in raw mode.
impl Drop for Editor {
    fn drop(&mut self) {
        if self.editor.is_locked() {
            if let Some(settings) = &self.settings {
                settings.restore();
            }
            let _ = io::stderr().write_all(BRACKETED_PASTE_OFF);
            leave_prompt_line();
        }
    }
}
