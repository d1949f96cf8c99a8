//! The result that a slot's records add up to, by the rules of the manual.

use super::evidence::{Kind, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Standing {
    Succeeded,
    Failed,
    Lost,
    NeverStarted,
    /// By a pause, a lock, a pool or a parent that has failed.
    HeldBack,
    /// Its work is not wanted.
    Declined,
}

impl Standing {
    pub fn of(record: &Record) -> Self {
        let held_back =
            ["the lock ", "the pool ", "the app is paused", "a parent has not", "a parent was paused"];
        match &*record.outcome {
            "succeeded" => Self::Succeeded,
            "failed" | "timed_out" | "interrupted" => Self::Failed,
            "skipped" if record.reason.starts_with("never started") => Self::NeverStarted,
            "skipped" if held_back.iter().any(|start| record.reason.starts_with(start)) => Self::HeldBack,
            "skipped" => Self::Declined,
            _ => Self::Lost,
        }
    }

    /// `None` if nobody has served the slot. A run that did not start hides no earlier result.
    pub fn after(records: &[&Record]) -> Option<Self> {
        let real = records.iter().filter(|record| record.kind != Kind::Rehearsal);
        real.map(|record| Self::of(record)).reduce(|earlier, later| match later {
            Self::NeverStarted => earlier,
            Self::HeldBack if earlier != Self::NeverStarted => earlier,
            _ => later,
        })
    }

    pub fn is_gap(self) -> bool {
        matches!(self, Self::Failed | Self::NeverStarted | Self::HeldBack)
    }

    /// As `audit` has it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Lost => "unknown",
            Self::NeverStarted => "missed",
            Self::HeldBack | Self::Declined => "skipped",
        }
    }
}
