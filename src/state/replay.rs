//! Bringing the database and the journal into agreement. Each gets what only the other has.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use super::Result;
use super::compaction::without_superseded;
use super::folder::Folder;
use super::incident::Incident;
use super::journal::{Entry, Journal, Slots};
use super::sql::{Counter, Db, EventRow, Sql};
use crate::model::name::EventId;
use crate::model::record::Record;
use crate::timing::Series;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Replay {
    /// Unless the database has noted the journal's last batch.
    IfBehind,
    /// The database may be made of pages of different ages, so its note proves nothing.
    Always,
}

/// Whether the journal has something that the database lacks. It takes no lock, so however long the past is,
/// it holds up no other process.
pub(super) fn is_behind_journal(db: Db, folder: &Folder) -> Result<bool> {
    // First, since a claim reaches the database before the journal.
    let entries = Journal::entries(folder);
    let lacks_any = |db: Db| {
        let noted = db.counter(Counter::Journal)?;
        for (batch, entry) in &entries {
            if *batch > noted || !db.has_entry(entry)? {
                return Ok(true);
            }
        }
        Ok(false)
    };
    db.snapshot(lacks_any).map_err(folder.records_error())
}

/// Gives the last batch, which both then have.
pub(super) fn reconcile(db: Db, journal: &mut Journal, replay: Replay) -> Result<i64> {
    let (folder, last) = (journal.folder, journal.last_batch());
    let noted = db.counter(Counter::Journal).map_err(folder.records_error())?;
    let is_ahead = db.counter(Counter::Unjournaled).map_err(folder.records_error())? != 0;
    if last == Some(noted)
        && !is_ahead
        && replay == Replay::IfBehind
        && !journal.is_copy()
        && !journal.is_overgrown()
    {
        return Ok(noted);
    }
    // Beside a later database, a copied journal does no harm.
    let is_copy = journal.is_copy() && last >= Some(noted);
    let (batch, mut was_behind, mut had_unrecorded) = (journal.next_batch(noted), false, false);
    let entries = without_superseded(Journal::entries(folder));
    let replay_entries = |db: Db| {
        for (batch, entry) in &entries {
            let was_new = apply(db, entry, *batch > noted)?;
            was_behind |= was_new && matches!(entry, Entry::Slots(_));
            had_unrecorded |= was_new && matches!(entry, Entry::Unrecorded(_));
        }
        if is_copy {
            // Whatever ran after the copy was made is unknown, and must not be caught up.
            db.run("UPDATE events SET timing = NULL, abandoned_slot = NULL", [])?;
        }
        if was_behind {
            db.discard_ended_elsewhere(folder)?;
            db.note_timings_restored()?;
        }
        db.note_batch(batch)?;
        all_claims(db)
    };
    let claims = db.durable_transaction(replay_entries).map_err(folder.records_error())?;
    if was_behind || is_copy {
        folder.forget_registrations();
        folder.was_replaced.store(true, Ordering::Relaxed);
    }
    // A database that has just been rebuilt has noted no batch, and its incident is known.
    let incidents = [
        (was_behind && noted > 0, Incident::Restored),
        (is_copy, Incident::Copied),
        (had_unrecorded, Incident::Unrecorded),
    ];
    incidents
        .into_iter()
        .filter(|(happened, _)| *happened)
        .for_each(|(_, incident)| folder.note_incident(incident));
    // If this fails the old file stays, and the next call tries again.
    let _ = journal.rewrite(batch, merge(claims, entries));
    Ok(batch)
}

impl Db<'_> {
    fn has_entry(self, entry: &Entry) -> Sql<bool> {
        let of_event =
            |event, has: &dyn Fn(EventRow) -> Sql<bool>| self.find_event(event)?.map_or(Ok(false), has);
        match entry {
            Entry::Slots(slots) | Entry::Unrecorded(slots) => {
                of_event(&slots.event, &|event| self.has_series(event, slots.rehearsal, slots.series))
            }
            Entry::Started { event, slot } => of_event(event, &|event| {
                let offered = "SELECT 1 FROM events WHERE id = ? AND abandoned_slot <= ?";
                Ok(self.value::<bool>(offered, (event, slot))?.is_none())
            }),
            Entry::Boot { event, boot, instance } => {
                of_event(event, &|event| self.knows_boot(event, boot, instance))
            }
            Entry::Queued { .. } | Entry::Ended { .. } => Ok(true),
        }
    }

    /// The journal has, or is about to get, all of this database's claims up to this batch.
    pub(super) fn note_batch(self, batch: i64) -> Sql<()> {
        self.set_counter(Counter::Journal, batch)?;
        self.set_counter(Counter::Unjournaled, 0)
    }
}

/// The database's claims, and the journal's entries that they do not cover. A database with damage
/// that nobody has noticed can drop what it was just given.
fn merge(mut claims: Vec<Entry>, journal: Vec<(i64, Entry)>) -> Vec<Entry> {
    let rows = claims.iter().filter_map(Entry::slots);
    let rows: BTreeMap<_, _> =
        rows.map(|row| ((&row.event, row.rehearsal, row.series.first), row.series)).collect();
    let is_covered = |Slots { event, rehearsal, series }: &Slots| {
        let mut before = rows.range((event, *rehearsal, i64::MIN)..=(event, *rehearsal, series.first));
        before.next_back().is_some_and(|(_, row)| row.covers(*series))
    };
    let uncovered = journal.into_iter().filter_map(|(_, entry)| match entry {
        Entry::Slots(slots) | Entry::Unrecorded(slots) => {
            (!is_covered(&slots)).then_some(Entry::Slots(slots))
        }
        Entry::Started { .. } => Some(entry),
        Entry::Boot { .. } | Entry::Queued { .. } | Entry::Ended { .. } => None,
    });
    let uncovered: Vec<_> = uncovered.collect();
    claims.extend(uncovered);
    claims
}

/// Says whether the database lacked it.
fn apply(db: Db, entry: &Entry, is_later: bool) -> Sql<bool> {
    match entry {
        Entry::Slots(slots) | Entry::Unrecorded(slots) => {
            let event = db.event(&slots.event)?;
            if is_later && !slots.rehearsal {
                // After any other entry, a batch that this database lacks may have served it.
                if matches!(entry, Entry::Unrecorded(_)) {
                    db.give_up_abandoned(event, slots.series.first.saturating_sub(1))?;
                }
                db.forget_abandoned_until(event, slots.series.last)?;
            }
            db.claim_series(event, slots.rehearsal, slots.series)
        }
        Entry::Started { event, slot } => db.forget_abandoned_until(db.event(event)?, *slot).map(|()| false),
        Entry::Boot { event, boot, instance } => {
            let event = db.event(event)?;
            if db.knows_boot(event, boot, instance)? {
                Ok(false)
            } else {
                db.note_boot(event, boot, instance).map(|()| true)
            }
        }
        // Its record may have been pruned since.
        Entry::Queued { .. } | Entry::Ended { .. } if !is_later => Ok(false),
        Entry::Queued { attempt, .. } if !db.is_unknown(attempt.id)? => Ok(false),
        Entry::Queued { attempt, owner } => {
            db.queue(db.event(&attempt.event)?, attempt, *owner).map(|()| true)
        }
        Entry::Ended { record, shared, kind } => {
            db.close(&Record { shared: *shared, kind: *kind, ..*record.clone() }, None)
        }
    }
}

fn all_claims(db: Db) -> Sql<Vec<Entry>> {
    let event = |row: &rusqlite::Row| Sql::Ok(EventId { app: row.get(0)?, name: row.get(1)? });
    let slots = "SELECT app, name, rehearsal, first, last, step FROM claims JOIN events ON id = event";
    let mut entries = db.rows(slots, [], |row| {
        let series = Series { first: row.get(3)?, last: row.get(4)?, step: row.get(5)? };
        Ok(Entry::Slots(Slots { event: event(row)?, rehearsal: row.get(2)?, series }))
    })?;
    let boots = "SELECT app, name, boot, instance FROM boots JOIN events ON id = event ORDER BY seq";
    entries.extend(db.rows(boots, [], |row| {
        Ok(Entry::Boot { event: event(row)?, boot: row.get(2)?, instance: row.get(3)? })
    })?);
    Ok(entries)
}
