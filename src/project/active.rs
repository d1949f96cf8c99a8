//! The runs that are running or waiting now, here or on another host.

use std::collections::{BTreeSet, HashMap};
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
    pub id: RunId,
    pub event: EventId,
    pub has_started: bool,
    /// Only Redis has it.
    pub is_remote: bool,
    pub(super) is_shared: bool,
}

type RemoteRun = (Name, SharedRun);

/// A run of this host and, if it is shared, what Redis has of it.
type LocalRun = (OpenRun, Option<SharedRun>);

/// A run that is running or waiting to, with all that `ps` shows.
pub struct RunDetails {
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
}

impl RunDetails {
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
        }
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
    /// The runs of the schedule's apps or, without a schedule, all. The oldest comes first.
    pub fn run_details(&self) -> Result<Vec<RunDetails>> {
        let apps = &self.schedule.apps;
        self.details_among(self.shared_apps(), |run| apps.is_empty() || apps.contains(&run.event.app))
    }

    /// The same for one event.
    pub fn run_details_of(&self, event: &EventId) -> Result<Vec<RunDetails>> {
        let ids = self.schedule.ids_of(std::slice::from_ref(event));
        self.details_among(self.app_if_shared(event), |run| ids.contains(&run.event))
    }

    /// The same for the attempts and shards of the run that this one belongs to.
    pub fn run_details_of_attempts(&self, attempt: &Attempt) -> Result<Vec<RunDetails>> {
        let apps = Vec::from_iter(attempt.shared.then(|| attempt.event.app.clone()));
        self.details_among(apps, |run| run.first_id() == attempt.first_id())
    }

    fn details_among(
        &self,
        shared_apps: Vec<Name>,
        is_wanted: impl Fn(&Attempt) -> bool,
    ) -> Result<Vec<RunDetails>> {
        let (here, remote) = self.living_runs(shared_apps, is_wanted)?;
        let mut runs: Vec<_> = here.into_iter().map(|run| self.details_of(run)).collect::<Result<_>>()?;
        runs.extend(remote.into_iter().map(|(app, run)| RunDetails::of_remote(&app, run)));
        runs.sort_by_key(|run| (run.waits_for.is_some(), run.since, run.attempt.slot));
        Ok(runs)
    }

    fn details_of(&self, (run, shared): LocalRun) -> Result<RunDetails> {
        let OpenRun { mut attempt, phase, .. } = run;
        let record = self.state.store().record(attempt.id)?;
        let is_stopping = run.is_stopping || shared.as_ref().is_some_and(|shared| shared.stop.is_some());
        // Redis has the executor's name, and the shard.
        let (host, shard) = shared
            .map(|shared| shared.record(&attempt.event.app))
            .map(|record| (record.host, record.shard))
            .unzip();
        attempt.shard = shard.flatten();
        let usual = if attempt.number > 1 { Reason::RetryDelay } else { Reason::ItsTurn };
        Ok(RunDetails {
            since: record.as_ref().map_or(run.queued_at, |record| record.started_at),
            host: host.or(record.map(|record| record.host)).unwrap_or_else(|| host_name().to_owned()),
            pid: run.process.map(|process| process.pid),
            waits_for: (phase == Phase::Queued).then(|| run.waits_for.unwrap_or_else(|| usual.to_string())),
            is_lost: phase == Phase::Orphaned || !self.state.is_alive(run.owner),
            is_stopping,
            attempt,
        })
    }

    pub fn open_runs(&self) -> Result<Vec<ActiveRun>> {
        self.open_runs_among(self.shared_apps(), |_| true)
    }

    /// Redis is asked only if one of these events is shared.
    pub fn open_runs_of(&self, events: &[EventId]) -> Result<Vec<ActiveRun>> {
        let apps = BTreeSet::from_iter(events.iter().flat_map(|event| self.app_if_shared(event)));
        let ids = self.schedule.ids_of(events);
        self.open_runs_among(Vec::from_iter(apps), |run| ids.contains(&run.event))
    }

    pub(super) fn open_runs_among(
        &self,
        shared_apps: Vec<Name>,
        is_wanted: impl Fn(&Attempt) -> bool,
    ) -> Result<Vec<ActiveRun>> {
        let (here, remote) = self.living_runs(shared_apps, is_wanted)?;
        let here = here.into_iter().map(|(run, _)| (run.attempt, run.phase != Phase::Queued, false));
        let remote = remote.into_iter().map(|(app, run)| (run.attempt(&app), run.outcome.is_some(), true));
        let active = |(Attempt { id, event, shared, .. }, has_started, is_remote)| ActiveRun {
            id,
            event,
            has_started,
            is_remote,
            is_shared: shared,
        };
        Ok(here.chain(remote).map(active).collect())
    }

    /// Those of this host, and the others that Redis has of these apps.
    fn living_runs(
        &self,
        shared_apps: Vec<Name>,
        is_wanted: impl Fn(&Attempt) -> bool,
    ) -> Result<(Vec<LocalRun>, Vec<RemoteRun>)> {
        let (mut here, listed) = (self.state.query_store(|store| store.open_runs())?, Instant::now());
        here.retain(|run| {
            is_wanted(&run.attempt)
                && (self.state.is_alive(run.owner) || self.state.has_processes(run, listed))
        });
        let mut here: Vec<LocalRun> = here.into_iter().map(|run| (run, None)).collect();
        let indexes: HashMap<RunId, usize> =
            here.iter().enumerate().map(|(index, (run, _))| (run.attempt.id, index)).collect();
        let mut remote = Vec::new();
        for app in shared_apps {
            let shared = self.query_redis(|cluster| cluster.open_runs(&app)).unwrap_or_default();
            for run in shared.into_iter().filter(|run| is_wanted(&run.attempt(&app))) {
                match indexes.get(&run.id) {
                    Some(&index) => here[index].1 = Some(run),
                    None => remote.push((app.clone(), run)),
                }
            }
        }
        Ok((here, remote))
    }

    /// The attempt with this id, whether it is open or on record. Redis is not asked about a local one.
    pub fn attempt(&self, id: RunId) -> Result<Option<Attempt>> {
        let here = self.state.query_store(|store| store.open_run(id))?.map(|run| run.attempt);
        if here.as_ref().is_some_and(|attempt| !attempt.shared) {
            return Ok(here);
        }
        let recorded = || Ok(self.record(id)?.map(|record| record.attempt()));
        let Some(attempt) = recorded()? else {
            let waiting = self.details_among(self.apps_in_redis(), |run| run.id == id)?.pop();
            // It may have started and ended in between.
            return waiting
                .map(|run| run.attempt)
                .or(here)
                .map_or_else(recorded, |attempt| Ok(Some(attempt)));
        };
        Ok(Some(attempt))
    }

    pub fn open_run(&self, id: RunId) -> Result<Option<ActiveRun>> {
        let Some(attempt) = self.attempt(id)? else { return Ok(None) };
        Ok(self.open_attempts(&attempt)?.into_iter().find(|run| run.id == id))
    }

    /// The attempts and shards of the run that this one belongs to.
    pub fn open_attempts(&self, attempt: &Attempt) -> Result<Vec<ActiveRun>> {
        let apps = Vec::from_iter(attempt.shared.then(|| attempt.event.app.clone()));
        self.open_runs_among(apps, |run| run.first_id() == attempt.first_id())
    }
}
