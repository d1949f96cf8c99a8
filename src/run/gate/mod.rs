//! What a claimed run must pass before its first attempt. Each gate has a file, and a line in [`gates_of`].

mod active;
mod calendar;
mod conditions;
mod jitter;
mod laravel;
mod lock;
mod needs;
mod pool;

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use super::lane::Lane;
use super::{Cancel, NotStarted, Run};
use crate::model::name::Name;
use crate::model::pool::Rank;
use crate::model::reason::Reason;
use crate::model::record::Trigger;
use crate::state::{self, LockGuard};
use active::{Active, ContextReady};
use calendar::NotServedBefore;
use conditions::Conditions;
use jitter::Jitter;
use laravel::LaravelFilters;
use lock::LockGate;
use needs::Needs;
pub(super) use pool::PlaceRequest;
use pool::PoolGate;

trait Gate: Send {
    /// After [`Decision::Wait`] and [`Decision::Suspend`] it is asked again.
    fn decide(&mut self, run: &Run, lane: &mut Lane) -> Result<Decision, Cancel>;

    /// Whether it starts a process, which other runs should not have to wait for.
    fn is_slow(&self) -> bool {
        false
    }

    /// Whether a run that it has suspended is worth asking for again.
    fn is_affected_by(&mut self, _: News) -> bool {
        true
    }
}

pub(super) enum Decision {
    Go(Held),
    /// The run keeps its thread meanwhile.
    Wait {
        reason: Reason,
        ask_again_in: Duration,
    },
    /// The run waits for the end of others, without a thread.
    Suspend {
        reason: Reason,
        awaited: Awaited,
    },
    Skip(Reason),
    Fail(Reason),
}

pub(super) enum Awaited {
    Parents,
    /// In the pool of this name.
    Place(Name, Rank),
}

#[derive(Clone, Copy)]
pub(super) enum News<'a> {
    /// Runs of these events have ended.
    Ended(&'a HashSet<Name>),
    /// Time has passed, in which anything may have happened.
    Unknown,
}

impl News<'_> {
    fn concerns(self, event: &Name) -> bool {
        match self {
            Self::Ended(events) => events.contains(event),
            Self::Unknown => true,
        }
    }
}

impl Decision {
    /// Go, with nothing held.
    pub const GO: Self = Self::Go(Held { lock: None, place: None });
}

impl From<state::Error> for Decision {
    fn from(error: state::Error) -> Self {
        Self::Fail(Reason::CannotStart(error.to_string()))
    }
}

/// What a run keeps from its gates until its last attempt has ended. Dropping it releases them.
#[derive(Default)]
pub(super) struct Held {
    pub lock: Option<Box<LockGuard>>,
    /// In a pool of this host.
    pub place: Option<Box<LockGuard>>,
}

impl Held {
    fn and(self, more: Self) -> Self {
        Self { lock: self.lock.or(more.lock), place: self.place.or(more.place) }
    }
}

/// The gates that apply to this run, in order.
fn gates_of(run @ Run { job, attempt, .. }: &Run) -> Vec<Box<dyn Gate>> {
    let mut gates: Vec<Box<dyn Gate>> = Vec::new();
    if let Some(limit) = job.policy.jitter.filter(|limit| attempt.trigger.is_timed() && !limit.is_zero()) {
        gates.push(Box::new(Jitter::new(&job.id, limit)));
    }
    gates.push(Box::new(Active));
    if job.timing.as_ref().is_some_and(|rule| rule.depends_on_calendar())
        && attempt.trigger != Trigger::Parent
        && attempt.kind.keeps_record()
    {
        gates.push(Box::new(NotServedBefore));
    }
    let quick_gates = gates.len();
    if let Some(slot) = attempt.slot.filter(|_| !job.policy.needs.is_empty() && attempt.number == 1) {
        gates.push(Box::new(Needs::new(run, slot)));
    }
    gates.push(Box::new(ContextReady));
    // As in Laravel, a run that was asked for is not subject to `when` and `skip`. Nor is a retry.
    if attempt.trigger != Trigger::Manual && attempt.number == 1 {
        if job.hooks.has_tests() {
            gates.push(Box::new(Conditions));
        }
        // A suspended run keeps no PHP, so in a pool the attempt asks the filters.
        if job.laravel_task().is_some() && job.pool.is_none() {
            gates.push(Box::new(LaravelFilters));
        }
    }
    let lock = job.lock.as_ref().zip(job.mutex()).map(|(lock, mutex)| LockGate::new(mutex, lock.on_overlap));
    if let Some(pool) = &job.pool {
        gates.push(Box::new(PoolGate::new(run, pool, lock)));
        // A run that is suspended gives up its context.
        gates.push(Box::new(ContextReady));
    } else if let Some(lock) = lock {
        gates.push(Box::new(lock));
    }
    // Any later gate but `ContextReady` takes time, in which someone may stop or pause the run.
    if gates.len() > quick_gates + 1 {
        gates.push(Box::new(Active));
    }
    gates
}

/// How far a run has come through its gates.
pub(super) struct Gates {
    ahead: VecDeque<Box<dyn Gate>>,
    held: Held,
    /// What the next gate answered while the run was suspended.
    answer: Option<Result<Decision, Cancel>>,
    /// The reason for the wait at that gate, as it was last stored for `ps`.
    noted: Option<String>,
}

pub(super) enum Passage {
    Through(Held),
    /// The run keeps its [`Gates`], and later goes on from the one that suspended it.
    Suspended(Awaited),
}

pub(super) fn pass_all(run: &mut Run, lane: &mut Lane) -> Result<Passage, NotStarted> {
    let passage = pass_each(run, lane);
    // The job comes next, or the hooks of a failure, and either can take long.
    if matches!(
        passage,
        Ok(Passage::Through(_)) | Err(NotStarted::Failed(_) | NotStarted::Cancelled(Cancel::Stopped(_)))
    ) {
        lane.yield_if_side_by_side(run);
    }
    passage
}

fn pass_each(run: &mut Run, lane: &mut Lane) -> Result<Passage, NotStarted> {
    let begin =
        |run: &Run| Gates { ahead: gates_of(run).into(), held: Held::default(), answer: None, noted: None };
    let mut gates = run.gates.take().unwrap_or_else(|| begin(run));
    let mut is_waiting = false;
    while let Some(gate) = gates.ahead.front_mut() {
        if gate.is_slow() {
            lane.yield_if_side_by_side(run);
        }
        match gates.answer.take().unwrap_or_else(|| gate.decide(run, lane))? {
            Decision::Go(more) => {
                gates.ahead.pop_front();
                (gates.held, gates.noted, is_waiting) = (gates.held.and(more), None, false);
            }
            Decision::Skip(reason) => return Err(NotStarted::Skipped(reason)),
            Decision::Fail(reason) => return Err(NotStarted::Failed(reason)),
            Decision::Wait { reason, ask_again_in } => {
                if !std::mem::replace(&mut is_waiting, true) {
                    lane.yield_to_rest(run);
                    gates.note_wait(run, &reason);
                }
                run.wait_cancellable(ask_again_in)?;
            }
            Decision::Suspend { reason, awaited } => {
                gates.note_wait(run, &reason);
                run.gates = Some(gates);
                return Ok(Passage::Suspended(awaited));
            }
        }
    }
    Ok(Passage::Through(gates.held))
}

/// Asks the gate that has suspended the run, if the news may matter to it. `true` if the run is to go on.
pub(super) fn ask_again(run: &mut Run, news: News) -> bool {
    let Some(mut gates) = run.gates.take() else { return true };
    if let Some(gate) = gates.ahead.front_mut()
        && gate.is_affected_by(news)
    {
        match gate.decide(run, &mut Lane::default()) {
            Ok(Decision::Suspend { reason, .. }) => gates.note_wait(run, &reason),
            answer => gates.answer = Some(answer),
        }
    }
    run.gates.insert(gates).answer.is_some()
}

impl Gates {
    fn note_wait(&mut self, run: &Run, reason: &Reason) {
        let before = self.noted.replace(reason.to_string());
        if before != self.noted {
            run.coordinator.note_wait(run, reason);
        }
        if before.is_none() {
            run.report_waiting(reason);
        }
    }
}
