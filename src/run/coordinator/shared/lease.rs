//! What a shared run's own thread and the renewer both know of it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use crate::cluster::{LeaseToken, Renewal};
use crate::model::name::Name;
use crate::model::record::RunId;
use crate::state::ProcessInfo;
use crate::sys::procfs::ProcessId;
use crate::sys::{linux, lock_unpoisoned};

pub struct Lease {
    pub(super) app: Name,
    pub(super) token: LeaseToken,
    /// Another host would go ahead once the lease is over, so the job must be gone by then.
    pub(super) is_exclusive: bool,
    pub(super) has_new_output: AtomicBool,
    state: Mutex<LeaseState>,
}

#[derive(Default)]
pub(super) struct LeaseState {
    /// The attempt that it is for. `None` once the run has ended.
    pub attempt: Option<RunId>,
    /// The uptime up to which the job may run.
    pub until: Duration,
    pub stage: Stage,
    pub stop_reason: Option<String>,
    pub survivors: Vec<ProcessId>,
}

#[derive(Default)]
pub(super) enum Stage {
    /// It has no process.
    #[default]
    Idle,
    Starting,
    Running(ProcessInfo),
    /// It has been told to stop.
    Stopping(ProcessInfo),
}

impl Stage {
    pub fn process(&self) -> Option<&ProcessInfo> {
        match self {
            Self::Running(process) | Self::Stopping(process) => Some(process),
            Self::Idle | Self::Starting => None,
        }
    }
}

impl Lease {
    pub(super) fn new(app: &Name, attempt: RunId, token: LeaseToken, is_exclusive: bool) -> Self {
        let state = Mutex::new(LeaseState { attempt: Some(attempt), ..LeaseState::default() });
        Self { app: app.clone(), token, is_exclusive, has_new_output: AtomicBool::new(false), state }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, LeaseState> {
        lock_unpoisoned(&self.state)
    }

    /// Why another host has asked for the run's end.
    pub fn stop_reason(&self) -> Option<String> {
        self.state().stop_reason.clone()
    }

    /// Whether the job must be stopped, because another host may soon start it.
    pub fn has_expired(&self) -> bool {
        self.is_exclusive && self.state().until <= linux::uptime()
    }

    pub fn note_survivors(&self, survivors: &[ProcessId]) {
        self.state().survivors = survivors.to_owned();
    }

    pub(super) fn renewal(&self, id: RunId) -> Renewal {
        let state = self.state();
        let living = state.survivors.iter().filter(|process| process.is_alive());
        let survivors =
            Some(living.map(|process| process.pid).collect::<Vec<_>>()).filter(|pids| !pids.is_empty());
        Renewal { id, token: self.token, pid: state.stage.process().map(|process| process.pid), survivors }
    }

    pub fn note_output(&self) {
        self.has_new_output.store(true, Ordering::Relaxed);
    }
}
