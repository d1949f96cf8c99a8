//! `sched doctor`. Each file has some of the checks, and none of them writes anything.

mod callers;
mod daemon;
mod finding;
mod fix;
mod host;
mod jobs;
mod redis;
mod state;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::exit::{CommandResult, CommandStatus};
use super::install::Caller;
use super::options::GlobalOptions;
use super::output::{self, CYAN, GREEN, RED, paint, print_line};
use crate::config::import::crontab::Dialect;
use crate::config::lint::Inherited;
use crate::config::source::as_typed;
use crate::model::event::{DEFAULT_ENVIRONMENT, Event, Schedule};
use crate::run::Purpose;
use crate::state::State;
use crate::sys::terminal_width;
use crate::text::{counted, one_line, wrap};
use finding::{Finding, Verdict};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The schedule as its caller runs it or, if it has none, as this command would.
struct Installation<'a> {
    options: &'a GlobalOptions,
    schedule: &'a Schedule,
    caller: Option<&'a Caller>,
    state: State,
    environment: &'a str,
    inherited: Inherited,
    now: DateTime<Utc>,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let (mut schedule, callers) = (options.schedule(Purpose::Check), callers::Callers::find(options));
    if let Some(caller) = callers.main().filter(|_| options.dialect == Some(Dialect::Supercronic)) {
        // Its jobs run in the caller's folder, not in this command's.
        for Event { job, .. } in &mut schedule.events {
            Arc::make_mut(&mut Arc::make_mut(job).exec).cwd = Some(caller.folder.to_string_lossy().into());
        }
    }
    let mut findings = jobs::of_schedule(options, &schedule);
    if options.sources().is_ok() {
        let installation = Installation::new(options, &schedule, callers.main(), options.state_folder()?);
        findings.extend(callers.findings(&installation));
        for check in [
            state::of_ticks,
            jobs::of_commands,
            state::of_folder,
            host::of_clock,
            host::of_zones,
            redis::check,
            jobs::of_alerts,
        ] {
            findings.extend(check(&installation));
        }
    }
    let printed = if arguments.json { output::json(&findings) } else { print(&findings) };
    let is_sound = findings.iter().all(|finding| finding.verdict != Verdict::Fault);
    CommandStatus::of_verdict(is_sound, printed)
}

impl<'a> Installation<'a> {
    fn new(
        options: &'a GlobalOptions,
        schedule: &'a Schedule,
        caller: Option<&'a Caller>,
        own_state: PathBuf,
    ) -> Self {
        let named = caller.and_then(|caller| caller.named.as_ref().ok());
        let state = State::at(named.and_then(|named| named.state_dir.as_ref()).unwrap_or(&own_state));
        let inherited = match caller.filter(|caller| !caller.has_unknown_variables) {
            Some(caller) => caller.inherited(),
            None => Inherited::from_this_process()
                .with_path_of_ticks(schedule.apps.iter().find_map(|app| state.path_of_ticks(app))),
        };
        let environment = named.map_or(&*options.environment, |named| {
            named.environment.as_deref().unwrap_or(DEFAULT_ENVIRONMENT)
        });
        Self { options, schedule, caller, state, environment, inherited, now: Utc::now() }
    }

    fn active_events(&self) -> impl Iterator<Item = &'a Event> {
        self.schedule.events.iter().filter(|event| event.is_active(self.environment))
    }

    /// Whether this command, and so the user's others, use the same state folder.
    fn has_own_state(&self) -> bool {
        let real = |path: &Path| path.canonicalize().or_else(|_| as_typed(path)).ok();
        self.options.state_folder().is_ok_and(|own| real(&own) == real(self.state.folder()))
    }

    fn last_tick(&self) -> Option<DateTime<Utc>> {
        self.schedule.apps.iter().map(|app| Some(self.state.last_tick(app)?.at)).min().flatten()
    }
}

fn print(findings: &[Finding]) -> std::io::Result<()> {
    const MARGIN: usize = 19;
    let room = terminal_width().map_or(usize::MAX, |width| width.saturating_sub(MARGIN).max(20));
    for Finding { check, verdict, message, fix } in findings {
        let lines = wrap(&one_line(message), room).join(&format!("\n{:MARGIN$}", ""));
        print_line(format_args!(
            "{} {:9} {lines}",
            paint(verdict.style(), format!("{:8}", verdict.word())),
            check.word()
        ))?;
        if let Some(fix) = fix {
            // On one line, so that it can be copied.
            print_line(format_args!("{:MARGIN$}{}", "", paint(CYAN, format!("$ {}", one_line(fix)))))?;
        }
    }
    let count = |wanted| findings.iter().filter(|finding| finding.verdict == wanted).count();
    print_line(match [Verdict::Fault, Verdict::Warning, Verdict::Unknown].map(count) {
        [0, 0, 0] => paint(GREEN, "All is well."),
        [0, warnings, unknown] => {
            format!("No fault found; {}, {unknown} unknown.", counted(warnings, "warning"))
        }
        [faults, ..] => paint(RED, format!("{}.", counted(faults, "fault"))),
    })
}
