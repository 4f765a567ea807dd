//! What the host lends to plugins, so that their work runs on the host's threads.

mod http;
mod pipe;
mod runtime;
mod schema;
mod timer;

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{RStr, RString};
use host_abi::raw;
use tracing::Level;

pub(crate) use self::runtime::{Lender, Tasks};
use crate::text;

/// The `tracing` target of the lines of the rows' own logs, such as what their servers write to standard error. Each is
/// an event at the level `TRACE` with the fields `row`, `pid`, `stream` (empty for an event such as a start) and `text`.
pub const ROW_LOG_TARGET: &str = "row_log";

pub(crate) fn logger() -> raw::LoggerRef {
    raw::LoggerRef::from_value(Logger, TD_Opaque)
}

struct Logger;

/// `tracing` needs each level spelled out, as it is part of a static call site.
macro_rules! at_level {
    ($level:expr, $action:ident $(, $($rest:tt)*)?) => {
        match $level {
            1 => tracing::$action!(target: "plugin", Level::ERROR $(, $($rest)*)?),
            2 => tracing::$action!(target: "plugin", Level::WARN $(, $($rest)*)?),
            3 => tracing::$action!(target: "plugin", Level::INFO $(, $($rest)*)?),
            4 => tracing::$action!(target: "plugin", Level::DEBUG $(, $($rest)*)?),
            _ => tracing::$action!(target: "plugin", Level::TRACE $(, $($rest)*)?),
        }
    };
}

impl raw::LoggerApi for Logger {
    fn enabled(&self, level: u8) -> bool {
        at_level!(level, enabled)
    }

    fn log(&self, level: u8, message: RStr<'_>) {
        // A subscriber can panic, as `eprintln!` does on a closed stream, and that must not cross the ABI.
        let _ = std::panic::catch_unwind(|| at_level!(level, event, "{}", text::safe_line(&message)));
    }

    fn log_for_row(&self, row: RStr<'_>, pid: u32, stream: RStr<'_>, text: RStr<'_>) {
        let _ = std::panic::catch_unwind(|| {
            tracing::trace!(
                target: ROW_LOG_TARGET,
                row = row.as_str(),
                pid = (pid != 0).then_some(pid),
                stream = stream.as_str(),
                text = &*text::printable(&text::redact(&text)),
            );
        });
    }

    fn conceal(&self, secret: RStr<'_>) {
        text::conceal(&secret);
    }

    fn redact(&self, text: RStr<'_>) -> RString {
        text::redact(&text).into()
    }
}
