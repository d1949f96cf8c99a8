//! The alerts of apps. They need neither a readable schedule, nor a writable state, nor Redis.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use chrono::Timelike;

use super::contacts;
use super::recipient::Recipient;
use super::send::{self, Outgoing};
use crate::health::alarm;
use crate::health::app::AppProblem;
use crate::model::alert::{Alert, AlertKind};
use crate::model::app_alerts::{AppAlerts, AppLog, Fault};
use crate::model::event::Schedule;
use crate::model::known_schedule::Contact;
use crate::model::moment::Moment;
use crate::model::name::{EventId, Name};
use crate::run::Supervisor;
use crate::state::ScheduleKey;

/// The most reasons in one alert. `sched status` has the rest.
const MOST_REASONS: usize = 10;

/// A look at the health of a schedule's apps.
pub struct AppCheck {
    key: ScheduleKey,
    apps: Vec<Name>,
    contacts: Vec<Contact>,
    problems: Vec<AppProblem>,
    at: Moment,
}

impl AppCheck {
    /// `None` if there is nobody to tell.
    pub fn prepare(supervisor: &Supervisor, schedule: &Schedule, at: Moment) -> Option<Self> {
        let key = ScheduleKey::of(schedule, &supervisor.environment);
        let (contacts, problems) =
            contacts::gather(&supervisor.state, &key, schedule, &supervisor.environment);
        (!contacts.is_empty()).then(|| Self { key, apps: schedule.apps.clone(), contacts, problems, at })
    }

    /// Whether a quick check, which takes no lock, finds no problem and no open alert.
    pub fn is_quiet(&self, supervisor: &Supervisor) -> bool {
        self.problems.is_empty()
            && !supervisor.had_state_error.load(Ordering::Relaxed)
            && supervisor.state.looks_healthy()
            && supervisor.state.app_alerts(&self.key).read().is_quiet()
    }

    /// For a process that is about to give up, perhaps because of its state.
    pub fn send_before_exit(self, supervisor: &Supervisor) {
        supervisor.had_state_error.store(true, Ordering::Relaxed);
        self.send(supervisor, Vec::new());
    }

    /// `outages` are the problems with Redis that this tick has met.
    pub fn send(mut self, supervisor: &Supervisor, outages: Vec<AppProblem>) {
        if outages.is_empty() && self.is_quiet(supervisor) {
            return;
        }
        let (state, files) = (&supervisor.state, supervisor.state.app_alerts(&self.key));
        let stored = files.read();
        let was_faulty = stored
            .apps
            .values()
            .flat_map(|log| log.since.keys())
            .any(|fault| matches!(fault, Fault::StateFull | Fault::StateUnusable | Fault::StateBusy));
        let may_be_unwritable = supervisor.had_state_error.swap(false, Ordering::Relaxed) || was_faulty;
        let of_state =
            if may_be_unwritable { state.problems_by_writing(&self.apps) } else { state.problems() };
        self.problems.extend(of_state.into_iter().map(AppProblem::of_all).chain(outages));
        if self.problems.is_empty() && stored.is_quiet() {
            return;
        }
        let lock = files.lock();
        if matches!(lock, Ok(None)) {
            return;
        }
        // Read again: whoever had the lock a moment ago may have sent it.
        let mut alerts = files.read();
        let before = serde_json::to_string(&alerts).ok();
        let mut recipients = self.update(supervisor, &mut alerts);
        let is_due = |(app, recipients): (&Name, &Vec<Recipient>)| {
            alerts.apps.get(app).is_some_and(|own| own.log.has_work(&Recipient::ids(recipients), self.at))
        };
        if !recipients.iter().any(is_due) && before == serde_json::to_string(&alerts).ok() {
            return;
        }
        // With nowhere to note that it was sent, it goes out only on the hour, so that there is no flood.
        if !files.write(&mut alerts) && self.at.tick.minute() != 0 {
            return;
        }
        let outgoing = alerts.apps.iter_mut().map(|(app, AppLog { log, .. })| Outgoing {
            recipients: recipients.remove(app).unwrap_or_default(),
            log,
            at: self.at,
        });
        send::deliver(supervisor, outgoing.collect());
        files.write(&mut alerts);
    }

    /// Adds to each app's log what its problems call for, and gives its recipients.
    fn update(&self, supervisor: &Supervisor, alerts: &mut AppAlerts) -> BTreeMap<Name, Vec<Recipient>> {
        let named = self.problems.iter().filter_map(|problem| problem.app.as_ref());
        let present: BTreeSet<&Name> =
            self.contacts.iter().map(|contact| &contact.app).chain(named).collect();
        for app in &present {
            alerts.apps.entry(Name::clone(app)).or_default();
        }
        let mut recipients = BTreeMap::new();
        for (app, log) in &mut alerts.apps {
            let (contacts, has_own) = self.contacts_of(app);
            // A problem of the whole schedule is alerted only for the apps that have addresses of their own.
            let concerns =
                |problem: &&AppProblem| problem.concerns(app) && (has_own || problem.app.is_some());
            let problems: Vec<&AppProblem> = self.problems.iter().filter(concerns).collect();
            let faults: Vec<Fault> = problems.iter().map(|problem| problem.fault).collect();
            let remind_every = contacts.iter().filter_map(|contact| contact.alerting.remind_every).min();
            let kind = alarm::of_app(log, &faults, remind_every, self.at);
            if kind.is_some() || !log.log.is_empty() {
                let mut own = Recipient::each_once(
                    supervisor,
                    contacts.iter().map(|contact| Arc::new(contact.as_job(app))),
                );
                if !has_own && faults.is_empty() {
                    // Another app's addresses get the recovery only if they were to get the alert.
                    own.retain(|recipient| log.log.addresses().contains(&recipient.id));
                }
                if let Some(kind) = kind {
                    log.log.add(alert(kind, app, &problems), self.at, &Recipient::ids(&own));
                }
                recipients.insert(app.clone(), own);
            }
        }
        alerts.apps.retain(|app, log| present.contains(app) || !log.log.is_empty());
        recipients
    }

    /// The app's own or else, as for a file that has lost its `app`, the whole schedule's.
    fn contacts_of(&self, app: &Name) -> (Vec<&Contact>, bool) {
        let own: Vec<&Contact> = self.contacts.iter().filter(|contact| contact.app == *app).collect();
        if own.is_empty() { (self.contacts.iter().collect(), false) } else { (own, true) }
    }
}

fn alert(kind: AlertKind, app: &Name, problems: &[&AppProblem]) -> Alert {
    let mut reasons: Vec<String> =
        problems.iter().take(MOST_REASONS).map(|problem| problem.text.clone()).collect();
    reasons.extend(
        (problems.len() > MOST_REASONS).then(|| format!("and {} more", problems.len() - MOST_REASONS)),
    );
    let next = problems.first().map(|problem| match problem.fault {
        Fault::InvalidSchedule => "sched check".to_owned(),
        _ => "sched status".to_owned(),
    });
    Alert { reasons, next, ..Alert::new(kind, EventId::whole_app(app.clone())) }
}
