//! This host's part in any run: claims, pauses and records in the state folder.

use std::io;
use std::time::Duration;

use super::{ClaimState, Coordinator, WantedRun};
use crate::model::claim::{ClaimKind, TickMode};
use crate::model::job::OnOverlap;
use crate::model::name::MutexId;
use crate::model::reason::Reason;
use crate::model::record::{Outcome, Record, Trigger};
use crate::model::summary::{Holder, Pause};
use crate::run::finalize::End;
use crate::run::gate::Decision;
use crate::run::{Cancel, NotStarted, Report, Run, Supervisor};
use crate::state::{self, Error, ProcessInfo};
use crate::sys::procfs::ProcessId;

/// `None` for each run that is not to start. If claims cannot be written, the runs that take no
/// lock go ahead unrecorded, since one of them may be the job that frees the disk.
pub(super) fn claim_all(
    supervisor: &Supervisor,
    wanted: &[&WantedRun],
    mode: TickMode,
) -> Vec<Option<ClaimState>> {
    if wanted.is_empty() {
        return Vec::new();
    }
    let claims: Vec<_> = wanted.iter().map(|run| (&run.attempt, run.claim)).collect();
    let mut taken = vec![false; wanted.len()];
    let store = supervisor.state.store();
    let result = store.and_then(|store| store.claim(&claims, &mut taken, mode, supervisor.owner()?));
    // A newer release may be serving these slots.
    let is_newer = matches!(result, Err(Error::Newer { .. }));
    let recorded = supervisor.report_if_err(result).is_some();
    let state_of = |(run, taken): (&&WantedRun, bool)| {
        if taken || is_newer {
            None
        } else if recorded {
            Some(ClaimState::Recorded)
        } else if run.claim == ClaimKind::Boot || run.attempt.trigger == Trigger::CatchUp {
            // Without a record, these two would run again at every tick.
            None
        } else if run.job.lock.is_some() {
            supervisor.report(Report::Error(format!("{} did not run: its lock needs the state", run.job.id)));
            None
        } else {
            Some(ClaimState::Unrecorded)
        }
    };
    wanted.iter().zip(taken).map(state_of).collect()
}

/// Enters the run's current attempt in this host's state, without a claim.
pub(in crate::run) fn enqueue(run: &Run) -> state::Result<()> {
    run.supervisor.state.store()?.enqueue(&run.attempt, run.supervisor.owner()?)
}

/// No other host has a say, so there is no lock among hosts and no lease to keep.
pub(in crate::run) struct Local;

impl Coordinator for Local {
    fn stop_reason(&self, run: &Run) -> Option<Reason> {
        if !run.recorded {
            return None;
        }
        run.supervisor.state.store().ok()?.stop_reason(run.attempt.id).ok()?.map(Reason::StopRequested)
    }

    fn pause(&self, run: &Run) -> Option<Pause> {
        run.supervisor.state.pause_of(&run.job)
    }

    fn lock(&self, _: &Run, _: &MutexId, _: OnOverlap) -> Result<Decision, Cancel> {
        Ok(Decision::GO)
    }

    fn overrides_holder(&self, _: &Run, _: &Holder) -> state::Result<bool> {
        Ok(false)
    }

    fn record_start(&self, run: &Run, record: &Record) -> Result<(), NotStarted> {
        let Run { supervisor, job, recorded: true, .. } = run else { return Ok(()) };
        match supervisor.state.store().and_then(|store| store.begin(record, job.mutex().as_ref())) {
            Ok(true) => Ok(()),
            // Another process took this one for dead, and closed the run.
            Ok(false) => Err(Cancel::TakenOver.into()),
            Err(error) if job.lock.is_some() => Err(error.into()),
            Err(error) => {
                supervisor.state.mark_unreliable(supervisor.owner()?);
                supervisor.report_if_err::<()>(Err(error));
                Ok(())
            }
        }
    }

    fn process_starting(&self, _: &Run) -> io::Result<()> {
        Ok(())
    }

    fn process_started(&self, run: &Run, process: &ProcessInfo) {
        run.update_store(|store| store.record_process(run.attempt.id, process));
    }

    fn output_written(&self) {}

    fn grace_if_expired(&self, _: &Run) -> Option<Duration> {
        None
    }

    fn note_survivors(&self, _: &[ProcessId]) {}

    fn process_ended(&self, _: &Run) {}

    fn record_end(&self, run: &Run, end: &mut End) -> bool {
        let closed = run.update_store(|store| {
            let owner = run.supervisor.owner()?;
            store.close(&end.record, end.retry.as_ref().map(|retry| (retry, owner)))
        });
        if run.recorded && closed.is_none() {
            run.supervisor.keep_unwritten(end.record.clone());
        }
        closed.unwrap_or(false)
    }

    fn has_record(&self, run: &Run) -> bool {
        run.recorded
    }

    fn give_back(&self, run: &Run, reason: &Reason) -> bool {
        if run.attempt.number > 1 {
            return false;
        }
        let record = Record::begin(&run.attempt).ended(Outcome::Skipped, Some(reason));
        run.update_store(|store| store.abandon(&record));
        run.supervisor.report(Report::Error(format!("{} {}", run.job.id, record.summary())));
        true
    }
}
