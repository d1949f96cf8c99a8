//! What the supervisor of a shared run asks of Redis.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::commands::pauses_of;
use super::shared_run::LeaseHolder;
use super::{Cluster, SharedRun, read_answer};
use crate::model::job::{Job, LockMode, LockRequest};
use crate::model::name::Name;
use crate::model::pause::PauseScope;
use crate::model::reason::Reason;
use crate::model::record::{Attempt, Record, RunId};
use crate::state::{KeptOutput, Result};
use crate::timing::Slot;

/// Bytes that Redis keeps from each end of a run's output. The run's own host keeps more.
const OUTPUT_END: usize = 32 << 10;

/// Proves that a supervisor has the lease on a shared run, and on its retries.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LeaseToken(RunId);

impl LeaseToken {
    pub(super) fn random() -> Self {
        Self(RunId::random())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LeaseReply {
    Granted,
    /// Its start is recorded.
    Begun {
        #[serde(with = "chrono::serde::ts_seconds_option")]
        last_success: Option<Slot>,
        /// Until a replica has it, a failover would undo it.
        #[serde(skip)]
        is_replicated: bool,
    },
    /// Its lease ran out, so the run is no longer this supervisor's.
    Gone,
    Stopped(String),
    Paused(PauseScope),
    /// The lock is held, and this is the one run that may wait for it.
    Wait(LeaseHolder),
    Refused(LeaseHolder),
    /// It would wait, but another run does.
    AlreadyAwaited(LeaseHolder),
    /// It waits for a place in its pool.
    Queued,
    /// It would, but another run of its event does.
    OtherWaits,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct EndReply {
    /// With this result the whole run, in all its shards, has succeeded.
    pub completes: bool,
    pub retry: Option<RunId>,
    /// A retry for which there was no executor.
    pub ended: Vec<SharedRun>,
}

/// What a supervisor tells Redis of a run each time that it renews the lease.
#[derive(Serialize)]
pub struct Renewal {
    pub id: RunId,
    pub token: LeaseToken,
    pub pid: Option<i32>,
    /// The pids that have outlived KILL, if any have.
    pub survivors: Option<Vec<i32>>,
}

impl Cluster {
    pub fn lock(
        &self,
        Attempt { id, event, .. }: &Attempt,
        token: LeaseToken,
        LockRequest { mutex, on_overlap, mode }: &LockRequest,
    ) -> Result<LeaseReply> {
        let arguments = json!({
            "id": id,
            "token": token,
            "mutex": mutex.0.name,
            "on_overlap": on_overlap,
            "only_look": *mode == LockMode::Look,
            "wait_reason": Reason::LockBusy(mutex.0.name.clone()).to_string(),
            "replace_reason": Reason::ReplacedBy(*id).to_string(),
            "replace_other_reason": Reason::ReplacedByOtherEvent(*id, event.name.clone()).to_string(),
        });
        self.call(&mutex.0.app, "lock", arguments)
    }

    /// Records the start. The job may start only if it has `Begun`. A replica that has the start also has
    /// the claim and the lock.
    pub fn begin(&self, record: &Record, token: LeaseToken, job: &Job) -> Result<LeaseReply> {
        let arguments = json!({
            "id": record.id,
            "token": token,
            "started_at": record.started_at.timestamp_millis(),
            "pauses": pauses_of(job),
            "names": Vec::from_iter(job.names().map(|event| event.name)),
            "before": record.slot.unwrap_or(record.started_at).timestamp(),
        });
        let (answer, is_replicated) =
            self.send(&record.app, "begin", arguments, |client, call| client.call_and_replicate(call))?;
        Ok(match read_answer(&record.app, &answer)? {
            LeaseReply::Begun { last_success, .. } => LeaseReply::Begun { last_success, is_replicated },
            reply => reply,
        })
    }

    pub fn renew(&self, app: &Name, runs: &[Renewal]) -> Result<Vec<LeaseReply>> {
        self.call(app, "renew", json!({ "runs": runs }))
    }

    pub fn save_output(&self, app: &Name, id: RunId, token: LeaseToken, output: KeptOutput) -> Result<()> {
        self.call_with(
            app,
            "save_output",
            json!({ "id": id, "token": token }),
            &output.abridged(OUTPUT_END).pack(),
        )
    }

    /// Records the end, which frees the lock unless `retry` takes it over.
    pub fn record_end(
        &self,
        app: &Name,
        result: &SharedRun,
        retry: Option<&Attempt>,
        output: KeptOutput,
    ) -> Result<EndReply> {
        let arguments = json!({ "run": result, "retry": retry.map(|retry| retry.id) });
        self.call_with(app, "record_end", arguments, &output.abridged(OUTPUT_END).pack())
    }

    /// Passes a run that was just taken to an executor with these labels. Returns it if there is none.
    pub fn reroute(&self, attempt: &Attempt, token: LeaseToken, labels: &[Name]) -> Result<Vec<SharedRun>> {
        self.call(
            &attempt.event.app,
            "give_back",
            json!({ "id": attempt.id, "token": token, "labels": labels }),
        )
    }

    /// Passes on a run that will not start here. Returns it if that ended it.
    pub fn give_back(&self, attempt: &Attempt, token: LeaseToken, reason: &Reason) -> Result<Vec<SharedRun>> {
        self.call(
            &attempt.event.app,
            "give_back",
            json!({ "id": attempt.id, "token": token, "reason": reason.to_string() }),
        )
    }
}
