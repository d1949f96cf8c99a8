//! Telling an event's webhook when its health changes.

use std::sync::Arc;

use chrono::Utc;

use super::Supervisor;
use crate::health::{self, Problem};
use crate::model::job::Job;
use crate::model::notification::When;
use crate::model::record::Record;
use crate::notify::{self, Subject};
use crate::state::Result;
use crate::timing::Slot;

/// What the webhook has not heard yet. With no problems, it is a recovery.
struct News {
    problems: Vec<Problem>,
    last_run: Option<Record>,
}

impl Supervisor {
    /// Tells the event's webhook if its health has changed since the webhook last heard. That it
    /// heard is noted only afterwards, so a death in between repeats an alert and never loses one.
    pub fn alert_if_changed(self: &Arc<Self>, job: &Arc<Job>, unserved: Option<Slot>) {
        if !job.notifications.any_at(When::HealthChange) {
            return;
        }
        let lock = self.news(job, unserved).and_then(|news| {
            let limit = notify::HTTP_TIMEOUT
                * job.notifications.at(When::HealthChange).map(|alert| alert.targets.len() as u32).sum();
            news.map_or(Ok(None), |_| self.backend(job).lock_alerts(&job.id, limit))
        });
        let Some(lock) = self.report_if_err(lock).flatten() else { return };
        // Whoever had the turn a moment ago may have told it.
        let news = self.report_if_err(self.news(job, unserved)).flatten();
        let job = job.clone();
        self.spawn(move |supervisor| {
            let heard = news.filter(|news| supervisor.tell(&job, news)).map(|news| !news.problems.is_empty());
            let noted =
                supervisor.report_if_err(supervisor.backend(&job).unlock_alerts(&job.id, lock, heard));
            if heard.is_some() && noted.is_some() {
                // A change during the turn was left to its holder.
                supervisor.alert_if_changed(&job, unserved);
            }
        });
    }

    fn news(&self, job: &Job, unserved: Option<Slot>) -> Result<Option<News>> {
        let backend = self.backend(job);
        let summary = backend.summary(&job.id)?;
        // A failure that a retry may yet mend is not news.
        if summary.retrying {
            return Ok(None);
        }
        let problems =
            health::problems(job, &summary, backend.holder_for(job)?.as_ref(), unserved, Utc::now());
        let changed = summary.alerted == problems.is_empty();
        Ok(changed.then_some(News { problems, last_run: summary.last_run }))
    }

    /// Whether any of the URLs heard. If none did, the next tick tries again.
    fn tell(&self, job: &Arc<Job>, news: &News) -> bool {
        let subject = Subject::Health { problems: &news.problems, last_run: news.last_run.as_ref() };
        self.notify(job, &self.context(job), subject)
    }
}
