//! A job's output. The input's first line has secrets between commas, its second a pattern, and the rest is printed.

use super::assert_one_line;
use crate::output::{Cleaner, LineMatcher, Masker, MatchedLine, Pattern, Tail, clean};

/// Each result must be the same when the output is read this many bytes at a time.
const READS: [usize; 3] = [1, 2, 7];

pub fn check(bytes: &[u8]) {
    let mut parts = bytes.splitn(3, |byte| *byte == b'\n');
    let mut line = || parts.next().unwrap_or_default();
    let (secrets, pattern, output) =
        (String::from_utf8_lossy(line()), String::from_utf8_lossy(line()), line());
    check_cleaning(output);
    check_masking(&secrets.split(',').collect::<Vec<_>>(), output);
    match Pattern::parse(&pattern) {
        Ok(pattern) => check_matching(&pattern, output),
        Err(message) => assert_one_line(&message),
    }
}

/// Nothing that could drive a terminal is left.
fn check_cleaning(output: &[u8]) {
    let whole = clean(output);
    assert!(!whole.contains(|letter: char| letter.is_control() && !"\n\t".contains(letter)), "{whole:?}");
    assert_eq!(clean(whole.as_bytes()), whole);
    assert!(Tail::of(output).excerpt().lines().count() <= 20);
    for read in READS {
        let (mut cleaner, mut text) = (Cleaner::default(), String::new());
        output.chunks(read).for_each(|bytes| cleaner.push(bytes, |piece| text += piece));
        assert_eq!(text + &cleaner.finish(), whole, "in reads of {read}");
    }
}

/// No secret is left.
fn check_masking(secrets: &[&str], output: &[u8]) {
    let masker = Masker::new(secrets.iter().map(|secret| (*secret).to_owned())).expect("a few short secrets");
    let in_reads_of = |read: usize| {
        let (mut masker, mut masked) = (masker.clone(), Vec::new());
        output.chunks(read).for_each(|bytes| masker.push(bytes, |bytes| masked.extend_from_slice(bytes)));
        [masked, masker.finish()].concat()
    };
    let whole = in_reads_of(usize::MAX);
    let secrets = secrets.iter().map(|secret| secret.trim().as_bytes());
    for secret in secrets.filter(|secret| !secret.is_empty() && !secret.contains(&b'*')) {
        assert!(whole.windows(secret.len()).all(|part| part != secret), "{}", whole.escape_ascii());
    }
    for read in READS {
        let shown = |bytes: &[u8]| bytes.escape_ascii().to_string();
        assert_eq!(shown(&in_reads_of(read)), shown(&whole), "in reads of {read}");
    }
}

fn check_matching(pattern: &Pattern, output: &[u8]) {
    let in_reads_of = |read: usize| {
        let mut matcher = LineMatcher::new(pattern).expect("a pattern that was accepted");
        output.chunks(read).for_each(|bytes| matcher.push(bytes));
        matcher.finish().map(|line| if let MatchedLine::Whole(line) = line { line } else { String::new() })
    };
    assert_eq!(in_reads_of(1), in_reads_of(usize::MAX));
}
