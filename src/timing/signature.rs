//! The text that stands for a timing in the state and in Redis.
//!
//! It is part of format 1. Different text for the same timing would reset missed-slot tracking, and
//! in a fleet of two releases it would do so at every tick.

use std::fmt;

use super::{Limit, Rule, Window};

impl Rule {
    /// Changes exactly when the slots may have.
    pub fn signature(&self) -> String {
        format!("{}|{}|{}", self.text, self.zone.name(), StoredLimits(&self.limits))
    }

    /// The same for hosts that may have two names for one zone.
    pub fn signature_without_zone(&self) -> String {
        format!("{}|{}", self.text, StoredLimits(&self.limits))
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
