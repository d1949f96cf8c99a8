//! `sched test`

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, OnceLock};

use super::exit::{CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::{print_error, warn};
use super::request::RequestFlags;
use crate::model::event::Event;
use crate::model::job::ExecOptions;
use crate::model::name::Name;
use crate::model::record::{Attempt, Outcome, Record, Trigger};
use crate::model::run_kind::RunKind;
use crate::project::Project;
use crate::run::{self, Background, Observer, Purpose, Report, Request};
use crate::sys::account::Account;

#[derive(clap::Args)]
pub struct Arguments {
    /// The event to run
    #[arg(required_unless_present = "name", conflicts_with = "name")]
    event: Option<String>,
    /// The same, as Laravel spells it
    #[arg(long, value_name = "EVENT")]
    name: Option<String>,
    #[command(flatten)]
    request: RequestFlags,
    /// Run it with cron's bare environment and the last tick's PATH, in place of your shell's
    #[arg(long)]
    cron_env: bool,
    /// Leave no record, send nothing, start no follower and change no health; the lock and hooks still apply
    #[arg(long)]
    no_record: bool,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let project = options.project(Purpose::Look)?;
    let kind = if arguments.no_record { RunKind::Trial } else { RunKind::Usual };
    let typed = arguments.event.or(arguments.name).unwrap_or_default();
    let mut status = CommandStatus::Fine;
    // The first that fails gives the exit status.
    for (event, request) in arguments.request.requests(options, &project, &typed, kind)? {
        let own = run_one(options, &project, event, request, arguments.cron_env)?;
        if u8::from(status) == 0 {
            status = own;
        }
    }
    Ok(status)
}

fn run_one(
    options: &GlobalOptions,
    project: &Project,
    event: &Event,
    request: Request,
    cron_env: bool,
) -> CommandResult {
    let (mut job, mut linked) = (Arc::new(event.job.unrouted()), project.schedule.linked.clone());
    if cron_env {
        let bare = cron_environment(project, &job.id.app);
        for job in Arc::make_mut(&mut linked).values_mut().chain([&mut job]) {
            Arc::make_mut(&mut Arc::make_mut(job).exec).inherited = Some(bare.clone());
        }
    }
    let result = Arc::new(OnceLock::new());
    let supervisor = options.supervisor(Background::Attached, LiveOutput { result: result.clone() })?;
    run::start_requested(&supervisor, &job, &linked, request);
    supervisor.join();
    Ok(match result.get() {
        Some(record) if record.outcome == Outcome::Succeeded => {
            CommandStatus::Status(record.exit_code.unwrap_or(0) as u8)
        }
        // As timeout(1) does.
        Some(record) if record.outcome == Outcome::TimedOut => CommandStatus::Status(124),
        Some(record) => record
            .shell_status()
            .filter(|status| *status != 0)
            .map_or(CommandStatus::Failed, |status| CommandStatus::Status(status as u8)),
        None => CommandStatus::Failed,
    })
}

/// What cron(8) gives a job whose crontab sets nothing.
fn cron_environment(project: &Project, app: &Name) -> Arc<[(String, String)]> {
    let path = project.state.path_of_ticks(app).unwrap_or_else(|| {
        let path = ExecOptions::CRON_PATH;
        warn(format_args!("no tick of {app} has noted its PATH for this account; using {path}"));
        path.to_owned()
    });
    let variables = [
        ("HOME", std::env::home_dir().map(|home| home.to_string_lossy().into_owned())),
        ("LOGNAME", Account::current().map(|account| account.name)),
        ("SHELL", Some(ExecOptions::DEFAULT_SHELL.to_owned())),
        ("PATH", Some(path)),
    ];
    variables.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

/// The job's output goes to standard output, and what sched has to say to standard error.
struct LiveOutput {
    result: Arc<OnceLock<Record>>,
}

impl Observer for LiveOutput {
    fn report(&self, report: &Report) {
        let went_well = match report {
            Report::Ended { record, retry_in, .. } => {
                if record.trigger == Trigger::Manual && retry_in.is_none() {
                    let _ = self.result.set(Record::clone(record));
                }
                record.outcome == Outcome::Succeeded
            }
            Report::Elsewhere { reason: None, .. } => return,
            Report::Elsewhere { attempt, .. } => attempt.slot.is_none(),
            _ => !report.is_trouble(),
        };
        match report.event() {
            _ if went_well && !io::stderr().is_terminal() => {}
            Some(event) => print_error(format_args!("sched: {}: {}", event.name, report.headline())),
            None => print_error(report.message_for_cron()),
        }
    }

    fn output(&self, _: &Attempt, bytes: &[u8]) {
        // A closed pipe must not stop the job.
        let mut out = io::stdout().lock();
        let _ = out.write_all(bytes).and_then(|()| out.flush());
    }
}
