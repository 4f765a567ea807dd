//! The process's log: lines for standard error, and the servers' logs on disk. Neither shows secrets or control
//! characters, whichever crate a line comes from.

use std::fmt::{self, Write as _};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use cordis_host::ROW_LOG_TARGET;
use cordis_host::text::{printable, redact, safe_line};
use cordis_record::{BatchQueue, LogWriter};
use parking_lot::Mutex;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::layer::{Context, SubscriberExt};

use crate::{paths, terminal};

/// The prefixes of the targets that `--verbose` applies to.
const OWN_TARGETS: [&str; 2] = ["cordis_", "plugin"];
const MAX_QUEUED_LINES: usize = 4096;
/// How long the exit waits for a standard error that nobody reads.
const STDERR_FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

/// Set for a command that stays up. Its parent may never read the log, and that must not stop the calls.
static STDERR_QUEUE: OnceLock<BatchQueue<String>> = OnceLock::new();
static IS_MUTED: AtomicBool = AtomicBool::new(false);
static SERVER_LOGS: OnceLock<LogWriter> = OnceLock::new();

/// Keeps [`report_error`] from repeating what was just logged.
static LAST_LOGGED: Mutex<String> = Mutex::new(String::new());

/// Sets up the log of a command that has a standard error.
pub fn install(verbosity: u8, stays_up: bool) {
    if stays_up {
        let write = |lines: &[String], _| lines.iter().for_each(|line| terminal::write_stderr(line));
        let _ = STDERR_QUEUE.set(BatchQueue::new(MAX_QUEUED_LINES, Duration::ZERO, write));
    }
    let level = match verbosity {
        0 if stays_up => LevelFilter::INFO,
        0 => LevelFilter::WARN,
        1 => LevelFilter::DEBUG,
        _ => LevelFilter::TRACE,
    };
    let by_flags = own_targets(level);
    let by_variable =
        std::env::var("RUST_LOG").ok().filter(|text| !text.is_empty()).and_then(|text| text.parse::<Targets>().ok());
    let filter = match by_variable {
        Some(asked) if asked.default_level().is_some() => asked,
        // A RUST_LOG that is meant for another program must not silence our errors.
        Some(asked) => by_flags.with_targets(asked),
        None => by_flags,
    };
    subscribe(filter, paths::state().ok(), |level, message| {
        if !IS_MUTED.load(Ordering::Relaxed) {
            write_to_stderr(level, &message);
            *LAST_LOGGED.lock() = message;
        }
    });
}

/// Keeps the log off standard error until the result is dropped. The servers' logs are still written.
pub fn mute() -> impl Drop {
    struct Muted;
    impl Drop for Muted {
        fn drop(&mut self) {
            IS_MUTED.store(false, Ordering::Relaxed);
        }
    }
    IS_MUTED.store(true, Ordering::Relaxed);
    Muted
}

/// Sets up the log of a background host. That has no terminal, so `send` takes the lines, to pass them to its clients.
pub fn install_in_background(state_folder: Option<PathBuf>, send: impl Fn(String) + Send + Sync + 'static) {
    subscribe(own_targets(LevelFilter::DEBUG), state_folder, move |_, message| send(message));
}

fn own_targets(level: LevelFilter) -> Targets {
    Targets::new().with_targets(OWN_TARGETS.map(|target| (target, level)))
}

fn subscribe(filter: Targets, state_folder: Option<PathBuf>, show: impl Fn(Level, String) + Send + Sync + 'static) {
    if let Some(folder) = state_folder {
        let _ = SERVER_LOGS.set(LogWriter::new(&folder));
    }
    let filter = filter.with_target(ROW_LOG_TARGET, LevelFilter::TRACE);
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(filter).with(Router(show)));
}

/// Waits for what is still queued, before the process exits. The disk gets until `deadline`.
pub fn flush(deadline: Instant) {
    if let Some(logs) = SERVER_LOGS.get() {
        logs.flush(deadline);
    }
    if let Some(queue) = STDERR_QUEUE.get() {
        queue.flush(Instant::now() + STDERR_FLUSH_TIMEOUT);
    }
}

/// Says why a command or a turn has failed, whatever the log level, unless the log has just said it.
pub fn report_error(error: &dyn fmt::Display) {
    let message = printable(&redact(&format!("{error:#}"))).into_owned();
    if std::mem::take(&mut *LAST_LOGGED.lock()) != message {
        write_to_stderr(Level::ERROR, &message);
    }
}

fn write_to_stderr(level: Level, message: &str) {
    let label = match level {
        Level::ERROR => console::style("error").red(),
        Level::WARN => console::style("warning").yellow(),
        Level::INFO => console::style("info").green(),
        Level::DEBUG | Level::TRACE => console::style("debug").dim(),
    };
    let line = format!("{}: {message}\n", label.bold().for_stderr());
    match STDERR_QUEUE.get() {
        Some(queue) => queue.push(format!("{} {line}", timestamp())),
        None => terminal::write_stderr(&line),
    }
}

/// Now, in RFC 3339, in UTC.
fn timestamp() -> String {
    let mut time = String::new();
    let _ = SystemTime.format_time(&mut Writer::new(&mut time));
    time
}

/// Sends the lines of servers' logs to the disk, and all other events to its function.
struct Router<F>(F);

impl<S: Subscriber, F: Fn(Level, String) + 'static> Layer<S> for Router<F> {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if event.metadata().target() != ROW_LOG_TARGET {
            self.0(*event.metadata().level(), line_of(event));
        } else if let Some(logs) = SERVER_LOGS.get() {
            let mut line = ServerLine::default();
            event.record(&mut line);
            logs.write(&line.row, line.pid, &line.stream, &line.text);
        }
    }
}

/// The message and the fields of an event, without secrets or control characters.
fn line_of(event: &Event<'_>) -> String {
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

/// The fields of an event whose target is [`ROW_LOG_TARGET`].
#[derive(Default)]
struct ServerLine {
    row: String,
    pid: Option<u32>,
    stream: String,
    text: String,
}

impl Visit for ServerLine {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "row" => self.row = value.into(),
            "stream" => self.stream = value.into(),
            _ => self.text = value.into(),
        }
    }

    fn record_u64(&mut self, _: &Field, pid: u64) {
        self.pid = pid.try_into().ok();
    }

    fn record_debug(&mut self, _: &Field, _: &dyn fmt::Debug) {}
}
