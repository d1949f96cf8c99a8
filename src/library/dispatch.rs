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
use crate::sys::hold;
use crate::timing::{Slot, Zone};

/// How long a worker with nothing to do stays.
const WORKER_PATIENCE: Duration = Duration::from_secs(10);

pub type Listener = Box<dyn Fn(&Notice) + Send + Sync>;

pub struct Shared {
    pub zone: Option<Zone>,
    pub clock: Option<ManualClock>,
    pub listener: Listener,
    pub book: Mutex<Book>,
    /// Wakes the timer, and callers that wait for a stop or for the jobs.
    pub changed: Condvar,
    pub work_ready: Condvar,
}

pub struct Book {
    pub engine: Engine<EntryId>,
    pub entries: BTreeMap<EntryId, Registered>,
    /// Changes at each start and stop, which ends the timer of the start before.
    pub era: u64,
    pub started: bool,
    queue: VecDeque<Task>,
    /// Tasks that are queued or running.
    pub unfinished: usize,
    idle_workers: usize,
    /// A worker is on its way to the queue.
    worker_called: bool,
}

pub struct Registered {
    pub named: Arc<Named>,
    pub overlap: Overlap,
    pub runs_at_start: bool,
    pub previous: Option<Slot>,
    pub run_count: u64,
    pub running: usize,
    pub delayed: VecDeque<Slot>,
}

pub struct Named {
    pub name: String,
    pub job: Box<dyn Job>,
}

struct Task {
    id: EntryId,
    named: Arc<Named>,
    slot: Slot,
    action: Action,
}

enum Action {
    Run,
    TellOfSkip,
}

impl Book {
    pub fn new(now: DateTime<Utc>) -> Self {
        Self {
            engine: Engine::new(now),
            entries: BTreeMap::new(),
            era: 0,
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
            Overlap::Skip if entry.running > 0 => Action::TellOfSkip,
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

impl Shared {
    pub fn now(&self) -> DateTime<Utc> {
        self.clock.as_ref().map_or_else(Utc::now, ManualClock::now)
    }

    pub fn next_slot(&self) -> Option<Slot> {
        let book = hold(&self.book);
        book.engine.next().filter(|_| book.started)
    }

    pub fn fire_due(self: &Arc<Self>) {
        self.fire_due_in(&mut hold(&self.book));
    }

    fn fire_due_in(self: &Arc<Self>, book: &mut Book) {
        if book.started {
            book.engine.advance(self.now()).into_iter().for_each(|(id, slot)| book.fire(id, slot));
            self.call_worker(book);
        }
    }

    pub fn start_timer(self: &Arc<Self>, era: u64) -> io::Result<()> {
        let shared = self.clone();
        let keep_time = move || {
            let mut book = hold(&shared.book);
            while book.era == era {
                shared.fire_due_in(&mut book);
                let sleep = book.engine.sleep(shared.now());
                book = shared.changed.wait_timeout(book, sleep).unwrap_or_else(PoisonError::into_inner).0;
            }
        };
        std::thread::Builder::new().name("sched-timer".to_owned()).spawn(keep_time).map(drop)
    }

    /// Each worker that takes a task calls the next, so a slow job delays no other, while quick
    /// ones share a few threads. If no thread can be had, the timer's next round tries again.
    pub fn call_worker(self: &Arc<Self>, book: &mut Book) {
        if book.queue.is_empty() || book.worker_called {
            return;
        }
        book.worker_called = if book.idle_workers > 0 {
            self.work_ready.notify_one();
            true
        } else {
            let shared = self.clone();
            std::thread::Builder::new().name("sched-job".to_owned()).spawn(move || shared.work()).is_ok()
        };
    }

    fn work(self: &Arc<Self>) {
        let mut book = hold(&self.book);
        loop {
            book.worker_called = false;
            while let Some(task) = book.queue.pop_front() {
                self.call_worker(&mut book);
                drop(book);
                book = self.perform(task);
            }
            if !book.started {
                return;
            }
            book.idle_workers += 1;
            let (woken, wait) =
                self.work_ready.wait_timeout(book, WORKER_PATIENCE).unwrap_or_else(PoisonError::into_inner);
            book = woken;
            book.idle_workers -= 1;
            if wait.timed_out() && book.queue.is_empty() {
                book.worker_called = false;
                return;
            }
        }
    }

    fn perform(&self, Task { id, named, slot, action }: Task) -> MutexGuard<'_, Book> {
        let job = &named.name;
        let tell = |notice: Notice| _ = catch_unwind(AssertUnwindSafe(|| (self.listener)(&notice)));
        match action {
            Action::TellOfSkip => tell(Notice::Skipped { job, slot }),
            Action::Run => {
                tell(Notice::Started { job, slot });
                match catch_unwind(AssertUnwindSafe(|| named.job.run(slot))) {
                    Ok(()) => tell(Notice::Finished { job, slot }),
                    Err(panic) => tell(Notice::Panicked { job, slot, message: panic_message(&*panic) }),
                }
            }
        }
        // This may drop a removed job, and with it a handle of the scheduler, which takes the lock.
        drop(named);
        let mut book = hold(&self.book);
        if matches!(action, Action::Run) {
            book.note_end(id);
        }
        book.unfinished -= 1;
        if book.unfinished == 0 {
            self.changed.notify_all();
        }
        book
    }
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("a panic with no message")
}

/// A caller's own timing, whose panic ends only its own entry's slots.
pub struct Contained(pub Arc<dyn Timing>);

impl Timing for Contained {
    fn next_after(&self, after: DateTime<Utc>) -> Option<Slot> {
        catch_unwind(AssertUnwindSafe(|| self.0.next_after(after))).ok()?
    }
}
