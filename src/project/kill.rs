//! Stopping runs, here or on another host.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

use super::{ActiveRun, Project};
use crate::model::job::RunPolicy;
use crate::model::reason::Reason;
use crate::model::record::RunId;
use crate::run::kill_run;
use crate::state::Result;

/// How long another host may take to notice a request to stop, and to record the end.
const ROUND_TRIP: Duration = Duration::from_secs(5);

/// How long a supervisor here may take to notice that a run which waits is to stop.
const NOTICED_WITHIN: Duration = Duration::from_secs(2);

impl Project {
    /// Tells these runs to stop, side by side, and waits for their ends. Returns those that may not have ended.
    pub fn kill(&self, runs: &[ActiveRun], by: &'static str) -> Result<Vec<RunId>> {
        self.request_stop(runs, by)?;
        self.complete_stop(runs, by)
    }

    /// The first half of [`Project::kill`], which does not wait.
    pub fn request_stop(&self, runs: &[ActiveRun], by: &'static str) -> Result<()> {
        let reason = Reason::KilledBy(by);
        let mut attempts = runs.iter().map(|run| &run.attempt);
        for attempt in attempts.clone().filter(|attempt| attempt.shared) {
            self.query_redis(|cluster| cluster.stop(&attempt.event.app, attempt.id, &reason));
        }
        self.state
            .query_store(|store| attempts.try_for_each(|attempt| store.request_stop(attempt.id, &reason)))
    }

    /// The second half. It sends the signals to the runs of this host.
    pub fn complete_stop(&self, runs: &[ActiveRun], by: &'static str) -> Result<Vec<RunId>> {
        let (reason, shared) = (Reason::KilledBy(by), runs.iter().filter(|run| run.attempt.shared));
        let time_limit = |run: &ActiveRun| {
            let event = self.schedule.get(&run.attempt.event);
            ROUND_TRIP + event.map_or(RunPolicy::default().kill_after, |event| event.job.policy.kill_after)
        };
        let deadline = Instant::now() + shared.clone().map(time_limit).max().unwrap_or(NOTICED_WITHIN);
        let apps = BTreeSet::from_iter(shared.map(|run| run.attempt.event.app.clone()));
        let store = self.state.existing_store()?;
        let wanted: HashSet<RunId> = runs.iter().map(|run| run.attempt.id).collect();
        let mut signalled = HashSet::new();
        loop {
            let left = self.active_runs_among(apps.clone(), |run| wanted.contains(&run.id))?;
            // One that was waiting may have started all the same.
            let started = left.iter().filter(|run| store.is_some() && run.has_started());
            let started =
                Vec::from_iter(started.map(|run| run.attempt.id).filter(|id| signalled.insert(*id)));
            if !started.is_empty() {
                self.kill_side_by_side(&started, &reason)?;
            } else if left.is_empty() || Instant::now() >= deadline {
                let unknown = runs.iter().filter(|run| run.is_remote && self.has_outage());
                return Ok(left.iter().chain(unknown).map(|run| run.attempt.id).collect());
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
