//! The threads behind a [`Scheduler`](super::scheduler::Scheduler): one timer, and as many
//! workers as there are jobs running. No job or listener is called under the lock.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::clock::ManualClock;
use super::scheduler::{EntryId, Job, Notice};
use super::spec::Overlap;
use crate::scheduler::engine::{Engine, Timing};
use crate::sys::lock_unpoisoned;
use crate::timing::{Slot, Zone};

/// How long a worker with nothing to do stays.
const WORKER_IDLE_LIMIT: Duration = Duration::from_secs(10);

pub type Listener = Box<dyn Fn(&Notice) + Send + Sync>;

pub struct Dispatcher {
    pub zone: Option<Zone>,
    pub clock: Option<ManualClock>,
    pub listener: Listener,
    pub registry: Mutex<Registry>,
    /// Wakes the timer, and callers that wait for a stop or for the jobs.
    pub changed: Condvar,
    pub work_ready: Condvar,
}

pub struct Registry {
    pub engine: Engine<EntryId>,
    pub entries: BTreeMap<EntryId, RegisteredJob>,
    /// Changes at each start and stop, which ends the timer of the start before.
    pub generation: u64,
    pub started: bool,
    queue: VecDeque<Task>,
    /// Tasks that are queued or running.
    pub unfinished: usize,
    idle_workers: usize,
    /// A worker has been woken or started, and has not reached the queue yet.
    worker_called: bool,
}

pub struct RegisteredJob {
    pub named: Arc<NamedJob>,
    pub overlap: Overlap,
    pub runs_at_start: bool,
    pub previous: Option<Slot>,
    pub run_count: u64,
    pub running: usize,
    pub delayed: VecDeque<Slot>,
}

pub struct NamedJob {
    pub name: String,
    pub job: Box<dyn Job>,
}

struct Task {
    id: EntryId,
    named: Arc<NamedJob>,
    slot: Slot,
    action: Action,
}

enum Action {
    Run,
    ReportSkip,
}

impl Registry {
    pub fn new(now: DateTime<Utc>) -> Self {
        Self {
            engine: Engine::new(now),
            entries: BTreeMap::new(),
            generation: 0,
            started: false,
            queue: VecDeque::new(),
            unfinished: 0,
            idle_workers: 0,
            worker_called: false,
        }
    }

    pub fn fire(&mut self, id: EntryId, slot: Slot) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        let action = match entry.overlap {
            Overlap::Skip if entry.running > 0 => Action::ReportSkip,
            Overlap::Delay if entry.running > 0 => return entry.delayed.push_back(slot),
            _ => {
                entry.previous = Some(slot);
                entry.run_count += 1;
                entry.running += 1;
                Action::Run
            }
        };
        self.queue.push_back(Task { id, named: entry.named.clone(), slot, action });
        self.unfinished += 1;
    }

    fn note_end(&mut self, id: EntryId) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        entry.running -= 1;
        if let Some(slot) = entry.delayed.pop_front_if(|_| entry.running == 0) {
            self.fire(id, slot);
        }
    }
}

impl Dispatcher {
    pub fn now(&self) -> DateTime<Utc> {
        self.clock.as_ref().map_or_else(Utc::now, ManualClock::now)
    }

    pub fn next_slot(&self) -> Option<Slot> {
        let registry = lock_unpoisoned(&self.registry);
        registry.engine.next().filter(|_| registry.started)
    }

    pub fn fire_due(self: &Arc<Self>) {
        self.fire_due_in(&mut lock_unpoisoned(&self.registry));
    }

    fn fire_due_in(self: &Arc<Self>, registry: &mut Registry) {
        if registry.started {
            registry.engine.advance(self.now()).into_iter().for_each(|(id, slot)| registry.fire(id, slot));
            self.call_worker(registry);
        }
    }

    pub fn start_timer(self: &Arc<Self>, generation: u64) -> io::Result<()> {
        let dispatcher = self.clone();
        let keep_time = move || {
            let mut registry = lock_unpoisoned(&dispatcher.registry);
            while registry.generation == generation {
                dispatcher.fire_due_in(&mut registry);
                let sleep = registry.engine.sleep(dispatcher.now());
                registry = dispatcher
                    .changed
                    .wait_timeout(registry, sleep)
                    .unwrap_or_else(PoisonError::into_inner)
                    .0;
            }
        };
        std::thread::Builder::new().name("sched-timer".to_owned()).spawn(keep_time).map(drop)
    }

    /// Each worker that takes a task calls the next, so a slow job delays no other, while quick
    /// ones share a few threads. If no thread can be had, the timer's next round tries again.
    pub fn call_worker(self: &Arc<Self>, registry: &mut Registry) {
        if registry.queue.is_empty() || registry.worker_called {
            return;
        }
        registry.worker_called = if registry.idle_workers > 0 {
            self.work_ready.notify_one();
            true
        } else {
            let dispatcher = self.clone();
            std::thread::Builder::new().name("sched-job".to_owned()).spawn(move || dispatcher.work()).is_ok()
        };
    }

    fn work(self: &Arc<Self>) {
        let mut registry = lock_unpoisoned(&self.registry);
        loop {
            registry.worker_called = false;
            while let Some(task) = registry.queue.pop_front() {
                self.call_worker(&mut registry);
                drop(registry);
                registry = self.perform(task);
            }
            if !registry.started {
                return;
            }
            registry.idle_workers += 1;
            let (woken, wait) = self
                .work_ready
                .wait_timeout(registry, WORKER_IDLE_LIMIT)
                .unwrap_or_else(PoisonError::into_inner);
            registry = woken;
            registry.idle_workers -= 1;
            if wait.timed_out() && registry.queue.is_empty() {
                registry.worker_called = false;
                return;
            }
        }
    }

    fn perform(&self, Task { id, named, slot, action }: Task) -> MutexGuard<'_, Registry> {
        let job = &named.name;
        let notify = |notice: Notice| _ = catch_unwind(AssertUnwindSafe(|| (self.listener)(&notice)));
        match action {
            Action::ReportSkip => notify(Notice::Skipped { job, slot }),
            Action::Run => {
                notify(Notice::Started { job, slot });
                match catch_unwind(AssertUnwindSafe(|| named.job.run(slot))) {
                    Ok(()) => notify(Notice::Finished { job, slot }),
                    Err(panic) => notify(Notice::Panicked { job, slot, message: panic_message(&*panic) }),
                }
            }
        }
        // This may drop a removed job, and with it a handle of the scheduler, which takes the lock.
        drop(named);
        let mut registry = lock_unpoisoned(&self.registry);
        if matches!(action, Action::Run) {
            registry.note_end(id);
        }
        registry.unfinished -= 1;
        if registry.unfinished == 0 {
            self.changed.notify_all();
        }
        registry
    }
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("a panic with no message")
}

/// A caller's own timing, whose panic ends only its own entry's slots.
pub struct PanicSafe(pub Arc<dyn Timing>);

impl Timing for PanicSafe {
    fn next_after(&self, after: DateTime<Utc>) -> Option<Slot> {
        catch_unwind(AssertUnwindSafe(|| self.0.next_after(after))).ok()?
    }
}
