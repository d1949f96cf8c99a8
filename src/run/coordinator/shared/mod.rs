//! The coordinator of a run that hosts share. Redis has its claim, its lock and its record for as
//! long as the lease is renewed. This host keeps a copy of the record, as for a local run.

mod claim;
mod lease;
mod planner;
mod renewer;
mod results;
mod watchdog;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use claim::start_taken;
pub(super) use claim::{claim_for_this_host, claim_routed};
pub(in crate::run) use lease::Lease;
pub(in crate::run) use planner::{Planners, SlotSet, form_sets, keep_if_planner};
pub(in crate::run) use renewer::LeaseRenewer;
pub use results::{finalize_swept, flush_outbox, sweep};
pub use watchdog::{WATCHDOG_COMMAND, run_watchdog};

use super::{Coordinator, Local, local};
use crate::cluster::LeaseReply;
use crate::model::job::LockRequest;
use crate::model::pause::PauseScope;
use crate::model::reason::Reason;
use crate::model::record::{LastSuccess, Outcome, Record};
use crate::model::summary::Holder;
use crate::run::finalize::End;
use crate::run::gate::{Decision, PlaceRequest};
use crate::run::{Cancel, NotStarted, Run};
use crate::state::{self, ProcessInfo};
use crate::sys::linux;
use crate::sys::procfs::ProcessId;
use claim::decline_run;

const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// For how many leases a start waits for a replica. By default that outlasts the minute after which a
/// master gives up on a silent one.
const LEASES_FOR_REPLICA: u32 = 5;

const LEASE_EXPIRED: &str = "its lease in Redis has run out";
const NOT_REPLICATED: &str =
    "no replica of Redis has confirmed its start; it runs, but after a failover its slot could run again";

pub(super) struct Shared {
    pub lease: Arc<Lease>,
}

impl Coordinator for Shared {
    fn stop_reason(&self, run: &Run) -> Option<Reason> {
        self.lease.stop_reason().map(Reason::StopRequested).or_else(|| Local.stop_reason(run))
    }

    fn is_stopped_remotely(&self) -> bool {
        self.lease.stop_reason().is_some()
    }

    /// Redis looks at the pause itself, at the claim and at the start.
    fn pause(&self, _: &Run) -> Option<PauseScope> {
        None
    }

    fn note_wait(&self, run: &Run, reason: &Reason) {
        Local.note_wait(run, reason);
        // Redis notes a wait for its lock itself. An outage is reported by the step that it stops.
        if !matches!(reason, Reason::LockHeld(..) | Reason::Jitter(_)) {
            let _ = run.supervisor.cluster.note_wait(&run.attempt, self.lease.token, reason);
        }
    }

    fn lock(&self, run: &Run, request: &LockRequest) -> Result<Decision, Cancel> {
        let mutex = &request.mutex;
        let lock = || run.supervisor.cluster.lock(&run.attempt, self.lease.token, request);
        Ok(match self.call_until_answered(run, lock)? {
            LeaseReply::Refused(holder) => Decision::Skip(Reason::LockHeld(mutex.clone(), holder.into())),
            LeaseReply::AlreadyAwaited(holder) => {
                Decision::Skip(Reason::LockHeldAndAwaited(mutex.clone(), holder.into()))
            }
            LeaseReply::Wait(holder) => Decision::Wait {
                reason: Reason::LockHeld(mutex.clone(), holder.into()),
                ask_again_in: RETRY_INTERVAL,
            },
            _ => Decision::GO,
        })
    }

    /// Redis has given this run the lock. So a shared holder of the file lock has ended, was released
    /// in Redis, or is another shard of this run. But if its supervisor has died, its job may live.
    fn overrides_holder(&self, run: &Run, holder: &Holder) -> state::Result<bool> {
        let state = &run.supervisor.state;
        let (store, Some(id)) = (state.store(), holder.run) else { return Ok(false) };
        Ok(match store.open_run(id)? {
            Some(open) => open.attempt.shared && state.is_alive(open.owner),
            None => store.record(id)?.is_some_and(|record| record.shared && record.outcome != Outcome::Lost),
        })
    }

    fn take_place(&self, run: &Run, request: &mut PlaceRequest) -> Result<Decision, Cancel> {
        let take =
            || run.supervisor.cluster.take_place(&run.attempt, self.lease.token, &request.pool, request.rank);
        Ok(match self.call_until_answered(run, take)? {
            LeaseReply::Queued => request.wait(),
            LeaseReply::OtherWaits => request.skip(),
            _ => Decision::GO,
        })
    }

    fn leave_pool(&self, run: &Run) -> Result<(), Cancel> {
        let leave = || run.supervisor.cluster.leave_pool(&run.attempt, self.lease.token);
        self.call_until_answered(run, || leave().map(|()| LeaseReply::Granted)).map(drop)
    }

    fn record_start(&self, run: &Run, record: &Record) -> Result<LastSuccess, NotStarted> {
        let begin = || {
            let sent_at = linux::uptime();
            let reply = run.supervisor.cluster.begin(record, self.lease.token, &run.job)?;
            run.supervisor.renewer.extend(&self.lease, run.attempt.id, sent_at);
            Ok(reply)
        };
        let mut deadline = None;
        let last_success = loop {
            match self.call_until_answered(run, begin)? {
                LeaseReply::Paused(pause) => return Err(NotStarted::Skipped(Reason::Paused(pause))),
                LeaseReply::Begun { is_replicated: false, .. } if wait_for_replica(run, &mut deadline)? => {}
                LeaseReply::Begun { last_success, .. } => break last_success.into(),
                _ => break LastSuccess::NotKnown,
            }
        };
        local::store_start(run, record).map(|()| last_success)
    }

    fn process_starting(&self, run: &Run) -> io::Result<()> {
        if self.lease.has_expired() {
            return Err(io::Error::other(LEASE_EXPIRED));
        }
        run.supervisor.renewer.process_starting(&self.lease)
    }

    fn process_started(&self, run: &Run, process: &ProcessInfo) {
        run.supervisor.renewer.process_started(&self.lease, process.clone());
        Local.process_started(run, process);
    }

    fn output_written(&self) {
        self.lease.note_output();
    }

    fn grace_if_expired(&self, run: &Run) -> Option<Duration> {
        self.lease.has_expired().then(|| run.supervisor.renewer.grace())
    }

    fn note_survivors(&self, survivors: &[ProcessId]) {
        self.lease.note_survivors(survivors);
    }

    fn process_ended(&self, run: &Run) {
        run.supervisor.renewer.process_ended(&self.lease);
    }

    fn record_end(&self, run: &Run, end: &mut End) -> bool {
        results::send_result(run, &self.lease, end);
        Local.record_end(run, end)
    }

    fn has_record(&self, _: &Run) -> bool {
        true
    }

    fn give_back(&self, run: &Run, reason: &Reason) -> bool {
        if run.attempt.number > 1 && run.job.route().is_none() {
            return false;
        }
        self.drop_lease(run);
        match run.supervisor.cluster.give_back(&run.attempt, self.lease.token, reason) {
            Ok(ended) if ended.is_empty() => run.report_waiting(&Reason::PassedOn),
            Ok(ended) => {
                for ended in &ended {
                    results::finalize_remote(&run.supervisor, &run.job, &run.linked, ended);
                }
            }
            Err(error) => decline_run(&run.supervisor, &run.attempt, &error.to_string()),
        }
        true
    }
}

impl Shared {
    /// If the lease is gone, or Redis stays silent until it nearly is, the run is left to Redis.
    fn call_until_answered(
        &self,
        run: &Run,
        call: impl Fn() -> state::Result<LeaseReply>,
    ) -> Result<LeaseReply, Cancel> {
        let deadline = Instant::now() + run.supervisor.renewer.term();
        let cause = loop {
            match call() {
                Ok(LeaseReply::Gone) => break LEASE_EXPIRED.to_owned(),
                Ok(LeaseReply::Stopped(reason)) => {
                    return Err(Cancel::Stopped(Reason::StopRequested(reason)));
                }
                Ok(reply) => return Ok(reply),
                Err(error) if Instant::now() > deadline => break error.to_string(),
                Err(_) => run.wait_cancellable(RETRY_INTERVAL)?,
            }
        };
        self.drop_lease(run);
        decline_run(&run.supervisor, &run.attempt, &cause);
        Err(Cancel::TakenOver)
    }

    /// Stops the renewals, and removes the run from this host's state.
    fn drop_lease(&self, run: &Run) {
        self.lease.state().attempt = None;
        run.update_store(|store| store.dequeue(run.attempt.id));
    }
}

/// Says whether to ask again. The master may be cut off together with this host, and about to be replaced.
fn wait_for_replica(run: &Run, deadline: &mut Option<Instant>) -> Result<bool, Cancel> {
    let deadline = deadline.get_or_insert_with(|| {
        run.report_waiting(&Reason::ReplicaAwaited);
        Instant::now() + run.supervisor.cluster.options.lease * LEASES_FOR_REPLICA
    });
    if Instant::now() > *deadline {
        run.supervisor.warn(&run.job.id, NOT_REPLICATED.to_owned());
        return Ok(false);
    }
    match run.wait_cancellable(RETRY_INTERVAL) {
        // Redis has its start, so it cannot be given back.
        Err(Cancel::Closing(signal)) => {
            Err(Cancel::Stopped(Reason::NeverStarted(Reason::Signalled(signal).into())))
        }
        waited => waited.map(|()| true),
    }
}
