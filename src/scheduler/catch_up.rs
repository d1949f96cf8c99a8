//! `catch_up` and `catch_up_all`: the missed slots that a tick is to serve.

use chrono::{DateTime, TimeDelta, Utc};

use super::upkeep::TickSpan;
use crate::health::audit::{SlotHistory, Storage};
use crate::model::claim::{ClaimKind, Due, TickMode};
use crate::model::event::{CatchUp, Event, Schedule};
use crate::model::record::Trigger;
use crate::model::result_row::KEPT_DAYS;
use crate::model::slot_status::SlotStatus;
use crate::state::{Backend, Result, State};

/// A slot this recent may be another host's, which is about to claim it.
pub const ABOUT_TO_BE_CLAIMED: TimeDelta = TimeDelta::seconds(5);

/// Results are kept no longer.
const GREATEST_AGE: TimeDelta = TimeDelta::days(KEPT_DAYS as i64);

/// Each is queued at once, so the rest are left to later ticks.
const MOST_IN_A_TICK: usize = 1000;

/// Oldest first. `backend` is the event's own.
pub fn missed<'a>(
    schedule: &Schedule,
    state: &State,
    backend: &dyn Backend,
    (position, event): (usize, &'a Event),
    span: TickSpan,
) -> Result<Vec<Due<'a>>> {
    let oldest = match event.catch_up {
        None => return Ok(Vec::new()),
        Some(CatchUp::Always) => DateTime::<Utc>::MIN_UTC,
        Some(CatchUp::Within(age)) => span.from - age,
    };
    let newest =
        span.from - if event.job.sharing.is_some() { ABOUT_TO_BE_CLAIMED } else { TimeDelta::seconds(1) };
    let due = |slot| Due { trigger: Trigger::CatchUp, ..Due::at(position, event, slot) };
    // A rehearsal's claims are not real, so it cannot close gaps.
    if !event.catch_up_all || span.mode == TickMode::Rehearsal {
        // If the event is due anyway, that slot is the latest.
        let latest = backend.missed_slot(event, span.until, span.mode)?;
        return Ok(latest.filter(|slot| (oldest..=newest).contains(slot)).map(due).into_iter().collect());
    }
    let mut history =
        SlotHistory::new(oldest.max(newest - GREATEST_AGE).timestamp()..=newest.timestamp(), newest);
    let in_redis = event.job.sharing.map(|_| (Storage::Redis, backend));
    for (storage, backend) in in_redis.into_iter().chain([(Storage::ThisHost, state as &dyn Backend)]) {
        history.add(storage, backend.slot_facts_by_name(schedule, event.id(), Some(event), history.range())?);
    }
    if history.is_catching_up() {
        return Ok(Vec::new());
    }
    // Redis, which a local event does not wait for, may have served the slots from before that.
    let local_since = history.local_since().filter(|_| event.job.sharing.is_none());
    let missed = history.to_claim(|status| status == SlotStatus::Missed);
    let missed = missed
        .filter(|(slot, _)| local_since.is_none_or(|since| slot.timestamp() >= since))
        .take(MOST_IN_A_TICK);
    Ok(missed.map(|(slot, seen)| Due { claim: ClaimKind::PastSlot(seen), ..due(slot) }).collect())
}
