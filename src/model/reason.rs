//! Why a run waits, is skipped or ends as it does. This is the one place where those reasons become
//! sentences, which records then store, and where those are read back.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;

use super::key::Key;
use super::name::{MutexId, Name};
use super::parent::{AwaitedParents, Unmet};
use super::pause::PauseScope;
use super::pool::Pool;
use super::record::RunId;
use super::size::Size;
use super::slot_status::SlotStatus;
use super::summary::Holder;
use crate::sys::process::Exit;
use crate::sys::signals::{self, Signal};
use crate::text::{brief, quoted, rfc3339};
use crate::timing::Slot;

#[derive(Clone, Debug)]
pub enum Reason {
    // It waits.
    Jitter(Duration),
    ItsTurn,
    BeforeHookRunning,
    RetryDelay,
    /// As Redis stores it. The holder may change during the wait.
    LockBusy(Name),
    NotStartedBy(String),
    QueuedFor(Name),
    PassedOn,
    ReplicaAwaited,
    ParentsAwaited(AwaitedParents),
    PoolFull(Arc<Pool>),

    // It is skipped. A held lock is also a reason to wait.
    Disabled,
    OtherEnvironment {
        wanted: Arc<[String]>,
        actual: String,
    },
    Paused(PauseScope),
    ServedBy(Slot),
    ParentUnmet(Name, Unmet),
    /// The wait for these ended, since this later slot was claimed.
    Superseded(AwaitedParents, Slot),
    NeedsTimedOut(AwaitedParents, Duration),
    TestGave(Test, Exit),
    LockHeld(MutexId, Holder),
    LockHeldAndAwaited(MutexId, Holder),
    /// One of those two, where the holder is this other event.
    HeldByOtherEvent(Box<Reason>, Name),
    PoolFullAndAwaited(Arc<Pool>),
    NeverStarted(Box<Reason>),
    TickDied,
    EarlierAttemptSucceeded,
    LaravelDeclined(Declined),

    // It fails.
    CannotStart(String),
    TestCannotStart(Test, String),
    /// The shell could not run the test, and printed this.
    TestCannotRun(Test, String),
    TestTimedOut(Test, Duration),
    BeforeHookFailed(String, Exit),
    BeforeHookTimedOut(String, Duration),
    TimedOut(Duration),
    OverMemoryLimit(Size),
    CannotWriteOutput(PathBuf, String),
    OutputMatched {
        pattern: String,
        line: Option<String>,
    },
    /// What a Laravel task has thrown.
    TaskFailed(String),
    PhpEnded(Exit),
    LaravelSilent(Duration),
    NoExecutor,
    /// Redis adds the labels.
    NoExecutorWithLabels,
    NotDeclared {
        executor: Name,
    },
    InactiveOn {
        executor: Name,
        reason: Box<Reason>,
    },
    ParamsRefused {
        executor: Name,
        error: String,
    },

    // It is stopped.
    Signalled(Signal),
    KilledBy(&'static str),
    ReplacedBy(RunId),
    ReplacedByOtherEvent(RunId, Name),
    PastTimeout,
    LockReleased,
    /// The sentence that another process has stored with its request to stop the run.
    StopRequested(String),

    // Its supervisor or its host is gone.
    SupervisorDied,
    SupervisorDiedAnd(LostJob),
    HostSilent,
    LeaseNotRenewed,
    ClosedByFinish(u8),
}

// Records of every release are told apart by these words, so they must not change.
pub const LOCK: &str = "the lock ";
pub const POOL: &str = "the pool ";
pub const HELD_BY_EVENT: &str = "; the holder is the event ";
pub const NEVER_STARTED: &str = "never started: ";
pub const SERVED_BY: &str = "before its calendar was edited, its work fell to the slot at ";
pub const PARENT_FAILED: &str = "a parent has not succeeded: ";
pub const PARENT_PAUSED: &str = "a parent was paused: ";
const APP_PAUSED: &str = "the app is paused";
const EVENT_PAUSED: &str = "the event is paused";
const SIGNALLED: &str = "sched was interrupted by ";
const KILLED: &str = "stopped by ";
const LEASE_NOT_RENEWED: &str = "stopped, because its host could not renew its lease in Redis";
const REPLACED: &str = "replaced by run ";
const TIMED_OUT: &str = "it ran past its timeout of ";

/// What health and `audit` need to know of a stored reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// By a person, with `kill`, `finish` or the dashboard.
    Killed,
    ReplacedByOwnEvent,
    /// `sched` itself was told to end, other than by Ctrl-C.
    Shutdown {
        had_started: bool,
    },
    /// Its own host has stopped it, so it is known not to be running.
    LeaseNotRenewed,
    /// For any cause but a signal.
    NeverStarted,
    Pause,
    Lock,
    LockOfOtherEvent,
    Pool,
    ServedByOtherSlot,
    /// A parent failed, or the wait for it ended.
    ParentFailed,
    Other,
}

impl Cause {
    pub fn of(sentence: &str) -> Self {
        let unstarted = sentence.strip_prefix(NEVER_STARTED);
        if unstarted.unwrap_or(sentence).strip_prefix(SIGNALLED).is_some_and(|signal| signal != "SIGINT") {
            Self::Shutdown { had_started: unstarted.is_none() }
        } else if sentence.starts_with(KILLED) || sentence == Reason::LockReleased.to_string() {
            Self::Killed
        } else if sentence.strip_prefix(REPLACED).is_some_and(|run| run.parse::<RunId>().is_ok()) {
            Self::ReplacedByOwnEvent
        } else if sentence == LEASE_NOT_RENEWED {
            Self::LeaseNotRenewed
        } else if sentence.starts_with(LOCK) {
            if sentence.contains(HELD_BY_EVENT) { Self::LockOfOtherEvent } else { Self::Lock }
        } else if sentence.starts_with(POOL) {
            Self::Pool
        } else if sentence.starts_with(SERVED_BY) {
            Self::ServedByOtherSlot
        } else if sentence.starts_with(PARENT_FAILED) {
            Self::ParentFailed
        } else if unstarted.is_some() {
            Self::NeverStarted
        } else if [APP_PAUSED, EVENT_PAUSED].contains(&sentence) || sentence.starts_with(PARENT_PAUSED) {
            Self::Pause
        } else {
            Self::Other
        }
    }
}

/// The limit that the sentence of a timeout names.
pub fn timeout_in(sentence: &str) -> Option<&str> {
    sentence.strip_prefix(TIMED_OUT)
}

/// The sentence of a skip, for someone who reads it later.
pub fn in_past_tense(sentence: &str) -> String {
    if !matches!(Cause::of(sentence), Cause::Pause | Cause::Lock | Cause::LockOfOtherEvent | Cause::Pool) {
        return sentence.to_owned();
    }
    let states = ["held by", "full", "paused", "already waiting", "the event"];
    states.iter().fold(sentence.to_owned(), |text, state| {
        text.replace(&format!(" is {state}"), &format!(" was {state}"))
    })
}

/// What became of a job whose supervisor died.
#[derive(Clone, Debug)]
pub enum LostJob {
    /// It had ended by the time that anyone looked.
    Ended,
    /// It lives, and its output has a reader again.
    WentOn,
    /// It lives, and its output has none.
    Unread,
    EndedLater,
    /// With the sentence that says why.
    StoppedLater(String),
}

impl fmt::Display for LostJob {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ended => write!(
                f,
                "the job ended too, perhaps unfinished, since any output then kills it with SIGPIPE"
            ),
            Self::WentOn => write!(f, "the job itself went on"),
            Self::Unread => write!(f, "the job was still running, but any output would kill it with SIGPIPE"),
            Self::EndedLater => write!(f, "the job ended later, with an unknown result"),
            Self::StoppedLater(why) => write!(f, "later {why}"),
        }
    }
}

/// Why Laravel does not run a task.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(tag = "why", rename_all = "snake_case")]
pub enum Declined {
    Gone,
    Environment,
    Maintenance,
    Paused,
    Filter { filter: String },
    Overlap,
    OtherServer,
}

impl fmt::Display for Declined {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Gone => write!(f, "its schedule no longer has this task"),
            Self::Environment => write!(f, "the task is not for the application's environment"),
            Self::Maintenance => write!(f, "the application is in maintenance mode"),
            Self::Paused => write!(f, "its schedule is paused"),
            Self::Filter { filter } => write!(f, "the filter {filter} declined it"),
            Self::Overlap => write!(f, "its `withoutOverlapping` lock is held, perhaps by another server"),
            Self::OtherServer => write!(f, "another server has this slot"),
        }
    }
}

/// A shell test under `when` or `skip`.
#[derive(Clone, Debug)]
pub struct Test {
    pub key: Key,
    pub script: String,
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the `{}` test {}", self.key.name(), quoted(&self.script))
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let held =
            |mutex, holder: &Holder| format!("{LOCK}{mutex} is held by {}", holder.describe(Utc::now()));
        match self {
            Self::Jitter(delay) => write!(f, "jitter of {}", brief(*delay)),
            Self::ItsTurn => write!(f, "a foreground event before it has not ended"),
            Self::BeforeHookRunning => write!(f, "its `before` hook is running"),
            Self::RetryDelay => write!(f, "the delay before its retry"),
            Self::LockBusy(mutex) => write!(f, "{LOCK}{mutex} is held"),
            Self::NotStartedBy(host) => write!(f, "{host} has not started it yet"),
            Self::QueuedFor(executor) => write!(f, "queued for the executor {executor}"),
            Self::ReplicaAwaited => write!(f, "no replica of Redis has confirmed its start yet"),
            Self::PassedOn => write!(f, "passed to another executor"),
            Self::ParentsAwaited(parents) => write!(f, "it needs {parents}"),
            Self::PoolFull(pool) => write!(f, "{POOL}{pool} is full"),

            Self::Disabled => write!(f, "it is disabled"),
            Self::OtherEnvironment { wanted, actual } => {
                write!(f, "it runs only in {}, not in {actual}", wanted.join(", "))
            }
            Self::Paused(PauseScope::App) => write!(f, "{APP_PAUSED}"),
            Self::Paused(PauseScope::Event) => write!(f, "{EVENT_PAUSED}"),
            Self::ServedBy(slot) => write!(f, "{SERVED_BY}{}", rfc3339(*slot)),
            Self::ParentUnmet(parent, unmet) => {
                let start = match unmet {
                    Unmet::Slot(_, SlotStatus::Paused) => PARENT_PAUSED,
                    _ if unmet.is_failure() => PARENT_FAILED,
                    _ => "a parent did not run: ",
                };
                write!(f, "{start}`{parent}` {unmet}")
            }
            Self::Superseded(parents, later) => {
                write!(
                    f,
                    "{PARENT_FAILED}it was still waiting for {parents} when its slot at {} came",
                    rfc3339(*later)
                )
            }
            Self::NeedsTimedOut(parents, limit) => {
                write!(
                    f,
                    "{PARENT_FAILED}it waited for {parents} until its `needs_timeout` of {}",
                    brief(*limit)
                )
            }
            Self::TestGave(test, exit) => write!(f, "{test} gave {exit}"),
            Self::LockHeld(mutex, holder) => write!(f, "{}", held(mutex, holder)),
            Self::LockHeldAndAwaited(mutex, holder) => {
                write!(f, "{}, and another run is already waiting", held(mutex, holder))
            }
            Self::HeldByOtherEvent(held, event) => write!(f, "{held}{HELD_BY_EVENT}{event}"),
            Self::PoolFullAndAwaited(pool) => {
                write!(f, "{POOL}{pool} is full, and another run of this event is already waiting")
            }
            Self::NeverStarted(cause) => write!(f, "{NEVER_STARTED}{cause}"),
            Self::TickDied => write!(f, "its tick died first"),
            Self::EarlierAttemptSucceeded => write!(f, "the attempt before it had succeeded after all"),
            Self::LaravelDeclined(declined) => write!(f, "Laravel held it back: {declined}"),

            Self::CannotStart(error) => write!(f, "could not start: {error}"),
            Self::TestCannotStart(test, error) => write!(f, "could not start {test}: {error}"),
            Self::TestCannotRun(test, output) => write!(f, "{test} could not run: {}", quoted(output)),
            Self::TestTimedOut(test, limit) => write!(f, "{test} gave no answer in {}s", limit.as_secs()),
            Self::BeforeHookFailed(script, exit) => {
                write!(f, "the `before` hook {} failed: {exit}", quoted(script))
            }
            Self::BeforeHookTimedOut(script, limit) => {
                write!(f, "the `before` hook {} did not end in {}s", quoted(script), limit.as_secs())
            }
            Self::TimedOut(limit) => write!(f, "{TIMED_OUT}{}", brief(*limit)),
            Self::OverMemoryLimit(limit) => write!(f, "it used more than its memory_limit of {limit}"),
            Self::CannotWriteOutput(path, error) => write!(f, "cannot write to {}: {error}", path.display()),
            Self::OutputMatched { pattern, line } => {
                write!(f, "its output matched `fail_on_output` {}", quoted(pattern))?;
                line.iter().try_for_each(|line| write!(f, ": {}", quoted(line)))
            }
            Self::TaskFailed(error) => write!(f, "the task failed: {error}"),
            Self::PhpEnded(exit) => write!(f, "PHP ended before the task did: {exit}"),
            Self::LaravelSilent(limit) => {
                write!(f, "Laravel did not boot and ask the task's filters in {}", brief(*limit))
            }
            Self::NoExecutor => write!(f, "no executor is live; start one with `sched work --executor`"),
            Self::NoExecutorWithLabels => write!(f, "no executor is live that has its labels: "),
            Self::NotDeclared { executor } => {
                write!(f, "refused: the executor {executor} declares no valid event of this name")
            }
            Self::InactiveOn { executor, reason } => {
                write!(f, "refused: the executor {executor} says that {reason}")
            }
            Self::ParamsRefused { executor, error } => {
                write!(f, "refused: the executor {executor} says that {error}")
            }

            Self::Signalled(signal) => {
                write!(f, "{SIGNALLED}{}", signals::name(signal.as_raw()))
            }
            Self::KilledBy(who) => write!(f, "{KILLED}{who}"),
            Self::ReplacedBy(run) => write!(f, "{REPLACED}{run}"),
            Self::ReplacedByOtherEvent(run, event) => write!(f, "{REPLACED}{run} of the event {event}"),
            Self::PastTimeout => write!(f, "stopped, because it was past its timeout"),
            Self::LockReleased => write!(f, "not retried: its lock was released by `finish`"),
            Self::StopRequested(sentence) => write!(f, "{sentence}"),

            Self::SupervisorDied => write!(f, "its supervisor died"),
            Self::SupervisorDiedAnd(job) => write!(f, "{}; {job}", Self::SupervisorDied),
            Self::HostSilent => write!(f, "its host fell silent"),
            Self::LeaseNotRenewed => write!(f, "{LEASE_NOT_RENEWED}"),
            Self::ClosedByFinish(code) => write!(f, "closed by `finish` with exit code {code}"),
        }
    }
}
