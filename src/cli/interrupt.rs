//! `sched interrupt`

use super::exit::Answer;
use super::output::{self, say};
use super::places::{Places, warn_if_never_ticked};

pub fn run(places: &Places) -> Answer {
    let project = places.project()?;
    let apps = &project.schedule.apps;
    let exit = output::schedule_errors(&project.schedule);
    warn_if_never_ticked(&project, apps);
    project.state.prepare()?;
    apps.iter().try_for_each(|app| project.state.interrupt(app))?;
    apps.iter().try_for_each(|app| {
        say(format_args!("The running tick of {app}, if any, starts no more sub-minute runs."))
    })?;
    Ok(exit)
}
