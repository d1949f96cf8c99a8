//! What is done once a minute besides serving slots, under `run` and `work` alike.
//!
//! None of it opens the database while the schedule is unchanged, no supervisor has died and no
//! event asks for `catch_up` or alerts.

use std::env;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use chrono::{DateTime, Utc};

use crate::health::CLAIM_GRACE;
use crate::health::app::{AppProblem, invalid_events};
use crate::model::claim::{Due, TickMode};
use crate::model::event::{Event, Schedule};
use crate::model::moment::Moment;
use crate::model::name::Name;
use crate::model::timings::Registration;
use crate::notify::side_by_side;
use crate::run::{self, AlertHold, AppCheck, HealthCheck, Report, Supervisor};
use crate::scheduler::catch_up::{self, ABOUT_TO_BE_CLAIMED};
use crate::scheduler::{plan, shared_upkeep};
use crate::state::{self, Backend, ScheduleKey, Stamp};
use crate::timing::Slot;

/// The slots that are being served now. Those before it may have been missed.
#[derive(Clone, Copy)]
pub struct TickSpan {
    pub from: DateTime<Utc>,
    pub until: DateTime<Utc>,
    pub mode: TickMode,
    /// By the clock. What fails to be delivered after this is left to the next tick.
    pub began: DateTime<Utc>,
}

impl TickSpan {
    /// A rehearsal is judged as of now, so that time that has not passed raises no alarm.
    fn moment(self) -> Moment {
        Moment { clock: self.began, tick: self.from.min(self.began) }
    }

    pub(super) fn registration(self, schedule: &Schedule, environment: &str) -> Registration {
        Registration {
            from: self.from.timestamp(),
            now: self.began.timestamp(),
            mode: self.mode,
            schedule: (!schedule.sources.is_empty()).then(|| ScheduleKey::of(schedule, environment).hash()),
            invalid: invalid_events(schedule).map(|names| names.into_iter().map(String::from).collect()),
        }
    }
}

/// Writes the heartbeat, closes lost runs, and returns the missed slots to serve.
pub fn before<'a>(supervisor: &Arc<Supervisor>, schedule: &'a Schedule, span: TickSpan) -> Vec<Due<'a>> {
    let state = &supervisor.state;
    if supervisor.report_if_err(state.prepare()).is_none() {
        return Vec::new();
    }
    let fingerprint = fingerprint(schedule, &supervisor.environment, span.mode);
    let changed = schedule
        .apps
        .iter()
        .any(|app| state.last_tick(app).is_none_or(|last| last.fingerprint != fingerprint));
    let has_registered = changed && supervisor.report_if_err(register(supervisor, schedule, span)).is_some();
    if has_registered {
        prune_all(supervisor, schedule);
    }
    // After a failure the next tick tries again.
    let fingerprint = if changed && !has_registered { 0 } else { fingerprint };
    for app in &schedule.apps {
        if has_registered {
            supervisor.report_if_err(state.note_path(app, &env::var_os("PATH").unwrap_or_default()));
        }
        supervisor.report_if_err(state.note_tick(app, Stamp { at: Utc::now(), fingerprint }));
        if let Some(messages) = state.take_messages(app) {
            supervisor.report(Report::Earlier(messages));
        }
    }
    if has_registered || !state.dead_owners().is_empty() {
        let is_ours = |app: &Name| schedule.apps.binary_search(app).is_ok();
        supervisor.report_if_err(run::close_lost_runs(supervisor, schedule, is_ours));
    }
    let events = own_events(schedule, &supervisor.environment);
    let missed = events.map(|event| catch_up::missed(schedule, state, state, event, span));
    supervisor.report_if_err(missed.collect::<state::Result<Vec<_>>>()).unwrap_or_default().concat()
}

fn register(supervisor: &Arc<Supervisor>, schedule: &Schedule, span: TickSpan) -> state::Result<()> {
    let (state, environment) = (&supervisor.state, &supervisor.environment);
    let events: Vec<_> = schedule.events.iter().filter(|event| is_registered(event, environment)).collect();
    let tick = span.registration(schedule, environment);
    let mut unshared = state.store().register_events(&events, &tick)?;
    unshared.retain(|app| !schedule.shared_apps().contains(app));
    if !unshared.is_empty() {
        // No later tick will go to Redis for these apps. It may have been shut down with their last shared event.
        supervisor.spawn(move |supervisor| {
            unshared.iter().for_each(|app| {
                _ = supervisor.cluster.note_tick(app, &[], &tick, &supervisor.state.host_id())
            })
        });
    }
    events.iter().try_for_each(|event| state.inherit_pause(&event.job))
}

/// Checks the health of the events and the apps. `in_files` is what the files hold now, which may
/// be an edit that was refused. Without it the apps are not checked.
pub fn after(
    supervisor: &Arc<Supervisor>,
    schedule: &Arc<Schedule>,
    in_files: Option<&Schedule>,
    span: TickSpan,
) {
    let own = own_events(schedule, &supervisor.environment).map(|(_, event)| event);
    retry_and_alert(supervisor, schedule, own, span);
    let check = in_files.and_then(|in_files| AppCheck::prepare(supervisor, in_files, span.moment()));
    if schedule.shared_apps().is_empty() && check.as_ref().is_none_or(|check| check.is_quiet(supervisor)) {
        return;
    }
    let (schedule, alert_hold) = (schedule.clone(), AlertHold::begin(supervisor));
    // A Redis or a webhook that hangs must delay no event.
    supervisor.spawn(move |supervisor| {
        let apps: Vec<&Name> = schedule.shared_apps().into_iter().collect();
        let outage = |app: &&Name| {
            let error = shared_upkeep::run(supervisor, &schedule, app, span).err()?;
            let outage = matches!(error, state::Error::Redis(_))
                .then(|| AppProblem::of_redis(app, &error.to_string()));
            supervisor.report_error(error);
            outage
        };
        let outages = side_by_side(&apps, outage).into_iter().filter_map(|result| {
            result.unwrap_or_else(|failure| {
                supervisor.report(Report::Error(failure.cause));
                None
            })
        });
        let outages = outages.collect();
        drop(alert_hold);
        if let Some(check) = check {
            check.send(supervisor, outages);
        }
    });
}

fn own_events<'a>(schedule: &'a Schedule, environment: &str) -> impl Iterator<Item = (usize, &'a Event)> {
    plan::active(schedule, environment).filter(|(_, event)| event.job.sharing.is_none())
}

/// A disabled event is registered too, so that the slots of that time do not count as missed.
pub(super) fn is_registered(event: &Event, environment: &str) -> bool {
    !event.job.enabled || event.is_active(environment)
}

pub(super) fn retry_and_alert<'a>(
    supervisor: &Arc<Supervisor>,
    schedule: &Schedule,
    events: impl Iterator<Item = &'a Event>,
    span: TickSpan,
) {
    let (mut retried, mut alerted) = (Vec::new(), Vec::new());
    for event in events {
        retried.extend(
            (event.job.policy.retry_interrupted && span.mode != TickMode::Rehearsal).then_some(event),
        );
        alerted.extend(event.job.alerting.is_some().then_some(event));
    }
    run::retry_interrupted(supervisor, &retried, &schedule.linked, span.moment());
    let unserved =
        supervisor.ask_each(&alerted, |event| &event.job, |backend, event| unserved(backend, event, span));
    let check = |(event, unserved): (&Event, Option<_>)| {
        Some(HealthCheck::of_tick(&event.job, span.moment(), unserved?))
    };
    run::check_health(supervisor, alerted.into_iter().zip(unserved).filter_map(check));
}

fn unserved(backend: &dyn Backend, event: &Event, span: TickSpan) -> state::Result<Option<Slot>> {
    match span.mode {
        TickMode::Rehearsal => backend.unserved(event, span.began - CLAIM_GRACE, span.began, TickMode::Live),
        mode => backend.unserved(event, span.from - ABOUT_TO_BE_CLAIMED, span.until, mode),
    }
}

/// Changes when the events must be registered again, and at least daily so that old runs are pruned.
fn fingerprint(schedule: &Schedule, environment: &str, mode: TickMode) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    (Utc::now().date_naive(), environment, mode, invalid_events(schedule), env::var_os("PATH"))
        .hash(&mut hasher);
    for event in &schedule.events {
        (
            event.id(),
            event.signature(),
            &event.job.environments,
            event.job.retention,
            &event.job.renamed_from,
        )
            .hash(&mut hasher);
    }
    hasher.finish()
}

/// Each run's end prunes its own event. This catches the events that have stopped running.
fn prune_all(supervisor: &Arc<Supervisor>, schedule: &Schedule) {
    let apps = schedule.apps.clone();
    let declared = schedule.events.iter().map(|event| (event.id().clone(), event.job.retention)).collect();
    supervisor
        .spawn(move |supervisor| _ = supervisor.report_if_err(supervisor.state.prune_apps(&apps, &declared)));
}
