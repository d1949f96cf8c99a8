//! What became of a slot. cluster/lua/results.lua has the same letters and rules.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::reason::Cause;
use super::record::{Outcome, Record};
use crate::timing::Slot;

/// What `audit` counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SlotResult {
    Succeeded,
    Failed,
    Skipped,
    Missed,
    Open,
    Unknown,
}

impl SlotResult {
    pub const ALL: [Self; 6] =
        [Self::Succeeded, Self::Failed, Self::Skipped, Self::Missed, Self::Open, Self::Unknown];

    pub fn word(self) -> &'static str {
        ["succeeded", "failed", "skipped", "missed", "open", "unknown"][self as usize]
    }
}

/// A result with its reason. Of a broadcast's shards, the one that comes last here counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum SlotStatus {
    Succeeded,
    Declined,
    /// An edit of its calendar would have repeated the work of another slot.
    ServedByOther,
    Locked,
    PoolFull,
    Paused,
    /// A parent failed, or the wait for it ended.
    ParentFailed,
    Missed,
    Unknown,
    Lost,
    Interrupted,
    TimedOut,
    Failed,
    /// It has only just come, and a tick may yet claim it.
    Due,
    Running,
}

/// The statuses that are stored.
const LETTERS: [(SlotStatus, char); 13] = [
    (SlotStatus::Succeeded, 's'),
    (SlotStatus::Declined, 'd'),
    (SlotStatus::ServedByOther, 'e'),
    (SlotStatus::Locked, 'k'),
    (SlotStatus::PoolFull, 'o'),
    (SlotStatus::Paused, 'p'),
    (SlotStatus::ParentFailed, 'n'),
    (SlotStatus::Missed, 'm'),
    (SlotStatus::Unknown, 'u'),
    (SlotStatus::Lost, 'l'),
    (SlotStatus::Interrupted, 'i'),
    (SlotStatus::TimedOut, 't'),
    (SlotStatus::Failed, 'f'),
];

impl SlotStatus {
    /// The slot whose result this record gives, and that result.
    pub fn of(record: &Record) -> Option<(Slot, Self)> {
        Some((record.slot.filter(|_| record.kind.gives_result(record.trigger))?, Self::of_end(record)))
    }

    /// Whether or not its run counts for a slot.
    pub fn of_end(record: &Record) -> Self {
        match (record.outcome, record.cause()) {
            (Outcome::Running, _) => Self::Running,
            (Outcome::Succeeded, _) => Self::Succeeded,
            (Outcome::Failed, _) => Self::Failed,
            (Outcome::TimedOut, _) => Self::TimedOut,
            (Outcome::Interrupted, _) => Self::Interrupted,
            (Outcome::Lost, _) => Self::Lost,
            (Outcome::Skipped, Cause::Pause) => Self::Paused,
            (Outcome::Skipped, Cause::Lock | Cause::LockOfOtherEvent) => Self::Locked,
            (Outcome::Skipped, Cause::Pool) => Self::PoolFull,
            (Outcome::Skipped, Cause::NeverStarted | Cause::Shutdown { .. }) => Self::Missed,
            (Outcome::Skipped, Cause::ServedByOtherSlot) => Self::ServedByOther,
            (Outcome::Skipped, Cause::ParentFailed) => Self::ParentFailed,
            (Outcome::Skipped, _) => Self::Declined,
        }
    }

    pub fn result(self) -> SlotResult {
        match self {
            Self::Succeeded => SlotResult::Succeeded,
            Self::Failed | Self::TimedOut | Self::Interrupted => SlotResult::Failed,
            Self::Declined
            | Self::ServedByOther
            | Self::Locked
            | Self::PoolFull
            | Self::Paused
            | Self::ParentFailed => SlotResult::Skipped,
            Self::Missed => SlotResult::Missed,
            Self::Due | Self::Running => SlotResult::Open,
            Self::Lost | Self::Unknown => SlotResult::Unknown,
        }
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::Succeeded => "the run succeeded",
            Self::Declined => "`when`, `skip`, `needs` or Laravel declined it",
            Self::ServedByOther => "its work fell to another slot before its calendar was edited",
            Self::Locked => "the lock was held",
            Self::PoolFull => "the pool was full",
            Self::Paused => "it was paused",
            Self::ParentFailed => "a parent had not succeeded",
            Self::Missed => "nobody served it",
            Self::Unknown => "its result is not on record",
            Self::Lost => "the run was lost, and may have done its work",
            Self::Interrupted => "the run was interrupted",
            Self::TimedOut => "the run timed out",
            Self::Failed => "the run failed",
            Self::Due => "it has only just come",
            Self::Running => "its run has not ended",
        }
    }

    /// Whether its work is known not to have been done, and is still wanted.
    pub fn is_gap(self) -> bool {
        self.result() == SlotResult::Failed
            || matches!(
                self,
                Self::Missed | Self::Paused | Self::Locked | Self::PoolFull | Self::ParentFailed
            )
    }

    /// Whether `audit` exits 1 for it.
    pub fn is_trouble(self) -> bool {
        self.result() == SlotResult::Failed || matches!(self, Self::Missed | Self::Lost | Self::ParentFailed)
    }
}

/// Its text is the letter, a capital if it is reopened, and the round unless that is 0: `s`, `F2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredStatus {
    pub status: SlotStatus,
    /// Counts the times that the slot was claimed again, so that a second failure differs from the first.
    /// Where two names or places have a status for one slot, the higher round counts.
    pub round: u32,
    /// It has been claimed again, and `status` is the one from before.
    pub is_reopened: bool,
}

impl StoredStatus {
    pub fn first(status: SlotStatus) -> Self {
        Self { status, round: 0, is_reopened: false }
    }

    /// If it is not final, a run of release 92f9112 may have left a record that says more.
    pub fn is_final(self) -> bool {
        !self.is_reopened && self.status != SlotStatus::Unknown
    }

    /// `status` is what it goes back to if the run never starts.
    pub fn reopened(latest: Option<Self>, status: SlotStatus) -> Self {
        // One whose status came from a record has been served before too.
        let is_first = matches!(status, SlotStatus::Due | SlotStatus::Missed);
        let round = latest.map_or((!is_first).into(), |latest| latest.round.wrapping_add(1));
        Self { status: if is_first { SlotStatus::Missed } else { status }, round, is_reopened: true }
    }

    /// After a run has ended with `status`. One that was skipped hides neither a success nor a failure.
    pub fn after_end(stored: Option<Self>, status: SlotStatus) -> Self {
        let Some(stored @ Self { status: earlier, .. }) = stored else { return Self::first(status) };
        let keeps_earlier = match status {
            _ if earlier == SlotStatus::Unknown => false,
            SlotStatus::Missed => true,
            SlotStatus::Paused | SlotStatus::Locked | SlotStatus::PoolFull | SlotStatus::ParentFailed => {
                earlier != SlotStatus::Missed
            }
            SlotStatus::Declined | SlotStatus::ServedByOther => !earlier.is_gap(),
            _ => false,
        };
        Self { status: if keeps_earlier { earlier } else { status }, is_reopened: false, ..stored }
    }
}

impl fmt::Display for StoredStatus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let letter =
            LETTERS.iter().find(|(status, _)| *status == self.status).map_or('u', |(_, letter)| *letter);
        write!(f, "{}", if self.is_reopened { letter.to_ascii_uppercase() } else { letter })?;
        if self.round > 0 { write!(f, "{}", self.round) } else { Ok(()) }
    }
}

impl FromStr for StoredStatus {
    type Err = ();

    /// A letter of a later release is read as unknown.
    fn from_str(text: &str) -> Result<Self, ()> {
        let mut rest = text.chars();
        let letter = rest.next().ok_or(())?;
        let known = LETTERS.iter().find(|(_, known)| known.eq_ignore_ascii_case(&letter));
        Ok(Self {
            status: known.map_or(SlotStatus::Unknown, |(status, _)| *status),
            round: if rest.as_str().is_empty() { 0 } else { rest.as_str().parse().map_err(drop)? },
            is_reopened: letter.is_ascii_uppercase(),
        })
    }
}
