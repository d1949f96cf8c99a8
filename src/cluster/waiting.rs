//! What runs that wait for others ask of Redis.

use serde::Deserialize;
use serde_json::json;

use super::{Cluster, LeaseToken, SharedRun};
use crate::model::name::{EventId, Name};
use crate::model::reason::Reason;
use crate::model::record::Attempt;
use crate::state::{Result, SlotRuns};
use crate::timing::Slot;

impl Cluster {
    /// For `ps` and `status` on other hosts.
    pub fn note_wait(
        &self,
        Attempt { id, event, .. }: &Attempt,
        token: LeaseToken,
        reason: &Reason,
    ) -> Result<()> {
        self.call(&event.app, "note_wait", json!({ "id": id, "token": token, "reason": reason.to_string() }))
    }

    /// Tells their children that these slots are not missed, although they have not been claimed yet.
    pub fn note_queued(&self, app: &Name, slots: &[(EventId, Slot)]) -> Result<()> {
        let slots =
            slots.iter().map(|(event, slot)| json!({ "event": event.name, "slot": slot.timestamp() }));
        self.call(app, "note_queued", json!({ "slots": slots.collect::<Vec<_>>() }))
    }

    pub(super) fn read_runs_of_slot(&self, event: &EventId, slot: Slot) -> Result<SlotRuns> {
        #[derive(Deserialize)]
        struct Found {
            is_open: bool,
            #[serde(default)]
            runs: Vec<SharedRun>,
        }
        let Found { is_open, runs } =
            self.call(&event.app, "runs_of_slot", json!({ "event": event.name, "slot": slot.timestamp() }))?;
        Ok(SlotRuns { is_open, records: runs.iter().map(|run| run.record(&event.app)).collect() })
    }
}
