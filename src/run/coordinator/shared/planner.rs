//! Only a few hosts, the planners, claim the shared slots that are due together. The others stand by, and take
//! over unless Redis soon says that all have been claimed.
//!
//! The claims alone decide who has a slot. So it does no harm if two hosts plan at once, or if a host of
//! release 92f9112 claims without asking.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::cluster::{PlannerReply, PlannerRequest, WorkId, host_zone};
use crate::model::claim::{ClaimKind, TickMode};
use crate::model::name::{Name, stable_hash};
use crate::model::record::Trigger;
use crate::run::coordinator::{ClaimState, send_to_executors};
use crate::run::lane::Lane;
use crate::run::{QueuedRun, Report, Supervisor};
use crate::sys::lock_unpoisoned;

/// How long a host stands by before it asks again. It is as long as a planner's lease.
const STANDBY_TIME: Duration = Duration::from_secs(2);
const STANDBY_JITTER_MS: u64 = 500;

/// For this long an answer of Redis says whether this host or another is planning.
const ANSWER_AGE: Duration = Duration::from_secs(4);

/// The planners of `on_one_server` events also run them, so there are several. Twice as many join at each
/// takeover, since those that there are must be busy.
const FIRST_PLANNERS: usize = 8;

const MOST_KNOWN_SETS: usize = 4096;

/// The slots of one app that this process is to claim together. They are all routed, or none is.
pub(in crate::run) struct SlotSet {
    app: Name,
    id: WorkId,
    /// The same for each set of these events.
    events_hash: u64,
    size: usize,
    is_routed: bool,
    is_live: bool,
    /// How many claims are yet to be answered.
    unanswered: AtomicUsize,
    role: Mutex<Role>,
}

enum Role {
    Unasked,
    Planner,
    Standby { lanes: Vec<Lane>, refusals: u32 },
    Done,
}

/// What this process knows of the planners of each app.
#[derive(Default)]
pub(in crate::run) struct Planners(Mutex<HashMap<Name, AppPlanners>>);

#[derive(Default)]
struct AppPlanners {
    granted_at: Option<Instant>,
    refused_at: Option<Instant>,
    /// What Redis has last answered for a set of these events.
    replies: HashMap<u64, PlannerReply>,
    /// `Some` while a thread watches them.
    standing_by: Option<Vec<Arc<SlotSet>>>,
}

impl Planners {
    fn with<T>(&self, app: &Name, work: impl FnOnce(&mut AppPlanners) -> T) -> T {
        work(lock_unpoisoned(&self.0).entry(app.clone()).or_default())
    }
}

impl AppPlanners {
    /// Whether recent answers suggest that another host is the planner. Then there is no need to ask yet,
    /// and one call can cover the slots of several seconds.
    fn is_planned_elsewhere(&self, set: &SlotSet) -> bool {
        let is_recent = |at: Option<Instant>| at.is_some_and(|at| at.elapsed() < ANSWER_AGE);
        // The executors have every routed event, but another event may be this host's alone.
        let last_reply = self.replies.get(&set.events_hash);
        set.is_live
            && set.most_planners(0) == 1
            && is_recent(self.refused_at)
            && !is_recent(self.granted_at)
            && last_reply.map_or(set.is_routed, |reply| *reply != PlannerReply::Granted)
    }

    fn note(&mut self, set: &SlotSet, reply: PlannerReply) {
        if self.replies.len() >= MOST_KNOWN_SETS {
            self.replies.clear();
        }
        self.replies.insert(set.events_hash, reply);
        if reply != PlannerReply::Granted {
            self.refused_at = Some(Instant::now());
        } else if set.most_planners(0) == 1 {
            self.granted_at = Some(Instant::now());
        }
    }
}

/// Puts each shared run that is due by the clock in its set, unless it has one.
pub(in crate::run) fn form_sets<'a>(runs: impl IntoIterator<Item = &'a mut QueuedRun>) {
    let mut sets: BTreeMap<_, (TickMode, Vec<&mut QueuedRun>)> = BTreeMap::new();
    for run in runs {
        if let ClaimState::Deferred { claim: ClaimKind::Slot, mode, set: None, .. } = run.claim
            && run.attempt.trigger == Trigger::Schedule
        {
            let kind = (run.job.id.app.clone(), run.job.route().is_some());
            sets.entry(kind).or_insert_with(|| (mode, Vec::new())).1.push(run);
        }
    }
    for ((app, is_routed), (mode, runs)) in sets {
        let names: Vec<&Name> = runs.iter().map(|run| &run.job.id.name).collect();
        let slots: Vec<i64> =
            runs.iter().map(|run| run.attempt.slot.unwrap_or_default().timestamp()).collect();
        // A host with another zone than the rest must not keep them from planning.
        let zone = host_zone(runs.iter().map(|run| &*run.job));
        let events_hash = stable_hash(serde_json::to_vec(&(names, zone, is_routed)).unwrap_or_default());
        let slot_set = Arc::new(SlotSet {
            app,
            id: stable_hash(serde_json::to_vec(&(events_hash, slots, mode)).unwrap_or_default()).into(),
            events_hash,
            size: runs.len(),
            is_routed,
            is_live: mode == TickMode::Live,
            unanswered: runs.len().into(),
            role: Mutex::new(Role::Unasked),
        });
        for run in runs {
            if let ClaimState::Deferred { set, .. } = &mut run.claim {
                *set = Some(slot_set.clone());
            }
        }
    }
}

impl SlotSet {
    pub(in crate::run) fn of(run: &QueuedRun) -> Option<&Arc<Self>> {
        if let ClaimState::Deferred { set, .. } = &run.claim { set.as_ref() } else { None }
    }

    fn most_planners(&self, refusals: u32) -> usize {
        if self.is_routed { 1 } else { self.size.min(FIRST_PLANNERS << refusals.min(16)) }
    }

    /// Notes that Redis has given one of the slots to this host or to another.
    pub(super) fn note_claimed(&self, supervisor: &Supervisor) {
        if self.unanswered.fetch_sub(1, Ordering::Relaxed) == 1 {
            // Without it the other hosts claim too, and are refused.
            let _ = supervisor.cluster.finish_planning(&self.app, &self.id);
        }
    }

    fn ask(self: &Arc<Self>, supervisor: &Arc<Supervisor>) -> Role {
        let is_planned_elsewhere =
            supervisor.planners.with(&self.app, |known| known.is_planned_elsewhere(self));
        let reply = match is_planned_elsewhere {
            true => Some(PlannerReply::Taken),
            false => lease_planner(supervisor, &self.app, &[(self, 0)]).pop(),
        };
        match reply {
            Some(PlannerReply::Done) => Role::Done,
            Some(PlannerReply::Taken) if watch(supervisor, self) => {
                Role::Standby { lanes: Vec::new(), refusals: (!is_planned_elsewhere).into() }
            }
            _ => Role::Planner,
        }
    }
}

/// Gives the run back if this host is to claim it. Else it also takes the rest of its set out of the lane.
pub(in crate::run) fn keep_if_planner(
    supervisor: &Arc<Supervisor>,
    run: QueuedRun,
    lane: &mut Lane,
) -> Option<QueuedRun> {
    let Some(set) = SlotSet::of(&run).cloned() else { return Some(run) };
    let mut role = lock_unpoisoned(&set.role);
    if matches!(*role, Role::Unasked) {
        *role = set.ask(supervisor);
    }
    if matches!(*role, Role::Planner) {
        return Some(run);
    }
    let is_of_set = |run: &QueuedRun| SlotSet::of(run).is_some_and(|other| Arc::ptr_eq(other, &set));
    let (runs, others) = [run].into_iter().chain(lane.runs.drain(..)).partition(is_of_set);
    lane.runs = others;
    let left = Lane { runs, order: lane.order, ..Lane::default() };
    for QueuedRun { attempt, .. } in &left.runs {
        supervisor.report(match *role {
            Role::Done => Report::served_already(attempt),
            _ => Report::Elsewhere {
                attempt: attempt.clone(),
                reason: Some("another host is claiming its slot".into()),
            },
        });
    }
    if let Role::Standby { lanes, .. } = &mut *role {
        lanes.push(left);
    }
    None
}

/// Empty if Redis cannot be used. The claims are then tried, and say so.
fn lease_planner(supervisor: &Supervisor, app: &Name, sets: &[(&Arc<SlotSet>, u32)]) -> Vec<PlannerReply> {
    let requests: Vec<_> = sets
        .iter()
        .map(|(set, refusals)| PlannerRequest { id: &set.id, most_planners: set.most_planners(*refusals) })
        .collect();
    let replies = supervisor.cluster.lease_planner(app, &requests).unwrap_or_default();
    supervisor.planners.with(app, |known| {
        sets.iter().zip(&replies).for_each(|((set, _), reply)| known.note(set, *reply));
    });
    replies
}

/// Says whether a thread now watches the set.
fn watch(supervisor: &Arc<Supervisor>, set: &Arc<SlotSet>) -> bool {
    supervisor.planners.with(&set.app, |known| {
        let has_thread =
            known.standing_by.is_some() || supervisor.spawn_with(set.app.clone(), stand_by).is_none();
        if has_thread {
            known.standing_by.get_or_insert_default().push(set.clone());
        }
        has_thread
    })
}

fn stand_by(supervisor: &Arc<Supervisor>, app: Name) {
    let mut sets = Vec::new();
    loop {
        let jitter = Duration::from_millis(fastrand::u64(..STANDBY_JITTER_MS));
        let is_closing = supervisor.closing.sleep_unless_requested(STANDBY_TIME + jitter);
        supervisor.planners.with(&app, |known| sets.append(known.standing_by.get_or_insert_default()));
        sets = take_over_unplanned(supervisor, &app, sets);
        if is_closing {
            // Other hosts have them. This also breaks the cycle of references between a set and its runs.
            sets.drain(..).for_each(|set| *lock_unpoisoned(&set.role) = Role::Done);
        }
        let stop = |known: &mut AppPlanners| known.standing_by.take_if(|new| new.is_empty()).is_some();
        if sets.is_empty() && supervisor.planners.with(&app, stop) {
            return;
        }
    }
}

/// Gives the sets that other hosts are still claiming.
fn take_over_unplanned(
    supervisor: &Arc<Supervisor>,
    app: &Name,
    sets: Vec<Arc<SlotSet>>,
) -> Vec<Arc<SlotSet>> {
    let refusals_of = |set: &SlotSet| match *lock_unpoisoned(&set.role) {
        Role::Standby { refusals, .. } => refusals,
        _ => 0,
    };
    let asked: Vec<_> = sets.iter().map(|set| (set, refusals_of(set))).collect();
    let mut replies = lease_planner(supervisor, app, &asked).into_iter();
    let (mut taken, mut own) = (Vec::new(), Vec::new());
    for set in sets {
        let mut role = lock_unpoisoned(&set.role);
        match (replies.next(), &mut *role) {
            (Some(PlannerReply::Taken), Role::Standby { refusals, .. }) => {
                *refusals += 1;
                taken.push(set.clone());
            }
            (Some(PlannerReply::Granted) | None, Role::Standby { lanes, .. }) => {
                own.append(lanes);
                *role = Role::Planner;
            }
            _ => *role = Role::Done,
        }
    }
    send_to_executors(supervisor, &mut own);
    own.into_iter().for_each(|lane| lane.start(supervisor));
    taken
}
