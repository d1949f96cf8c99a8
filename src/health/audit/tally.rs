//! An event's slots, counted, with those that need a look as ranges.

use super::SlotHistory;
use crate::model::slot_status::{SlotResult, SlotStatus};

/// Slots that follow one another and have one status. Times are Unix seconds.
pub struct Stretch {
    pub first: i64,
    pub last: i64,
    pub slots: u64,
    pub status: SlotStatus,
}

#[derive(Default)]
pub struct Tally {
    counts: [u64; SlotResult::ALL.len()],
    /// The gaps, and the slots whose result is unknown, in order.
    pub stretches: Vec<Stretch>,
}

impl Tally {
    pub fn of(history: &SlotHistory) -> Self {
        let (mut tally, mut previous) = (Self::default(), None);
        for (series, status) in history.parts() {
            tally.counts[status.result() as usize] += series.count();
            let goes_on = previous.replace(status) == Some(status);
            match tally.stretches.last_mut() {
                _ if !status.is_gap() && status.result() != SlotResult::Unknown => {}
                Some(stretch) if goes_on => {
                    (stretch.last, stretch.slots) = (series.last, stretch.slots + series.count())
                }
                _ => tally.stretches.push(Stretch {
                    first: series.first,
                    last: series.last,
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

    pub fn gaps(&self) -> impl DoubleEndedIterator<Item = &Stretch> {
        self.stretches.iter().filter(|stretch| stretch.status.is_gap())
    }

    pub fn has_trouble(&self) -> bool {
        self.stretches.iter().any(|stretch| stretch.status.is_trouble())
    }
}
