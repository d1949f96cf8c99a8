//! A process that stops jobs whose lease is running out.
//!
//! It is a process of its own because a supervisor that has been killed or frozen can neither renew
//! a lease nor stop a job, and another host is about to start the same one.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::model::record::RunId;
use crate::state::State;
use crate::sys::signals::{Signal, Stop};
use crate::sys::termination::Termination;
use crate::sys::tree::{Tree, TreeId};
use crate::sys::{linux, lock_unpoisoned, spawn};

/// The hidden command that runs the watchdog.
pub const WATCHDOG_COMMAND: &str = "__watchdog";

/// Timers stand still in a suspend, so the uptime is looked at this often.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
pub enum WatchdogCommand {
    /// Send TERM at this uptime, and KILL after the grace.
    Stop {
        run: RunId,
        at: Duration,
        tree: TreeId,
        grace: Duration,
    },
    Forget(RunId),
}

/// The supervisor's side. The process starts with the first command, and again if it has died.
pub struct Watchdog {
    state_folder: PathBuf,
    child: Mutex<Option<Child>>,
}

impl Watchdog {
    pub fn new(state_folder: &Path) -> Self {
        Self { state_folder: state_folder.to_owned(), child: Mutex::default() }
    }

    pub fn send(&self, command: &WatchdogCommand) -> io::Result<()> {
        let line = serde_json::to_string(command)? + "\n";
        let write = |child: &mut Child| {
            child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(line.as_bytes())
        };
        let mut child = lock_unpoisoned(&self.child);
        if child.as_mut().is_some_and(|child| write(child).is_ok()) {
            return Ok(());
        }
        if let Some(mut dead) = child.take() {
            let _ = dead.wait();
        }
        let mut watchdog = spawn::own_program(WATCHDOG_COMMAND);
        write(child.insert(spawn::detached(watchdog.arg(&self.state_folder).stdout(Stdio::null()))?))
    }
}

/// The watchdog's side. When its input closes, the supervisor is gone and every job is stopped.
pub fn run_watchdog(state: &State) -> io::Result<()> {
    // A service manager sends TERM to every process, but the jobs need watching during their grace.
    let _ignore_termination = Stop::on_termination()?;
    let (sender, commands) = mpsc::channel();
    let lines = || io::stdin().lines().map_while(Result::ok);
    thread::Builder::new().spawn(move || {
        lines().flat_map(|line| serde_json::from_str(&line)).try_for_each(|command| sender.send(command).ok())
    })?;
    let (mut deadlines, mut stopping) = (HashMap::new(), Vec::<(Tree, Termination)>::new());
    let mut supervisor_gone = false;
    while !supervisor_gone || !stopping.is_empty() {
        let idle = deadlines.is_empty() && stopping.is_empty();
        match commands.recv_timeout(if idle { Duration::MAX } else { POLL_INTERVAL }) {
            Ok(WatchdogCommand::Stop { run, at, tree, grace }) => {
                _ = deadlines.insert(run, (at, tree, grace))
            }
            Ok(WatchdogCommand::Forget(run)) => drop(deadlines.remove(&run)),
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            Err(mpsc::RecvTimeoutError::Disconnected) if supervisor_gone => thread::sleep(POLL_INTERVAL),
            Err(mpsc::RecvTimeoutError::Disconnected) => supervisor_gone = true,
        }
        // All share one look at the processes, so that the last of many is stopped in time too.
        let (now, looked) = (linux::uptime(), Instant::now());
        for (run, (_, id, grace)) in deadlines.extract_if(|_, (at, ..)| supervisor_gone || *at <= now) {
            let mut tree = state.tree(run, id);
            let members = tree.members_since(looked);
            // Stopping them matters more than the note.
            let _ = state.note_findings(run, &tree.findings);
            members.signal(Signal::TERM);
            stopping.push((tree, Termination::after(grace)));
        }
        stopping.retain_mut(|(tree, termination)| {
            termination.step(tree).is_some() && tree.findings.survivors.is_empty()
        });
    }
    Ok(())
}
