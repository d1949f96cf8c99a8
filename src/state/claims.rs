//! Which slots have been served.
//!
//! Claims are kept for ever, so no clock step or pruning reopens a slot. That is cheap because
//! evenly spaced slots share one row.

use chrono::{DateTime, Utc};

use super::store::{Db, EventRow, Sql, Store, from_seconds};
use super::{Owner, Result};
use crate::model::claim::{ClaimKind, TickMode};
use crate::model::event::Event;
use crate::model::name::EventId;
use crate::model::record::{Attempt, Trigger};
use crate::sys::linux;
use crate::timing::Slot;

impl Store {
    /// Claims and queues these runs in one step, and marks in `taken` those that were claimed already.
    /// The marks are valid even if the write then fails.
    pub fn claim(
        &self,
        wanted: &[(&Attempt, ClaimKind)],
        taken: &mut [bool],
        mode: TickMode,
        owner: Owner,
    ) -> Result<()> {
        self.write_durably(|db| {
            for ((attempt, claim), taken) in wanted.iter().zip(taken) {
                let event = db.event(&attempt.event)?;
                *taken = !try_claim(db, event, attempt, *claim, mode)?;
                if !*taken {
                    db.queue(event, attempt, owner)?;
                }
            }
            Ok(())
        })
    }

    pub fn is_claimed(&self, event: &EventId, slot: Slot, mode: TickMode) -> Result<bool> {
        self.read(|db| {
            db.find_event(event)?.map_or(Ok(false), |event| is_claimed(db, event, slot.timestamp(), mode))
        })
    }

    pub fn ran_this_boot(&self, event: &EventId) -> Result<bool> {
        let query = "SELECT 1 FROM events WHERE app = ? AND name = ? AND last_boot = ?";
        self.read(|db| Ok(db.value::<bool>(query, (&event.app, &event.name, linux::boot_id()))?.is_some()))
    }

    /// Records when each event was first seen with this timing. Only later slots can be missed.
    pub fn register_events<'a>(
        &self,
        events: impl Iterator<Item = &'a Event>,
        now: DateTime<Utc>,
        mode: TickMode,
    ) -> Result<()> {
        let note = match mode {
            // This also corrects a time that was recorded while the clock was ahead.
            TickMode::Live => {
                "UPDATE events SET seen_since = ?2 WHERE id = ?1 AND coalesce(seen_since > ?2, 1)"
            }
            TickMode::Backdated => "UPDATE events SET seen_since = ?2 WHERE id = ?1 AND seen_since IS NULL",
            TickMode::Rehearsal => {
                "UPDATE events SET rehearsed_since = ?2 WHERE id = ?1 AND rehearsed_since IS NULL"
            }
        };
        self.write(|db| {
            for event in events {
                let row = db.event(event.id())?;
                db.run(
                    "UPDATE events SET timing = ?2, seen_since = NULL, rehearsed_since = NULL, abandoned_slot = NULL
                     WHERE id = ?1 AND timing IS NOT ?2",
                    (row, event.signature()),
                )?;
                db.run(note, (row, now.timestamp()))?;
            }
            Ok(())
        })
    }

    /// The event's latest slot up to `until`, if it came after the event was first seen and never started.
    pub fn missed_slot(&self, event: &Event, until: DateTime<Utc>, mode: TickMode) -> Result<Option<Slot>> {
        self.read(|db| {
            let found = db.row(
                "SELECT id, seen_since, rehearsed_since, abandoned_slot FROM events
                 WHERE app = ? AND name = ? AND timing = ?",
                (&event.id().app, &event.id().name, event.signature()),
                |row| <(EventRow, Option<i64>, Option<i64>, Option<i64>)>::try_from(row),
            )?;
            let Some((row, seen, rehearsed, abandoned)) = found else { return Ok(None) };
            let since = [seen, rehearsed.filter(|_| mode != TickMode::Live)].into_iter().flatten().min();
            let after = from_seconds(since.map(|since| since - 1));
            let Some(slot) = after.and_then(|after| event.rule.latest(after, until)) else { return Ok(None) };
            let missed = abandoned == Some(slot.timestamp()) || !is_claimed(db, row, slot.timestamp(), mode)?;
            Ok(missed.then_some(slot))
        })
    }
}

fn try_claim(db: Db, event: EventRow, attempt: &Attempt, claim: ClaimKind, mode: TickMode) -> Sql<bool> {
    let note_boot = || {
        db.run(
            "UPDATE events SET last_boot = ?2 WHERE id = ?1 AND last_boot IS NOT ?2",
            (event, linux::boot_id()),
        )
    };
    let slot = match (claim, attempt.slot) {
        (ClaimKind::Slot, Some(slot)) => slot.timestamp(),
        (ClaimKind::Boot, _) => return note_boot(),
        (ClaimKind::Start, _) => return note_boot().map(|_| true),
        _ => return Ok(true),
    };
    if is_claimed(db, event, slot, mode)? {
        let reclaim = "UPDATE events SET abandoned_slot = NULL WHERE id = ? AND abandoned_slot = ?";
        return Ok(attempt.trigger == Trigger::CatchUp && db.run(reclaim, (event, slot))?);
    }
    let rehearsal = mode == TickMode::Rehearsal;
    // Only a real run of a later slot takes the place of an abandoned one.
    if !rehearsal {
        db.run(
            "UPDATE events SET abandoned_slot = NULL WHERE id = ? AND abandoned_slot <= ?",
            (event, slot),
        )?;
    }
    for Series { first, last, step } in with_slot(series_at(db, event, rehearsal, slot)?, slot) {
        db.run("REPLACE INTO claims VALUES (?, ?, ?, ?, ?)", (event, rehearsal, first, last, step))?;
    }
    Ok(true)
}

fn is_claimed(db: Db, event: EventRow, slot: i64, mode: TickMode) -> Sql<bool> {
    let among = |rehearsal| {
        Sql::Ok(series_at(db, event, rehearsal, slot)?.is_some_and(|series| series.contains(slot)))
    };
    Ok(among(false)? || (mode != TickMode::Live && among(true)?))
}

/// The last series that starts at or before the slot.
fn series_at(db: Db, event: EventRow, rehearsal: bool, slot: i64) -> Sql<Option<Series>> {
    db.row(
        "SELECT first, last, max(step, 1) FROM claims WHERE event = ? AND rehearsal = ? AND first <= ?
         ORDER BY first DESC LIMIT 1",
        (event, rehearsal, slot),
        |row| Ok(Series { first: row.get(0)?, last: row.get(1)?, step: row.get(2)? }),
    )
}

#[derive(Clone, Copy, Debug)]
struct Series {
    first: i64,
    last: i64,
    step: i64,
}

impl Series {
    fn contains(self, slot: i64) -> bool {
        (self.first..=self.last).contains(&slot) && (slot - self.first) % self.step == 0
    }
}

/// The rows to write so that `slot` is claimed too, given the series before or around it.
fn with_slot(nearest: Option<Series>, slot: i64) -> Vec<Series> {
    let alone = Series { first: slot, last: slot, step: 1 };
    match nearest {
        Some(Series { first, last, .. }) if first == last => {
            vec![Series { first, last: slot, step: slot - first }]
        }
        Some(series) if slot == series.last + series.step => vec![Series { last: slot, ..series }],
        Some(series) if slot < series.last => {
            let before = slot - (slot - series.first) % series.step;
            vec![Series { last: before, ..series }, alone, Series { first: before + series.step, ..series }]
        }
        _ => vec![alone],
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;

    fn claim(rows: &mut BTreeMap<i64, Series>, slot: i64) -> bool {
        let nearest = rows.range(..=slot).next_back().map(|(_, series)| *series);
        let free = !nearest.is_some_and(|series| series.contains(slot));
        if free {
            rows.extend(with_slot(nearest, slot).into_iter().map(|series| (series.first, series)));
        }
        free
    }

    #[test]
    fn series_behave_like_a_set_in_any_order() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut rows, mut model, mut slot) = (BTreeMap::new(), BTreeSet::new(), 0);
            for _ in 0..300 {
                slot = if random.u8(..5) == 0 { random.i64(-200..200) } else { slot + 1 + seed as i64 % 7 };
                assert_eq!(claim(&mut rows, slot), model.insert(slot), "seed {seed}, slot {slot}");
            }
        }
    }

    #[test]
    fn a_year_of_minutes_is_one_row() {
        let mut rows = BTreeMap::new();
        assert!((0..525_600).all(|minute| claim(&mut rows, minute * 60)));
        assert_eq!(rows.len(), 1);
    }
}
