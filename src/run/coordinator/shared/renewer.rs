//! Renewing the leases of this process's shared runs, and telling the watchdog how long each lasts.
//!
//! A lease counts from before its renewal was sent, and the job gets two thirds of it. The rest is
//! for stopping the job, so no clock but this host's own uptime need be trusted.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::Lease;
use super::lease::{LeaseState, Stage};
use super::watchdog::{Watchdog, WatchdogCommand};
use crate::cluster::{Cluster, LeaseReply, RedisOptions};
use crate::model::record::RunId;
use crate::run::kill::Stopping;
use crate::run::{Report, Supervisor};
use crate::state::ProcessInfo;
use crate::sys::{linux, lock_unpoisoned};

/// A renewal this close to the end might reach the watchdog after it has acted.
const MARGIN: Duration = Duration::from_millis(100);

pub struct LeaseRenewer {
    /// A connection of its own, so that no run's calls can delay a renewal.
    cluster: Cluster,
    /// `Some` while a thread renews them.
    leases: Mutex<Option<Vec<Weak<Lease>>>>,
    watchdog: Watchdog,
}

impl LeaseRenewer {
    pub fn new(options: &RedisOptions, state_folder: &Path) -> Self {
        Self {
            cluster: Cluster::new(options),
            leases: Mutex::default(),
            watchdog: Watchdog::new(state_folder),
        }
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

    /// Before a process starts, so that the watchdog looks for it even if the supervisor dies at once.
    pub fn process_starting(&self, lease: &Lease) -> io::Result<()> {
        self.update(lease, |state| state.stage = Stage::Starting)
    }

    pub fn process_started(&self, lease: &Lease, process: ProcessInfo) {
        let _ = self.update(lease, |state| state.stage = Stage::Running(process));
    }

    pub fn process_ended(&self, lease: &Lease) {
        let _ = self.update(lease, |state| state.stage = Stage::Idle);
    }

    /// Notes a renewal that was sent at this uptime.
    pub fn extend(&self, lease: &Lease, attempt: RunId, sent_at: Duration) {
        let _ = self.update(lease, |state| {
            let in_time = matches!(state.stage, Stage::Idle) || linux::uptime() + MARGIN < state.until;
            if in_time && state.attempt == Some(attempt) {
                state.until = state.until.max(sent_at + self.term());
            }
        });
    }

    /// Changes the lease and tells the watchdog. Each command is complete, so one that is lost does
    /// no harm once the next arrives.
    fn update(&self, lease: &Lease, change: impl FnOnce(&mut LeaseState)) -> io::Result<()> {
        let mut state = lease.state();
        let was_idle = matches!(state.stage, Stage::Idle);
        change(&mut state);
        let Some(run) = state.attempt.filter(|_| lease.is_exclusive) else { return Ok(()) };
        match &state.stage {
            Stage::Idle if was_idle => Ok(()),
            Stage::Idle => self.watchdog.send(&WatchdogCommand::Forget(run)),
            stage => {
                let tree = stage.process().map_or_else(|| run.tree(), |process| process.tree.clone());
                self.watchdog.send(&WatchdogCommand::Stop { run, at: state.until, tree, grace: self.grace() })
            }
        }
    }

    /// `None` once there are none, which lets the thread end.
    fn open_leases(&self) -> Option<Vec<(RunId, Arc<Lease>)>> {
        let mut leases = lock_unpoisoned(&self.leases);
        let living = leases.take()?.into_iter().filter_map(|lease| lease.upgrade());
        let open: Vec<_> = living.filter_map(|lease| Some((lease.clone().state().attempt?, lease))).collect();
        *leases = (!open.is_empty()).then(|| open.iter().map(|(_, lease)| Arc::downgrade(lease)).collect());
        leases.is_some().then_some(open)
    }
}

/// Renews the lease until its run ends.
pub(super) fn keep_renewed(supervisor: &Arc<Supervisor>, lease: &Arc<Lease>) {
    let mut leases = lock_unpoisoned(&supervisor.renewer.leases);
    if leases.is_none() {
        let own = supervisor.clone();
        // Not `Supervisor::spawn`, since the process need not wait for this thread.
        if let Err(error) = std::thread::Builder::new().spawn(move || renew_while_needed(&own)) {
            return supervisor.report(Report::Error(format!("cannot start a thread: {error}")));
        }
    }
    leases.get_or_insert_default().push(Arc::downgrade(lease));
}

fn renew_while_needed(supervisor: &Arc<Supervisor>) {
    let renewer = &supervisor.renewer;
    let mut next = Instant::now() + renewer.interval() / 4;
    loop {
        std::thread::sleep(next.saturating_duration_since(Instant::now()));
        next = Instant::now() + renewer.interval();
        let Some(mut leases) = renewer.open_leases() else { return };
        let mut by_app: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (id, lease) in &leases {
            by_app.entry(&lease.app).or_default().push((*id, lease));
        }
        for (app, leases) in by_app {
            let runs: Vec<_> = leases.iter().map(|(id, lease)| lease.renewal(*id)).collect();
            let sent_at = linux::uptime();
            // An outage is reported by the runs that it affects.
            let replies = renewer.cluster.renew(app, &runs).unwrap_or_default();
            for ((id, lease), reply) in leases.into_iter().zip(replies) {
                apply_renewal(supervisor, lease, id, reply, sent_at);
            }
        }
        // The next renewals come first, so there may not be time for every run's output.
        fastrand::shuffle(&mut leases);
        for (id, lease) in leases.iter().take_while(|_| Instant::now() < next) {
            save_output(supervisor, lease, *id);
        }
    }
}

fn apply_renewal(
    supervisor: &Arc<Supervisor>,
    lease: &Arc<Lease>,
    attempt: RunId,
    reply: LeaseReply,
    sent_at: Duration,
) {
    if matches!(reply, LeaseReply::Gone) {
        let _ = supervisor.renewer.update(lease, |state| {
            if state.attempt == Some(attempt) {
                state.until = Duration::ZERO;
            }
        });
        return;
    }
    supervisor.renewer.extend(lease, attempt, sent_at);
    let LeaseReply::Stopped(reason) = reply else { return };
    let mut state = lease.state();
    state.stop_reason = Some(reason);
    if let Stage::Running(process) = &state.stage {
        let (process, lease) = (process.clone(), lease.clone());
        state.stage = Stage::Stopping(process.clone());
        supervisor.spawn(move |supervisor| {
            let state = &supervisor.state;
            if let Some(stopping) = Stopping::begin(state, attempt, state.tree(attempt, process.tree)) {
                lease.note_survivors(&stopping.finish(state, process.kill_after));
            }
        });
    }
}

/// Copies new output to Redis, so that `logs` on any host can follow it.
fn save_output(supervisor: &Supervisor, lease: &Lease, attempt: RunId) {
    let save = |output| supervisor.renewer.cluster.save_output(&lease.app, attempt, lease.token, output);
    if lease.has_new_output.swap(false, Ordering::Relaxed)
        && supervisor.state.kept_log(attempt).and_then(save).is_err()
    {
        lease.note_output();
    }
}
