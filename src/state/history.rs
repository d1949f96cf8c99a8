//! Reading the run records.

use chrono::{DateTime, SubsecRound, Utc};
use rusqlite::Row;
use serde::Deserialize;

use super::sql::{Sql, from_millis, from_seconds};
use super::{Result, Store, UnsupervisedRuns};
use crate::model::name::{EventId, Name};
use crate::model::record::{Outcome, Record, RunId};
use crate::model::run_kind::RunKind;
use crate::model::slot_facts::SlotRange;

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub event: Option<EventId>,
    pub failed: bool,
    /// Only runs older than this one. If this store does not have it, its start time is used.
    pub before: Option<(RunId, DateTime<Utc>)>,
    pub limit: u32,
    /// The first and the last second in which a run may have started.
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
    /// Empty for any.
    pub outcomes: Vec<Outcome>,
    pub host: Option<String>,
    /// Only the runs for these slots.
    pub slots: Option<SlotRange>,
}

impl Filter {
    /// Whether it has more conditions than an index answers.
    pub fn is_narrowed(&self) -> bool {
        self.since.or(self.until).is_some()
            || !self.outcomes.is_empty()
            || self.host.is_some()
            || self.slots.is_some()
    }

    /// By those further conditions.
    pub fn accepts(&self, record: &Record) -> bool {
        let started = record.started_at.trunc_subsecs(0);
        self.since.is_none_or(|since| started >= since)
            && self.until.is_none_or(|until| started <= until)
            && (self.outcomes.is_empty() || self.outcomes.contains(&record.outcome))
            && self.host.as_ref().is_none_or(|host| host.eq_ignore_ascii_case(&record.host))
            && self
                .slots
                .as_ref()
                .is_none_or(|slots| record.slot.is_some_and(|slot| slots.contains(&slot.timestamp())))
    }
}

/// Sums of an event's ended runs, which pruning leaves alone.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub outcomes: Vec<Total>,
    pub cpu_ms: i64,
}

#[derive(Deserialize)]
pub struct Total {
    pub outcome: Outcome,
    pub runs: i64,
    pub duration_ms: i64,
}

pub(super) const SELECT_RECORDS: &str =
    "SELECT r.id, app, name, slot, trigger, attempt, host, pid, started_at, finished_at, duration_ms,
    outcome, exit_code, signal, reason, shared, r.cpu_ms, peak_memory_bytes, params, kind, first_id, requested_by
    FROM runs r CROSS JOIN events e ON e.id = r.event";

pub(super) fn record(row: &Row) -> Sql<Record> {
    let kind: RunKind = row.get(19)?;
    Ok(Record {
        id: row.get(0)?,
        app: row.get(1)?,
        event: row.get(2)?,
        slot: from_seconds(row.get(3)?),
        trigger: kind.trigger_from(row.get(4)?),
        kind,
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
        params: row.get(18)?,
        first_id: row.get(20)?,
        requested_by: row.get(21)?,
        shared: row.get(15)?,
    })
}

impl Store {
    pub fn record(&self, id: RunId) -> Result<Option<Record>> {
        self.read(|db| db.row(&format!("{SELECT_RECORDS} WHERE r.id = ?"), [id], record))
    }

    /// Newest first, and without the copies of these apps' shared runs.
    pub fn history(
        &self,
        filter: &Filter,
        known_elsewhere: &[Name],
        unsupervised: &UnsupervisedRuns,
    ) -> Result<Vec<Record>> {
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
            // `accepts` has these too, but SQLite passes over a row much faster.
            let starts = [
                filter.since.map_or(i64::MIN, |since| since.timestamp()),
                filter.until.map_or(i64::MAX, |until| until.timestamp()),
            ];
            let slots = filter.slots.clone().unwrap_or(i64::MIN..=i64::MAX);
            let query = format!(
                "{SELECT_RECORDS} WHERE {of_event} AND seq < ?2 {failed}
                 AND started_at / 1000 BETWEEN ?4 AND ?5 AND coalesce(slot, 0) BETWEEN ?6 AND ?7
                 AND NOT (shared AND app IN (SELECT value FROM json_each(?3))) ORDER BY seq DESC"
            );
            let mut statement = db.0.prepare_cached(&query)?;
            let values = (
                event,
                before,
                serde_json::json!(known_elsewhere).to_string(),
                starts[0],
                starts[1],
                slots.start(),
                slots.end(),
            );
            let records = statement.query_map(values, |row| {
                let mut record = record(row)?;
                unsupervised.mark_if_lost(&mut record);
                Ok(record)
            })?;
            let accepted =
                records.filter(|record| record.as_ref().map_or(true, |record| filter.accepts(record)));
            accepted.take(filter.limit as usize).collect()
        })
    }

    /// The attempts of one run, oldest first.
    pub fn attempts(&self, event: &EventId, first_id: RunId) -> Result<Vec<Record>> {
        let query = format!(
            "{SELECT_RECORDS} WHERE r.event = ?1 AND seq >= coalesce((SELECT seq FROM runs WHERE id = ?2), 0)
             AND ?2 IN (r.id, first_id) ORDER BY seq"
        );
        self.read(|db| db.rows(&query, (db.find_event(event)?, first_id), record))
    }

    /// In one query, since each scrape asks for every event's.
    pub fn totals(&self, event: &EventId) -> Result<Totals> {
        let query = "SELECT t.outcome, t.runs, t.duration_ms, coalesce(e.cpu_ms, 0)
            FROM events e LEFT JOIN totals t ON t.event = e.id WHERE app = ? AND name = ?";
        self.read(|db| {
            let mut totals = Totals::default();
            db.rows(query, (&event.app, &event.name), |row| {
                if let Some(outcome) = row.get(0)? {
                    totals.outcomes.push(Total { outcome, runs: row.get(1)?, duration_ms: row.get(2)? });
                }
                totals.cpu_ms = row.get(3)?;
                Ok(())
            })?;
            Ok(totals)
        })
    }
}
