//! Sets a member, or removes a member or an item, in a file's text.
//!
//! Each function gives `None` for a way of writing that it cannot change. YAML has more of those than are handled here,
//! so the caller must check what the new text means.

use std::ops::Range;

use super::layout::{Layout, Part, Step};

const LINE_ENDS: [char; 2] = ['\r', '\n'];
const BLANKS: [char; 2] = [' ', '\t'];

/// The line ending that a text uses.
pub(super) fn newline_of(text: &str) -> &'static str {
    ["\r\n", "\n", "\r"].into_iter().find(|newline| text.contains(newline)).unwrap_or("\n")
}

/// A text with its layout.
pub(super) struct Document<'a> {
    text: &'a str,
    root: Layout,
}

impl<'a> Document<'a> {
    pub(super) fn new(text: &'a str) -> Option<Self> {
        Some(Self { text, root: Layout::of(text)? })
    }

    /// The text in which the mapping at `path` has `key: value`. A new member stands before `config`, which may be long.
    pub(super) fn with_member(&self, path: &[Step], key: &str, value: &str) -> Option<String> {
        let mapping = self.root.value_at(path)?;
        if let Some(index) = mapping.position_of(key) {
            let member = &mapping.parts[index];
            let after_colon = self.after_colon(member)?;
            return if member.value.range.is_empty() {
                self.replaced(after_colon..after_colon, &format!(" {value}"))
            } else {
                self.replaced(self.skip_comments(after_colon)..member.end(), value)
            };
        }
        let before_config = mapping.position_of("config").and_then(|index| mapping.parts.get(index.checked_sub(1)?));
        let previous = before_config.or(mapping.parts.last()).filter(|part| part.key.is_some())?;
        let new_line = newline_of(self.text).to_owned() + &self.indentation_to(previous.start());
        if !mapping.is_flow {
            let end = self.line_end(previous.end());
            return self.replaced(end..end, &format!("{new_line}{key}: {value}"));
        }
        // Where the other keys have quotes the file may be JSON, and must stay so.
        let quote = if self.text[previous.start()..].starts_with('"') { "\"" } else { "" };
        let member = format!("{quote}{key}{quote}: {value}");
        let end = previous.end();
        if !self.starts_line(previous.start()) {
            let is_compact =
                self.text[end..].strip_prefix(',').is_some_and(|rest| !rest.starts_with(char::is_whitespace));
            let gap = if is_compact { "" } else { " " };
            return self.replaced(end..end, &format!(",{gap}{member}"));
        }
        let line_end = self.line_end(end);
        match self.comma_after(previous) {
            // A comment after that comma stays on its line.
            Some(comma) if comma < line_end && self.skip_comments(comma + 1) > line_end => {
                self.replaced(line_end..line_end, &format!("{new_line}{member},"))
            }
            _ => self.replaced(end..end, &format!(",{new_line}{member}")),
        }
    }

    /// The text without the member or item at `path`. The comments inside an item go with it, and all others stay.
    pub(super) fn without(&self, path: &[Step]) -> Option<String> {
        let (last, outer) = path.split_last()?;
        let holder = self.root.value_at(outer)?;
        let index = holder.index_of(last)?;
        let part = &holder.parts[index];
        if holder.is_flow {
            self.without_flow_part(holder, index)
        } else if part.key.is_some() {
            self.starts_line(part.start()).then(|| cut(self.text, part.start()..part.end()))
        } else if holder.parts.len() > 1 {
            self.replaced(self.with_blank_line(self.lines_of_item(part)?), "")
        } else {
            self.without_only_item(part, self.root.part_at(outer))
        }
    }

    fn without_flow_part(&self, holder: &Layout, index: usize) -> Option<String> {
        let part = &holder.parts[index];
        let separator_before = match index.checked_sub(1) {
            Some(previous) => self.comma_after(&holder.parts[previous])?,
            None => holder.range.start,
        };
        // Unlike the part's own start, this lies before its anchor.
        let start = self.skip_comments(separator_before + 1);
        if holder.parts.len() == 1 && !self.text[holder.range.clone()].contains('#') {
            return self.replaced(holder.range.start + 1..holder.range.end - 1, "");
        }
        if start > part.end() {
            return None;
        }
        Some(match self.comma_after(part) {
            Some(comma) => cut(self.text, start..comma + 1),
            None if index == 0 => cut(self.text, start..part.end()),
            // JSON allows no comma after the last part.
            None if self.text[separator_before + 1..start].trim().is_empty() => {
                self.replaced(separator_before..part.end(), "")?
            }
            None => {
                let mut text = cut(self.text, start..part.end());
                text.remove(separator_before);
                text
            }
        })
    }

    /// Leaves `[]`, because a running host takes an empty file for one that is being written. `member` has the list.
    fn without_only_item(&self, item: &Part, member: Option<&Part>) -> Option<String> {
        let lines = self.lines_of_item(item)?;
        let newline = newline_of(self.text);
        let Some(member) = member else { return self.replaced(lines, &format!("[]{newline}")) };
        let after_colon = self.after_colon(member)?;
        if self.skip_comments(after_colon) < lines.start {
            // The list has an anchor, which must come first.
            return self.replaced(lines, &format!("{}  []{newline}", self.indentation_to(member.start())));
        }
        let mut text = self.replaced(lines, "")?;
        text.insert_str(after_colon, " []");
        Some(text)
    }

    /// The whole lines of an item of a block list. Its dash may stand above its value, with comments in between.
    fn lines_of_item(&self, item: &Part) -> Option<Range<usize>> {
        let mut start = line_start(self.text, item.start());
        while !self.text[start..item.start()].trim_start_matches(BLANKS).starts_with('-') {
            start = line_start(self.text, start.checked_sub(1)?);
        }
        Some(start..next_line(self.text, item.end()))
    }

    /// Of the blank lines on both sides of an item, one goes with it.
    fn with_blank_line(&self, lines: Range<usize>) -> Range<usize> {
        let newline = newline_of(self.text);
        let (before, after) = (&self.text[..lines.start], &self.text[lines.end..]);
        if before.ends_with(&newline.repeat(2)) && (after.is_empty() || after.starts_with(newline)) {
            lines.start - newline.len()..lines.end
        } else {
            lines
        }
    }

    fn comma_after(&self, part: &Part) -> Option<usize> {
        Some(self.skip_comments(part.end())).filter(|at| self.text[*at..].starts_with(','))
    }

    fn after_colon(&self, member: &Part) -> Option<usize> {
        let colon = self.skip_comments(member.key.as_ref()?.range.end);
        self.text[colon..].starts_with(':').then_some(colon + 1)
    }

    /// The first place from `at` on that is neither white space nor in a comment.
    fn skip_comments(&self, mut at: usize) -> usize {
        loop {
            at = self.text.len() - self.text[at..].trim_start_matches([' ', '\t', '\r', '\n']).len();
            if !self.text[at..].starts_with('#') {
                return at;
            }
            at = self.line_end(at);
        }
    }

    fn line_end(&self, at: usize) -> usize {
        self.text[at..].find(LINE_ENDS).map_or(self.text.len(), |length| at + length)
    }

    fn starts_line(&self, at: usize) -> bool {
        self.text[line_start(self.text, at)..at].trim_matches(BLANKS).is_empty()
    }

    /// The white space that puts a new line's first character in the column of `at`.
    fn indentation_to(&self, at: usize) -> String {
        self.text[line_start(self.text, at)..at].chars().map(|c| if c == '\t' { c } else { ' ' }).collect()
    }

    fn replaced(&self, range: Range<usize>, new: &str) -> Option<String> {
        (range.start <= range.end).then(|| [&self.text[..range.start], new, &self.text[range.end..]].concat())
    }
}

/// `text` without `range` and the blanks after it. A line that this leaves blank goes too.
fn cut(text: &str, range: Range<usize>) -> String {
    let before = &text[..range.start];
    let after = text[range.end..].trim_start_matches(BLANKS);
    if !after.is_empty() && !after.starts_with(LINE_ENDS) {
        let gap = if after.starts_with('#') && before.ends_with(['[', '{', ',']) { " " } else { "" };
        return [before, gap, after].concat();
    }
    let before = before.trim_end_matches(BLANKS);
    let is_line_blank = before.is_empty() || before.ends_with(LINE_ENDS);
    [before, if is_line_blank { &after[next_line(after, 0)..] } else { after }].concat()
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind(LINE_ENDS).map_or(0, |end| end + 1)
}

/// The start of the line after the one that `at` is in.
fn next_line(text: &str, at: usize) -> usize {
    let Some(length) = text[at..].find(LINE_ENDS) else { return text.len() };
    at + length + if text[at + length..].starts_with("\r\n") { 2 } else { 1 }
}
