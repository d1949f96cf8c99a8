//! `sched interrupt`

use super::exit::CommandResult;
use super::options::GlobalOptions;
use super::output::{self, print_line, warn_if_never_ticked};
use crate::run::Purpose;

pub fn run(options: &GlobalOptions) -> CommandResult {
    let project = options.project(Purpose::Records)?;
    let apps = &project.schedule.apps;
    let exit = output::schedule_errors(&project.schedule);
    warn_if_never_ticked(&project, apps);
    project.state.prepare()?;
    apps.iter().try_for_each(|app| project.state.interrupt(app))?;
    apps.iter().try_for_each(|app| {
        print_line(format_args!("The running tick of {app}, if any, starts no more sub-minute runs."))
    })?;
    Ok(exit)
}
