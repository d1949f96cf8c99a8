//! `sched backfill`

use std::io::{self, BufWriter, IsTerminal, Write};
use std::ops::ControlFlow;

use chrono::{DateTime, Utc};

use super::exit::{CommandError, CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::{
    BOLD, DIM, GREEN, RED, YELLOW, paint, print_error, print_line, warn, warn_if_never_ticked,
};
use super::request::{ParamFlags, close_lost_runs};
use super::time::{self, WORDING};
use crate::model::event::Event;
use crate::model::slot_status::SlotStatus;
use crate::project::Project;
use crate::project::backfill::{Backfill, BackfillOptions, Turn, TurnReports};
use crate::run::{Background, Observer, Purpose, Report};
use crate::text::{counted, rfc3339};
use crate::timing::Span;

#[derive(clap::Args)]
pub struct Arguments {
    /// The event to run
    event: String,
    /// The start of the range; a duration is that long ago
    #[arg(long, value_name = "TIME", value_parser = time::parse_since)]
    since: DateTime<Utc>,
    /// The end of the range; a date includes that day [default: now]
    #[arg(long, value_name = "TIME", value_parser = Span::parse)]
    until: Option<Span>,
    /// Run every slot in the range, not only the gaps
    #[arg(long)]
    again: bool,
    /// Go on after a slot has failed
    #[arg(long)]
    keep_going: bool,
    /// Start the event's `then_run` after each success
    #[arg(long)]
    followers: bool,
    #[command(flatten)]
    params: ParamFlags,
    /// List the slots that it would run, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Allow more than 10,000 slots
    #[arg(short, long)]
    yes: bool,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let span = BackfillOptions::span(arguments.since, arguments.until, Utc::now(), &WORDING)?;
    let project = options.project(Purpose::Look)?;
    let events = project.schedule.find_all(&arguments.event).map_err(CommandError::Usage)?;
    // Of a family, those that do not run here have no gaps.
    let is_left_out = |event: &&Event| events.len() > 1 && !event.is_active(&project.environment);
    let mut status = CommandStatus::Fine;
    for event in events.iter().copied().filter(|event| !is_left_out(event)) {
        if events.len() > 1 {
            print_line(paint(BOLD, event.id()))?;
        }
        status = status.max(backfill(options, &project, event, &arguments, span)?);
        if status != CommandStatus::Fine && !arguments.keep_going {
            break;
        }
    }
    Ok(status)
}

fn backfill(
    options: &GlobalOptions,
    project: &Project,
    event: &Event,
    arguments: &Arguments,
    span: Span,
) -> CommandResult {
    let Arguments { again, keep_going, followers, .. } = *arguments;
    let params = arguments.params.resolve(&event.job)?;
    if !arguments.dry_run {
        close_lost_runs(options, project, event)?;
    }
    let wanted = BackfillOptions { span, again, keep_going, followers, params, requested_by: None };
    let backfill = Backfill::plan(project, event, wanted)?;
    warn_if_never_ticked(project, [&event.id().app]);
    backfill.warnings(&WORDING).into_iter().for_each(warn);
    if arguments.dry_run {
        return list(&backfill);
    }
    backfill.check_size(arguments.yes, &WORDING)?;
    if backfill.total == 0 {
        let what = if again { "no slot" } else { "no gap" };
        print_line(format_args!("{} has {what} in that range.", event.id()))?;
        return Ok(CommandStatus::Fine);
    }
    serve(options, event, &backfill)
}

fn list(backfill: &Backfill) -> CommandResult {
    let mut out = BufWriter::new(io::stdout().lock());
    for (slot, seen) in backfill.slots() {
        writeln!(out, "{}  {}", rfc3339(slot), paint(DIM, seen.status.result().word()))?;
    }
    out.flush()?;
    let confirm = if backfill.needs_confirmation() { ", given --yes" } else { "" };
    print_error(format_args!("sched: it would run {}{confirm}", counted(backfill.total, "slot")));
    Ok(CommandStatus::Fine)
}

fn serve(options: &GlobalOptions, event: &Event, backfill: &Backfill) -> CommandResult {
    let (reports, total, mut number) = (TurnReports::default(), backfill.total, 0);
    let supervisor = options.supervisor(Background::Attached, ProgressPrinter(reports.clone()))?;
    // A closed pipe must not stop the jobs.
    let say = |line: String| drop(print_line(line));
    say(format!("Backfilling {} of {}, oldest first.", counted(total, "slot"), event.id()));
    let counts = backfill.serve_all(&supervisor, &reports, |slot, turn| {
        let style = match turn {
            Turn::Taken => DIM,
            Turn::Served(SlotStatus::Succeeded, _) => GREEN,
            Turn::Served(SlotStatus::Declined | SlotStatus::ServedByOther | SlotStatus::Running, _) => YELLOW,
            Turn::Served(..) => RED,
        };
        number += 1;
        say(format!("[{number}/{total}] {}  {}", time::show_slot(slot), paint(style, turn)));
        ControlFlow::Continue(())
    });
    let is_fine = supervisor.join();
    let counts = counts?;
    let advice = match (counts.failed + counts.not_tried, backfill.options.again) {
        (0, _) => "",
        (_, false) => " The same command goes on from here.",
        (_, true) => " With --again it would start over; give a later --since to go on.",
    };
    say(format!("{counts}.{advice}"));
    backfill.notes_on_new_gaps()?.into_iter().for_each(warn);
    Ok(CommandStatus::unless_failed(counts.is_complete() && is_fine))
}

struct ProgressPrinter(TurnReports);

impl Observer for ProgressPrinter {
    fn report(&self, report: &Report) {
        self.0.note(report);
        match report {
            Report::Started { .. } if !io::stdout().is_terminal() => {}
            Report::Started { .. } | Report::Waiting { .. } | Report::Ended { retry_in: Some(_), .. } => {
                let _ = print_line(paint(DIM, format!("  {}", report.headline())));
            }
            _ => {}
        }
        if report.is_trouble() {
            print_error(report.message_for_cron());
        }
    }
}
