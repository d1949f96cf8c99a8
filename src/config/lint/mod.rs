//! Warnings about events that are valid but probably not what was meant.

mod calendar;
mod command;
mod mutex;
mod needs;
mod notify;

use std::collections::HashSet;
use std::path::Path;

use chrono::{DateTime, Utc};

use crate::model::diagnostic::{Diagnostic, Severity};
use crate::model::event::{Event, Schedule};
use crate::model::key::{Key, Warning};
use crate::model::known_schedule::{Content, ScheduleFile};
use crate::model::name::Name;

type Finding = (Warning, Key, String);

pub fn warnings(schedule: &Schedule, now: DateTime<Utc>) -> Vec<Diagnostic> {
    let mut warnings = schedule.warnings.clone();
    warnings.extend(schedule.files.iter().filter(|_| schedule.errors.is_empty()).filter_map(about_emptiness));
    warnings.extend(calendar::warnings(schedule, now));
    let mut programs = command::Programs::default();
    let mut rivals = mutex::Rivals::default();
    let mut routes = notify::Routes::default();
    let mut files_seen = HashSet::new();
    for event in &schedule.events {
        let mut findings = about_timing(event, now);
        findings.extend(command::about(&event.job, &mut programs));
        findings.extend(about_paths(event));
        findings.extend(rivals.about(event, now));
        findings.extend(needs::about(event, schedule));
        findings.extend(about_retries(event));
        findings.extend(about_secrets(event));
        findings.extend(routes.about(event));
        findings.extend(notify::about_ping_rate(event, now));
        findings.extend(files_seen.insert(&event.origin.file).then(|| about_base(event)).flatten());
        for (warning, key, message) in
            findings.into_iter().filter(|(warning, ..)| !event.job.ignored_warnings.contains(warning))
        {
            warnings.push(event.diagnostic(Severity::Warning, key, warning.with_hint(&message)));
        }
    }
    warnings
}

fn about_emptiness(file: &ScheduleFile) -> Option<Diagnostic> {
    let message = match file.content {
        Content::Blank => "this file stops before its first event",
        Content::EmptyFolder => "this folder has no schedule file",
        _ => return None,
    };
    let message = format!("{message}; {}", file.advice());
    Some(Diagnostic::warning(Path::new(&file.label), None, message))
}

fn about_timing(event: &Event, now: DateTime<Utc>) -> Vec<Finding> {
    let rule = &event.rule;
    let has_key = |wanted| event.origin.keys.iter().any(|(key, _)| *key == wanted);
    let key = [Key::Frequency, Key::Once].into_iter().find(|key| has_key(*key)).unwrap_or(Key::Cron);
    let (is_chain, mut findings) = (key == Key::Frequency, Vec::new());
    let mut warn = |warning, message: String| findings.push((warning, key, message));
    if !rule.is_never() && !rule.is_reboot() && rule.next_after(now).is_none() && !rule.is_done(now) {
        warn(Warning::NeverDue, "this timing is never due".to_owned());
    }
    if !is_chain && rule.fills_lone_hours() {
        warn(
            Warning::EveryMinute,
            format!("this runs {}, 60 times an hour; for once, make the minute 0", rule.describe()),
        );
    }
    if rule.restricts_both_day_fields() {
        warn(Warning::EitherDay, "both day fields are restricted, so it runs when either matches; to require both, move the weekdays to `days`".to_owned());
    }
    if let Some((time, clocks_skip)) = rule.next_time_in_clock_change(now) {
        let (verb, effect) = if clocks_skip {
            ("skips", "right after the gap")
        } else {
            ("repeats", "on the first pass only")
        };
        warn(
            Warning::ClockChange,
            format!(
                "a clock change in {} {verb} {}, so it then runs {effect}",
                rule.zone().name(),
                time.format("%F %R")
            ),
        );
    }
    findings
}

/// In `defaults` the key is meant for the events that do have retries.
fn about_retries(event: &Event) -> Option<Finding> {
    let (policy, key) = (&event.job.policy, Key::RetryInterrupted);
    let is_own = event.origin.keys.iter().any(|(own, _)| *own == key);
    let message = "it uses one of the event's `retries`, and there are none; add `retries: 1`";
    (is_own && policy.retry_interrupted && policy.retries == 0)
        .then(|| (Warning::NoRetries, key, message.to_owned()))
}

/// A mistyped name hides nothing. An `env_file` that cannot be read may well set it.
fn about_secrets(event: &Event) -> Option<Finding> {
    let exec = &event.job.exec;
    let is_set = |name: &&String| {
        let may_set = |file: &String| {
            let path = exec.resolve(file, exec.home().as_deref());
            !path.is_file() || std::fs::read_to_string(path).map_or(true, |text| text.contains(name.as_str()))
        };
        exec.variables().any(|(own, _)| own == *name)
            || std::env::var_os(name).is_some()
            || exec.env_files.iter().any(may_set)
    };
    // Not the name, which may be the value itself.
    let position = exec.secrets.iter().position(|name| !is_set(&name))? + 1;
    let message = format!(
        "no `env`, `env_file` or variable here sets name {position} in this list, so it may hide nothing"
    );
    Some((Warning::UnknownSecret, Key::Secrets, message))
}

/// Another account may see what this one cannot, so only a sure absence counts.
fn about_paths(event: &Event) -> Vec<Finding> {
    let exec = &event.job.exec;
    let home = exec.home();
    let named = exec
        .cwd
        .iter()
        .map(|cwd| (Key::Cwd, &**cwd))
        .chain(exec.env_files.iter().map(|file| (Key::EnvFile, &**file)));
    let paths = named.map(|(key, path)| (key, exec.resolve(path, home.as_deref())));
    let missing = paths.filter(|(_, path)| path.try_exists().is_ok_and(|exists| !exists));
    missing
        .map(|(key, path)| {
            (Warning::MissingPath, key, format!("{} does not exist, so a run would fail", path.display()))
        })
        .collect()
}

fn about_base(event: &Event) -> Option<Finding> {
    let base: &Path = &event.job.exec.base;
    let is_release = |folder: &Path| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        folder.parent().is_some_and(|parent| parent.ends_with("releases"))
            || (name.len() >= 8 && name.bytes().all(|byte| byte.is_ascii_digit()))
    };
    let message = "this file lies in a release folder and has no `app`, so each deploy would start with new locks and no history; add `app: NAME`";
    (base.ancestors().any(is_release) && event.id().app == Name::of_folder(base))
        .then(|| (Warning::ReleaseFolder, Key::Name, message.to_owned()))
}
