//! A clock for tests.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use super::dispatch::Dispatcher;
use crate::sys::lock_unpoisoned;

/// A clock that moves only when told to, so that a test need not sleep. Clones are the same clock.
///
/// ```
/// use std::time::Duration;
///
/// let clock = sched::ManualClock::new("2027-01-01T00:00:00Z".parse()?);
/// let scheduler = sched::Scheduler::builder().clock(&clock).build()?;
/// let id = scheduler.add("chime", "@every 1h", |_| {})?;
/// scheduler.start()?;
///
/// clock.advance(Duration::from_secs(24 * 3600));
/// scheduler.wait();
/// assert_eq!(scheduler.entry(id).unwrap().run_count, 24);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct ManualClock(Arc<ClockState>);

struct ClockState {
    now: Mutex<DateTime<Utc>>,
    schedulers: Mutex<Vec<Weak<Dispatcher>>>,
}

impl ManualClock {
    /// A clock that shows `now`.
    pub fn new(now: DateTime<Utc>) -> Self {
        Self(Arc::new(ClockState { now: Mutex::new(now), schedulers: Mutex::default() }))
    }

    /// The time that it shows.
    pub fn now(&self) -> DateTime<Utc> {
        *lock_unpoisoned(&self.0.now)
    }

    /// Lets time pass, stopping at each slot on the way. It does not wait for the jobs.
    pub fn advance(&self, length: Duration) {
        let end = TimeDelta::from_std(length).ok().and_then(|length| self.now().checked_add_signed(length));
        let end = end.unwrap_or(DateTime::<Utc>::MAX_UTC);
        while let Some(slot) = self
            .schedulers()
            .iter()
            .filter_map(|dispatcher| dispatcher.next_slot())
            .min()
            .filter(|slot| *slot < end)
        {
            self.set(slot);
        }
        self.set(end);
    }

    /// Jumps to a time, as after a suspend or when someone sets the system's clock.
    pub fn set(&self, now: DateTime<Utc>) {
        *lock_unpoisoned(&self.0.now) = now;
        self.schedulers().iter().for_each(Dispatcher::fire_due);
    }

    pub(super) fn drive(&self, scheduler: &Arc<Dispatcher>) {
        lock_unpoisoned(&self.0.schedulers).push(Arc::downgrade(scheduler));
    }

    fn schedulers(&self) -> Vec<Arc<Dispatcher>> {
        lock_unpoisoned(&self.0.schedulers).iter().filter_map(Weak::upgrade).collect()
    }
}
