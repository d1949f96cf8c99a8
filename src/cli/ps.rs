//! `sched ps`

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::exit::{CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::{self, BOLD, CYAN, DIM, PLAIN, RED, YELLOW};
use super::table::{Fit, Table, cell};
use super::time;
use crate::model::reason::Reason;
use crate::project::RunDetails;
use crate::run::Purpose;
use crate::text::brief;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let project = options.project(Purpose::Records)?;
    let (runs, now) = (project.run_details()?, Utc::now());
    if arguments.json {
        output::json(&runs.iter().map(|run| as_json(run, now)).collect::<Vec<_>>())?;
    } else if runs.is_empty() {
        let place = if project.outage.get().is_some() { " on this host" } else { "" };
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
                cell(state(run), style),
                cell(brief(Duration::from_secs(elapsed(run, now).as_secs().max(1))), PLAIN),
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

fn state(run: &RunDetails) -> &'static str {
    match run {
        RunDetails { is_lost: true, .. } => "lost",
        RunDetails { waits_for: Some(_), .. } => "waiting",
        _ => "running",
    }
}

fn elapsed(run: &RunDetails, now: DateTime<Utc>) -> Duration {
    (now - run.since).to_std().unwrap_or_default()
}

fn as_json(run: &RunDetails, now: DateTime<Utc>) -> Value {
    let attempt = &run.attempt;
    json!({
        "id": attempt.id,
        "app": attempt.event.app,
        "event": attempt.event.name,
        "slot": attempt.slot,
        "trigger": attempt.trigger,
        "attempt": attempt.number,
        "shard": attempt.shard,
        "params": attempt.params,
        "state": state(run),
        "since": run.since,
        "duration_ms": elapsed(run, now).as_millis() as u64,
        "host": run.host,
        "pid": run.pid,
        "waits_for": run.waits_for,
    })
}
