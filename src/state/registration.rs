//! Entering a schedule's events in the database, which a tick does daily and after each edit.

use std::collections::HashSet;

use chrono::Utc;
use rusqlite::Row;

use super::sql::{Db, EventRow, Sql};
use super::{Result, Store};
use crate::model::claim::TickMode;
use crate::model::event::Event;
use crate::model::name::{EventId, Name};
use crate::model::timings::{Registration, Timings};
use crate::timing::Series;

/// The columns that [`timings`] reads.
pub(super) const SELECT_TIMINGS: &str = "SELECT timings, timing, seen_since";

pub(super) fn timings(row: &Row) -> Sql<Timings> {
    Ok(Timings::stored(row.get_ref(0)?.as_str().ok(), row.get_ref(1)?.as_str().ok(), row.get(2)?))
}

impl Store {
    pub(super) fn renamed_from(&self, event: &EventId) -> Result<Option<Name>> {
        self.read(|db| {
            db.value("SELECT renamed_from FROM events WHERE app = ? AND name = ?", (&event.app, &event.name))
        })
    }

    /// Records when each event was first seen with this timing. Only later slots can be missed. It
    /// also notes what pruning goes by: the clock, and each event's retention.
    pub fn register_events(&self, events: &[&Event], tick: &Registration) -> Result<()> {
        self.write(|db| {
            db.note_clock(Utc::now())?;
            let present = events.iter().map(|event| db.register(event, tick)).collect::<Sql<HashSet<_>>>()?;
            let of_schedule =
                db.rows("SELECT id FROM events WHERE instr(timings, ?)", [&tick.schedule], |row| row.get(0))?;
            of_schedule
                .into_iter()
                .filter(|row| !present.contains(row))
                .try_for_each(|row| db.note_timing(row, None, tick))
        })
    }
}

impl Db<'_> {
    fn register(self, event: &Event, tick: &Registration) -> Sql<EventRow> {
        let row = self.event(event.id())?;
        self.note_timing(row, Some(event), tick)?;
        if let Some(former) = event.job.former_id() {
            self.inherit(row, &former)?;
        }
        let retention = serde_json::to_string(&event.job.retention).ok();
        self.run("UPDATE events SET retention = ?2 WHERE id = ?1 AND retention IS NOT ?2", (row, retention))?;
        self.run(
            "UPDATE events SET timing = ?2, seen_since = NULL, rehearsed_since = NULL, abandoned_slot = NULL,
             first_seen = coalesce(first_seen, iif(timing != '', seen_since, NULL))
             WHERE id = ?1 AND timing IS NOT ?2",
            (row, event.signature()),
        )?;
        let note = match tick.mode {
            // This also corrects a time that was recorded while the clock was ahead.
            TickMode::Live => {
                "UPDATE events SET seen_since = ?2 WHERE id = ?1 AND coalesce(seen_since > ?2, 1)"
            }
            TickMode::Backdated => "UPDATE events SET seen_since = ?2 WHERE id = ?1 AND seen_since IS NULL",
            TickMode::Rehearsal => {
                "UPDATE events SET rehearsed_since = ?2 WHERE id = ?1 AND rehearsed_since IS NULL"
            }
        };
        self.run(note, (row, tick.from)).map(|_| row)
    }

    /// So that nothing is lost when `renamed_from` is removed. Records and results stay under the former name.
    fn inherit(self, row: EventRow, former: &EventId) -> Sql<()> {
        let old = self.event(former)?;
        self.run(include_str!("inherit.sql"), (row, old))?;
        self.run(
            "INSERT OR IGNORE INTO boots SELECT NULL, ?1, boot, instance FROM boots WHERE event = ?2",
            (row, old),
        )?;
        let claims = self.rows(
            "SELECT first, last, step FROM claims WHERE event = ? AND rehearsal = 0",
            [old],
            |row| Ok(Series { first: row.get(0)?, last: row.get(1)?, step: row.get(2)? }),
        )?;
        claims.into_iter().try_for_each(|series| self.claim_series(row, false, series).map(drop))
    }

    fn note_timing(self, row: EventRow, event: Option<&Event>, tick: &Registration) -> Sql<()> {
        let query = format!("{SELECT_TIMINGS} FROM events WHERE id = ?");
        let mut timings = self.row(&query, [row], timings)?.unwrap_or_default();
        if timings.register(event, tick) {
            self.run("UPDATE events SET timings = ?2 WHERE id = ?1", (row, timings.to_json()))?;
        }
        Ok(())
    }

    pub(super) fn note_timings_restored(self) -> Sql<()> {
        let note = "UPDATE events SET timings = json_set(timings, '$.is_restored', json('true')) WHERE json_valid(timings)";
        self.run(note, []).map(drop)
    }
}
