//! Sending an alert when an event's health changes.

use std::sync::Arc;

use chrono::Utc;

use super::Supervisor;
use super::context::Context;
use super::finalize::notify;
use crate::health::{Facts, Moment, Problem};
use crate::model::job::Job;
use crate::model::notification::When;
use crate::model::record::Record;
use crate::notify::{HTTP_TIMEOUT, Subject};
use crate::state::{AlertLock, Result};
use crate::timing::Slot;

/// With no problems, it is a recovery.
struct HealthChange {
    problems: Vec<Problem>,
    last_run: Option<Record>,
}

/// Alerts if the event's health differs from what the last delivered alert said. Delivery is
/// recorded only afterwards, so a death in between repeats an alert and never loses one. One that
/// reaches no address is retried by the next tick.
pub fn alert_if_changed(supervisor: &Arc<Supervisor>, job: &Arc<Job>, unserved: Option<Slot>) {
    if !job.notifications.any_at(When::HealthChange) {
        return;
    }
    let Some(lock) = supervisor.report_if_err(lock_if_changed(supervisor, job, unserved)).flatten() else {
        return;
    };
    // Read again: whoever had the lock a moment ago may have sent it.
    let change = supervisor.report_if_err(health_change(supervisor, job, unserved)).flatten();
    let job = job.clone();
    supervisor.spawn(move |supervisor| {
        let mut alerted = None;
        if let Some(HealthChange { problems, last_run }) = &change {
            let subject = Subject::Health { problems, last_run: last_run.as_ref() };
            if notify(supervisor, &job, &Context::prepare(supervisor, &job), subject) {
                alerted = Some(!problems.is_empty());
            }
        }
        let unlocked =
            supervisor.report_if_err(supervisor.backend(&job).unlock_alerts(&job.id, lock, alerted));
        if alerted.is_some() && unlocked.is_some() {
            // Anyone who saw a further change meanwhile found the lock taken, and left it to us.
            alert_if_changed(supervisor, &job, unserved);
        }
    });
}

/// `None` if there is no change, or someone else is sending it.
fn lock_if_changed(supervisor: &Supervisor, job: &Job, unserved: Option<Slot>) -> Result<Option<AlertLock>> {
    if health_change(supervisor, job, unserved)?.is_none() {
        return Ok(None);
    }
    let addresses = job.notifications.at(When::HealthChange).map(|alert| alert.targets.len() as u32).sum();
    supervisor.backend(job).lock_alerts(&job.id, HTTP_TIMEOUT * addresses)
}

fn health_change(supervisor: &Supervisor, job: &Job, unserved: Option<Slot>) -> Result<Option<HealthChange>> {
    let (backend, Some(rule)) = (supervisor.backend(job), &job.timing) else { return Ok(None) };
    let summary = backend.summary(&job.id)?;
    // The retry may yet succeed.
    if summary.retrying {
        return Ok(None);
    }
    let problems =
        Facts { job, rule, summary: &summary, holder: backend.holder_for(job)?.as_ref(), unserved }
            .problems(Moment::at(Utc::now()));
    let changed = summary.alerted == problems.is_empty();
    Ok(changed.then_some(HealthChange { problems, last_run: summary.last_run }))
}
