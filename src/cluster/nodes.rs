//! Executors and their queues. Each call that returns runs gives those that it has ended.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cluster, LeaseToken, SharedRun, key};
use crate::model::name::Name;
use crate::state::{Error, Result};

const RECOVERY_LIMIT: Duration = Duration::from_secs(4);
const RECOVERY_INTERVAL: Duration = Duration::from_millis(100);

/// An entry of an executor's queue.
#[derive(Serialize, Deserialize)]
pub struct QueueEntry {
    pub id: String,
    pub run: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct HeartbeatReply {
    pub ended: Vec<SharedRun>,
    pub queued: Vec<QueueEntry>,
}

/// An executor, in the form that `nodes --json` prints.
#[derive(Serialize, Deserialize)]
pub struct ExecutorInfo {
    #[serde(default)]
    pub app: Name,
    pub node: Name,
    #[serde(deserialize_with = "chrono::serde::ts_milliseconds::deserialize")]
    pub last_seen: DateTime<Utc>,
    /// The runs that it has been given and has not ended.
    pub running: u64,
}

impl Cluster {
    /// For an operation that would take silent executors for gone. If Redis itself was away, it gives no answer
    /// until they have had a moment to come back.
    pub(super) fn call_after_recovery<T: DeserializeOwned>(
        &self,
        app: &Name,
        operation: &str,
        mut arguments: Value,
    ) -> Result<T> {
        let began = Instant::now();
        loop {
            arguments["may_wait"] = (began.elapsed() < RECOVERY_LIMIT).into();
            match self.call(app, operation, arguments.clone())? {
                Some(answer) => return Ok(answer),
                None => std::thread::sleep(RECOVERY_INTERVAL),
            }
        }
    }

    /// Evicts silent executors, and closes or moves the runs whose lease has run out.
    pub fn sweep(&self, app: &Name) -> Result<Vec<SharedRun>> {
        self.call_after_recovery(app, "sweep", json!({}))
    }

    /// Joins, or stays joined, and sweeps.
    pub fn heartbeat(&self, app: &Name, node: &Name) -> Result<HeartbeatReply> {
        self.call(app, "heartbeat", json!({ "node": node, "instance": self.instance }))
    }

    pub fn leave(&self, app: &Name, node: &Name) -> Result<Vec<SharedRun>> {
        self.call(app, "leave", json!({ "node": node, "instance": self.instance }))
    }

    /// Waits this long for an entry.
    pub fn read_queue(&self, app: &Name, node: &Name, wait: Duration) -> Result<Vec<QueueEntry>> {
        let queue = key(app, &format!("queue:{node}"));
        self.client()?.read_queue(&key(app, "format"), &queue, wait).map_err(Error::Redis)
    }

    /// The runs of these entries that are still this executor's, now with a lease.
    pub fn take(&self, app: &Name, node: &Name, entries: &[QueueEntry]) -> Result<Vec<SharedRun>> {
        self.call(app, "take", json!({ "node": node, "entries": entries, "token": LeaseToken::random() }))
    }

    pub fn nodes(&self, app: &Name) -> Result<Vec<ExecutorInfo>> {
        let nodes: Vec<ExecutorInfo> = self.call(app, "nodes", json!({}))?;
        Ok(nodes.into_iter().map(|node| ExecutorInfo { app: app.clone(), ..node }).collect())
    }

    /// Every app in this Redis, for a command that has no schedule.
    pub fn apps(&self) -> Result<Vec<Name>> {
        let keys = self.client()?.scan("sched:{*}:format").map_err(Error::Redis)?;
        let app = |key: &String| Name::parse(key.strip_prefix("sched:{")?.strip_suffix("}:format")?).ok();
        Ok(BTreeSet::from_iter(keys.iter().filter_map(app)).into_iter().collect())
    }
}
