//! The alerts of events.

use std::sync::Arc;

use chrono::Utc;

use super::join;
use super::recipient::Recipient;
use super::send::{self, Outgoing};
use crate::health::alarm::{self, Occasion};
use crate::health::{Facts, Problem};
use crate::model::alert::{Alert, AlertKind};
use crate::model::alert_log::AlertLog;
use crate::model::alerting::Alerting;
use crate::model::job::Job;
use crate::model::moment::Moment;
use crate::model::record::{Record, RunId};
use crate::model::summary::Summary;
use crate::output::Tail;
use crate::run::Supervisor;
use crate::state::{AlertLock, Backend, LogReader, Result};
use crate::timing::Slot;

/// A look at one event's health.
pub struct HealthCheck {
    job: Arc<Job>,
    at: Moment,
    occasion: Occasion,
    unserved: Option<Slot>,
    /// Of the run that has just ended, whose log may not have been kept.
    output: Option<(RunId, Tail)>,
    /// It has just sent what was due, and looks only for a further change.
    has_sent: bool,
}

/// An event whose alerts this process alone may send.
pub(super) struct Locked {
    check: HealthCheck,
    lock: AlertLock,
    log: AlertLog,
}

impl HealthCheck {
    /// It finds what no run's end would, such as a run that hangs, and retries what was not delivered.
    pub fn of_tick(job: &Arc<Job>, at: Moment, unserved: Option<Slot>) -> Self {
        Self { job: job.clone(), at, occasion: Occasion::Tick, unserved, output: None, has_sent: false }
    }

    pub fn of_run_end(job: &Arc<Job>, record: &Record, tail: &Tail) -> Self {
        let clock = Utc::now();
        let lasted = chrono::TimeDelta::minutes((clock - record.started_at).num_minutes());
        let at = Moment { clock, tick: record.slot.map_or(clock, |slot| clock.min(slot + lasted)) };
        let output = Some((record.id, tail.clone())).filter(|_| !tail.bytes().is_empty());
        Self { job: job.clone(), at, occasion: Occasion::RunEnd, unserved: None, output, has_sent: false }
    }

    /// The summary and the message that it calls for, if there is one or an earlier one is due.
    fn work(&self, backend: &dyn Backend) -> Result<Option<Work>> {
        let job = &*self.job;
        let (Some(rule), Some(alerting)) = (&job.timing, &job.alerting) else { return Ok(None) };
        let (summary, holder) = (backend.summary_of(job)?, backend.holder_for(job)?);
        let facts = Facts { job, rule, summary: &summary, holder: holder.as_ref(), unserved: self.unserved };
        // The facts may be newer than the tick.
        let change = alarm::of_event(facts, alerting, self.at.renewed(), self.occasion);
        let change = match change {
            Some((AlertKind::Reminder, _)) if self.has_sent => None,
            Some((kind, problems))
                if alarm::is_void_in_pause(kind, &problems)
                    && backend.pause_on(job, self.at.clock)?.is_some() =>
            {
                None
            }
            change => change,
        };
        let log = &summary.alerts;
        let is_due = self.occasion == Occasion::Tick
            && !self.has_sent
            && !log.is_empty()
            && log.has_work(&alerting.ids(), self.at);
        Ok((change.is_some() || is_due).then_some(Work { summary, change }))
    }

    /// `None` if there is nothing to send, or someone else is sending.
    fn lock(self, supervisor: &Supervisor) -> Result<Option<Locked>> {
        let (Some(alerting), backend) = (&self.job.alerting, supervisor.backend(&self.job)) else {
            return Ok(None);
        };
        let Some(lock) = backend.lock_alerts(&self.job.id, send::time_limit(alerting))? else {
            return Ok(None);
        };
        match self.update_log(supervisor, alerting) {
            Ok(Some(log)) => Ok(Some(Locked { check: self, lock, log })),
            other => backend.unlock_alerts(&self.job.id, lock).and(other).map(|_| None),
        }
    }

    fn update_log(&self, supervisor: &Supervisor, alerting: &Alerting) -> Result<Option<AlertLog>> {
        // Read again: whoever had the lock a moment ago may have sent it.
        let Some(Work { summary, change }) = self.work(supervisor.backend(&self.job))? else {
            return Ok(None);
        };
        let mut log = summary.alerts;
        if let Some((kind, problems)) = change {
            let alert = Alert {
                reasons: problems.iter().map(Problem::to_string).collect(),
                last_run: summary.last_run,
                output: problems
                    .iter()
                    .find_map(Problem::run)
                    .map(|run| self.output_of(supervisor, run))
                    .unwrap_or_default(),
                next: problems.first().map(|problem| problem.next_command(&self.job.id)),
                ..Alert::new(kind, self.job.id.clone())
            };
            log.topics = alarm::topics(&problems);
            log.flag = problems.iter().any(Problem::is_known_to_first_release);
            log.add(alert, self.at.renewed(), &alerting.ids());
        }
        log.tries = log.tries.wrapping_add(1);
        supervisor.backend(&self.job).save_alerts(&self.job.id, &log).map(|()| Some(log))
    }

    fn output_of(&self, supervisor: &Supervisor, run: RunId) -> String {
        if let Some((_, tail)) = self.output.as_ref().filter(|(ended, _)| *ended == run) {
            return tail.excerpt();
        }
        // The alert matters more than its output.
        let kept = supervisor.backend(&self.job).output_of(&self.job.id, run).unwrap_or_default();
        Tail::of(&LogReader::new(run).advance(kept)).excerpt()
    }
}

struct Work {
    summary: Summary,
    change: Option<(AlertKind, Vec<Problem>)>,
}

/// Sends what these events' health calls for, on another thread.
pub fn check_health(supervisor: &Arc<Supervisor>, checks: impl IntoIterator<Item = HealthCheck>) {
    let checks = Vec::from_iter(checks);
    let has_work =
        supervisor.ask_each(&checks, |check| &check.job, |backend, check| Ok(check.work(backend)?.is_some()));
    let checks = checks.into_iter().zip(has_work).filter(|(_, has_work)| *has_work == Some(true));
    let locked = checks.filter_map(|(check, _)| supervisor.report_if_err(check.lock(supervisor))?);
    // Each lock is an open file.
    let locked = locked.take(send::most_events_at_once());
    let (joined, single): (Vec<Locked>, Vec<Locked>) = locked
        .partition(|locked| locked.check.job.alerting.as_ref().is_some_and(|alerting| alerting.joins()));
    if !single.is_empty() {
        supervisor.spawn(move |supervisor| send_and_unlock(supervisor, single));
    }
    join::send_with_others(supervisor, joined);
}

pub(super) fn send_and_unlock(supervisor: &Arc<Supervisor>, mut events: Vec<Locked>) {
    let outgoing = events.iter_mut().map(|Locked { check, log, .. }| Outgoing {
        recipients: Recipient::all_of(supervisor, &check.job),
        log,
        at: check.at,
    });
    send::deliver(supervisor, outgoing.collect());
    let mut again = Vec::new();
    for Locked { check, lock, log } in events {
        let (id, backend) = (&check.job.id, supervisor.backend(&check.job));
        let saved = backend.save_alerts(id, &log);
        if supervisor.report_if_err(saved.and(backend.unlock_alerts(id, lock))).is_some() {
            again.push(HealthCheck { has_sent: true, ..check });
        }
    }
    // Anyone who saw a further change meanwhile found the lock taken, and left it to us.
    check_health(supervisor, again);
}
