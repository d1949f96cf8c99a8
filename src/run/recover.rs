//! Closing the runs of supervisors that have died.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use chrono::Utc;

use super::context::Context;
use super::finalize::{End, finalize};
use super::kill::Stopping;
use super::{Run, Supervisor};
use crate::model::claim::TickMode;
use crate::model::event::Schedule;
use crate::model::job::Job;
use crate::model::name::Name;
use crate::model::reason::{LostJob, Reason};
use crate::model::record::{Outcome, Record};
use crate::model::run_kind::RunKind;
use crate::output::Tail;
use crate::state::{LogReader, OpenRun, Phase, Result, State, Store};
use crate::sys::linux;
use crate::sys::process::{self, Exit};
use crate::sys::tree::Members;

/// Records the lost runs of the apps that `is_ours` accepts, whose hooks the schedule has. It also
/// stops the orphaned jobs of any app that are past their timeout. Returns how many it closed.
pub fn close_lost_runs(
    supervisor: &Arc<Supervisor>,
    schedule: &Schedule,
    is_ours: impl Fn(&Name) -> bool,
) -> Result<usize> {
    let state = &supervisor.state;
    let dead = state.dead_owners();
    let mut closed = 0;
    let (stopping, stopped) = mpsc::channel::<()>();
    let (runs, listed) = (unsupervised_runs(state)?, Instant::now());
    for run in runs {
        if is_ours(&run.attempt.event.app) {
            closed += usize::from(close_unsupervised(supervisor, &run, schedule, None)?.is_some());
        }
        let deadline = run.process.as_ref().and_then(|process| process.deadline);
        if run.phase == Phase::Orphaned && !state.has_processes(&run, listed) {
            state.store().forget_orphan(run.attempt.id)?;
        } else if deadline.is_some_and(|deadline| deadline <= Utc::now()) {
            stop_overdue(supervisor, &run, stopping.clone());
        }
    }
    drop(stopping);
    for (run, event, owner) in state.query_store(Store::finalizing_runs)? {
        if is_ours(&event.app) && !state.is_alive(owner) && state.store().end_finalizing(run)? {
            let lost = "its hooks, `then_run` and notifications may not all have run";
            supervisor
                .warn(&event, format!("the supervisor of run {run} died after the run had ended; {lost}"));
        }
    }
    // One that ends promptly frees its lock in time for this tick.
    let _ = stopped.recv_timeout(Duration::from_secs(1));
    state.query_store(|store| state.forget_old_findings(store))?;
    dead.into_iter().try_for_each(|owner| state.forget_owner(owner))?;
    Ok(closed)
}

/// Stops a lost run's processes on a thread of its own, which drops `stopping` when they have ended.
fn stop_overdue(supervisor: &Arc<Supervisor>, run: &OpenRun, stopping: mpsc::Sender<()>) {
    let (state, id, grace) = (&supervisor.state, run.attempt.id, run.kill_after());
    let Some(tree) = state.tree_of(run) else { return };
    let was_stopped_before = !tree.findings.survivors.is_empty();
    let Some(processes) = Stopping::begin(state, id, tree) else { return };
    if !was_stopped_before {
        supervisor.warn(&run.attempt.event, format!("stopping the lost run {id}: it is past its timeout"));
    }
    supervisor.spawn(move |supervisor| {
        let state = &supervisor.state;
        supervisor.report_if_err(state.store().request_stop(id, &Reason::PastTimeout));
        if processes.finish(state, if was_stopped_before { Duration::ZERO } else { grace }).is_empty() {
            supervisor.report_if_err(state.store().forget_orphan(id));
        }
        drop(stopping);
    });
}

pub(super) fn unsupervised_runs(state: &State) -> Result<Vec<OpenRun>> {
    let Some(store) = state.existing_store()? else { return Ok(Vec::new()) };
    let mut alive = HashMap::new();
    for run in store.open_runs()? {
        alive.entry(run.owner).or_insert_with(|| state.is_alive(run.owner));
    }
    // Read again: before it died, an owner may have started a run or handed it to another.
    Ok(store.open_runs()?.into_iter().filter(|run| alive.get(&run.owner) == Some(&false)).collect())
}

/// Release 92f9112 does not say which of its runs are rehearsals, but their claims are not real.
fn with_true_kind(store: &Store, record: Record) -> Result<Record> {
    match record.slot.filter(|slot| *slot > record.started_at && record.kind.is_usual()) {
        Some(slot) if !store.has_claim(&record.event_id(), slot, TickMode::Live)? => {
            Ok(Record { kind: RunKind::Rehearsal, ..record })
        }
        _ => Ok(record),
    }
}

/// The record, if this call was the one to close the run.
pub(super) fn close_unsupervised(
    supervisor: &Arc<Supervisor>,
    open: &OpenRun,
    schedule: &Schedule,
    code: Option<u8>,
) -> Result<Option<Record>> {
    let (state, attempt) = (&supervisor.state, &open.attempt);
    let store = state.store();
    if open.phase == Phase::Orphaned {
        return Ok(None);
    } else if attempt.shared && open.phase == Phase::Queued {
        return store.dequeue(attempt.id).map(|()| None);
    } else if state.never_started(open) {
        let reason = Reason::NeverStarted(Reason::TickDied.into());
        let record = with_true_kind(store, Record::begin(attempt))?.ended(Outcome::Skipped, Some(&reason));
        if !store.abandon(&record)? {
            return Ok(None);
        }
        supervisor.warn(&attempt.event, record.summary());
        return Ok(Some(record));
    }

    let job = schedule.successor(&attempt.event).map(|event| &event.job);
    let members = state.tree_of(open).map(|mut tree| tree.members()).filter(|members| !members.is_empty());
    let was_relayed =
        members.as_ref().is_some_and(|members| relay_output(supervisor, open, job, members).is_some());
    let leader = open.process.as_ref().and_then(|process| process.tree.leader);
    let mut record =
        with_true_kind(store, store.record(attempt.id)?.unwrap_or_else(|| Record::begin(attempt)))?;
    let (outcome, reason) = match code {
        Some(code) => {
            record.set_exit(Exit::Code(code.into()));
            (outcome_of(code, job), Reason::ClosedByFinish(code))
        }
        None => (
            Outcome::Lost,
            match leader.filter(|_| open.boot == linux::boot_id()) {
                None => Reason::SupervisorDied,
                Some(leader) if !leader.is_alive() => Reason::SupervisorDiedAnd(LostJob::Ended),
                Some(_) if was_relayed => Reason::SupervisorDiedAnd(LostJob::WentOn),
                Some(_) => Reason::SupervisorDiedAnd(LostJob::Unread),
            },
        ),
    };
    let record = record.ended(outcome, Some(&reason));
    let closed = if members.is_some() { store.orphan(&record)? } else { store.close(&record, None)? };
    if !closed || !attempt.kind.keeps_record() {
        return Ok(None);
    }
    supervisor.report_if_err(state.seal_log(record.id));
    if attempt.shared {
        // This record is only a copy. The host that finds the lease expired reports the loss.
        return Ok(None);
    }
    let tail = Tail::of(&LogReader::new(record.id).read(state).unwrap_or_default());
    let end = End::new(record.clone(), tail);
    if let Some(job) = job {
        let run = Run { recorded: true, ..Run::new(supervisor, attempt.clone(), job, &schedule.linked) };
        supervisor.spawn(move |_| finalize(&run, end, None));
    } else {
        supervisor.report(end.report(None));
    }
    Ok(Some(record))
}

/// Gives the output of a job that has lost its supervisor a reader again, so that it gets no SIGPIPE.
fn relay_output(
    supervisor: &Supervisor,
    run: &OpenRun,
    job: Option<&Arc<Job>>,
    members: &Members,
) -> Option<()> {
    let pipe = members.open_pipe(run.process.as_ref()?.tree.pipe?)?;
    let file = job.and_then(|job| Context::prepare(supervisor, job).reopen_output().ok()?);
    process::relay(pipe, file).ok()
}

/// What a code that was given to `finish` means for this job.
pub(super) fn outcome_of(code: u8, job: Option<&Arc<Job>>) -> Outcome {
    if job.map_or(code == 0, |job| job.is_success(code.into())) {
        Outcome::Succeeded
    } else {
        Outcome::Failed
    }
}
