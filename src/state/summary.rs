//! Gathering what an event is judged by. `reads.summary` in cluster/lua/commands.lua does the same.

use rusqlite::Row;

use super::history::{SELECT_RECORDS, record};
use super::sql::{Db, EventRow, Sql, from_millis, from_seconds};
use super::{Result, Store};
use crate::model::alert_log::AlertLog;
use crate::model::name::EventId;
use crate::model::reason::Reason;
use crate::model::record::{Outcome, Record};
use crate::model::run_kind::RunKind;
use crate::model::summary::{Running, Summary, Waiting};

impl Store {
    pub fn summary(&self, event: &EventId) -> Result<Summary> {
        let query = "SELECT id, run_count, last_run, last_result, last_success, abandoned_slot, made_up_at,
            coalesce(first_seen, seen_since), coalesce(iif(streak_until = last_result, streak, 0), 0), alerted,
            (SELECT max(seq) FROM runs WHERE event = e.id),
            (SELECT max(iif(phase = 'orphaned', 1, attempt)) FROM open_runs WHERE event = e.id AND kind IS NOT ?3),
            alerts FROM events e WHERE app = ?1 AND name = ?2";
        self.read(|db| {
            Ok(db
                .row(query, (&event.app, &event.name, RunKind::Trial), |row| db.summary(row))?
                .unwrap_or_default())
        })
    }
}

impl Db<'_> {
    /// An event that is idle and well costs one further query.
    fn summary(self, row: &Row) -> Sql<Summary> {
        let event = row.get(0)?;
        let (run, result, success): (Option<i64>, _, _) = (row.get(2)?, row.get(3)?, row.get(4)?);
        let last_run = self.record_at(run)?;
        let record_at = |seq| if seq == run { Ok(last_run.clone()) } else { self.record_at(seq) };
        let open_attempt: Option<u32> = row.get(11)?;
        let mut summary = Summary {
            run_count: row.get(1)?,
            last_result: record_at(result)?,
            last_success: record_at(success)?.and_then(|record| record.finished_at),
            last_run,
            abandoned_slot: from_seconds(row.get(5)?),
            made_up_at: from_millis(row.get(6)?),
            first_seen: from_seconds(row.get(7)?),
            streak: row.get(8)?,
            alerts: AlertLog::stored(row.get_ref(12)?.as_str().ok(), row.get(9)?),
            retrying: open_attempt > Some(1),
            ..Summary::default()
        };
        if run != success {
            summary.interruptions = self.latest_after(event, success, Outcome::Interrupted)?;
        }
        if run != row.get(10)? {
            summary.skips = self.latest_after(event, run, Outcome::Skipped)?;
        }
        if open_attempt.is_some() {
            (summary.waiting, summary.running) = (self.longest_waiting(event)?, self.running(event)?);
        }
        Ok(summary)
    }

    fn record_at(self, seq: Option<i64>) -> Sql<Option<Record>> {
        seq.map_or(Ok(None), |seq| self.row(&format!("{SELECT_RECORDS} WHERE seq = ?"), [seq], record))
    }

    fn latest_after(self, event: EventRow, seq: Option<i64>, outcome: Outcome) -> Sql<Vec<Record>> {
        let query = format!(
            "{SELECT_RECORDS} WHERE r.event = ? AND seq > ? AND outcome = ? AND is_behind IS NULL ORDER BY seq DESC LIMIT ?"
        );
        self.rows(&query, (event, seq.unwrap_or(0), outcome, Summary::LATEST), record)
    }

    fn longest_waiting(self, event: EventRow) -> Sql<Option<Waiting>> {
        let query = "SELECT queued_at, attempt > 1, waits_for FROM open_runs
                     WHERE event = ? AND phase = 'queued' AND kind IS NOT ? ORDER BY queued_at LIMIT 1";
        self.row(query, (event, RunKind::Trial), |row| {
            let is_retry: bool = row.get(1)?;
            let reason = if is_retry { Some(Reason::RetryDelay.to_string()) } else { row.get(2)? };
            Ok(Waiting { since: from_millis(row.get(0)?).unwrap_or_default(), reason })
        })
    }

    /// Lost runs count too, for as long as their processes live.
    fn running(self, event: EventRow) -> Sql<Option<Running>> {
        // SQLite takes the plain columns from the row that has the minimum.
        let query = "SELECT r.id, min(started_at), r.slot, count(DISTINCT r.slot)
                     FROM open_runs o CROSS JOIN runs r ON r.id = o.id
                     WHERE o.event = ? AND phase IN ('running', 'orphaned') HAVING count(*) > 0";
        let longest =
            "SELECT max(duration_ms) FROM runs WHERE event = ? AND outcome IN ('succeeded', 'failed')";
        self.row(query, [event], |row| {
            let slots = row.get(3)?;
            let longest = if slots >= Running::PILE { self.value::<i64>(longest, [event])? } else { None };
            Ok(Running {
                oldest: row.get(0)?,
                since: from_millis(row.get(1)?).unwrap_or_default(),
                slot: from_seconds(row.get(2)?),
                host: None,
                slots,
                longest_ms: longest.map(i64::unsigned_abs),
            })
        })
    }
}
