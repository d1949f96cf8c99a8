//! Shell events that a program builds from its own data.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use chrono::{DateTime, Utc};

use super::error::Error;
use super::event::Event;
use crate::cluster::RedisOptions;
use crate::config;
use crate::config::node::Node;
use crate::model::event;
use crate::model::key::TopKey;
use crate::model::record::Outcome;
use crate::run::{self, Background, Observer, Report, Supervisor, SupervisorOptions};
use crate::scheduler::tick;
use crate::state::{self, State};
use crate::sys::signals::Stop;

/// Shell events with the claims, locks and records of the `sched` command, which can be pointed
/// at the same state folder.
///
/// ```
/// # let state = tempfile::tempdir().unwrap();
/// let mut schedule = sched::Schedule::new("shop").state_dir(&state);
/// for tenant in ["north", "south"] {
///     schedule.exec(format!("bill-{tenant}"), "echo billing").args([tenant]).monthly_on(1, "06:00").timezone("UTC");
/// }
///
/// let first = "2026-03-01T06:00:00Z".parse()?;
/// assert_eq!(schedule.tick_at(first)?.runs.len(), 2);
/// assert_eq!(schedule.tick_at(first)?.runs.len(), 0, "a slot runs once");
/// assert_eq!(schedule.run_now("bill-south")?.output, "billing south");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Schedule {
    app: String,
    base: PathBuf,
    state_dir: Option<PathBuf>,
    environment: String,
    events: Vec<Event>,
}

/// What came of a tick.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Tick {
    /// Each attempt and each skip, in the order in which they ended.
    pub runs: Vec<Run>,
    /// Invalid events, undelivered notifications and trouble with the state. None of them
    /// stopped the other events.
    pub problems: Vec<String>,
}

/// One attempt at running an event.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Run {
    /// As `sched logs` takes it.
    pub id: String,
    /// The event's name.
    pub event: String,
    /// When it was due; `None` from [`Schedule::run_now`].
    pub slot: Option<DateTime<Utc>>,
    /// How it ended.
    pub outcome: Outcome,
    /// `None` if it did not start, or a signal ended it.
    pub exit_code: Option<i32>,
    /// Why it was skipped or failed.
    pub reason: Option<String>,
    /// The last 20 lines of its output.
    pub output: String,
}

impl Schedule {
    /// An empty schedule. `app` and an event's name together identify that event.
    pub fn new(app: impl Into<String>) -> Self {
        Self {
            app: app.into(),
            base: ".".into(),
            state_dir: None,
            environment: "production".to_owned(),
            events: Vec::new(),
        }
    }

    /// Where commands run and relative paths start, in place of the current folder.
    pub fn base(self, folder: impl AsRef<Path>) -> Self {
        Self { base: folder.as_ref().to_owned(), ..self }
    }

    /// Where locks, records and logs are kept, in place of `~/.local/state/sched`.
    pub fn state_dir(self, folder: impl AsRef<Path>) -> Self {
        Self { state_dir: Some(folder.as_ref().to_owned()), ..self }
    }

    /// The name that `environments` is matched against, in place of `production`.
    pub fn environment(self, name: impl Into<String>) -> Self {
        Self { environment: name.into(), ..self }
    }

    /// Adds an event that hands `command` to the shell. It still needs a timing.
    pub fn exec(&mut self, name: impl Into<String>, command: impl Into<String>) -> &mut Event {
        self.events.push_mut(Event::new(name.into(), command.into()))
    }

    /// Fails with every mistake in the events, one to a line.
    pub fn check(&self) -> Result<(), Error> {
        let errors: Vec<String> = self.load()?.errors.iter().map(ToString::to_string).collect();
        if errors.is_empty() { Ok(()) } else { Err(Error::Invalid(errors.join("\n"))) }
    }

    /// Serves the current minute as `sched run --wait` does, and returns when its runs have ended.
    pub fn tick(&self) -> Result<Tick, Error> {
        self.run_tick(tick::Tick::new(None))
    }

    /// Serves the minute of `time`, as `sched run --wait --at` does.
    pub fn tick_at(&self, time: DateTime<Utc>) -> Result<Tick, Error> {
        use chrono::Datelike;
        if !(1970..=9999).contains(&time.year()) {
            return Err(Error::Invalid("the year must be 1970 to 9999".to_owned()));
        }
        self.run_tick(tick::Tick::new(Some(time)))
    }

    /// Runs one event, due or not, as `sched test` does, and returns its last attempt.
    pub fn run_now(&self, name: &str) -> Result<Run, Error> {
        let schedule = self.load()?;
        let job = &schedule.find(name).map_err(Error::Invalid)?.job;
        let mut ticked = self.supervise(|supervisor| {
            _ = run::start_requested(supervisor, job, &schedule.followers, run::Request::manual(job))
        })?;
        ticked.runs.retain(|run| run.event == job.id.name.as_str());
        ticked.runs.pop().ok_or_else(|| io::Error::other(ticked.problems.join("\n")).into())
    }

    fn run_tick(&self, tick: tick::Tick) -> Result<Tick, Error> {
        let schedule = Arc::new(self.load()?);
        let mut ticked = self.supervise(|supervisor| tick.run(supervisor, &schedule))?;
        ticked.problems.splice(..0, schedule.errors.iter().map(ToString::to_string));
        Ok(ticked)
    }

    fn load(&self) -> Result<event::Schedule, Error> {
        let events = Node::of_list(self.events.iter().map(Event::node).collect());
        let root =
            Node::of_map([(TopKey::App.name(), Node::of_text(&*self.app)), (TopKey::Events.name(), events)]);
        let schedule = config::from_tree(&root, Path::new("<schedule>"), &std::path::absolute(&self.base)?);
        // Their watchdog is another copy of the running program, which here is not `sched`.
        if !schedule.shared_apps().is_empty() {
            return Err(Error::Invalid(
                "`on_one_server` and `route` work only under the `sched` command".to_owned(),
            ));
        }
        Ok(schedule)
    }

    /// The program's signals are its own, so none are passed on.
    fn supervise(&self, start: impl FnOnce(&Arc<Supervisor>)) -> Result<Tick, Error> {
        let folder = self.state_dir.clone().or_else(state::default_folder);
        let folder =
            folder.ok_or_else(|| Error::Invalid("there is no home folder; call `state_dir`".to_owned()))?;
        let (reports, received) = mpsc::channel();
        let options = SupervisorOptions::new(
            &self.environment,
            Background::Attached,
            RedisOptions::default(),
            Stop::new()?,
        );
        let supervisor = Supervisor::new(State::at(&folder), options, Collector(reports));
        start(&supervisor);
        supervisor.join();
        let mut ticked = Tick::default();
        for report in received.try_iter() {
            match report {
                Report::Ended { record, excerpt, .. } => ticked.runs.push(Run {
                    id: record.id.to_string(),
                    event: record.event.to_string(),
                    slot: record.slot,
                    outcome: record.outcome,
                    exit_code: record.exit_code,
                    reason: record.detail().filter(|_| record.outcome != Outcome::Succeeded),
                    output: excerpt,
                }),
                other => ticked.problems.extend(other.is_trouble().then(|| other.message_for_cron())),
            }
        }
        Ok(ticked)
    }
}

struct Collector(mpsc::Sender<Report>);

impl Observer for Collector {
    fn report(&self, report: &Report) {
        // The receiver outlives every run.
        let _ = self.0.send(report.clone());
    }
}
