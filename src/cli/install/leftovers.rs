//! Crontab lines with the command of one of the schedule's events, as are left after `sched import`.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

use super::crontab;
use crate::config::import::crontab::{self as import, Dialect, Form};
use crate::config::{self, shell};
use crate::model::event::{Event, Schedule};
use crate::model::job::Job;
use crate::model::name::Name;
use crate::sys::account::{self, Account};
use crate::text::one_line;

pub struct Leftover {
    /// `None` for this account's crontab.
    pub file: Option<PathBuf>,
    pub number: u32,
    /// The command itself may hold a secret.
    event: Name,
    has_same_timing: bool,
}

impl fmt::Display for Leftover {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { file, number, event, has_same_timing } = self;
        let location = file.as_ref().map_or("your crontab".into(), |file| file.to_string_lossy());
        let effect =
            if *has_same_timing { "that job would run twice" } else { "cron would run that job too" };
        let how = if file.is_some() { "" } else { " with `crontab -e`" };
        write!(
            formatter,
            "line {number} of {} has the command of `{event}`, so {effect}. Remove that line, or put `#` before it{how}",
            one_line(&location)
        )
    }
}

pub fn in_crontabs(schedule: &Schedule, environment: &str) -> Vec<Leftover> {
    let mut by_command: HashMap<&str, Vec<&Event>> = HashMap::new();
    for event @ Event { job, .. } in &schedule.events {
        if event.is_active(environment) && job.callee.is_none() && job.args.is_empty() {
            by_command.entry(bare_command(job)).or_default().push(event);
        }
    }
    let mut found = Vec::new();
    for (file, text) in crontab::with_systems(&crontab::read().unwrap_or_default()) {
        let form = if file.is_some() { Form::System } else { Form::User(Dialect::Cron) };
        let label = file.as_deref().unwrap_or(Path::new("crontab"));
        let tree = import::read(text.as_bytes(), form, label).tree("crontab");
        let lines = config::from_tree(&tree, label, Path::new("/")).events;
        for line in
            lines.iter().filter(|line| line.job.enabled && crontab::label_in(&line.job.command).is_none())
        {
            let events = by_command.get(bare_command(&line.job)).into_iter().flatten();
            let alike = events.filter(|event| does_same(&event.job, &line.job)).map(|event| Leftover {
                file: file.clone(),
                number: line.origin.line.unwrap_or_default(),
                event: event.id().name.clone(),
                has_same_timing: event.rule.signature_without_zone() == line.rule.signature_without_zone(),
            });
            found.extend(alike.min_by_key(|leftover| !leftover.has_same_timing));
        }
    }
    found
}

fn bare_command(job: &Job) -> &str {
    shell::scan(&job.command).without_closing_comment.trim()
}

/// One command does other work with another account, input or variable, or on the files of another folder.
fn does_same(one: &Job, other: &Job) -> bool {
    let user = |job: &Job| match &job.exec.user {
        Some(name) => Account::named(name).ok().map(|account| account.user.as_raw()),
        None => Some(account::own_id()),
    };
    let folders = [one, other].map(|job| job.exec.folder(job.exec.home().as_deref()));
    let names_other_file = |word: &str| {
        let [one, other] = folders.each_ref().map(|folder| folder.join(word).canonicalize().ok());
        one != other
    };
    let command = bare_command(one);
    user(one) == user(other)
        && one.exec.stdin == other.exec.stdin
        && !have_other_variables(one, other)
        && (command.starts_with("cd /") || !command.split_whitespace().any(names_other_file))
}

/// Whether both set a variable, and differently, as for two tenants. Those that steer cron itself do not count.
pub fn have_other_variables(one: &Job, other: &Job) -> bool {
    const OF_CRON: [&str; 6] = ["PATH", "SHELL", "HOME", "MAILTO", "MAILFROM", "SCHED_MAIL_FROM"];
    let [one, other] = [one, other].map(|job| job.exec.variables().collect::<HashMap<_, _>>());
    one.iter().any(|(name, value)| !OF_CRON.contains(name) && other.get(name).is_some_and(|its| its != value))
}
