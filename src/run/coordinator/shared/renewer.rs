//! Renewing the leases of this process's shared runs, and telling the guard how long each lasts.
//!
//! A lease counts from before its renewal was sent, and the job gets two thirds of it. The rest is
//! for stopping the job, so no clock but this host's own uptime need be trusted.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::Lease;
use super::lease::{LeaseState, Stage};
use super::watchdog::{Watchdog, WatchdogCommand};
use crate::cluster::{Cluster, LeaseReply, LeaseToken, RedisOptions};
use crate::model::record::RunId;
use crate::run::{Report, Run, Supervisor};
use crate::state::ProcessInfo;
use crate::sys::signals::Signal;
use crate::sys::{linux, lock_unpoisoned};

/// A renewal this close to the end might reach the guard after it has acted.
const MARGIN: Duration = Duration::from_millis(100);

pub struct LeaseRenewer {
    /// A connection that no run's own calls can hold up.
    cluster: Cluster,
    /// `Some` while a thread renews them.
    leases: Mutex<Option<Vec<Weak<Lease>>>>,
    guard: Watchdog,
}

impl LeaseRenewer {
    pub fn new(options: &RedisOptions) -> Self {
        Self { cluster: Cluster::new(options), leases: Mutex::default(), guard: Watchdog::default() }
    }

    /// How long a job may run on one renewal.
    pub fn term(&self) -> Duration {
        self.cluster.options.lease * 2 / 3
    }

    /// From TERM to KILL, for a job whose term is over.
    pub fn grace(&self) -> Duration {
        self.cluster.options.lease / 5
    }

    fn interval(&self) -> Duration {
        (self.term() / 5).min(Duration::from_secs(1))
    }

    /// Before a process starts, so that the guard looks for it even if this one dies at once.
    pub fn arm(&self, lease: &Lease) -> io::Result<()> {
        if lease.has_lapsed() {
            return Err(io::Error::other("its lease in Redis has run out"));
        }
        self.amend(lease, |terms| terms.stage = Stage::Starting)
    }

    pub fn process(&self, lease: &Lease, process: ProcessInfo) {
        let _ = self.amend(lease, |terms| terms.stage = Stage::Running(process));
    }

    pub fn disarm(&self, lease: &Lease) {
        let _ = self.amend(lease, |terms| terms.stage = Stage::Idle);
    }

    /// Notes a renewal that was sent at this uptime.
    pub(super) fn extend(&self, lease: &Lease, attempt: RunId, asked_at: Duration) {
        let _ = self.amend(lease, |terms| {
            let in_time = matches!(terms.stage, Stage::Idle) || linux::uptime() + MARGIN < terms.until;
            if in_time && terms.attempt == Some(attempt) {
                terms.until = terms.until.max(asked_at + self.term());
            }
        });
    }

    /// Each order says all that the guard needs, so one that fails is made good by the next.
    fn amend(&self, lease: &Lease, change: impl FnOnce(&mut LeaseState)) -> io::Result<()> {
        let mut terms = lease.terms();
        let was_idle = matches!(terms.stage, Stage::Idle);
        change(&mut terms);
        let Some(run) = terms.attempt.filter(|_| lease.is_exclusive) else { return Ok(()) };
        match terms.stage {
            Stage::Idle if was_idle => Ok(()),
            Stage::Idle => self.guard.tell(&WatchdogCommand::Forget(run)),
            stage => {
                let leader = stage.process().map(|process| (process.pid, process.pid_started));
                self.guard.tell(&WatchdogCommand::Stop { run, at: terms.until, leader, grace: self.grace() })
            }
        }
    }

    /// `None` once there are none, which lets the thread end.
    fn open_leases(&self) -> Option<Vec<(RunId, Arc<Lease>)>> {
        let mut leases = lock_unpoisoned(&self.leases);
        let living = leases.take()?.into_iter().filter_map(|lease| lease.upgrade());
        let open: Vec<_> = living.filter_map(|lease| Some((lease.clone().terms().attempt?, lease))).collect();
        *leases = (!open.is_empty()).then(|| open.iter().map(|(_, lease)| Arc::downgrade(lease)).collect());
        leases.is_some().then_some(open)
    }
}

impl Supervisor {
    /// A lease that is renewed until the run ends.
    pub(super) fn keep(self: &Arc<Self>, run: &Run, token: LeaseToken, is_exclusive: bool) -> Arc<Lease> {
        let lease = Arc::new(Lease::new(&run.job.id.app, run.attempt.id, token, is_exclusive));
        let mut leases = lock_unpoisoned(&self.renewer.leases);
        if leases.is_none() {
            let supervisor = self.clone();
            // Not a task: the process need not wait for it.
            if let Err(error) = std::thread::Builder::new().spawn(move || supervisor.renew_while_needed()) {
                self.report(Report::Error(format!("cannot start a thread: {error}")));
                return lease;
            }
        }
        leases.get_or_insert_default().push(Arc::downgrade(&lease));
        lease
    }

    fn renew_while_needed(self: &Arc<Self>) {
        let mut next = Instant::now() + self.renewer.interval() / 4;
        loop {
            std::thread::sleep(next.saturating_duration_since(Instant::now()));
            next = Instant::now() + self.renewer.interval();
            let Some(mut leases) = self.renewer.open_leases() else { return };
            let mut by_app: BTreeMap<_, Vec<_>> = BTreeMap::new();
            leases.iter().for_each(|held| by_app.entry(&held.1.app).or_default().push(held));
            for (app, leases) in by_app {
                let runs = leases.iter().map(|(id, lease)| {
                    (*id, lease.token, lease.terms().stage.process().map(|process| process.pid))
                });
                let asked_at = linux::uptime();
                // An outage is told of by the runs that it affects.
                let permits = self.renewer.cluster.renew(app, &runs.collect::<Vec<_>>()).unwrap_or_default();
                leases
                    .into_iter()
                    .zip(permits)
                    .for_each(|((id, lease), permit)| self.apply_renewal(lease, *id, permit, asked_at));
            }
            // There may not be time for all, and renewals come first.
            fastrand::shuffle(&mut leases);
            leases
                .iter()
                .take_while(|_| Instant::now() < next)
                .for_each(|(id, lease)| self.save_output(lease, *id));
        }
    }

    fn apply_renewal(
        self: &Arc<Self>,
        lease: &Lease,
        attempt: RunId,
        permit: LeaseReply,
        asked_at: Duration,
    ) {
        if matches!(permit, LeaseReply::Gone) {
            let _ = self.renewer.amend(lease, |terms| {
                if terms.attempt == Some(attempt) {
                    terms.until = Duration::ZERO;
                }
            });
            return;
        }
        self.renewer.extend(lease, attempt, asked_at);
        let LeaseReply::Stopped(reason) = permit else { return };
        let mut terms = lease.terms();
        terms.stop_reason = Some(reason);
        if let Stage::Running(process) = terms.stage {
            terms.stage = Stage::Stopping(process);
            self.spawn(move |_| {
                if let Some(group) = process.group(linux::boot_id(), attempt) {
                    group.signal(Signal::TERM);
                    group.end_by(Instant::now() + process.kill_after);
                }
            });
        }
    }

    fn save_output(&self, lease: &Lease, attempt: RunId) {
        let show = |output| self.renewer.cluster.save_output(&lease.app, attempt, lease.token, output);
        if lease.has_new_output.swap(false, Ordering::Relaxed)
            && self.state.kept_log(attempt).and_then(show).is_err()
        {
            lease.note_output();
        }
    }
}
