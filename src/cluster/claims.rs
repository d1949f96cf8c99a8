//! Claiming slots among hosts.

use std::time::Duration;

use chrono::{Datelike, TimeZone, Utc};
use serde::Deserialize;
use serde_json::json;

use super::commands::pauses_of;
use super::{Cluster, LeaseToken, SharedRun};
use crate::model::claim::{ClaimKind, TickMode};
use crate::model::job::Job;
use crate::model::name::{EventId, Name};
use crate::model::record::Attempt;
use crate::state::Result;
use crate::timing::{Slot, Zone};

pub struct ClaimRequest<'a> {
    pub attempt: &'a Attempt,
    pub job: &'a Job,
    pub claim: ClaimKind,
    pub mode: TickMode,
    /// How long it has waited for its turn on this host. Hosts' clocks may differ, so it is no instant.
    pub queued_for: Duration,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClaimResult {
    /// Another host has the slot.
    Served,
    /// The run, or its shards: leased to the caller, queued for an executor, or ended already.
    Won(Vec<SharedRun>),
    /// The event follows the host's zone, and the other hosts have this one.
    OtherZone(String),
}

/// What is known of an event's slots up to some time.
#[derive(Deserialize)]
pub(super) struct ClaimSummary {
    pub since: Option<i64>,
    pub abandoned: Option<i64>,
    pub latest: i64,
}

impl Cluster {
    /// `node` is the caller, if it is an executor.
    pub fn claim(
        &self,
        app: &Name,
        node: Option<&Name>,
        requests: &[ClaimRequest],
    ) -> Result<Vec<ClaimResult>> {
        let request = |ClaimRequest { attempt, job, claim, mode, queued_for }: &ClaimRequest| {
            let seen = if let ClaimKind::PastSlot(seen) = claim { Some(seen) } else { None };
            json!({
                "run": SharedRun::wanted(attempt, job, node, LeaseToken::random()),
                "mode": (*claim == ClaimKind::Slot).then_some(mode),
                "seen": seen.map(|seen| json!({
                    "stored": seen.stored.map(|stored| stored.to_string()),
                    "is_claimed": seen.is_claimed,
                    "reopened": seen.reopened.to_string(),
                })),
                "is_retry": *claim == ClaimKind::Retry,
                "queued_ms": queued_for.as_millis() as u64,
                "zone": host_zone(matches!(claim, ClaimKind::Slot | ClaimKind::PastSlot(_)).then_some(*job)),
                "pauses": pauses_of(job),
                "renamed_from": job.renamed_from,
            })
        };
        let requests: Vec<_> = requests.iter().map(request).collect();
        self.call_after_recovery(app, "claim", json!({ "requests": requests }))
    }

    pub(super) fn claim_summary(
        &self,
        id: &EventId,
        timing: &str,
        slot: Slot,
        mode: TickMode,
    ) -> Result<ClaimSummary> {
        let arguments = json!({ "event": id.name, "timing": timing, "slot": slot.timestamp(), "mode": mode });
        self.call(&id.app, "claim_summary", arguments)
    }
}

/// The host's offsets in January and July, if any of these jobs follows its zone. Names would not
/// do, since `UTC` and `Etc/UTC` agree.
pub fn host_zone<'a>(jobs: impl IntoIterator<Item = &'a Job>) -> Option<String> {
    jobs.into_iter().find(|job| job.sharing.is_some_and(|sharing| sharing.in_host_zone))?;
    let zone = Zone::host().ok()?;
    let offset = |month| {
        Some(*zone.local(Utc.with_ymd_and_hms(Utc::now().year(), month, 15, 0, 0, 0).single()?).offset())
    };
    Some(format!("{} in January and {} in July", offset(1)?, offset(7)?))
}
