//! What can be wrong with an event, and how each is put.

use std::fmt;
use std::time::Duration;

use chrono::{DateTime, Utc};

use crate::model::alert_log::Topic;
use crate::model::job::{Deadline, shell_word};
use crate::model::name::{EventId, MutexId};
use crate::model::record::{Record, RunId};
use crate::model::sharing::NoExecutor;
use crate::model::summary::{Holder, Running, Survivors, Waiting};
use crate::text::{brief, rfc3339};
use crate::timing::Slot;

#[derive(Clone, Debug)]
pub enum Problem {
    /// It failed, timed out or was lost.
    LastRun(Box<Record>),
    /// It was interrupted, and no slot has made up for it.
    CutShort(Box<Record>),
    Unserved(Slot),
    /// Another event had its lock. With the record of the skip.
    LostSlot(Slot, Box<Record>),
    /// With the record of the skip.
    ParentFailed(Slot, Box<Record>),
    QueuedTooLong(Waiting, DateTime<Utc>),
    PoolBlocking(Waiting, DateTime<Utc>),
    NotStopped(Survivors),
    /// With its next slot.
    NoExecutor(NoExecutor, Slot),
    Blocking {
        mutex: MutexId,
        holder: Holder,
        now: DateTime<Utc>,
    },
    TooLong {
        run: Running,
        lasted: Duration,
        limit: Duration,
    },
    PiledUp {
        run: Running,
        lasted: Duration,
    },
    NoSuccess {
        within: Deadline,
        last: Option<DateTime<Utc>>,
    },
    /// Redis has its facts, and cannot be used.
    Unknown,
}

impl Problem {
    pub fn topic(&self) -> Topic {
        match self {
            Self::LastRun(_) | Self::CutShort(_) | Self::NoExecutor(..) | Self::Unknown => Topic::Failure,
            Self::Unserved(_) | Self::LostSlot(..) | Self::ParentFailed(..) => Topic::MissedSlot,
            Self::NoSuccess { .. } => Topic::NoSuccess,
            Self::QueuedTooLong(..)
            | Self::PoolBlocking(..)
            | Self::NotStopped(_)
            | Self::Blocking { .. }
            | Self::TooLong { .. }
            | Self::PiledUp { .. } => Topic::Stuck,
        }
    }

    /// The run whose output may explain it.
    pub fn run(&self) -> Option<RunId> {
        match self {
            Self::LastRun(record) | Self::CutShort(record) => Some(record.id),
            Self::TooLong { run, .. } | Self::PiledUp { run, .. } => Some(run.oldest),
            Self::NotStopped(survivors) => Some(survivors.run),
            Self::Blocking { holder, .. } => holder.run,
            _ => None,
        }
    }

    /// What to run first. None of these changes anything.
    pub fn next_command(&self, event: &EventId) -> String {
        match (self, self.run()) {
            (_, Some(run)) => format!("sched logs {run}"),
            (Self::LostSlot(..) | Self::NoSuccess { .. } | Self::Unserved(_), _) => {
                format!("sched history {}", shell_word(&event.to_string()))
            }
            (Self::ParentFailed(..), _) => "sched audit".to_owned(),
            (Self::NoExecutor(..), _) => "sched nodes --all".to_owned(),
            (Self::PoolBlocking(..), _) => "sched ps".to_owned(),
            _ => "sched status".to_owned(),
        }
    }

    /// Whether release 92f9112 sees it too. It would send a recovery for an alert about any other problem.
    pub fn is_known_to_first_release(&self) -> bool {
        use Problem::*;
        matches!(self, LastRun(_) | Unserved(_) | QueuedTooLong(..) | NotStopped(_) | Blocking { .. })
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let on = |host: &Option<String>| host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
        let which = |record: &Record| match record.describe_shard() {
            Some(shard) => format!("{}, {shard}", record.id),
            None => record.id.to_string(),
        };
        match self {
            Self::LastRun(record) => write!(f, "its last run ({}) {}", which(record), record.summary()),
            Self::CutShort(record) => {
                write!(f, "its run ({}) was {}; none has succeeded since", which(record), record.summary())
            }
            Self::Unserved(slot) => write!(f, "its slot at {} went unserved", rfc3339(*slot)),
            Self::LostSlot(slot, skip) => {
                let cause = skip.in_past_tense().detail().unwrap_or_default();
                write!(f, "it lost its slot at {}: {cause}", rfc3339(*slot))
            }
            Self::ParentFailed(slot, skip) => {
                write!(
                    f,
                    "its slot at {} was skipped, since {}",
                    rfc3339(*slot),
                    skip.detail().unwrap_or_default()
                )
            }
            Self::QueuedTooLong(waiting, now) | Self::PoolBlocking(waiting, now) => {
                f.write_str(&waiting.describe(*now))
            }
            Self::NotStopped(survivors) => survivors.fmt(f),
            Self::NoExecutor(lack, slot) => write!(f, "it is due at {}, but {lack}", rfc3339(*slot)),
            Self::Blocking { mutex, holder, now } => write!(
                f,
                "its lock {mutex} is blocking: held{}{} for {}; see `sched kill` and `sched finish`",
                holder.pid.map(|pid| format!(" by pid {pid}")).unwrap_or_default(),
                on(&holder.host),
                brief(holder.age(*now))
            ),
            Self::TooLong { run, lasted, limit } => write!(
                f,
                "its run ({}){} has been running for {}, longer than its `warn_after` of {}",
                run.oldest,
                on(&run.host),
                brief(*lasted),
                brief(*limit)
            ),
            Self::PiledUp { run, lasted } => write!(
                f,
                "its runs are piling up: those of {} slots are running, the oldest ({}){} for {}",
                run.slots,
                run.oldest,
                on(&run.host),
                brief(*lasted)
            ),
            Self::NoSuccess { within, last } => {
                let last = last
                    .as_ref()
                    .map_or("none has yet".to_owned(), |at| format!("the last at {}", rfc3339(*at)));
                write!(f, "no run has succeeded within {} (`expect_success_within`); {last}", within.written)
            }
            Self::Unknown => write!(f, "its health is unknown, since Redis cannot be used"),
        }
    }
}
