//! `sched diff`

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use serde_json::json;

use super::exit::{CommandError, CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::{self, BOLD, YELLOW, paint, warn};
use super::time;
use crate::config::{self, source::Source};
use crate::diff::{self, Change, ChangeKind, Scope};
use crate::model::event::{Event, Schedule};
use crate::model::key::Key;
use crate::model::known_schedule::Content;
use crate::model::record::Outcome;
use crate::project::Project;
use crate::run::Purpose;
use crate::state::Filter;
use crate::text::{counted, listed_with_more};
use crate::timing::CountedSlots;

/// How many successful runs a timeout is compared with.
const RECENT_RUNS: u32 = 30;

#[derive(clap::Args)]
pub struct Arguments {
    /// The schedule as it is: a file, a folder of them, or - for stdin
    old: PathBuf,
    /// The schedule as it is to be
    new: PathBuf,
    /// Compare the slots from this time on [default: now]
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    from: Option<DateTime<Utc>>,
    /// For how many days, up to 3660
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..=3660))]
    days: u16,
    /// Run both schedules' generators, and so their code, to compare the generated events too
    #[arg(long)]
    generate: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let load = |path: &Path| {
        let files = config::read(&[Source::yaml(path)]);
        Arc::new(match arguments.generate {
            true => files.with_generated(&options.generators(Purpose::Check, arguments.from)),
            false => files.without_generated(),
        })
    };
    let (old, new) = (load(&arguments.old), load(&arguments.new));
    // An event with a mistake would look removed.
    if output::schedule_errors(&old).max(output::schedule_errors(&new)) != CommandStatus::Fine {
        return Ok(CommandStatus::Invalid);
    }
    // A step in CI that names the wrong folders must not pass.
    if [&old, &new]
        .iter()
        .all(|schedule| schedule.files.iter().any(|file| file.content == Content::EmptyFolder))
    {
        let (old, new) = (arguments.old.display(), arguments.new.display());
        return Err(CommandError::Usage(format!(
            "neither {old} nor {new} has a schedule file; name the folders that hold them"
        )));
    }
    let first = arguments.from.unwrap_or_else(Utc::now).trunc_subsecs(0);
    let last = first + TimeDelta::days(arguments.days.into()) - TimeDelta::seconds(1);
    let mut changes = diff::compare(&old, &new, Scope { first, last, environment: &options.environment });
    if let Err(error) = warn_of_timeouts(options, &new, &mut changes) {
        warn(format_args!("timeouts were not compared with recent runs: {error}"));
    }
    if [&old, &new].iter().any(|schedule| !schedule.generated.unasked.is_empty()) {
        warn("generated events were not compared; --generate runs their generators");
    }
    let printed = match arguments.json {
        true => output::json(&changes.iter().map(as_json).collect::<Vec<_>>()),
        false => print(
            &changes,
            &old,
            &new,
            &format!("{} from {}", counted(arguments.days, "day"), time::show_here(first)),
        ),
    };
    match printed {
        // The status 1 means that they differ.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(CommandError::Usage(error.to_string()))
        }
        _ => Ok(CommandStatus::unless_failed(changes.is_empty())),
    }
}

fn warn_of_timeouts(
    options: &GlobalOptions,
    new: &Arc<Schedule>,
    changes: &mut [Change],
) -> Result<(), CommandError> {
    let has_new_timeout = |change: &&mut Change| change.keys.iter().any(|key| key.is(Key::Timeout));
    let mut changes = changes.iter_mut().filter(has_new_timeout).peekable();
    if changes.peek().is_none() {
        return Ok(());
    }
    // An outage must not change the exit status.
    let project = Project { outage: Arc::default(), ..options.project_of(new.clone())? };
    for change in changes {
        let Some(timeout) = change.new.and_then(|new| new.job.policy.timeout) else { continue };
        // Without an `app`, only the schedule in the folder that ticks use has the records.
        let mut ids: Vec<_> = change.old.iter().chain(&change.new).map(|event| event.id().clone()).collect();
        ids.dedup_by(|one, other| one.app == other.app);
        let filter = Filter { outcomes: vec![Outcome::Succeeded], limit: RECENT_RUNS, ..Filter::default() };
        change.warnings.extend(diff::timeout_warning(timeout, &project.history_of(&ids, &filter)?));
    }
    if project.has_redis() {
        project.refuse_outage()?;
    }
    Ok(())
}

fn as_json(change: &Change) -> serde_json::Value {
    let former = change.old.filter(|_| change.kind == ChangeKind::Renamed);
    json!({
        "app": change.id.app,
        "event": change.id.name,
        "change": change.kind,
        "renamed_from": former.map(|old| &old.id().name),
        "keys": change.keys.iter().map(|key| key.key).collect::<Vec<_>>(),
        "slots_lost": change.slots.lost.count,
        "slots_gained": change.slots.gained.count,
        "warnings": change.warnings,
    })
}

fn print(changes: &[Change], old: &Schedule, new: &Schedule, period: &str) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for change in changes {
        let label = paint(BOLD, if change.new.is_some() { new } else { old }.label(&change.id));
        match (change.kind, change.old, change.new) {
            (ChangeKind::Added, _, Some(new)) => {
                writeln!(out, "{label} is added, and runs {}.", new.rule.describe())
            }
            (ChangeKind::Removed, ..) => writeln!(out, "{label} is removed."),
            (ChangeKind::Renamed, Some(old), _) => {
                writeln!(out, "{label} is renamed from {}.", old.id().name)
            }
            (_, None, None) => writeln!(out, "The generated events of {} may change.", change.id.app),
            _ => writeln!(out, "{label} changes."),
        }?;
        change.keys.iter().try_for_each(|key| writeln!(out, "  {key}"))?;
        for (verb, slots, event) in
            [("loses", &change.slots.lost, change.old), ("gains", &change.slots.gained, change.new)]
        {
            if let Some(event) = event.filter(|_| slots.count > 0) {
                writeln!(out, "  it {verb} {}", describe_slots(slots, event))?;
            }
        }
        change
            .warnings
            .iter()
            .try_for_each(|text| writeln!(out, "  {}", paint(YELLOW, format!("warning: {text}"))))?;
    }
    match changes.len() {
        0 => writeln!(out, "No event changes."),
        count => {
            let warnings =
                counted(changes.iter().map(|change| change.warnings.len()).sum::<usize>(), "warning");
            writeln!(out, "\n{}, {warnings}. Slots are counted for {period}.", counted(count, "change"))
        }
    }?;
    out.flush()
}

fn describe_slots(CountedSlots { count, first }: &CountedSlots, event: &Event) -> String {
    let zone = event.rule.zone();
    let named = first.iter().map(|slot| time::show(zone.local(*slot)));
    let times = listed_with_more(named, count.saturating_sub(first.len() as u64));
    format!("{}: {times} ({})", counted(*count, "slot"), zone.name())
}
