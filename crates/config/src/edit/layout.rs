//! Where in a file's text each value is written. All places are byte offsets.

use std::ops::Range;

use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, StructureStyle};

/// A value as it is written. An alias is not resolved, and has no parts.
pub(super) struct Layout {
    /// To the end of its last character. Its anchor and its tag may lie before this. Empty for a value that is left out.
    pub(super) range: Range<usize>,
    /// Whether it is written between brackets or braces.
    pub(super) is_flow: bool,
    /// The items of a list, or the members of a mapping.
    pub(super) parts: Vec<Part>,
    text: Option<String>,
}

pub(super) struct Part {
    /// `None` for an item of a list.
    pub(super) key: Option<Layout>,
    pub(super) value: Layout,
}

/// A step from a value to one of its parts.
#[derive(Clone)]
pub(super) enum Step {
    Item(usize),
    Key(String),
}

impl Layout {
    /// The list that the text holds. The text must have been parsed, which limits how deep it nests.
    pub(super) fn of(text: &str) -> Option<Self> {
        let mut reader = Reader { text, parser: Parser::new_from_str(text) };
        loop {
            let (event, span) = reader.next()?;
            if matches!(event, Event::SequenceStart { .. }) {
                return reader.value(&event, &span);
            }
        }
    }

    /// The index of the part that a step leads to. A member that is merged in with `<<` has none.
    pub(super) fn index_of(&self, step: &Step) -> Option<usize> {
        match step {
            Step::Item(index) => (*index < self.parts.len()).then_some(*index),
            Step::Key(name) => self.position_of(name),
        }
    }

    pub(super) fn position_of(&self, name: &str) -> Option<usize> {
        self.parts.iter().position(|part| part.key.as_ref().and_then(|key| key.text.as_deref()) == Some(name))
    }

    /// The part that `path` leads to. `None` for an empty path.
    pub(super) fn part_at(&self, path: &[Step]) -> Option<&Part> {
        let (last, outer) = path.split_last()?;
        let holder = self.value_at(outer)?;
        holder.parts.get(holder.index_of(last)?)
    }

    pub(super) fn value_at(&self, path: &[Step]) -> Option<&Self> {
        path.iter().try_fold(self, |value, step| Some(&value.parts[value.index_of(step)?].value))
    }
}

impl Part {
    pub(super) fn start(&self) -> usize {
        self.key.as_ref().unwrap_or(&self.value).range.start
    }

    pub(super) fn end(&self) -> usize {
        match &self.key {
            Some(key) if self.value.range.is_empty() => key.range.end,
            _ => self.value.range.end,
        }
    }
}

struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Option<(Event<'a>, Span)> {
        self.parser.next_event()?.ok()
    }

    /// The value that starts with this event.
    fn value(&mut self, event: &Event<'a>, span: &Span) -> Option<Layout> {
        let start = span.start.byte_offset()?;
        let (Event::SequenceStart { style, .. } | Event::MappingStart { style, .. }) = event else {
            let is_left_out = matches!(event.scalar(), Some((_, ScalarStyle::Plain { implicit: true, .. })));
            // The span of a block scalar reaches to the next value.
            let length = if is_left_out { 0 } else { self.text.get(start..span.end.byte_offset()?)?.trim_end().len() };
            let text = event.scalar().map(|(text, _)| text.into());
            return Some(Layout { range: start..start + length, is_flow: false, parts: Vec::new(), text });
        };
        let mut parts = Vec::new();
        let closing = loop {
            let (inner, span) = self.next()?;
            if !inner.is_node() {
                break span.start.byte_offset()?;
            }
            let first = self.value(&inner, &span)?;
            parts.push(if matches!(event, Event::MappingStart { .. }) {
                let (inner, span) = self.next()?;
                Part { key: Some(first), value: self.value(&inner, &span)? }
            } else {
                Part { key: None, value: first }
            });
        };
        // The `a: b` in `[a: b]` is a mapping in flow style, but it has no braces.
        let is_flow = *style == StructureStyle::Flow && self.text.get(start..)?.starts_with(['[', '{']);
        let end = if is_flow { closing + 1 } else { parts.last().map_or(start, Part::end) };
        self.text.get(start..end)?;
        Some(Layout { range: start..end, is_flow, parts, text: None })
    }
}
