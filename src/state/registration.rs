//! Entering a schedule's events in the database, which a tick does daily and after each edit.

use std::collections::HashSet;

use chrono::Utc;
use rusqlite::Row;

use super::sql::{Db, EventRow, Sql};
use super::{Result, Store};
use crate::model::claim::TickMode;
use crate::model::event::Event;
use crate::model::name::{EventId, Name};
use crate::model::timings::{Period, Registration, Timings};

/// The columns that [`timings`] reads.
pub(super) const SELECT_TIMINGS: &str = "SELECT timings, timing, seen_since";

pub(super) fn timings(row: &Row) -> Sql<Timings> {
    Ok(Timings::stored(row.get_ref(0)?.as_str().ok(), row.get_ref(1)?.as_str().ok(), row.get(2)?))
}

impl Store {
    pub(super) fn linked_names(&self, event: &EventId) -> Result<Vec<Name>> {
        let query = "SELECT renamed_from, renamed_to FROM events WHERE app = ? AND name = ?";
        let names = |row: &Row| Ok([row.get::<_, Option<Name>>(0)?, row.get(1)?]);
        Ok(self
            .read(|db| db.row(query, (&event.app, &event.name), names))?
            .into_iter()
            .flatten()
            .flatten()
            .collect())
    }

    /// Records when each event was first seen with this timing. Only later slots can be missed. It
    /// also notes what pruning goes by: the clock, and each event's retention.
    /// It gives the apps in which an event has ceased to be shared.
    pub fn register_events(&self, events: &[&Event], tick: &Registration) -> Result<HashSet<Name>> {
        self.write(|db| {
            db.note_clock(Utc::now())?;
            let of_schedule =
                db.rows("SELECT id FROM events WHERE instr(timings, ?)", [&tick.schedule], |row| row.get(0))?;
            let (mut absent, mut unshared) = (HashSet::<EventRow>::from_iter(of_schedule), HashSet::new());
            for event in events {
                let row = db.event(event.id())?;
                absent.remove(&row);
                unshared.extend(db.note_timing(row, Some(event), tick)?);
                db.register(row, event, tick)?;
            }
            for row in absent {
                unshared.extend(db.note_timing(row, None, tick)?);
            }
            Ok(unshared)
        })
    }
}

impl Db<'_> {
    fn register(self, row: EventRow, event: &Event, tick: &Registration) -> Sql<()> {
        if let Some(former) = event.job.former_id() {
            self.inherit(row, &former)?;
        }
        let retention = serde_json::to_string(&event.job.retention).ok();
        self.run("UPDATE events SET retention = ?2 WHERE id = ?1 AND retention IS NOT ?2", (row, retention))?;
        let is_edit = self.run(
            "UPDATE events SET timing = ?2, seen_since = NULL, rehearsed_since = NULL,
             first_seen = coalesce(first_seen, iif(timing != '', seen_since, NULL))
             WHERE id = ?1 AND timing IS NOT ?2",
            (row, event.signature()),
        )?;
        if is_edit {
            self.give_up_abandoned(row, i64::MAX)?;
        }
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
        self.run(note, (row, tick.from)).map(drop)
    }

    /// So that nothing is lost when `renamed_from` is removed. Records and results stay under the former name.
    fn inherit(self, row: EventRow, former: &EventId) -> Sql<()> {
        let old = self.event(former)?;
        self.run(include_str!("inherit.sql"), (row, old))?;
        self.run(
            "UPDATE events SET renamed_to = (SELECT name FROM events WHERE id = ?1) WHERE id = ?2",
            (row, old),
        )?;
        self.run(
            "INSERT OR IGNORE INTO boots SELECT NULL, ?1, boot, instance FROM boots WHERE event = ?2",
            (row, old),
        )?;
        let claims = self.series_between(old, i64::MIN, i64::MAX)?;
        claims.into_iter().try_for_each(|series| self.claim_series(row, false, series).map(drop))
    }

    /// Gives the event's app if the event has just ceased to be shared.
    fn note_timing(self, row: EventRow, event: Option<&Event>, tick: &Registration) -> Sql<Option<Name>> {
        let query = format!("{SELECT_TIMINGS}, app, name FROM events WHERE id = ?");
        let found = self.row(&query, [row], |row| Ok((timings(row)?, row.get(3)?, row.get(4)?)))?;
        let (mut timings, app, name): (Timings, Name, Name) = found.unwrap_or_default();
        let is_shared = |timings: &Timings| timings.periods().last().is_some_and(Period::is_shared);
        let was_shared = is_shared(&timings);
        if timings.register(&name, event, tick) {
            self.run("UPDATE events SET timings = ?2 WHERE id = ?1", (row, timings.to_json()))?;
        }
        Ok((was_shared && !is_shared(&timings)).then_some(app))
    }

    pub(super) fn note_timings_restored(self) -> Sql<()> {
        let note = "UPDATE events SET timings = json_set(timings, '$.is_restored', json('true')) WHERE json_valid(timings)";
        self.run(note, []).map(drop)
    }
}
