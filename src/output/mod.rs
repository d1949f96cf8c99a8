//! A job's output as it streams: keeping its end, hiding secrets, finding a pattern and removing
//! terminal codes. Each takes the same memory however much is printed, and however it is split.

mod clean;
mod mask;
mod pattern;

pub use clean::{Cleaner, clean};
pub use mask::Masker;
pub use pattern::{LineMatcher, MatchedLine, Pattern};

use serde::{Deserialize, Serialize};

use crate::text::start_of;

/// The last few kilobytes of some output.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tail(Vec<u8>);

impl Tail {
    const BYTES: usize = 10_000;

    pub fn of(bytes: &[u8]) -> Self {
        let mut tail = Self::default();
        tail.push(bytes);
        tail
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(&bytes[bytes.len().saturating_sub(Self::BYTES)..]);
        self.0.drain(..self.0.len().saturating_sub(Self::BYTES));
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The message, followed by this on the same line. Both ends are kept, since some programs put their error
    /// before the stack trace and some after.
    pub fn after(&self, message: String) -> String {
        const EACH_END: usize = 500;
        let text = clean(&self.0).split_whitespace().collect::<Vec<_>>().join(" ");
        match text.len() {
            0 => message,
            length if length <= 2 * EACH_END => format!("{message}: {text}"),
            _ => format!("{message}: {} {}", start_of(&text, EACH_END), end_of(&text, EACH_END)),
        }
    }

    /// The last lines without terminal codes, as many as suit a message.
    pub fn excerpt(&self) -> String {
        last_lines(&clean(&self.0))
    }

    /// As many lines, as they were printed.
    pub fn raw_excerpt(&self) -> String {
        last_lines(&String::from_utf8_lossy(&self.0))
    }
}

fn last_lines(text: &str) -> String {
    let lines: Vec<&str> = end_of(text.trim_end(), 4000).lines().collect();
    lines[lines.len().saturating_sub(20)..].join("\n")
}

/// At most this many bytes from the end of the text.
pub fn end_of(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}
