//! Asking Redis for a shared run's lock, and for leave to start it.

use std::time::{Duration, Instant};

use super::Lease;
use crate::cluster::LeaseReply;
use crate::model::job::OnOverlap;
use crate::model::name::MutexId;
use crate::model::record::{Outcome, Record};
use crate::model::summary::Holder;
use crate::run::approach::{Obstacle, crowded, held};
use crate::run::lane::Turn;
use crate::run::{Run, Supervisor};
use crate::state::Result;
use crate::sys::linux;

const BETWEEN_TRIES: Duration = Duration::from_millis(250);

impl Supervisor {
    pub(in crate::run) fn lock_among_hosts(
        &self,
        run: &Run,
        lease: &Lease,
        (mutex, on_overlap): (&MutexId, OnOverlap),
        turn: &mut Turn,
    ) -> std::result::Result<(), Obstacle> {
        let mut waiting = false;
        loop {
            match self.ask(run, || self.cluster.lock(run.attempt.id, lease.token, mutex, on_overlap))? {
                LeaseReply::Refused(holder) => {
                    return Err(Obstacle::Skip(held(mutex, &holder.into())));
                }
                LeaseReply::Crowded(holder) => return Err(crowded(mutex, &holder.into())),
                LeaseReply::Wait(holder) if !waiting => {
                    waiting = true;
                    self.yield_lane(run, turn, held(mutex, &holder.into()));
                }
                LeaseReply::Wait(_) => self.wait_cancellable(run, BETWEEN_TRIES)?,
                _ => return Ok(()),
            }
        }
    }

    pub(in crate::run) fn begin_among_hosts(
        &self,
        run: &Run,
        lease: &Lease,
        record: &Record,
    ) -> std::result::Result<(), Obstacle> {
        let begin = || {
            let asked_at = linux::uptime();
            let permit = self.cluster.begin(record, lease.token, &run.job)?;
            self.renewer.extend(lease, run.attempt.id, asked_at);
            Ok(permit)
        };
        self.ask(run, begin).map(drop)
    }

    /// Asks until Redis answers or the lease is as good as over, and takes any "no" for an obstacle.
    fn ask(
        &self,
        run: &Run,
        question: impl Fn() -> Result<LeaseReply>,
    ) -> std::result::Result<LeaseReply, Obstacle> {
        let deadline = Instant::now() + self.renewer.term();
        loop {
            match question() {
                Ok(LeaseReply::Gone) => {
                    return Err(Obstacle::Forfeit("its lease in Redis has run out".to_owned()));
                }
                Ok(LeaseReply::Stopped(reason)) => return Err(Obstacle::Halted(reason)),
                Ok(LeaseReply::Paused(pause)) => return Err(Obstacle::Skip(pause.reason().to_owned())),
                Ok(permit) => return Ok(permit),
                Err(error) if Instant::now() > deadline => return Err(Obstacle::Forfeit(error.to_string())),
                Err(_) => self.wait_cancellable(run, BETWEEN_TRIES)?,
            }
        }
    }

    /// For a run that has the lock in Redis: whether this holder of the host's own lock is a shared
    /// run that has ended, was released there or is a fellow shard. One whose supervisor has died keeps what it has.
    pub(in crate::run) fn has_lost_lease(&self, holder: &Holder) -> Result<bool> {
        let (store, Some(id)) = (self.state.store()?, holder.run) else { return Ok(false) };
        Ok(match store.open_run(id)? {
            Some(open) => open.attempt.shared && self.state.is_alive(open.owner),
            None => store.record(id)?.is_some_and(|record| record.shared && record.outcome != Outcome::Lost),
        })
    }
}
