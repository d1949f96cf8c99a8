//! `secrets`: their values become `***`.

use std::io;
use std::ops::Range;

use aho_corasick::AhoCorasick;

const MASK: &[u8] = b"***";

/// Each line of a value is masked by itself too, unless it is as short as a bracket.
const SHORTEST_LINE: usize = 6;

/// The most bytes of terminal codes that are held back within what may be a value.
const MOST_CODES: usize = 64 << 10;

#[derive(Clone, Default)]
pub struct Masker {
    values: Vec<String>,
    /// `None` if there is nothing to hide.
    finder: Option<AhoCorasick>,
    /// The end of the output so far, which may be the start of a value.
    held: Vec<u8>,
    /// How many of those bytes are part of a value whose mask has been passed on.
    covered: usize,
}

impl Masker {
    pub fn new(values: impl Iterator<Item = String>) -> io::Result<Self> {
        // A value that was read from a file often ends in a line feed, which `echo $VALUE` drops.
        let values = values.map(|value| value.trim().to_owned());
        let mut values: Vec<String> = values.filter(|value| !value.is_empty()).collect();
        let lines = values.iter().filter(|value| value.contains('\n')).flat_map(|value| value.lines());
        let lines: Vec<String> =
            lines.map(str::trim).filter(|line| line.len() >= SHORTEST_LINE).map(String::from).collect();
        values.extend(lines);
        let finder = (!values.is_empty()).then(|| AhoCorasick::new(&values));
        Ok(Self { finder: finder.transpose().map_err(io::Error::other)?, values, ..Self::default() })
    }

    pub fn push(&mut self, bytes: &[u8], pass_on: impl FnOnce(&[u8])) {
        if self.finder.is_none() {
            return pass_on(bytes);
        }
        self.held.extend_from_slice(bytes);
        let mut ready = self.held.len() - self.begun_in(&self.held);
        if let Some(Visible { text, places, end }) = Visible::of(&self.held) {
            let begun = self.begun_in(&text);
            let start = places.get(text.len() - begun).copied().unwrap_or(end);
            ready = ready.min(start.max(self.held.len().saturating_sub(begun + MOST_CODES)));
        }
        pass_on(&self.release(ready));
    }

    /// How many of its last bytes may be the start of a value.
    fn begun_in(&self, text: &[u8]) -> usize {
        let begun = |value: &String| {
            (1..value.len().min(text.len() + 1))
                .rev()
                .find(|length| text.ends_with(&value.as_bytes()[..*length]))
        };
        self.values.iter().filter_map(begun).max().unwrap_or(0)
    }

    fn values_in(&self, text: &[u8]) -> Vec<Range<usize>> {
        self.finder
            .iter()
            .flat_map(|finder| finder.find_overlapping_iter(text))
            .map(|value| value.range())
            .collect()
    }

    /// What it has held back.
    pub fn finish(&mut self) -> Vec<u8> {
        self.release(self.held.len())
    }

    /// Masks a text that is all there.
    pub fn mask(&self, text: &str) -> String {
        let mut whole = Self { held: text.into(), covered: 0, ..self.clone() };
        String::from_utf8_lossy(&whole.finish()).into_owned()
    }

    /// Masks and removes the first `length` held bytes. Values that overlap get one mask.
    fn release(&mut self, length: usize) -> Vec<u8> {
        let mut found = self.values_in(&self.held);
        if let Some(Visible { text, places, .. }) = Visible::of(&self.held) {
            found
                .extend(self.values_in(&text).into_iter().map(|at| places[at.start]..places[at.end - 1] + 1));
        }
        found.retain(|at| at.start < length);
        found.sort_by_key(|at| at.start);
        let (mut masked, mut done) = (Vec::new(), self.covered);
        for at in found {
            if at.start >= done {
                masked.extend_from_slice(&self.held[done..at.start]);
                masked.extend_from_slice(MASK);
            }
            done = done.max(at.end);
        }
        masked.extend_from_slice(self.held.get(done..length).unwrap_or_default());
        self.held.drain(..length);
        self.covered = done.saturating_sub(length);
        masked
    }
}

/// Output without its colours, since `grep --color` puts them within a value. `vte` would not say where
/// each byte had been.
struct Visible {
    text: Vec<u8>,
    /// Of each byte, in the output.
    places: Vec<usize>,
    /// Where a code begins that has not ended yet, or else the output's length.
    end: usize,
}

impl Visible {
    /// `None` if the output has no code.
    fn of(output: &[u8]) -> Option<Self> {
        const ESCAPE: u8 = 0x1b;
        let mut visible = output.contains(&ESCAPE).then(|| Self {
            text: Vec::new(),
            places: Vec::new(),
            end: output.len(),
        })?;
        let mut bytes = output.iter().copied().enumerate();
        while let Some((place, byte)) = bytes.next() {
            if byte != ESCAPE {
                visible.text.push(byte);
                visible.places.push(place);
            } else if !bytes.any(|(_, byte)| !matches!(byte, b'[' | b' '..=b'?')) {
                visible.end = place;
            }
        }
        Some(visible)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_value_is_left_wherever_the_reads_end() {
        let values = ["hunter2", "hunter2-long", "abab", "2go", " \n", "{\nline one\nline two\n}"];
        for (output, expected) in [
            ("a hunter2 b hunter2hunter2", "a *** b ******"),
            ("hunter2-long hunter2-lo", "*** ***-lo"),
            ("hunhunter2go! hunter", "hun***! hunter"),
            ("ababab aba", "*** aba"),
            (
                "\x1b[01;31m\x1b[Khunter\x1b[m\x1b(B2 \x1b[1mhunter\x1b[0m",
                "\x1b[01;31m\x1b[K*** \x1b[1mhunter\x1b[0m",
            ),
            ("\x1b[hunter2", "\x1b[***"),
            ("{ line one line two }", "{ *** *** }"),
        ] {
            for read in 1..=output.len() {
                let (mut masker, mut masked) =
                    (Masker::new(values.into_iter().map(String::from)).unwrap(), Vec::new());
                for bytes in output.as_bytes().chunks(read) {
                    masker.push(bytes, |bytes| masked.extend_from_slice(bytes));
                }
                masked.extend(masker.finish());
                assert_eq!(String::from_utf8(masked).unwrap(), expected, "in reads of {read}");
            }
        }
    }
}
