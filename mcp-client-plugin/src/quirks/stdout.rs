//! Servers that write more than messages to standard output.

use mcp_wire::Message;

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;

/// Whether a line is worth parsing. All others are skipped as the server's log, whatever they quote.
///
/// Needed by mcp-mermaid, the NuGet server and many others that log to standard output.
pub fn may_be_message(line: &[u8]) -> bool {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    matches!(line.trim_ascii_start().first(), Some(b'{' | b'['))
}

/// Whether a line that parses as a message is really a structured log, which can have an `id` and a `result` too.
///
/// Needed by servers that print JSON of their own to standard output, as the Azure MCP Server did.
pub fn is_structured_log(message: &Message) -> bool {
    !message.names_its_protocol() || message.has_log_level()
}

/// Removes commands to the terminal (`ESC ] ... BEL`) from the start of a line. They end without a line feed, so the
/// next message shares their line. Colours are not removed, because a coloured line is a log.
///
/// Needed by any server that is started through a shell with iTerm2's shell integration.
pub fn strip_terminal_commands(line: &mut Vec<u8>) {
    let mut start = 0;
    while line[start..].starts_with(&[ESCAPE, b']']) {
        let Some(end) = line[start..].iter().position(|byte| *byte == BELL) else { break };
        start += end + 1;
    }
    line.drain(..start);
}
