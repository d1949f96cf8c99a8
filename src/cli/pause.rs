//! `sched pause` and `sched resume`

use std::time::Duration;

use chrono::{DateTime, Utc};

use super::exit::{CommandError, CommandResult, CommandStatus};
use super::options::{GlobalOptions, text_variable};
use super::output::{self, print_line, warn_if_never_ticked};
use super::time;
use crate::model::name::Name;
use crate::model::pause::{PauseNote, PauseScope};
use crate::project::Project;
use crate::run::Purpose;
use crate::sys::account::{self, Account};
use crate::text::parse_duration;
use crate::timing::Span;

#[derive(clap::Args)]
pub struct Subject {
    /// One event [default: the whole app]
    event: Option<String>,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// End the pause after this long
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration, conflicts_with = "until")]
    length: Option<Duration>,
    /// End the pause at this time; a date includes that day
    #[arg(long, value_name = "TIME", value_parser = Span::parse)]
    until: Option<Span>,
    /// Why, for `status` and `list` to show
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Arguments {
    fn note(&self, now: DateTime<Utc>) -> Result<PauseNote, String> {
        let until = self.length.map(|length| now + length).or(self.until.map(Span::end));
        PauseNote::new(author(), now, until, self.reason.as_deref(), time::show_here)
    }
}

/// Under `sudo`, the person who called it.
fn author() -> String {
    let name = text_variable("SUDO_USER").or_else(|| Some(Account::current()?.name));
    format!("{}@{}", name.unwrap_or_else(|| account::own_id().to_string()), crate::sys::host_name())
}

/// An app, and one of its events or none for all.
type PauseTarget<'a> = (&'a Name, Option<&'a Name>);

pub fn pause(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let note = arguments.note(Utc::now()).map_err(CommandError::Usage)?;
    let project = options.project(Purpose::Look)?;
    let (targets, exit) = targets(&project, &arguments.subject)?;
    targets.iter().try_for_each(|(app, event)| project.set_pause(app, *event, Some(&note)).map(drop))?;
    let until = note.until.map(|until| format!(" until {}", time::show_here(until))).unwrap_or_default();
    for target in targets {
        print_line(format_args!("Paused {}{until}. Runs that have started go on.", label(target)))?;
    }
    Ok(exit)
}

pub fn resume(options: &GlobalOptions, subject: Subject) -> CommandResult {
    let project = options.project(Purpose::Look)?;
    let (targets, exit) = targets(&project, &subject)?;
    let resumed: Result<Vec<bool>, _> =
        targets.iter().map(|(app, event)| project.set_pause(app, *event, None)).collect();
    for (target, was_paused) in targets.iter().zip(resumed?) {
        print_line(if was_paused {
            format!("Resumed {}.", label(*target))
        } else {
            format!("There was no pause of {}.", label(*target))
        })?;
    }
    for status in project.statuses(Utc::now(), None)? {
        let id = status.event.id();
        let concerned =
            targets.iter().any(|(app, event)| **app == id.app && event.is_none_or(|event| *event == id.name));
        match status.pause.map(|pause| pause.scope).filter(|_| concerned) {
            Some(PauseScope::App) => {
                print_line(format_args!("The whole app is still paused; `sched resume` ends that."))?
            }
            Some(PauseScope::Event) => print_line(format_args!("{id} still has a pause of its own."))?,
            None => {}
        }
    }
    Ok(exit)
}

fn targets<'a>(
    project: &'a Project,
    subject: &Subject,
) -> Result<(Vec<PauseTarget<'a>>, CommandStatus), CommandError> {
    let schedule = &project.schedule;
    let (targets, exit): (Vec<PauseTarget>, _) = match &subject.event {
        Some(typed) => {
            let events = schedule.find_all(typed).map_err(CommandError::Usage)?;
            (
                events.iter().map(|event| (&event.id().app, Some(&event.id().name))).collect(),
                CommandStatus::Fine,
            )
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
