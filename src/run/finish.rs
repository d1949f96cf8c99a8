//! `sched finish`: releasing a lock, and closing the runs under it whose supervisor has died.

use std::sync::Arc;

use super::recover::{close_unsupervised, outcome_of, unsupervised_runs};
use super::{Supervisor, finalize_swept};
use crate::model::event::Schedule;
use crate::model::job::Job;
use crate::model::name::{MutexId, Name};
use crate::model::record::{Record, RunId};
use crate::model::summary::Holder;
use crate::state::{Phase, Released, Result};

/// What `finish` found and did.
pub struct Finished {
    pub released: Released,
    /// The pools in which it freed a place.
    pub pools: Vec<Name>,
    pub closed: Vec<Record>,
}

/// Releases a lock and its events' places in pools, here and in Redis, and closes the runs under it whose
/// supervisor has died. With `only`, it touches no other run.
pub fn finish_lock(
    supervisor: &Arc<Supervisor>,
    mutex: &MutexId,
    code: Option<u8>,
    only: Option<RunId>,
    schedule: &Schedule,
) -> Result<Finished> {
    let mut released = supervisor.state.release_lock(mutex, only)?;
    let mut closed = Vec::new();
    let jobs = schedule.events.iter().map(|event| &event.job);
    let jobs: Vec<_> =
        jobs.filter(|job| job.mutex().map_or(job.id == mutex.0, |held| held == *mutex)).collect();
    let shared = jobs.iter().copied().find(|job| job.sharing.is_some());
    if shared.is_some() || (jobs.is_empty() && supervisor.cluster.options.url.is_some()) {
        let result = code.map(|code| (code, outcome_of(code, shared)));
        let (in_redis, ended) = supervisor.cluster.release_lock(mutex, only, result)?;
        if !matches!(in_redis, Released::WasFree) {
            released = in_redis;
        }
        closed.extend(ended.iter().map(|run| run.record(&mutex.0.app)));
        finalize_swept(supervisor, schedule, &mutex.0.app, ended);
    }
    let pools = release_places(supervisor, &jobs, only)?;
    for run in unsupervised_runs(&supervisor.state)? {
        let named = run.mutex.as_ref().map_or(run.attempt.event == mutex.0, |held| held == mutex);
        if named && run.phase == Phase::Running && only.is_none_or(|only| only == run.attempt.id) {
            closed.extend(close_unsupervised(supervisor, &run, schedule, code)?);
        }
    }
    Ok(Finished { released, pools, closed })
}

/// Gives the pools in which it freed any.
fn release_places(supervisor: &Supervisor, jobs: &[&Arc<Job>], only: Option<RunId>) -> Result<Vec<Name>> {
    let mut pools = Vec::new();
    for (job, pool) in jobs.iter().filter_map(|job| Some((job, job.pool.as_ref()?))) {
        let is_wanted = |holder: &Holder| {
            holder.event.as_ref().is_some_and(|name| job.is_named(name))
                && only.is_none_or(|only| holder.run == Some(only))
        };
        let count = match job.sharing {
            Some(_) => supervisor.cluster.release_places(pool, &[&job.id.name, job.common_name()], only)?,
            None => supervisor.state.release_places(pool, is_wanted)?,
        };
        pools.extend((count > 0).then(|| pool.name().clone()));
    }
    Ok(pools)
}
