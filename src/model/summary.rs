//! What the state or Redis knows of one event: its last runs and its lock's holder.

use std::fmt;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::alert_log::AlertLog;
use super::name::Name;
use super::pause::Pause;
use super::reason::{Cause, Reason};
use super::record::{Attempt, Record, RunId};
use super::sharing::NoExecutor;
use crate::text::{brief, brief_so_far, listed_up_to};
use crate::timing::Slot;

/// What is known of one event.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// Attempts that were not skipped, pruned ones included.
    pub run_count: i64,
    /// The latest that was not skipped.
    pub last_run: Option<Record>,
    /// The latest that succeeded, failed, timed out or was lost.
    pub last_result: Option<Record>,
    /// When the last success ended.
    pub last_success: Option<DateTime<Utc>>,
    /// The time of the first tick that had the event.
    pub first_seen: Option<DateTime<Utc>>,
    /// Successful runs in a row or, below zero, failed ones. A run with retries counts once.
    pub streak: i64,
    /// The latest runs that were interrupted since the last success, newest first.
    pub interruptions: Vec<Record>,
    /// The latest skips since the last run, newest first.
    pub skips: Vec<Record>,
    /// Its latest slot, if that was claimed and never started.
    pub abandoned_slot: Option<Slot>,
    /// The start of its last manual or `then_run` run, which makes up for earlier slots.
    pub made_up_at: Option<DateTime<Utc>>,
    pub alerts: AlertLog,
    /// A further attempt is running or waiting to.
    pub retrying: bool,
    /// The run that has been waiting longest to start.
    pub waiting: Option<Waiting>,
    pub running: Option<Running>,
    pub survivors: Option<Survivors>,
    pub no_executor: Option<NoExecutor>,
}

impl Summary {
    /// The most interruptions, and the most skips, that it holds.
    pub const LATEST: u32 = 10;

    /// The name that ran last says how the event is doing.
    pub fn with_former(mut self, mut former: Self) -> Self {
        let is_registered = self.first_seen.is_some() || !self.alerts.is_empty();
        let alerts = std::mem::take(if is_registered { &mut self.alerts } else { &mut former.alerts });
        let started = |summary: &Self| summary.last_run.as_ref().map(|run| run.started_at);
        let abandoned_slot = self.abandoned_slot;
        let (newer, older) = if started(&former) > started(&self) { (former, self) } else { (self, former) };
        Self {
            alerts,
            abandoned_slot,
            run_count: newer.run_count.max(older.run_count),
            last_result: newer.last_result.or(older.last_result),
            last_success: newer.last_success.max(older.last_success),
            first_seen: newer.first_seen.into_iter().chain(older.first_seen).min(),
            made_up_at: newer.made_up_at.max(older.made_up_at),
            retrying: newer.retrying || older.retrying,
            waiting: newer.waiting.or(older.waiting),
            running: older.running.or(newer.running),
            survivors: newer.survivors.or(older.survivors),
            ..newer
        }
    }
}

/// What `list` and `status` ask about each event.
#[derive(Default)]
pub struct Overview {
    pub summary: Summary,
    pub holder: Option<Holder>,
    pub pause: Option<Pause>,
    /// Its last slot has been claimed. If that is not known, it takes a further query.
    pub is_known_served: bool,
}

/// The runs of an event that are alive.
#[derive(Clone, Debug, Deserialize)]
pub struct Running {
    pub oldest: RunId,
    #[serde(with = "chrono::serde::ts_milliseconds")]
    pub since: DateTime<Utc>,
    /// The oldest one's.
    #[serde(default, with = "chrono::serde::ts_seconds_option")]
    pub slot: Option<Slot>,
    /// `None` for this host.
    pub host: Option<String>,
    /// For how many slots they are.
    pub slots: u32,
    /// The longest run on record that ended by itself. It is looked up only from [`Running::PILE`] slots on.
    pub longest_ms: Option<u64>,
}

impl Running {
    /// Runs of this many slots may be piling up.
    pub const PILE: u32 = 10;
}

/// The processes of a stopped run that KILL has not ended.
#[derive(Clone, Debug, Deserialize)]
pub struct Survivors {
    pub run: RunId,
    /// `None` for this host.
    pub host: Option<String>,
    pub pids: Vec<i32>,
}

impl fmt::Display for Survivors {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let host = self.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
        write!(
            formatter,
            "run {} was told to stop, but {}{host} cannot be signalled or outlived KILL; the run, and any lock \
             that it holds, last until that has ended, so kill it as root",
            self.run,
            listed_up_to(10, self.pids.iter().map(|pid| format!("pid {pid}")))
        )
    }
}

#[derive(Clone, Debug)]
pub struct Waiting {
    pub since: DateTime<Utc>,
    /// `None` if it waits for the foreground events before it.
    pub reason: Option<String>,
}

impl Waiting {
    pub fn is_for_pool(&self) -> bool {
        self.reason.as_deref().is_some_and(|reason| Cause::of(reason) == Cause::Pool)
    }

    pub fn describe(&self, now: DateTime<Utc>) -> String {
        let reason = self.reason.clone().unwrap_or_else(|| Reason::ItsTurn.to_string());
        format!(
            "a run has been waiting for {}: {reason}",
            brief((now - self.since).to_std().unwrap_or_default())
        )
    }
}

/// Who has a lock, as its file says.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Holder {
    pub event: Option<Name>,
    pub run: Option<RunId>,
    /// `None` for a lock of this host.
    pub host: Option<String>,
    pub pid: Option<i32>,
    pub since: Option<DateTime<Utc>>,
}

impl Holder {
    pub fn new(attempt: &Attempt) -> Self {
        Self {
            event: Some(attempt.event.name.clone()),
            run: Some(attempt.id),
            host: None,
            pid: None,
            since: Some(Utc::now()),
        }
    }

    pub fn age(&self, now: DateTime<Utc>) -> Duration {
        self.since.and_then(|since| (now - since).to_std().ok()).unwrap_or_default()
    }

    /// "pid 4312 for 5m 2s"
    pub fn describe(&self, now: DateTime<Utc>) -> String {
        let who = self.pid.map_or_else(|| "a run".to_owned(), |pid| format!("pid {pid}"));
        let host = self.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
        format!("{who}{host} for {}", brief_so_far(self.age(now)))
    }
}
