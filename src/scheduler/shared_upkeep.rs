//! The upkeep of an app's shared events, in Redis: the heartbeat, lost runs, catch-up and alerts. Of the hosts that
//! have the same events, a few do it each minute.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::catch_up::{self, ABOUT_TO_BE_CLAIMED};
use super::plan::{self, Minute};
use super::upkeep::{TickSpan, is_registered, retry_and_alert};
use crate::cluster::{Condition, WorkId, host_zone};
use crate::health;
use crate::model::claim::TickMode;
use crate::model::event::{Event, Schedule};
use crate::model::name::{EventId, Name, stable_hash};
use crate::run::{self, Report, Supervisor};
use crate::state::{self, Backend};

/// How long a backlog waits for the event's present slot to start, so as not to take its lock.
const PRESENT_SLOT_WAIT: Duration = Duration::from_secs(2);

pub fn run(
    supervisor: &Arc<Supervisor>,
    schedule: &Schedule,
    app: &Name,
    span: TickSpan,
) -> state::Result<()> {
    let (cluster, environment) = (&supervisor.cluster, &supervisor.environment);
    let registered: Vec<_> = schedule
        .events
        .iter()
        .filter(|event| is_shared(event, app) && is_registered(event, environment))
        .collect();
    if registered.is_empty() {
        return Ok(());
    }
    let condition = check_in(supervisor, app)?;
    run::flush_outbox(supervisor, schedule, app)?;
    let host = supervisor.state.host_id();
    if span.mode != TickMode::Live || cluster.lease_upkeep(app, &work_id(&registered, span), &host)? {
        do_upkeep(supervisor, schedule, app, &registered, span)?;
    }
    condition.fault().map_or(Ok(()), |fault| Err(state::Error::Redis(fault)))
}

fn is_shared(event: &Event, app: &Name) -> bool {
    event.job.sharing.is_some() && event.id().app == *app
}

fn check_in(supervisor: &Supervisor, app: &Name) -> state::Result<Condition> {
    let (state, cluster) = (&supervisor.state, &supervisor.cluster);
    let known = state.keys_created_at(app, cluster.redis_url());
    let condition = cluster.check_in(app, known)?;
    if let Some(created_at) = condition.created_at.filter(|at| Some(*at) != known) {
        if known.is_some() {
            let event = EventId::whole_app(app.clone());
            supervisor.report(Report::Warning { event, message: health::app::of_lost_keys(app) });
        }
        supervisor.report_if_err(state.note_keys_created_at(app, cluster.redis_url(), created_at));
    }
    Ok(condition)
}

fn do_upkeep(
    supervisor: &Arc<Supervisor>,
    schedule: &Schedule,
    app: &Name,
    registered: &[&Event],
    span: TickSpan,
) -> state::Result<()> {
    let (cluster, environment) = (&supervisor.cluster, &supervisor.environment);
    cluster.note_tick(
        app,
        registered,
        &span.registration(schedule, environment),
        &supervisor.state.host_id(),
    )?;
    run::sweep(supervisor, schedule, app)?;
    let (mut dues, mut others, deadline) = (Vec::new(), Vec::new(), Instant::now() + PRESENT_SLOT_WAIT);
    let events: Vec<_> =
        plan::active(schedule, environment).filter(|(_, event)| is_shared(event, app)).collect();
    let missed = cluster.ask_each(&events, |cluster, event| {
        catch_up::missed(schedule, &supervisor.state, cluster, *event, span)
    })?;
    for ((_, event), missed) in events.into_iter().zip(missed) {
        if missed.is_empty() {
            others.push(event);
        } else if event.catch_up_all && event.job.lock.is_some() {
            await_present_slot(supervisor, event, span, deadline)?;
        }
        dues.extend(missed);
    }
    run::start_due(supervisor, schedule, dues, span.mode);
    retry_and_alert(supervisor, schedule, others.into_iter(), span);
    Ok(())
}

fn await_present_slot(
    supervisor: &Supervisor,
    event: &Event,
    span: TickSpan,
    deadline: Instant,
) -> state::Result<()> {
    let Some(slot) = event.rule.latest(span.from - ABOUT_TO_BE_CLAIMED, span.from) else { return Ok(()) };
    let cluster = &supervisor.cluster;
    while Instant::now() < deadline
        && (!cluster.is_claimed(event, slot, span.mode)? || cluster.summary(event.id())?.waiting.is_some())
        && !supervisor.closing.sleep_unless_requested(Duration::from_millis(20))
    {}
    Ok(())
}

/// Hosts with the same id have the same upkeep to do, so a few of them can do it for all.
fn work_id(events: &[&Event], span: TickSpan) -> WorkId {
    let duties = events.iter().map(|event @ Event { job, .. }| {
        let flags = (event.catch_up.is_some(), job.policy.retry_interrupted, job.alerting.is_some());
        (&job.id.name, event.signature(), flags)
    });
    let zone = host_zone(events.iter().map(|event| &*event.job));
    let work = (Minute::of(span.began).start().timestamp(), zone, duties.collect::<Vec<_>>());
    stable_hash(serde_json::to_vec(&work).unwrap_or_default()).into()
}
