//! `sched audit`

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use chrono::{DateTime, TimeDelta, Utc};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::exit::{CommandError, CommandResult, CommandStatus};
use super::options::{GlobalOptions, warn_if_never_ticked};
use super::output::{self, BOLD, DIM, GREEN, PLAIN, RED, YELLOW, paint};
use super::time::{self, Span};
use crate::health::audit::{Stretch, Tally};
use crate::model::job::shell_word;
use crate::model::name::{EventId, Name};
use crate::model::slot_status::SlotResult;
use crate::project::{KnownEvent, Project};
use crate::run::Purpose;
use crate::text::counted;

const DEFAULT_LENGTH: TimeDelta = TimeDelta::days(7);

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

struct Audit {
    event: EventId,
    tally: Tally,
    /// The command that would close the gaps.
    backfill: Option<String>,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let now = Utc::now();
    let until = arguments.until.map_or(now, |until| until.last);
    let since = arguments.since.unwrap_or(until.min(now) - DEFAULT_LENGTH + TimeDelta::seconds(1));
    time::check_past("--since", since, now)?;
    time::check_order(since, until)?;
    let project = options.project(Purpose::Health)?;
    let schedule = &project.schedule;
    let (mut events, exit): (Vec<KnownEvent>, _) = match &arguments.event {
        Some(typed) => {
            let mut declared = schedule.matching(typed);
            let ids = project.identify_all(typed)?.map_err(CommandError::Usage)?;
            (ids.into_iter().map(|id| (id, declared.next())).collect(), CommandStatus::Fine)
        }
        // An event with a mistake is not among them, and its slots are being missed.
        None => {
            let all = schedule.events.iter().map(|event| (event.id().clone(), Some(event)));
            (all.collect(), output::schedule_errors(schedule))
        }
    };
    // So that their backfills can be run in the order in which they are printed.
    let depths = schedule.depths();
    events.sort_by_key(|(event, _)| depths.get(event).copied());
    let mut audits = Vec::new();
    let range = since.timestamp()..=until.timestamp();
    let tallies = project.map_slot_histories(&events, range, now, |history| Tally::of(&history))?;
    for ((event, declared), tally) in events.into_iter().zip(tallies) {
        let backfill = declared.and_then(|_| backfill_command(options, &project, &event, &tally));
        audits.push(Audit { event, tally, backfill });
    }
    if audits.iter().all(|audit| audit.tally.expected() == 0) {
        warn_if_never_ticked(&project, &schedule.apps);
    }
    if arguments.json {
        output::json(&audits.iter().map(AuditJson::of).collect::<Vec<_>>())?;
    } else {
        let mut out = BufWriter::new(io::stdout().lock());
        let (first, last) = (time::show_here(since), time::show_here(until.min(now)));
        writeln!(out, "{}", paint(DIM, format!("Slots from {first} to {last}")))?;
        print(&mut out, &project, &audits)?;
        out.flush()?;
    }
    Ok(exit.max(CommandStatus::unless_failed(!audits.iter().any(|audit| audit.tally.has_trouble()))))
}

fn backfill_command(
    options: &GlobalOptions,
    project: &Project,
    event: &EventId,
    tally: &Tally,
) -> Option<String> {
    let (first, last) = (tally.gaps().next()?.first, tally.gaps().next_back()?.last);
    let label = Some(project.schedule.label(event)).filter(|label| !label.starts_with('-'));
    let label = label.unwrap_or_else(|| event.to_string());
    let flags: String = options.typed.iter().map(|flag| format!(" {flag}")).collect();
    let (since, until) = (time::exact(first), time::exact(last));
    Some(format!("sched backfill {} --since {since} --until {until}{flags}", shell_word(&label)))
}

fn print(out: &mut impl Write, project: &Project, audits: &[Audit]) -> io::Result<()> {
    let labels: Vec<String> = audits.iter().map(|audit| project.schedule.label(&audit.event)).collect();
    let width = labels.iter().map(|label| label.width()).max().unwrap_or(0);
    let shown = if audits.len() == 1 { SHOWN_OF_ONE } else { SHOWN_OF_EACH };
    for (Audit { tally, backfill, .. }, label) in audits.iter().zip(labels) {
        let padding = " ".repeat(width - label.width());
        writeln!(out, "{}{padding}  {}", paint(BOLD, &label), counts(tally))?;
        let hidden = tally.stretches.len().saturating_sub(shown);
        if hidden > 0 {
            let note = format!("{} before these; --json has them all", counted(hidden, "range"));
            writeln!(out, "  {}", paint(DIM, note))?;
        }
        for Stretch { first, last, slots, status } in &tally.stretches[hidden..] {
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
        _ if !tally.stretches.is_empty() => YELLOW,
        0 => PLAIN,
        _ => GREEN,
    };
    match tally.expected() {
        0 => paint(DIM, "no slots"),
        slots => format!("{}: {}", counted(slots, "slot"), paint(style, found.join(", "))),
    }
}

#[derive(Serialize)]
struct AuditJson<'a> {
    app: &'a Name,
    event: &'a Name,
    expected: u64,
    #[serde(flatten)]
    counts: BTreeMap<SlotResult, u64>,
    gaps: Vec<StretchJson>,
    unknowns: Vec<StretchJson>,
    backfill: Option<&'a str>,
}

#[derive(Serialize)]
struct StretchJson {
    from: DateTime<Utc>,
    until: DateTime<Utc>,
    slots: u64,
    result: SlotResult,
    reason: &'static str,
}

impl<'a> AuditJson<'a> {
    fn of(Audit { event, tally, backfill }: &'a Audit) -> Self {
        let instant = |seconds| DateTime::from_timestamp_secs(seconds).unwrap_or_default();
        let json = |&Stretch { first, last, slots, status }| StretchJson {
            from: instant(first),
            until: instant(last),
            slots,
            result: status.result(),
            reason: status.reason(),
        };
        Self {
            app: &event.app,
            event: &event.name,
            expected: tally.expected(),
            counts: SlotResult::ALL.map(|result| (result, tally.count(result))).into(),
            gaps: tally.gaps().map(json).collect(),
            unknowns: tally.stretches.iter().filter(|stretch| !stretch.status.is_gap()).map(json).collect(),
            backfill: backfill.as_deref(),
        }
    }
}
