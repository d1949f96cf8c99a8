//! Runs whose hooks, followers and notifications are under way, so that their loss is noticed too.

use super::{Owner, Result, Store};
use crate::model::name::EventId;
use crate::model::record::{Attempt, RunId};

impl Store {
    pub fn begin_finalizing(&self, attempt: &Attempt, owner: Owner) -> Result<()> {
        self.write(|db| {
            db.run("REPLACE INTO concluding VALUES (?, ?, ?)", (attempt.id, db.event(&attempt.event)?, owner))
                .map(drop)
        })
    }

    /// Of several callers only one gets `true`.
    pub fn end_finalizing(&self, id: RunId) -> Result<bool> {
        self.write(|db| db.run("DELETE FROM concluding WHERE id = ?", [id]))
    }

    pub fn finalizing_runs(&self) -> Result<Vec<(RunId, EventId, Owner)>> {
        let query = "SELECT c.id, app, name, owner FROM concluding c JOIN events e ON e.id = c.event";
        self.read(|db| {
            db.rows(query, [], |row| {
                Ok((row.get(0)?, EventId { app: row.get(1)?, name: row.get(2)? }, row.get(3)?))
            })
        })
    }
}
