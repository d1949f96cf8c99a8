//! What sets a run apart besides its trigger. Release 92f9112 fails on a trigger that it does not know, so
//! this is stored beside it.

use serde::{Deserialize, Serialize};

use super::claim::TickMode;
use super::record::Trigger;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunKind {
    /// `run --at` a future minute.
    Rehearsal,
    /// `@reboot`
    Boot,
    /// `--slot`, or a follower of such a run or of a backfill.
    PastSlot,
    /// `catch_up_all`, or a follower of such a run.
    CatchUpAll,
    Backfill,
    BackfillWithFollowers,
    /// `test --no-record`
    Trial,
    #[default]
    #[serde(other)]
    Usual,
}

impl RunKind {
    pub fn is_usual(&self) -> bool {
        *self == Self::Usual
    }

    pub fn keeps_record(self) -> bool {
        self != Self::Trial
    }

    /// Whose claims count for it. A rehearsal's count for no real run.
    pub fn claim_mode(self) -> TickMode {
        if self == Self::Rehearsal { TickMode::Rehearsal } else { TickMode::Live }
    }

    fn is_backfill(self) -> bool {
        matches!(self, Self::Backfill | Self::BackfillWithFollowers)
    }

    /// Such a run does not count for its event's health once a later slot has run.
    pub fn is_for_past_slot(self) -> bool {
        matches!(self, Self::PastSlot | Self::CatchUpAll) || self.is_backfill()
    }

    /// Whether a tick started the run for what was then its event's latest slot.
    pub fn is_for_latest_slot(self, trigger: Trigger) -> bool {
        trigger.is_timed() && !self.is_for_past_slot()
    }

    /// Whether the run's end is the result of its slot, if it has one.
    pub fn gives_result(self, trigger: Trigger) -> bool {
        trigger != Trigger::Parent && (self.is_usual() || self.is_for_past_slot())
    }

    /// The reverse of [`Trigger::stored`].
    pub fn trigger_from(self, stored: Trigger) -> Trigger {
        if self.is_backfill() { Trigger::Backfill } else { stored }
    }
}
