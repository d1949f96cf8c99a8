//! Reading the run records.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use rusqlite::Row;
use serde::Deserialize;

use super::sql::{Db, EventRow, Sql, from_millis, from_seconds};
use super::{Phase, Result, State, Store};
use crate::model::name::{EventId, Name};
use crate::model::reason::Reason;
use crate::model::record::{Outcome, Record, RunId};
use crate::model::summary::{Summary, Waiting};

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub event: Option<EventId>,
    pub failed: bool,
    /// Only runs older than this one. If this store does not have it, its start time is used.
    pub before: Option<(RunId, DateTime<Utc>)>,
    pub limit: u32,
}

/// Sums of an event's ended runs, which pruning leaves alone.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub outcomes: Vec<Total>,
    pub cpu_ms: i64,
    #[serde(with = "chrono::serde::ts_milliseconds_option")]
    pub last_success: Option<DateTime<Utc>>,
}

#[derive(Deserialize)]
pub struct Total {
    pub outcome: Outcome,
    pub runs: i64,
    pub duration_ms: i64,
}

const SELECT: &str =
    "SELECT r.id, app, name, slot, trigger, attempt, host, pid, started_at, finished_at, duration_ms,
    outcome, exit_code, signal, reason, shared, r.cpu_ms, peak_memory_bytes FROM runs r CROSS JOIN events e ON e.id = r.event";

fn record(row: &Row) -> Sql<Record> {
    Ok(Record {
        id: row.get(0)?,
        app: row.get(1)?,
        event: row.get(2)?,
        slot: from_seconds(row.get(3)?),
        trigger: row.get(4)?,
        attempt: row.get(5)?,
        host: row.get(6)?,
        pid: row.get(7)?,
        started_at: from_millis(row.get(8)?).unwrap_or_default(),
        finished_at: from_millis(row.get(9)?),
        duration_ms: row.get(10)?,
        cpu_ms: row.get(16)?,
        peak_memory_bytes: row.get(17)?,
        outcome: row.get(11)?,
        exit_code: row.get(12)?,
        signal: row.get(13)?,
        reason: row.get(14)?,
        shard: None,
        shared: row.get(15)?,
    })
}

impl Db<'_> {
    fn longest_waiting(self, event: EventRow) -> Sql<Option<Waiting>> {
        let query = "SELECT queued_at, attempt > 1, waits_for FROM open_runs
                     WHERE event = ? AND phase = 'queued' ORDER BY queued_at LIMIT 1";
        self.row(query, [event], |row| {
            let is_retry: bool = row.get(1)?;
            let reason = if is_retry { Some(Reason::RetryDelay.to_string()) } else { row.get(2)? };
            Ok(Waiting { since: from_millis(row.get(0)?).unwrap_or_default(), reason })
        })
    }

    fn record_at(self, seq: Option<i64>) -> Sql<Option<Record>> {
        seq.map_or(Ok(None), |seq| self.row(&format!("{SELECT} WHERE seq = ?"), [seq], record))
    }
}

impl Store {
    pub fn record(&self, id: RunId) -> Result<Option<Record>> {
        self.read(|db| db.row(&format!("{SELECT} WHERE r.id = ?"), [id], record))
    }

    /// Newest first, and without the copies of these apps' shared runs.
    pub fn history(&self, filter: &Filter, known_elsewhere: &[Name]) -> Result<Vec<Record>> {
        self.read(|db| {
            let event = match &filter.event {
                Some(event) => Some(db.find_event(event)?.unwrap_or(-1)),
                None => None,
            };
            let before = match filter.before {
                Some((id, start)) => {
                    let place = "SELECT coalesce((SELECT seq FROM runs WHERE id = ?),
                        (SELECT seq + 1 FROM runs WHERE started_at < ? ORDER BY seq DESC LIMIT 1))";
                    db.value(place, (id, start.timestamp_millis()))?.unwrap_or(0)
                }
                None => i64::MAX,
            };
            let of_event = if event.is_some() { "r.event = ?1" } else { "?1 IS NULL" };
            let failed = if filter.failed {
                "AND outcome IN ('failed', 'timed_out', 'interrupted', 'lost')"
            } else {
                ""
            };
            let query = format!(
                "{SELECT} WHERE {of_event} AND seq < ?2 {failed}
                 AND NOT (shared AND app IN (SELECT value FROM json_each(?4))) ORDER BY seq DESC LIMIT ?3"
            );
            db.rows(
                &query,
                (event, before, filter.limit, serde_json::json!(known_elsewhere).to_string()),
                record,
            )
        })
    }

    pub fn summary(&self, event: &EventId) -> Result<Summary> {
        self.read(|db| {
            let summary = db.row(
                "SELECT run_count, last_run, last_result, abandoned_slot, made_up_at, alerted, id,
                 EXISTS (SELECT 1 FROM open_runs WHERE event = e.id AND attempt > 1 AND phase != 'orphaned'),
                 (SELECT nullif(max(seq), coalesce(last_run, 0)) FROM runs WHERE event = e.id)
                 FROM events e WHERE app = ? AND name = ?",
                (&event.app, &event.name),
                |row| {
                    let (run, result) = (row.get(1)?, row.get(2)?);
                    let last_run = db.record_at(run)?;
                    Ok(Summary {
                        run_count: row.get(0)?,
                        last_result: if result == run { last_run.clone() } else { db.record_at(result)? },
                        last_run,
                        last_skip: db.record_at(row.get(8)?)?,
                        abandoned_slot: from_seconds(row.get(3)?),
                        made_up_at: from_millis(row.get(4)?),
                        alerted: row.get(5)?,
                        retrying: row.get(7)?,
                        waiting: db.longest_waiting(row.get(6)?)?,
                        survivors: None,
                    })
                },
            )?;
            Ok(summary.unwrap_or_default())
        })
    }

    pub fn totals(&self, event: &EventId) -> Result<Totals> {
        self.read(|db| {
            let event = db.find_event(event)?;
            let total =
                |row: &Row| Ok(Total { outcome: row.get(0)?, runs: row.get(1)?, duration_ms: row.get(2)? });
            let success = "SELECT finished_at FROM events e JOIN runs ON seq = last_success WHERE e.id = ?";
            Ok(Totals {
                outcomes: db.rows(
                    "SELECT outcome, runs, duration_ms FROM totals WHERE event = ?",
                    [event],
                    total,
                )?,
                cpu_ms: db.value("SELECT cpu_ms FROM events WHERE id = ?", [event])?.unwrap_or(0),
                last_success: from_millis(db.value(success, [event])?),
            })
        })
    }

    pub(super) fn set_alerted(&self, event: &EventId, alerted: bool) -> Result<()> {
        self.write(|db| {
            db.run("UPDATE events SET alerted = ?2 WHERE id = ?1", (db.event(event)?, alerted)).map(drop)
        })
    }
}

/// The runs whose supervisor has died, but which no tick has recorded as lost yet.
#[derive(Default)]
pub struct UnsupervisedRuns(HashSet<RunId>);

impl UnsupervisedRuns {
    /// Shows the record as it will be after the next tick.
    pub fn mark_if_lost(&self, record: &mut Record) {
        if record.outcome == Outcome::Running && self.0.contains(&record.id) {
            record.outcome = Outcome::Lost;
            record.reason = Some(Reason::SupervisorDied.to_string());
        }
    }
}

impl State {
    pub fn unsupervised(&self) -> Result<UnsupervisedRuns> {
        let Some(store) = self.existing_store()? else { return Ok(UnsupervisedRuns::default()) };
        let runs = store
            .open_runs()?
            .into_iter()
            .filter(|run| run.phase == Phase::Running && !self.is_alive(run.owner));
        Ok(UnsupervisedRuns(runs.map(|run| run.attempt.id).collect()))
    }
}
