//! The flags with which `test`, `trigger` and `backfill` say what to run.

use chrono::Utc;

use super::exit::CommandError;
use super::options::GlobalOptions;
use super::reporter::Reporter;
use super::time::{self, Span};
use crate::health::audit::SlotHistory;
use crate::model::claim::{ClaimKind, Seen};
use crate::model::event::Event;
use crate::model::job::Job;
use crate::model::params::Params;
use crate::model::run_kind::RunKind;
use crate::model::slot_status::SlotStatus;
use crate::project::Project;
use crate::run::{self, Background, Request};
use crate::timing::Slot;

#[derive(clap::Args)]
pub struct ParamFlags {
    /// A value for one of the event's `params`; repeatable
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = name_and_value)]
    pub params: Vec<(String, String)>,
}

impl ParamFlags {
    pub fn resolve(&self, job: &Job) -> Result<Params, CommandError> {
        let given = self.params.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        Params::resolve(&job.params, given).map_err(CommandError::Usage)
    }
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it like region=eu")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

#[derive(clap::Args)]
pub struct RequestFlags {
    #[command(flatten)]
    params: ParamFlags,
    /// Run it for this past slot, and give the slot the run's result; a date will do if it has one slot
    #[arg(long, value_name = "TIME", value_parser = Span::parse)]
    slot: Option<Span>,
    /// Allow a --slot that is no gap
    #[arg(long, requires = "slot")]
    again: bool,
}

impl RequestFlags {
    /// One for each event that `typed` means. If one is refused, none starts.
    pub fn requests<'a>(
        &self,
        options: &GlobalOptions,
        project: &'a Project,
        typed: &str,
        kind: RunKind,
    ) -> Result<Vec<(&'a Event, Request)>, CommandError> {
        let events = project.schedule.find_all(typed).map_err(CommandError::Usage)?;
        events.into_iter().map(|event| Ok((event, self.request(options, project, event, kind)?))).collect()
    }

    fn request(
        &self,
        options: &GlobalOptions,
        project: &Project,
        event: &Event,
        kind: RunKind,
    ) -> Result<Request, CommandError> {
        let mut request = Request::manual(&event.job);
        (request.attempt.params, request.attempt.kind) = (self.params.resolve(&event.job)?, kind);
        let Some(span) = self.slot else { return Ok(request) };
        time::check_past("--slot", span.first, Utc::now())?;
        if kind.keeps_record() {
            close_lost_runs(options, project, event)?;
        }
        let (slot, seen) = only_slot(project, event, span)?;
        request.attempt.slot = Some(slot);
        if !kind.keeps_record() {
            return Ok(request);
        }
        let (shown, reason) = (time::show_slot(slot.timestamp()), seen.status.reason());
        if seen.status == SlotStatus::Running {
            return Err(CommandError::Usage(format!("the slot {shown} is being served: {reason}")));
        } else if !seen.status.is_gap() && !self.again {
            let message = format!("the slot {shown} is no gap: {reason}; add --again to run it all the same");
            return Err(CommandError::Usage(message));
        }
        Ok(Request { claim: ClaimKind::PastSlot(seen), ..request })
    }
}

fn only_slot(project: &Project, event: &Event, span: Span) -> Result<(Slot, Seen), CommandError> {
    let history = complete_history(project, event, span)?.with_fallback(&event.rule);
    let (shown, found) =
        (time::show_here(span.first), history.to_claim(|_| true).take(2).collect::<Vec<_>>());
    Err(CommandError::Usage(match found[..] {
        [only] => return Ok(only),
        [] => {
            let before =
                event.rule.latest(Slot::UNIX_EPOCH, span.first).map(|slot| time::exact(slot.timestamp()));
            let hint = before.map(|slot| format!("; the one before is {slot}")).unwrap_or_default();
            format!("{} has no past slot at {shown}{hint}", event.id())
        }
        [(first, _), ..] => {
            format!(
                "{} has several slots on that day; give a time, such as {}",
                event.id(),
                time::exact(first.timestamp())
            )
        }
    }))
}

/// Nothing may be run on what this host alone knows of a shared event.
pub fn complete_history(project: &Project, event: &Event, span: Span) -> Result<SlotHistory, CommandError> {
    let range = span.first.timestamp()..=span.last.timestamp();
    let history = project.slot_history(event, range, Utc::now())?;
    project.outage.get().map_or(Ok(history), |outage| Err(CommandError::Other(outage.clone())))
}

/// As the next tick would, so that no such run is closed after its slot has been claimed again.
pub fn close_lost_runs(
    options: &GlobalOptions,
    project: &Project,
    event: &Event,
) -> Result<(), CommandError> {
    let (supervisor, app) = (options.supervisor(Background::Attached, Reporter::default())?, &event.id().app);
    let closed = match event.job.sharing {
        Some(_) => run::sweep(&supervisor, &project.schedule, app),
        None => run::close_lost_runs(&supervisor, &project.schedule, |other| other == app),
    };
    supervisor.join();
    Ok(closed.map(drop)?)
}
