//! Queries about one event. Redis answers them for a shared event, and else the state folder does.

use std::time::Duration;

use chrono::{DateTime, Utc};

use super::{Activity, FileLock, KeptOutput, Result, State, Store, Totals, remove};
use crate::model::alert_log::AlertLog;
use crate::model::claim::TickMode;
use crate::model::event::Event;
use crate::model::job::Job;
use crate::model::name::{EventId, MutexId};
use crate::model::pause::Pause;
use crate::model::record::RunId;
use crate::model::secret::Secret;
use crate::model::slot_facts::{SlotFacts, SlotRange};
use crate::model::summary::{Holder, Summary};
use crate::timing::Slot;

/// Only its holder may send an event's alert. It is freed if the holder dies.
pub enum AlertLock {
    Here(#[expect(dead_code, reason = "dropping it releases the lock")] FileLock),
    /// Redis knows it by this number, and lets it expire.
    Shared(u32),
}

pub trait Backend {
    /// What another process needs, besides the state folder, to reach it.
    fn redis_url(&self) -> Option<&Secret>;

    fn summary(&self, event: &EventId) -> Result<Summary>;

    fn totals(&self, event: &EventId) -> Result<Totals>;

    fn activity(&self, event: &EventId) -> Result<Activity>;

    fn holder(&self, mutex: &MutexId) -> Result<Option<Holder>>;

    /// The pause that holds this job back now, and still would at that time.
    fn pause_on(&self, job: &Job, at: DateTime<Utc>) -> Result<Option<Pause>>;

    fn is_claimed(&self, event: &Event, slot: Slot, mode: TickMode) -> Result<bool>;

    /// The event's latest slot up to `until`, if it came after the event was first seen and never started.
    fn missed_slot(&self, event: &Event, until: DateTime<Utc>, mode: TickMode) -> Result<Option<Slot>>;

    fn slot_facts(&self, event: &EventId, range: &SlotRange) -> Result<SlotFacts>;

    /// The last slot before this one that succeeded.
    fn last_success(&self, event: &EventId, before: Slot) -> Result<Option<Slot>>;

    /// Notes that the event's last run was interrupted, and may be retried.
    fn offer_retry(&self, event: &EventId) -> Result<()>;

    /// Whether the caller is to look for such a run. No two callers both start its retry.
    fn take_retry_offer(&self, event: &EventId) -> Result<bool>;

    /// `None` if someone else has it. Sending takes at most `limit`.
    fn lock_alerts(&self, event: &EventId, limit: Duration) -> Result<Option<AlertLock>>;

    /// For the holder of that lock.
    fn save_alerts(&self, event: &EventId, log: &AlertLog) -> Result<()>;

    fn unlock_alerts(&self, event: &EventId, lock: AlertLock) -> Result<()>;

    /// What is kept of a run's output.
    fn output_of(&self, event: &EventId, run: RunId) -> Result<KeptOutput>;

    /// The event's last slot up to `until`, if nobody served it or any later one up to `now`.
    fn unserved(
        &self,
        event: &Event,
        until: DateTime<Utc>,
        now: DateTime<Utc>,
        mode: TickMode,
    ) -> Result<Option<Slot>> {
        Ok(match self.missed_slot(event, now, mode)? {
            Some(slot) if slot > until => self.missed_slot(event, until, mode)?,
            missed => missed,
        })
    }

    fn holder_for(&self, job: &Job) -> Result<Option<Holder>> {
        job.mutex().map_or(Ok(None), |mutex| self.holder(&mutex))
    }
}

impl State {
    /// Asks the run records, without creating them.
    pub fn query_store<T: Default>(&self, question: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
        self.existing_store()?.map_or_else(|| Ok(T::default()), question)
    }
}

impl Backend for State {
    fn redis_url(&self) -> Option<&Secret> {
        None
    }

    fn summary(&self, event: &EventId) -> Result<Summary> {
        let summary = self.query_store(|store| store.summary(event))?;
        let survivors = if summary.running.is_some() { self.survivors(event)? } else { None };
        Ok(Summary { survivors, ..summary })
    }

    fn totals(&self, event: &EventId) -> Result<Totals> {
        self.query_store(|store| store.totals(event))
    }

    fn activity(&self, event: &EventId) -> Result<Activity> {
        self.query_store(|store| store.activity(event))
    }

    fn holder(&self, mutex: &MutexId) -> Result<Option<Holder>> {
        self.lock_holder(mutex)
    }

    fn pause_on(&self, job: &Job, at: DateTime<Utc>) -> Result<Option<Pause>> {
        Ok(self.pause_of(job, at))
    }

    fn is_claimed(&self, event: &Event, slot: Slot, mode: TickMode) -> Result<bool> {
        self.query_store(|store| store.is_claimed(event.id(), slot, mode))
    }

    fn missed_slot(&self, event: &Event, until: DateTime<Utc>, mode: TickMode) -> Result<Option<Slot>> {
        self.query_store(|store| store.missed_slot(event, until, mode))
    }

    fn slot_facts(&self, event: &EventId, range: &SlotRange) -> Result<SlotFacts> {
        self.read_slot_facts(event, range)
    }

    fn last_success(&self, event: &EventId, before: Slot) -> Result<Option<Slot>> {
        self.query_store(|store| store.last_success(event, before))
    }

    /// A file, so that a tick with no run to retry need not open the database.
    fn offer_retry(&self, event: &EventId) -> Result<()> {
        self.folder.write_file(&self.event_file(event, "interrupted"), b"")
    }

    fn take_retry_offer(&self, event: &EventId) -> Result<bool> {
        remove(&self.event_file(event, "interrupted"))
    }

    fn lock_alerts(&self, event: &EventId, _: Duration) -> Result<Option<AlertLock>> {
        Ok(self.lock_event_file(event, "alert")?.map(AlertLock::Here))
    }

    fn save_alerts(&self, event: &EventId, log: &AlertLog) -> Result<()> {
        let update = "UPDATE events SET alerts = ?2, alerted = ?3 WHERE id = ?1";
        self.store().write(|db| db.run(update, (db.event(event)?, log.to_json(), log.flag)).map(drop))
    }

    fn unlock_alerts(&self, _: &EventId, _: AlertLock) -> Result<()> {
        Ok(())
    }

    fn output_of(&self, _: &EventId, run: RunId) -> Result<KeptOutput> {
        self.kept_log(run)
    }
}
