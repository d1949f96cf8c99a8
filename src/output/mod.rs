//! A job's output as it streams: keeping its end, hiding secrets, finding a pattern and removing
//! terminal codes. Each takes the same memory however much is printed, and however it is split.

mod clean;
mod mask;
mod pattern;

pub use clean::{Cleaner, clean};
pub use mask::Masker;
pub use pattern::{LineMatcher, MatchedLine, Pattern};

/// The last few kilobytes of some output.
#[derive(Clone, Default)]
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

    /// The last lines without terminal codes, as many as suit a message.
    pub fn excerpt(&self) -> String {
        let text = clean(&self.0);
        let lines: Vec<&str> = end_of(text.trim_end(), 4000).lines().collect();
        lines[lines.len().saturating_sub(20)..].join("\n")
    }
}

/// At most this many bytes from the end of the text.
pub fn end_of(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}
