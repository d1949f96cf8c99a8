//! The leases that spare most hosts the claims and the upkeep. lua/planners.lua grants them.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Cluster;
use crate::model::name::Name;
use crate::state::Result;

/// Lua's `unpack` takes some thousands of values.
const SETS_IN_A_CALL: usize = 1000;

/// The same on all hosts that have the same work to do.
#[derive(Clone, Serialize)]
pub struct WorkId(String);

impl From<u64> for WorkId {
    fn from(hash: u64) -> Self {
        Self(format!("{hash:016x}"))
    }
}

#[derive(Serialize)]
pub struct PlannerRequest<'a> {
    pub id: &'a WorkId,
    pub most_planners: usize,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlannerReply {
    Granted,
    /// Other hosts are claiming the slots.
    Taken,
    /// Each of them has been claimed.
    Done,
}

impl Cluster {
    pub fn lease_planner(&self, app: &Name, sets: &[PlannerRequest]) -> Result<Vec<PlannerReply>> {
        let ask = |sets| self.call::<Vec<_>>(app, "lease_planner", json!({ "sets": sets }));
        Ok(sets.chunks(SETS_IN_A_CALL).map(ask).collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn finish_planning(&self, app: &Name, id: &WorkId) -> Result<()> {
        self.call(app, "finish_planning", json!({ "id": id }))
    }

    /// Whether this host is one of the few that do this minute's upkeep.
    pub fn lease_upkeep(&self, app: &Name, id: &WorkId, host: &str) -> Result<bool> {
        self.call(app, "lease_upkeep", json!({ "id": id, "host": host }))
    }
}
