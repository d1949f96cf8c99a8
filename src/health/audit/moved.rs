//! The slots whose work an edit of their calendar has moved.

use std::collections::BTreeMap;

use super::SlotHistory;
use crate::model::slot_status::SlotStatus;
use crate::timing::{Occurrence, Slot};

/// How many of the latest gaps are asked about. A backfill of an earlier one asks for itself.
const MOST_GAPS_ASKED: usize = 100;

impl SlotHistory {
    /// No tick could serve them, and their work is still wanted.
    pub(super) fn moved_into_past(&self) -> BTreeMap<i64, SlotStatus> {
        let status_of = |(slot, edit): (Slot, Slot)| {
            let (slot, (_, status)) = (slot.timestamp(), self.period_at(edit.timestamp())?);
            let is_forgotten = self.facts().any(|facts| facts.has_forgotten(slot));
            Some((slot, if is_forgotten { SlotStatus::Unknown } else { status }))
        };
        self.edits
            .iter()
            .flat_map(|edits| edits.moved_into_past(*self.range.start()))
            .filter_map(status_of)
            .collect()
    }

    /// Closes the gaps whose work has fallen to another slot. `served_by_other` gives that slot.
    pub fn close_served_gaps<E>(
        &mut self,
        served_by_other: impl Fn(Slot, &[Occurrence]) -> Result<Option<Slot>, E>,
    ) -> Result<(), E> {
        if self.edits.iter().all(|edits| edits.is_empty()) {
            return Ok(());
        }
        let gaps: Vec<_> = self.parts().filter(|(_, status)| status.is_gap()).collect();
        for slot in gaps.iter().rev().flat_map(|(series, _)| series.slots()).take(MOST_GAPS_ASKED) {
            if let Some(occurrences) = self.edits.iter().find_map(|edits| edits.occurrences(slot))
                && served_by_other(slot, &occurrences)?.is_some()
            {
                self.served_by_others.insert(slot.timestamp());
            }
        }
        Ok(())
    }
}
