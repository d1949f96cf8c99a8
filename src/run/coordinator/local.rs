//! This host's part in any run: claims, pauses and records in the state folder.

use std::io;
use std::time::Duration;

use chrono::Utc;

use super::{ClaimState, Coordinator, WantedRun, local_pool};
use crate::model::claim::{ClaimKind, TickMode};
use crate::model::job::LockRequest;
use crate::model::pause::PauseScope;
use crate::model::reason::Reason;
use crate::model::record::{LastSuccess, Outcome, Record, Trigger};
use crate::model::summary::Holder;
use crate::run::finalize::End;
use crate::run::gate::{Decision, PlaceRequest};
use crate::run::{Cancel, NotStarted, Report, Run, Supervisor};
use crate::state::{self, Error, ProcessInfo};
use crate::sys::procfs::ProcessId;

/// `None` for each run that is not to start. If the database cannot be written, runs go ahead
/// unrecorded, since one of them may be the job that frees the disk. Those with a lock do so only if
/// the database is merely busy.
pub(super) fn claim_all(
    supervisor: &Supervisor,
    wanted: &[&WantedRun],
    mode: TickMode,
) -> Vec<Option<ClaimState>> {
    if wanted.is_empty() {
        return Vec::new();
    }
    let claims: Vec<_> = wanted.iter().map(|run| (&run.attempt, run.claim)).collect();
    let (store, mut taken) = (supervisor.state.store(), vec![false; wanted.len()]);
    let Err(error) = supervisor.owner().and_then(|owner| store.claim(&claims, &mut taken, mode, owner))
    else {
        for (run, _) in
            wanted.iter().zip(&taken).filter(|(run, taken)| **taken && run.attempt.trigger.is_asked_for())
        {
            supervisor.report(Report::served_already(&run.attempt));
        }
        return taken.into_iter().map(|taken| (!taken).then_some(ClaimState::Recorded)).collect();
    };
    let (is_newer, is_busy) = (matches!(error, Error::Newer { .. }), error.is_busy());
    supervisor.report_error(error);
    if is_newer {
        // That release may be serving these slots.
        return wanted.iter().map(|_| None).collect();
    }
    // These are tried again at the next tick, or by whoever asked for them.
    let can_wait = |run: &WantedRun| {
        matches!(run.claim, ClaimKind::Boot | ClaimKind::PastSlot(_))
            || run.attempt.trigger == Trigger::CatchUp
    };
    let slots = wanted.iter().zip(&mut taken);
    let slots = slots.filter(|(run, _)| {
        run.claim == ClaimKind::Slot && !can_wait(run) && (is_busy || !run.job.needs_state())
    });
    let mut slots: Vec<_> = slots.map(|(run, taken)| (&run.attempt, taken)).collect();
    let is_claimed = store.claim_unrecorded(&mut slots, mode).is_ok();
    let state_of = |(run, taken): (&&WantedRun, bool)| {
        if taken || can_wait(run) {
            None
        } else if run.job.needs_state() && !(is_busy && is_claimed) {
            let cause = if run.job.lock.is_some() {
                "its lock needs the state"
            } else {
                "it needs the state to wait for others"
            };
            supervisor.report(Report::Error(format!("{} did not run: {cause}", run.job.id)));
            None
        } else {
            Some(ClaimState::Unrecorded)
        }
    };
    wanted.iter().zip(taken).map(state_of).collect()
}

/// Enters the run's current attempt in this host's state, without a claim.
pub(in crate::run) fn enqueue(run: &Run) -> state::Result<()> {
    run.supervisor.state.store().enqueue(&run.attempt, run.supervisor.owner()?)
}

/// For a run of this host alone, which has no lock among hosts and no lease.
pub(in crate::run) struct Local;

impl Coordinator for Local {
    fn stop_reason(&self, run: &Run) -> Option<Reason> {
        let store = run.supervisor.state.store();
        store.is_open().then(|| store.stop_reason(run.attempt.id).ok()?.map(Reason::StopRequested))?
    }

    fn is_stopped_remotely(&self) -> bool {
        false
    }

    fn pause(&self, run: &Run) -> Option<PauseScope> {
        let (state, now) = (&run.supervisor.state, Utc::now());
        // A rehearsal of a slot after the pause's end is not held back.
        state.pause_of(&run.job, run.attempt.slot.unwrap_or(now)).map(|pause| pause.scope)
    }

    fn note_wait(&self, run: &Run, reason: &Reason) {
        run.update_store(|store| store.note_wait(run.attempt.id, reason));
    }

    fn lock(&self, _: &Run, _: &LockRequest) -> Result<Decision, Cancel> {
        Ok(Decision::GO)
    }

    fn overrides_holder(&self, _: &Run, _: &Holder) -> state::Result<bool> {
        Ok(false)
    }

    fn take_place(&self, run: &Run, request: &mut PlaceRequest) -> Result<Decision, Cancel> {
        Ok(local_pool::take_place(run, request).unwrap_or_else(Decision::from))
    }

    fn leave_pool(&self, run: &Run) -> Result<(), Cancel> {
        local_pool::leave_queue(run);
        Ok(())
    }

    fn record_start(&self, run: &Run, record: &Record) -> Result<LastSuccess, NotStarted> {
        store_start(run, record).map(|()| run.last_success())
    }

    fn process_starting(&self, _: &Run) -> io::Result<()> {
        Ok(())
    }

    fn process_started(&self, run: &Run, process: &ProcessInfo) {
        run.supervisor.own_runs.note_process(run, process);
    }

    fn output_written(&self) {}

    fn grace_if_expired(&self, _: &Run) -> Option<Duration> {
        None
    }

    fn note_survivors(&self, _: &[ProcessId]) {}

    fn process_ended(&self, _: &Run) {}

    fn record_end(&self, run: &Run, end: &mut End) -> bool {
        run.supervisor.own_runs.close(run, &end.record, end.retry.as_ref())
    }

    /// A shared run that Redis itself has ended comes here too, and has its record there.
    fn has_record(&self, run: &Run) -> bool {
        run.recorded || run.attempt.shared
    }

    fn give_back(&self, run: &Run, reason: &Reason) -> bool {
        if run.attempt.number > 1 {
            return false;
        }
        let record = Record::begin(&run.attempt).ended(Outcome::Skipped, Some(reason));
        if run.recorded {
            run.update_store(|store| store.abandon(&record));
        } else {
            run.supervisor.own_runs.close(run, &record, None);
        }
        run.supervisor.report(Report::Error(format!("{} {}", run.job.id, record.summary())));
        true
    }
}

pub(super) fn store_start(run: &Run, record: &Record) -> Result<(), NotStarted> {
    let Run { supervisor, job, .. } = run;
    let begun = supervisor.own_runs.begin(run, record);
    let is_own_slot = job.catches_up && record.kind.gives_result(record.trigger) && !record.shared;
    if let (Ok(true), Some(slot)) = (&begun, record.slot.filter(|_| is_own_slot)) {
        // This copy in the journal matters only if the database loses the start.
        let _ = supervisor.state.store().note_start(&job.id, slot);
    }
    match begun {
        Ok(true) => Ok(()),
        // Another process took this one for dead, and closed the run.
        Ok(false) => Err(Cancel::TakenOver.into()),
        Err(error) if job.excludes_others() && !error.is_busy() => Err(error.into()),
        Err(error) => {
            supervisor.state.mark_unreliable(supervisor.owner()?);
            supervisor.report_error(error);
            Ok(())
        }
    }
}
