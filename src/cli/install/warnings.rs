//! What `install` warns of.

use std::path::Path;

use super::caller::Caller;
use super::failure_reports::{CronMail, advice_on_alerts, names_of, unreported};
use super::invocation::Invocation;
use crate::cli::output::warn;
use crate::config::releases;
use crate::config::source::Source;
use crate::model::event::Schedule;

pub fn of_release_folders(invocation: &Invocation, sources: &[Source], state: &Path) {
    let paths = sources.iter().map(|source| source.path.as_path()).chain([Path::new(&invocation.program)]);
    if let Some(path) = paths.into_iter().find(|path| releases::folder_of(path).is_some()) {
        warn(format_args!(
            "{} is in a release folder, so each deploy must install again; if a link follows your deploys, install \
             through that, as in {}",
            path.display(),
            releases::through_current(path).display()
        ));
    }
    let mut existing = state.ancestors().filter_map(|folder| folder.canonicalize().ok());
    if existing.next().is_some_and(|real| releases::folder_of(&real).is_some()) {
        warn(
            "the state folder is in a release folder, so a deploy would lose its locks and history; give another --state-dir",
        );
    }
}

pub fn of_replaced(old: &Caller) {
    let paths: Vec<_> = old.sources().iter().map(|source| source.path.to_string_lossy()).collect();
    warn(format_args!(
        "this replaces what was installed for {}, the same schedule in another release folder",
        paths.join(" and ")
    ));
}

pub fn if_unreported(caller: &Caller, schedule: &Schedule, environment: &str) {
    let inherited = caller.inherited();
    let unreported =
        unreported(schedule.events.iter().filter(|event| event.is_active(environment)), &inherited);
    let mail = caller.mail();
    if let Some(first) = unreported.first().filter(|_| !matches!(mail, CronMail::To(_))) {
        warn(format_args!(
            "nobody would hear of a failure of {}{mail}; {}",
            names_of(&unreported),
            advice_on_alerts(schedule, first)
        ));
    }
}
