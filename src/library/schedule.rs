//! Events that a program builds from its own data.

use std::collections::BTreeMap;
use std::io;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use chrono::{DateTime, Datelike, Utc};

use super::call::{self, Call, Function};
use super::error::Error;
use super::event::Event;
use crate::cli::{self, Defaults};
use crate::cluster::RedisOptions;
use crate::config;
use crate::config::node::Node;
use crate::config::source::{Format, Program, Source};
use crate::model::callee::Callee;
use crate::model::event::{self, DEFAULT_ENVIRONMENT};
use crate::model::key::TopKey;
use crate::model::record::Outcome;
use crate::run::{self, Background, CALL_COMMAND, Observer, Report, Supervisor, SupervisorOptions};
use crate::scheduler::tick;
use crate::state::State;
use crate::sys::signals::Stop;
use crate::usual_folders::UsualFolders;

/// What messages call a schedule that no file holds.
const LABEL: &str = "<schedule>";

/// Events with the claims, locks and records of the `sched` command, which can be pointed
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
    environment: Option<String>,
    events: Vec<Event>,
    functions: Vec<Arc<Function>>,
    pools: BTreeMap<String, Node<'static>>,
    calendars: BTreeMap<String, BTreeMap<String, Node<'static>>>,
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
            environment: None,
            events: Vec::new(),
            functions: Vec::new(),
            pools: BTreeMap::new(),
            calendars: BTreeMap::new(),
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
        Self { environment: Some(name.into()), ..self }
    }

    /// Declares a pool, of whose events at most `limit` runs go on at once.
    pub fn pool(mut self, name: impl Into<String>, limit: u32) -> Self {
        self.pools.insert(name.into(), Node::of_text(limit.to_string()));
        self
    }

    /// Sets one key of a calendar: `file`, `dates` or `weekend`.
    pub fn calendar(
        mut self,
        name: impl Into<String>,
        key: &str,
        values: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let values = Node::of_list(values.into_iter().map(Node::of_text).collect());
        self.calendars.entry(name.into()).or_default().insert(key.to_owned(), values);
        self
    }

    /// Adds an event that hands `command` to the shell. It still needs a timing.
    pub fn exec(&mut self, name: impl Into<String>, command: impl Into<String>) -> &mut Event {
        self.events.push_mut(Event::new(name.into(), Node::of_text(command)))
    }

    /// Adds an event that calls `function`. It still needs a timing.
    ///
    /// Each run starts this program again, which must come to [`Schedule::main`] with the same function
    /// declared. So a timeout can stop it, and a panic fails only that run. What it prints is the run's output.
    pub fn call(
        &mut self,
        name: impl Into<String>,
        function: impl Fn(&Call) -> Result<(), Box<dyn std::error::Error>> + Send + Sync + 'static,
    ) -> &mut Event {
        let name = name.into();
        self.functions
            .push(Function { name: name.clone(), body: AssertUnwindSafe(Box::new(function)) }.into());
        self.events.push_mut(Event::new(name.clone(), Node::of_callee(Callee::Function(name))))
    }

    /// Makes this program a `sched` for this schedule: it takes the command from the program's arguments, runs
    /// it, and exits with its status.
    ///
    /// ```no_run
    /// let mut schedule = sched::Schedule::new("shop");
    /// schedule.call("sweep", |_| Ok(std::fs::remove_dir_all("/srv/shop/tmp")?)).daily_at("04:00");
    /// schedule.main()
    /// ```
    pub fn main(&self) -> ! {
        let mut arguments = std::env::args_os().skip(1);
        let status = if arguments.next().is_some_and(|first| first == CALL_COMMAND) {
            call::run(&self.functions, &arguments.next().unwrap_or_default().to_string_lossy())
        } else {
            let base = std::path::absolute(&self.base).unwrap_or_else(|_| self.base.clone());
            let format = Format::Program(Box::leak(Box::new(Program { tree: self.tree(), base })));
            cli::main_with(Defaults {
                source: Some(Source { path: cli::own_path().unwrap_or_else(|_| LABEL.into()), format }),
                state_dir: self.state_dir.clone(),
                environment: self.environment.clone(),
            })
        };
        std::process::exit(status.into())
    }

    /// Fails with every mistake in the events, one to a line.
    pub fn check(&self) -> Result<(), Error> {
        let errors: Vec<String> = self.read()?.errors.iter().map(ToString::to_string).collect();
        if errors.is_empty() { Ok(()) } else { Err(Error::Invalid(errors.join("\n"))) }
    }

    /// Serves the current minute as `sched run --wait` does, and returns when its runs have ended.
    pub fn tick(&self) -> Result<Tick, Error> {
        self.run_tick(tick::Tick::new(None))
    }

    /// Serves the minute of `time`, as `sched run --wait --at` does.
    pub fn tick_at(&self, time: DateTime<Utc>) -> Result<Tick, Error> {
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
            _ = run::start_requested(supervisor, job, &schedule.linked, run::Request::manual(job))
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

    fn tree(&self) -> Node<'static> {
        let events = Node::of_list(self.events.iter().map(Event::node).collect());
        let calendars = self.calendars.iter().map(|(name, keys)| (name.clone(), Node::of_map(keys.clone())));
        Node::of_map([
            (TopKey::App.name(), Node::of_text(&*self.app)),
            (TopKey::Pools.name(), Node::of_map(self.pools.clone())),
            (TopKey::Calendars.name(), Node::of_map(calendars)),
            (TopKey::Events.name(), events),
        ])
    }

    fn read(&self) -> Result<event::Schedule, Error> {
        Ok(config::from_tree(&self.tree(), Path::new(LABEL), &std::path::absolute(&self.base)?))
    }

    /// A function, and the watchdog of a shared event, is another copy of the running program. Without `main`
    /// that would do the program's whole work again.
    fn load(&self) -> Result<event::Schedule, Error> {
        let schedule = self.read()?;
        if let Some(function) = self.functions.first() {
            let name = &function.name;
            return Err(Error::Invalid(format!("the function `{name}` can run only under `Schedule::main`")));
        } else if !schedule.shared_apps().is_empty() {
            let message =
                "`on_one_server` and `route` work only under the `sched` command or `Schedule::main`";
            return Err(Error::Invalid(message.to_owned()));
        }
        Ok(schedule)
    }

    /// The program's signals are its own, so none are passed on.
    fn supervise(&self, start: impl FnOnce(&Arc<Supervisor>)) -> Result<Tick, Error> {
        let folder = self.state_dir.clone().or_else(|| UsualFolders::Own.state());
        let folder =
            folder.ok_or_else(|| Error::Invalid("there is no home folder; call `state_dir`".to_owned()))?;
        let (reports, received) = mpsc::channel();
        let options = SupervisorOptions::new(
            self.environment.as_deref().unwrap_or(DEFAULT_ENVIRONMENT),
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
                Report::Ended { record, tail, .. } => ticked.runs.push(Run {
                    id: record.id.to_string(),
                    event: record.event.to_string(),
                    slot: record.slot,
                    outcome: record.outcome,
                    exit_code: record.exit_code,
                    reason: record.detail().filter(|_| record.outcome != Outcome::Succeeded),
                    output: tail.raw_excerpt(),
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
