//! `sched trigger`

use super::exit::{Answer, Exit, Failure};
use super::output::{complain, say};
use super::places::{Places, warn_if_never_ticked};
use crate::run::{Background, Observer, Report};

#[derive(clap::Args)]
pub struct Arguments {
    /// The event to start
    event: String,
}

pub fn run(places: &Places, arguments: Arguments) -> Answer {
    let project = places.project()?;
    let event = project.schedule.find(&arguments.event).map_err(Failure::Usage)?;
    warn_if_never_ticked(&project, [&event.id().app]);
    let supervisor = places.supervisor(Background::Detached, Announcer)?;
    // The announcer has told of whatever came of it.
    let heard = supervisor.trigger(&event.job, &project.schedule.followers).is_ok();
    Ok(Exit::unless_failed(supervisor.finish() && heard))
}

struct Announcer;

impl Observer for Announcer {
    fn report(&self, report: &Report) {
        match report.event().zip(report.run()) {
            _ if matches!(report, Report::Elsewhere { .. }) => {}
            Some((event, run)) if !report.is_trouble() => {
                _ = say(format_args!("{event}: run {run} {}", report.headline()))
            }
            _ => complain(report.complaint()),
        }
    }
}
