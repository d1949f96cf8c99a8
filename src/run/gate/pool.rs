//! `pool`. A run takes its place and its lock together, and waits for either without the other.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::lock::LockGate;
use super::{Awaited, Decision, Gate};
use crate::model::job::LockMode;
use crate::model::pool::{Pool, Rank};
use crate::model::reason::Reason;
use crate::model::record::RunId;
use crate::run::lane::Lane;
use crate::run::{Cancel, Run};

pub struct PoolGate {
    request: PlaceRequest,
    lock: Option<LockGate>,
}

/// A run's request for a place. It lasts until the run has one or gives up.
pub struct PlaceRequest {
    pub pool: Arc<Pool>,
    pub rank: Rank,
    /// It has joined the queue.
    pub is_waiting: bool,
    /// The run ahead that a free place has been left for, and since when.
    pub reserved_for: Option<(RunId, Instant)>,
}

impl PlaceRequest {
    pub fn wait(&self) -> Decision {
        let awaited = Awaited::Place(self.pool.name().clone(), self.rank);
        Decision::Suspend { reason: Reason::PoolFull(self.pool.clone()), awaited }
    }

    pub fn skip(&self) -> Decision {
        Decision::Skip(Reason::PoolFullAndAwaited(self.pool.clone()))
    }
}

impl PoolGate {
    pub fn new(run: &Run, pool: &Arc<Pool>, lock: Option<LockGate>) -> Self {
        let (pool, rank) = (pool.clone(), pool.rank_of(&run.attempt));
        Self { request: PlaceRequest { pool, rank, is_waiting: false, reserved_for: None }, lock }
    }

    fn ask_lock(&mut self, run: &Run, mode: LockMode) -> Result<Decision, Cancel> {
        self.lock.as_mut().map_or(Ok(Decision::GO), |lock| lock.ask(run, mode))
    }
}

impl Gate for PoolGate {
    fn decide(&mut self, run: &Run, _: &mut Lane) -> Result<Decision, Cancel> {
        run.wait_cancellable(Duration::ZERO)?;
        // Once it is in the queue, the lock matters only when it gets a place.
        if !self.request.is_waiting {
            // To take the lock now, even for an instant, could make another event skip.
            let lock = self.ask_lock(run, LockMode::Look)?;
            if !matches!(lock, Decision::Go(_)) {
                return Ok(lock);
            }
        }
        let place = run.coordinator.take_place(run, &mut self.request)?;
        self.request.is_waiting = matches!(place, Decision::Suspend { .. });
        let Decision::Go(place) = place else {
            self.lock.iter_mut().for_each(LockGate::stop_waiting);
            return Ok(place);
        };
        match self.ask_lock(run, LockMode::Take)? {
            Decision::Go(lock) => Ok(Decision::Go(place.and(lock))),
            other => run.coordinator.leave_pool(run).map(|()| other),
        }
    }
}
