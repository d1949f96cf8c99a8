//! `sched kill`

use super::exit::{CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::{print_error, print_line, warn_if_never_ticked};
use crate::model::record::{Attempt, RunId};
use crate::run::Purpose;

#[derive(clap::Args)]
pub struct Arguments {
    /// A run's id, or an event for all its runs
    #[arg(value_name = "EVENT or RUN-ID")]
    subject: String,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let project = options.project(Purpose::Records)?;
    let runs = match arguments.subject.parse::<RunId>().map_or(Ok(None), |id| project.attempt(id))? {
        Some(attempt) => project
            .active_attempts(&attempt)?
            .into_iter()
            .filter(|run| run.attempt.id == attempt.id)
            .collect(),
        None => {
            let events = project.identify_all(&arguments.subject)?;
            warn_if_never_ticked(&project, events.first().map(|event| &event.app));
            project.active_runs_of(&events)?
        }
    };
    if runs.is_empty() && !project.has_outage() {
        print_line(format_args!("{} is not running.", arguments.subject))?;
    }
    let left = project.kill(&runs, "`sched kill`")?;
    let mut exit = CommandStatus::Fine;
    for Attempt { id, event, .. } in runs.iter().map(|run| &run.attempt) {
        if left.contains(id) {
            match project.survivors(event)?.filter(|survivors| survivors.run == *id) {
                Some(survivors) => print_error(format_args!("sched: {event}: {survivors}")),
                None => print_error(format_args!(
                    "sched: run {id} of {event} was told to stop, but has not ended yet"
                )),
            }
            exit = CommandStatus::Failed;
        } else {
            print_line(format_args!("Stopped run {id} of {event}."))?;
        }
    }
    Ok(exit)
}
