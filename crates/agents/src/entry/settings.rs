//! What local and remote servers have in common: whether they run, their time limits, and their filters.

use super::reader::Reader;
use crate::client::Unit;
use crate::error::ServerError;
use crate::server::DEFAULT_TIMEOUT_MS;

pub fn read(reader: &mut Reader) -> Result<(), ServerError> {
    let Reader { fields, server, .. } = reader;
    server.disabled |= fields.flag("disabled")? == Some(true);
    server.disabled |= fields.flag("enabled")? == Some(false);
    server.required = fields.flag("required")? == Some(true);
    server.include_tools = fields.list("includeTools")?.or(fields.list("enabled_tools")?);
    for key in ["excludeTools", "disabled_tools", "disabledTools"] {
        server.exclude_tools.extend(fields.list(key)?.unwrap_or_default());
    }
    timeouts(reader)
}

fn timeouts(reader: &mut Reader) -> Result<(), ServerError> {
    let rules = reader.client.timeouts();
    let call = millis(reader, "tool_timeout_sec", Unit::Seconds)?.or(millis(reader, "timeout", rules.unit)?);
    let startup = millis(reader, "startup_timeout_sec", Unit::Seconds)?;
    let startup = startup.or(millis(reader, "startup_timeout_ms", Unit::Milliseconds)?);
    let call = call.or(rules.default_call_ms);
    reader.server.call_timeout_ms = call;
    reader.server.startup_timeout_ms = startup.or(call.filter(|call| rules.covers_start && *call > DEFAULT_TIMEOUT_MS));
    Ok(())
}

fn millis(reader: &mut Reader, key: &str, unit: Unit) -> Result<Option<u64>, ServerError> {
    let Some(count) = reader.fields.number(key)? else { return Ok(None) };
    let millis = if unit == Unit::Seconds { count * 1000.0 } else { count };
    // Some clients count `timeout` in seconds, and their entries get copied to those that do not.
    if millis <= 0.0 || (key == "timeout" && millis < 1000.0) {
        reader.note(format!("not carried over: {key}, as no call would finish in {millis} ms"));
        return Ok(None);
    }
    Ok(Some((millis.round() as u64).max(1)))
}
