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

/// The hidden command that reads orders.
pub const WATCHDOG_COMMAND: &str = "__watchdog";

/// Timers stand still in a suspend, so the uptime is looked at this often.
const LOOK: Duration = Duration::from_millis(50);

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

/// The supervisor's side. The process starts with the first order, and again if it has died.
#[derive(Default)]
pub struct Watchdog(Mutex<Option<Child>>);

impl Watchdog {
    pub fn tell(&self, order: &WatchdogCommand) -> io::Result<()> {
        let line = serde_json::to_string(order)? + "\n";
        let send = |child: &mut Child| {
            child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(line.as_bytes())
        };
        let mut child = lock_unpoisoned(&self.0);
        if child.as_mut().is_some_and(|child| send(child).is_ok()) {
            return Ok(());
        }
        child.take().map(|mut dead| dead.wait());
        send(child.insert(spawn::detached(spawn::own_program(WATCHDOG_COMMAND).stdout(Stdio::null()))?))
    }
}

/// The guard's side. When its input closes, the supervisor is gone and every term is over.
pub fn run_watchdog() -> io::Result<()> {
    // A service manager sends TERM to every process, and the jobs then still have their grace.
    let _outlasted = Stop::on_termination()?;
    let (sender, orders) = mpsc::channel();
    let lines = || io::stdin().lines().map_while(Result::ok);
    thread::Builder::new().spawn(move || {
        lines().flat_map(|line| serde_json::from_str(&line)).try_for_each(|order| sender.send(order))
    })?;
    let (mut terms, mut doomed) = (HashMap::new(), Vec::<(Group, Instant)>::new());
    let mut abandoned = false;
    while !abandoned || !doomed.is_empty() {
        let idle = terms.is_empty() && doomed.is_empty();
        match orders.recv_timeout(if idle { Duration::MAX } else { LOOK }) {
            Ok(WatchdogCommand::Stop { run, at, leader, grace }) => {
                _ = terms.insert(run, (at, leader, grace))
            }
            Ok(WatchdogCommand::Forget(run)) => drop(terms.remove(&run)),
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            Err(mpsc::RecvTimeoutError::Disconnected) if abandoned => thread::sleep(LOOK),
            Err(mpsc::RecvTimeoutError::Disconnected) => abandoned = true,
        }
        let now = linux::uptime();
        for (run, (_, leader, grace)) in terms.extract_if(|_, (at, ..)| abandoned || *at <= now) {
            let variable = run.variable();
            let groups: Vec<Group> = match leader {
                Some((pid, started)) => {
                    Group::find(linux::boot_id(), pid, started, &variable).into_iter().collect()
                }
                None => Group::carrying(&variable).collect(),
            };
            groups.iter().for_each(|group| group.signal(Signal::TERM));
            doomed.extend(groups.into_iter().map(|group| (group, Instant::now() + grace)));
        }
        doomed.retain(|(group, deadline)| {
            let (alive, overdue) = (group.is_alive(), *deadline <= Instant::now());
            if alive && overdue {
                group.signal(Signal::KILL);
            }
            alive && !overdue
        });
    }
    Ok(())
}
