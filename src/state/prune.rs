//! Forgetting old runs and their output.

use chrono::{DateTime, Utc};

use super::sql::{Db, Sql};
use super::{Result, State};
use crate::model::job::Retention;
use crate::model::name::EventId;
use crate::model::record::RunId;

/// Rows for each transaction, so that a large clean-up never holds up a tick.
const BATCH: i64 = 500;

impl State {
    /// Removes an event's oldest runs until `retention` is met. Its latest run, last success and
    /// last failure stay, and so does any run that is still open.
    pub fn prune(&self, event: &EventId, retention: Retention, now: DateTime<Utc>) -> Result<()> {
        let store = self.store();
        loop {
            let expired = store.read(|db| expired(db, event, retention, now))?;
            if expired.is_empty() {
                return Ok(());
            }
            // Logs first: a crash in between then leaves nothing that no record names.
            expired.iter().try_for_each(|run| self.remove_log(*run))?;
            store.write(|db| {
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
}

fn expired(db: Db, event: &EventId, retention: Retention, now: DateTime<Utc>) -> Sql<Vec<RunId>> {
    const REMOVABLE: &str = "FROM events e CROSS JOIN runs r ON r.event = e.id WHERE app = ?1 AND name = ?2
        AND seq NOT IN (coalesce(last_run, 0), coalesce(last_success, 0), coalesce(last_failure, 0))
        AND r.id NOT IN (SELECT id FROM open_runs) ORDER BY seq LIMIT ?3";
    let (app, name) = (&event.app, &event.name);
    let oldest_allowed = now.timestamp_millis() - i64::from(retention.days) * 86_400_000;
    let oldest = |limit: i64| {
        db.rows(
            &format!("SELECT r.id, finished_at < ?4 {REMOVABLE}"),
            (app, name, limit, oldest_allowed),
            |row| <(RunId, bool)>::try_from(row),
        )
    };
    let kept: i64 = db.value("SELECT kept FROM events WHERE app = ? AND name = ?", (app, name))?.unwrap_or(0);
    let surplus = (kept - i64::from(retention.runs)).clamp(0, BATCH);
    let mut runs = oldest(surplus + 1)?;
    if runs.last().is_some_and(|(_, too_old)| *too_old) {
        runs = oldest(BATCH)?;
    }
    let runs = runs.into_iter().zip(0..).filter(|((_, too_old), place)| *too_old || *place < surplus);
    Ok(runs.map(|((id, _), _)| id).collect())
}
