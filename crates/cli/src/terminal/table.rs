//! Lays out tables.

use std::io::{self, IsTerminal};

use console::{Alignment, Term, measure_text_width, pad_str, style, truncate_str};
use cordis_host::text::printable;

const GAP: &str = "  ";
/// The last column is not cut shorter than this, however narrow the terminal.
const MIN_LAST_WIDTH: usize = 24;

/// Aligned columns, one line a row. In a terminal the last column is cut to fit.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    lay_out(header, rows, |cell, room, _| truncate_str(cell, room, "…").into())
}

/// Like [`table`], but the last column goes on in further lines, for text that must be read whole.
pub fn wrapped_table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    lay_out(header, rows, wrap)
}

fn wrap(cell: &str, room: usize, indent: usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in cell.split(' ') {
        match lines.last_mut().filter(|line| measure_text_width(line) + 1 + measure_text_width(word) <= room) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.into()),
        }
    }
    lines.join(&format!("\n{:indent$}", ""))
}

/// `fit` takes a last cell, the room for it and the width before it.
fn lay_out<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    fit: fn(&str, usize, usize) -> String,
) -> String {
    let one_line = |cell: String| printable(&cell).split_whitespace().collect::<Vec<_>>().join(" ");
    let header = header.map(|title| style(title).bold().to_string());
    let rows: Vec<_> = std::iter::once(header).chain(rows.into_iter().map(|row| row.map(one_line))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0));
    let indent: usize = widths[..N - 1].iter().map(|width| width + GAP.len()).sum();
    let terminal_width = io::stdout().is_terminal().then(|| usize::from(Term::stdout().size().1));
    let mut out = String::new();
    for row in &rows {
        for (cell, width) in row.iter().zip(widths).take(N - 1) {
            out.extend([&pad_str(cell, width, Alignment::Left, None), GAP]);
        }
        let last = &row[N - 1];
        match terminal_width {
            Some(width) => out += &fit(last, width.saturating_sub(indent).max(MIN_LAST_WIDTH), indent),
            None => out += last,
        }
        out.truncate(out.trim_end_matches(' ').len());
        out.push('\n');
    }
    out
}
