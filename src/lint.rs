//! Warnings about events that are valid but probably not what was meant.

use chrono::{DateTime, Utc};

use crate::diagnostic::{Diagnostic, Severity};
use crate::event::{Event, Schedule};
use crate::key::Key;

pub fn warnings(schedule: &Schedule, now: DateTime<Utc>) -> Vec<Diagnostic> {
    schedule.events.iter().flat_map(|event| about_timing(event, now)).collect()
}

fn about_timing(event: &Event, now: DateTime<Utc>) -> Vec<Diagnostic> {
    let rule = &event.rule;
    let mut messages = Vec::new();
    if !rule.is_never() && !rule.is_reboot() && rule.next_after(now).is_none() {
        messages.push("this timing is never due");
    }
    if rule.restricts_both_day_fields() {
        messages.push("both day fields are restricted, so it runs when either matches; to require both, move the weekdays to `days`");
    }
    let key = if event.origin.keys.iter().any(|(key, _)| *key == Key::Frequency) {
        Key::Frequency
    } else {
        Key::Cron
    };
    messages.into_iter().map(|message| event.diagnostic(Severity::Warning, key, message.to_owned())).collect()
}
