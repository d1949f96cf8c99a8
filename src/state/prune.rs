//! Forgetting old runs and their output. cluster/lua/prune.lua has the same rules for Redis.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;

use chrono::{DateTime, Utc};

use super::clock::DAY_MS;
use super::sql::{Db, EventRow, Sql};
use super::{Result, State, Store};
use crate::model::name::{EventId, Name};
use crate::model::record::RunId;
use crate::model::retention::Retention;

/// Rows for each transaction, so that a large clean-up never holds up a tick.
pub(super) const BATCH: i64 = 500;

impl State {
    /// The daily clean-up. An event that is not `declared` may be in another schedule, so it keeps the
    /// retention that it last had. `apps` are in order.
    pub fn prune_apps(&self, apps: &[Name], declared: &HashMap<EventId, Retention>) -> Result<()> {
        self.store.search_daily(Utc::now())?;
        let mut limits = HashSet::new();
        for (event, last) in self
            .store
            .events_with_runs()?
            .into_iter()
            .filter(|(event, _)| apps.binary_search(&event.app).is_ok())
        {
            let Some(retention) = declared.get(&event).copied().or(last) else { continue };
            self.prune(&event, retention, Utc::now())?;
            if let Some(limit) = retention.output {
                self.count_earlier_output(&event, limit)?;
                // A limit that has since been raised or removed must not cost other events their output.
                limits.extend(declared.contains_key(&event).then_some(limit));
            }
        }
        limits.into_iter().try_for_each(|limit| self.limit_output(limit))?;
        self.store.prune_results(Utc::now())?;
        self.prune_stray_logs(Utc::now())
    }

    /// Removes an event's oldest runs until `retention` is met. Its latest run, last success and
    /// last failure stay, and so does any run that is still open.
    pub fn prune(&self, event: &EventId, retention: Retention, now: DateTime<Utc>) -> Result<()> {
        loop {
            let expired = self.store.read(|db| expired(db, event, retention, now))?;
            if expired.is_empty() {
                return Ok(());
            }
            // Logs first: a crash in between then leaves nothing that no record names.
            expired.iter().try_for_each(|run| self.remove_log(*run))?;
            self.store.write(|db| {
                for run in &expired {
                    if let Some(event) =
                        db.value::<i64>("DELETE FROM runs WHERE id = ? RETURNING event", [run])?
                    {
                        db.run("UPDATE events SET kept = kept - 1 WHERE id = ?", [event])?;
                    }
                }
                Ok(())
            })?;
        }
    }

    /// Removes the old logs whose records were lost, or never written. Only an incident leaves such logs.
    fn prune_stray_logs(&self, now: DateTime<Utc>) -> Result<()> {
        if !self.folder.has_had_incident() {
            return Ok(());
        }
        let oldest_allowed = self.store.read(|db| db.days_before(now, Retention::default().days))?;
        for entry in self.folder.logs() {
            if let Some(run) = entry.path().file_stem().and_then(|stem| stem.to_str()?.parse().ok())
                && entry.metadata().is_ok_and(|log| log.mtime().saturating_mul(1000) < oldest_allowed)
                && self.store.record(run)?.is_none()
            {
                self.remove_log(run)?;
            }
        }
        Ok(())
    }
}

impl Store {
    /// Each with the retention that was last registered for it. Those that no schedule has any more are included.
    pub fn events_with_runs(&self) -> Result<Vec<(EventId, Option<Retention>)>> {
        self.read(|db| {
            db.rows("SELECT app, name, retention FROM events WHERE kept > 0", [], |row| {
                let retention =
                    row.get::<_, Option<String>>(2)?.and_then(|text| serde_json::from_str(&text).ok());
                Ok((EventId { app: row.get(0)?, name: row.get(1)? }, retention))
            })
        })
    }
}

fn expired(db: Db, event: &EventId, retention: Retention, now: DateTime<Utc>) -> Sql<Vec<RunId>> {
    let query = "SELECT id, kept FROM events WHERE app = ? AND name = ?";
    let found = db.row(query, (&event.app, &event.name), |row| <(EventRow, i64)>::try_from(row))?;
    let Some((event, kept)) = found else { return Ok(Vec::new()) };
    let oldest = |condition: &str, ended_by: i64, limit: i64| {
        let query = format!(
            "SELECT r.id, finished_at FROM events e CROSS JOIN runs r ON r.event = e.id WHERE e.id = ?1 AND {condition}
             AND coalesce(finished_at, 0) <= ?3
             AND seq NOT IN (coalesce(last_run, 0), coalesce(last_success, 0), coalesce(last_failure, 0))
             AND r.id NOT IN (SELECT id FROM open_runs) ORDER BY seq LIMIT ?2"
        );
        match limit {
            ..=0 => Ok(Vec::new()),
            _ => db.rows(&query, (event, limit.min(BATCH), ended_by), |row| {
                <(RunId, Option<i64>)>::try_from(row)
            }),
        }
    };
    let mut runs = Vec::new();
    if kept > i64::from(retention.runs) {
        let skips = db
            .value("SELECT count(*) FROM runs WHERE event = ? AND outcome = 'skipped'", [event])?
            .unwrap_or(0);
        runs.extend(oldest("outcome != 'skipped'", i64::MAX, kept - skips - i64::from(retention.runs))?);
        runs.extend(oldest("outcome = 'skipped'", i64::MAX, skips - retention.skips_beside(kept - skips))?);
    }
    // A run that ended in the future, by a clock that was wrong, must not hide the old ones behind it.
    let in_the_past = |limit| oldest("TRUE", now.timestamp_millis(), limit);
    let ended_before =
        |instant: i64| move |(_, ended): &(RunId, Option<i64>)| ended.is_some_and(|ended| ended < instant);
    let first = in_the_past(1)?;
    // By the clock alone first, which needs no further query.
    if first.iter().any(ended_before(now.timestamp_millis() - i64::from(retention.days) * DAY_MS)) {
        let is_old = ended_before(db.days_before(now, retention.days)?);
        if first.iter().any(is_old) {
            runs.extend(in_the_past(BATCH)?.into_iter().filter(is_old));
        }
    }
    Ok(runs.into_iter().map(|(id, _)| id).collect())
}
