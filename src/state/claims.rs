//! Which slots have been served.
//!
//! Claims are kept for ever, so no clock step or pruning reopens a slot. That is cheap because
//! evenly spaced slots share one row.

use std::collections::HashMap;
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::compaction::joined;
use super::journal::{Entry, Journal, Slots};
use super::replay::{Replay, reconcile};
use super::sql::{Counter, Db, EventRow, Sql, from_seconds};
use super::store::Access;
use super::{Owner, Result, Store};
use crate::model::claim::{ClaimKind, TickMode};
use crate::model::event::Event;
use crate::model::name::EventId;
use crate::model::record::{Attempt, Trigger};
use crate::model::slot_status::{SlotStatus, StoredStatus};
use crate::sys::linux;
use crate::timing::{Series, Slot};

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
        self.with_database(Access::Write, |database| {
            let (db, mut journal) = (database.db(), Journal::lock(&self.folder, Duration::from_millis(20))?);
            // The database's note of the last batch proves nothing if a copy was written over some of its pages.
            let slots = wanted
                .iter()
                .filter(|(_, claim)| matches!(claim, ClaimKind::Slot | ClaimKind::PastSlot(_)))
                .filter_map(|(attempt, _)| attempt.slot);
            let served = JournalClaims::among(
                slots.min().map(|slot| journal.entries_reaching(slot.timestamp())).unwrap_or_default(),
            );
            let is_behind = served.exceed_database(db, wanted, mode).map_err(self.folder.records_error())?;
            let known =
                reconcile(db, &mut journal, if is_behind { Replay::Always } else { Replay::IfBehind })?;
            let (batch, mut entries) = (journal.next_batch(known), Vec::new());
            let claim_all = |db: Db| {
                for ((attempt, claim), taken) in wanted.iter().zip(&mut *taken) {
                    let event = db.event(&attempt.event)?;
                    *taken = served.forbid(attempt, *claim, mode)
                        || !try_claim(db, event, attempt, *claim, mode, &mut entries)?;
                    if !*taken {
                        db.queue(event, attempt, owner)?;
                    }
                }
                if entries.is_empty() { Ok(()) } else { db.note_batch(batch) }
            };
            db.durable_transaction(claim_all).map_err(self.folder.records_error())?;
            if !entries.is_empty() {
                // The database has them. If the journal does not, it is rewritten at the next claim.
                let _ = journal.append(batch, &joined(entries));
            }
            Ok(())
        })
    }

    /// Claims the slots of these runs in the journal alone, for when the database cannot be written.
    /// The marks in `taken` are as for [`Store::claim`].
    pub fn claim_unrecorded(&self, wanted: &mut [(&Attempt, &mut bool)], mode: TickMode) -> Result<()> {
        if wanted.is_empty() {
            return Ok(());
        }
        let journal = Journal::wait_for(&self.folder);
        let earliest = wanted.iter().filter_map(|(attempt, _)| attempt.slot).min().unwrap_or_default();
        let claimed = match &journal {
            Ok(journal) => JournalClaims::among(journal.entries_reaching(earliest.timestamp())),
            Err(_) => JournalClaims::after(self, 0),
        };
        let mut entries = Vec::new();
        for (attempt, taken) in wanted {
            let Some(slot) = attempt.slot else { continue };
            // Only the database has those of the last release.
            let is_in_database =
                |event: &EventId| self.is_open() && self.has_claim(event, slot, mode).unwrap_or(false);
            **taken = **taken
                || attempt
                    .claimed_as()
                    .any(|event| claimed.has(&event, slot, mode) || is_in_database(&event));
            let (rehearsal, series) = (mode == TickMode::Rehearsal, Series::of(slot.timestamp()));
            let free = attempt.claimed_as().filter(|_| !**taken);
            entries.extend(free.map(|event| Entry::Unrecorded(Slots { event, rehearsal, series })));
        }
        if entries.is_empty() { Ok(()) } else { journal?.append_durably(&joined(entries)) }
    }

    /// For an event with `catch_up`. A database that lost the start would offer the slot again.
    pub fn note_start(&self, event: &EventId, slot: Slot) -> Result<()> {
        let mut journal = Journal::wait_for(&self.folder)?;
        // It is part of the last batch, so that the database is not taken to be behind.
        let batch = journal.last_batch().unwrap_or_else(|| journal.next_batch(0));
        journal.append(batch, &[Entry::Started { event: event.clone(), slot: slot.timestamp() }])
    }

    pub fn has_claim(&self, event: &EventId, slot: Slot, mode: TickMode) -> Result<bool> {
        self.read(|db| db.has_claim(event, slot, mode))
    }

    pub fn ran_this_boot(&self, event: &EventId) -> Result<bool> {
        self.read(|db| db.find_event(event)?.map_or(Ok(false), |event| db.ran_this_boot(event)))
    }

    /// The event's latest slot up to `until`, if it came after the event was first seen and never started.
    pub(super) fn missed_under_own_name(
        &self,
        event: &Event,
        until: DateTime<Utc>,
        mode: TickMode,
    ) -> Result<Option<Slot>> {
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
            let is_offered = abandoned == Some(slot.timestamp()) && mode != TickMode::Rehearsal;
            if !is_offered && is_claimed(db, row, slot.timestamp(), mode)? {
                return Ok(None);
            }
            let noted = db.counter(Counter::Journal)?;
            let ran_unrecorded = Journal::has_batch_after(&self.folder, noted)
                && JournalClaims::after(self, noted).has(event.id(), slot, mode);
            Ok((!ran_unrecorded).then_some(slot))
        })
    }
}

/// The claims and starts in some of the journal's entries.
#[derive(Default)]
struct JournalClaims {
    /// Each with whether it is a rehearsal's.
    series: HashMap<EventId, Vec<(bool, Series)>>,
    /// The latest slot that has started.
    started: HashMap<EventId, i64>,
}

impl JournalClaims {
    fn among(entries: impl IntoIterator<Item = Entry>) -> Self {
        let mut claims = Self::default();
        for entry in entries {
            match entry {
                Entry::Slots(slots) | Entry::Unrecorded(slots) => {
                    claims.series.entry(slots.event).or_default().push((slots.rehearsal, slots.series))
                }
                Entry::Started { event, slot } => {
                    claims
                        .started
                        .entry(event)
                        .and_modify(|latest| *latest = slot.max(*latest))
                        .or_insert(slot);
                }
                Entry::Boot { .. } | Entry::Queued { .. } | Entry::Ended { .. } => {}
            }
        }
        claims
    }

    /// Whether they rule out this claim. That holds even for a damaged database that drops what it is given.
    fn forbid(&self, attempt: &Attempt, claim: ClaimKind, mode: TickMode) -> bool {
        let Some(slot) = attempt.slot.filter(|slot| self.has(&attempt.event, *slot, mode)) else {
            return false;
        };
        match claim {
            // It may take a slot that was claimed and never started, until a later one starts.
            ClaimKind::Slot if attempt.trigger == Trigger::CatchUp => {
                self.started.get(&attempt.event).is_some_and(|latest| *latest >= slot.timestamp())
            }
            ClaimKind::Slot => true,
            ClaimKind::PastSlot(seen) => seen.stored.is_none() && !seen.is_claimed,
            _ => false,
        }
    }

    /// Whether they have a claim or a start of one of these slots that the database lacks.
    fn exceed_database(&self, db: Db, wanted: &[(&Attempt, ClaimKind)], mode: TickMode) -> Sql<bool> {
        for (attempt, claim) in wanted {
            let Some(slot) = attempt.slot.filter(|slot| self.has(&attempt.event, *slot, mode)) else {
                continue;
            };
            let was_offered_again = attempt.trigger == Trigger::CatchUp && self.forbid(attempt, *claim, mode);
            if was_offered_again || !db.has_claim(&attempt.event, slot, mode)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn after(store: &Store, known: i64) -> Self {
        let later = Journal::entries(&store.folder).into_iter().filter(|(batch, _)| *batch > known);
        Self::among(later.map(|(_, entry)| entry))
    }

    fn has(&self, event: &EventId, slot: Slot, mode: TickMode) -> bool {
        let mut all = self.series.get(event).into_iter().flatten();
        all.any(|(rehearsal, series)| {
            (!rehearsal || mode != TickMode::Live) && series.contains(slot.timestamp())
        })
    }
}

/// Adds to `entries` what the journal is to say of the claim.
fn try_claim(
    db: Db,
    event: EventRow,
    attempt: &Attempt,
    claim: ClaimKind,
    mode: TickMode,
    entries: &mut Vec<Entry>,
) -> Sql<bool> {
    let names =
        attempt.claimed_as().map(|id| Ok((if id == attempt.event { event } else { db.event(&id)? }, id)));
    let names: Vec<(EventRow, EventId)> = names.collect::<Sql<_>>()?;
    let under_any_name = |holds: &dyn Fn(EventRow) -> Sql<bool>| {
        names.iter().try_fold(false, |any, (row, _)| Sql::Ok(holds(*row)? || any))
    };
    let mut claim_slot = |rehearsal: bool, slot| {
        for (row, id) in &names {
            // Only a real run of a later slot takes the place of an abandoned one.
            if !rehearsal {
                db.give_up_abandoned(*row, slot)?;
            }
            let series = db.claim_slot(*row, rehearsal, slot)?;
            entries.push(Entry::Slots(Slots { event: id.clone(), rehearsal, series }));
        }
        Sql::Ok(true)
    };
    match (claim, attempt.slot.map(|slot| slot.timestamp())) {
        (ClaimKind::Slot, Some(slot)) => {
            let is_free = !under_any_name(&|row| is_claimed(db, row, slot, mode))?;
            let is_offered = !is_free
                && attempt.trigger == Trigger::CatchUp
                // A rehearsal would leave it without a result.
                && mode != TickMode::Rehearsal
                && under_any_name(&|row| db.forget_abandoned(row, slot))?;
            Ok((is_free || is_offered) && claim_slot(is_free && mode == TickMode::Rehearsal, slot)?)
        }
        (ClaimKind::PastSlot(seen), Some(slot)) => {
            let (stored, is_claimed) =
                (db.stored_status(event, slot)?, under_any_name(&|row| is_claimed(db, row, slot, mode))?);
            if stored != seen.stored || (stored.is_none() && is_claimed != seen.is_claimed) {
                return Ok(false);
            }
            claim_slot(false, slot)?;
            db.change_status(event, slot, |_| Some(seen.reopened)).map(|()| true)
        }
        (ClaimKind::Retry, Some(slot)) => {
            let stored = db.stored_status(event, slot)?;
            if stored.is_some_and(|stored| stored.is_reopened) {
                return Ok(false);
            }
            db.change_status(event, slot, |_| Some(StoredStatus::reopened(stored, SlotStatus::Interrupted)))
                .map(|()| true)
        }
        (ClaimKind::Boot, _) if under_any_name(&|row| db.ran_this_boot(row))? => Ok(false),
        (ClaimKind::Boot | ClaimKind::Start, _) => {
            let (boot, instance) = (linux::boot_id(), linux::namespace_instance());
            for (row, id) in names {
                entries.push(Entry::Boot { event: id, boot: boot.into(), instance: instance.into() });
                db.note_boot(row, boot, instance)?;
            }
            Ok(true)
        }
        _ => Ok(true),
    }
}

pub(super) fn is_claimed(db: Db, event: EventRow, slot: i64, mode: TickMode) -> Sql<bool> {
    let among = |rehearsal| {
        Sql::Ok(db.series_at(event, rehearsal, slot)?.is_some_and(|series| series.contains(slot)))
    };
    Ok(among(false)? || (mode != TickMode::Live && among(true)?))
}

impl Db<'_> {
    fn has_claim(self, event: &EventId, slot: Slot, mode: TickMode) -> Sql<bool> {
        self.find_event(event)?.map_or(Ok(false), |event| is_claimed(self, event, slot.timestamp(), mode))
    }

    /// Says whether this was the event's abandoned slot.
    pub(super) fn forget_abandoned(self, event: EventRow, slot: i64) -> Sql<bool> {
        self.run("UPDATE events SET abandoned_slot = NULL WHERE id = ? AND abandoned_slot = ?", (event, slot))
    }

    /// Notes as missed an abandoned slot up to this one, which `catch_up` will no longer serve.
    pub(super) fn give_up_abandoned(self, event: EventRow, slot: i64) -> Sql<()> {
        let query = "SELECT abandoned_slot FROM events WHERE id = ? AND abandoned_slot <= ?";
        let Some(abandoned) = self.value(query, (event, slot))? else { return Ok(()) };
        self.forget_abandoned(event, abandoned)?;
        self.change_status(event, abandoned, |stored| {
            stored.or(Some(StoredStatus::first(SlotStatus::Missed)))
        })
    }

    pub(super) fn forget_abandoned_until(self, event: EventRow, slot: i64) -> Sql<()> {
        self.run(
            "UPDATE events SET abandoned_slot = NULL WHERE id = ? AND abandoned_slot <= ?",
            (event, slot),
        )
        .map(drop)
    }
}
