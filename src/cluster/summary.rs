//! Reading what a shared event is judged by.

use chrono::serde::{ts_milliseconds_option, ts_seconds_option};
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::json;

use super::shared_run::LeaseHolder;
use super::{Cluster, SharedRun, read_answer};
use crate::model::alert_log::AlertLog;
use crate::model::event::Event;
use crate::model::name::{EventId, Name};
use crate::model::reason::Reason;
use crate::model::record::RunId;
use crate::model::summary::{Holder, Overview, Running, Summary, Survivors, Waiting};
use crate::state::{Backend, Result};
use crate::timing::Slot;

#[derive(Default, Deserialize)]
#[serde(default)]
struct SharedSummary {
    run_count: i64,
    last_run: Option<RunId>,
    last_result: Option<RunId>,
    last_success: Option<RunId>,
    /// Those three, as JSON.
    records: Vec<String>,
    #[serde(with = "ts_seconds_option")]
    first_seen: Option<DateTime<Utc>>,
    streak: i64,
    interruptions: Vec<SharedRun>,
    skips: Vec<SharedRun>,
    running: Option<Running>,
    #[serde(with = "ts_seconds_option")]
    abandoned_slot: Option<Slot>,
    #[serde(with = "ts_milliseconds_option")]
    made_up_at: Option<DateTime<Utc>>,
    alerted: bool,
    alerts: Option<String>,
    retrying: bool,
    #[serde(with = "ts_milliseconds_option")]
    waiting_since: Option<DateTime<Utc>>,
    waits_for: Option<String>,
    /// The host or executor that has the waiting run.
    waits_on: String,
    survivors: Option<Survivors>,
    /// This and the rest are for an overview.
    may_be_paused: bool,
    holder: Option<LeaseHolder>,
    #[serde(with = "ts_seconds_option")]
    latest_claim: Option<Slot>,
}

impl SharedSummary {
    fn into_summary(self, app: &Name) -> Result<Summary> {
        let read = |text: &String| Ok(read_answer::<SharedRun>(app, text.as_bytes())?.record(app));
        let records: Vec<_> = self.records.iter().map(read).collect::<Result<_>>()?;
        let record = |id| records.iter().find(|record| Some(record.id) == id);
        let records_of = |runs: Vec<SharedRun>| runs.iter().map(|run| run.record(app)).collect();
        let reason = || self.waits_for.unwrap_or_else(|| Reason::NotStartedBy(self.waits_on).to_string());
        Ok(Summary {
            run_count: self.run_count,
            last_run: record(self.last_run).cloned(),
            last_result: record(self.last_result).cloned(),
            last_success: record(self.last_success).and_then(|success| success.finished_at),
            first_seen: self.first_seen,
            streak: self.streak,
            interruptions: records_of(self.interruptions),
            skips: records_of(self.skips),
            running: self.running,
            abandoned_slot: self.abandoned_slot,
            made_up_at: self.made_up_at,
            alerts: AlertLog::stored(self.alerts.as_deref(), self.alerted),
            retrying: self.retrying,
            waiting: self.waiting_since.map(|since| Waiting { since, reason: Some(reason()) }),
            survivors: self.survivors,
            no_executor: None,
        })
    }
}

impl Cluster {
    pub(super) fn read_summary(&self, event: &EventId) -> Result<Summary> {
        self.call::<SharedSummary>(&event.app, "summary", json!({ "event": event.name }))?
            .into_summary(&event.app)
    }

    /// It takes one question, unless the event is paused or has been renamed.
    pub(super) fn read_overview(
        &self,
        Event { job, rule, .. }: &Event,
        now: DateTime<Utc>,
    ) -> Result<Overview> {
        let mutex = job.mutex().map(|mutex| mutex.0.name);
        let arguments = json!({ "event": job.id.name, "at": now.timestamp(), "mutex": mutex });
        let mut found: SharedSummary = self.call(&job.id.app, "overview", arguments)?;
        let is_last_slot = |claim| rule.slots(claim, now).next().is_none();
        Ok(Overview {
            is_known_served: found.latest_claim.is_some_and(is_last_slot)
                && found.abandoned_slot.is_none()
                && !rule.has_movable_slots(),
            holder: found.holder.take().map(Holder::from),
            pause: if found.may_be_paused || job.renamed_from.is_some() {
                self.pause_on(job, now)?
            } else {
                None
            },
            summary: self.complete_summary(job, found.into_summary(&job.id.app)?)?,
        })
    }
}
