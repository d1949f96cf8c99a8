//! What a claimed run must pass before its first attempt. Each gate has a file, and a line in [`gates_of`].

mod active;
mod calendar;
mod conditions;
mod jitter;
mod laravel;
mod lock;

use std::time::Duration;

use super::lane::Lane;
use super::{Cancel, NotStarted, Run};
use crate::model::reason::Reason;
use crate::model::record::Trigger;
use crate::state::LockGuard;
use active::{Active, ContextReady};
use calendar::NotServedBefore;
use conditions::Conditions;
use jitter::Jitter;
use laravel::LaravelFilters;
use lock::LockGate;

trait Gate {
    /// After [`Decision::Wait`] it is asked again.
    fn decide(&mut self, run: &Run, lane: &mut Lane) -> Result<Decision, Cancel>;
}

pub(super) enum Decision {
    Go(Held),
    Wait { reason: Reason, ask_again_in: Duration },
    Skip(Reason),
    Fail(Reason),
}

impl Decision {
    /// Go, with nothing held.
    pub const GO: Self = Self::Go(Held { lock: None });
}

/// What a run keeps from its gates until its last attempt has ended. Dropping it releases them.
#[derive(Default)]
pub(super) struct Held {
    pub lock: Option<Box<LockGuard>>,
}

impl Held {
    fn and(self, more: Self) -> Self {
        Self { lock: self.lock.or(more.lock) }
    }
}

/// The gates that apply to this run, in order.
fn gates_of(Run { job, attempt, .. }: &Run) -> Vec<Box<dyn Gate>> {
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
    gates.push(Box::new(ContextReady));
    let quick_gates = gates.len();
    // As in Laravel, a run that was asked for is not subject to `when` and `skip`. Nor is a retry.
    if attempt.trigger != Trigger::Manual && attempt.number == 1 {
        if job.hooks.has_tests() {
            gates.push(Box::new(Conditions));
        }
        if job.laravel_task().is_some() {
            gates.push(Box::new(LaravelFilters));
        }
    }
    if let Some((lock, mutex)) = job.lock.as_ref().zip(job.mutex()) {
        gates.push(Box::new(LockGate::new(mutex, lock.on_overlap)));
    }
    // The others take time, in which someone may have stopped or paused the run.
    if gates.len() > quick_gates {
        gates.push(Box::new(Active));
    }
    gates
}

pub(super) fn pass_all(run: &Run, lane: &mut Lane) -> Result<Held, NotStarted> {
    let mut held = Held::default();
    for gate in gates_of(run) {
        held = held.and(pass(gate, run, lane)?);
    }
    Ok(held)
}

fn pass(mut gate: Box<dyn Gate>, run: &Run, lane: &mut Lane) -> Result<Held, NotStarted> {
    let mut has_waited = false;
    loop {
        match gate.decide(run, lane)? {
            Decision::Go(held) => return Ok(held),
            Decision::Skip(reason) => return Err(NotStarted::Skipped(reason)),
            Decision::Fail(reason) => return Err(NotStarted::Failed(reason)),
            Decision::Wait { reason, ask_again_in } => {
                if !has_waited {
                    has_waited = true;
                    lane.yield_to_rest(run);
                    run.update_store(|store| store.note_wait(run.attempt.id, &reason));
                    run.report_waiting(&reason);
                }
                run.wait_cancellable(ask_again_in)?;
            }
        }
    }
}
