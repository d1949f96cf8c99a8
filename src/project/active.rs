//! The runs that are running or waiting now, here or on another host.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::Project;
use crate::cluster::SharedRun;
use crate::model::name::{EventId, Name};
use crate::model::reason::Reason;
use crate::model::record::{Attempt, RunId};
use crate::state::{OpenRun, Phase, Result};
use crate::sys::host_name;

/// A run that is running or waiting to.
#[derive(Clone)]
pub struct ActiveRun {
    pub attempt: Attempt,
    pub host: String,
    pub pid: Option<i32>,
    /// When it started or, if it has not, began to wait.
    pub since: DateTime<Utc>,
    /// `None` once it has started.
    pub waits_for: Option<String>,
    /// Its supervisor has died, and its processes live.
    pub is_lost: bool,
    /// It has been told to stop.
    pub is_stopping: bool,
    /// Only Redis has it.
    pub is_remote: bool,
}

impl ActiveRun {
    fn of_remote(app: &Name, run: SharedRun) -> Self {
        let record = run.record(app);
        let waits_for =
            run.waits_for.unwrap_or_else(|| Reason::NotStartedBy(record.host.clone()).to_string());
        Self {
            attempt: record.attempt(),
            pid: record.pid,
            since: run.queued_at.filter(|_| run.outcome.is_none()).unwrap_or(record.started_at),
            waits_for: run.outcome.is_none().then_some(waits_for),
            host: record.host,
            is_lost: false,
            is_stopping: run.stop.is_some(),
            is_remote: true,
        }
    }

    pub fn has_started(&self) -> bool {
        self.waits_for.is_none()
    }

    pub fn state(&self) -> &'static str {
        match self {
            Self { is_lost: true, .. } => "lost",
            Self { waits_for: Some(_), .. } => "waiting",
            _ => "running",
        }
    }

    pub fn elapsed(&self, now: DateTime<Utc>) -> Duration {
        (now - self.since).to_std().unwrap_or_default()
    }

    /// As `ps --json` prints it.
    pub fn to_json(&self, now: DateTime<Utc>) -> Value {
        let attempt = &self.attempt;
        json!({
            "id": attempt.id,
            "app": attempt.event.app,
            "event": attempt.event.name,
            "slot": attempt.slot,
            "trigger": attempt.trigger,
            "attempt": attempt.number,
            "shard": attempt.shard,
            "params": attempt.params,
            "requested_by": attempt.requested_by,
            "state": self.state(),
            "since": self.since,
            "duration_ms": self.elapsed(now).as_millis() as u64,
            "host": self.host,
            "pid": self.pid,
            "waits_for": self.waits_for,
            "stopping": self.is_stopping,
        })
    }
}

impl Project {
    /// The runs of the schedule's apps or, without a schedule, all. Those that have started come first, and then the
    /// oldest.
    pub fn active_runs(&self) -> Result<Vec<ActiveRun>> {
        let apps = &self.schedule.apps;
        self.active_runs_among(self.shared_apps(), |run| apps.is_empty() || apps.contains(&run.event.app))
    }

    /// Redis is asked only if one of these events is shared.
    pub fn active_runs_of(&self, events: &[EventId]) -> Result<Vec<ActiveRun>> {
        let shared = events.iter().filter(|event| self.is_shared(event));
        let apps = BTreeSet::from_iter(shared.map(|event| event.app.clone()));
        let ids = self.schedule.ids_of(events);
        self.active_runs_among(apps, |run| ids.contains(&run.event))
    }

    /// The attempts and shards of the run that this one belongs to.
    pub fn active_attempts(&self, attempt: &Attempt) -> Result<Vec<ActiveRun>> {
        let app = attempt.shared.then(|| attempt.event.app.clone());
        self.active_runs_among(app, |run| run.first_id() == attempt.first_id())
    }

    pub fn active_run(&self, id: RunId) -> Result<Option<ActiveRun>> {
        let Some(attempt) = self.attempt(id)? else { return Ok(None) };
        Ok(self.active_attempts(&attempt)?.into_iter().find(|run| run.attempt.id == id))
    }

    /// Those of this host, and the others that Redis has of these apps.
    pub(super) fn active_runs_among(
        &self,
        shared_apps: impl IntoIterator<Item = Name>,
        is_wanted: impl Fn(&Attempt) -> bool,
    ) -> Result<Vec<ActiveRun>> {
        let (mut here, listed) = (self.state.query_store(|store| store.open_runs())?, Instant::now());
        here.retain(|run| {
            is_wanted(&run.attempt)
                && (self.state.is_alive(run.owner) || self.state.has_processes(run, listed))
        });
        let local_ids: HashSet<RunId> = here.iter().map(|run| run.attempt.id).collect();
        let (mut in_redis, mut remote) = (HashMap::new(), Vec::new());
        for app in shared_apps {
            let shared = self.query_redis(|cluster| cluster.open_runs(&app)).unwrap_or_default();
            for run in shared.into_iter().filter(|run| is_wanted(&run.attempt(&app))) {
                if local_ids.contains(&run.id) {
                    in_redis.insert(run.id, run);
                } else {
                    remote.push(ActiveRun::of_remote(&app, run));
                }
            }
        }
        let local = here.into_iter().map(|run| self.local_run(in_redis.get(&run.attempt.id), run));
        let mut runs = local.chain(remote.into_iter().map(Ok)).collect::<Result<Vec<_>>>()?;
        runs.sort_by_key(|run| (!run.has_started(), run.since, run.attempt.slot));
        Ok(runs)
    }

    /// `shared` is what Redis has of it.
    fn local_run(&self, shared: Option<&SharedRun>, run: OpenRun) -> Result<ActiveRun> {
        let OpenRun { mut attempt, phase, .. } = run;
        let record = self.state.store().record(attempt.id)?;
        // Redis has the executor's name, and the shard.
        let shared_record = shared.map(|shared| shared.record(&attempt.event.app));
        attempt.shard = shared_record.as_ref().and_then(|record| record.shard);
        let usual = if attempt.number > 1 { Reason::RetryDelay } else { Reason::ItsTurn };
        Ok(ActiveRun {
            since: record.as_ref().map_or(run.queued_at, |record| record.started_at),
            host: shared_record.or(record).map_or_else(|| host_name().to_owned(), |record| record.host),
            pid: run.process.map(|process| process.pid),
            waits_for: (phase == Phase::Queued).then(|| run.waits_for.unwrap_or_else(|| usual.to_string())),
            is_lost: phase == Phase::Orphaned || !self.state.is_alive(run.owner),
            is_stopping: run.is_stopping || shared.is_some_and(|shared| shared.stop.is_some()),
            is_remote: false,
            attempt,
        })
    }

    /// The attempt with this id, whether it is open or on record. Redis is not asked about a local one.
    pub fn attempt(&self, id: RunId) -> Result<Option<Attempt>> {
        let here = self.state.query_store(|store| store.open_run(id))?.map(|run| run.attempt);
        if here.as_ref().is_some_and(|attempt| !attempt.shared) {
            return Ok(here);
        } else if let Some(record) = self.record(id)? {
            return Ok(Some(record.attempt()));
        }
        let waiting = self.active_runs_among(self.apps_in_redis(), |run| run.id == id)?.pop();
        match waiting.map(|run| run.attempt).or(here) {
            // It may have started and ended since its record was looked for.
            None => Ok(self.record(id)?.map(|record| record.attempt())),
            found => Ok(found),
        }
    }
}
