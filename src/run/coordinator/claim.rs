//! A run's claim, in two steps: `admit` when it is due, and `claim` when its turn comes in its lane.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::shared::{self, Lease, Shared, SlotSet};
use super::{enqueue, local};
use crate::model::claim::{ClaimKind, TickMode};
use crate::model::event::LinkedJobs;
use crate::model::job::Job;
use crate::model::params::Params;
use crate::model::record::Attempt;
use crate::model::run_kind::RunKind;
use crate::run::lane::Lane;
use crate::run::{QueuedRun, Run, Supervisor};
use crate::sys::linux;

/// A run that is due or was asked for, before any claim.
pub(in crate::run) struct WantedRun<'a> {
    pub attempt: Attempt,
    pub job: &'a Arc<Job>,
    pub claim: ClaimKind,
}

/// How far the claim of a queued run has come.
#[derive(Serialize, Deserialize)]
pub(in crate::run) enum ClaimState {
    /// Claimed in this host's state.
    Recorded,
    /// The state could not be written, and the run goes ahead without it.
    Unrecorded,
    /// To be claimed in Redis when its turn comes, so that a host that is free gets it.
    Deferred {
        claim: ClaimKind,
        mode: TickMode,
        /// The uptime at which it was queued.
        since: Duration,
        /// Set by the process that runs its lane.
        #[serde(skip)]
        set: Option<Arc<SlotSet>>,
    },
    /// Taken from an executor's queue. Such a run is never detached.
    #[serde(skip)]
    Leased(Arc<Lease>),
    /// It has been waiting at a gate.
    #[serde(skip)]
    Resumed(Box<Run>),
}

/// Claims the local runs in one transaction, and defers the shared ones. The answers are in the
/// same order, with `None` for a run that is not to start.
pub(in crate::run) fn admit(
    supervisor: &Supervisor,
    mut wanted: Vec<WantedRun>,
    linked: &LinkedJobs,
    mode: TickMode,
) -> Vec<Option<QueuedRun>> {
    for WantedRun { attempt, job, claim } in &mut wanted {
        attempt.shared = job.sharing.is_some();
        attempt.renamed_from.clone_from(&job.renamed_from);
        if matches!(claim, ClaimKind::Boot | ClaimKind::Start) {
            attempt.kind = RunKind::Boot;
        } else if matches!(claim, ClaimKind::PastSlot(_)) && attempt.kind.is_usual() {
            attempt.kind = if attempt.trigger.is_timed() { RunKind::CatchUpAll } else { RunKind::PastSlot };
        } else if mode == TickMode::Rehearsal {
            attempt.kind = RunKind::Rehearsal;
        }
        if !attempt.trigger.is_asked_for() {
            attempt.params = Params::defaults(&job.params);
        }
    }
    let local: Vec<&WantedRun> = wanted.iter().filter(|run| run.job.sharing.is_none()).collect();
    let mut local_claims = local::claim_all(supervisor, &local, mode).into_iter();
    let queue = |WantedRun { attempt, job, claim }: WantedRun| {
        let claim = match attempt.shared {
            true => ClaimState::Deferred { claim, mode, since: linux::uptime(), set: None },
            false => local_claims.next()??,
        };
        Some(QueuedRun { attempt, job: job.clone(), linked: linked.clone(), claim })
    };
    wanted.into_iter().map(queue).collect()
}

/// A shared foreground run is claimed only when its turn comes. Until then its children must not take it for missed.
pub(in crate::run) fn note_queued_parents(supervisor: &Arc<Supervisor>, lane: &Lane) {
    let is_deferred =
        |run: &&QueuedRun| run.job.is_needed && matches!(run.claim, ClaimState::Deferred { .. });
    let deferred = lane.runs.iter().skip(1).filter(is_deferred);
    let slots: Vec<_> = deferred.filter_map(|run| Some((run.job.id.clone(), run.attempt.slot?))).collect();
    if !slots.is_empty() {
        supervisor.spawn(move |supervisor| {
            for slots in slots.chunk_by(|(event, _), (next, _)| event.app == next.app) {
                supervisor.report_if_err(supervisor.cluster.note_queued(&slots[0].0.app, slots));
            }
        });
    }
}

/// Takes the runs with a `route` out of their lanes. They go through the pipeline on an executor.
pub(in crate::run) fn send_to_executors(supervisor: &Arc<Supervisor>, lanes: &mut [Lane]) {
    let mut routed = Vec::new();
    for lane in lanes.iter_mut().filter(|lane| lane.runs.iter().any(|run| run.job.route().is_some())) {
        let (away, here): (Vec<_>, Vec<_>) = lane.runs.drain(..).partition(|run| run.job.route().is_some());
        routed.extend(away);
        lane.runs = here.into();
    }
    if !routed.is_empty() {
        supervisor.spawn(move |supervisor| shared::claim_routed(supervisor, routed));
    }
}

/// Completes the claim of a run whose turn has come, and chooses its coordinator. `None` if the run
/// is not this host's. Runs behind it in `lane` that are left to other hosts too are taken out.
pub(in crate::run) fn claim(supervisor: &Arc<Supervisor>, queued: QueuedRun, lane: &mut Lane) -> Option<Run> {
    let queued = shared::keep_if_planner(supervisor, queued, lane)?;
    let run = |attempt| Run::new(supervisor, attempt, &queued.job, &queued.linked);
    let (attempt, lease) = match queued.claim {
        ClaimState::Recorded => return Some(Run { recorded: true, ..run(queued.attempt) }),
        ClaimState::Resumed(run) => return Some(*run),
        ClaimState::Unrecorded => return Some(run(queued.attempt)),
        ClaimState::Deferred { .. } => {
            let granted = shared::claim_for_this_host(supervisor, &queued);
            if granted.is_none() && queued.attempt.fills_gap() {
                lane.drop_gaps_of(&queued.attempt.event);
            }
            granted?
        }
        ClaimState::Leased(lease) => (queued.attempt, lease),
    };
    let mut run = Run { coordinator: Box::new(Shared { lease }), ..run(attempt) };
    run.recorded = supervisor.report_if_err(enqueue(&run)).is_some();
    Some(run)
}
