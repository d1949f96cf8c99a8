//! What commands query and change in Redis, from any host.

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::json;

use super::shared_run::LeaseHolder;
use super::{Cluster, SharedRun};
use crate::model::job::Job;
use crate::model::name::{EventId, MutexId, Name};
use crate::model::pause::{Pause, PauseNote};
use crate::model::reason::Reason;
use crate::model::record::{Attempt, Outcome, Record, RunId};
use crate::state::{Filter, KeptOutput, Released, Result};

/// Records for each call, since Redis does nothing else while a script runs.
const PAGE: u32 = 1000;

/// The same when only some of them are wanted, which may be among the first.
const NARROWED_PAGE: u32 = 200;

/// The hashes that may hold a pause of this job, the one that counts most first.
pub(super) fn pauses_of(job: &Job) -> Vec<String> {
    let of_event = [&job.id.name].into_iter().chain(&job.renamed_from).map(|name| format!("event:{name}"));
    of_event.chain((!job.even_when_paused).then(|| "app".to_owned())).collect()
}

impl Cluster {
    pub fn record(&self, app: &Name, id: RunId) -> Result<Option<Record>> {
        Ok(self.call::<Option<SharedRun>>(app, "record", json!({ "id": id }))?.map(|run| run.record(app)))
    }

    /// Newest first.
    pub fn history(&self, app: &Name, filter: &Filter) -> Result<Vec<Record>> {
        let (mut records, mut before) = (Vec::new(), filter.before);
        loop {
            let lacking = filter.limit.saturating_sub(records.len() as u32);
            let limit = if filter.is_narrowed() { NARROWED_PAGE } else { PAGE.min(lacking) };
            let arguments = json!({
                "event": filter.event.as_ref().map(|event| &event.name),
                "failed": filter.failed,
                "before": before.map(|(id, start)| json!({ "id": id, "started_at": start.timestamp_millis() })),
                "limit": limit,
            });
            let page: Vec<SharedRun> = self.call(app, "history", arguments)?;
            let accepted = page.iter().map(|run| run.record(app)).filter(|record| filter.accepts(record));
            records.extend(accepted.take(lacking as usize));
            before = page.last().map(|last| (last.id, last.record(app).started_at));
            if page.len() < limit as usize || records.len() >= filter.limit as usize {
                return Ok(records);
            }
        }
    }

    /// The attempts and shards of the run that this one belongs to, oldest first.
    pub fn attempts(&self, attempt: &Attempt) -> Result<Vec<Record>> {
        let EventId { app, name } = &attempt.event;
        let arguments = json!({ "event": name, "id": attempt.id, "first_id": attempt.first_id() });
        let runs: Vec<SharedRun> = self.call(app, "attempts", arguments)?;
        Ok(runs.iter().map(|run| run.record(app)).collect())
    }

    pub fn app_pause(&self, app: &Name) -> Result<Option<Pause>> {
        self.call(app, "pause", json!({ "pauses": ["app"] }))
    }

    pub fn output(&self, app: &Name, id: RunId) -> Result<KeptOutput> {
        Ok(KeptOutput::unpack(&self.call_for_bytes(app, "output", json!({ "id": id }), &[])?)
            .unwrap_or_default())
    }

    /// The runs that are running or waiting to.
    pub fn open_runs(&self, app: &Name) -> Result<Vec<SharedRun>> {
        self.call(app, "open_runs", json!({}))
    }

    /// Its supervisor learns of it at its next renewal. A run that no executor has taken ends at once.
    pub fn stop(&self, app: &Name, id: RunId, reason: &Reason) -> Result<()> {
        self.call(app, "stop", json!({ "id": id, "reason": reason.to_string() }))
    }

    pub fn last_tick(&self, app: &Name) -> Result<Option<DateTime<Utc>>> {
        Ok(self.call::<Option<i64>>(app, "last_tick", json!({}))?.and_then(DateTime::from_timestamp_millis))
    }

    /// As [`crate::state::State::set_pause`].
    pub fn set_pause(&self, app: &Name, event: Option<&Name>, note: Option<&PauseNote>) -> Result<bool> {
        self.call(app, "set_pause", json!({ "event": event, "note": note }))
    }

    /// Frees a lock, and closes the runs under it whose lease has run out: as lost, or with a code
    /// and its outcome. With `only`, it touches no other run.
    pub fn release_lock(
        &self,
        mutex: &MutexId,
        only: Option<RunId>,
        result: Option<(u8, Outcome)>,
    ) -> Result<(Released, Vec<SharedRun>)> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct ReleaseReply {
            released: Option<LeaseHolder>,
            kept: bool,
            ended: Vec<SharedRun>,
        }
        let (code, outcome, reason) = result.map_or((None, Outcome::Lost, None), |(code, outcome)| {
            (Some(code), outcome, Some(Reason::ClosedByFinish(code).to_string()))
        });
        let arguments = json!({ "mutex": mutex.0.name, "only": only, "code": code, "outcome": outcome, "reason": reason });
        let ReleaseReply { released, kept, ended } = self.call(&mutex.0.app, "release_lock", arguments)?;
        let untouched = if kept { Released::Kept } else { Released::WasFree };
        Ok((released.map_or(untouched, |holder| Released::From(holder.into())), ended))
    }
}
