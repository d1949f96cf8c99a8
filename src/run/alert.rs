//! Telling an event's webhook when its health changes.

use std::sync::Arc;

use chrono::Utc;

use super::Supervisor;
use crate::job::Job;
use crate::timing::Slot;
use crate::{health, state};

impl Supervisor {
    /// Tells the event's webhook if its health has changed since the webhook last heard.
    pub fn review_health(self: &Arc<Self>, job: &Arc<Job>, unserved: Option<Slot>) {
        if job.notify.alert_webhook.is_empty() {
            return;
        }
        let review = || {
            let ledger = self.ledger(job);
            let summary = ledger.summary(&job.id)?;
            // A failure that a retry may yet mend is not news.
            if summary.retrying {
                return Ok(None);
            }
            let problems =
                health::problems(job, &summary, ledger.holder_for(job)?.as_ref(), unserved, Utc::now());
            let unhealthy = !problems.is_empty();
            let news = summary.alerted != unhealthy && ledger.set_alerted(&job.id, unhealthy)?;
            state::Result::Ok(news.then_some((problems, summary.last_run)))
        };
        let Some((problems, last_run)) = self.check(review()).flatten() else { return };
        let job = job.clone();
        self.spawn(move |supervisor| {
            let context = supervisor.context(&job);
            let failures =
                supervisor.notifier(&job, &context, |notifier| notifier.health(&problems, last_run.as_ref()));
            if failures == job.notify.alert_webhook.len() {
                // Nobody has heard, so the next tick tries again.
                supervisor.check(supervisor.ledger(&job).set_alerted(&job.id, problems.is_empty()));
            }
        });
    }
}
