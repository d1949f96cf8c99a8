//! The runs that are running or waiting now, here or on another host, and stopping them.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};

use super::Project;
use crate::cluster::SharedRun;
use crate::model::job::RunPolicy;
use crate::model::name::{EventId, Name};
use crate::model::reason::Reason;
use crate::model::record::{Attempt, RunId};
use crate::run::kill_run;
use crate::state::{OpenRun, Phase, Result};
use crate::sys::host_name;

/// How long another host may take to notice a request to stop, and to record the end.
const ROUND_TRIP: Duration = Duration::from_secs(5);

/// How long a supervisor here may take to notice that a run which waits is to stop.
const NOTICED_WITHIN: Duration = Duration::from_secs(2);

/// A run that is running or waiting to.
pub struct ActiveRun {
    pub id: RunId,
    pub event: EventId,
    pub has_started: bool,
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
        }
    }
}

impl Project {
    /// The runs of the schedule's apps or, without a schedule, all. The oldest comes first.
    pub fn run_details(&self) -> Result<Vec<RunDetails>> {
        let (here, remote) = self.living_runs(|_| true)?;
        let apps = &self.schedule.apps;
        let here =
            here.into_iter().filter(|(run, _)| apps.is_empty() || apps.contains(&run.attempt.event.app));
        let mut runs: Vec<_> = here.map(|run| self.details_of(run)).collect::<Result<_>>()?;
        runs.extend(remote.into_iter().map(|(app, run)| RunDetails::of_remote(&app, run)));
        runs.sort_by_key(|run| (run.waits_for.is_some(), run.since, run.attempt.slot));
        Ok(runs)
    }

    fn details_of(&self, (run, shared): LocalRun) -> Result<RunDetails> {
        let OpenRun { attempt, phase, .. } = run;
        let record = self.state.store().record(attempt.id)?;
        // Redis has the executor's name.
        let host = shared.map(|shared| shared.record(&attempt.event.app).host);
        let usual = if attempt.number > 1 { Reason::RetryDelay } else { Reason::ItsTurn };
        Ok(RunDetails {
            since: record.as_ref().map_or(run.queued_at, |record| record.started_at),
            host: host.or(record.map(|record| record.host)).unwrap_or_else(|| host_name().to_owned()),
            pid: run.process.map(|process| process.pid),
            waits_for: (phase == Phase::Queued).then(|| run.waits_for.unwrap_or_else(|| usual.to_string())),
            is_lost: phase == Phase::Orphaned || !self.state.is_alive(run.owner),
            attempt,
        })
    }

    pub fn open_runs(&self) -> Result<Vec<ActiveRun>> {
        self.open_runs_among(|_| true)
    }

    fn open_runs_among(&self, is_wanted: impl Fn(RunId) -> bool) -> Result<Vec<ActiveRun>> {
        let (here, remote) = self.living_runs(is_wanted)?;
        let here = here.into_iter().map(|(run, _)| (run.attempt, run.phase != Phase::Queued));
        let remote = remote.into_iter().map(|(app, run)| (run.attempt(&app), run.outcome.is_some()));
        let active = |(Attempt { id, event, .. }, has_started)| ActiveRun { id, event, has_started };
        Ok(here.chain(remote).map(active).collect())
    }

    /// Those of this host, and the others that Redis has.
    fn living_runs(&self, is_wanted: impl Fn(RunId) -> bool) -> Result<(Vec<LocalRun>, Vec<RemoteRun>)> {
        let (mut here, listed) = (self.state.query_store(|store| store.open_runs())?, Instant::now());
        here.retain(|run| {
            is_wanted(run.attempt.id)
                && (self.state.is_alive(run.owner) || self.state.has_processes(run, listed))
        });
        let mut here: Vec<LocalRun> = here.into_iter().map(|run| (run, None)).collect();
        let indexes: HashMap<RunId, usize> =
            here.iter().enumerate().map(|(index, (run, _))| (run.attempt.id, index)).collect();
        let mut remote = Vec::new();
        for app in self.shared_apps() {
            let shared = self.query_redis(|cluster| cluster.open_runs(&app)).unwrap_or_default();
            for run in shared.into_iter().filter(|run| is_wanted(run.id)) {
                match indexes.get(&run.id) {
                    Some(&index) => here[index].1 = Some(run),
                    None => remote.push((app.clone(), run)),
                }
            }
        }
        Ok((here, remote))
    }

    pub fn open_run(&self, id: RunId) -> Result<Option<ActiveRun>> {
        Ok(self.open_runs_among(|other| other == id)?.pop())
    }

    /// Stops these runs side by side, and waits for their ends. Returns those that have not ended.
    pub fn kill(&self, runs: &[ActiveRun], by: &'static str) -> Result<Vec<RunId>> {
        let reason = Reason::KilledBy(by);
        let mut deadline = Instant::now() + NOTICED_WITHIN;
        for ActiveRun { id, event, .. } in
            runs.iter().filter(|run| !self.app_if_shared(&run.event).is_empty())
        {
            self.query_redis(|cluster| cluster.stop(&event.app, *id, &reason));
            let kill_after = self
                .schedule
                .get(event)
                .map_or(RunPolicy::default().kill_after, |event| event.job.policy.kill_after);
            deadline = deadline.max(Instant::now() + kill_after + ROUND_TRIP);
        }
        let store = self.state.existing_store()?;
        if let Some(store) = store {
            runs.iter().try_for_each(|run| store.request_stop(run.id, &reason))?;
        }
        let (wanted, mut signalled) = (runs.iter().map(|run| run.id).collect::<HashSet<_>>(), HashSet::new());
        loop {
            let left = self.open_runs_among(|id| wanted.contains(&id))?;
            // One that was waiting may have started all the same.
            let started =
                left.iter().filter(|run| store.is_some() && run.has_started && signalled.insert(run.id));
            let started: Vec<RunId> = started.map(|run| run.id).collect();
            if !started.is_empty() {
                self.kill_side_by_side(&started, &reason)?;
            } else if left.is_empty() || Instant::now() >= deadline {
                return Ok(left.iter().map(|run| run.id).collect());
            } else {
                std::thread::sleep(Duration::from_millis(50));
            }
        }
    }

    /// Where no thread can be had, one after another.
    fn kill_side_by_side(&self, runs: &[RunId], reason: &Reason) -> Result<()> {
        std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for id in runs {
                let kill = || kill_run(&self.state, *id, reason);
                match std::thread::Builder::new().spawn_scoped(scope, kill) {
                    Ok(thread) => threads.push(thread),
                    Err(_) => kill()?,
                }
            }
            threads.into_iter().filter_map(|thread| thread.join().ok()).collect()
        })
    }
}
