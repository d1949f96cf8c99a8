//! Whether an event is healthy. `status` and the alerts judge by this alone.

use std::fmt;

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};

use crate::model::job::Job;
use crate::model::name::MutexId;
use crate::model::record::Record;
use crate::model::summary::{Holder, Summary, Survivors, Waiting};
use crate::text::brief;
use crate::timing::Slot;

/// Ticks that stay away this long count as stopped.
pub const TICK_SILENCE_LIMIT: TimeDelta = TimeDelta::minutes(3);

/// A tick has its whole minute to claim a slot.
pub const CLAIM_GRACE: TimeDelta = TimeDelta::seconds(65);

/// A run that waits this long behind other foreground events makes its event unhealthy.
const QUEUE_WAIT_LIMIT: TimeDelta = TimeDelta::hours(1);

#[derive(Clone, Debug)]
pub enum Problem {
    LastRun(Box<Record>),
    Unserved(Slot),
    QueuedTooLong(Waiting, DateTime<Utc>),
    NotStopped(Survivors),
    Blocking { mutex: MutexId, holder: Holder, now: DateTime<Utc> },
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::LastRun(record) => write!(formatter, "its last run ({}) {}", record.id, record.summary()),
            Self::Unserved(slot) => {
                write!(
                    formatter,
                    "its slot at {} went unserved",
                    slot.to_rfc3339_opts(SecondsFormat::Secs, true)
                )
            }
            Self::QueuedTooLong(waiting, now) => formatter.write_str(&waiting.describe(*now)),
            Self::NotStopped(survivors) => survivors.fmt(formatter),
            Self::Blocking { mutex, holder, now } => {
                let who = holder.pid.map(|pid| format!(" by pid {pid}")).unwrap_or_default();
                let who = who + &holder.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
                let age = brief(holder.age(*now));
                write!(
                    formatter,
                    "its lock {mutex} is blocking: held{who} for {age}; see `sched kill` and `sched finish`"
                )
            }
        }
    }
}

pub fn problems(
    job: &Job,
    summary: &Summary,
    holder: Option<&Holder>,
    unserved: Option<Slot>,
    now: DateTime<Utc>,
) -> Vec<Problem> {
    let failure = summary.last_result.clone().filter(|record| record.outcome.is_failure());
    // Running the event by hand makes up for a slot.
    let unserved = unserved
        .max(summary.abandoned_slot.filter(|slot| *slot <= now))
        .filter(|slot| summary.made_up_at.is_none_or(|start| start < *slot));
    let holder =
        holder.filter(|holder| job.lock.as_ref().is_some_and(|lock| holder.age(now) > lock.blocking_after));
    let blocking =
        job.mutex().zip(holder.cloned()).map(|(mutex, holder)| Problem::Blocking { mutex, holder, now });
    let failure = failure.map(|record| Problem::LastRun(record.into()));
    let queued_too_long = summary
        .waiting
        .clone()
        .filter(|waiting| waiting.reason.is_none() && now - waiting.since > QUEUE_WAIT_LIMIT);
    [
        failure,
        unserved.map(Problem::Unserved),
        queued_too_long.map(|waiting| Problem::QueuedTooLong(waiting, now)),
        summary.survivors.clone().map(Problem::NotStopped),
        blocking,
    ]
    .into_iter()
    .flatten()
    .collect()
}
