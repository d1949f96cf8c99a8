//! `sched backfill`

mod serve;

use std::io::{self, BufWriter, Write};

use chrono::{DateTime, Utc};

use super::exit::{CommandError, CommandResult, CommandStatus};
use super::options::{GlobalOptions, warn_if_never_ticked};
use super::output::{BOLD, DIM, paint, print_error, print_line, warn};
use super::request::{ParamFlags, close_lost_runs, complete_history};
use super::time::{self, Span};
use crate::health::audit::{SlotHistory, Tally};
use crate::model::claim::Seen;
use crate::model::event::Event;
use crate::model::slot_status::{SlotResult, SlotStatus};
use crate::project::Project;
use crate::run::{Background, Purpose};
use crate::text::counted;
use crate::timing::Slot;
use serve::{Backfill, Progress};

/// More slots than this need `--yes`.
const MOST_UNCONFIRMED: u64 = 10_000;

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

impl Arguments {
    fn span(&self, now: DateTime<Utc>) -> Result<Span, CommandError> {
        let until = self.until.unwrap_or(Span { first: now, last: now });
        time::check_past("--since", self.since, now)?;
        time::check_past("--until", until.first, now)?;
        time::check_order(self.since, until.last)?;
        Ok(Span { first: self.since, last: until.last })
    }

    fn wants(&self, status: SlotStatus) -> bool {
        if self.again { status != SlotStatus::Running } else { status.is_gap() }
    }
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let (span, project) = (arguments.span(Utc::now())?, options.project(Purpose::Look)?);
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
    let began = Utc::now();
    let params = arguments.params.resolve(&event.job)?;
    if let Some(reason) = event.job.inactive_reason(&project.environment) {
        return Err(CommandError::Usage(format!("{} cannot be backfilled: {reason}", event.id())));
    }
    warn_if_never_ticked(project, [&event.id().app]);
    if !arguments.dry_run {
        close_lost_runs(options, project, event)?;
    }
    let history = complete_history(project, event, span)?;
    let history = if arguments.again { history.with_fallback(&event.rule) } else { history };
    let total = history
        .parts()
        .filter(|(_, status)| arguments.wants(*status))
        .map(|(series, _)| series.count())
        .sum();
    print_warnings(event, arguments, &history, total);
    if arguments.dry_run {
        return list(history.to_claim(|status| arguments.wants(status)), total);
    } else if total > MOST_UNCONFIRMED && !arguments.yes {
        let message =
            format!("that is {total} slots; narrow the range, or add --yes to run more than 10,000");
        return Err(CommandError::Usage(message));
    } else if total == 0 {
        let what = if arguments.again { "no slot" } else { "no gap" };
        print_line(format_args!("{} has {what} in that range.", event.id()))?;
        return Ok(CommandStatus::Fine);
    }
    let progress = Progress::default();
    let supervisor = options.supervisor(Background::Attached, progress.clone())?;
    let backfill = Backfill { project, event, arguments, params, supervisor, progress };
    let is_done = backfill.serve_all(history.to_claim(|status| arguments.wants(status)), total);
    let is_fine = backfill.supervisor.join();
    let is_done = is_done?;
    note_new_gaps(project, event, began)?;
    Ok(CommandStatus::unless_failed(is_done && is_fine))
}

fn print_warnings(event: &Event, arguments: &Arguments, history: &SlotHistory, total: u64) {
    if total > 0 && event.job.hooks.has_tests() {
        warn(
            "`when` and `skip` are asked now, not as of each slot, and a slot that they decline is no longer a gap",
        );
    }
    let unknown = Tally::of(history).count(SlotResult::Unknown);
    if unknown > 0 && !arguments.again {
        warn(format_args!(
            "it leaves out {} with an unknown result, which only --again runs",
            counted(unknown, "slot")
        ));
    }
}

fn list(slots: impl Iterator<Item = (Slot, Seen)>, total: u64) -> CommandResult {
    let mut out = BufWriter::new(io::stdout().lock());
    for (slot, seen) in slots {
        writeln!(out, "{}  {}", time::exact(slot.timestamp()), paint(DIM, seen.status.result().word()))?;
    }
    out.flush()?;
    let confirm = if total > MOST_UNCONFIRMED { ", given --yes" } else { "" };
    print_error(format_args!("sched: it would run {}{confirm}", counted(total, "slot")));
    Ok(CommandStatus::Fine)
}

/// A slot that came while the backfill held the lock was skipped.
fn note_new_gaps(project: &Project, event: &Event, began: DateTime<Utc>) -> Result<(), CommandError> {
    let tally = Tally::of(&complete_history(project, event, Span { first: began, last: Utc::now() })?);
    for (status, found) in [(SlotStatus::Locked, "the lock held"), (SlotStatus::PoolFull, "the pool full")] {
        let skipped: u64 = tally.gaps().filter(|gap| gap.status == status).map(|gap| gap.slots).sum();
        if skipped > 0 {
            let slots = counted(skipped, "new slot");
            warn(format_args!("{slots} found {found} meanwhile; `sched audit` has the gaps"));
        }
    }
    Ok(())
}
