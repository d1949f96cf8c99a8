//! Is the schedule valid, would its commands be found, and would anybody hear of a failure?

use std::cell::LazyCell;
use std::collections::HashSet;
use std::path::Path;

use super::Installation;
use super::finding::{Check, Finding, Verdict};
use super::fix::{edit, own_command, reinstall, word};
use crate::cli::install::{self, Caller, CronMail};
use crate::cli::options::GlobalOptions;
use crate::config::import::crontab::Form;
use crate::config::lint::{self, Environments, Inherited};
use crate::config::source::Format;
use crate::model::diagnostic::Diagnostic;
use crate::model::event::Schedule;
use crate::model::key::{Key, Warning};
use crate::text::counted;

/// Of each kind. `check` lists them all.
const MOST_LISTED: usize = 10;

pub fn of_schedule(options: &GlobalOptions, schedule: &Schedule) -> Vec<Finding> {
    if let Err(error) = options.sources() {
        return vec![Check::Schedule.fault(error.message, own_command(options, "init"))];
    }
    let faults = schedule.errors.iter().map(|error| Check::Schedule.fault(located(error), edit_at(error)));
    let mut findings = at_most(faults.collect(), options);
    if let Some(file) = schedule.files.first().filter(|_| findings.is_empty() && schedule.events.is_empty()) {
        findings.push(Check::Schedule.warning("it has no events", edit(Path::new(&file.label), None)));
    }
    Check::Schedule.or_ok(findings, format!("{} and no errors", counted(schedule.events.len(), "event")))
}

pub fn of_commands(installation: &Installation) -> Vec<Finding> {
    let Installation { schedule, inherited, now, .. } = installation;
    let is_obstacle = |warning, diagnostic: &Diagnostic| match warning {
        Warning::NotOnPath | Warning::MissingPath | Warning::BadEnvFile => true,
        // In a command it is only a guess.
        Warning::UnknownVariable => diagnostic.key.as_deref() != Some(Key::Command.name()),
        _ => false,
    };
    let unfound_here = LazyCell::new(|| {
        let with_own_path = Inherited { variables: inherited.variables.clone(), ..*inherited }
            .with_path_of_ticks(std::env::var("PATH").ok());
        lint::of_events(schedule, &with_own_path, *now)
            .into_iter()
            .filter(|(_, warning, _)| *warning == Warning::NotOnPath)
            .map(|(event, ..)| event.id())
            .collect::<HashSet<_>>()
    });
    let found = lint::of_events(schedule, inherited, *now).into_iter();
    let found = found.filter(|(event, warning, diagnostic)| {
        is_obstacle(*warning, diagnostic) && event.is_active(installation.environment)
    });
    let faults = found.map(|(event, warning, diagnostic)| {
        let is_on_own_path = warning == Warning::NotOnPath && !unfound_here.contains(event.id());
        let chmod = diagnostic.message.split('`').find(|part| part.starts_with("chmod +x "));
        let fix = match installation.caller.filter(|_| is_on_own_path) {
            Some(caller) => reinstall(caller, installation),
            None => chmod.map_or_else(|| edit_at(&diagnostic), String::from),
        };
        Check::Commands.fault(located(&diagnostic), fix)
    });
    let mut findings = at_most(faults.collect(), installation.options);
    let mut environments = Environments::new(inherited);
    let unread = installation.active_events().find(|event| !environments.of(&event.job).is_known());
    if let Some(event) = unread.filter(|_| findings.is_empty()) {
        let name = &event.id().name;
        findings.push(
            Check::Commands
                .unknown(format!("the env_file of `{name}` cannot be read from here, and may set its PATH")),
        );
    }
    Check::Commands
        .or_ok(findings, format!("no program, script or variable is missing, with {}", inherited.path_label))
}

pub fn of_alerts(installation: &Installation) -> Vec<Finding> {
    let unreported = install::unreported(installation.active_events(), &installation.inherited);
    let Some(first) = unreported.first() else {
        return vec![
            Check::Alerts.ok("every event tells someone of a failure; `sched notify-test` tries the alerts"),
        ];
    };
    let subject = install::names_of(&unreported);
    let mail = installation.caller.map_or(CronMail::NotCron, Caller::mail);
    vec![match mail {
        CronMail::To(address) if address.contains('@') => Check::Alerts.ok(format!("cron mails a failure of {subject} to {address}")),
        CronMail::To(address) => Check::Alerts.unknown(format!("a failure of {subject} is only mailed by cron, to the local mailbox of {address}; does anybody read that?")),
        unsent => {
            let advice = install::advice_on_alerts(installation.schedule, first);
            let message = format!("nobody would hear of a failure of {subject}{unsent}; {advice}");
            let is_file = installation.schedule.files.iter().any(|file| !file.is_crontab && Path::new(&file.label) == &*first.origin.file) && first.origin.file.is_file();
            let fix = if is_file { edit(&first.origin.file, None) } else { convert_command(installation, &first.origin.file) };
            Check::Alerts.fault(message, fix)
        }
    }]
}

/// For a crontab or a Laravel application, which have no place for keys.
fn convert_command(installation: &Installation, source: &Path) -> String {
    let named = installation.options.named_sources().iter().find(|named| source.starts_with(&named.path));
    let flags = match named.map(|named| named.format) {
        Some(Format::Crontab(Form::User(dialect))) => format!("--dialect {}", dialect.name()),
        _ => "--system".to_owned(),
    };
    let (path, file) = (word(source), "schedules/main.yaml");
    let text = match source.is_dir() {
        true => format!("echo laravel: {path}"),
        false => format!("sched import crontab {path} {flags}"),
    };
    format!("mkdir -p schedules && (set -C; {text} > {file}) && {}", edit(Path::new(file), None))
}

fn located(diagnostic: &Diagnostic) -> String {
    diagnostic.to_string().replacen(": error: ", ": ", 1).replacen(": warning: ", ": ", 1)
}

fn edit_at(diagnostic: &Diagnostic) -> String {
    edit(Path::new(&diagnostic.file), diagnostic.line)
}

fn at_most(mut findings: Vec<Finding>, options: &GlobalOptions) -> Vec<Finding> {
    if let Some(Finding { check, verdict: Verdict::Fault, .. }) = findings.get(MOST_LISTED) {
        let more =
            check.fault(format!("and {} more", findings.len() - MOST_LISTED), own_command(options, "check"));
        findings.splice(MOST_LISTED.., [more]);
    }
    findings
}
