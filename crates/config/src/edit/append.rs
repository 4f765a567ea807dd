//! Adds rows to the text of a config, and leaves all that is there as it was typed.

use std::path::Path;

use granit_parser::{Event, Marker, Parser, StructureStyle};

use super::splice::newline_of;
use crate::emit::{to_flow, to_yaml};
use crate::error::ConfigError;
use crate::file::{MAX_FILE_BYTES, rows_of};
use crate::location::Location;
use crate::node::{Node, Value};
use crate::yaml::parse;

/// Whether a config's name says that other programs read it as JSON.
pub fn is_json(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "json")
}

/// The text of `file` with more rows at the end of its list, in the file's own style and line endings. The result has
/// been parsed, and holds the old rows and the new ones.
///
/// ```
/// use cordis_config::{append_rows, parse};
///
/// let file = "cordis.yml".as_ref();
/// let text = append_rows("  - id: a # mine", file, &[parse("id: b", file)?])?;
/// assert_eq!(text, "  - id: a # mine\n  - id: b\n");
/// # Ok::<(), cordis_config::ConfigError>(())
/// ```
pub fn append_rows(text: &str, file: &Path, rows: &[Node]) -> Result<String, ConfigError> {
    let expected = [&rows_of(parse(text, file)?)?, rows].concat();
    let newline = newline_of(text);
    let editor = Editor { text, newline, rows };
    let appended = match Shape::of(text) {
        // In YAML, an empty `[]` gives way to a block list.
        Some(Shape::Flow { open, last_item: None, close })
            if !is_json(file) && text[open + 1..close].trim().is_empty() =>
        {
            let rest = [text[..open].trim_end_matches(' '), &text[close + 1..]].concat();
            Editor { text: &rest, ..editor }.block(rest.len(), 0)
        }
        Some(Shape::Flow { last_item, close, .. }) => editor.flow(last_item, close),
        Some(Shape::Block { indent, end }) => editor.block(end, indent),
        None if is_json(file) => {
            let empty = format!("{text}[]{newline}");
            Editor { text: &empty, ..editor }.flow(None, text.len() + 1)
        }
        None => editor.block(text.len(), 0),
    };
    let refuse = |why: &str| Err(ConfigError::new(&Location::of_file(file), why));
    if appended.len() as u64 > MAX_FILE_BYTES {
        return refuse(&format!("it would be larger than {} MiB", MAX_FILE_BYTES >> 20));
    }
    if parse(&appended, file).and_then(rows_of).is_ok_and(|found| found == expected) {
        return Ok(appended);
    }
    refuse("rows cannot be added to the end of this file without changing what it says; add them by hand")
}

/// How the list of rows is written. Places are byte offsets.
enum Shape {
    /// `end` is where its document ends.
    Block { indent: usize, end: usize },
    /// The two brackets, and the end of the last row.
    Flow { open: usize, last_item: Option<usize>, close: usize },
}

impl Shape {
    /// `None` if the text has no list.
    fn of(text: &str) -> Option<Self> {
        let offset = |marker: Marker| marker.byte_offset();
        let mut parser = Parser::new_from_str(text);
        let mut events = std::iter::from_fn(|| parser.next_event()?.ok());
        let (style, start) = events.find_map(|(event, span)| match event {
            Event::SequenceStart { style, .. } => Some((style, span.start)),
            _ => None,
        })?;
        let mut depth = 1;
        let mut last_item = None;
        let end = loop {
            let (event, span) = events.next()?;
            match event {
                Event::SequenceStart { .. } | Event::MappingStart { .. } => depth += 1,
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => depth -= 1,
                _ => {}
            }
            if depth == 0 {
                break offset(span.start)?;
            }
            last_item = offset(span.end);
        };
        if style != StructureStyle::Flow {
            return Some(Self::Block { indent: start.col(), end: document_end(text, offset(start)?) });
        }
        let open = offset(start)?;
        let has_brackets = text.get(open..=end).is_some_and(|list| list.starts_with('[') && list.ends_with(']'));
        has_brackets.then_some(Self::Flow { open, last_item: last_item.map(|item| item.min(end)), close: end })
    }
}

/// The first line after `start` that ends the document, or else the end of the text.
fn document_end(text: &str, start: usize) -> usize {
    let is_marker = |line: &str| {
        let rest = line.strip_prefix("...").or(line.strip_prefix("---"));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '\r', '\n']))
    };
    let mut lines = text.match_indices(['\r', '\n']).map(|(at, _)| at + 1);
    lines.find(|line| *line > start && is_marker(&text[*line..])).unwrap_or(text.len())
}

#[derive(Clone, Copy)]
struct Editor<'a> {
    text: &'a str,
    newline: &'a str,
    rows: &'a [Node],
}

impl Editor<'_> {
    /// `text` with each line indented, and ended as the file ends its lines.
    fn lines(&self, text: &str, indent: usize) -> String {
        text.lines().flat_map(|line| [&" ".repeat(indent), line, self.newline].map(String::from)).collect()
    }

    /// The text with the rows inserted at `end`, as items of a block list.
    fn block(&self, end: usize, indent: usize) -> String {
        let (before, after) = self.text.split_at(end);
        let line_end = if before.is_empty() || before.ends_with(['\r', '\n']) { "" } else { self.newline };
        [before, line_end, &self.lines(&to_yaml(&Value::List(self.rows.into()).into()), indent), after].concat()
    }

    /// The text with the rows inserted before the closing bracket, which is at `close`.
    fn flow(&self, last_item: Option<usize>, close: usize) -> String {
        let (items, gap) = self.text[..close].split_at(last_item.unwrap_or(close));
        let has_comma = gap.split(['\r', '\n']).any(|line| line.trim_start().starts_with(','));
        let comma = if last_item.is_none() || has_comma { "" } else { "," };
        let rows = self.lines(&self.rows.iter().map(to_flow).collect::<Vec<_>>().join(",\n"), 2);
        let before = [items, comma, gap].concat();
        [before.trim_end_matches([' ', '\t', '\r', '\n']), self.newline, &rows, &self.text[close..]].concat()
    }
}
