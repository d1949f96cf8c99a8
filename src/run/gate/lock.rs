//! `without_overlapping`, `mutex` and `on_overlap`: first the coordinator's lock, then this host's file.
//! cluster/lua/leases.lua has the same rules for the lock in Redis.

use std::time::Duration;

use chrono::Utc;

use super::{Decision, Gate, Held};
use crate::model::job::{LockMode, LockRequest, OnOverlap};
use crate::model::name::MutexId;
use crate::model::reason::Reason;
use crate::model::record::RunId;
use crate::model::summary::Holder;
use crate::run::lane::Lane;
use crate::run::{Cancel, Run, kill_run};
use crate::state::{self, FileLock, TryLock};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct LockGate {
    request: LockRequest,
    has_coordinators_lock: bool,
    /// Only one run of an event may wait for the lock, and it holds this meanwhile.
    wait_lock: Option<FileLock>,
    /// The last holder that this run has killed.
    replaced: Option<RunId>,
}

impl Gate for LockGate {
    fn decide(&mut self, run: &Run, _: &mut Lane) -> Result<Decision, Cancel> {
        self.ask(run, LockMode::Take)
    }
}

/// Health treats a slot that is lost to another event differently.
fn naming_other_event(run: &Run, reason: Reason) -> Reason {
    let (Reason::LockHeld(_, holder) | Reason::LockHeldAndAwaited(_, holder)) = &reason else {
        return reason;
    };
    match holder.event.clone().filter(|event| !run.job.is_named(event)) {
        Some(event) => Reason::HeldByOtherEvent(reason.into(), event),
        None => reason,
    }
}

impl LockGate {
    pub fn new(mutex: MutexId, on_overlap: OnOverlap) -> Self {
        let request = LockRequest { mutex, on_overlap, mode: LockMode::Take };
        Self { request, has_coordinators_lock: false, wait_lock: None, replaced: None }
    }

    pub fn ask(&mut self, run: &Run, mode: LockMode) -> Result<Decision, Cancel> {
        self.request.mode = mode;
        Ok(match self.lock(run)? {
            Decision::Skip(reason) => Decision::Skip(naming_other_event(run, reason)),
            other => other,
        })
    }

    /// For a run that now waits for something else.
    pub fn stop_waiting(&mut self) {
        self.wait_lock = None;
    }

    fn lock(&mut self, run: &Run) -> Result<Decision, Cancel> {
        if !self.has_coordinators_lock {
            match run.coordinator.lock(run, &self.request)? {
                Decision::Go(_) => self.has_coordinators_lock = self.request.mode == LockMode::Take,
                other => return Ok(other),
            }
        }
        Ok(self.lock_file(run).unwrap_or_else(Decision::from))
    }

    fn lock_file(&mut self, run: &Run) -> state::Result<Decision> {
        let state = &run.supervisor.state;
        loop {
            let (mutex, mode) = (&self.request.mutex, self.request.mode);
            let holder = match mode {
                LockMode::Look => match state.lock_holder(mutex)? {
                    Some(holder) => holder,
                    None => return Ok(Decision::GO),
                },
                LockMode::Take => {
                    match state.take_lock(mutex, Holder::new(&run.attempt), run.attempt.id.tree())? {
                        TryLock::Acquired(lock) => {
                            return Ok(Decision::Go(Held { lock: Some(lock), place: None }));
                        }
                        TryLock::Busy(holder) => holder,
                    }
                }
            };
            if run.coordinator.overrides_holder(run, &holder)? {
                if mode == LockMode::Look {
                    return Ok(Decision::GO);
                }
                state.release_lock(mutex, holder.run)?;
            } else if let Some(decision) = self.on_busy(run, holder)? {
                return Ok(decision);
            }
        }
    }

    /// `None` once it has killed the holder, so that the lock is worth another try.
    fn on_busy(&mut self, run: &Run, holder: Holder) -> state::Result<Option<Decision>> {
        let (state, mutex, on_overlap) =
            (&run.supervisor.state, self.request.mutex.clone(), self.request.on_overlap);
        let skips = match on_overlap {
            OnOverlap::Skip => true,
            OnOverlap::Wait | OnOverlap::Queue => false,
            OnOverlap::Replace => holder_is_newer(run, &holder)?,
        };
        if skips {
            return Ok(Some(Decision::Skip(Reason::LockHeld(mutex, holder))));
        }
        let to_replace =
            holder.run.filter(|old| on_overlap == OnOverlap::Replace && self.replaced != Some(*old));
        if self.wait_lock.is_none() && on_overlap != OnOverlap::Queue {
            self.wait_lock = state.take_wait_lock(&run.job.id)?;
            if self.wait_lock.is_none() {
                return Ok(Some(Decision::Skip(Reason::LockHeldAndAwaited(mutex, holder))));
            }
            // A kill can take long, so the run first reports that it waits.
            let ask_again_in = if to_replace.is_some() { Duration::ZERO } else { POLL_INTERVAL };
            return Ok(Some(Decision::Wait { reason: Reason::LockHeld(mutex, holder), ask_again_in }));
        }
        let Some(old) = to_replace else {
            return Ok(Some(Decision::Wait {
                reason: Reason::LockHeld(mutex, holder),
                ask_again_in: POLL_INTERVAL,
            }));
        };
        let reason = match holder.event {
            Some(event) if !run.job.is_named(&event) => {
                Reason::ReplacedByOtherEvent(run.attempt.id, run.job.id.name.clone())
            }
            _ => Reason::ReplacedBy(run.attempt.id),
        };
        kill_run(state, old, &reason)?;
        self.replaced = Some(old);
        Ok(None)
    }
}

/// A run that was delayed must not replace a newer one. Slots decide within one event, and otherwise
/// the order of queueing does. A time in the future, from a rehearsal or a wrong clock, proves nothing.
fn holder_is_newer(run: &Run, holder: &Holder) -> state::Result<bool> {
    let (store, Some(id)) = (run.supervisor.state.store(), holder.run) else { return Ok(false) };
    let Some((other, own)) = store.open_run(id)?.zip(store.open_run(run.attempt.id)?) else {
        return Ok(false);
    };
    // A retry is queued long after its run was, so the time at which the run took the lock stands in.
    let since = if other.attempt.number == 1 { Some(other.queued_at) } else { holder.since };
    let now = Utc::now();
    Ok(match other.attempt.slot.zip(own.attempt.slot) {
        Some((held, wanted)) if held == wanted => false,
        Some((held, wanted)) if other.attempt.event == own.attempt.event && held <= now => held > wanted,
        _ => since.is_some_and(|since| own.queued_at < since && since <= now),
    })
}
