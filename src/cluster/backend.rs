//! How Redis answers the queries of [`Backend`].

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde_json::json;

use super::commands::pauses_of;
use super::shared_run::LeaseHolder;
use super::{Cluster, read_answer};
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
use crate::model::summary::{Holder, Overview, Summary};
use crate::state::{Activity, AlertLock, Backend, Ends, Filter, KeptOutput, Result, SlotRuns, Totals};
use crate::timing::{Occurrence, Slot};

impl Backend for Cluster {
    fn redis_url(&self) -> Option<&Secret> {
        self.options.url.as_ref()
    }

    fn summary(&self, event: &EventId) -> Result<Summary> {
        self.read_summary(event)
    }

    fn overview(&self, event: &Event, now: DateTime<Utc>) -> Result<Overview> {
        self.read_overview(event, now)
    }

    fn no_executor(&self, job: &Job) -> Result<Option<NoExecutor>> {
        match job.route() {
            Some(_) => self.call(&job.id.app, "no_executor", json!({ "labels": job.labels() })),
            None => Ok(None),
        }
    }

    fn totals(&self, event: &EventId) -> Result<Totals> {
        self.call(&event.app, "totals", json!({ "event": event.name }))
    }

    fn activity(&self, event: &EventId) -> Result<Activity> {
        let blocks: Vec<String> = self.call(&event.app, "activity", json!({ "event": event.name }))?;
        read_answer(&event.app, format!("[{}]", blocks.join(",")).as_bytes())
    }

    fn latest_runs(&self, event: &EventId, limit: u32) -> Result<Vec<Record>> {
        self.history(&event.app, &Filter { event: Some(event.clone()), limit, ..Filter::default() })
    }

    fn holder(&self, mutex: &MutexId) -> Result<Option<Holder>> {
        let holder: Option<LeaseHolder> =
            self.call(&mutex.0.app, "holder", json!({ "mutex": mutex.0.name }))?;
        Ok(holder.map(Holder::from))
    }

    fn pause_on(&self, job: &Job, at: DateTime<Utc>) -> Result<Option<Pause>> {
        self.call(&job.id.app, "pause", json!({ "pauses": pauses_of(job), "at": at.timestamp() }))
    }

    fn has_claim(&self, event: &EventId, slot: Slot, mode: TickMode) -> Result<bool> {
        Ok(self.claim_summary(event, "", slot, mode)?.latest == slot.timestamp())
    }

    fn claim_occurrences(
        &self,
        job: &Job,
        slot: Slot,
        occurrences: &[Occurrence],
        mode: TickMode,
    ) -> Result<Option<Slot>> {
        self.call_with_occurrences("claim_occurrences", job, slot, occurrences, mode)
    }

    fn served_by_other(
        &self,
        job: &Job,
        slot: Slot,
        occurrences: &[Occurrence],
        mode: TickMode,
    ) -> Result<Option<Slot>> {
        self.call_with_occurrences("served_by_other", job, slot, occurrences, mode)
    }

    fn pool_use(&self, pool: &Pool) -> Result<PoolUse> {
        self.call(&pool.id.app, "pool_use", json!({ "pool": pool.name() }))
    }

    fn latest_claim(&self, event: &EventId, mode: TickMode) -> Result<Option<Slot>> {
        let latest = self.claim_summary(event, "", Slot::MAX_UTC, mode)?.latest;
        Ok(DateTime::from_timestamp_secs(latest).filter(|_| latest >= 0))
    }

    fn runs_of_slot(&self, event: &EventId, slot: Slot) -> Result<SlotRuns> {
        self.read_runs_of_slot(event, slot)
    }

    fn announce_end(&self, event: &EventId) -> Result<()> {
        self.call(&event.app, "announce_end", json!({ "event": event.name }))
    }

    fn ends_after(&self, app: &Name, after: Option<i64>) -> Result<Ends> {
        self.call(app, "ends_after", json!({ "after": after }))
    }

    fn linked_names(&self, event: &EventId) -> Result<Vec<Name>> {
        self.call(&event.app, "linked_names", json!({ "event": event.name }))
    }

    fn missed_under_own_name(
        &self,
        event: &Event,
        until: DateTime<Utc>,
        mode: TickMode,
    ) -> Result<Option<Slot>> {
        let served = self.claim_summary(event.id(), &event.signature(), until, mode)?;
        let after = served.since.and_then(|since| DateTime::from_timestamp_secs(since - 1));
        let latest = after.and_then(|after| event.rule.latest(after, until));
        Ok(latest
            .filter(|slot| served.latest < slot.timestamp() || served.abandoned == Some(slot.timestamp())))
    }

    fn slot_facts(&self, event: &EventId, range: &SlotRange) -> Result<SlotFacts> {
        self.read_slot_facts(event, range)
    }

    fn last_success(&self, event: &EventId, before: Slot) -> Result<Option<Slot>> {
        let arguments = json!({ "event": event.name, "before": before.timestamp() });
        Ok(self
            .call::<Option<i64>>(&event.app, "last_success", arguments)?
            .and_then(DateTime::from_timestamp_secs))
    }

    /// Its record is the offer, and the claim of the retry's id settles who takes it.
    fn offer_retry(&self, _: &EventId) -> Result<()> {
        Ok(())
    }

    fn take_retry_offer(&self, _: &EventId) -> Result<bool> {
        Ok(true)
    }

    fn lock_alerts(&self, event: &EventId, limit: Duration) -> Result<Option<AlertLock>> {
        let token = fastrand::u32(..);
        let arguments = json!({ "event": event.name, "token": token, "limit_ms": limit.as_millis() as u64 });
        Ok(self.call::<bool>(&event.app, "lock_alerts", arguments)?.then_some(AlertLock::Shared(token)))
    }

    fn save_alerts(&self, event: &EventId, log: &AlertLog) -> Result<()> {
        let arguments = json!({ "event": event.name, "alerts": log.to_json(), "alerted": log.flag });
        self.call(&event.app, "save_alerts", arguments)
    }

    fn unlock_alerts(&self, event: &EventId, token: AlertLock) -> Result<()> {
        let AlertLock::Shared(token) = token else { return Ok(()) };
        self.call(&event.app, "unlock_alerts", json!({ "event": event.name, "token": token }))
    }

    fn output_of(&self, event: &EventId, run: RunId) -> Result<KeptOutput> {
        self.output(&event.app, run)
    }
}

impl Cluster {
    fn call_with_occurrences(
        &self,
        operation: &'static str,
        job: &Job,
        slot: Slot,
        occurrences: &[Occurrence],
        mode: TickMode,
    ) -> Result<Option<Slot>> {
        let as_json = |one: &Occurrence| {
            let (key, own) = (one.key(mode == TickMode::Rehearsal), one.slot().map(|own| own.timestamp()));
            json!({ "real_key": one.key(false), "key": key, "slot": own })
        };
        let arguments = json!({
            "names": job.names().map(|id| id.name).collect::<Vec<_>>(),
            "slot": slot.timestamp(),
            "occurrences": occurrences.iter().map(as_json).collect::<Vec<_>>(),
            "mode": mode,
        });
        let served_by: Option<i64> = self.call(&job.id.app, operation, arguments)?;
        Ok(served_by.and_then(DateTime::from_timestamp_secs))
    }
}
