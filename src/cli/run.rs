//! `sched run`

use std::io::{self, IsTerminal};
use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::exit::{CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::reporter::Reporter;
use super::{dry_run, output, time};
use crate::model::app_alerts::Fault;
use crate::model::event::Schedule;
use crate::model::name::stable_hash;
use crate::project::schedule_problems;
use crate::run::{Background, Purpose};
use crate::scheduler::tick::Tick;
use crate::state::State;
use crate::sys::{heap, init};

#[derive(clap::Args)]
pub struct Arguments {
    /// Serve this minute instead of the current one; a future one is a rehearsal
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    at: Option<DateTime<Utc>>,
    /// Print what would run and what would not, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Also wait for background runs
    #[arg(long)]
    wait: bool,
    /// Report each run even off a terminal
    #[arg(short, long)]
    verbose: bool,
    /// Say nothing when no event is due
    #[arg(long)]
    whisper: bool,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    if init::is_init() {
        let extra: &[&str] = if arguments.wait { &[] } else { &["--wait"] };
        return Ok(CommandStatus::Status(init::run_as_parent(extra, &[])?));
    }
    heap::reuse_freed_memory();
    let tick = Tick::new(arguments.at);
    let purpose = if arguments.dry_run { Purpose::Check } else { Purpose::Tick };
    let schedule = Arc::new(options.schedule_at(purpose, Some(tick.minute.start())));
    if arguments.dry_run {
        return dry_run::run(&options.project_of(schedule)?, tick);
    }
    let watched = arguments.verbose || io::stdout().is_terminal();
    let reporter = if watched { Reporter::verbose(&schedule) } else { Reporter::default() };
    let background = if arguments.wait { Background::Attached } else { Background::Detached };
    let supervisor = options.supervisor(background, reporter.clone())?;

    let problems = schedule_problems(&supervisor.state, &schedule, &options.environment);
    let emptied = problems.into_iter().filter(|problem| problem.fault == Fault::EmptiedSchedule);
    let emptied: Vec<String> = emptied.map(|problem| format!("sched: {}", problem.text)).collect();
    if errors_are_new(options, &schedule, &emptied, &supervisor.state, tick) || watched {
        output::schedule_errors(&schedule);
        emptied.iter().for_each(output::print_error);
    }
    tick.run(&supervisor, &schedule);
    let fine = supervisor.join();
    if watched && fine && !arguments.whisper && !reporter.saw_run() {
        let _ = output::print_line("Nothing to run: no event is due, or this minute has been served.");
    }
    let exit =
        if schedule.errors.is_empty() { CommandStatus::unless_failed(fine) } else { CommandStatus::Invalid };
    // Freeing a large schedule piece by piece would only delay the exit.
    std::mem::forget(schedule);
    Ok(exit)
}

/// Cron mails whatever is printed, so the same errors are printed once an hour.
fn errors_are_new(
    options: &GlobalOptions,
    schedule: &Schedule,
    emptied: &[String],
    state: &State,
    tick: Tick,
) -> bool {
    let paths = options.sources().unwrap_or_default();
    let source: Vec<_> = paths.iter().filter_map(|source| std::path::absolute(&source.path).ok()).collect();
    // Both texts are stored, as hashes. The upgrade test fails if either changes.
    let source = format!("{source:?}");
    let errors = (!schedule.errors.is_empty() || !emptied.is_empty())
        .then(|| stable_hash(format!("{:?}{}", schedule.errors, emptied.concat())));
    (errors.is_some() || state.has_printed_errors(&source))
        && (state.check_format().is_err() || state.should_print_errors(&source, errors, tick.minute.start()))
}
