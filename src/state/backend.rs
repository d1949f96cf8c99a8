//! Queries about one event. Redis answers them for a shared event, and else the state folder does.

use std::time::Duration;

use chrono::{DateTime, Utc};

use super::{Activity, Ends, FileLock, KeptOutput, Result, SlotRuns, Totals};
use crate::model::alert_log::AlertLog;
use crate::model::calendar_edits::CalendarEdits;
use crate::model::claim::TickMode;
use crate::model::event::{Event, Schedule};
use crate::model::job::Job;
use crate::model::name::{EventId, MutexId, Name};
use crate::model::pause::Pause;
use crate::model::pool::{Pool, PoolUse};
use crate::model::record::{Record, RunId, Trigger};
use crate::model::secret::Secret;
use crate::model::sharing::NoExecutor;
use crate::model::slot_facts::{FactsByName, SlotFacts, SlotRange};
use crate::model::summary::{Holder, Overview, Summary};
use crate::timing::{Occurrence, Slot};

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

    fn no_executor(&self, job: &Job) -> Result<Option<NoExecutor>>;

    fn totals(&self, event: &EventId) -> Result<Totals>;

    fn activity(&self, event: &EventId) -> Result<Activity>;

    /// Newest first.
    fn latest_runs(&self, event: &EventId, limit: u32) -> Result<Vec<Record>>;

    fn holder(&self, mutex: &MutexId) -> Result<Option<Holder>>;

    fn pool_use(&self, pool: &Pool) -> Result<PoolUse>;

    /// The pause that holds this job back now, and still would at that time.
    fn pause_on(&self, job: &Job, at: DateTime<Utc>) -> Result<Option<Pause>>;

    fn has_claim(&self, event: &EventId, slot: Slot, mode: TickMode) -> Result<bool>;

    /// If other slots have served all of these occurrences, one of those slots.
    fn served_by_other(
        &self,
        job: &Job,
        slot: Slot,
        occurrences: &[Occurrence],
        mode: TickMode,
    ) -> Result<Option<Slot>>;

    /// As [`Backend::served_by_other`], and claims for this slot those that no other has served.
    fn claim_occurrences(
        &self,
        job: &Job,
        slot: Slot,
        occurrences: &[Occurrence],
        mode: TickMode,
    ) -> Result<Option<Slot>>;

    fn latest_claim(&self, event: &EventId, mode: TickMode) -> Result<Option<Slot>>;

    /// Runs of any kind, so also those that give the slot no result.
    fn runs_of_slot(&self, event: &EventId, slot: Slot) -> Result<SlotRuns>;

    /// Tells the runs that wait, in any process, that a run of this event has ended.
    fn announce_end(&self, event: &EventId) -> Result<()>;

    /// `after` is the `last` of an earlier answer. Without it, no event is given.
    fn ends_after(&self, app: &Name, after: Option<i64>) -> Result<Ends>;

    /// As [`Backend::missed_since_first_seen`], by its present name alone.
    fn missed_under_own_name(
        &self,
        event: &Event,
        until: DateTime<Utc>,
        mode: TickMode,
    ) -> Result<Option<Slot>>;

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

    /// The names that it has been renamed from, and to.
    fn linked_names(&self, event: &EventId) -> Result<Vec<Name>>;

    /// Every name that the event has had: its own first, and then that of its `renamed_from`. A name that the
    /// schedule has given to another event is left out.
    fn names_of(
        &self,
        schedule: &Schedule,
        event: &EventId,
        declared: Option<&Event>,
    ) -> Result<Vec<EventId>> {
        let mut all: Vec<EventId> =
            [event.clone()].into_iter().chain(declared.and_then(|event| event.job.former_id())).collect();
        let mut followed = 0;
        while let Some(name) = all.get(followed) {
            for other in self.linked_names(name)?.iter().map(|name| event.sibling(name)) {
                if !all.contains(&other) && schedule.get(&other).is_none() {
                    all.push(other);
                }
            }
            followed += 1;
        }
        Ok(all)
    }

    fn slot_facts_by_name(
        &self,
        schedule: &Schedule,
        event: &EventId,
        declared: Option<&Event>,
        range: &SlotRange,
    ) -> Result<FactsByName> {
        let names = self.names_of(schedule, event, declared)?;
        Ok(FactsByName {
            all: names.iter().map(|name| self.slot_facts(name, range)).collect::<Result<_>>()?,
            claimed: if declared.is_some_and(|event| event.job.renamed_from.is_some()) { 2 } else { 1 },
        })
    }

    fn summary_of(&self, job: &Job) -> Result<Summary> {
        self.complete_summary(job, self.summary(&job.id)?)
    }

    /// Adds what hosts that still have its former name have done, and whether it has an executor.
    fn complete_summary(&self, job: &Job, own: Summary) -> Result<Summary> {
        let summary = match job.former_id() {
            Some(former) => own.with_former(self.summary(&former)?),
            None => own,
        };
        Ok(Summary { no_executor: self.no_executor(job)?, ..summary })
    }

    fn overview(&self, Event { job, .. }: &Event, now: DateTime<Utc>) -> Result<Overview> {
        let (summary, holder) = (self.summary_of(job)?, self.holder_for(job)?);
        Ok(Overview { summary, holder, pause: self.pause_on(job, now)?, is_known_served: false })
    }

    fn is_claimed(&self, event: &Event, slot: Slot, mode: TickMode) -> Result<bool> {
        let under_former =
            || event.job.former_id().map_or(Ok(false), |former| self.has_claim(&former, slot, mode));
        Ok(self.has_claim(event.id(), slot, mode)? || under_former()?)
    }

    fn calendar_edits(&self, job: &Job) -> Result<Vec<CalendarEdits>> {
        job.names().map(|name| Ok(CalendarEdits::of(&self.slot_facts(&name, &(0..=0))?.timings))).collect()
    }

    /// The work that a slot stands for. One that is served late need not be a slot under the present calendar.
    fn occurrences_of(&self, job: &Job, slot: Slot, trigger: Trigger) -> Result<Vec<Occurrence>> {
        let edits = if trigger == Trigger::Schedule { Vec::new() } else { self.calendar_edits(job)? };
        let stored = edits.iter().find_map(|edits| edits.occurrences(slot));
        Ok(stored.or_else(|| job.timing.as_ref().map(|rule| rule.occurrences(slot))).unwrap_or_default())
    }

    /// The event's latest slot up to `until`, if its work was wanted and never started.
    fn missed_slot(&self, event: &Event, until: DateTime<Utc>, mode: TickMode) -> Result<Option<Slot>> {
        let missed = self.missed_since_first_seen(event, until, mode)?;
        if !event.rule.has_movable_slots() {
            return Ok(missed);
        }
        let Some(slot) = missed.or_else(|| event.rule.latest(Slot::UNIX_EPOCH, until)) else {
            return Ok(None);
        };
        let has_moved_there =
            |edits: &CalendarEdits| edits.moved_into_past(slot.timestamp()).any(|(moved, _)| moved == slot);
        let is_missed = missed.is_some()
            || !self.is_claimed(event, slot, mode)?
                && self.calendar_edits(&event.job)?.iter().any(has_moved_there);
        let other = || self.served_by_other(&event.job, slot, &event.rule.occurrences(slot), mode);
        Ok((is_missed && other()?.is_none()).then_some(slot))
    }

    /// Its latest slot up to `until`, if it came after the event was first seen with this timing and never started.
    fn missed_since_first_seen(
        &self,
        event: &Event,
        until: DateTime<Utc>,
        mode: TickMode,
    ) -> Result<Option<Slot>> {
        let missed = self.missed_under_own_name(event, until, mode)?;
        let Some((slot, former)) = missed.zip(event.job.former_id()) else { return Ok(missed) };
        // One that was abandoned is claimed under both names.
        let is_served = self.has_claim(&former, slot, mode)? && !self.has_claim(event.id(), slot, mode)?;
        Ok(missed.filter(|_| !is_served))
    }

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
