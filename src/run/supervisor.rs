//! What all the runs of one process share: the state, the stop requests and the threads.

use std::collections::hash_map::{Entry, HashMap};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError, mpsc};
use std::time::{Duration, Instant};

use super::alert::{HeldAlerts, Throttle};
use super::coordinator::shared::{LeaseRenewer, Planners};
use super::own_runs::OwnRuns;
use super::waiting::WaitingRuns;
use super::{Observer, Report};
use crate::cluster::{Cluster, RedisOptions};
use crate::model::job::Job;
use crate::model::key::Warning;
use crate::model::name::EventId;
use crate::model::record::{Attempt, Outcome};
use crate::model::sharing::Node;
use crate::state::{self, Backend, Owner, OwnerLock, State};
use crate::sys::signals::Stop;
use crate::sys::{lock_unpoisoned, mark, spawn};

/// The most descriptors that one run has open at once.
pub(super) const DESCRIPTORS_PER_RUN: usize = 8;

/// Less than a minute, so that a daemon repeats a lasting error at each upkeep.
const ERROR_REPEAT_INTERVAL: Duration = Duration::from_secs(50);

/// Where background runs are supervised.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Background {
    /// In another process, which outlives this one.
    Detached,
    /// On threads of this one.
    Attached,
}

pub struct SupervisorOptions {
    pub environment: String,
    pub background: Background,
    pub redis: RedisOptions,
    /// `Some` if this process is an executor.
    pub node: Option<Node>,
    /// Once requested, nothing new starts.
    pub closing: Arc<Stop>,
    /// Once requested, its signal is passed on to the jobs.
    pub stop: Arc<Stop>,
}

impl SupervisorOptions {
    /// `stop` serves as `closing` too.
    pub fn new(environment: &str, background: Background, redis: RedisOptions, stop: Arc<Stop>) -> Self {
        Self {
            environment: environment.to_owned(),
            background,
            redis,
            node: None,
            closing: stop.clone(),
            stop,
        }
    }
}

pub struct Supervisor {
    pub state: State,
    pub cluster: Cluster,
    pub(super) renewer: LeaseRenewer,
    pub(super) planners: Planners,
    pub(super) node: Option<Node>,
    pub environment: String,
    pub closing: Arc<Stop>,
    pub(super) stop: Arc<Stop>,
    pub(super) background: Background,
    pub(super) observer: Box<dyn Observer>,
    subscribers: Mutex<Vec<mpsc::Sender<Report>>>,
    owner_lock: OnceLock<OwnerLock>,
    threads: Mutex<usize>,
    idle: Condvar,
    failed: AtomicBool,
    /// The state has given an error since the last check of the apps' health.
    pub(super) had_state_error: AtomicBool,
    /// When each recent error was reported, so that a full disk is not reported for each run.
    recent_errors: Mutex<HashMap<String, Instant>>,
    pub(super) own_runs: OwnRuns,
    pub(super) held_alerts: HeldAlerts,
    pub(super) throttle: Throttle,
    pub(super) waiting: WaitingRuns,
}

impl Supervisor {
    pub fn new(state: State, options: SupervisorOptions, observer: impl Observer + 'static) -> Arc<Self> {
        let SupervisorOptions { environment, background, redis, node, closing, stop } = options;
        Arc::new(Self {
            renewer: LeaseRenewer::new(&redis, state.folder()),
            state,
            cluster: Cluster::new(&redis),
            planners: Planners::default(),
            node,
            environment,
            closing,
            stop,
            background,
            observer: Box::new(observer),
            subscribers: Mutex::default(),
            owner_lock: OnceLock::new(),
            threads: Mutex::new(0),
            idle: Condvar::new(),
            failed: AtomicBool::new(false),
            had_state_error: AtomicBool::new(false),
            recent_errors: Mutex::default(),
            own_runs: OwnRuns::default(),
            held_alerts: HeldAlerts::default(),
            throttle: Throttle::default(),
            waiting: WaitingRuns::default(),
        })
    }

    /// A supervisor for work that is waited for separately. It obeys the same signals, and its reports go
    /// to this one as well.
    pub fn nested(self: &Arc<Self>, observer: impl Observer + 'static) -> Arc<Self> {
        struct Both<T>(T, Arc<Supervisor>);
        impl<T: Observer> Observer for Both<T> {
            fn report(&self, report: &Report) {
                self.0.report(report);
                self.1.observer.report(report);
            }

            fn output(&self, attempt: &Attempt, bytes: &[u8]) {
                self.1.observer.output(attempt, bytes);
            }
        }
        let (redis, stop) = (self.cluster.options.clone(), self.stop.clone());
        let options = SupervisorOptions {
            closing: self.closing.clone(),
            ..SupervisorOptions::new(&self.environment, Background::Attached, redis, stop)
        };
        Self::new(State::at(self.state.folder()), options, Both(observer, self.clone()))
    }

    /// Redis for a shared job, else the local state.
    pub fn backend(&self, job: &Job) -> &dyn Backend {
        if job.sharing.is_some() { &self.cluster } else { &self.state }
    }

    /// What `ask` gives for each item, from the store of its job and with few calls to Redis. It must only read.
    /// A failure is reported, and gives `None`.
    pub fn ask_each<I, T>(
        &self,
        items: &[I],
        job_of: impl Fn(&I) -> &Job,
        ask: impl Fn(&dyn Backend, &I) -> state::Result<T>,
    ) -> Vec<Option<T>> {
        let shared: Vec<&I> = items.iter().filter(|item| job_of(item).sharing.is_some()).collect();
        let answers = self.cluster.ask_each(&shared, |cluster, item| ask(cluster, item));
        let mut answers = self.report_if_err(answers).into_iter().flatten();
        let answer = |item| match job_of(item).sharing {
            Some(_) => answers.next(),
            None => self.report_if_err(ask(&self.state, item)),
        };
        items.iter().map(answer).collect()
    }

    pub fn report(&self, report: Report) {
        // A lost run is someone else's: this process did not wait for it.
        let own_failure = report.failure().is_some_and(|record| record.outcome != Outcome::Lost);
        if own_failure || matches!(report, Report::Error(_)) {
            self.failed.store(true, Ordering::Relaxed);
        }
        lock_unpoisoned(&self.subscribers).retain(|subscriber| subscriber.send(report.clone()).is_ok());
        self.observer.report(&report);
    }

    /// A copy of each later report.
    pub(super) fn subscribe(&self) -> mpsc::Receiver<Report> {
        let (subscriber, reports) = mpsc::channel();
        lock_unpoisoned(&self.subscribers).push(subscriber);
        reports
    }

    pub(super) fn warn(&self, event: &EventId, message: String) {
        self.report(Report::Warning { event: event.clone(), message });
    }

    /// For a mistake in the set-up, of which each run would warn again.
    pub(super) fn warn_hourly(&self, job: &Job, warnings: impl IntoIterator<Item = (Warning, String)>) {
        // Two runs must not both find that the hour is over.
        static TURN: Mutex<()> = Mutex::new(());
        for (warning, message) in
            warnings.into_iter().filter(|(warning, _)| !job.ignored_warnings.contains(warning))
        {
            let _turn = lock_unpoisoned(&TURN);
            if self.state.should_print_errors(
                &format!("{} {message}", job.id.app),
                Some(0),
                chrono::Utc::now(),
            ) {
                self.warn(&job.id, warning.with_hint(&message));
            }
        }
    }

    pub fn report_if_err<T>(&self, result: state::Result<T>) -> Option<T> {
        result.map_err(|error| self.report_error(error)).ok()
    }

    /// Reports a failure of the state or of Redis, unless the same one was reported a moment ago.
    pub fn report_error(&self, error: state::Error) {
        self.had_state_error.fetch_or(!matches!(error, state::Error::Redis(_)), Ordering::Relaxed);
        let mut recent = lock_unpoisoned(&self.recent_errors);
        recent.retain(|_, reported| reported.elapsed() < ERROR_REPEAT_INTERVAL);
        if let Entry::Vacant(entry) = recent.entry(error.identity()) {
            entry.insert(Instant::now());
            self.report(Report::Error(error.to_string()));
        }
    }

    /// This process as the owner of runs.
    pub(super) fn owner(&self) -> state::Result<Owner> {
        if let Some(owner_lock) = self.owner_lock.get() {
            return Ok(owner_lock.owner);
        }
        mark::declare_supervisor();
        let owner_lock = self.state.register_owner()?;
        if let Err(spare) = self.owner_lock.set(owner_lock) {
            self.state.unregister_owner(&spare)?;
        }
        self.owner()
    }

    /// Runs `work` on a thread that [`Supervisor::join`] waits for.
    pub fn spawn(self: &Arc<Self>, work: impl FnOnce(&Arc<Self>) + Send + 'static) {
        if let Err(error) = self.try_spawn(work) {
            self.report(Report::Error(error.to_string()));
        }
    }

    /// The same for work whose input must not be lost. It comes back if there is no thread to be had.
    pub(super) fn spawn_with<T: Send + 'static>(
        self: &Arc<Self>,
        input: T,
        work: impl FnOnce(&Arc<Self>, T) + Send + 'static,
    ) -> Option<(T, io::Error)> {
        let shared = Arc::new(Mutex::new(Some(input)));
        let of_thread = shared.clone();
        let run = move |supervisor: &Arc<Self>| {
            let input = lock_unpoisoned(&of_thread).take();
            if let Some(input) = input {
                work(supervisor, input);
            }
        };
        let error = self.try_spawn(run).err()?;
        lock_unpoisoned(&shared).take().map(|input| (input, error))
    }

    fn try_spawn(self: &Arc<Self>, work: impl FnOnce(&Arc<Self>) + Send + 'static) -> io::Result<()> {
        struct CountedThread(Arc<Supervisor>);
        impl Drop for CountedThread {
            fn drop(&mut self) {
                let mut threads = lock_unpoisoned(&self.0.threads);
                *threads -= 1;
                if *threads == 0 {
                    self.0.idle.notify_all();
                }
            }
        }
        let threads = {
            let mut threads = lock_unpoisoned(&self.threads);
            *threads += 1;
            *threads
        };
        if threads > 16 {
            spawn::allow_descriptors(64 + threads * DESCRIPTORS_PER_RUN);
        }
        let counted = CountedThread(self.clone());
        let thread = std::thread::Builder::new().spawn(move || work(&counted.0));
        thread.map(drop).map_err(|error| io::Error::other(format!("cannot start a thread: {error}")))
    }

    /// Whether every run and notification ended within the limit.
    pub fn await_idle(&self, limit: Duration) -> bool {
        let waited =
            self.idle.wait_timeout_while(lock_unpoisoned(&self.threads), limit, |threads| *threads > 0);
        *waited.unwrap_or_else(PoisonError::into_inner).0 == 0
    }

    /// Waits for everything that it started, and says whether all of it went well.
    pub fn join(&self) -> bool {
        while !self.await_idle(Duration::from_secs(1)) {
            self.maintain();
        }
        self.maintain();
        self.report_if_err(self.own_runs.leave_unwritten(self));
        if let Some(owner_lock) = self.owner_lock.get()
            && !self.state.store().has_open_runs(owner_lock.owner).unwrap_or(true)
        {
            self.report_if_err(self.state.unregister_owner(owner_lock));
        }
        self.state.store().disconnect();
        !self.failed.load(Ordering::Relaxed)
    }

    /// Writes what the state has lost of this process's runs, or could not take earlier. Call it about every
    /// second. It says whether the database has been replaced.
    pub fn maintain(&self) -> bool {
        if let Some(owner_lock) = self.owner_lock.get() {
            self.report_if_err(self.state.renew_owner(owner_lock));
        }
        let was_replaced = self.state.store().take_replaced();
        if let Some(owner_lock) = self.owner_lock.get().filter(|_| was_replaced) {
            // The new database may show as queued a run that has started.
            self.state.mark_unreliable(owner_lock.owner);
        }
        // The first failure to write each of them has been reported.
        let _ = self.own_runs.write_missing(self, was_replaced);
        for incident in self.state.take_unreported_incidents() {
            self.report(Report::Earlier(format!("sched: {incident}")));
        }
        was_replaced
    }
}
