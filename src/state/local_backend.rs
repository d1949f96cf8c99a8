//! How the state folder answers the queries of [`Backend`].

use std::time::Duration;

use chrono::{DateTime, Utc};

use super::{
    Activity, AlertLock, Backend, Ends, Filter, KeptOutput, Result, SlotRuns, State, Totals,
    UnsupervisedRuns, remove,
};
use crate::model::alert_log::AlertLog;
use crate::model::claim::TickMode;
use crate::model::event::Event;
use crate::model::job::Job;
use crate::model::name::{EventId, MutexId, Name};
use crate::model::pause::Pause;
use crate::model::pool::{Pool, PoolUse};
use crate::model::record::{Record, RunId};
use crate::model::secret::Secret;
use crate::model::sharing::NoExecutor;
use crate::model::slot_facts::{SlotFacts, SlotRange};
use crate::model::summary::{Holder, Summary};
use crate::timing::{Occurrence, Slot};

impl Backend for State {
    fn redis_url(&self) -> Option<&Secret> {
        None
    }

    fn summary(&self, event: &EventId) -> Result<Summary> {
        let summary = self.query_store(|store| store.summary(event))?;
        let survivors = if summary.running.is_some() { self.survivors(event)? } else { None };
        Ok(Summary { survivors, ..summary })
    }

    fn no_executor(&self, _: &Job) -> Result<Option<NoExecutor>> {
        Ok(None)
    }

    fn totals(&self, event: &EventId) -> Result<Totals> {
        self.query_store(|store| store.totals(event))
    }

    fn activity(&self, event: &EventId) -> Result<Activity> {
        self.query_store(|store| store.activity(event))
    }

    fn latest_runs(&self, event: &EventId, limit: u32) -> Result<Vec<Record>> {
        let filter = Filter { event: Some(event.clone()), limit, ..Filter::default() };
        self.query_store(|store| store.history(&filter, &[], &UnsupervisedRuns::default()))
    }

    fn holder(&self, mutex: &MutexId) -> Result<Option<Holder>> {
        self.lock_holder(mutex)
    }

    fn pool_use(&self, pool: &Pool) -> Result<PoolUse> {
        Ok(PoolUse { taken: self.place_holders(pool)?.len() as u32, waiting: self.queue_length(pool)? })
    }

    fn pause_on(&self, job: &Job, at: DateTime<Utc>) -> Result<Option<Pause>> {
        Ok(self.pause_of(job, at))
    }

    fn has_claim(&self, event: &EventId, slot: Slot, mode: TickMode) -> Result<bool> {
        self.query_store(|store| store.has_claim(event, slot, mode))
    }

    fn served_by_other(
        &self,
        job: &Job,
        slot: Slot,
        occurrences: &[Occurrence],
        mode: TickMode,
    ) -> Result<Option<Slot>> {
        self.query_store(|store| store.read(|db| db.served_by_other(job, slot, occurrences, mode)))
    }

    fn claim_occurrences(
        &self,
        job: &Job,
        slot: Slot,
        occurrences: &[Occurrence],
        mode: TickMode,
    ) -> Result<Option<Slot>> {
        self.store().claim_occurrences(job, slot, occurrences, mode)
    }

    fn latest_claim(&self, event: &EventId, mode: TickMode) -> Result<Option<Slot>> {
        self.query_store(|store| store.latest_claim(event, mode))
    }

    fn runs_of_slot(&self, event: &EventId, slot: Slot) -> Result<SlotRuns> {
        self.query_store(|store| store.runs_of_slot(event, slot))
    }

    fn announce_end(&self, event: &EventId) -> Result<()> {
        self.store().announce_end(event)
    }

    fn ends_after(&self, app: &Name, after: Option<i64>) -> Result<Ends> {
        self.query_store(|store| store.ends_after(app, after))
    }

    fn linked_names(&self, event: &EventId) -> Result<Vec<Name>> {
        self.query_store(|store| store.linked_names(event))
    }

    fn missed_under_own_name(
        &self,
        event: &Event,
        until: DateTime<Utc>,
        mode: TickMode,
    ) -> Result<Option<Slot>> {
        self.query_store(|store| store.missed_under_own_name(event, until, mode))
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
