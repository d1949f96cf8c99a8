//! `sched logs`

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use super::exit::{CommandError, CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::print_error;
use crate::model::record::{Outcome, RunId};
use crate::project::{Project, Refusal};
use crate::run::Purpose;
use crate::state::LogReader;

#[derive(clap::Args)]
pub struct Arguments {
    /// A run's id, or an event for its latest run
    #[arg(value_name = "EVENT or RUN-ID")]
    subject: String,
    /// Keep printing until the run ends
    #[arg(short, long)]
    follow: bool,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let project = options.project(Purpose::Records)?;
    let Some(id) = find_run(&project, &arguments)? else {
        print_error(format_args!("sched: {} has not run yet", arguments.subject));
        return Ok(CommandStatus::Fine);
    };
    let mut reader = LogReader::new(id);
    let mut out = io::stdout().lock();
    loop {
        // Asked first, so that the last read comes after the end.
        let open = arguments.follow && project.active_run(id)?.is_some();
        let record = project.record(id)?;
        if let Some(record) = &record {
            out.write_all(&project.read_log(record, &mut reader)?)?;
        }
        out.flush()?;
        if !open || record.as_ref().is_some_and(|record| record.outcome != Outcome::Running) {
            if reader.position == 0 && project.was_output_removed(id)? {
                print_error(format_args!(
                    "sched: the output of run {id} was removed to stay within `keep_output`"
                ));
            } else if let Some(record) = record.filter(|_| reader.position == 0 && io::stderr().is_terminal())
            {
                print_error(format_args!(
                    "sched: no output is kept; run {id} {}",
                    record.in_past_tense().summary()
                ));
            }
            return Ok(CommandStatus::Fine);
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

fn find_run(project: &Project, arguments: &Arguments) -> Result<Option<RunId>, CommandError> {
    let typed = &arguments.subject;
    let id = typed.parse::<RunId>().ok();
    if let Some(id) = id
        && (project.active_run(id)?.is_some() || project.record(id)?.is_some())
    {
        return Ok(Some(id));
    }
    let events = project.identify_all(typed).map_err(|refusal| match (id, refusal) {
        (Some(id), Refusal::NotFound(_)) => {
            Refusal::NotFound(format!("no run {id} is on record; it may have been pruned"))
        }
        (_, refusal) => refusal,
    })?;
    // Someone who follows is after a run that is about to start, rather than one that has ended.
    let active = if arguments.follow { project.active_runs_of(&events)? } else { Vec::new() };
    Ok(match project.last_run(&events)? {
        Some(last) if last.outcome == Outcome::Running => Some(last.id),
        last => active.first().map(|run| run.attempt.id).or(last.map(|last| last.id)),
    })
}
