//! Aligned columns that fit the terminal.

use std::io::{self, BufWriter, IsTerminal, Write};

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::output::{DIM, PLAIN, paint};
use crate::sys;
use crate::text::one_line;

const GAP: usize = 2;
const NARROWEST: usize = 8;

pub struct Cell {
    text: String,
    style: Style,
}

pub fn cell(text: impl ToString, style: Style) -> Cell {
    Cell { text: one_line(&text.to_string()).into_owned(), style }
}

/// How a column gives way in a narrow terminal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// Only when nothing else is left.
    Keep,
    /// It is cut short.
    Shrink,
    /// It is left out, the rightmost first.
    Drop,
    /// The same, before any other column is cut.
    DropFirst,
}

pub struct Table {
    fits: Vec<Fit>,
    /// Each row's cells, and the lines below it.
    rows: Vec<(Vec<Cell>, Vec<Cell>)>,
}

impl Table {
    /// A table whose titles are all empty has no heading.
    pub fn new(columns: &[(&str, Fit)]) -> Self {
        let heading = columns.iter().map(|(title, _)| cell(title, DIM)).collect();
        let titled = columns.iter().any(|(title, _)| !title.is_empty());
        Self {
            fits: columns.iter().map(|(_, fit)| *fit).collect(),
            rows: titled.then_some((heading, Vec::new())).into_iter().collect(),
        }
    }

    pub fn push(&mut self, cells: Vec<Cell>, notes: Vec<Cell>) {
        self.rows.push((cells, notes));
    }

    /// Nothing is cut when the output is piped.
    pub fn print(&self) -> io::Result<()> {
        let columns = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
        self.print_within(io::stdout().is_terminal().then(|| sys::terminal_width().or(columns)).flatten())
    }

    pub fn print_within(&self, limit: Option<usize>) -> io::Result<()> {
        let widths = self.widths(limit.unwrap_or(usize::MAX));
        let mut out = BufWriter::new(io::stdout().lock());
        for (cells, notes) in &self.rows {
            let mut padding = 0;
            for (cell, width) in cells.iter().zip(&widths).filter(|(_, width)| **width > 0) {
                let text = shorten(&cell.text, *width);
                if !text.is_empty() {
                    write!(out, "{}{}", " ".repeat(std::mem::take(&mut padding)), paint(cell.style, &text))?;
                }
                padding += width.saturating_sub(text.width()) + GAP;
            }
            writeln!(out)?;
            for note in notes {
                let room = limit.map_or(usize::MAX, |limit| limit.saturating_sub(GAP));
                writeln!(out, "  {}", paint(note.style, shorten(&note.text, room)))?;
            }
        }
        out.flush()
    }

    fn widths(&self, limit: usize) -> Vec<usize> {
        let widest = |column| {
            self.rows
                .iter()
                .filter_map(|(cells, _)| cells.get(column))
                .map(|cell: &Cell| cell.text.width())
                .max()
        };
        let mut widths: Vec<usize> =
            (0..self.fits.len()).map(|column| widest(column).unwrap_or(0).min(limit)).collect();
        let total = |widths: &[usize]| {
            widths.iter().filter(|width| **width > 0).map(|width| width + GAP).sum::<usize>()
        };
        // A column is cut a little before any is left out, and a lot only after.
        for (fit, floor) in [
            (Fit::DropFirst, 0),
            (Fit::Shrink, 20),
            (Fit::Drop, 0),
            (Fit::Shrink, NARROWEST),
            (Fit::Keep, NARROWEST),
        ] {
            let drops = matches!(fit, Fit::Drop | Fit::DropFirst);
            while total(&widths).saturating_sub(GAP) > limit {
                let candidates =
                    (0..widths.len()).filter(|column| self.fits[*column] == fit && widths[*column] > floor);
                let Some(column) = candidates.max_by_key(|column| if drops { 0 } else { widths[*column] })
                else {
                    break;
                };
                widths[column] = if drops { 0 } else { widths[column] - 1 };
            }
        }
        widths
    }
}

pub fn blank() -> Cell {
    cell("", PLAIN)
}

fn shorten(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let ends = text.char_indices().map(|(end, _)| end).take_while(|end| text[..*end].width() < width);
    format!("{}…", &text[..ends.last().unwrap_or(0)])
}
