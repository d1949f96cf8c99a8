//! What a supervisor reports to the command, the log or the library that runs it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::name::EventId;
use crate::model::reason::Cause;
use crate::model::record::{Attempt, Record, RunId};
use crate::output::Tail;
use crate::text::brief;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Report {
    /// The run will take a while to start.
    Waiting {
        attempt: Attempt,
        reason: String,
    },
    /// The run is not this host's after all.
    Elsewhere {
        attempt: Attempt,
        /// `None` if an error has said why.
        reason: Option<String>,
    },
    Started {
        attempt: Attempt,
        pid: i32,
    },
    /// Every outcome, skips included.
    Ended {
        record: Box<Record>,
        tail: Tail,
        retry_in: Option<Duration>,
    },
    /// Something went wrong that changes no outcome.
    Warning {
        event: EventId,
        message: String,
    },
    /// Something went wrong that makes the exit status 1.
    Error(String),
    /// Trouble that is over: what background runs reported after their tick had ended, or an incident of the state.
    Earlier(String),
    /// What reading the schedule had to say, such as of a crontab's line that never runs.
    ScheduleWarning(String),
    /// A message about the daemon itself.
    Notice(String),
}

pub trait Observer: Send + Sync {
    fn report(&self, report: &Report);

    /// A job's output, as it comes.
    fn output(&self, _attempt: &Attempt, _bytes: &[u8]) {}
}

impl Report {
    pub(super) fn ended_without_output(record: Record, retry_in: Option<Duration>) -> Self {
        Self::Ended { record: record.into(), tail: Tail::default(), retry_in }
    }

    pub(super) fn served_already(attempt: &Attempt) -> Self {
        Self::Elsewhere {
            attempt: attempt.clone(),
            reason: Some("its slot has been served already".to_owned()),
        }
    }

    pub fn event(&self) -> Option<EventId> {
        match self {
            Self::Waiting { attempt, .. }
            | Self::Elsewhere { attempt, .. }
            | Self::Started { attempt, .. } => Some(attempt.event.clone()),
            Self::Ended { record, .. } => Some(record.event_id()),
            Self::Warning { event, .. } => Some(event.clone()),
            Self::Error(_) | Self::Earlier(_) | Self::ScheduleWarning(_) | Self::Notice(_) => None,
        }
    }

    pub fn run(&self) -> Option<RunId> {
        match self {
            Self::Waiting { attempt, .. }
            | Self::Elsewhere { attempt, .. }
            | Self::Started { attempt, .. } => Some(attempt.id),
            Self::Ended { record, .. } => Some(record.id),
            _ => None,
        }
    }

    /// The record, if this is a failure that no retry will follow. An event that replaces its own run means to.
    pub fn failure(&self) -> Option<&Record> {
        match self {
            Self::Ended { record, retry_in: None, .. }
                if record.outcome.is_failure() && record.cause() != Cause::ReplacedByOwnEvent =>
            {
                Some(record)
            }
            _ => None,
        }
    }

    /// Whether it must be printed even when nobody asked for reports.
    pub fn is_trouble(&self) -> bool {
        let lacks_parent =
            matches!(self, Self::Ended { record, .. } if record.cause() == Cause::ParentFailed);
        self.failure().is_some()
            || lacks_parent
            || matches!(self, Self::Warning { .. } | Self::Error(_) | Self::Earlier(_))
    }

    /// What happened, on one line and without the event's name.
    pub fn headline(&self) -> String {
        match self {
            Self::Waiting { reason, .. } => format!("waiting: {reason}"),
            Self::Elsewhere { reason: Some(reason), .. } => format!("not run here: {reason}"),
            Self::Elsewhere { reason: None, .. } => "no result here".to_owned(),
            Self::Started { attempt, pid } if attempt.number > 1 => {
                format!("started attempt {} (pid {pid})", attempt.number)
            }
            Self::Started { pid, .. } => format!("started (pid {pid})"),
            Self::Ended { record, retry_in: Some(Duration::ZERO), .. } => {
                format!("{}; retrying", record.summary())
            }
            Self::Ended { record, retry_in: Some(delay), .. } => {
                format!("{}; retrying in {}", record.summary(), brief(*delay))
            }
            Self::Ended { record, .. } => record.summary(),
            Self::Warning { message, .. } => format!("warning: {message}"),
            Self::Earlier(messages) => messages.strip_prefix("sched: ").unwrap_or(messages).to_owned(),
            Self::Error(message) | Self::ScheduleWarning(message) | Self::Notice(message) => message.clone(),
        }
    }

    /// The text for cron to mail.
    pub fn message_for_cron(&self) -> String {
        match (self, self.event()) {
            (Self::Earlier(messages), _) => messages.clone(),
            (Self::Ended { record, tail, .. }, Some(event)) => {
                let started = record.started_at.format("%Y-%m-%d %H:%M:%S UTC");
                let lines: String = tail.excerpt().lines().map(|line| format!("\n  | {line}")).collect();
                format!("sched: {event} {} (run {}, {started}){lines}", self.headline(), record.id)
            }
            (_, Some(event)) => format!("sched: {event}: {}", self.headline()),
            (_, None) => format!("sched: {}", self.headline()),
        }
    }
}
