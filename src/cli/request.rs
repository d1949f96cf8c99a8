//! The flags with which `test`, `trigger` and `backfill` say what to run.

use super::exit::CommandError;
use super::options::GlobalOptions;
use super::reporter::Reporter;
use super::time;
use crate::model::event::Event;
use crate::model::job::Job;
use crate::model::params::Params;
use crate::model::run_kind::RunKind;
use crate::project::{Project, SlotChoice};
use crate::run::{Background, Request};
use crate::timing::Span;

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
        if kind.keeps_record() {
            close_lost_runs(options, project, event)?;
        }
        Ok(project.for_slot(event, request, SlotChoice { span, again: self.again }, &time::WORDING)?)
    }
}

pub fn close_lost_runs(
    options: &GlobalOptions,
    project: &Project,
    event: &Event,
) -> Result<(), CommandError> {
    let supervisor = options.supervisor(Background::Attached, Reporter::default())?;
    let closed = project.close_lost_runs(&supervisor, event);
    supervisor.join();
    Ok(closed?)
}
