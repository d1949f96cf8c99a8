//! What runs that wait for others ask of the state. cluster/lua/waiting.lua does the same.

use std::collections::HashSet;

use serde::Deserialize;

use super::history::{SELECT_RECORDS, record};
use super::sql::from_seconds;
use super::{Result, Store};
use crate::model::claim::TickMode;
use crate::model::name::{EventId, Name};
use crate::model::record::{Record, RunId};
use crate::timing::Slot;

#[derive(Default)]
pub struct SlotRuns {
    /// One of them is running or waiting to.
    pub is_open: bool,
    /// Newest first.
    pub records: Vec<Record>,
}

/// The events whose runs have ended since an earlier look.
#[derive(Default, Deserialize)]
pub struct Ends {
    pub last: i64,
    #[serde(default)]
    pub events: Vec<Name>,
}

impl Store {
    pub(super) fn latest_claim(&self, event: &EventId, mode: TickMode) -> Result<Option<Slot>> {
        let query = "SELECT last FROM claims WHERE event = ? AND rehearsal = ? ORDER BY first DESC LIMIT 1";
        self.read(|db| {
            let Some(event) = db.find_event(event)? else { return Ok(None) };
            let real: Option<i64> = db.value(query, (event, false))?;
            Ok(from_seconds(real.max(db.value(query, (event, mode != TickMode::Live))?)))
        })
    }

    pub(super) fn runs_of_slot(&self, event: &EventId, slot: Slot) -> Result<SlotRuns> {
        let open = "SELECT 1 FROM open_runs WHERE event = ? AND slot = ? AND phase != 'orphaned'";
        let ended = format!("{SELECT_RECORDS} WHERE r.event = ? AND slot = ? ORDER BY seq DESC");
        self.read(|db| {
            db.snapshot(|db| {
                let key = (db.find_event(event)?, slot.timestamp());
                Ok(SlotRuns {
                    is_open: db.value::<bool>(open, key)?.is_some(),
                    records: db.rows(&ended, key, record)?,
                })
            })
        })
    }

    pub(super) fn announce_end(&self, event: &EventId) -> Result<()> {
        let note = "REPLACE INTO ends SELECT coalesce(max(seq), 0) + 1, ? FROM ends";
        self.write(|db| db.run(note, [db.event(event)?]).map(drop))
    }

    pub(super) fn ends_after(&self, app: &Name, after: Option<i64>) -> Result<Ends> {
        let since = "SELECT name FROM ends CROSS JOIN events ON id = event WHERE seq > ? AND app = ?";
        self.read(|db| {
            let last = db.value("SELECT max(seq) FROM ends", [])?.unwrap_or(0);
            let Some(after) = after.filter(|after| *after != last) else {
                return Ok(Ends { last, events: Vec::new() });
            };
            Ok(Ends { last, events: db.rows(since, (after, app), |row| row.get(0))? })
        })
    }

    /// Those that have been told to stop before they started.
    pub fn stopped_waiting_runs(&self) -> Result<HashSet<RunId>> {
        let query = "SELECT id FROM open_runs WHERE stop_reason IS NOT NULL AND phase = 'queued'";
        self.read(|db| Ok(db.rows(query, [], |row| row.get(0))?.into_iter().collect()))
    }
}
