//! `sched notify-test`

use super::exit::{CommandError, CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::{self, BOLD, GREEN, PLAIN, RED, YELLOW};
use super::reporter::Reporter;
use super::table::{Fit, Table, cell};
use crate::run::{self, Background, Purpose};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this event's addresses
    event: Option<String>,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let schedule = options.schedule(Purpose::Look);
    let (events, validity) = match &arguments.event {
        Some(typed) => (schedule.find_all(typed).map_err(CommandError::Usage)?, CommandStatus::Fine),
        None => {
            let active = schedule.events.iter().filter(|event| event.is_active(&options.environment));
            (active.collect(), output::schedule_errors(&schedule))
        }
    };
    let supervisor = options.supervisor(Background::Attached, Reporter::default())?;
    let results = run::test_addresses(&supervisor, events.iter().map(|event| &event.job));
    if results.is_empty() {
        output::print_error(
            "sched: there is no address to test; add `alert_webhook`, `alert_email` or `on_alert`",
        );
    }
    let fine = !results.is_empty() && results.iter().all(|result| result.answer.is_ok());
    let mut table = Table::new(&[("", Fit::Keep); 4]);
    for result in results {
        let (verdict, answer) = match result.answer {
            Ok(answer) => (cell("ok", GREEN), answer),
            Err(cause) => (cell("failed", RED), cause),
        };
        let cells = vec![
            verdict,
            cell(schedule.label(&result.job.id), BOLD),
            cell(result.label, PLAIN),
            cell(answer, PLAIN),
        ];
        table.push(
            cells,
            result.warning.iter().map(|warning| cell(format!("warning: {warning}"), YELLOW)).collect(),
        );
    }
    Ok(validity.max(CommandStatus::of_verdict(fine, table.print_within(None))?))
}
