//! Entries in order of their next slot. It has no clock: it is told the time and says what is
//! due, for `sched work` and the library alike.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use crate::timing::{Rule, Slot};

/// Says when a job is due. Implement it for timings that no cron expression can give.
///
/// ```
/// use sched::chrono::{DateTime, TimeDelta, Utc};
///
/// /// Due once.
/// struct At(DateTime<Utc>);
///
/// impl sched::Timing for At {
///     fn next_after(&self, after: DateTime<Utc>) -> Option<DateTime<Utc>> {
///         (self.0 > after).then_some(self.0)
///     }
/// }
///
/// let scheduler = sched::Scheduler::new();
/// let launch = Utc::now() + TimeDelta::hours(1);
/// let id = scheduler.add("launch", At(launch), |_| println!("lift-off"))?;
/// assert_eq!(scheduler.entry(id).unwrap().next_run, Some(launch));
/// # Ok::<(), sched::Error>(())
/// ```
pub trait Timing: Send + Sync + 'static {
    /// The first slot later than `after`, or `None` if there are no more.
    ///
    /// An answer that is not later counts as `None`. The scheduler is locked during the call, so
    /// it must be quick and must not call the scheduler.
    fn next_after(&self, after: DateTime<Utc>) -> Option<DateTime<Utc>>;
}

impl Timing for Rule {
    fn next_after(&self, after: DateTime<Utc>) -> Option<Slot> {
        Self::next_after(self, after)
    }
}

/// Every slot this late still fires, since a busy machine can cost that much.
const LATE_LIMIT: TimeDelta = TimeDelta::seconds(5);

/// Up to this late an entry's last slot fires, as it would under a late tick. Older ones are missed.
const MISSED: TimeDelta = TimeDelta::seconds(60);

/// Timers stand still in a suspend and ignore clock steps, so no sleep is longer than this.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// How many clock steps and suspends an entry remembers.
const STRETCHES: usize = 32;

pub struct Engine<K> {
    entries: BTreeMap<K, EngineEntry>,
    /// Many entries share a slot, so they are grouped by it.
    coming: BTreeMap<Slot, Vec<K>>,
    /// Everything up to here has been handed out.
    cursor: DateTime<Utc>,
}

struct EngineEntry {
    timing: Arc<dyn Timing>,
    next: Option<Slot>,
    /// Stretches of time in which it fired at every slot, for when the clock is set back.
    served: Vec<RangeInclusive<Slot>>,
    /// Whether its next slot directly follows the last stretch.
    unbroken: bool,
}

impl<K: Ord + Copy> Engine<K> {
    pub fn new(now: DateTime<Utc>) -> Self {
        Self { entries: BTreeMap::new(), coming: BTreeMap::new(), cursor: now }
    }

    pub fn cursor(&self) -> DateTime<Utc> {
        self.cursor
    }

    /// Adds an entry, or changes its timing. Its first slot is later than `after`.
    pub fn insert(&mut self, key: K, timing: Arc<dyn Timing>, after: DateTime<Utc>) {
        let served = self.take(key).map(|old| old.served).unwrap_or_default();
        let mut entry = EngineEntry { timing, next: None, served, unbroken: false };
        entry.plan(after);
        self.enqueue(key, entry.next);
        self.entries.insert(key, entry);
    }

    pub fn remove(&mut self, key: K) {
        self.take(key);
    }

    fn take(&mut self, key: K) -> Option<EngineEntry> {
        let entry = self.entries.remove(&key)?;
        if let Some((slot, keys)) = entry.next.and_then(|slot| Some((slot, self.coming.get_mut(&slot)?))) {
            keys.retain(|other| *other != key);
            if keys.is_empty() {
                self.coming.remove(&slot);
            }
        }
        Some(entry)
    }

    fn enqueue(&mut self, key: K, slot: Option<Slot>) {
        if let Some(slot) = slot {
            self.coming.entry(slot).or_default().push(key);
        }
    }

    pub fn next_of(&self, key: K) -> Option<Slot> {
        self.entries.get(&key)?.next
    }

    pub fn next(&self) -> Option<Slot> {
        self.coming.keys().next().copied()
    }

    /// How long to sleep before the next call of [`Engine::advance`].
    pub fn sleep(&self, now: DateTime<Utc>) -> Duration {
        let until_next = self.next().map(|slot| (slot - now).to_std().unwrap_or_default());
        until_next.unwrap_or(LONGEST_SLEEP).min(LONGEST_SLEEP)
    }

    /// Plans every entry afresh from `now`. No slot that has fired comes again.
    pub fn restart(&mut self, now: DateTime<Utc>) {
        self.cursor = now;
        self.coming.clear();
        for (key, entry) in &mut self.entries {
            entry.unbroken = false;
            entry.plan(now);
            if let Some(slot) = entry.next {
                self.coming.entry(slot).or_default().push(*key);
            }
        }
    }

    /// The slots to fire now. Each entry's come in order.
    pub fn advance(&mut self, now: DateTime<Utc>) -> Vec<(K, Slot)> {
        if now < self.cursor {
            self.restart(now);
        }
        self.cursor = now;
        let mut due = Vec::new();
        while let Some(group) = self.coming.first_entry().filter(|group| *group.key() <= now) {
            for key in group.remove() {
                let next = self
                    .entries
                    .get_mut(&key)
                    .and_then(|entry| entry.fire(now, |slot| due.push((key, slot))));
                self.enqueue(key, next);
            }
        }
        due
    }
}

impl EngineEntry {
    fn plan(&mut self, mut after: DateTime<Utc>) {
        loop {
            self.next = self.timing.next_after(after).filter(|slot| *slot > after);
            match self.served.iter().find(|stretch| self.next.is_some_and(|slot| stretch.contains(&slot))) {
                Some(stretch) => (after, self.unbroken) = (*stretch.end(), false),
                None => return,
            }
        }
    }

    /// Returns its next slot after that.
    fn fire(&mut self, now: DateTime<Utc>, mut hand_out: impl FnMut(Slot)) -> Option<Slot> {
        if self.next.is_some_and(|slot| now - slot >= MISSED) {
            self.unbroken = false;
            self.plan(now - MISSED);
        }
        while let Some(slot) = self.next.filter(|slot| *slot <= now) {
            let unbroken = std::mem::replace(&mut self.unbroken, true);
            self.plan(slot);
            if now - slot > LATE_LIMIT && self.next.is_some_and(|next| next <= now) {
                self.unbroken = false;
                continue;
            }
            match self.served.last_mut().filter(|_| unbroken) {
                Some(stretch) => *stretch = *stretch.start()..=slot,
                None => self.served.push(slot..=slot),
            }
            if self.served.len() > STRETCHES {
                self.served.remove(0);
            }
            hand_out(slot);
        }
        self.next
    }
}
