//! Logs to standard error, without secrets or control characters, whichever crate they come from.

use std::fmt::{self, Write as _};
use std::sync::OnceLock;
use std::sync::mpsc::{Sender, SyncSender, channel, sync_channel};
use std::time::Duration;

use cordis_mcp::text::{printable, redact, safe_line};
use parking_lot::Mutex;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::layer::{Context, SubscriberExt};

use crate::terminal;

/// The prefixes of the targets that `--verbose` applies to.
pub const OWN_TARGETS: [&str; 2] = ["cordis_", "plugin"];
const MAX_QUEUED_LINES: usize = 4096;
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

/// Set for a command that stays up. Its parent may never read the log, and that must not stop the calls.
static BACKGROUND: OnceLock<SyncSender<Entry>> = OnceLock::new();

/// Keeps [`report_error`] from repeating what was just logged.
static LAST_LOGGED: Mutex<String> = Mutex::new(String::new());

enum Entry {
    Line(String),
    Flush(Sender<()>),
}

pub struct Log(());

pub fn install(verbosity: u8, stays_up: bool) -> Log {
    let level = match verbosity {
        0 if stays_up => LevelFilter::INFO,
        0 => LevelFilter::WARN,
        1 => LevelFilter::DEBUG,
        _ => LevelFilter::TRACE,
    };
    let by_flags = Targets::new().with_targets(OWN_TARGETS.map(|target| (target, level)));
    let by_variable =
        std::env::var("RUST_LOG").ok().filter(|text| !text.is_empty()).and_then(|text| text.parse::<Targets>().ok());
    let filter = match by_variable {
        Some(asked) if asked.default_level().is_some() => asked,
        // A RUST_LOG that is meant for another program must not silence our errors.
        Some(asked) => by_flags.with_targets(asked),
        None => by_flags,
    };
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(filter).with(Lines));
    if stays_up {
        let (sender, entries) = sync_channel(MAX_QUEUED_LINES);
        std::thread::spawn(move || {
            for entry in entries {
                match entry {
                    Entry::Line(line) => terminal::write_stderr(&line),
                    Entry::Flush(done) => _ = done.send(()),
                }
            }
        });
        let _ = BACKGROUND.set(sender);
    }
    Log(())
}

impl Log {
    pub fn flush(self) {
        let (done, flushed) = channel();
        if BACKGROUND.get().is_some_and(|entries| entries.try_send(Entry::Flush(done)).is_ok()) {
            let _ = flushed.recv_timeout(FLUSH_TIMEOUT);
        }
    }
}

/// Says why a command or a turn has failed, whatever the log level, unless the log has just said it.
pub fn report_error(error: &dyn fmt::Display) {
    let message = printable(&redact(&format!("{error:#}"))).into_owned();
    if std::mem::take(&mut *LAST_LOGGED.lock()) != message {
        emit(Level::ERROR, &message);
    }
}

fn emit(level: Level, message: &str) {
    let label = match level {
        Level::ERROR => console::style("error").red(),
        Level::WARN => console::style("warning").yellow(),
        Level::INFO => console::style("info").green(),
        Level::DEBUG | Level::TRACE => console::style("debug").dim(),
    };
    let line = format!("{}: {message}\n", label.bold().for_stderr());
    let Some(entries) = BACKGROUND.get() else { return terminal::write_stderr(&line) };
    let _ = entries.try_send(Entry::Line(format!("{} {line}", timestamp())));
}

/// Now, in RFC 3339, in UTC.
fn timestamp() -> String {
    let mut time = String::new();
    let _ = SystemTime.format_time(&mut Writer::new(&mut time));
    time
}

/// The message and the fields of an event, without secrets or control characters.
pub fn line_of(event: &Event<'_>) -> String {
    let mut message = String::new();
    event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
        let _ = if field.name() == "message" {
            write!(message, "{value:?}")
        } else {
            write!(message, " {field}={value:?}")
        };
    });
    safe_line(&message)
}

struct Lines;

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let message = line_of(event);
        emit(*event.metadata().level(), &message);
        *LAST_LOGGED.lock() = message;
    }
}
