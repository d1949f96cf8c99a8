//! The text that stands for a timing in the state and in Redis.
//!
//! It is part of format 1. Different text for the same timing would reset missed-slot tracking, and
//! in a fleet of two releases it would do so at every tick.

use super::{Limit, Rule, Window};

impl Rule {
    /// Changes exactly when the slots may have.
    pub fn signature(&self) -> String {
        format!("{}|{}|{}", self.text, self.zone.name(), limits(&self.limits))
    }

    /// The same for hosts that may have two names for one zone.
    pub fn signature_without_zone(&self) -> String {
        format!("{}|{}", self.text, limits(&self.limits))
    }
}

fn limits(limits: &[Limit]) -> String {
    let window = |Window { start, end }: &Window| {
        format!("Window {{ start: TimeOfDay({}), end: TimeOfDay({}) }}", start.0, end.0)
    };
    let limit = |limit: &Limit| match limit {
        Limit::Days(days) => format!("Days(Bits({}))", days.0),
        Limit::Between(times) => format!("Between({})", window(times)),
        Limit::UnlessBetween(times) => format!("UnlessBetween({})", window(times)),
    };
    format!("[{}]", limits.iter().map(limit).collect::<Vec<_>>().join(", "))
}
