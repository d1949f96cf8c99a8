//! Which alerts are not arriving.

use std::collections::BTreeMap;

use super::{EventHealth, EventStatus, Project};
use crate::model::alert_log::AlertLog;
use crate::model::name::EventId;
use crate::run;
use crate::state::ScheduleKey;

impl EventStatus<'_> {
    /// Why each address has not had its message.
    pub fn undelivered_alerts(&self) -> Vec<&str> {
        let alerting = self.event.job.alerting.as_ref().filter(|_| !self.summary.alerts.is_empty());
        alerting.map(|alerting| self.summary.alerts.failures(&alerting.ids())).unwrap_or_default()
    }
}

impl Project {
    /// Each address that cannot be used or has not had its message, once for all of its events.
    pub(super) fn notes_on_alerts(&self, events: &[EventHealth]) -> Vec<String> {
        let mut affected: BTreeMap<String, Vec<&EventId>> = BTreeMap::new();
        for status @ EventStatus { event, .. } in events.iter().map(|health| &health.status) {
            if event.job.alerting.is_none() || !event.is_active(&self.environment) {
                continue;
            }
            let mut faults = run::unusable_addresses(&event.job);
            if faults.is_empty() {
                faults.extend(status.undelivered_alerts().into_iter().map(String::from));
            }
            faults.into_iter().for_each(|fault| affected.entry(fault).or_default().push(event.id()));
        }
        let apps = self.undelivered_app_alerts();
        for (app, faults) in &apps {
            faults.iter().for_each(|fault| affected.entry(fault.clone()).or_default().push(app));
        }
        let note = |(fault, events): (String, Vec<&EventId>)| {
            let (first, others) = events.split_first()?;
            let others = (!others.is_empty()).then(|| format!(" and {} more", others.len()));
            Some(format!("{}{}: {fault}", self.schedule.label(first), others.unwrap_or_default()))
        };
        affected.into_iter().filter_map(note).collect()
    }

    /// For each app, why each address has not had its message.
    pub fn undelivered_app_alerts(&self) -> Vec<(EventId, Vec<String>)> {
        let of_apps = self.state.app_alerts(&ScheduleKey::of(&self.schedule, &self.environment)).read();
        let failures =
            |log: &AlertLog| log.failures(&log.addresses()).into_iter().map(String::from).collect();
        of_apps.apps.iter().map(|(app, own)| (EventId::whole_app(app.clone()), failures(&own.log))).collect()
    }
}
