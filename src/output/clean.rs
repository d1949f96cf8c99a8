//! Output as a terminal would leave it on each line, without its codes.

/// A longer line is passed on in pieces.
const LONGEST_LINE: usize = 64 << 10;

#[derive(Default)]
pub struct Cleaner {
    parser: vte::Parser,
    line: Line,
    /// The start of a letter whose end has not been read yet.
    begun: Vec<u8>,
}

#[derive(Default)]
struct Line {
    letters: Vec<char>,
    cursor: usize,
}

/// The same for output that is all there.
pub fn clean(bytes: &[u8]) -> String {
    let (mut cleaner, mut text) = (Cleaner::default(), String::new());
    cleaner.push(bytes, |piece| text += piece);
    text + &cleaner.finish()
}

impl Cleaner {
    /// Passes on each line that has ended, with its line feed, and each piece of a long one.
    pub fn push(&mut self, bytes: &[u8], mut pass_on: impl FnMut(&str)) {
        for part in bytes.split_inclusive(|byte| *byte == b'\n').flat_map(|line| line.chunks(4096)) {
            self.parse(part);
            if part.ends_with(b"\n") {
                // A code that is never closed, as in binary output, must not swallow the next lines.
                self.parser = vte::Parser::default();
                pass_on(&(self.line.take() + "\n"));
            } else if self.line.letters.len() >= LONGEST_LINE {
                pass_on(&self.line.take());
            }
        }
    }

    /// `vte` gets only whole letters, since it can drop those that follow one which a read has cut in two.
    fn parse(&mut self, bytes: &[u8]) {
        let joined = [&std::mem::take(&mut self.begun), bytes].concat();
        let mut chunks = joined.utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            self.parser.advance(&mut self.line, chunk.valid().as_bytes());
            match str::from_utf8(chunk.invalid()).err().map(|error| error.error_len()) {
                None => {}
                Some(None) if chunks.peek().is_none() => self.begun = chunk.invalid().to_vec(),
                Some(_) => self.parser.advance(&mut self.line, "\u{fffd}".as_bytes()),
            }
        }
    }

    /// What follows the last line feed.
    pub fn finish(mut self) -> String {
        self.line.take()
    }
}

impl Line {
    fn take(&mut self) -> String {
        self.cursor = 0;
        self.letters.drain(..).collect()
    }
}

impl vte::Perform for Line {
    fn print(&mut self, letter: char) {
        if letter.is_control() && letter != '\t' {
            return;
        }
        match self.letters.get_mut(self.cursor) {
            Some(overwritten) => *overwritten = letter,
            None => self.letters.push(letter),
        }
        self.cursor += 1;
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\r' => self.cursor = 0,
            0x08 => self.cursor = self.cursor.saturating_sub(1),
            b'\t' => self.print('\t'),
            _ => {}
        }
    }

    /// Progress bars erase the line, and move the cursor within it.
    fn csi_dispatch(&mut self, parameters: &vte::Params, _: &[u8], _: bool, action: char) {
        let number = usize::from(*parameters.iter().flatten().next().unwrap_or(&0));
        match (action, number) {
            ('K', 0) => self.letters.truncate(self.cursor),
            ('K', 2) => self.letters.clear(),
            ('G', _) => self.cursor = number.saturating_sub(1),
            ('D', _) => self.cursor = self.cursor.saturating_sub(number.max(1)),
            _ => {}
        }
        self.cursor = self.cursor.min(self.letters.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_left_as_a_terminal_leaves_it_wherever_the_reads_end() {
        for (output, expected) in [
            (&b"\x1b[1;31mred\x1b(B\x1b[m\r\n"[..], "red\n"),
            (b"10%\r50%\r100%\ndone", "100%\ndone"),
            (b"a long frame\r\x1b[Kshort\n", "short\n"),
            (b"a long frame\x1b[1G\x1b[2Kshort", "short"),
            (b"abcdef\rxy", "xycdef"),
            (b"\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x07", "link"),
            (b"a\0b\x07\tc\x08d\x7f", "ab\td"),
            (b"\x1b]never closed\nnext", "\nnext"),
            ("größer €".as_bytes(), "größer €"),
            ("été à Málaga".as_bytes(), "été à Málaga"),
            (b"caf\xe9!", "caf\u{fffd}!"),
        ] {
            for read in 1..=output.len() {
                let (mut cleaner, mut text) = (Cleaner::default(), String::new());
                output.chunks(read).for_each(|bytes| cleaner.push(bytes, |piece| text += piece));
                assert_eq!(text + &cleaner.finish(), expected, "in reads of {read}");
            }
        }
    }
}
