//! Cron expressions, frequencies and pasted lines of Laravel.

use chrono::{DateTime, TimeDelta};

use super::assert_one_line;
use crate::config::chain_keys;
use crate::timing::{Draft, Rule, Zone};

pub fn check(text: &str) {
    for draft in [Draft::cron(text), Draft::frequency(text), chain_keys::timing_of(text), Draft::once(text)] {
        match draft.and_then(|draft| draft.in_zone(Zone::named("America/Santiago").ok())) {
            Ok(rule) => check_rule(&rule),
            Err(message) => assert_one_line(&message),
        }
    }
}

/// It has a description, `next_after` and `latest` agree on it, and it has the same slot once it has been stored.
pub fn check_rule(rule: &Rule) {
    assert!(!rule.describe().is_empty());
    // An hour before the clocks of Santiago go back.
    let start = DateTime::from_timestamp_secs(1_806_804_000).unwrap_or_default();
    rule.next_time_in_clock_change(start);
    let next = rule.next_after(start);
    let stored = Rule::from_signature(&rule.signature(), rule.zone());
    assert_eq!(stored.map(|stored| stored.next_after(start)), Some(next), "{}", rule.signature());
    let Some(slot) = next else { return };
    assert!(slot > start);
    assert_eq!(rule.next_after(slot - TimeDelta::seconds(1)), Some(slot));
    assert_eq!(rule.latest(start, slot), Some(slot));
    assert!(rule.is_sub_minute() || slot.timestamp() % 60 == 0);
}
