//! `sched work`

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use chrono::Utc;

use super::exit::{CommandError, CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output;
use super::reporter::Reporter;
use super::work_log::{Log, LogFormat};
use crate::model::event::Schedule;
use crate::model::moment::Moment;
use crate::model::name::Name;
use crate::model::sharing::Node;
use crate::run::{AppCheck, Background, Purpose, Report, Supervisor, SupervisorOptions};
use crate::scheduler::daemon::{self, OnError, WatchedSchedule};
use crate::sys::signals::{Signal, Stop};
use crate::sys::{host_name, init, mark};
use crate::text::{brief, counted, parse_duration};

#[derive(clap::Args)]
pub struct Arguments {
    /// How long running jobs may go on after TERM or INT, before they are stopped
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = parse_duration)]
    grace: Duration,
    /// How to write the log
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// Also take the runs that `route` hands to executors
    #[arg(long)]
    executor: bool,
    /// This executor's name [default: the host's]
    #[arg(long, value_name = "NAME", requires = "executor", value_parser = Name::parse)]
    node: Option<Name>,
    /// Also take the events that ask for this label; may be repeated
    #[arg(long = "label", value_name = "LABEL", requires = "executor", value_delimiter = ',', value_parser = Name::parse)]
    labels: Vec<Name>,
    /// Also serve the dashboard: on HOST:PORT, or on a port on loopback
    #[cfg(feature = "web")]
    #[arg(long, value_name = "ADDR", value_parser = super::serve::address, num_args = 0..=1, default_missing_value = "8470")]
    listen: Option<std::net::SocketAddr>,
    /// Accepted as in Laravel; an idle minute is silent anyway
    #[arg(long)]
    whisper: bool,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    if init::is_init() {
        return Ok(CommandStatus::Status(init::run_as_parent(&[], &[libc::SIGUSR2])?));
    }
    let node = arguments.executor.then(|| node(options, &arguments)).transpose()?;
    mark::declare_supervisor();
    let closing = Stop::new()?;
    closing.listen(&[Signal::TERM, Signal::INT, Signal::QUIT])?;
    let reload = Arc::new(AtomicBool::new(false));
    // USR2 is how supercronic is told to reload.
    for signal in [libc::SIGHUP, libc::SIGUSR2] {
        signal_hook::flag::register(signal, reload.clone())?;
    }

    let generators = options.generators(Purpose::Tick, None);
    let watched =
        Arc::new(WatchedSchedule::new(options.lasting_sources()?, generators, OnError::KeepLastGood));
    let schedule = watched.current();
    if schedule.events.is_empty() && schedule.has_errors_in_files() {
        alert_before_exit(options, &schedule)?;
        return Ok(output::schedule_errors(&schedule));
    }
    let state = options.state()?.with_short_busy_limit();
    if let Err(newer @ crate::state::Error::Newer { .. }) = state.store().open() {
        alert_before_exit(options, &schedule)?;
        return Err(newer.into());
    }
    let log = Log::start(arguments.log_format, watched.clone())?;
    let stop = Stop::new()?;
    let supervision = SupervisorOptions {
        closing,
        node: node.clone(),
        ..SupervisorOptions::new(&options.environment, Background::Attached, options.redis()?, stop.clone())
    };
    let supervisor = Supervisor::new(state, supervision, log.clone());
    daemon::report_diagnostics(&supervisor, &schedule);
    supervisor.report(Report::Notice(format!("working: {}", counted(schedule.events.len(), "event"))));
    drop(schedule);
    #[cfg(feature = "web")]
    if let Some(address) = arguments.listen {
        let serving = super::serve::start(options, address, &watched, &supervisor);
        if serving.is_err() {
            alert_before_exit(options, &watched.current())?;
        }
        supervisor.report(Report::Notice(serving?));
    }

    if let Some(node) = node {
        daemon::start_executor(&supervisor, &watched, node);
    }
    daemon::work(&supervisor, &watched, &reload);

    supervisor.report(Report::Notice(format!("stopping; running jobs have {}", brief(arguments.grace))));
    if !supervisor.await_idle(arguments.grace) {
        stop.request(Signal::TERM);
    }
    supervisor.join();
    supervisor.report(Report::Notice("stopped".to_owned()));
    log.flush();
    Ok(CommandStatus::Fine)
}

fn node(options: &GlobalOptions, arguments: &Arguments) -> Result<Node, CommandError> {
    options.require_redis("an executor")?;
    let own =
        || Name::parse(host_name()).map_err(|reason| CommandError::Usage(format!("give --node: {reason}")));
    let labels = BTreeSet::from_iter(arguments.labels.clone()).into_iter().collect();
    Ok(Node { name: arguments.node.clone().map_or_else(own, Ok)?, labels })
}

/// A daemon that cannot start has no tick to do it.
fn alert_before_exit(options: &GlobalOptions, schedule: &Schedule) -> Result<(), CommandError> {
    let supervisor = options.supervisor(Background::Attached, Reporter::default())?;
    if let Some(check) = AppCheck::prepare(&supervisor, schedule, Moment::at(Utc::now())) {
        check.send_before_exit(&supervisor);
    }
    Ok(())
}
