//! The result of each slot, which outlasts its run's record. cluster/lua/results.lua does the same.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use rusqlite::Row;

use super::open_runs::{SELECT_OPEN, open_run};
use super::registration::{SELECT_TIMINGS, timings};
use super::sql::{Db, EventRow, Sql, from_seconds};
use super::{OpenRun, Phase, Result, State, Store};
use crate::model::name::EventId;
use crate::model::record::{Record, Trigger};
use crate::model::result_row::{KEPT_DAYS, ResultRow};
use crate::model::slot_facts::{OpenSlot, SlotFacts, SlotRange};
use crate::model::slot_status::{SlotStatus, StoredStatus};
use crate::timing::Slot;

const SELECT_RESULTS: &str = "SELECT first, last, results FROM slot_results WHERE event = ?1";

fn result_row(row: &Row) -> Sql<ResultRow> {
    Ok(ResultRow { first: row.get(0)?, last: row.get(1)?, text: row.get(2)? })
}

impl State {
    pub(super) fn read_slot_facts(&self, event: &EventId, range: &SlotRange) -> Result<SlotFacts> {
        let read =
            || self.query_store(|store| store.read(|db| db.snapshot(|db| db.slot_facts(event, range))));
        let (mut facts, mut open) = read()?;
        let owners: HashSet<_> = open.iter().map(|run| run.owner).collect();
        let dead: HashSet<_> = owners.into_iter().filter(|owner| !self.is_alive(*owner)).collect();
        if !dead.is_empty() {
            // An owner may have closed its runs and left in the meantime.
            (facts, open) = read()?;
        }
        let open_slot = |run: &OpenRun| {
            let slot = run.attempt.slot?.timestamp();
            let status = match dead.contains(&run.owner) {
                false => SlotStatus::Running,
                true if self.never_started(run) => {
                    StoredStatus::after_end(facts.stored_status(slot), SlotStatus::Missed).status
                }
                true => SlotStatus::Lost,
            };
            Some(OpenSlot { slot, status, is_catch_up: run.attempt.trigger == Trigger::CatchUp })
        };
        let open = open.iter().filter_map(open_slot).collect();
        Ok(SlotFacts { open, ..facts })
    }
}

impl Store {
    /// The record of the last success counts too, since neither a follower nor release 92f9112 stores a result.
    pub(super) fn last_success(&self, event: &EventId, before: Slot) -> Result<Option<Slot>> {
        let last = before.timestamp() - 1;
        self.read(|db| {
            let query = "SELECT e.id, iif(slot <= ? AND slot * 1000 <= started_at, slot, NULL), health_slot
                         FROM events e LEFT JOIN runs ON seq = last_success WHERE app = ? AND name = ?";
            let found = db.row(query, (last, &event.app, &event.name), |row| {
                <(EventRow, Option<i64>, Option<i64>)>::try_from(row)
            })?;
            let Some((event, on_record, latest_run)) = found else { return Ok(None) };
            if on_record.is_some() && on_record == latest_run {
                return Ok(from_seconds(on_record));
            }
            // The successes of the first of these may all be later.
            let query = format!(
                "{SELECT_RESULTS} AND first <= ?2 AND instr(results, 's') ORDER BY first DESC LIMIT 2"
            );
            let rows = db.rows(&query, (event, last), result_row)?;
            let successes = rows
                .iter()
                .flat_map(ResultRow::parts)
                .filter(|(_, stored)| stored.is_final() && stored.status == SlotStatus::Succeeded);
            let stored = successes.filter_map(|(series, _)| Some(series.until(last)?.last)).max();
            Ok(from_seconds(stored.max(on_record)))
        })
    }

    /// A row goes once its last slot, and its last change, are both that old.
    pub fn prune_results(&self, now: DateTime<Utc>) -> Result<()> {
        let delete = "DELETE FROM slot_results WHERE noted_at < ?1 AND last < ?1 / 1000";
        self.write(|db| {
            db.run(delete, [db.days_before(now, KEPT_DAYS)?]).and_then(|_| db.prune_occurrences(now))
        })
    }
}

impl Db<'_> {
    fn slot_facts(self, event: &EventId, range: &SlotRange) -> Sql<(SlotFacts, Vec<OpenRun>)> {
        let query = format!("{SELECT_TIMINGS}, id, abandoned_slot FROM events WHERE app = ? AND name = ?");
        let found = self.row(&query, (&event.app, &event.name), |row| {
            let facts = SlotFacts { timings: timings(row)?, abandoned: row.get(4)?, ..SlotFacts::default() };
            Ok((row.get::<_, EventRow>(3)?, facts))
        })?;
        let Some((event, mut facts)) = found else { return Ok(Default::default()) };
        let (start, end) = (*range.start(), *range.end());
        let from = self.row_at(event, start)?.map_or(start, |row| row.first);
        let query = format!("{SELECT_RESULTS} AND first BETWEEN ?2 AND ?3 ORDER BY first");
        facts.results = self.rows(&query, (event, from, end), result_row)?;
        let from = self.series_at(event, false, start)?.map_or(start, |series| series.first);
        facts.claims = self.series_between(event, from, end)?;
        let mut open =
            self.rows(&format!("{SELECT_OPEN} WHERE o.event = ? AND NOT shared"), [event], open_run)?;
        open.retain(|run| run.phase != Phase::Orphaned && run.attempt.kind.gives_result(run.attempt.trigger));
        Ok((facts, open))
    }

    /// The last row that starts at or before the slot.
    fn row_at(self, event: EventRow, slot: i64) -> Sql<Option<ResultRow>> {
        self.row(
            &format!("{SELECT_RESULTS} AND first <= ?2 ORDER BY first DESC LIMIT 1"),
            (event, slot),
            result_row,
        )
    }

    fn is_abandoned(self, event: EventRow, slot: i64) -> Sql<bool> {
        Ok(self
            .value::<bool>("SELECT 1 FROM events WHERE id = ? AND abandoned_slot = ?", (event, slot))?
            .is_some())
    }

    /// As [`SlotFacts::stored_status`].
    pub(super) fn stored_status(self, event: EventRow, slot: i64) -> Sql<Option<StoredStatus>> {
        let abandoned = self.is_abandoned(event, slot)?.then_some(StoredStatus::first(SlotStatus::Missed));
        Ok(self.row_at(event, slot)?.and_then(|row| row.status_of(slot)).or(abandoned))
    }

    /// For the end of a run's last attempt.
    pub(super) fn note_result(self, event: EventRow, record: &Record) -> Sql<()> {
        let Some((slot, status)) = SlotStatus::of(record) else { return Ok(()) };
        // Any release's `catch_up` may yet serve it.
        if status == SlotStatus::Missed && self.is_abandoned(event, slot.timestamp())? {
            return Ok(());
        }
        self.change_status(event, slot.timestamp(), |stored| Some(StoredStatus::after_end(stored, status)))
    }

    /// `change` gives `None` to leave it as it is.
    pub(super) fn change_status(
        self,
        event: EventRow,
        slot: i64,
        change: impl FnOnce(Option<StoredStatus>) -> Option<StoredStatus>,
    ) -> Sql<()> {
        let old = self.row_at(event, slot)?;
        let stored = old.as_ref().filter(|row| slot <= row.last).and_then(|row| row.status_of(slot));
        let Some(status) = change(stored) else { return Ok(()) };
        let now = Utc::now().timestamp_millis();
        for ResultRow { first, last, text } in ResultRow::with(old.as_ref(), slot, status) {
            self.run("REPLACE INTO slot_results VALUES (?, ?, ?, ?, ?)", (event, first, last, now, &text))?;
        }
        Ok(())
    }
}
