//! `secrets`: their values become `***`.

use std::io;

use aho_corasick::AhoCorasick;

const MASK: &[u8] = b"***";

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
        let values: Vec<String> = values.filter(|value| !value.is_empty()).collect();
        let finder = (!values.is_empty()).then(|| AhoCorasick::new(&values));
        Ok(Self { finder: finder.transpose().map_err(io::Error::other)?, values, ..Self::default() })
    }

    pub fn push(&mut self, bytes: &[u8], pass_on: impl FnOnce(&[u8])) {
        if self.finder.is_none() {
            return pass_on(bytes);
        }
        self.held.extend_from_slice(bytes);
        let begun = |value: &String| {
            let mut lengths = (1..value.len().min(self.held.len() + 1)).rev();
            lengths.find(|length| self.held.ends_with(&value.as_bytes()[..*length]))
        };
        let kept = self.values.iter().filter_map(begun).max().unwrap_or(0);
        pass_on(&self.release(self.held.len() - kept));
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
        let found = self.finder.iter().flat_map(|finder| finder.find_overlapping_iter(&self.held));
        let mut found: Vec<_> = found.map(|value| value.range()).filter(|at| at.start < length).collect();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_value_is_left_wherever_the_reads_end() {
        let values = ["hunter2", "hunter2-long", "abab", "2go", " \n"];
        for (output, expected) in [
            ("a hunter2 b hunter2hunter2", "a *** b ******"),
            ("hunter2-long hunter2-lo", "*** ***-lo"),
            ("hunhunter2go! hunter", "hun***! hunter"),
            ("ababab aba", "*** aba"),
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
