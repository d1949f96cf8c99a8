//! `keep_output`. Only the logs of events that have it are counted.

use std::fs;

use super::prune::BATCH;
use super::sql::{Db, Sql};
use super::{Result, State, Store};
use crate::model::name::EventId;
use crate::model::record::RunId;
use crate::model::retention::OutputLimit;

impl State {
    /// Counts a finished log against the limit.
    pub fn count_output(&self, run: RunId, limit: OutputLimit) -> Result<()> {
        let bytes = self.log_length(run);
        if bytes == 0 { Ok(()) } else { self.store.write(|db| count(db, run, bytes, limit)) }
    }

    /// The same for the event's logs from before it had the limit, or from lost runs or the last release.
    pub fn count_earlier_output(&self, event: &EventId, limit: OutputLimit) -> Result<()> {
        let query = "SELECT r.id FROM events e CROSS JOIN runs r ON r.event = e.id WHERE app = ? AND name = ?
            AND outcome NOT IN ('running', 'skipped') AND (output_bytes IS NULL OR output_group != ?)";
        let runs: Vec<RunId> =
            self.store.read(|db| db.rows(query, (&event.app, &event.name, limit.group), |row| row.get(0)))?;
        for batch in runs.chunks(BATCH as usize) {
            let lengths: Vec<_> = batch.iter().map(|run| (*run, self.log_length(*run))).collect();
            self.store
                .write(|db| lengths.iter().try_for_each(|(run, bytes)| count(db, *run, *bytes, limit)))?;
        }
        Ok(())
    }

    /// Removes the oldest logs until the limit is met. Those that a hook or a mail still needs stay.
    pub fn limit_output(&self, limit: OutputLimit) -> Result<()> {
        loop {
            let surplus = self.store.read(|db| surplus(db, limit))?;
            if surplus.is_empty() {
                return Ok(());
            }
            surplus.iter().try_for_each(|run| self.remove_log(*run))?;
            let uncount = "UPDATE runs SET output_group = NULL WHERE id = ?";
            self.store.write(|db| surplus.iter().try_for_each(|run| db.run(uncount, [run]).map(drop)))?;
        }
    }

    fn log_length(&self, run: RunId) -> i64 {
        fs::metadata(self.log_path(run)).map_or(0, |log| log.len() as i64)
    }
}

impl Store {
    pub fn was_output_removed(&self, run: RunId) -> Result<bool> {
        let query = "SELECT output_bytes > 0 AND output_group IS NULL FROM runs WHERE id = ?";
        self.read(|db| Ok(db.value(query, [run])?.unwrap_or(false)))
    }
}

fn count(db: Db, run: RunId, bytes: i64, limit: OutputLimit) -> Sql<()> {
    let group = (bytes > 0).then_some(limit.group);
    db.run("UPDATE runs SET output_bytes = ?, output_group = ? WHERE id = ?", (bytes, group, run)).map(drop)
}

fn surplus(db: Db, limit: OutputLimit) -> Sql<Vec<RunId>> {
    let total: Option<i64> =
        db.value("SELECT bytes FROM output_totals WHERE output_group = ?", [limit.group])?;
    let (mut excess, mut runs) = (total.unwrap_or(0).saturating_sub_unsigned(limit.bytes.0), Vec::new());
    let mut oldest = db.0.prepare_cached(
        "SELECT id, output_bytes FROM runs WHERE output_group = ? AND outcome != 'running'
         AND id NOT IN (SELECT id FROM concluding) ORDER BY seq LIMIT ?",
    )?;
    let mut rows = oldest.query((limit.group, BATCH))?;
    while excess > 0
        && let Some(row) = rows.next()?
    {
        runs.push(row.get(0)?);
        excess = excess.saturating_sub(row.get(1)?);
    }
    Ok(runs)
}
