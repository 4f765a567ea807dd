//! Forwards the library's own copy of `tracing` to the host's.

use std::fmt::{self, Write};
use std::sync::OnceLock;

use tracing::field::{Field, Visit};
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber, span};

use crate::raw;

static LOGGER: OnceLock<raw::LoggerRef> = OnceLock::new();

/// From now on, no log, error or status shows `secret`. For secrets that the plugin learns while it runs.
pub fn conceal(secret: &str) {
    if let Some(logger) = LOGGER.get() {
        logger.conceal(secret.into());
    }
}

/// Masks every known secret. The host does so with all that it shows; call this before shortening a text, as half a
/// secret is no longer recognised.
pub fn redact(text: &str) -> String {
    LOGGER.get().map_or_else(|| text.to_owned(), |logger| logger.redact(text.into()).into())
}

/// A line for the log that a host may keep of each row, apart from its own. `cordis-mcp logs` shows these.
#[derive(Debug, Clone, Copy)]
pub struct RowLogLine<'a> {
    /// The row's label.
    pub row: &'a str,
    /// The process that the line is about.
    pub pid: Option<u32>,
    /// Where that process has written the text, such as `stderr`. `None` for the plugin's own account of an event.
    pub stream: Option<&'a str>,
    /// The host masks its secrets.
    pub text: &'a str,
}

impl RowLogLine<'_> {
    /// Hands the line to the host. It never waits.
    pub fn write(self) {
        if let Some(logger) = LOGGER.get() {
            let stream = self.stream.unwrap_or_default();
            logger.log_for_row(self.row.into(), self.pid.unwrap_or(0), stream.into(), self.text.into());
        }
    }
}

pub(crate) fn install(logger: raw::LoggerRef, own_crate: &'static str) {
    let logger = LOGGER.get_or_init(|| logger);
    let _ = tracing::subscriber::set_global_default(Forwarder { logger, own_crate });
    // The default hook would write to standard error, past the host's masking.
    std::panic::set_hook(Box::new(|panic| logger.log(1, format!("a plugin {panic}").as_str().into())));
}

struct Forwarder {
    logger: &'static raw::LoggerRef,
    own_crate: &'static str,
}

fn rank(metadata: &Metadata<'_>) -> u8 {
    match *metadata.level() {
        Level::ERROR => 1,
        Level::WARN => 2,
        Level::INFO => 3,
        Level::DEBUG => 4,
        Level::TRACE => 5,
    }
}

impl Subscriber for Forwarder {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        // Dependencies do not know what is secret: some log whole tokens.
        let own = metadata.module_path().is_some_and(|path| path.split("::").next() == Some(self.own_crate));
        if own && metadata.is_event() { Interest::sometimes() } else { Interest::never() }
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        self.logger.enabled(rank(metadata))
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = Line::default();
        event.record(&mut line);
        self.logger.log(rank(event.metadata()), (line.message + &line.fields).as_str().into());
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}

#[derive(Default)]
struct Line {
    message: String,
    fields: String,
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _ = match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name => write!(self.fields, " {name}={value:?}"),
        };
    }
}
