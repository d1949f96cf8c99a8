//! `sched ps`

use chrono::Utc;

use super::exit::{CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::{self, BOLD, CYAN, DIM, PLAIN, RED, YELLOW};
use super::table::{Fit, Table, cell};
use super::time;
use crate::model::reason::Reason;
use crate::run::Purpose;
use crate::text::brief_so_far;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let project = options.project(Purpose::Records)?;
    let (runs, now) = (project.active_runs()?, Utc::now());
    if arguments.json {
        output::json(&runs.iter().map(|run| run.to_json(now)).collect::<Vec<_>>())?;
    } else if runs.is_empty() {
        let place = if project.has_outage() { " on this host" } else { "" };
        output::print_line(format_args!("Nothing is running or waiting{place}."))?;
    } else {
        let mut table = Table::new(&[
            ("RUN", Fit::Keep),
            ("EVENT", Fit::Keep),
            ("STATE", Fit::Keep),
            ("FOR", Fit::Keep),
            ("HOST", Fit::Shrink),
            ("PID", Fit::Drop),
            ("SLOT", Fit::Drop),
        ]);
        for run in &runs {
            let style = if run.is_lost { RED } else { run.waits_for.as_ref().map_or(CYAN, |_| YELLOW) };
            let cells = vec![
                cell(run.attempt.id, DIM),
                cell(project.schedule.label(&run.attempt.event), BOLD),
                cell(run.state(), style),
                cell(brief_so_far(run.elapsed(now)), PLAIN),
                cell(&run.host, PLAIN),
                cell(run.pid.map(|pid| pid.to_string()).unwrap_or_default(), DIM),
                cell(run.attempt.slot.map(time::show_here).unwrap_or_default(), DIM),
            ];
            let why = run.waits_for.clone().or(run.is_lost.then(|| Reason::SupervisorDied.to_string()));
            let notes = [why, Some(run.attempt.notes().join("; ")).filter(|notes| !notes.is_empty())];
            table.push(cells, notes.into_iter().flatten().map(|note| cell(note, PLAIN)).collect());
        }
        table.print()?;
    }
    Ok(CommandStatus::Fine)
}
