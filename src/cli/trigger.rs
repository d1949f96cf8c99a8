//! `sched trigger`

use super::exit::{CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::{print_error, print_line, warn_if_never_ticked};
use super::request::RequestFlags;
use crate::model::run_kind::RunKind;
use crate::run::{self, Background, Observer, Purpose, Report};

#[derive(clap::Args)]
pub struct Arguments {
    /// The event to start
    event: String,
    #[command(flatten)]
    request: RequestFlags,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let project = options.project(Purpose::Look)?;
    let requests = arguments.request.requests(options, &project, &arguments.event, RunKind::Usual)?;
    warn_if_never_ticked(&project, requests.first().map(|(event, _)| &event.id().app));
    let supervisor = options.supervisor(Background::Detached, StartPrinter)?;
    // `StartPrinter` has printed the report or the error.
    let mut reported = true;
    for (event, request) in requests {
        reported &= run::trigger(&supervisor, &event.job, &project.schedule.linked, request).is_ok();
    }
    Ok(CommandStatus::unless_failed(supervisor.join() && reported))
}

struct StartPrinter;

impl Observer for StartPrinter {
    fn report(&self, report: &Report) {
        match report.event().zip(report.run()) {
            // An error has said why.
            _ if matches!(report, Report::Elsewhere { attempt, reason } if attempt.slot.is_none() || reason.is_none()) =>
                {}
            Some((event, run)) if !report.is_trouble() && !matches!(report, Report::Elsewhere { .. }) => {
                _ = print_line(format_args!("{event}: run {run} {}", report.headline()))
            }
            _ => print_error(report.message_for_cron()),
        }
    }
}
