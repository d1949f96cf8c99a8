//! A job's process group.

use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

use super::linux;

#[derive(Clone, Copy, Debug)]
pub struct Group(Pid);

impl Group {
    /// The group that this child leads.
    pub fn of(child: &std::process::Child) -> Self {
        Self(Pid::from_child(child))
    }

    /// A recorded group, only if it still lives and is the same one: its leader has the recorded
    /// start time or, with the leader gone, a member carries `variable` in its environment.
    pub fn find(boot: &str, leader: i32, started: i64, variable: &str) -> Option<Self> {
        let group = Self(Pid::from_raw(leader).filter(|_| leader > 1 && boot == linux::boot_id())?);
        let same = match linux::process_status(leader) {
            Some(status) => status.started == started,
            None => group.members().any(|pid| linux::was_started_with(pid, variable)),
        };
        (same && group.is_alive()).then_some(group)
    }

    /// The groups that are led by a process with `variable` in its environment.
    pub fn carrying(variable: &str) -> impl Iterator<Item = Self> {
        linux::living_processes()
            .filter(|process| process.pid == process.group && linux::was_started_with(process.pid, variable))
            .filter_map(|process| Pid::from_raw(process.pid).map(Self))
    }

    pub fn leader(self) -> Pid {
        self.0
    }

    pub fn signal(self, signal: Signal) {
        // It fails only if the group has ended, or is not ours to signal.
        let _ = kill_process_group(self.0, signal);
        // A stopped process acts on nothing until it continues.
        let _ = kill_process_group(self.0, Signal::CONT);
    }

    pub fn is_alive(self) -> bool {
        // The kernel counts zombies as members, and some containers never reap them.
        test_kill_process_group(self.0) != Err(Errno::SRCH)
            && (!linux::can_see_processes() || self.members().next().is_some())
    }

    fn members(self) -> impl Iterator<Item = i32> {
        linux::living_processes()
            .filter(move |process| process.group == self.0.as_raw_pid())
            .map(|process| process.pid)
    }

    /// Whether the group ended by the deadline.
    pub fn await_end(self, deadline: Instant) -> bool {
        let mut pause = Duration::from_millis(2);
        while self.is_alive() {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { return false };
            std::thread::sleep(pause.min(left));
            pause = (pause * 2).min(Duration::from_millis(100));
        }
        true
    }

    /// Sends KILL to whatever is left at the deadline.
    pub fn end_by(self, deadline: Instant) {
        if !self.await_end(deadline) {
            self.signal(Signal::KILL);
            self.await_end(Instant::now() + Duration::from_secs(5));
        }
    }
}
