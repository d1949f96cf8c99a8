//! What the state folder, or Redis, knows of an event's slots in a range of time.

use std::ops::RangeInclusive;

use super::result_row::ResultRow;
use super::slot_status::{SlotStatus, StoredStatus};
use super::timings::Timings;
use crate::timing::Series;

/// In Unix seconds.
pub type SlotRange = RangeInclusive<i64>;

/// Its lists are in order, and may reach beyond the range.
#[derive(Default)]
pub struct SlotFacts {
    pub timings: Timings,
    pub results: Vec<ResultRow>,
    pub claims: Vec<Series>,
    /// Where a slot may have been claimed although `claims` and `results` lack it.
    pub forgotten: Vec<SlotRange>,
    /// The latest slot, if it never started. It has no result yet, since `catch_up` may serve it.
    pub abandoned: Option<i64>,
    /// Of a shared event that is needed: the last slot that a host put in a lane, to claim it when its turn comes.
    pub queued: Option<i64>,
    /// In no order.
    pub open: Vec<OpenSlot>,
}

/// For each name that an event has had, its own first.
pub struct FactsByName {
    pub all: Vec<SlotFacts>,
    /// Under how many of the names its slots are claimed now.
    pub claimed: usize,
}

/// A slot whose run has not been closed.
pub struct OpenSlot {
    pub slot: i64,
    /// If its supervisor has died, what the next tick will make of it.
    pub status: SlotStatus,
    pub is_catch_up: bool,
}

impl SlotFacts {
    pub fn stored(&self) -> impl Iterator<Item = (Series, StoredStatus)> {
        self.results.iter().flat_map(ResultRow::parts)
    }

    pub fn stored_status(&self, slot: i64) -> Option<StoredStatus> {
        let row = self.results[..self.results.partition_point(|row| row.first <= slot)].last();
        let abandoned = || (self.abandoned == Some(slot)).then_some(StoredStatus::first(SlotStatus::Missed));
        row.and_then(|row| row.status_of(slot)).or_else(abandoned)
    }

    pub fn has_claim(&self, slot: i64) -> bool {
        let series = self.claims[..self.claims.partition_point(|series| series.first <= slot)].last();
        series.is_some_and(|series| series.contains(slot))
    }

    pub fn has_forgotten(&self, slot: i64) -> bool {
        self.forgotten.iter().any(|range| range.contains(&slot))
    }
}
