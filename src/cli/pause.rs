//! `sched pause` and `sched resume`

use super::exit::{CommandError, CommandResult, CommandStatus};
use super::options::{GlobalOptions, warn_if_never_ticked};
use super::output::{self, print_line};
use crate::model::name::Name;
use crate::model::summary::Pause;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Arguments {
    /// One event [default: the whole app]
    event: Option<String>,
}

/// An app, and one of its events or none for all.
type PauseTarget<'a> = (&'a Name, Option<&'a Name>);

pub fn pause(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let project = options.project()?;
    let (targets, exit) = targets(&project, &arguments)?;
    targets.iter().try_for_each(|(app, event)| project.set_paused(app, *event, true).map(drop))?;
    for target in targets {
        print_line(format_args!("Paused {}. Runs that have started go on.", label(target)))?;
    }
    Ok(exit)
}

pub fn resume(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let project = options.project()?;
    let (targets, exit) = targets(&project, &arguments)?;
    let resumed: Result<Vec<bool>, _> =
        targets.iter().map(|(app, event)| project.set_paused(app, *event, false)).collect();
    for (target, was_paused) in targets.iter().zip(resumed?) {
        print_line(if was_paused {
            format!("Resumed {}.", label(*target))
        } else {
            format!("There was no pause of {}.", label(*target))
        })?;
    }
    for status in project.statuses(chrono::Utc::now(), None)? {
        let id = status.event.id();
        let concerned =
            targets.iter().any(|(app, event)| **app == id.app && event.is_none_or(|event| *event == id.name));
        match status.pause.filter(|_| concerned) {
            Some(Pause::App) => {
                print_line(format_args!("The whole app is still paused; `sched resume` ends that."))?
            }
            Some(Pause::Event) => print_line(format_args!("{id} still has a pause of its own."))?,
            None => {}
        }
    }
    Ok(exit)
}

fn targets<'a>(
    project: &'a Project,
    arguments: &Arguments,
) -> Result<(Vec<PauseTarget<'a>>, CommandStatus), CommandError> {
    let schedule = &project.schedule;
    let (targets, exit): (Vec<PauseTarget>, _) = match &arguments.event {
        Some(typed) => {
            let id = schedule.find(typed).map_err(CommandError::Usage)?.id();
            (vec![(&id.app, Some(&id.name))], CommandStatus::Fine)
        }
        // A file that cannot be read may belong to an app that is now left out.
        None => (schedule.apps.iter().map(|app| (app, None)).collect(), output::schedule_errors(schedule)),
    };
    warn_if_never_ticked(project, targets.iter().map(|(app, _)| *app));
    Ok((targets, exit))
}

fn label((app, event): PauseTarget) -> String {
    event.map_or_else(|| format!("the app {app}"), |event| format!("{app}/{event}"))
}
