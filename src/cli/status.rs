//! `sched status`

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::exit::{CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::{self, BOLD, DIM, GREEN, PLAIN, RED, paint, print_line};
use super::table::{Fit, Table, cell};
use super::time;
use crate::model::pause::Pause;
use crate::project::{EventHealth, Project, Status, Verdict};
use crate::run::Purpose;
use crate::text::{counted, relative};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Judge as if it were this time
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    at: Option<DateTime<Utc>>,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let project = options.project(Purpose::Health)?;
    let now = arguments.at.unwrap_or_else(Utc::now);
    let status = project.status(now)?;
    let printed =
        if arguments.json { output::json(&as_json(&status)) } else { print(&project, &status, now) };
    CommandStatus::of_verdict(status.is_healthy(), printed)
}

fn as_json(status: &Status) -> Value {
    let event = |EventHealth { status, problems, note }: &EventHealth| {
        json!({
            "app": status.event.id().app,
            "name": status.event.id().name,
            "healthy": problems.is_empty(),
            "reasons": problems.iter().map(ToString::to_string).collect::<Vec<_>>(),
            "note": note.as_ref().map(ToString::to_string),
            "paused": status.pause.is_some(),
            "pause": status.pause.as_ref().map(Pause::to_json),
            "last_run": status.summary.last_run,
        })
    };
    json!({
        "healthy": status.is_healthy(),
        "reasons": status.problems.iter().map(|problem| &problem.text).collect::<Vec<_>>(),
        "notes": status.notes,
        "last_tick": status.last_tick,
        "events": status.events.iter().map(event).collect::<Vec<_>>(),
    })
}

fn print(project: &Project, status: &Status, now: DateTime<Utc>) -> std::io::Result<()> {
    let unhealthy = status.events.iter().filter(|health| !health.problems.is_empty()).count();
    let events = counted(status.events.len(), "event");
    let tick =
        status.last_tick.map(|tick| format!("; last tick {}", relative(tick, now))).unwrap_or_default();
    print_line(match (status.is_healthy(), unhealthy) {
        (true, _) => format!("{}: {events}{tick}", paint(GREEN.bold(), "OK")),
        (false, 0) => format!("{}: {events}{tick}", paint(RED.bold(), "UNHEALTHY")),
        (false, _) => format!("{}: {unhealthy} of {events}{tick}", paint(RED.bold(), "UNHEALTHY")),
    })?;
    status
        .problems
        .iter()
        .try_for_each(|problem| print_line(format_args!("  {}", paint(RED, &problem.text))))?;
    status.notes.iter().try_for_each(|note| print_line(format_args!("  {note}")))?;

    let mut events: Vec<&EventHealth> = status.events.iter().collect();
    events.sort_by_key(|health| health.problems.is_empty());
    let mut table = Table::new(&[("", Fit::Keep), ("", Fit::Keep), ("", Fit::Keep)]);
    for health @ EventHealth { status, problems, note } in events {
        let last = status.summary.last_run.as_ref();
        let last = last.map_or_else(
            || "has not run yet".to_owned(),
            |last| format!("{}, started {}", last.outcome, relative(last.started_at, now)),
        );
        let verdict = match health.verdict() {
            Verdict::Healthy => cell("ok", GREEN),
            Verdict::Unknown => cell("unknown", RED),
            Verdict::Unhealthy => cell("unhealthy", RED),
        };
        let notes = problems
            .iter()
            .map(|problem| cell(problem, RED))
            .chain(note.iter().map(|note| cell(note, PLAIN)));
        table.push(
            vec![cell(project.schedule.label(status.event.id()), BOLD), verdict, cell(last, DIM)],
            notes.collect(),
        );
    }
    // A reason is never cut short.
    table.print_within(None)
}
