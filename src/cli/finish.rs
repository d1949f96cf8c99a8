//! `sched finish`

use chrono::Utc;

use super::exit::{CommandError, CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::print_line;
use super::reporter::Reporter;
use crate::model::event::{Event, ambiguous};
use crate::model::name::{EventId, MutexId};
use crate::model::record::RunId;
use crate::project::Project;
use crate::run::{self, Background, Finished, Purpose};
use crate::state::Released;
use crate::text::{quoted, suggest};

#[derive(clap::Args)]
pub struct Arguments {
    /// APP/NAME as `list` prints it, or the name of a mutex or an event
    mutex: String,
    /// The exit code to record for a run whose supervisor has died; without one it is lost
    code: Option<u8>,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let project = options.project(Purpose::Records)?;
    project.state.check_format()?;
    let mutexes = resolve(&project, &arguments.mutex)?;
    let own_run = std::env::var("SCHED_RUN_ID").ok().and_then(|id| id.parse::<RunId>().ok());
    let supervisor = options.supervisor(Background::Detached, Reporter::default())?;
    let mut printed = Ok(());
    for mutex in &mutexes {
        let finished = run::finish_lock(&supervisor, mutex, arguments.code, own_run, &project.schedule)?;
        printed = printed.and_then(|()| print_result(mutex, &finished));
    }
    // The code that it was given is not this command's own failure.
    supervisor.join();
    printed?;
    Ok(CommandStatus::Fine)
}

pub fn print_result(mutex: &MutexId, finished: &Finished) -> std::io::Result<()> {
    print_line(match &finished.released {
        Released::WasFree => format!("The lock {mutex} is free."),
        Released::Kept => format!("The lock {mutex} is not this run's, so it stays held."),
        Released::From(holder) => {
            format!(
                "Released {mutex}, held by {}. That job is still running, and goes on.",
                holder.describe(Utc::now())
            )
        }
    })?;
    finished
        .pools
        .iter()
        .try_for_each(|pool| print_line(format_args!("Freed its place in the pool {pool}.")))?;
    finished
        .closed
        .iter()
        .try_for_each(|record| print_line(format_args!("Closed run {} as {}.", record.id, record.outcome)))
}

/// Several only for a family's name.
fn resolve(project: &Project, typed: &str) -> Result<Vec<MutexId>, CommandError> {
    let schedule = &project.schedule;
    let full = EventId::parse(typed).map(MutexId);
    let declared: Vec<MutexId> = schedule.events.iter().filter_map(|event| event.job.mutex()).collect();
    let mut found: Vec<MutexId> = declared
        .iter()
        .filter(|mutex| full.as_ref() == Some(mutex) || mutex.0.name.as_str() == typed)
        .cloned()
        .collect();
    if found.is_empty() {
        // A lock outlives its event's place in the schedule.
        let in_apps =
            schedule.apps.iter().filter_map(|app| EventId::parse(&format!("{app}/{typed}"))).map(MutexId);
        found.extend(full.into_iter().chain(in_apps).filter(|mutex| project.knows_lock(mutex)));
        let is_held = |mutex| project.state.lock_holder(mutex).is_ok_and(|holder| holder.is_some());
        let of_event = |event: &Event| event.job.mutex().unwrap_or(MutexId(event.id().clone()));
        if !found.iter().any(is_held) && schedule.matching(typed).next().is_some() {
            found = schedule.matching(typed).map(of_event).collect();
        }
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    found.dedup();
    match found.first() {
        Some(first) if found.iter().all(|mutex| mutex.0.app == first.0.app) => Ok(found),
        None => {
            let hint = match suggest(typed, declared.iter().map(|mutex| mutex.0.name.as_str())) {
                hint if hint.is_empty() && !schedule.errors.is_empty() => {
                    "; the schedule has errors, so write APP/NAME".to_owned()
                }
                hint => hint,
            };
            Err(CommandError::Usage(format!("no lock or event is named {}{hint}", quoted(typed))))
        }
        _ => Err(CommandError::Usage(ambiguous(typed, found.iter()))),
    }
}
