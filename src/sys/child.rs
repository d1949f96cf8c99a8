//! Holding a child and its tree to their limits. Nothing here waits: each step says when the next is due.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};
use std::{fmt, mem};

use rustix::process::Pid;

use super::linux;
use super::procfs::{self, Snapshot};
use super::signals::{self, Signal};
use super::termination::Termination;
use super::tree::{Tree, Usage};

/// A program with more bytes resident than this is large. Unoptimised, the code of `sched` alone fills 32 MiB.
const LARGE_PROGRAM: u64 = if cfg!(debug_assertions) { 48 << 20 } else { 32 << 20 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        status.code().map_or_else(|| Self::Signal(status.signal().unwrap_or(0)), Self::Code)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Code(code) => write!(formatter, "exit code {code}"),
            Self::Signal(number) => write!(formatter, "killed by {}", signals::name(*number)),
        }
    }
}

/// Why a process was told to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopCause {
    Timeout,
    Memory,
    Stop(Signal),
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub timeout: Option<Duration>,
    /// In bytes, for the whole tree.
    pub memory: Option<u64>,
    pub kill_after: Duration,
}

impl Limits {
    /// For a hook, a test or a mail program.
    pub fn of_helper(timeout: Duration) -> Self {
        Self { timeout: Some(timeout), memory: None, kill_after: Duration::from_secs(1) }
    }
}

pub(super) struct Child {
    pid: Pid,
    pub tree: Tree,
    pub limits: Limits,
    started: Instant,
    pub exit: Option<Exit>,
    pub stopped_by: Option<StopCause>,
    stage: Stage,
}

enum Stage {
    Running { next_sample: Option<Instant> },
    Stopping { termination: Termination, next_look: Instant },
    Ended,
}

pub(super) enum Step {
    Ended(Exit),
    /// The next step is due at this time, or at the child's exit.
    Again(Option<Instant>),
}

impl Child {
    pub fn new(pid: Pid, tree: Tree, limits: Limits) -> Self {
        let stage = Stage::Running { next_sample: limits.memory.map(|_| next_sample()) };
        Self { pid, tree, limits, started: Instant::now(), exit: None, stopped_by: None, stage }
    }

    /// From now on it works for another run, or under other limits.
    pub fn begin_again(&mut self, tree: Tree, limits: Limits) {
        if self.is_running() {
            *self = Self::new(self.pid, tree, limits);
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running { .. })
    }

    /// Signals the tree, unless the child has ended by itself or is being stopped already.
    pub fn stop(&mut self, cause: StopCause) -> io::Result<()> {
        self.reap()?;
        if self.is_running() {
            self.tree.members().signal(if let StopCause::Stop(signal) = cause {
                signal
            } else {
                Signal::TERM
            });
            self.stopped_by = Some(cause);
            self.end_tree(self.limits.kill_after);
        }
        Ok(())
    }

    /// From now on the wait is for the whole tree, which gets KILL after the grace.
    pub fn end_tree(&mut self, grace: Duration) {
        self.stage = Stage::Stopping { termination: Termination::after(grace), next_look: Instant::now() };
    }

    pub fn step(&mut self) -> io::Result<Step> {
        self.reap()?;
        if let Some(cause) = self.exceeded_limit() {
            self.stop(cause)?;
        }
        if let Stage::Stopping { termination, next_look } = &mut self.stage
            && *next_look <= Instant::now()
        {
            match termination.step(&mut self.tree) {
                Some(next) => *next_look = next,
                None => self.stage = Stage::Ended,
            }
        }
        Ok(match self.stage {
            Stage::Running { next_sample } => {
                Step::Again(self.deadline().into_iter().chain(next_sample).min())
            }
            Stage::Stopping { next_look, .. } => Step::Again(Some(next_look)),
            Stage::Ended => self.exit.map_or(Step::Again(None), Step::Ended),
        })
    }

    fn deadline(&self) -> Option<Instant> {
        self.limits.timeout.map(|timeout| self.started + timeout)
    }

    fn exceeded_limit(&mut self) -> Option<StopCause> {
        let (now, deadline) = (Instant::now(), self.deadline());
        let Stage::Running { next_sample: sample } = &mut self.stage else { return None };
        if deadline.is_some_and(|deadline| deadline <= now) {
            return Some(StopCause::Timeout);
        }
        let due = sample.filter(|due| *due <= now)?;
        *sample = Some(next_sample());
        let snapshot =
            Snapshot::since(due.checked_sub(Duration::from_millis(50)).unwrap_or(due).max(self.started));
        self.tree.exceeds(self.limits.memory?, &snapshot).then_some(StopCause::Memory)
    }

    fn reap(&mut self) -> io::Result<()> {
        if self.exit.is_some() {
            return Ok(());
        }
        let Some((status, usage)) = try_wait(self.pid)? else { return Ok(()) };
        self.exit = Some(status.into());
        self.tree.note_reaped(usage);
        match &mut self.stage {
            Stage::Stopping { next_look, .. } => *next_look = Instant::now(),
            // What a job that ends by itself leaves behind is left alone.
            stage => *stage = Stage::Ended,
        }
        Ok(())
    }
}

/// On a whole second of the uptime, so that all the runs of this process share one look at /proc.
fn next_sample() -> Instant {
    let into_second = Duration::from_nanos(linux::uptime().subsec_nanos().into());
    Instant::now() + (Duration::from_secs(1) - into_second)
}

/// The usage is that of the child and of all the processes that were waited for below it.
fn try_wait(child: Pid) -> io::Result<Option<(ExitStatus, Usage)>> {
    // SAFETY: `rusage` is valid when zeroed, and the call writes only to these two locals.
    let (result, status, usage) = unsafe {
        let (mut status, mut usage) = (0, mem::zeroed::<libc::rusage>());
        (libc::wait4(child.as_raw_pid(), &mut status, libc::WNOHANG, &mut usage), status, usage)
    };
    if result <= 0 {
        return if result == 0 { Ok(None) } else { Err(io::Error::last_os_error()) };
    }
    let length = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    let peak = usage.ru_maxrss as u64 * 1024;
    // Linux counts what the child had before its exec, which is this process's own memory. That
    // matters only in a large program.
    let peak_memory = if peak > LARGE_PROGRAM && Some(peak) <= procfs::own_peak_bytes() { 0 } else { peak };
    let cpu = length(usage.ru_utime) + length(usage.ru_stime);
    Ok(Some((ExitStatus::from_raw(status), Usage { cpu, peak_memory })))
}
