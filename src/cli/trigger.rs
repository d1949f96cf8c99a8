//! `sched trigger`

use std::sync::Arc;

use super::exit::{Answer, Exit, Failure};
use super::output::{complain, say};
use super::places::{Places, warn_if_never_ticked};
use crate::job::{Job, Placement};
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
    let job = Arc::new(Job { placement: Placement::Background, ..Job::clone(&event.job) });
    let supervisor = places.supervisor(Background::Detached, Announcer)?;
    supervisor.start(&job, &project.schedule.followers);
    Ok(Exit::unless_failed(supervisor.finish()))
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
