//! Aligned columns that fit the terminal.

use std::io::{self, BufWriter, IsTerminal, Write};

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::output::{DIM, PLAIN, paint};
use crate::sys;
use crate::text::{one_line, wrap};

const GAP: usize = 2;
const NARROWEST: usize = 8;

pub struct Cell {
    text: String,
    style: Style,
    /// As a note, it is cut short rather than wrapped.
    is_brief: bool,
}

pub fn cell(text: impl ToString, style: Style) -> Cell {
    Cell { text: one_line(&text.to_string()).into_owned(), style, is_brief: false }
}

impl Cell {
    pub fn on_one_line(self) -> Self {
        Self { is_brief: true, ..self }
    }
}

/// How a column gives way in a narrow terminal. They do so in this order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// It is left out, the rightmost first.
    DropFirst,
    /// Its text goes on the lines below its row. Only for the last column.
    Below,
    /// It is cut short: a little now, and a lot after `Drop`.
    Shrink,
    /// It is left out, the rightmost first.
    Drop,
    /// It is cut short only if it is very wide, or nothing else is left.
    Keep,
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
            let room = limit.map_or(usize::MAX, |limit| limit.saturating_sub(GAP).max(NARROWEST));
            let moved =
                cells.last().filter(|_| self.fits.last() == Some(&Fit::Below) && widths.last() == Some(&0));
            for note in moved.filter(|cell| !cell.text.is_empty()).into_iter().chain(notes) {
                let lines =
                    if note.is_brief { vec![shorten(&note.text, room)] } else { wrap(&note.text, room) };
                lines.iter().try_for_each(|line| writeln!(out, "  {}", paint(note.style, line)))?;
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
        for (fit, floor) in [
            (Fit::DropFirst, 0),
            (Fit::Below, 0),
            (Fit::Shrink, 20),
            (Fit::Drop, 0),
            (Fit::Keep, 32),
            (Fit::Shrink, NARROWEST),
            (Fit::Keep, NARROWEST),
        ] {
            let drops = floor == 0;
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
