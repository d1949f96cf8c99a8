//! A run's whole life. Every run takes this path: foreground or background, local or shared, due,
//! caught up or asked for.

use std::io;
use std::sync::Arc;

use super::attempt::Attempts;
use super::finalize::{End, finalize};
use super::gate::{self, Passage};
use super::lane::Lane;
use super::{Cancel, NotStarted, QueuedRun, Run, Supervisor, coordinator, waiting};
use crate::model::reason::Reason;
use crate::model::record::{Outcome, Record};
use crate::output::Tail;

/// `lane` holds the runs behind this one, which go ahead if it has to wait.
pub(super) fn execute_run(supervisor: &Arc<Supervisor>, queued: QueuedRun, lane: &mut Lane) {
    // Claim. Another host may have the slot.
    let Some(mut run) = coordinator::claim(supervisor, queued, lane) else { return };

    // Pass the gates: jitter, pause, calendar, `needs`, `when` and `skip`, Laravel's filters, the lock
    // and the pool.
    let held = match gate::pass_all(&mut run, lane) {
        Ok(Passage::Through(held)) => held,
        // It gives up this thread, and comes here again when what it waits for has happened.
        Ok(Passage::Suspended(awaited)) => return waiting::suspend(run, awaited, lane),
        Err(cause) => return end_unstarted(&run, cause),
    };

    // Attempt and record, again for as long as a retry follows.
    let mut attempts = Attempts::new(&run, held);
    let last = loop {
        let mut end = match attempts.make_one(&mut run, lane) {
            Ok(end) => end,
            Err(cause) => break Err(cause),
        };
        let recorded = run.coordinator.record_end(&run, &mut end);
        let Some(retry) = end.retry.take() else { break Ok(end) };
        let delay = run.job.policy.delay_after(run.attempt.number);
        supervisor.report(end.report(Some(delay)));
        lane.yield_to_rest(&run);
        (run.attempt, run.recorded) = (retry, recorded);
        if let Err(cause) = attempts.await_retry(&mut run, delay) {
            break Err(cause);
        }
    };

    // Release. It follows the record, so whoever takes the lock next sees this run as ended.
    let start_notifications = attempts.release();

    // Notify: pings and mail, hooks, `then_run` and the alert.
    match last {
        Ok(end) => finalize(&run, end, start_notifications),
        Err(cause) => end_unstarted(&run, cause),
    }
}

/// Records and finalizes a run, or a retry, that will not be attempted.
fn end_unstarted(run: &Run, cause: NotStarted) {
    let (outcome, reason) = match cause {
        NotStarted::Skipped(reason) => (Outcome::Skipped, reason),
        NotStarted::Failed(reason) => (Outcome::Failed, reason),
        NotStarted::Cancelled(Cancel::Stopped(reason)) => (Outcome::Interrupted, reason),
        NotStarted::Cancelled(Cancel::TakenOver) => return,
        NotStarted::Cancelled(Cancel::Closing(signal)) => {
            let reason = Reason::NeverStarted(Reason::Signalled(signal).into());
            if run.coordinator.give_back(run, &reason) {
                return;
            }
            (Outcome::Interrupted, reason)
        }
    };
    let mut end = End::new(Record::begin(&run.attempt).ended(outcome, Some(&reason)), Tail::default());
    run.coordinator.record_end(run, &mut end);
    finalize(run, end, None);
}

/// For a run that gets no thread or no supervisor. It must not stay queued.
pub(super) fn fail_run(supervisor: &Arc<Supervisor>, queued: QueuedRun, error: &io::Error) {
    if let Some(run) = coordinator::claim(supervisor, queued, &mut Lane::default()) {
        end_unstarted(&run, NotStarted::Failed(Reason::CannotStart(error.to_string())));
    }
}
