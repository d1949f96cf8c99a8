//! A shared pool's places and queue.

use serde_json::json;

use super::{Cluster, LeaseReply, LeaseToken};
use crate::model::name::Name;
use crate::model::pool::{Pool, Rank};
use crate::model::record::{Attempt, RunId};
use crate::state::Result;

impl Cluster {
    /// If there is none for it, the run joins the queue.
    pub fn take_place(
        &self,
        attempt: &Attempt,
        token: LeaseToken,
        pool: &Pool,
        rank: Rank,
    ) -> Result<LeaseReply> {
        let arguments = json!({
            "id": attempt.id,
            "token": token,
            "pool": pool.name(),
            "limit": pool.limit,
            // Lua would round a number.
            "rank": rank.0.to_string(),
            "fills_gap": attempt.fills_gap(),
        });
        self.call(&pool.id.app, "take_place", arguments)
    }

    pub fn leave_pool(&self, Attempt { id, event, .. }: &Attempt, token: LeaseToken) -> Result<()> {
        self.call(&event.app, "leave_pool", json!({ "id": id, "token": token }))
    }

    /// Frees the places of these events' runs while their jobs go on, and says how many those were.
    pub fn release_places(&self, pool: &Pool, events: &[&Name], only: Option<RunId>) -> Result<u32> {
        self.call(
            &pool.id.app,
            "release_places",
            json!({ "pool": pool.name(), "events": events, "only": only }),
        )
    }
}
