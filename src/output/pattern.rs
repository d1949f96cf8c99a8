//! `fail_on_output`: finding a line that matches a regular expression.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use regex_automata::Input;
use regex_automata::meta::Regex;
use serde::{Deserialize, Serialize};

use super::{Cleaner, end_of};
use crate::text::quoted;

/// The pieces of a long line overlap by this much, so a shorter match is always found.
const OVERLAP: usize = 32 << 10;

/// In bytes. Reading a class such as `\w` takes kilobytes, before the size of the whole is checked.
const LONGEST: usize = 10_000;

/// How many valid patterns need not be compiled again to be checked.
const REMEMBERED: usize = 100;

/// A regular expression that is known to be valid.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pattern(Arc<str>);

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        // A YAML block ends in a line feed, which no line holds.
        let pattern = Self(text.trim_end_matches('\n').into());
        if pattern.0.contains('\n') {
            return Err("it is matched against one line at a time; join several patterns with |".to_owned());
        } else if pattern.0.len() > LONGEST {
            return Err("it is longer than 10,000 bytes, which is the limit".to_owned());
        }
        // Aliases, overrides and generators give many events one pattern, and compiling it can take milliseconds.
        static LAST_VALID: Mutex<VecDeque<Arc<str>>> = Mutex::new(VecDeque::new());
        let mut valid = LAST_VALID.lock().unwrap_or_else(PoisonError::into_inner);
        if !valid.contains(&pattern.0) {
            pattern.compile()?;
            valid.truncate(REMEMBERED - 1);
            valid.push_front(pattern.0.clone());
        }
        Ok(pattern)
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    fn compile(&self) -> Result<Regex, String> {
        Regex::new(&self.0).map_err(|error| {
            let cause =
                error.syntax_error().map_or_else(|| "it is too large".to_owned(), ToString::to_string);
            let cause = cause.rsplit("error: ").next().unwrap_or_default();
            format!("{} is not a valid regular expression: {cause}", quoted(&self.0))
        })
    }
}

pub enum MatchedLine {
    Whole(String),
    /// It came in pieces, which may cut a secret in two, so it is not kept.
    TooLong,
}

pub struct LineMatcher {
    cleaner: Cleaner,
    follows_return: bool,
    search: Search,
}

struct Search {
    regex: Regex,
    /// The end of the current line's earlier pieces.
    carried: String,
    found: Option<MatchedLine>,
}

impl LineMatcher {
    pub fn new(pattern: &Pattern) -> Result<Self, String> {
        let search = Search { regex: pattern.compile()?, carried: String::new(), found: None };
        Ok(Self { cleaner: Cleaner::default(), follows_return: false, search })
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if self.search.found.is_some() {
            return;
        }
        // What a carriage return would overwrite was printed too, so it counts as a line.
        let line_ends = |byte: &u8| match (std::mem::replace(&mut self.follows_return, *byte == b'\r'), *byte)
        {
            (true, b'\n') => None,
            (_, b'\r') => Some(b'\n'),
            (_, byte) => Some(byte),
        };
        let bytes: Vec<u8> = bytes.iter().filter_map(line_ends).collect();
        self.cleaner.push(&bytes, |piece| self.search.take(piece));
    }

    /// The first line that matched.
    pub fn finish(mut self) -> Option<MatchedLine> {
        let rest = self.cleaner.finish();
        if !rest.is_empty() || !self.search.carried.is_empty() {
            self.search.take(&(rest + "\n"));
        }
        self.search.found
    }
}

impl Search {
    fn take(&mut self, piece: &str) {
        let (is_first, line) = (self.carried.is_empty(), piece.strip_suffix('\n'));
        self.carried += line.unwrap_or(piece);
        let text = &self.carried;
        // A letter is left out where the line is cut, so that `^`, `$` and `\b` see that it goes on.
        let start = if is_first { 0 } else { text.ceil_char_boundary(1) };
        let end = if line.is_some() { text.len() } else { text.floor_char_boundary(text.len() - 1) };
        if self.found.is_none() && self.regex.is_match(Input::new(text).span(start..end)) {
            let whole = line.filter(|_| is_first);
            self.found = Some(whole.map_or(MatchedLine::TooLong, |line| MatchedLine::Whole(line.to_owned())));
        }
        let kept = if line.is_some() { 0 } else { end_of(text, OVERLAP).len() };
        self.carried.drain(..self.carried.len() - kept);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, output: &str, read: usize) -> bool {
        let mut matcher = LineMatcher::new(&Pattern::parse(pattern).unwrap()).unwrap();
        output.as_bytes().chunks(read).for_each(|bytes| matcher.push(bytes));
        matcher.finish().is_some()
    }

    #[test]
    fn each_line_is_matched_wherever_the_reads_end() {
        for (pattern, output, expected) in [
            ("^ERROR$", "fine\n\x1b[31mERROR\x1b[0m\r\nfine", true),
            ("^ERROR", "no ERROR\n", false),
            (r"(?i)\bÄRGER\b", "größter ärger", true),
            ("ERROR", "ERROR\rall fine\n", true),
            ("a.*b", "a\nb\n", false),
            ("^$", "a\r\nb\r\n", false),
        ] {
            (1..=output.len())
                .for_each(|read| assert_eq!(matches(pattern, output, read), expected, "{pattern}"));
        }
    }

    #[test]
    fn a_long_line_has_one_start_and_one_end() {
        for padding in (65_530..65_540).chain([200_000]) {
            let line = format!("<{}ERROR{}>", "x".repeat(padding), "x".repeat(70_000));
            let found = ["xERRORx", "^<", "x>$", "^x", "x$"].map(|pattern| matches(pattern, &line, 4096));
            assert_eq!(found, [true, true, true, false, false], "{padding}");
        }
    }
}
