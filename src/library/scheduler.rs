//! A scheduler inside a program.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::clock::ManualClock;
use super::dispatch::{Dispatcher, Listener, NamedJob, PanicSafe, RegisteredJob, Registry};
use super::error::Error;
use super::spec::{Resolved, Spec};
use crate::scheduler::engine::Timing;
use crate::sys::lock_unpoisoned;
use crate::timing::Zone;

/// Work to do at each slot, for when a closure is not enough.
///
/// ```
/// use sched::chrono::{DateTime, Utc};
///
/// struct Reminder {
///     address: String,
/// }
///
/// impl sched::Job for Reminder {
///     fn run(&self, slot: DateTime<Utc>) {
///         println!("reminding {} at {slot}", self.address);
///     }
/// }
///
/// let reminder = Reminder { address: "ops@example.com".into() };
/// sched::Scheduler::new().add_job("reminder", "@weekly", reminder)?;
/// # Ok::<(), sched::Error>(())
/// ```
pub trait Job: Send + Sync + 'static {
    /// Does the work of the slot, on a thread of the scheduler's.
    fn run(&self, slot: DateTime<Utc>);
}

struct Closure<F>(F);

impl<F: Fn(DateTime<Utc>) + Send + Sync + 'static> Job for Closure<F> {
    fn run(&self, slot: DateTime<Utc>) {
        self.0(slot);
    }
}

/// Names an entry. No id is given out twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryId(u64);

/// An entry as it stood when it was asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Its id.
    pub id: EntryId,
    /// The name that it was added under.
    pub name: String,
    /// Its next slot, if it has one.
    pub next_run: Option<DateTime<Utc>>,
    /// The slot of its latest run.
    pub previous_run: Option<DateTime<Utc>>,
    /// How many runs have started. Skips do not count.
    pub run_count: u64,
    /// How many runs have not ended.
    pub running: usize,
}

/// What a [listener](Builder::listener) is given. Each names the job and the slot.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are the same in each")]
pub enum Notice<'a> {
    /// A run is about to start.
    Started { job: &'a str, slot: DateTime<Utc> },
    /// A run has returned.
    Finished { job: &'a str, slot: DateTime<Utc> },
    /// A slot was skipped, because the last run had not ended.
    Skipped { job: &'a str, slot: DateTime<Utc> },
    /// A run has panicked with this message. The job's later slots still run.
    Panicked { job: &'a str, slot: DateTime<Utc>, message: &'a str },
}

/// Sets up a [`Scheduler`].
///
/// ```
/// let scheduler = sched::Scheduler::builder()
///     .timezone("America/New_York")
///     .listener(|notice| println!("{notice:?}"))
///     .build()?;
/// # Ok::<(), sched::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Builder {
    zone: Option<String>,
    clock: Option<ManualClock>,
    listener: Option<Listener>,
}

impl Builder {
    /// The IANA zone of rules that name none, in place of the host's.
    pub fn timezone(self, name: impl Into<String>) -> Self {
        Self { zone: Some(name.into()), ..self }
    }

    /// Follows this clock in place of the system's.
    pub fn clock(self, clock: &ManualClock) -> Self {
        Self { clock: Some(clock.clone()), ..self }
    }

    /// Is called for each run, on that run's thread. Without one, panics are written to standard error.
    pub fn listener(self, listener: impl Fn(&Notice) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Box::new(listener)), ..self }
    }

    /// Fails if the zone is unknown.
    pub fn build(self) -> Result<Scheduler, Error> {
        let zone = self.zone.as_deref().map(Zone::named).transpose().map_err(Error::Invalid)?;
        Ok(self.build_in(zone))
    }

    fn build_in(self, zone: Option<Zone>) -> Scheduler {
        let now = self.clock.as_ref().map_or_else(Utc::now, ManualClock::now);
        let dispatcher = Arc::new(Dispatcher {
            zone,
            clock: self.clock,
            listener: self.listener.unwrap_or_else(|| Box::new(report_panic)),
            registry: Mutex::new(Registry::new(now)),
            changed: Condvar::new(),
            work_ready: Condvar::new(),
        });
        if let Some(clock) = &dispatcher.clock {
            clock.drive(&dispatcher);
        }
        Scheduler(Arc::new(Handle(dispatcher)))
    }
}

fn report_panic(notice: &Notice) {
    if let Notice::Panicked { job, slot, message } = notice {
        let _ = writeln!(std::io::stderr(), "sched: job `{job}` panicked in its run for {slot}: {message}");
    }
}

/// Calls jobs at their slots, each run on a thread of its own.
///
/// Clones are the same scheduler, and it stops when the last is dropped. Entries may be added,
/// removed and rescheduled at any time, from a job too.
///
/// No slot runs twice when the clock is set back. After a suspend or a step forward, an entry
/// runs its last slot if that is less than a minute old, and none of the others that it missed.
///
/// ```
/// let scheduler = sched::Scheduler::new();
/// let handle = scheduler.clone();
/// let id = scheduler.add("once", "@reboot", move |_| handle.stop())?;
/// scheduler.run()?;
/// assert_eq!(scheduler.entry(id).unwrap().run_count, 1);
/// # Ok::<(), sched::Error>(())
/// ```
#[derive(Clone)]
pub struct Scheduler(Arc<Handle>);

/// The threads hold only what is inside, so they do not keep the scheduler from being dropped.
struct Handle(Arc<Dispatcher>);

impl Drop for Handle {
    fn drop(&mut self) {
        stop(&self.0);
    }
}

impl Default for Scheduler {
    fn default() -> Self {
        Self::new()
    }
}

impl Scheduler {
    /// A scheduler in the host's zone, on the system's clock. It is not started yet.
    pub fn new() -> Self {
        Builder::default().build_in(None)
    }

    /// For another zone or clock, or a listener.
    pub fn builder() -> Builder {
        Builder::default()
    }

    fn dispatcher(&self) -> &Arc<Dispatcher> {
        &self.0.0
    }

    /// Adds a closure, which is given each slot. `@reboot` runs it once, as soon as the scheduler runs.
    ///
    /// ```
    /// let error = sched::Scheduler::new().add("sync", "61 * * * *", |_| {}).unwrap_err();
    /// assert_eq!(error.to_string(), "job `sync`: invalid rule `61 * * * *`: minute `61` is out of range; use 0 to 59");
    /// ```
    pub fn add(
        &self,
        name: impl Into<String>,
        spec: impl Into<Spec>,
        job: impl Fn(DateTime<Utc>) + Send + Sync + 'static,
    ) -> Result<EntryId, Error> {
        self.add_job(name, spec, Closure(job))
    }

    /// Adds a [`Job`]. Names need not be unique.
    pub fn add_job(
        &self,
        name: impl Into<String>,
        spec: impl Into<Spec>,
        job: impl Job,
    ) -> Result<EntryId, Error> {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let (name, spec) = (name.into(), spec.into());
        let resolved = spec.resolve(&name, self.dispatcher().zone.as_ref())?;
        let id = EntryId(LAST_ID.fetch_add(1, Ordering::Relaxed) + 1);
        let entry = RegisteredJob {
            named: Arc::new(NamedJob { name, job: Box::new(job) }),
            overlap: spec.overlap,
            runs_at_start: false,
            previous: None,
            run_count: 0,
            running: 0,
            delayed: VecDeque::new(),
        };
        let mut registry = lock_unpoisoned(&self.dispatcher().registry);
        registry.entries.insert(id, entry);
        self.set_timing(&mut registry, id, &spec, resolved).map(|()| id)
    }

    /// Gives an entry another spec, and keeps its id and its counts. If the rule is invalid, the
    /// old one stays.
    ///
    /// ```
    /// let scheduler = sched::Scheduler::new();
    /// let id = scheduler.add("sync", "@hourly", |_| {})?;
    /// scheduler.reschedule(id, "never")?;
    /// assert_eq!(scheduler.entries()[0].next_run, None);
    /// assert!(scheduler.remove(id) && scheduler.entries().is_empty());
    /// # Ok::<(), sched::Error>(())
    /// ```
    pub fn reschedule(&self, id: EntryId, spec: impl Into<Spec>) -> Result<(), Error> {
        let spec = spec.into();
        let name = self.entry(id).ok_or(Error::UnknownEntry(id))?.name;
        let resolved = spec.resolve(&name, self.dispatcher().zone.as_ref())?;
        self.set_timing(&mut lock_unpoisoned(&self.dispatcher().registry), id, &spec, resolved)
    }

    fn set_timing(
        &self,
        registry: &mut Registry,
        id: EntryId,
        spec: &Spec,
        resolved: Resolved,
    ) -> Result<(), Error> {
        let dispatcher = self.dispatcher();
        let entry = registry.entries.get_mut(&id).ok_or(Error::UnknownEntry(id))?;
        entry.overlap = spec.overlap;
        entry.runs_at_start = matches!(&resolved, Resolved::Rule(rule) if rule.is_reboot());
        let timing: Arc<dyn Timing> = match resolved {
            Resolved::Rule(rule) => Arc::new(*rule),
            Resolved::Own(timing) => Arc::new(PanicSafe(timing)),
        };
        registry.engine.insert(id, timing, dispatcher.now());
        self.fire_if_at_start(registry, id);
        dispatcher.changed.notify_all();
        Ok(())
    }

    fn fire_if_at_start(&self, registry: &mut Registry, id: EntryId) {
        if registry.started
            && registry.entries.get_mut(&id).is_some_and(|entry| std::mem::take(&mut entry.runs_at_start))
        {
            registry.fire(id, self.dispatcher().now());
            self.dispatcher().call_worker(registry);
        }
    }

    /// Removes an entry, and says whether it was there. A run that has started goes on.
    pub fn remove(&self, id: EntryId) -> bool {
        let mut registry = lock_unpoisoned(&self.dispatcher().registry);
        registry.engine.remove(id);
        let removed = registry.entries.remove(&id);
        // The job is the caller's code, and so is its `drop`.
        drop(registry);
        removed.is_some()
    }

    /// One entry, if it is there.
    pub fn entry(&self, id: EntryId) -> Option<Entry> {
        snapshot(&lock_unpoisoned(&self.dispatcher().registry), id)
    }

    /// Every entry, the one that is due soonest first.
    pub fn entries(&self) -> Vec<Entry> {
        let registry = lock_unpoisoned(&self.dispatcher().registry);
        let mut entries: Vec<Entry> =
            registry.entries.keys().filter_map(|id| snapshot(&registry, *id)).collect();
        entries.sort_by_key(|entry| (entry.next_run.is_none(), entry.next_run));
        entries
    }

    /// Starts in the background, unless it is running. Slots from before now are not made up for.
    pub fn start(&self) -> Result<(), Error> {
        let dispatcher = self.dispatcher();
        let mut registry = lock_unpoisoned(&dispatcher.registry);
        if registry.started {
            return Ok(());
        }
        registry.generation += 1;
        if dispatcher.clock.is_none() {
            dispatcher.start_timer(registry.generation)?;
        }
        registry.started = true;
        registry.engine.restart(dispatcher.now());
        let ids: Vec<EntryId> = registry.entries.keys().copied().collect();
        ids.into_iter().for_each(|id| self.fire_if_at_start(&mut registry, id));
        Ok(())
    }

    /// Starts, and blocks until it is stopped and its running jobs have ended.
    pub fn run(&self) -> Result<(), Error> {
        self.start()?;
        self.wait_while(|registry| registry.started || registry.unfinished > 0);
        Ok(())
    }

    /// Starts no more runs, delayed ones included, and returns at once. It can be started again.
    pub fn stop(&self) {
        stop(self.dispatcher());
    }

    /// Blocks until no job is running. Called from a job, it would wait for itself.
    pub fn wait(&self) {
        self.wait_while(|registry| registry.unfinished > 0);
    }

    /// The same with a limit. It says whether the jobs ended in time.
    pub fn wait_timeout(&self, limit: Duration) -> bool {
        let waited = self.dispatcher().changed.wait_timeout_while(
            lock_unpoisoned(&self.dispatcher().registry),
            limit,
            |registry| registry.unfinished > 0,
        );
        waited.unwrap_or_else(PoisonError::into_inner).0.unfinished == 0
    }

    fn wait_while(&self, condition: impl FnMut(&mut Registry) -> bool) {
        drop(self.dispatcher().changed.wait_while(lock_unpoisoned(&self.dispatcher().registry), condition));
    }
}

fn stop(dispatcher: &Dispatcher) {
    let mut registry = lock_unpoisoned(&dispatcher.registry);
    registry.started = false;
    registry.generation += 1;
    registry.entries.values_mut().for_each(|entry| entry.delayed.clear());
    dispatcher.changed.notify_all();
    dispatcher.work_ready.notify_all();
}

fn snapshot(registry: &Registry, id: EntryId) -> Option<Entry> {
    let entry = registry.entries.get(&id)?;
    Some(Entry {
        id,
        name: entry.named.name.clone(),
        next_run: registry.engine.next_of(id),
        previous_run: entry.previous,
        run_count: entry.run_count,
        running: entry.running,
    })
}
