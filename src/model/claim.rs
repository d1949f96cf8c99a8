//! What a run must claim before it starts.

use serde::{Deserialize, Serialize};

use super::event::Event;
use super::record::Trigger;
use super::slot_status::{SlotStatus, StoredStatus};
use crate::timing::Slot;

/// Where a tick's minute comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TickMode {
    /// From the clock.
    Live,
    /// `--at` a minute that has begun. Its claims are real.
    Backdated,
    /// `--at` a future minute. Its claims block only other `--at` ticks.
    Rehearsal,
}

/// What a run must claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ClaimKind {
    /// Its slot, if nobody has it.
    Slot,
    /// A past slot, if it is still as it was seen.
    PastSlot(Seen),
    /// The slot of a run that was interrupted, unless a backfill has it.
    Retry,
    /// This boot, if the event has not run in it.
    Boot,
    /// The start of `work`, which also counts for this boot.
    Start,
    /// Nothing: it is a manual run or a follower.
    Granted,
}

/// The state of a past slot when someone chose to run it. Of several who saw the same, one gets the slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seen {
    pub stored: Option<StoredStatus>,
    /// It counts only if no status is stored.
    pub is_claimed: bool,
    /// What is stored once it has been claimed.
    pub reopened: StoredStatus,
    /// What `audit` made of it.
    pub status: SlotStatus,
}

/// A run that is wanted, if its claim succeeds.
#[derive(Clone, Copy)]
pub struct Due<'a> {
    /// The event's index in the schedule.
    pub position: usize,
    pub event: &'a Event,
    pub slot: Slot,
    pub trigger: Trigger,
    pub claim: ClaimKind,
}

impl<'a> Due<'a> {
    pub fn at(position: usize, event: &'a Event, slot: Slot) -> Self {
        Self { position, event, slot, trigger: Trigger::Schedule, claim: ClaimKind::Slot }
    }
}
