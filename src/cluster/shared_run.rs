//! A run as Redis holds it. The script adds fields of its own.

use chrono::serde::{ts_milliseconds_option, ts_seconds_option};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::LeaseToken;
use crate::model::job::Job;
use crate::model::name::{EventId, Name};
use crate::model::params::Params;
use crate::model::record::{Attempt, Outcome, Record, RunId, Trigger};
use crate::model::retention::Retention;
use crate::model::run_kind::RunKind;
use crate::model::sharing::{Route, Shard};
use crate::model::summary::Holder;
use crate::timing::Slot;

/// It holds the event's name and none of its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SharedRun {
    pub id: RunId,
    pub event: Name,
    #[serde(default, with = "ts_seconds_option")]
    slot: Option<Slot>,
    trigger: Trigger,
    #[serde(default, skip_serializing_if = "RunKind::is_usual")]
    kind: RunKind,
    attempt: u32,
    pub route: Option<Route>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    labels: Vec<Name>,
    retries: u32,
    keep: Retention,
    shard: Option<Shard>,
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    params: Params,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_id: Option<RunId>,
    /// The same for a broadcast, which every release stores.
    #[serde(skip_serializing)]
    group: Option<RunId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    requested_by: Option<String>,
    /// Changes whenever the run passes to another supervisor.
    token: Option<LeaseToken>,
    /// The executor that it was queued for, or that has claimed it for itself.
    pub node: Option<Name>,
    host: Option<String>,
    pid: Option<i32>,
    #[serde(default, with = "ts_milliseconds_option")]
    started_at: Option<DateTime<Utc>>,
    #[serde(default, with = "ts_milliseconds_option")]
    finished_at: Option<DateTime<Utc>>,
    duration_ms: Option<i64>,
    cpu_ms: Option<i64>,
    peak_memory_bytes: Option<i64>,
    /// `None` until it starts.
    pub outcome: Option<Outcome>,
    exit_code: Option<i32>,
    signal: Option<i32>,
    reason: Option<String>,
    #[serde(default, with = "ts_milliseconds_option", skip_serializing)]
    pub queued_at: Option<DateTime<Utc>>,
    #[serde(skip_serializing)]
    pub waits_for: Option<String>,
    /// Why it has been told to stop.
    #[serde(skip_serializing)]
    pub stop: Option<String>,
    /// The attempt that follows it.
    pub retry: Option<RunId>,
    /// It was claimed and never started, so `catch_up` may serve its slot.
    #[serde(default)]
    pub abandoned: bool,
    /// With it the whole run, in all its shards, has succeeded.
    #[serde(default)]
    pub completes: bool,
}

impl SharedRun {
    pub(super) fn wanted(attempt: &Attempt, job: &Job, node: Option<&Name>, token: LeaseToken) -> Self {
        let record = Record::begin(attempt);
        Self {
            route: job.route(),
            labels: job.labels().to_vec(),
            node: node.filter(|_| job.route().is_none()).cloned(),
            host: Some(node.map_or_else(|| record.host.clone(), Name::to_string)),
            retries: job.policy.retries,
            started_at: None,
            outcome: None,
            ..Self::of(&record, job.retention, token)
        }
    }

    pub fn of(record: &Record, keep: Retention, token: LeaseToken) -> Self {
        Self {
            id: record.id,
            event: record.event.clone(),
            slot: record.slot,
            trigger: record.trigger.stored(),
            kind: record.kind,
            attempt: record.attempt,
            route: None,
            labels: Vec::new(),
            retries: 0,
            keep,
            shard: record.shard,
            params: record.params.clone(),
            first_id: record.first_id,
            group: None,
            requested_by: record.requested_by.clone(),
            token: Some(token),
            node: None,
            host: Some(record.host.clone()),
            pid: record.pid,
            started_at: Some(record.started_at),
            finished_at: record.finished_at,
            duration_ms: record.duration_ms,
            cpu_ms: record.cpu_ms,
            peak_memory_bytes: record.peak_memory_bytes,
            outcome: Some(record.outcome),
            exit_code: record.exit_code,
            signal: record.signal,
            reason: record.reason.clone(),
            queued_at: None,
            waits_for: None,
            stop: None,
            retry: None,
            abandoned: false,
            completes: false,
        }
    }

    /// `None` unless a supervisor has it and is yet to start it.
    pub fn token(&self) -> Option<LeaseToken> {
        self.token.filter(|_| self.outcome.is_none())
    }

    /// Whether it would run again on another executor if it were lost.
    pub fn may_reroute(&self) -> bool {
        self.route.is_some() && self.attempt <= self.retries
    }

    pub fn retention(&self) -> Retention {
        self.keep
    }

    pub fn attempt(&self, app: &Name) -> Attempt {
        let event = EventId { app: app.clone(), name: self.event.clone() };
        Attempt {
            id: self.id,
            number: self.attempt,
            shard: self.shard,
            params: self.params.clone(),
            first_id: self.group.or(self.first_id),
            requested_by: self.requested_by.clone(),
            shared: true,
            kind: self.kind,
            ..Attempt::new(event, self.slot, self.kind.trigger_from(self.trigger))
        }
    }

    pub fn record(&self, app: &Name) -> Record {
        Record {
            host: self.host.clone().or(self.node.as_ref().map(Name::to_string)).unwrap_or_default(),
            pid: self.pid,
            started_at: self.started_at.unwrap_or_default(),
            finished_at: self.finished_at,
            duration_ms: self.duration_ms,
            cpu_ms: self.cpu_ms,
            peak_memory_bytes: self.peak_memory_bytes,
            outcome: self.outcome.unwrap_or(Outcome::Running),
            exit_code: self.exit_code,
            signal: self.signal,
            reason: self.reason.clone(),
            ..Record::begin(&self.attempt(app))
        }
    }
}

#[derive(Deserialize)]
pub struct LeaseHolder {
    event: Name,
    run: RunId,
    host: Option<String>,
    pid: Option<i32>,
    #[serde(default, with = "ts_milliseconds_option")]
    since: Option<DateTime<Utc>>,
}

impl From<LeaseHolder> for Holder {
    fn from(LeaseHolder { event, run, host, pid, since }: LeaseHolder) -> Self {
        Self { event: Some(event), run: Some(run), host, pid, since }
    }
}
