//! Aligns text to the left and numbers to the right. Unlike a plain table, it keeps styles, and takes rows in batches.

use std::borrow::Cow;

use console::{measure_text_width, style};
use cordis_host::text::printable;

const GAP: &str = "  ";
/// A longer name does not widen its column for all other rows.
const MAX_WIDTH: usize = 48;

#[derive(Clone, Copy)]
pub enum Column {
    Left(&'static str),
    Right(&'static str),
}

pub struct Columns<const N: usize> {
    columns: [Column; N],
    /// They only grow, so later batches stay aligned with earlier ones for as long as they fit.
    widths: [usize; N],
    has_header: bool,
}

impl<const N: usize> Columns<N> {
    pub fn new(columns: [Column; N]) -> Self {
        Self { columns, widths: [0; N], has_header: false }
    }

    /// A line for each row, and the header before the first batch.
    pub fn lay_out(&mut self, rows: &[[String; N]]) -> String {
        let title = |(Column::Left(title) | Column::Right(title))| style(title).bold().to_string();
        let header = (!self.has_header).then(|| self.columns.map(title));
        self.has_header = true;
        for row in header.iter().chain(rows) {
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = width_of(cell).min(MAX_WIDTH).max(*width);
            }
        }
        let mut text = String::new();
        for row in header.iter().chain(rows) {
            self.write_row(row, &mut text);
        }
        text
    }

    fn write_row(&self, row: &[String; N], text: &mut String) {
        for ((cell, column), width) in row.iter().zip(self.columns).zip(self.widths) {
            let padding = std::iter::repeat_n(' ', width.saturating_sub(width_of(cell)));
            match column {
                Column::Left(_) => {
                    text.push_str(cell);
                    text.extend(padding);
                }
                Column::Right(_) => {
                    text.extend(padding);
                    text.push_str(cell);
                }
            }
            text.push_str(GAP);
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
}

fn width_of(cell: &str) -> usize {
    if is_plain(cell) { cell.len() } else { measure_text_width(cell) }
}

fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

/// A name from the record as a cell. It is already printable, unless the file has been changed by something else.
pub fn name(name: &str) -> Cow<'_, str> {
    match name {
        "" => "-".into(),
        _ if is_plain(name) => name.into(),
        _ => printable(name).replace(['\n', '\t'], " ").into(),
    }
}
