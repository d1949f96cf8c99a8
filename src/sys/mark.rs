//! A number that a process passes on to all that it starts.
//!
//! It is kept in the soft limit on file locks, which Linux has ignored since 2.4.25. Unlike a group,
//! a parent, a variable or a descriptor, it survives `setsid`, a double fork, `env -i` and the closing
//! of every file. Anyone can read it in /proc.

use std::sync::Once;

use rustix::process::{Pid, Resource, Rlimit, prlimit, setrlimit};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark(u64);

/// The top byte of every mark. No limit that a person sets is that large.
const TAG: u64 = 0x5c << 56;

impl Mark {
    /// On `sched` itself, so that a job which calls it does not count it among its own processes.
    const SUPERVISOR: Self = Self(TAG);

    pub fn from_hash(hash: u64) -> Self {
        Self(TAG | (hash >> 8).max(1))
    }

    pub(super) fn from_limit(limit: u64) -> Option<Self> {
        (limit >> 56 << 56 == TAG).then_some(Self(limit))
    }

    /// Marks this process. Safe between fork and exec.
    pub(super) fn put_on_self(self) {
        // It fails only under a hard limit. The other signs of `Tree` then have to do.
        let _ = setrlimit(Resource::Locks, Rlimit { current: Some(self.0), maximum: None });
    }

    /// Marks a process that has started already, and so all that it starts from now on.
    pub(super) fn put_on(self, pid: Pid) -> std::io::Result<()> {
        prlimit(Some(pid), Resource::Locks, Rlimit { current: Some(self.0), maximum: None })?;
        Ok(())
    }
}

/// Whether this process is `sched`, and not a program that uses the library.
static IS_OWN_PROCESS: Once = Once::new();

pub fn note_own_process() {
    // `su` and `sudo` copy the limits of PID 1, so that must carry no mark.
    if !super::init::is_init() {
        IS_OWN_PROCESS.call_once(|| {});
    }
}

/// Marks `sched` as a supervisor, the first time that it is called.
pub fn declare_supervisor() {
    static DECLARED: Once = Once::new();
    if IS_OWN_PROCESS.is_completed() {
        DECLARED.call_once(|| Mark::SUPERVISOR.put_on_self());
    }
}
