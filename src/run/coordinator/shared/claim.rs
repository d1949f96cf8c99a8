//! How a host gets a shared run: by claiming its slot in Redis, or from an executor's queue.

use std::collections::HashMap;
use std::slice;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;

use super::Lease;
use super::planner::{SlotSet, form_sets, keep_if_planner};
use super::renewer::keep_renewed;
use super::results::{finalize_remote, finalize_swept};
use crate::cluster::{ClaimRequest, ClaimResult, SharedRun};
use crate::model::claim::{ClaimKind, TickMode};
use crate::model::event::Schedule;
use crate::model::job::Job;
use crate::model::name::{EventId, Name};
use crate::model::params::Params;
use crate::model::reason::Reason;
use crate::model::record::{Attempt, Outcome, Record, Trigger};
use crate::model::slot_facts::SlotFacts;
use crate::run::coordinator::ClaimState;
use crate::run::lane::Lane;
use crate::run::{QueuedRun, Report, Supervisor};
use crate::state::{Backend, KeptOutput, Result};
use crate::sys::linux;

/// Claims in each call, since Redis does nothing else while a script runs.
const BATCH: usize = 100;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Redis queues each run that it grants for an executor.
pub(in crate::run) fn claim_routed(supervisor: &Arc<Supervisor>, mut runs: Vec<QueuedRun>) {
    let for_gaps: Vec<_> = runs.extract_if(.., |run| run.attempt.fills_gap()).collect();
    form_sets(&mut runs);
    let (mut lane, mut runs) = (Lane { runs: runs.into(), ..Lane::default() }, Vec::new());
    while let Some(run) = lane.runs.pop_front() {
        runs.extend(keep_if_planner(supervisor, run, &mut lane));
    }
    let of_one_app = runs.chunk_by(|run, next| run.job.id.app == next.job.id.app);
    for batch in of_one_app.flat_map(|runs| runs.chunks(BATCH)) {
        claim_batch(supervisor, batch);
    }
    let mut of_event: HashMap<EventId, Vec<QueuedRun>> = HashMap::new();
    for_gaps.into_iter().for_each(|run| of_event.entry(run.job.id.clone()).or_default().push(run));
    for runs in of_event.into_values() {
        supervisor.spawn(move |supervisor| claim_one_by_one(supervisor, &runs));
    }
}

/// It stops at a slot that another host has, since that host goes on from there.
fn claim_one_by_one(supervisor: &Arc<Supervisor>, runs: &[QueuedRun]) {
    for run in runs {
        if supervisor.closing.requested().is_some() || claim_batch(supervisor, slice::from_ref(run)).is_none()
        {
            return;
        }
        let slot = run.attempt.slot.unwrap_or_default().timestamp();
        let is_open = |facts: SlotFacts| facts.open.iter().any(|open| open.slot == slot);
        loop {
            match supervisor
                .report_if_err(supervisor.cluster.slot_facts(&run.job.id, &(slot..=slot)).map(is_open))
            {
                Some(false) => break,
                Some(true) if !supervisor.closing.sleep_unless_requested(POLL_INTERVAL) => {}
                _ => return,
            }
        }
    }
}

pub(in crate::run) fn claim_for_this_host(
    supervisor: &Arc<Supervisor>,
    run: &QueuedRun,
) -> Option<(Attempt, Arc<Lease>)> {
    if let Some(cause) = cause_to_decline(supervisor, run) {
        decline_run(supervisor, &run.attempt, &cause);
        return None;
    }
    let granted = claim_batch(supervisor, slice::from_ref(run))?.pop()?;
    Some((granted.attempt(&run.job.id.app), lease_for(supervisor, &run.job, &granted)?))
}

/// Why the slot is better left to another host.
fn cause_to_decline(supervisor: &Supervisor, run: &QueuedRun) -> Option<String> {
    if matches!(run.claim, ClaimState::Deferred { claim: ClaimKind::Granted | ClaimKind::Retry, .. }) {
        // No other host would come for it, so it is claimed and gets a record.
        None
    } else if supervisor.closing.requested().is_some() {
        Some("sched was interrupted".to_owned())
    } else if run.job.lock.is_some() {
        supervisor.owner().and_then(|_| supervisor.state.store().open()).err().map(|error| error.to_string())
    } else {
        None
    }
}

fn claim_request(run: &QueuedRun) -> ClaimRequest<'_> {
    let (claim, mode, queued_for) = match run.claim {
        ClaimState::Deferred { claim, mode, since, .. } => {
            (claim, mode, linux::uptime().saturating_sub(since))
        }
        _ => (ClaimKind::Granted, TickMode::Live, Duration::ZERO),
    };
    ClaimRequest { attempt: &run.attempt, job: &run.job, claim, mode, queued_for }
}

pub(super) fn decline_run(supervisor: &Supervisor, attempt: &Attempt, cause: &str) {
    supervisor.report(Report::Error(format!("{} did not run here: {cause}", attempt.event)));
    supervisor.report(Report::Elsewhere { attempt: attempt.clone(), reason: None });
}

/// Takes runs of one app, and returns those that this host is to run itself. `None` if none was granted.
fn claim_batch(supervisor: &Arc<Supervisor>, runs: &[QueuedRun]) -> Option<Vec<SharedRun>> {
    let app = &runs.first()?.job.id.app;
    let requests: Vec<ClaimRequest> = runs.iter().map(claim_request).collect();
    let node = supervisor.node.as_ref().map(|node| &node.name);
    let results = supervisor.cluster.claim(app, node, &requests).unwrap_or_else(|error| {
        for run in runs {
            // The tick's upkeep says once what is wrong with the URL.
            let cause = match run.attempt.trigger.is_timed() && supervisor.cluster.check_url().is_err() {
                true => "this host has no valid Redis URL".to_owned(),
                false => error.to_string(),
            };
            decline_run(supervisor, &run.attempt, &cause);
        }
        Vec::new()
    });
    let mut granted_here = None;
    for (run, result) in runs.iter().zip(results) {
        if let Some(set) = SlotSet::of(run).filter(|_| !matches!(result, ClaimResult::OtherZone(_))) {
            set.note_claimed(supervisor);
        }
        match result {
            ClaimResult::Won(shards) => {
                let granted_here = granted_here.get_or_insert_with(Vec::new);
                for shard in shards {
                    match (shard.outcome, &shard.node) {
                        (None, _) if shard.route.is_none() => granted_here.push(shard),
                        (None | Some(Outcome::Running), node) => {
                            let reason = Reason::QueuedFor(node.clone().unwrap_or_default()).to_string();
                            supervisor.report(Report::Waiting { attempt: shard.attempt(app), reason });
                        }
                        (Some(_), _) => finalize_remote(supervisor, &run.job, &run.linked, &shard),
                    }
                }
            }
            ClaimResult::Served => supervisor.report(Report::served_already(&run.attempt)),
            ClaimResult::OtherZone(zone) => {
                let cause = format!(
                    "this host's zone differs from the other hosts' ({zone}); give the event a `timezone`"
                );
                decline_run(supervisor, &run.attempt, &cause);
            }
        }
    }
    granted_here
}

fn lease_for(supervisor: &Arc<Supervisor>, job: &Job, granted: &SharedRun) -> Option<Arc<Lease>> {
    let is_exclusive = job.excludes_others() || granted.may_reroute();
    let lease = Arc::new(Lease::new(&job.id.app, granted.id, granted.token()?, is_exclusive));
    keep_renewed(supervisor, &lease);
    Some(lease)
}

/// Starts a run from an executor's queue as this schedule declares it, or else refuses it.
pub fn start_taken(
    supervisor: &Arc<Supervisor>,
    schedule: &Schedule,
    app: &Name,
    taken: &SharedRun,
) -> Result<()> {
    let (mut attempt, executor) = (taken.attempt(app), taken.node.clone().unwrap_or_default());
    let Some(event) = schedule.successor(&attempt.event) else {
        return refuse(supervisor, app, taken, &Reason::NotDeclared { executor });
    };
    if let Some(reason) = event
        .job
        .inactive_reason(&supervisor.environment)
        .filter(|_| !matches!(attempt.trigger, Trigger::Manual | Trigger::Parent))
    {
        return refuse(supervisor, app, taken, &Reason::InactiveOn { executor, reason: reason.into() });
    }
    // The host that routed it may have an older schedule, or be of a release without labels.
    let is_own = |label| supervisor.node.as_ref().is_some_and(|node| node.labels.contains(label));
    if let Some(token) = taken.token().filter(|_| !event.job.labels().iter().all(is_own)) {
        let ended = supervisor.cluster.reroute(&attempt, token, event.job.labels())?;
        finalize_swept(supervisor, schedule, app, ended);
        return Ok(());
    }
    let given = attempt.params.iter().filter(|_| attempt.trigger.is_asked_for());
    attempt.params = match Params::resolve(&event.job.params, given) {
        Ok(params) => params,
        Err(error) => return refuse(supervisor, app, taken, &Reason::ParamsRefused { executor, error }),
    };
    let job =
        Arc::new(Job { sharing: Some(event.job.sharing.unwrap_or_default()), ..Job::clone(&event.job) });
    if let Some(lease) = lease_for(supervisor, &job, taken) {
        let run =
            QueuedRun { attempt, job, linked: schedule.linked.clone(), claim: ClaimState::Leased(lease) };
        Lane::of(run).start(supervisor);
    }
    Ok(())
}

fn refuse(supervisor: &Supervisor, app: &Name, taken: &SharedRun, reason: &Reason) -> Result<()> {
    let Some(token) = taken.token() else { return Ok(()) };
    let record = Record { started_at: Utc::now(), ..taken.record(app) }.ended(Outcome::Failed, Some(reason));
    let result = SharedRun::of(&record, taken.retention(), token);
    supervisor.cluster.record_end(app, &result, None, KeptOutput::default())?;
    supervisor.report(Report::ended_without_output(record, None));
    Ok(())
}
