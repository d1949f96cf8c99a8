//! The text that stands for a timing in the state and in Redis.
//!
//! It is part of format 1. Different text for the same timing would reset missed-slot tracking, and
//! in a fleet of two releases it would do so at every tick.

use std::fmt;

use super::field::Bits;
use super::window::TimeOfDay;
use super::{Draft, Limit, Rule, Window, Zone};

impl Rule {
    /// Changes exactly when the slots may have.
    pub fn signature(&self) -> String {
        format!("{}|{}|{}", self.text, self.zone.name(), StoredLimits(&self.limits))
    }

    /// The same for hosts that may have two names for one zone.
    pub fn signature_without_zone(&self) -> String {
        format!("{}|{}", self.text, StoredLimits(&self.limits))
    }

    /// Reads either kind of signature. One that names no zone gets `zone`.
    pub fn from_signature(signature: &str, zone: &Zone) -> Option<Self> {
        let (rest, limits) = signature.rsplit_once('|')?;
        let (text, zone) = match rest.rsplit_once('|') {
            Some((text, name)) => (text, Zone::from(name.to_owned())),
            None => (rest, zone.clone()),
        };
        let Draft { text, pattern, .. } = Draft::parse(text).ok()?;
        let limits = limits.strip_prefix('[')?.strip_suffix(']')?;
        // Each limit ends in one of these two.
        let limits = limits.split_inclusive("))").flat_map(|limits| limits.split_inclusive("})"));
        Some(Self { text, pattern, limits: limits.map(read_limit).collect::<Option<_>>()?, zone })
    }
}

fn read_limit(text: &str) -> Option<Limit> {
    let (name, rest) = text.trim_start_matches(", ").split_once('(')?;
    let mut numbers = rest.split(['(', ')']).filter_map(|part| part.parse::<u32>().ok());
    let mut window = || Some(Window { start: TimeOfDay(numbers.next()?), end: TimeOfDay(numbers.next()?) });
    match name {
        "Between" => window().map(Limit::Between),
        "UnlessBetween" => window().map(Limit::UnlessBetween),
        "Days" => Some(Limit::Days(Bits(numbers.next()?.into()))),
        _ => None,
    }
}

struct StoredLimits<'a>(&'a [Limit]);

impl fmt::Display for StoredLimits<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let window = |f: &mut fmt::Formatter, name, Window { start, end }: Window| {
            write!(f, "{name}(Window {{ start: TimeOfDay({}), end: TimeOfDay({}) }})", start.0, end.0)
        };
        f.write_str("[")?;
        for (index, limit) in self.0.iter().enumerate() {
            if index > 0 {
                f.write_str(", ")?;
            }
            match *limit {
                Limit::Days(days) => write!(f, "Days(Bits({}))", days.0)?,
                Limit::Between(times) => window(f, "Between", times)?,
                Limit::UnlessBetween(times) => window(f, "UnlessBetween", times)?,
            }
        }
        f.write_str("]")
    }
}
