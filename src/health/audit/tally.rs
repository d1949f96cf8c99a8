//! An event's slots, counted, with those that need a look as ranges.

use super::SlotHistory;
use crate::model::slot_status::{SlotResult, SlotStatus};
use crate::timing::{Slot, from_unix};

/// Slots that follow one another and have one status.
pub struct StatusRange {
    pub first: Slot,
    pub last: Slot,
    pub slots: u64,
    pub status: SlotStatus,
}

#[derive(Default)]
pub struct Tally {
    counts: [u64; SlotResult::ALL.len()],
    /// The gaps, and the slots whose result is unknown, in order.
    pub ranges: Vec<StatusRange>,
}

impl Tally {
    pub fn of(history: &SlotHistory) -> Self {
        let (mut tally, mut previous) = (Self::default(), None);
        for (series, status) in history.parts() {
            tally.counts[status.result() as usize] += series.count();
            let goes_on = previous.replace(status) == Some(status);
            match tally.ranges.last_mut() {
                _ if !status.is_gap() && status.result() != SlotResult::Unknown => {}
                Some(range) if goes_on => {
                    (range.last, range.slots) = (from_unix(series.last), range.slots + series.count())
                }
                _ => tally.ranges.push(StatusRange {
                    first: from_unix(series.first),
                    last: from_unix(series.last),
                    slots: series.count(),
                    status,
                }),
            }
        }
        tally
    }

    pub fn count(&self, result: SlotResult) -> u64 {
        self.counts[result as usize]
    }

    pub fn expected(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn gaps(&self) -> impl DoubleEndedIterator<Item = &StatusRange> {
        self.ranges.iter().filter(|range| range.status.is_gap())
    }

    pub fn has_trouble(&self) -> bool {
        self.ranges.iter().any(|range| range.status.is_trouble())
    }
}
