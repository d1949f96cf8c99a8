//! Executors and their queues. Each call that returns runs gives those that it has ended.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cluster, LeaseToken, SharedRun, key};
use crate::model::name::Name;
use crate::model::record::{Record, RunId};
use crate::model::sharing::Node;
use crate::state::{Error, Result};
use crate::timing::Slot;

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
    pub twin: Twin,
}

/// Another process with this executor's name.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Twin {
    #[default]
    None,
    /// One of the two may be taking the other's place.
    Recent,
    Lasting,
}

/// An executor, in the form that `nodes --json` prints.
#[derive(Serialize)]
pub struct ExecutorInfo {
    pub app: Name,
    pub node: Name,
    pub live: bool,
    pub last_seen: DateTime<Utc>,
    pub labels: Vec<Name>,
    /// How many `runs` there are.
    pub running: usize,
    /// Those that it has been given and has not ended, oldest first.
    pub runs: Vec<AssignedRun>,
}

#[derive(Serialize)]
pub struct AssignedRun {
    pub id: RunId,
    pub event: Name,
    pub slot: Option<Slot>,
    /// `None` while it waits.
    pub started_at: Option<DateTime<Utc>>,
}

#[derive(Deserialize)]
struct StoredNode {
    node: Name,
    is_live: bool,
    #[serde(with = "chrono::serde::ts_milliseconds")]
    last_seen: DateTime<Utc>,
    #[serde(default)]
    labels: Vec<Name>,
    #[serde(default)]
    runs: Vec<SharedRun>,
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
    /// `twin_since` is when the heartbeats began to find a twin.
    pub fn heartbeat(&self, app: &Name, node: &Node, twin_since: Option<Instant>) -> Result<HeartbeatReply> {
        let twin_ms = twin_since.map(|since| since.elapsed().as_millis() as u64);
        let arguments = json!({ "node": node.name, "labels": node.labels, "instance": self.instance, "twin_ms": twin_ms });
        self.call(app, "heartbeat", arguments)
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

    /// By name. Those that have left within a day are among them.
    pub fn nodes(&self, app: &Name) -> Result<Vec<ExecutorInfo>> {
        let assigned = |run: SharedRun| {
            let Record { id, event, slot, started_at, .. } = run.record(app);
            AssignedRun { id, event, slot, started_at: run.outcome.map(|_| started_at) }
        };
        let info = |StoredNode { node, is_live, last_seen, labels, mut runs }| {
            runs.sort_by_key(|run| run.queued_at);
            let runs: Vec<_> = runs.into_iter().map(assigned).collect();
            ExecutorInfo {
                app: app.clone(),
                node,
                live: is_live,
                last_seen,
                labels,
                running: runs.len(),
                runs,
            }
        };
        let mut nodes: Vec<StoredNode> = self.call(app, "nodes", json!({}))?;
        nodes.sort_by(|one, other| one.node.cmp(&other.node));
        Ok(nodes.into_iter().map(info).collect())
    }

    /// Every app in this Redis, for a command that has no schedule.
    pub fn apps(&self) -> Result<Vec<Name>> {
        let keys = self.client()?.scan("sched:{*}:format").map_err(Error::Redis)?;
        let app = |key: &String| Name::parse(key.strip_prefix("sched:{")?.strip_suffix("}:format")?).ok();
        Ok(BTreeSet::from_iter(keys.iter().filter_map(app)).into_iter().collect())
    }
}
