//! Values whose format a strict client checks.

use super::shape::{Fit, Losses};
use crate::json;

/// The Python 1.x client parses each resource's URI as an absolute URL, with the same library.
pub(super) fn is_absolute_uri(value: &str) -> bool {
    json::unquote(value).is_some_and(|uri| url::Url::parse(&uri).is_ok())
}

pub(super) fn is_priority(value: &str) -> bool {
    value.parse::<f64>().is_ok_and(|priority| (0.0..=1.0).contains(&priority))
}

/// A number of bytes. The Rust client reads only digits, so `12.0` becomes `12`.
pub(super) fn fit_size(value: &str, _: &mut Losses) -> Fit {
    match value.split_once('.') {
        None if value.parse::<u64>().is_ok() => Fit::Sound,
        Some((whole, fraction)) if whole.parse::<u64>().is_ok() && fraction.bytes().all(|digit| digit == b'0') => {
            Fit::Repaired(whole.into())
        }
        _ => Fit::Unusable,
    }
}

/// The TypeScript clients require a date, a time and an offset as RFC 3339 writes them, in upper case.
pub(super) fn is_timestamp(value: &str) -> bool {
    json::unquote(value).and_then(|text| check_timestamp(&text)).is_some()
}

fn check_timestamp(text: &str) -> Option<()> {
    let (date, time) = text.split_once('T')?;
    let [year, month, day] = numbers(date, '-', [4, 2, 2])?;
    let is_leap_year = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let days = match month {
        2 => 28 + u32::from(is_leap_year),
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => return None,
    };
    let (time, offset) = match time.strip_suffix('Z') {
        Some(time) => (time, "00:00"),
        None => time.split_once(['+', '-'])?,
    };
    let (time, fraction) = time.split_once('.').unwrap_or((time, "0"));
    let [hour, minute, second] = numbers(time, ':', [2, 2, 2])?;
    let [offset_hours, offset_minutes] = numbers(offset, ':', [2, 2])?;
    let is_sound_time = hour < 24 && minute < 60 && second < 60 && is_digits(fraction);
    ((1..=days).contains(&day) && is_sound_time && offset_hours < 24 && offset_minutes < 60).then_some(())
}

/// The numbers between the separators, if they have exactly these numbers of digits.
fn numbers<const N: usize>(text: &str, separator: char, widths: [usize; N]) -> Option<[u32; N]> {
    let mut parts = text.split(separator);
    let mut numbers = [0; N];
    for (number, width) in numbers.iter_mut().zip(widths) {
        *number = parts.next().filter(|part| part.len() == width && is_digits(part))?.parse().ok()?;
    }
    parts.next().is_none().then_some(numbers)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
