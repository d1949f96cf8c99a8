//! The ways in which runs begin: a slot is due, someone asks, a parent has succeeded, or a restart has cut
//! one short. Each ends in a lane.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;

use super::coordinator::{self, ClaimState, WantedRun};
use super::detach::detach;
use super::lane::{Lane, Order};
use super::mutex_order::{MutexOrder, launch_in_file_order};
use super::own_runs::note_unrecorded;
use super::{AlertHold, Background, Report, Run, Supervisor};
use crate::health;
use crate::model::claim::{ClaimKind, Due, TickMode};
use crate::model::event::{Event, LinkedJobs, Schedule};
use crate::model::job::{Job, Placement};
use crate::model::moment::Moment;
use crate::model::params::Params;
use crate::model::record::{Attempt, RunId, Trigger};
use crate::model::run_kind::RunKind;
use crate::state::{self, Backend};

/// Longer than a busy database or a silent Redis can keep a run from starting.
pub(super) const START_LIMIT: Duration = Duration::from_secs(45);

/// Claims these slots and starts the runs.
pub fn start_due(supervisor: &Arc<Supervisor>, schedule: &Schedule, dues: Vec<Due>, mode: TickMode) {
    start_due_at(supervisor, schedule, dues, mode, Instant::now());
}

/// Claims them now, and starts the runs no sooner than `start`.
///
/// Foreground events share one lane, in file order. Background and sub-minute events each have
/// their own, so that nothing else delays them.
pub fn start_due_at(
    supervisor: &Arc<Supervisor>,
    schedule: &Schedule,
    mut dues: Vec<Due>,
    mode: TickMode,
    start: Instant,
) {
    dues.sort_by_key(|due| (due.position, due.slot));
    let mutex_order = MutexOrder::among(&dues);
    let wanted = dues.iter().map(|due| WantedRun {
        attempt: Attempt::new(due.event.id().clone(), Some(due.slot), due.trigger),
        job: &due.event.job,
        claim: due.claim,
    });
    let admitted = coordinator::admit(supervisor, wanted.collect(), &schedule.linked, mode);
    let mut lanes: BTreeMap<Option<usize>, Lane> = BTreeMap::new();
    for (Due { event, position, .. }, run) in dues.into_iter().zip(admitted) {
        lanes.entry(event.has_own_lane().then_some(position)).or_default().runs.extend(run);
    }
    std::thread::sleep(start.saturating_duration_since(Instant::now()));
    launch_in_file_order(supervisor, join_by_pool(lanes.into_values()), &mutex_order);
}

/// The background runs of one pool come to it in the order of its queue, and only those that get a place get
/// a thread.
fn join_by_pool(lanes: impl Iterator<Item = Lane>) -> Vec<Lane> {
    let (mut joined, mut pooled) = (Vec::new(), BTreeMap::<_, BTreeMap<_, Lane>>::new());
    for lane in lanes {
        let first = lane.runs.front().filter(|run| run.job.placement == Placement::Background);
        match first.and_then(|run| Some((run.job.pool.as_ref()?, &run.attempt))) {
            Some((pool, attempt)) => {
                _ = pooled.entry(pool.id.clone()).or_default().insert(pool.rank_of(attempt), lane)
            }
            None => joined.push(lane),
        }
    }
    let runs_of = |lanes: BTreeMap<_, Lane>| lanes.into_values().flat_map(|lane| lane.runs).collect();
    joined.extend(pooled.into_values().map(|lanes| Lane {
        runs: runs_of(lanes),
        order: Order::SideBySide,
        ..Lane::default()
    }));
    joined
}

/// `retry_interrupted`: starts the next attempt of each run that `sched` had to stop, if one is due.
pub fn retry_interrupted(supervisor: &Arc<Supervisor>, events: &[&Event], linked: &LinkedJobs, at: Moment) {
    // `ask_each` may repeat this, but only for Redis, where taking the offer writes nothing.
    let due_retry = |backend: &dyn Backend, Event { job, rule, .. }: &Event| {
        let is_offered = supervisor.closing.requested().is_none()
            && backend.pause_on(job, at.clock)?.is_none()
            && backend.take_retry_offer(&job.id)?;
        let last = if is_offered { backend.summary(&job.id)?.last_run } else { None };
        Ok(last.and_then(|last| health::retry_of_interrupted(job, rule, &last, at)))
    };
    let retries = supervisor.ask_each(events, |event| &event.job, |backend, event| due_retry(backend, event));
    for (Event { job, .. }, retry) in events.iter().zip(retries) {
        if let Some(attempt) = retry.flatten()
            && (job.route().is_none()
                || supervisor.report_if_err(has_executor(supervisor, job)) == Some(true))
        {
            start_requested(supervisor, job, linked, Request { attempt, claim: ClaimKind::Retry });
        }
    }
}

/// Without an executor the retry would fail, and be used up. It waits a second, since this process's own
/// may be about to join.
fn has_executor(supervisor: &Supervisor, job: &Job) -> state::Result<bool> {
    for _ in 0..10 {
        if supervisor.cluster.no_executor(job)?.is_none() {
            return Ok(true);
        }
        supervisor.closing.sleep_unless_requested(Duration::from_millis(100));
    }
    Ok(false)
}

/// A single run that is to start now.
pub struct Request {
    pub attempt: Attempt,
    pub claim: ClaimKind,
}

impl Request {
    /// With no slot, and the default of each parameter.
    pub fn manual(job: &Job) -> Self {
        let attempt = Attempt::new(job.id.clone(), None, Trigger::Manual);
        Self {
            attempt: Attempt { params: Params::defaults(&job.params), ..attempt },
            claim: ClaimKind::Granted,
        }
    }
}

/// `None` if it could not be admitted.
pub fn start_requested(
    supervisor: &Arc<Supervisor>,
    job: &Arc<Job>,
    linked: &LinkedJobs,
    Request { attempt, claim }: Request,
) -> Option<RunId> {
    let id = attempt.id;
    let run = coordinator::admit(supervisor, vec![WantedRun { attempt, job, claim }], linked, TickMode::Live)
        .pop()??;
    launch(supervisor, vec![Lane::of(run)]);
    Some(id)
}

/// Starts the run in the background, and gives its first report or else why there is none.
pub fn trigger(
    supervisor: &Arc<Supervisor>,
    job: &Job,
    linked: &LinkedJobs,
    request: Request,
) -> Result<Report, String> {
    if supervisor.closing.requested().is_some() {
        return Err("sched is stopping".to_owned());
    }
    let reports = supervisor.subscribe();
    let in_background = Arc::new(Job { placement: Placement::Background, ..job.clone() });
    let id = start_requested(supervisor, &in_background, linked, request);
    let deadline = Instant::now() + if id.is_some() { START_LIMIT } else { Duration::ZERO };
    let mut error = format!("{} gave no sign of starting", job.id);
    while let Ok(report) = reports.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
        match report {
            Report::Error(latest) => error = latest,
            _ if id.is_none() || report.run() != id => {}
            Report::Elsewhere { .. } => break,
            first => return Ok(first),
        }
    }
    Err(error)
}

pub(super) fn start_followers(parent: &Run) {
    for name in parent.job.hooks.then_run.iter() {
        if let Some(follower) = parent.linked.get(&parent.job.id.sibling(name)) {
            let attempt = follower_attempt(parent, follower);
            let request = Request { attempt, claim: ClaimKind::Granted };
            start_requested(&parent.supervisor, follower, &parent.linked, request);
        } else {
            let error = format!("{} cannot start `{name}`, which is invalid", parent.job.id);
            parent.supervisor.report(Report::Error(error));
        }
    }
}

/// When each host runs the parent for itself and the follower is shared, all ask for the same run
/// id, and Redis grants it to one.
fn follower_attempt(Run { attempt: parent, job, .. }: &Run, follower: &Job) -> Attempt {
    let mut attempt = Attempt::new(follower.id.clone(), parent.slot, Trigger::Parent);
    attempt.kind = match parent.kind {
        RunKind::CatchUpAll => RunKind::CatchUpAll,
        kind if kind.is_for_past_slot() => RunKind::PastSlot,
        _ => RunKind::Usual,
    };
    // Someone who asks for a slot again wants its followers again.
    let is_asked_by_all = follower.sharing.is_some() && !parent.shared && attempt.kind != RunKind::PastSlot;
    if let Some(slot) = parent.slot.filter(|_| is_asked_by_all) {
        // Hosts of different releases must derive the same id.
        let is_rehearsal = slot > Utc::now();
        let names = format!("{}/{}/{}", job.id.app, job.common_name(), follower.common_name());
        attempt.id = RunId::derived(&format!("{slot} {is_rehearsal} {names}"));
    }
    attempt
}

/// Starts every lane at once, here or in a detached supervisor, and waits for none.
pub(super) fn launch(supervisor: &Arc<Supervisor>, mut lanes: Vec<Lane>) {
    let _alert_hold = AlertHold::begin(supervisor);
    coordinator::send_to_executors(supervisor, &mut lanes);
    lanes.retain(|lane| !lane.runs.is_empty());
    let (detached, mut attached): (Vec<Lane>, Vec<Lane>) = lanes.into_iter().partition(|lane| {
        supervisor.background == Background::Detached
            && lane.runs.iter().all(|run| run.job.placement == Placement::Background)
    });
    coordinator::form_sets(attached.iter_mut().flat_map(|lane| &mut lane.runs));
    detach(supervisor, detached);
    let unrecorded =
        attached.iter().flat_map(|lane| &lane.runs).filter(|run| matches!(run.claim, ClaimState::Unrecorded));
    note_unrecorded(supervisor, &unrecorded.map(|run| &run.attempt).collect::<Vec<_>>());
    for lane in attached {
        coordinator::note_queued_parents(supervisor, &lane);
        lane.start(supervisor);
    }
}
