//! Schedule files.

use std::collections::HashSet;

use super::timing::check_rule;
use super::{assert_is_line_of, assert_one_line};
use crate::config::node::{Node, Value};
use crate::config::source::Format;
use crate::config::{self, yaml};
use crate::diff::{self, Scope};
use crate::model::event::Schedule;
use crate::model::job::Job;
use crate::model::key::CalendarKey;
use crate::model::name::Name;

/// Its events are sound, and a comment at the top changes none of them.
pub fn check(text: &str) {
    if yaml::parse(text).is_ok_and(|root| may_name_file(&root)) {
        return;
    }
    let schedule = config::from_text(text, Format::Yaml);
    check_messages(&schedule, text);
    check_events(&schedule);
    // A mark is skipped only at the start, and a comment would turn JSON that is no YAML into an error.
    if !text.contains('\u{feff}') && !text.trim_start().starts_with(['{', '[']) {
        assert_same_events(&schedule, &config::from_text(&format!("# A comment.\n{text}"), Format::Yaml));
    }
}

fn may_name_file(node: &Node) -> bool {
    let is_file = |key: &Node| key.text().is_ok_and(|key| CalendarKey::parse(key) == Some(CalendarKey::File));
    match &node.value {
        Value::List(items) => items.iter().any(may_name_file),
        Value::Map(pairs) => pairs.iter().any(|(key, value)| is_file(key) || may_name_file(value)),
        _ => false,
    }
}

/// Each takes one line, and names one that the text has.
pub fn check_messages(schedule: &Schedule, text: &str) {
    for diagnostic in schedule.errors.iter().chain(&schedule.warnings) {
        assert_one_line(&diagnostic.to_string());
        diagnostic.line.inspect(|line| assert_is_line_of(text, *line as usize));
    }
}

/// Each has a valid name of its own and a sound timing, and its job survives being handed to another process.
pub fn check_events(schedule: &Schedule) {
    let mut ids = HashSet::new();
    for event in &schedule.events {
        assert_eq!(Name::parse(event.id().name.as_str()).as_ref(), Ok(&event.id().name));
        assert!(ids.insert(event.id()), "{} twice", event.id());
    }
    for event in schedule.events.iter().take(5) {
        check_rule(&event.rule);
        let sent = serde_json::to_string(&event.job).expect("a job can be sent");
        let received: Job = serde_json::from_str(&sent).expect("a job can be received");
        assert_eq!(serde_json::to_string(&received).ok(), Some(sent));
    }
}

#[track_caller]
pub fn assert_same_events(one: &Schedule, other: &Schedule) {
    let instant = chrono::DateTime::UNIX_EPOCH;
    let changes = diff::compare(one, other, Scope { first: instant, last: instant, environment: "" });
    let changed: Vec<_> = changes.iter().map(|change| &change.id).collect();
    assert!(changed.is_empty(), "{changed:?}");
}
