//! Tests and hooks that do not do what their keys suggest.

use std::collections::HashSet;

use super::Finding;
use crate::model::event::Event;
use crate::model::job::Job;
use crate::model::key::{Key, Warning};
use crate::model::name::{EventId, Name};
use crate::text::quoted;

pub fn about(Event { job, origin, .. }: &Event, ids: &HashSet<&EventId>) -> Vec<Finding> {
    let named =
        job.hooks.scripts().filter(|(_, script)| names_event(job, script, ids)).map(|(key, script)| {
            let advice = match key {
                Key::OnSuccess => "to start that event afterwards, use `then_run`",
                Key::OnFailure => "to start that event, write `sched trigger` before its name",
                _ => "to wait for that event, use `needs`, and to start it afterwards, `then_run`",
            };
            let message =
                format!("{} is an event, but this key takes shell commands; {advice}", quoted(script));
            (Warning::HookNamesEvent, key, message)
        });
    // An empty one is plainly meant to remove them all, unless it is a chain's `evenInMaintenanceMode()`.
    let may_drop = |key, test: &str| {
        origin.line_of(key) != origin.line_of(Key::Frequency)
            || test.contains("down")
            || test.contains("maintenance")
    };
    let tests = origin.default_tests.iter().flat_map(|defaults| {
        [(Key::When, &job.hooks.when, &defaults.when), (Key::Skip, &job.hooks.skip, &defaults.skip)]
    });
    let hidden = tests.filter_map(|(key, own, defaults)| {
        let lost = defaults.iter().find(|test| match own.is_empty() {
            true => !may_drop(key, test),
            false => own.iter().all(|own| !own.contains(test.trim())),
        })?;
        let message = format!(
            "this replaces the test in `defaults`, {}; to keep both, list that here too",
            quoted(lost)
        );
        Some((Warning::HiddenDefault, key, message))
    });
    named.chain(hidden).collect()
}

pub fn names_event(job: &Job, script: &str, ids: &HashSet<&EventId>) -> bool {
    Name::parse(script).is_ok_and(|name| name != job.id.name && ids.contains(&job.id.sibling(&name)))
}
