//! A process that stops jobs whose lease is running out.
//!
//! It is a process of its own because a supervisor that has been killed or frozen can neither renew
//! a lease nor stop a job, and another host is about to start the same one.

use std::collections::HashMap;
use std::io::{self, Write};
use std::process::{Child, Stdio};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::model::record::RunId;
use crate::sys::group::Group;
use crate::sys::signals::{Signal, Stop};
use crate::sys::{linux, lock_unpoisoned, spawn};

/// The hidden command that runs the watchdog.
pub const WATCHDOG_COMMAND: &str = "__watchdog";

/// Timers stand still in a suspend, so the uptime is looked at this often.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
pub enum WatchdogCommand {
    /// Send TERM at this uptime, and KILL after the grace. The leader is a pid and its start time.
    Stop {
        run: RunId,
        at: Duration,
        leader: Option<(i32, i64)>,
        grace: Duration,
    },
    Forget(RunId),
}

/// The supervisor's side. The process starts with the first command, and again if it has died.
#[derive(Default)]
pub struct Watchdog(Mutex<Option<Child>>);

impl Watchdog {
    pub fn send(&self, command: &WatchdogCommand) -> io::Result<()> {
        let line = serde_json::to_string(command)? + "\n";
        let write = |child: &mut Child| {
            child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(line.as_bytes())
        };
        let mut child = lock_unpoisoned(&self.0);
        if child.as_mut().is_some_and(|child| write(child).is_ok()) {
            return Ok(());
        }
        if let Some(mut dead) = child.take() {
            let _ = dead.wait();
        }
        write(child.insert(spawn::detached(spawn::own_program(WATCHDOG_COMMAND).stdout(Stdio::null()))?))
    }
}

/// The watchdog's side. When its input closes, the supervisor is gone and every job is stopped.
pub fn run_watchdog() -> io::Result<()> {
    // A service manager sends TERM to every process, but the jobs need watching during their grace.
    let _ignore_termination = Stop::on_termination()?;
    let (sender, commands) = mpsc::channel();
    let lines = || io::stdin().lines().map_while(Result::ok);
    thread::Builder::new().spawn(move || {
        lines().flat_map(|line| serde_json::from_str(&line)).try_for_each(|command| sender.send(command))
    })?;
    let (mut deadlines, mut stopping) = (HashMap::new(), Vec::<(Group, Instant)>::new());
    let mut supervisor_gone = false;
    while !supervisor_gone || !stopping.is_empty() {
        let idle = deadlines.is_empty() && stopping.is_empty();
        match commands.recv_timeout(if idle { Duration::MAX } else { POLL_INTERVAL }) {
            Ok(WatchdogCommand::Stop { run, at, leader, grace }) => {
                _ = deadlines.insert(run, (at, leader, grace))
            }
            Ok(WatchdogCommand::Forget(run)) => drop(deadlines.remove(&run)),
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            Err(mpsc::RecvTimeoutError::Disconnected) if supervisor_gone => thread::sleep(POLL_INTERVAL),
            Err(mpsc::RecvTimeoutError::Disconnected) => supervisor_gone = true,
        }
        let now = linux::uptime();
        for (run, (_, leader, grace)) in deadlines.extract_if(|_, (at, ..)| supervisor_gone || *at <= now) {
            let variable = run.variable();
            let groups: Vec<Group> = match leader {
                Some((pid, started)) => {
                    Group::find(linux::boot_id(), pid, started, &variable).into_iter().collect()
                }
                None => Group::carrying(&variable).collect(),
            };
            groups.iter().for_each(|group| group.signal(Signal::TERM));
            stopping.extend(groups.into_iter().map(|group| (group, Instant::now() + grace)));
        }
        stopping.retain(|(group, deadline)| {
            let (alive, overdue) = (group.is_alive(), *deadline <= Instant::now());
            if alive && overdue {
                group.signal(Signal::KILL);
            }
            alive && !overdue
        });
    }
    Ok(())
}
