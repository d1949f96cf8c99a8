//! Whether a parent has succeeded, for one slot of its child. It goes by the same history as `audit`.

use std::collections::HashSet;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use crate::health::audit::{SlotHistory, Storage};
use crate::health::{self, CLAIM_GRACE};
use crate::model::claim::TickMode;
use crate::model::job::Job;
use crate::model::moment::Moment;
use crate::model::parent::{ParentState, Unmet};
use crate::model::result_row::KEPT_DAYS;
use crate::model::slot_facts::{FactsByName, SlotFacts};
use crate::model::slot_status::SlotStatus;
use crate::state::{Backend, Result};
use crate::timing::{Rule, Slot};

/// The tick that has started a child claims a shared parent, or says that it will, within this time.
const SHARED_CLAIM_WAIT: Duration = Duration::from_secs(10);

/// The run that asks.
#[derive(Clone, Copy)]
pub struct Child<'a> {
    pub slot: Slot,
    pub environment: &'a str,
    pub now: DateTime<Utc>,
    /// For how long it has been waiting, if a tick started it.
    pub waited: Option<Duration>,
}

/// `backend` is the parent's.
pub fn parent_state(backend: &dyn Backend, parent: &Job, child: Child) -> Result<ParentState> {
    let Some(rule) = &parent.timing else { return Ok(ParentState::Unmet(Unmet::NoSlot)) };
    let query = ParentQuery { backend, parent, rule, child };
    let by_rule = rule.latest(Slot::UNIX_EPOCH, child.slot);
    let (found, queued) = match by_rule {
        Some(slot) if slot > child.now => query.rehearsed(slot)?,
        _ => query.latest_slot(by_rule)?,
    };
    let inactive = parent.inactive_reason(child.environment);
    let is_unclaimed =
        |slot: &Slot| found.is_none_or(|(latest, status)| latest < *slot || status == SlotStatus::Missed);
    let unclaimed = by_rule.filter(|slot| inactive.is_none() && is_unclaimed(slot));
    if let Some(slot) =
        unclaimed.filter(|slot| queued == Some(slot.timestamp()) || query.may_be_claimed_soon(*slot))
    {
        return Ok(ParentState::Awaited(slot));
    }
    Ok(match (found, inactive) {
        (Some((_, SlotStatus::Succeeded)), _) => ParentState::Succeeded,
        (Some((slot, SlotStatus::Running)), _) => ParentState::Awaited(slot),
        (_, Some(reason)) => ParentState::Unmet(Unmet::Inactive(reason.into())),
        (Some((slot, SlotStatus::Due)), _) => ParentState::Awaited(slot),
        (Some((slot, SlotStatus::Interrupted | SlotStatus::Lost)), _) if query.will_be_retried(slot)? => {
            ParentState::Awaited(slot)
        }
        (Some((slot, status)), _) => ParentState::Unmet(Unmet::Slot(slot, status)),
        (None, _) => ParentState::Unmet(
            by_rule.filter(|slot| *slot > child.now).map_or(Unmet::NoSlot, Unmet::NotRehearsed),
        ),
    })
}

/// The parent's slot that counts, with its status, and any slot that a host is yet to claim.
type Found = (Option<(Slot, SlotStatus)>, Option<i64>);

struct ParentQuery<'a> {
    backend: &'a dyn Backend,
    parent: &'a Job,
    rule: &'a Rule,
    child: Child<'a>,
}

impl ParentQuery<'_> {
    fn facts_since(&self, first: i64) -> Result<Vec<SlotFacts>> {
        let range = first..=self.child.slot.timestamp();
        self.parent.names().map(|name| self.backend.slot_facts(&name, &range)).collect()
    }

    fn history(&self, first: i64, all: Vec<SlotFacts>) -> Result<SlotHistory> {
        let range = first..=self.child.slot.min(self.child.now).timestamp();
        let mut history = SlotHistory::new(range, self.child.now - CLAIM_GRACE);
        let storage = if self.parent.sharing.is_some() { Storage::Redis } else { Storage::ThisHost };
        history.add(storage, FactsByName { claimed: all.len(), all });
        history.close_served_gaps(|slot, occurrences| {
            self.backend.served_by_other(self.parent, slot, occurrences, TickMode::Live)
        })?;
        Ok(history)
    }

    fn latest_slot(&self, by_rule: Option<Slot>) -> Result<Found> {
        let last_of = |history: &SlotHistory| {
            let (series, status) =
                history.parts().filter(|(_, status)| *status != SlotStatus::ServedByOther).last()?;
            Some((DateTime::from_timestamp_secs(series.last)?, status))
        };
        let first = by_rule.unwrap_or(self.child.slot).timestamp();
        let facts = self.facts_since(first)?;
        let queued = yet_to_be_claimed(&facts);
        let had_slots = facts
            .iter()
            .any(|facts| facts.timings.period_at(first).is_some_and(|period| period.rule().is_some()));
        let mut history = self.history(first, facts)?;
        // It had another timing or calendar then. If it was off instead, an older success must not count.
        if last_of(&history).is_none() && had_slots {
            let first = first - TimeDelta::days(KEPT_DAYS.into()).num_seconds();
            history = self.history(first, self.facts_since(first)?)?;
        }
        if let Some((slot, SlotStatus::Unknown | SlotStatus::Lost)) = last_of(&history) {
            history.add_records(&self.backend.runs_of_slot(&self.parent.id, slot)?.records);
        }
        Ok((last_of(&history), queued))
    }

    /// A rehearsal stores no result for its slot, so this goes by its records.
    fn rehearsed(&self, slot: Slot) -> Result<Found> {
        let runs = self.backend.runs_of_slot(&self.parent.id, slot)?;
        let last = runs.records.first();
        // Of a broadcast, the last attempt of each shard.
        let mut shards = HashSet::new();
        let records =
            runs.records.iter().filter(|record| shards.insert(record.shard.map(|shard| shard.index)));
        let status =
            if runs.is_open { Some(SlotStatus::Running) } else { records.map(SlotStatus::of_end).max() };
        let queued = self.facts_since(slot.timestamp())?.first().and_then(|facts| facts.queued);
        Ok((status.map(|status| (slot, status)), queued.filter(|_| last.is_none())))
    }

    /// A local parent is claimed in the same step as its child.
    fn may_be_claimed_soon(&self, slot: Slot) -> bool {
        let is_same_minute = slot.timestamp().div_euclid(60) == self.child.slot.timestamp().div_euclid(60);
        self.parent.sharing.is_some()
            && (is_same_minute || self.parent.catches_up)
            && self.child.waited.is_some_and(|waited| waited < SHARED_CLAIM_WAIT)
    }

    /// By `retry_interrupted`, at the next tick.
    fn will_be_retried(&self, slot: Slot) -> Result<bool> {
        let Some(waited) = self.child.waited.filter(|_| self.parent.policy.retry_interrupted) else {
            return Ok(false);
        };
        let at = Moment { clock: self.child.now, tick: self.child.slot + waited };
        let runs = self.backend.runs_of_slot(&self.parent.id, slot)?;
        let is_retried = |last| health::retry_of_interrupted(self.parent, self.rule, last, at).is_some();
        Ok(runs.is_open || runs.records.first().is_some_and(is_retried))
    }
}

fn yet_to_be_claimed(all: &[SlotFacts]) -> Option<i64> {
    let own = all.first()?;
    own.queued.filter(|slot| !own.has_claim(*slot) && own.stored_status(*slot).is_none())
}
