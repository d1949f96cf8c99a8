//! `sched next`

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, IsTerminal};

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::exit::{CommandError, CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::{self, BOLD, DIM, PLAIN};
use super::table::{Fit, Table, cell};
use super::time;
use crate::config::chain_keys;
use crate::model::event::{Event, Schedule};
use crate::model::name::{EventId, Name};
use crate::run::Purpose;
use crate::text::relative;
use crate::timing::{Rule, Slot, Zone};

#[derive(clap::Args)]
pub struct Arguments {
    /// An event, a cron expression or a frequency [default: every event]
    #[arg(value_name = "EVENT or TIMING")]
    subject: Option<String>,
    /// Show the slots after this time [default: now]
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    from: Option<DateTime<Utc>>,
    /// How many slots to show in all
    #[arg(short = 'n', long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    count: u32,
    /// The zone of a TIMING, or the one to show the table's times in
    #[arg(long, value_name = "ZONE", value_parser = Zone::named)]
    timezone: Option<Zone>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn may_name_event(&self) -> bool {
        self.subject.as_deref().is_none_or(|text| Name::parse(text).is_ok() || EventId::parse(text).is_some())
    }
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let subject = arguments.subject.as_deref();
    let may_be_event = arguments.may_name_event();
    let schedule = if may_be_event { options.schedule(Purpose::Look) } else { Schedule::default() };
    let events: Vec<&Event> = match subject {
        None => schedule.events.iter().collect(),
        Some(text) if schedule.matching(text).next().is_some() => {
            schedule.find_all(text).map_err(CommandError::Usage)?
        }
        Some(text) => {
            let rule =
                chain_keys::timing_of(text).and_then(|draft| draft.in_zone(arguments.timezone.clone()));
            let rule = rule.map_err(|reason| match schedule.find(text) {
                Err(invalid) if schedule.errors.iter().any(|error| error.event.as_deref() == Some(text)) => {
                    CommandError::Usage(invalid)
                }
                Err(unknown) if may_be_event => {
                    CommandError::Usage(format!("{unknown}\nsched: nor is it a timing: {reason}"))
                }
                _ => CommandError::Usage(reason),
            })?;
            print(&arguments, &schedule, &[(None, &rule)])?;
            return Ok(CommandStatus::Fine);
        }
    };
    let exit = output::schedule_errors(&schedule);
    let active = events.iter().filter(|event| event.is_active(&options.environment));
    print(&arguments, &schedule, &active.map(|event| (Some(event.id()), &event.rule)).collect::<Vec<_>>())?;
    Ok(exit)
}

#[derive(Serialize)]
struct JsonSlot<'a> {
    app: Option<&'a Name>,
    at: String,
    event: Option<&'a Name>,
}

fn print<'a>(
    arguments: &Arguments,
    schedule: &Schedule,
    rules: &[(Option<&'a EventId>, &Rule)],
) -> io::Result<()> {
    let from = arguments.from.unwrap_or_else(Utc::now);
    let slots = merged(rules, from).take(arguments.count as usize).map(|(slot, (event, rule))| {
        (event, arguments.timezone.as_ref().filter(|_| !arguments.json).unwrap_or(rule.zone()).local(slot))
    });
    if arguments.json {
        let object = |(event, at): (Option<&'a EventId>, DateTime<_>)| JsonSlot {
            app: event.map(|id| &id.app),
            at: at.to_rfc3339(),
            event: event.map(|id| &id.name),
        };
        return output::json(&slots.map(object).collect::<Vec<_>>());
    }
    if let ([(_, rule)], Some(_), true) = (rules, &arguments.subject, io::stdout().is_terminal()) {
        output::print_line(format_args!("Runs {} ({}).\n", rule.describe(), rule.zone().name()))?;
    }
    let mut table = Table::new(&[("", Fit::Drop), ("", Fit::Keep), ("", Fit::Drop), ("", Fit::Keep)]);
    let mut slots = slots.peekable();
    if slots.peek().is_none() && arguments.count > 0 {
        return output::print_line("never: no slot is coming");
    }
    for (event, at) in slots {
        let label = event.map(|id| schedule.label(id)).unwrap_or_default();
        table.push(
            vec![
                cell(at.format("%a"), DIM),
                cell(at.to_rfc3339(), PLAIN),
                cell(relative(at.to_utc(), from), DIM),
                cell(label, BOLD),
            ],
            Vec::new(),
        );
    }
    table.print()
}

/// The slots of all the rules in order of time, and within one instant in file order.
fn merged<'a, T: Copy>(
    rules: &[(T, &'a Rule)],
    from: DateTime<Utc>,
) -> impl Iterator<Item = (Slot, (T, &'a Rule))> {
    let after = |position: usize, instant| Some(Reverse((rules[position].1.next_after(instant)?, position)));
    let mut coming: BinaryHeap<_> = (0..rules.len()).filter_map(|position| after(position, from)).collect();
    std::iter::from_fn(move || {
        let Reverse((slot, position)) = coming.pop()?;
        coming.extend(after(position, slot));
        Some((slot, rules[position]))
    })
}
