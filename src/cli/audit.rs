//! `sched audit`

use std::io::{self, BufWriter, Write};

use chrono::{DateTime, Utc};
use unicode_width::UnicodeWidthStr;

use super::exit::{CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::{self, BOLD, DIM, GREEN, PLAIN, RED, YELLOW, paint, warn_if_never_ticked};
use super::time;
use crate::health::audit::{StatusRange, Tally};
use crate::model::slot_status::SlotResult;
use crate::project::{Audit, Project};
use crate::run::Purpose;
use crate::text::counted;
use crate::timing::Span;

/// The most ranges that are printed for each of several events, and for one that was named.
const SHOWN_OF_EACH: usize = 10;
const SHOWN_OF_ONE: usize = 200;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this event
    event: Option<String>,
    /// The start of the range; a duration is that long ago [default: 7 days before its end]
    #[arg(long, value_name = "TIME", value_parser = time::parse_since)]
    since: Option<DateTime<Utc>>,
    /// The end of the range; a date includes that day [default: now]
    #[arg(long, value_name = "TIME", value_parser = Span::parse)]
    until: Option<Span>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let now = Utc::now();
    let span = Audit::span(arguments.since, arguments.until, now, &time::WORDING)?;
    let project = options.project(Purpose::Health)?;
    let schedule = &project.schedule;
    let events = project.known_events(arguments.event.as_deref())?;
    // An event with a mistake is not among them, and its slots are being missed.
    let exit =
        if arguments.event.is_none() { output::schedule_errors(schedule) } else { CommandStatus::Fine };
    let audits = project.audit(events, span, now, &options.typed)?;
    if audits.iter().all(|audit| audit.tally.expected() == 0) {
        warn_if_never_ticked(&project, &schedule.apps);
    }
    if arguments.json {
        output::json(&audits.iter().map(Audit::to_json).collect::<Vec<_>>())?;
    } else {
        let mut out = BufWriter::new(io::stdout().lock());
        let (first, last) = (time::show_here(span.first), time::show_here(span.last.min(now)));
        writeln!(out, "{}", paint(DIM, format!("Slots from {first} to {last}")))?;
        print(&mut out, &project, &audits)?;
        out.flush()?;
    }
    Ok(exit.max(CommandStatus::unless_failed(!audits.iter().any(|audit| audit.tally.has_trouble()))))
}

fn print(out: &mut impl Write, project: &Project, audits: &[Audit]) -> io::Result<()> {
    let labels: Vec<String> = audits.iter().map(|audit| project.schedule.label(&audit.event)).collect();
    let width = labels.iter().map(|label| label.width()).max().unwrap_or(0);
    let shown = if audits.len() == 1 { SHOWN_OF_ONE } else { SHOWN_OF_EACH };
    for (Audit { tally, backfill, .. }, label) in audits.iter().zip(labels) {
        let padding = " ".repeat(width - label.width());
        writeln!(out, "{}{padding}  {}", paint(BOLD, &label), counts(tally))?;
        let hidden = tally.ranges.len().saturating_sub(shown);
        if hidden > 0 {
            let note = format!("{} before these; --json has them all", counted(hidden, "range"));
            writeln!(out, "  {}", paint(DIM, note))?;
        }
        for StatusRange { first, last, slots, status } in &tally.ranges[hidden..] {
            let until = if first == last { String::new() } else { format!(" to {}", time::show_slot(*last)) };
            let result = format!("{slots} {}", status.result().word());
            let result = paint(if status.is_trouble() { RED } else { YELLOW }, result);
            writeln!(out, "  {}{until}  {result}: {}", time::show_slot(*first), status.reason())?;
        }
        backfill.iter().try_for_each(|command| writeln!(out, "  {command}"))?;
    }
    Ok(())
}

/// "7 slots: 4 succeeded, 3 missed"
fn counts(tally: &Tally) -> String {
    let found = SlotResult::ALL.into_iter().filter(|result| tally.count(*result) > 0);
    let found: Vec<_> = found.map(|result| format!("{} {}", tally.count(result), result.word())).collect();
    let style = match tally.count(SlotResult::Succeeded) {
        _ if tally.has_trouble() => RED,
        _ if !tally.ranges.is_empty() => YELLOW,
        0 => PLAIN,
        _ => GREEN,
    };
    match tally.expected() {
        0 => paint(DIM, "no slots"),
        slots => format!("{}: {}", counted(slots, "slot"), paint(style, found.join(", "))),
    }
}
