//! What a supervisor knows of its own runs, so that the state gets it after all when the database
//! could not be written or has been replaced.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Mutex;

use super::{Run, Supervisor};
use crate::model::record::{Attempt, Record, RunId};
use crate::state::{ProcessInfo, Result, StartedRun};
use crate::sys::lock_unpoisoned;

/// Past this, the oldest unwritten end is dropped.
const UNWRITTEN_LIMIT: usize = 10_000;

/// Locked during each write, so that it never disagrees with the database about a step under way.
#[derive(Default)]
pub(super) struct OwnRuns(Mutex<Known>);

#[derive(Default)]
struct Known {
    running: HashMap<RunId, StartedRun>,
    unwritten: VecDeque<UnwrittenEnd>,
    /// The database may lack some of those that are running.
    lacks_starts: bool,
    /// It may have runs as open that have ended.
    has_stale_runs: bool,
}

struct UnwrittenEnd {
    record: Record,
    /// Without it, the run would be taken for lost, or its failure would not show in `status`.
    is_needed: bool,
}

/// For the runs that this process is about to supervise without the database.
pub(super) fn note_unrecorded(supervisor: &Supervisor, attempts: &[&Attempt]) {
    if !attempts.is_empty() {
        // What is wrong with the state has been reported.
        let _ = supervisor.owner().and_then(|owner| supervisor.state.enqueue_later(attempts, owner));
    }
}

impl OwnRuns {
    /// `false` if someone else has closed the run.
    pub fn begin(&self, run: &Run, record: &Record) -> Result<bool> {
        let (supervisor, mutex) = (&run.supervisor, run.job.mutex());
        let mut known = lock_unpoisoned(&self.0);
        let begun = match run.recorded {
            true => supervisor.owner().and_then(|owner| {
                supervisor.state.store().begin(&run.attempt, record, mutex.as_ref(), owner)
            }),
            false => Ok(true),
        };
        if !matches!(begun, Ok(false)) {
            known.lacks_starts |= begun.is_err() || !run.recorded;
            let started =
                StartedRun { attempt: run.attempt.clone(), record: record.clone(), mutex, process: None };
            known.running.insert(record.id, started);
        }
        begun
    }

    pub fn note_process(&self, run: &Run, process: &ProcessInfo) {
        let is_written = run.update_store(|store| store.record_process(run.attempt.id, process)).is_some();
        let mut known = lock_unpoisoned(&self.0);
        known.lacks_starts |= !is_written;
        if let Some(started) = known.running.get_mut(&run.attempt.id) {
            started.process = Some(process.clone());
        }
    }

    /// Says whether the state now has the end, and the retry.
    pub fn close(&self, run: &Run, record: &Record, retry: Option<&Attempt>) -> bool {
        let (supervisor, mut known) = (&run.supervisor, lock_unpoisoned(&self.0));
        known.running.remove(&record.id);
        let closed = run.update_store(|store| {
            let owner = supervisor.owner()?;
            store.close(record, retry.map(|retry| (retry, owner)))
        });
        if closed.is_none() {
            if known.unwritten.len() == UNWRITTEN_LIMIT {
                known.unwritten.pop_front();
            }
            let is_needed = run.recorded || record.outcome.is_failure();
            known.unwritten.push_back(UnwrittenEnd { record: record.clone(), is_needed });
        }
        closed.unwrap_or(false)
    }

    /// Writes what the database lacks. What fails is tried again at the next call.
    pub fn write_missing(&self, supervisor: &Supervisor, was_replaced: bool) -> Result<()> {
        let known = &mut *lock_unpoisoned(&self.0);
        known.lacks_starts |= was_replaced;
        known.has_stale_runs |= was_replaced;
        while let Some(end) = known.unwritten.front() {
            supervisor.state.store().close(&end.record, None)?;
            known.unwritten.pop_front();
        }
        if known.has_stale_runs {
            let running: HashSet<RunId> = known.running.keys().copied().collect();
            supervisor.state.store().discard_other_runs(supervisor.owner()?, &running)?;
        }
        known.has_stale_runs = false;
        if known.lacks_starts && !known.running.is_empty() {
            supervisor
                .state
                .store()
                .restore(supervisor.owner()?, &known.running.values().collect::<Vec<_>>())?;
        }
        known.lacks_starts = false;
        Ok(())
    }

    /// For a process that ends: leaves the unwritten ends for the next one to record.
    pub fn leave_unwritten(&self, supervisor: &Supervisor) -> Result<()> {
        let mut ends = std::mem::take(&mut lock_unpoisoned(&self.0).unwritten);
        if !ends.is_empty() && supervisor.state.is_full() {
            // The space that is left is for claims.
            ends.retain(|end| end.is_needed);
        }
        supervisor.state.record_later(ends.into_iter().map(|end| end.record))
    }
}
