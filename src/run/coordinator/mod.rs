//! Who has a say in a run: this host alone, or this host and a lease in Redis.
//!
//! [`claim`] chooses a run's [`Coordinator`] once, and the pipeline then calls that.

mod local;
mod local_pool;
pub(super) mod shared;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use serde::{Deserialize, Serialize};

use super::finalize::End;
use super::gate::{Decision, PlaceRequest};
use super::lane::Lane;
use super::{Cancel, NotStarted, QueuedRun, Run, Supervisor};
use crate::model::claim::{ClaimKind, TickMode};
use crate::model::event::LinkedJobs;
use crate::model::job::{Job, LockRequest};
use crate::model::params::Params;
use crate::model::pause::PauseScope;
use crate::model::reason::Reason;
use crate::model::record::{Attempt, LastSuccess, Record, RunId, Trigger};
use crate::model::run_kind::RunKind;
use crate::model::summary::Holder;
use crate::state::{self, ProcessInfo};
use crate::sys::linux;
use crate::sys::procfs::ProcessId;
pub(super) use local::{Local, enqueue};
pub(super) use shared::form_sets;
use shared::{Lease, Shared, SlotSet};

/// The methods are in the order in which a run comes to them.
pub(super) trait Coordinator: Send {
    /// Why someone has asked for the run to be stopped, if anyone has.
    fn stop_reason(&self, run: &Run) -> Option<Reason>;

    /// Whether that was asked for through Redis. It costs no query.
    fn is_stopped_remotely(&self) -> bool;

    /// The pause that holds the run back at its gates.
    fn pause(&self, run: &Run) -> Option<PauseScope>;

    /// Says for what the run waits, to `ps` and `status`.
    fn note_wait(&self, run: &Run, reason: &Reason);

    /// Takes the lock among hosts, which comes before this host's file lock.
    fn lock(&self, run: &Run, request: &LockRequest) -> Result<Decision, Cancel>;

    /// Whether the lock among hosts entitles the run to take the file lock from this holder.
    fn overrides_holder(&self, run: &Run, holder: &Holder) -> state::Result<bool>;

    /// Takes a place in the run's pool, or else joins its queue.
    fn take_place(&self, run: &Run, request: &mut PlaceRequest) -> Result<Decision, Cancel>;

    /// Leaves the queue, and gives back a place that is not in [`Decision::Go`].
    fn leave_pool(&self, run: &Run) -> Result<(), Cancel>;

    /// The attempt may start only if this succeeds. It gives the last success as of now, which saves Redis a call.
    fn record_start(&self, run: &Run, record: &Record) -> Result<LastSuccess, NotStarted>;

    /// The command or a `before` hook may start only if this succeeds.
    fn process_starting(&self, run: &Run) -> io::Result<()>;

    fn process_started(&self, run: &Run, process: &ProcessInfo);

    fn output_written(&self);

    /// If the run's right to go on has expired, how long its processes have to end.
    fn grace_if_expired(&self, run: &Run) -> Option<Duration>;

    /// These processes have outlived KILL.
    fn note_survivors(&self, survivors: &[ProcessId]);

    fn process_ended(&self, run: &Run);

    /// Records the end, and withdraws from `end` a retry or followers that may not go ahead. Says
    /// whether this host's state now has the end and the retry.
    fn record_end(&self, run: &Run, end: &mut End) -> bool;

    /// Whether the store from which the event's health is read has this run.
    fn has_record(&self, run: &Run) -> bool;

    /// Offers a run that will not start here to `catch_up` or to another executor. `false` if
    /// nobody could take it, so that its end must still be recorded.
    fn give_back(&self, run: &Run, reason: &Reason) -> bool;
}

/// A run that is due or was asked for, before any claim.
pub(super) struct WantedRun<'a> {
    pub attempt: Attempt,
    pub job: &'a Arc<Job>,
    pub claim: ClaimKind,
}

/// How far the claim of a queued run has come.
#[derive(Serialize, Deserialize)]
pub(super) enum ClaimState {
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
        /// The process that runs its lane forms that.
        #[serde(skip)]
        set: Option<Arc<SlotSet>>,
    },
    /// Taken from an executor's queue. Such a run is never detached.
    #[serde(skip)]
    Leased(Arc<Lease>),
    /// It has been waiting at a gate.
    #[serde(skip)]
    Complete(Box<Run>),
}

/// Claims the local runs in one transaction, and defers the shared ones. The answers are in the
/// same order, with `None` for a run that is not to start.
pub(super) fn admit(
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
pub(super) fn note_queued_parents(supervisor: &Arc<Supervisor>, lane: &Lane) {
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
pub(super) fn send_to_executors(supervisor: &Arc<Supervisor>, lanes: &mut [Lane]) {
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
pub(super) fn claim(supervisor: &Arc<Supervisor>, queued: QueuedRun, lane: &mut Lane) -> Option<Run> {
    let queued = shared::if_planner(supervisor, queued, lane)?;
    let run = |attempt| Run::new(supervisor, attempt, &queued.job, &queued.linked);
    let (attempt, lease) = match queued.claim {
        ClaimState::Recorded => return Some(Run { recorded: true, ..run(queued.attempt) }),
        ClaimState::Complete(run) => return Some(*run),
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

/// When each host runs the parent for itself and the follower is shared, all ask for the same run
/// id, and Redis grants it to one.
pub(super) fn follower_attempt(Run { attempt: parent, job, .. }: &Run, follower: &Job) -> Attempt {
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
