//! Warnings about events that are valid but probably not what was meant.

mod calendar;
mod command;
mod environment;
mod hooks;
mod mutex;
mod needs;
mod notify;
mod programs;
mod timing;
mod variables;

use std::collections::HashSet;
use std::path::Path;

use chrono::{DateTime, Utc};

use super::releases;
use crate::model::diagnostic::{Diagnostic, Severity};
use crate::model::event::{Event, Schedule};
use crate::model::key::{Key, Warning};
use crate::model::known_schedule::{Content, ScheduleFile};
use crate::model::name::Name;
pub use environment::{Environments, Inherited};

type Finding = (Warning, Key, String);

/// Where an event was written, which decides how a warning is mended.
#[derive(Clone, Copy, PartialEq)]
enum Written {
    Yaml,
    Crontab,
    /// Not in YAML, though that is where it can be mended, as after an import.
    Converted,
}

pub fn warnings(schedule: &Schedule, inherited: &Inherited, now: DateTime<Utc>) -> Vec<Diagnostic> {
    let mut warnings = schedule.warnings.clone();
    warnings.extend(schedule.files.iter().filter(|_| schedule.errors.is_empty()).filter_map(about_emptiness));
    warnings.extend(calendar::warnings(schedule, now));
    warnings.extend(of_events(schedule, inherited, now).into_iter().map(|(.., diagnostic)| diagnostic));
    warnings
}

pub fn of_events<'a>(
    schedule: &'a Schedule,
    inherited: &Inherited,
    now: DateTime<Utc>,
) -> Vec<(&'a Event, Warning, Diagnostic)> {
    let crontabs = schedule.files.iter().filter(|file| file.is_crontab);
    let crontabs: HashSet<&Path> = crontabs.map(|file| Path::new(&file.label)).collect();
    let ids = schedule.events.iter().map(Event::id).collect();
    let (mut environments, mut programs) = (Environments::new(inherited), programs::Programs::default());
    let (mut mutex_users, mut delivery) = (mutex::MutexUsers::default(), notify::DeliveryWarnings::default());
    let (mut warnings, mut files_seen, mut given) = (Vec::new(), HashSet::new(), HashSet::new());
    for event in &schedule.events {
        let written = match crontabs.contains(&*event.origin.file) {
            true => Written::Crontab,
            false if schedule.is_converted => Written::Converted,
            false => Written::Yaml,
        };
        let environment = environments.of(&event.job);
        let mut findings = timing::about(event, now);
        findings.extend(command::about(event, written));
        findings.extend(hooks::about(event, &ids));
        findings.extend(programs.about(&event.job, &environment, &ids));
        findings.extend(about_paths(event));
        findings.extend(mutex_users.about(event, now));
        findings.extend(needs::about(event, schedule));
        findings.extend(about_retries(event));
        findings.extend(delivery.about(event, &environment));
        findings.extend(notify::about_ping_rate(event, now));
        findings.extend(files_seen.insert(&event.origin.file).then(|| about_base(event, written)).flatten());
        // Reading a crontab has warned of its variables.
        let has_own_env = written != Written::Crontab && !schedule.files.is_empty();
        findings.extend(has_own_env.then(|| variables::about_literal(&event.job)).flatten());
        findings.extend(variables::about(&event.job, &environment));
        findings.extend(environment.findings().iter().cloned());
        for (warning, key, message) in findings {
            // What many events have from `defaults` is said of the first.
            let is_inherited = !event.origin.has(key);
            let is_repeat =
                |given: &mut HashSet<_>| !given.insert((&event.origin.file, key.name(), message.clone()));
            if !(event.job.ignored_warnings.contains(&warning) || (is_inherited && is_repeat(&mut given))) {
                warnings.push((
                    event,
                    warning,
                    event.diagnostic(Severity::Warning, key, warning.with_hint(&message)),
                ));
            }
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

/// In `defaults` the key is meant for the events that do have retries.
fn about_retries(event: &Event) -> Option<Finding> {
    let (policy, key) = (&event.job.policy, Key::RetryInterrupted);
    let message = "it uses one of the event's `retries`, and there are none; add `retries: 1`";
    (event.origin.has(key) && policy.retry_interrupted && policy.retries == 0)
        .then(|| (Warning::NoRetries, key, message.to_owned()))
}

fn about_paths(event: &Event) -> Vec<Finding> {
    let exec = &event.job.exec;
    let home = exec.home();
    let named = exec
        .cwd
        .iter()
        .map(|cwd| (Key::Cwd, &**cwd))
        .chain(exec.env_files.iter().map(|file| (Key::EnvFile, &**file)));
    let paths = named.map(|(key, path)| (key, exec.resolve(path, home.as_deref())));
    paths
        .filter(|(_, path)| is_absent(path))
        .map(|(key, path)| {
            let (warning, message) = absence(&path);
            (warning, key, message)
        })
        .collect()
}

fn absence(path: &Path) -> (Warning, String) {
    (Warning::MissingPath, format!("{} does not exist, so a run would fail", path.display()))
}

/// Another account may see what this one cannot, so only a sure absence counts.
fn is_absent(path: &Path) -> bool {
    path.try_exists().is_ok_and(|exists| !exists)
}

fn about_base(event: &Event, written: Written) -> Option<Finding> {
    let base: &Path = &event.job.exec.base;
    releases::folder_of(base)?;
    let advice = match written {
        Written::Crontab => "copy it to a folder that stays, or import it and add `app: NAME`",
        _ if event.id().app == Name::of_folder(base) => "add `app: NAME`",
        _ => return None,
    };
    let message = "this file lies in a release folder and has no `app`, so each deploy would start with new locks and no history";
    Some((Warning::ReleaseFolder, Key::Name, format!("{message}; {advice}")))
}
