//! Executors and their queues. Each call that returns runs gives those that it has ended.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Cluster, LeaseToken, SharedRun, key};
use crate::model::name::Name;
use crate::state::{Error, Result};

/// An entry of an executor's queue.
#[derive(Serialize)]
pub struct QueueEntry {
    pub id: String,
    pub run: String,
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
    /// Evicts silent executors, and closes or moves the runs whose lease has run out.
    pub fn sweep(&self, app: &Name) -> Result<Vec<SharedRun>> {
        self.call(app, "sweep", json!({}))
    }

    /// Joins, or stays joined, and sweeps.
    pub fn heartbeat(&self, app: &Name, node: &Name) -> Result<Vec<SharedRun>> {
        self.call(app, "heartbeat", json!({ "node": node, "instance": self.instance }))
    }

    pub fn leave(&self, app: &Name, node: &Name) -> Result<Vec<SharedRun>> {
        self.call(app, "leave", json!({ "node": node, "instance": self.instance }))
    }

    /// Waits for new entries or, without `wait`, gives those that were read before and never taken.
    pub fn read_queue(&self, app: &Name, node: &Name, wait: Option<Duration>) -> Result<Vec<QueueEntry>> {
        self.client()?.read_queue(&key(app, &format!("queue:{node}")), wait).map_err(Error::Redis)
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
        #[derive(Deserialize)]
        struct Page {
            cursor: String,
            #[serde(default)]
            keys: Vec<String>,
        }
        let (mut apps, mut cursor) = (std::collections::BTreeSet::new(), "0".to_owned());
        loop {
            let page: Page = self.call(&Name::default(), "apps", json!({ "cursor": cursor }))?;
            let app = |key: &String| Name::parse(key.strip_prefix("sched:{")?.strip_suffix("}:format")?).ok();
            apps.extend(page.keys.iter().filter_map(app));
            if page.cursor == "0" {
                return Ok(apps.into_iter().collect());
            }
            cursor = page.cursor;
        }
    }
}
