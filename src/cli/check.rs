//! `sched check`

use chrono::Utc;

use super::exit::{CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::{self, DIM, GREEN, RED, YELLOW, paint, print_line};
use crate::config::lint::{self, Inherited};
use crate::model::diagnostic::Severity;
use crate::run::Purpose;
use crate::text::counted;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Exit 2 on warnings too, as for CI
    #[arg(long)]
    strict: bool,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let schedule = options.schedule(Purpose::Check);
    let state = options.state().ok();
    let path = schedule.apps.iter().find_map(|app| state.as_ref()?.path_of_ticks(app));
    let warnings =
        lint::warnings(&schedule, &Inherited::from_this_process().with_path_of_ticks(path), Utc::now());
    let mut all: Vec<_> = schedule.errors.iter().chain(&warnings).collect();
    all.sort_by_key(|diagnostic| (&diagnostic.file, diagnostic.line));
    let passes = schedule.errors.is_empty() && (warnings.is_empty() || !arguments.strict);
    let exit = if passes { CommandStatus::Fine } else { CommandStatus::Invalid };
    if arguments.json {
        output::json(&all)?;
        return Ok(exit);
    }
    for diagnostic in &all {
        print_line(paint(if diagnostic.severity == Severity::Error { RED } else { YELLOW }, diagnostic))?;
    }
    schedule.generated.notes.iter().try_for_each(|note| print_line(paint(DIM, format!("note: {note}"))))?;
    let events = counted(schedule.events.len(), "valid event");
    print_line(match all.len() {
        0 => paint(GREEN, format!("{events}; all is well.")),
        _ => format!(
            "{events}, {}, {}.",
            counted(schedule.errors.len(), "error"),
            counted(warnings.len(), "warning")
        ),
    })?;
    Ok(exit)
}
