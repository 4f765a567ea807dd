//! A failure is an error message, and servers quote their keys in those.

use std::borrow::Cow;

use cordis_secrets::text::redact;
use mcp_wire::json;

/// The JSON with every known secret masked in each of its strings and numbers.
pub fn secrets_in(json: &str) -> Cow<'_, str> {
    json::map_strings_and_numbers(json, |text| Some(redact(text)).filter(|masked| masked != text).map(Cow::into_owned))
}
