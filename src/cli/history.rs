//! `sched history`

use chrono::{DateTime, Utc};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::exit::{CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::{self, BOLD, DIM, PLAIN, style_of};
use super::table::{Fit, Table, cell};
use super::time;
use crate::model::record::Outcome;
use crate::run::Purpose;
use crate::state::Filter;
use crate::text::brief;
use crate::timing::Span;

#[derive(clap::Args)]
pub struct Arguments {
    /// Show only this event's runs
    event: Option<String>,
    /// How many runs to show [default: 20, or with --json 1000]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<u32>,
    /// Show only runs that failed, timed out, were interrupted or were lost
    #[arg(long)]
    failed: bool,
    /// Show only runs that started at this time or later; a duration is that long ago
    #[arg(long, value_name = "TIME", value_parser = time::parse_since)]
    since: Option<DateTime<Utc>>,
    /// Show only runs that started at this time or earlier; a date includes that day
    #[arg(long, value_name = "TIME", value_parser = Span::parse)]
    until: Option<Span>,
    /// Show only runs with this outcome; repeatable
    #[arg(long, value_delimiter = ',', value_parser = outcome_parser())]
    outcome: Vec<Outcome>,
    /// Show only the runs of this host or executor
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn outcome_parser() -> impl TypedValueParser<Value = Outcome> {
    let words = PossibleValuesParser::new(Outcome::ALL.iter().map(|outcome| outcome.word()));
    words.try_map(|word| Outcome::from_word(&word).ok_or("no such outcome"))
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let project = options.project(Purpose::Records)?;
    let events = arguments.event.map(|typed| project.identify_all(&typed)).transpose()?;
    let limit = arguments.limit.unwrap_or(if arguments.json { 1000 } else { 20 });
    let Arguments { failed, since, outcome: outcomes, host, .. } = arguments;
    let until = arguments.until.map(|until| until.last);
    if let Some((since, until)) = since.zip(until) {
        time::WORDING.check_order(since, until)?;
    }
    let filter =
        Filter { event: None, failed, before: None, limit, since, until, outcomes, host, slots: None };
    let records =
        events.map_or_else(|| project.history(&filter), |events| project.history_of(&events, &filter))?;
    if arguments.json {
        output::json(&records)?;
    } else if records.is_empty() && filter.is_narrowed() {
        output::print_line("No run on record matches.")?;
    } else if records.is_empty() {
        output::print_line(if arguments.failed { "No failed runs." } else { "No runs yet." })?;
    } else {
        let mut table = Table::new(&[
            ("RUN", Fit::Drop),
            ("EVENT", Fit::Keep),
            ("STARTED", Fit::Keep),
            ("OUTCOME", Fit::Keep),
            ("TOOK", Fit::Keep),
            ("CPU", Fit::DropFirst),
            ("MEMORY", Fit::DropFirst),
            ("", Fit::Below),
        ]);
        for record in &records {
            let cells = vec![
                cell(record.id, DIM),
                cell(project.schedule.label(&record.event_id()), BOLD),
                cell(time::show_here(record.started_at), PLAIN),
                cell(record.outcome, style_of(record.outcome)),
                cell(record.duration().map(brief).unwrap_or_default(), PLAIN),
                cell(record.cpu().map(brief).unwrap_or_default(), DIM),
                cell(record.peak_memory().map(|size| size.to_string()).unwrap_or_default(), DIM),
                cell(record.in_past_tense().notes(), DIM),
            ];
            table.push(cells, Vec::new());
        }
        table.print()?;
    }
    Ok(CommandStatus::Fine)
}
