//! What is done once a minute besides serving slots, under `run` and `work` alike.
//!
//! None of it opens the database while the schedule is unchanged, no supervisor has died and no
//! event asks for `catch_up` or `alert_webhook`.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use chrono::{DateTime, Utc};

use crate::event::{Event, Schedule};
use crate::health;
use crate::job::Retention;
use crate::name::Name;
use crate::plan::{self, Due, SECOND};
use crate::record::Trigger;
use crate::run::{Report, Supervisor};
use crate::state::{self, Heartbeat, Mode, State};

/// The slots that are being served now. Those before it may have been missed.
#[derive(Clone, Copy)]
pub struct Span {
    pub from: DateTime<Utc>,
    pub until: DateTime<Utc>,
    pub mode: Mode,
}

/// Leaves the heartbeat, closes lost runs, and returns the missed slots to serve.
pub fn before<'a>(supervisor: &Arc<Supervisor>, schedule: &'a Schedule, span: Span) -> Vec<Due<'a>> {
    let state = &supervisor.state;
    if supervisor.check(state.prepare()).is_none() {
        return Vec::new();
    }
    let fingerprint = fingerprint(schedule, &supervisor.environment, span.mode);
    let changed = schedule
        .apps
        .iter()
        .any(|app| state.last_tick(app).is_none_or(|last| last.fingerprint != fingerprint));
    let mut noted = fingerprint;
    if changed {
        let here = |event: &&Event| !event.job.enabled || event.is_active(&supervisor.environment);
        let seen = state
            .store()
            .and_then(|store| store.see(schedule.events.iter().filter(here), span.from, span.mode));
        match supervisor.check(seen) {
            Some(()) => sweep(supervisor, schedule),
            None => noted = 0,
        }
    }
    for app in &schedule.apps {
        supervisor.check(state.note_tick(app, Heartbeat { at: Utc::now(), fingerprint: noted }));
        if let Some(messages) = state.take_messages(app) {
            supervisor.report(Report::Earlier(messages));
        }
    }
    if (changed && noted != 0) || !state.dead_owners().is_empty() {
        supervisor.recover(schedule, |app| schedule.apps.binary_search(app).is_ok());
    }
    supervisor.check(missed(state, schedule, &supervisor.environment, span)).unwrap_or_default()
}

/// Alerts on what no run's end would bring up: an unserved slot, or a lock that has begun to block.
pub fn after(supervisor: &Arc<Supervisor>, schedule: &Schedule, span: Span) {
    for (_, event) in plan::active(schedule, &supervisor.environment) {
        if event.job.notify.alert_webhook.is_empty() {
            continue;
        }
        // A slot of the last few seconds may be another tick's, which is about to claim it.
        let unserved =
            health::unserved(&supervisor.state, event, span.from - SECOND * 5, span.until, span.mode);
        if let Some(unserved) = supervisor.check(unserved) {
            supervisor.review_health(&event.job, unserved);
        }
    }
}

/// The latest missed slot of each event with `catch_up`, unless the event is due anyway.
pub fn missed<'a>(
    state: &State,
    schedule: &'a Schedule,
    environment: &str,
    span: Span,
) -> state::Result<Vec<Due<'a>>> {
    let mut missed = Vec::new();
    for (position, event) in plan::active(schedule, environment).filter(|(_, event)| event.catch_up.is_some())
    {
        if let Some(store) = state.existing_store()?
            && let Some(slot) = store.missed_slot(event, span.until, span.mode)?
            && slot < span.from
            && plan::worth_catching_up(event, slot, span.from)
        {
            missed.push(Due { trigger: Trigger::CatchUp, ..Due::at(position, event, slot) });
        }
    }
    Ok(missed)
}

/// Changes when the database must hear of the schedule again, and at least daily for the sweep.
fn fingerprint(schedule: &Schedule, environment: &str, mode: Mode) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    (Utc::now().date_naive(), environment, mode).hash(&mut hasher);
    for event in &schedule.events {
        (event.id(), event.signature(), &event.job.environments).hash(&mut hasher);
    }
    hasher.finish()
}

/// Each run's end prunes its own event. This catches the events that have stopped running.
fn sweep(supervisor: &Arc<Supervisor>, schedule: &Schedule) {
    let apps: Vec<Name> = schedule.apps.clone();
    let mut retentions = std::collections::HashMap::new();
    let mut longest = None::<Retention>;
    for event in &schedule.events {
        let Retention { days, runs } = event.job.retention;
        retentions.insert(event.id().clone(), event.job.retention);
        longest = Some(longest.map_or(event.job.retention, |so_far| Retention {
            days: days.max(so_far.days),
            runs: runs.max(so_far.runs),
        }));
    }
    // An event that is missing may only be missing because of a mistake.
    let of_removed =
        if schedule.errors.is_empty() { longest.unwrap_or_default() } else { Retention::FOREVER };
    supervisor.spawn(move |supervisor| {
        let state = &supervisor.state;
        let events =
            supervisor.check(state.store().and_then(state::Store::events_with_runs)).unwrap_or_default();
        for event in events.iter().filter(|event| apps.binary_search(&event.app).is_ok()) {
            supervisor.check(state.prune(
                event,
                retentions.get(event).copied().unwrap_or(of_removed),
                Utc::now(),
            ));
        }
    });
}
