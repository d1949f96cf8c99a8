//! The duties of PID 1. They get a process of their own, because reaping any child would steal
//! the exit statuses that supervisors wait for.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use super::spawn;

pub fn is_init() -> bool {
    static IS_INIT: LazyLock<bool> = LazyLock::new(|| std::process::id() == 1);
    *IS_INIT
}

/// Runs this same command as a child with `extra` arguments, passes on the usual signals and
/// `more_signals`, reaps orphans, and returns the child's exit status.
pub fn run_as_parent(extra: &[&str], more_signals: &[i32]) -> io::Result<u8> {
    let mut signals = Signals::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM].iter().chain(more_signals))?;
    let mut command = Command::new(super::linux::OWN_PROGRAM);
    let child =
        Pid::from_child(&spawn::plain(command.arg0("sched").args(std::env::args_os().skip(1)).args(extra))?);
    for number in signals.forever() {
        if let Some(signal) = Signal::from_named_raw(number).filter(|_| number != SIGCHLD) {
            // A child that has just ended is found by the reaping below.
            let _ = kill_process(child, signal);
        }
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if pid == child {
                let code = status.exit_status().or(status.terminating_signal().map(|number| 128 + number));
                return Ok(code.unwrap_or(1) as u8);
            }
        }
    }
    Ok(1)
}
