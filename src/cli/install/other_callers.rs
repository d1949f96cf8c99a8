//! Lines and units of other schedules that have `sched` run the same Laravel tasks.

use std::fmt;
use std::path::{Path, PathBuf};

use super::caller::{Caller, Location, lasting_paths};
use super::leftovers::have_other_variables;
use crate::config;
use crate::config::source::{Source, as_typed};
use crate::model::event::{Event, Schedule};
use crate::model::generator::{Generator, GeneratorKind};
use crate::model::job::{Job, shell_word};

pub struct OtherCaller<'a> {
    pub caller: &'a Caller,
    folder: PathBuf,
    /// It has another app or state, so it does not see this schedule's claims.
    pub runs_twice: bool,
}

impl OtherCaller<'_> {
    /// What follows `sched` in the command that removes it, if `install` wrote it.
    pub fn uninstall_words(&self) -> Option<String> {
        let word = |path: &Path| shell_word(&path.to_string_lossy()).into_owned();
        let mut words = match &self.caller.location {
            _ if !self.caller.is_labelled => return None,
            Location::Crontab { file: None, .. } => "uninstall".to_owned(),
            Location::Unit(file) if file.parent() == super::systemd::unit_folder().as_deref() => {
                "uninstall --systemd".to_owned()
            }
            Location::Unit(file) => format!("uninstall --systemd --unit-dir {}", word(file.parent()?)),
            _ => return None,
        };
        for source in self.caller.sources() {
            words += &format!(" {} {}", source.format.flag()?, word(&source.path));
        }
        Some(words)
    }
}

impl fmt::Display for OtherCaller<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let effect = match self.runs_twice {
            true => " under another app or state, so each would run twice",
            false => ", so a run may get the settings of either",
        };
        let how = self.uninstall_words().map(|words| format!(" with `sched {words}`")).unwrap_or_default();
        let (location, folder) = (&self.caller.location, self.folder.display());
        write!(formatter, "{location} also runs the tasks of {folder}{effect}. Remove it{how}")
    }
}

/// `callers` are those of other schedules, and `state` is this schedule's folder.
pub fn of_same_tasks<'a>(callers: &'a [Caller], schedule: &Schedule, state: &Path) -> Vec<OtherCaller<'a>> {
    let ours = tasks_in(&schedule.generated.generators, &schedule.events);
    let real = |path: &Path| path.canonicalize().or_else(|_| as_typed(path)).ok();
    let compare = |caller: &'a Caller| {
        // Reading a pipe could block. No generator is asked.
        let is_stored = |source: &&Source| {
            source.lasting_path().is_some() && (source.path.is_file() || source.path.is_dir())
        };
        let files = config::read(&caller.sources().iter().filter(is_stored).cloned().collect::<Vec<_>>());
        let generators: Vec<Generator> = files.generators().cloned().collect();
        let events = files.without_generated().events;
        let has_same_state = caller.named.as_ref().ok()?.state_dir.as_deref().and_then(real) == real(state);
        let theirs = tasks_in(&generators, &events);
        let pairs = ours.iter().flat_map(|one| theirs.iter().map(move |other| (one, other)));
        let found = pairs.filter(|(one, other)| one.overlaps(other)).map(|(one, other)| OtherCaller {
            caller,
            folder: one.folder.to_owned(),
            runs_twice: !has_same_state || one.job.id.app != other.job.id.app,
        });
        found.max_by_key(|found| found.runs_twice)
    };
    callers
        .iter()
        .filter(|caller| !ours.is_empty() && caller.obstacle.is_none())
        .filter_map(compare)
        .collect()
}

/// What a schedule runs of a Laravel application.
struct Tasks<'a> {
    folder: &'a Path,
    /// `None` for all of them.
    id: Option<&'a str>,
    job: &'a Job,
}

impl Tasks<'_> {
    fn overlaps(&self, other: &Self) -> bool {
        self.id.zip(other.id).is_none_or(|(one, other)| one == other)
            && lasting_paths(self.folder).any(|one| lasting_paths(other.folder).any(|other| other == one))
            && !have_other_variables(self.job, other.job)
    }
}

fn tasks_in<'a>(generators: &'a [Generator], events: &'a [Event]) -> Vec<Tasks<'a>> {
    let listed = generators.iter().filter_map(|generator| match &generator.kind {
        GeneratorKind::Laravel(app) => Some(Tasks { folder: &app.folder, id: None, job: &generator.job }),
        GeneratorKind::Command { .. } => None,
    });
    let mut tasks: Vec<Tasks> = listed.collect();
    let single = events.iter().filter(|event| event.job.enabled).filter_map(|Event { job, .. }| {
        job.laravel_task().map(|task| Tasks { folder: &task.app.folder, id: Some(&task.id), job })
    });
    let single: Vec<Tasks> = single.filter(|one| tasks.iter().all(|all| all.folder != one.folder)).collect();
    tasks.extend(single);
    tasks
}
