//! All that follows a run's last record, once its lock is free: notifications, hooks, followers and the alert.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use chrono::Utc;

use super::context::Context;
use super::start::start_followers;
use super::{HealthCheck, Report, Run, Supervisor, check_health, hooks, waiting};
use crate::model::job::Job;
use crate::model::notification::When;
use crate::model::record::{Attempt, Outcome, Record, RunId};
use crate::notify::{Message, Subject};
use crate::output::Tail;
use crate::state::{LogReader, State};

/// How an attempt ended, and what follows it.
pub(super) struct End {
    pub record: Record,
    pub tail: Tail,
    pub retry: Option<Attempt>,
    /// Whether its `then_run` is now due.
    pub completes: bool,
}

impl End {
    pub fn new(record: Record, tail: Tail) -> Self {
        Self { completes: record.outcome == Outcome::Succeeded, record, tail, retry: None }
    }

    pub fn report(&self, retry_in: Option<Duration>) -> Report {
        Report::Ended { record: self.record.clone().into(), tail: self.tail.clone(), retry_in }
    }

    /// The log, or the tail if less than that could be stored.
    pub fn kept_output(&self, state: &State) -> Vec<u8> {
        let log = LogReader::new(self.record.id).read(state).unwrap_or_default();
        if log.len() < self.tail.bytes().len() { self.tail.bytes().to_owned() } else { log }
    }
}

pub(super) fn finalize(run: &Run, end: End, start_notifications: Option<StartNotifications>) {
    let (supervisor, job, end) = (&run.supervisor, &run.job, Arc::new(end));
    waiting::announce_end(supervisor, job);
    let was_skipped = end.record.outcome == Outcome::Skipped;
    let finalizing = if was_skipped { None } else { Finalizing::begin(run) };
    if job.policy.retry_interrupted && end.record.outcome == Outcome::Interrupted {
        supervisor.report_if_err(supervisor.backend(job).offer_retry(&job.id));
    }
    supervisor.report(end.report(None));
    if !was_skipped {
        notify_end(run, &end, start_notifications, &finalizing);
        hooks::run_after_end(run, &end);
    }
    if end.completes {
        start_followers(run);
    }
    // Only a record changes health. That of a skipped slot can end an alert, since the slot was served.
    if job.alerting.is_some()
        && run.coordinator.has_record(run)
        && (!was_skipped || end.record.trigger.is_timed())
        && !has_later_slot(run)
    {
        check_health(supervisor, [HealthCheck::of_run_end(job, &end.record, &end.tail)]);
    }
    if run.recorded && end.record.kind.keeps_record() {
        supervisor.report_if_err(supervisor.state.prune(&job.id, job.retention, Utc::now()));
        if finalizing.is_none() {
            limit_output(supervisor, job);
        }
    }
}

/// Whether a later slot has come since this run's past one. Only a tick looks at whether that was served, so
/// health is then left to the next tick.
fn has_later_slot(Run { job, attempt, .. }: &Run) -> bool {
    let past = attempt.slot.filter(|_| attempt.kind.is_for_past_slot()).zip(job.timing.as_ref());
    past.is_some_and(|(slot, rule)| rule.slots(slot, Utc::now()).next().is_some())
}

fn limit_output(supervisor: &Supervisor, job: &Job) {
    if let Some(limit) = job.retention.output {
        supervisor.report_if_err(supervisor.state.limit_output(limit));
    }
}

/// While this lives, the state has the run as finalizing, so that a death of this process is noticed.
struct Finalizing {
    supervisor: Arc<Supervisor>,
    job: Arc<Job>,
    run: RunId,
}

impl Finalizing {
    /// `None` if the run has no hook, follower or notification after its end.
    fn begin(run: &Run) -> Option<Arc<Self>> {
        if !run.job.hooks.any_after_end() && !run.job.notifications.any_at_end() {
            return None;
        }
        run.update_store(|store| store.begin_finalizing(&run.attempt, run.supervisor.owner()?))?;
        Some(Arc::new(Self { supervisor: run.supervisor.clone(), job: run.job.clone(), run: run.attempt.id }))
    }
}

impl Drop for Finalizing {
    fn drop(&mut self) {
        self.supervisor.report_if_err(self.supervisor.state.store().end_finalizing(self.run));
        // Only now do its hooks and mails no longer need its log.
        limit_output(&self.supervisor, &self.job);
    }
}

/// Disconnects when the notifications of a run's start have been sent.
pub(super) type StartNotifications = mpsc::Receiver<()>;

/// The job waits for them only briefly. They then go on beside it, so that a server that hangs delays no
/// job and holds no lock.
pub(super) fn notify_start(run: &Run) -> Option<StartNotifications> {
    if !run.job.notifications.any_at(When::Start) {
        return None;
    }
    let (sending, sent) = mpsc::channel();
    let (context, first_attempt) = (run.context().clone(), run.first_attempt);
    run.supervisor.spawn(move |supervisor| {
        notify(supervisor, &context, first_attempt, Subject::Started);
        drop(sending);
    });
    let _ = sent.recv_timeout(Duration::from_millis(300));
    Some(sent)
}

/// On a thread of their own, and after those of the start.
fn notify_end(
    run: &Run,
    end: &Arc<End>,
    start: Option<StartNotifications>,
    finalizing: &Option<Arc<Finalizing>>,
) {
    if !run.job.notifications.any_at_end() {
        return;
    }
    let (first_attempt, context, end, finalizing) =
        (run.first_attempt, run.context().clone(), end.clone(), finalizing.clone());
    run.supervisor.spawn(move |supervisor| {
        if let Some(start) = start {
            let _ = start.recv();
        }
        let output = &|| end.kept_output(&supervisor.state);
        notify(
            supervisor,
            &context,
            first_attempt,
            Subject::Ended { record: &end.record, tail: &end.tail, output },
        );
        drop(finalizing);
    });
}

fn notify(supervisor: &Supervisor, context: &Context, first_attempt: RunId, subject: Subject) {
    let job = &context.job;
    let message = Message { job, first_attempt, subject, variable: &|name| context.variable(name) };
    supervisor.warn_hourly(job, message.warnings());
    message.send().into_iter().for_each(|failure| supervisor.warn(&job.id, failure));
}
