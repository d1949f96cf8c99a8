//! The limits on a schedule, and the check that refuses a file before it can fill memory.

use crate::sys::yaml::{Token, Tokens};

pub const MAX_BYTES: usize = 16 << 20;
pub const MAX_EVENTS: usize = 100_000;
/// Keys and values in one file, with aliases expanded.
pub const MAX_NODES: usize = 3_000_000;
pub const MAX_DEPTH: usize = 64;

/// The parser's time grows with a text's length times its depth of brackets. This much takes well under a second.
const QUICK_PARSE: usize = 64 << 20;

pub fn too_many_events() -> String {
    "the schedule has more than 100,000 events, which is the limit".to_owned()
}

/// What events hold a copy of, though it is written once: timings, the values of `for_each`, and overrides.
/// Without a limit on their sum, a small file could fill memory.
#[derive(Clone, Copy, Default)]
pub struct Copied {
    pub values: usize,
    pub bytes: usize,
}

impl Copied {
    pub fn add(&mut self, each: Self, times: usize) -> Result<(), String> {
        self.values = self.values.saturating_add(each.values.saturating_mul(times));
        self.bytes = self.bytes.saturating_add(each.bytes.saturating_mul(times));
        let message = "written out for each event, the timings, `for_each` and `overrides` would have more than \
                       1,000,000 values or 64 MiB, which is the limit";
        (self.values <= 1_000_000 && self.bytes <= 64 << 20).then_some(()).ok_or_else(|| message.to_owned())
    }
}

impl std::iter::Sum for Copied {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            values: sum.values + part.values,
            bytes: sum.bytes + part.bytes,
        })
    }
}

pub fn too_deep() -> String {
    format!("lists and maps nest more than {MAX_DEPTH} deep, or an alias contains itself")
}

/// `serde_yaml` holds a whole file before any of it can be counted, at some 130 bytes a value, and
/// takes quadratic time on nested brackets. So a file that could hurt is first read as a stream.
pub fn check_limits(text: &str, events_left: usize) -> Result<(), String> {
    let is_quick = |depth: usize| depth.saturating_mul(text.len()) <= QUICK_PARSE;
    // Counting the brackets costs less than matching them, and settles it for most files.
    let brackets = || text.matches('[').count() + text.matches('{').count();
    if text.len() < 1 << 20 && (is_quick(brackets()) || is_quick(bracket_depth_bound(text))) {
        return Ok(());
    }
    let (mut depth, mut nodes, mut events) = (0usize, 0, 0);
    let mut in_events = false;
    // A generator may print the bare list.
    let events_depth = if Tokens::new(text).next() == Some(Token::List) { 1 } else { 2 };
    for token in Tokens::new(text) {
        if token == Token::Close {
            depth = depth.saturating_sub(1);
            in_events &= depth > 1;
            continue;
        }
        nodes += 1;
        events += usize::from((in_events || events_depth == 1) && depth == events_depth);
        match token {
            Token::List | Token::Map => depth += 1,
            Token::Word { is_events } if depth == 1 => in_events = is_events,
            _ => {}
        }
        if events > events_left {
            return Err(too_many_events());
        } else if depth > MAX_DEPTH {
            return Err(too_deep());
        } else if nodes > MAX_NODES {
            return Err("the file has more than 3,000,000 keys and values, which is the limit".to_owned());
        }
    }
    Ok(())
}

/// Never less than the real depth. After a quote, a comment sign or a tag, a closing bracket may be
/// mere text, so it is not trusted to close anything that was opened before.
fn bracket_depth_bound(text: &str) -> usize {
    let (mut depth, mut floor, mut deepest) = (0, 0, 0);
    for byte in text.bytes() {
        match byte {
            b'[' | b'{' => {
                depth += 1;
                deepest = deepest.max(depth);
            }
            b']' | b'}' if depth > floor => depth -= 1,
            b'"' | b'\'' | b'#' | b'!' => floor = depth,
            _ => {}
        }
    }
    deepest
}
