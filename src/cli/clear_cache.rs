//! `sched clear-cache`

use std::collections::HashSet;

use chrono::Utc;

use super::exit::{CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::{self, print_line, warn_if_never_ticked};
use super::reporter::Reporter;
use crate::run::{self, Background, Purpose};
use crate::text::counted;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also release the locks of jobs that still run, as `finish` does
    #[arg(long)]
    force: bool,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let project = options.project(Purpose::Records)?;
    let schedule = &project.schedule;
    let exit = output::schedule_errors(schedule);
    warn_if_never_ticked(&project, &schedule.apps);
    let statuses = project.statuses(Utc::now(), None)?;
    let supervisor = options.supervisor(Background::Detached, Reporter::default())?;
    let is_ours = |app: &_| schedule.apps.is_empty() || schedule.apps.contains(app);
    let mut closed =
        supervisor.report_if_err(run::close_lost_runs(&supervisor, schedule, is_ours)).unwrap_or(0);
    for app in schedule.shared_apps().into_iter().filter(|_| !project.has_outage()) {
        closed += supervisor.report_if_err(run::sweep(&supervisor, schedule, app)).unwrap_or(0);
    }
    let exit = exit.max(CommandStatus::unless_failed(supervisor.join()));
    print_line(format_args!("Closed {}.", counted(closed, "lost run")))?;

    let mut seen = HashSet::new();
    let held = statuses.iter().filter_map(|status| status.event.job.mutex().zip(status.holder.as_ref()));
    for (mutex, holder) in held.filter(|(mutex, _)| seen.insert(mutex.clone())) {
        if arguments.force {
            super::finish::print_result(
                &mutex,
                &run::finish_lock(&supervisor, &mutex, None, None, schedule)?,
            )?;
        } else {
            print_line(format_args!(
                "The lock {mutex} is held by {}; --force releases it.",
                holder.describe(Utc::now())
            ))?;
        }
    }
    Ok(exit)
}
