//! Writes quantities for a person, with about three digits.

use std::time::Duration;

pub fn duration(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds @ ..0.00995 => format!("{:.1} ms", seconds * 1e3),
        seconds @ ..0.9995 => format!("{:.0} ms", seconds * 1e3),
        seconds @ ..99.95 => format!("{seconds:.1} s"),
        seconds => format!("{:.1} min", seconds / 60.0),
    }
}

pub fn bytes(bytes: u64) -> String {
    match bytes as f64 {
        ..1e3 => format!("{bytes} B"),
        bytes @ ..999.95e3 => format!("{:.1} kB", bytes / 1e3),
        bytes @ ..999.95e6 => format!("{:.1} MB", bytes / 1e6),
        bytes => format!("{:.1} GB", bytes / 1e9),
    }
}

/// Exact, with commas between the thousands.
pub fn count(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}
