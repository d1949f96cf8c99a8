//! What has been alerted about the apps of one schedule. It is stored as JSON.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::alert_log::AlertLog;
use super::moment::Moment;
use super::name::Name;

/// The kinds of things that can be wrong with an app. Each kind is alerted once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    InvalidSchedule,
    EmptiedSchedule,
    NoTick,
    StateFull,
    StateBusy,
    StateUnusable,
    StateDamaged,
    Redis,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AppAlerts {
    /// Of copies in several places, the highest counts.
    pub revision: u64,
    pub apps: BTreeMap<Name, AppLog>,
}

impl AppAlerts {
    pub fn is_quiet(&self) -> bool {
        self.apps.values().all(|app| app.since.is_empty() && app.log.is_empty())
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AppLog {
    pub log: AlertLog,
    /// Since when each present fault has been seen.
    pub since: BTreeMap<Fault, Moment>,
    /// What the standing alert has told of.
    pub told: BTreeSet<Fault>,
    /// When each was last alerted, even if it has recovered since.
    pub last_alerted: BTreeMap<Fault, Moment>,
}
