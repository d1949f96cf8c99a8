//! Which slot has served each business day, and each slot that moved from a closed day. `claim_occurrences` in
//! cluster/lua/claims.lua does the same.

use super::claims::is_claimed;
use super::sql::{Db, EventRow, Sql, from_seconds};
use super::{Result, Store};
use crate::model::claim::TickMode;
use crate::model::job::Job;
use crate::model::result_row::KEPT_DAYS;
use crate::timing::{Occurrence, Slot};

impl Store {
    pub(super) fn claim_occurrences(
        &self,
        job: &Job,
        slot: Slot,
        occurrences: &[Occurrence],
        mode: TickMode,
    ) -> Result<Option<Slot>> {
        self.write(|db| {
            let served_by = db.served_by_other(job, slot, occurrences, mode)?;
            // The slot's own claim stands for itself.
            for occurrence in occurrences.iter().filter(|occurrence| occurrence.slot() != Some(slot)) {
                if db.served_by_other(job, slot, std::slice::from_ref(occurrence), mode)?.is_none() {
                    for name in job.names() {
                        let row =
                            (db.event(&name)?, occurrence.key(mode == TickMode::Rehearsal), slot.timestamp());
                        db.run("REPLACE INTO occurrences VALUES (?, ?, ?)", row)?;
                    }
                }
            }
            Ok(served_by)
        })
    }
}

impl Db<'_> {
    pub(super) fn served_by_other(
        self,
        job: &Job,
        slot: Slot,
        occurrences: &[Occurrence],
        mode: TickMode,
    ) -> Sql<Option<Slot>> {
        let names: Vec<Option<EventRow>> = job.names().map(|id| self.find_event(&id)).collect::<Sql<_>>()?;
        let mut served_by = None;
        for occurrence in occurrences {
            let others =
                names.iter().flatten().map(|event| self.other_slot_of(*event, occurrence, slot, mode));
            let Some(other) = others.filter_map(Sql::transpose).next().transpose()? else { return Ok(None) };
            served_by.get_or_insert(other);
        }
        Ok(served_by)
    }

    /// The slot that has served it, if that is not this one.
    fn other_slot_of(
        self,
        event: EventRow,
        occurrence: &Occurrence,
        slot: Slot,
        mode: TickMode,
    ) -> Sql<Option<Slot>> {
        let query = "SELECT slot FROM occurrences WHERE event = ? AND occurrence IN (?, ?)";
        let keys = (event, occurrence.key(false), occurrence.key(mode == TickMode::Rehearsal));
        let served_by = match (from_seconds(self.value(query, keys)?), occurrence.slot()) {
            (None, Some(own)) => is_claimed(self, event, own.timestamp(), mode)?.then_some(own),
            (noted, _) => noted,
        };
        Ok(served_by.filter(|other| *other != slot))
    }

    /// They are kept as long as the results of their slots.
    pub(super) fn prune_occurrences(self, now: chrono::DateTime<chrono::Utc>) -> Sql<()> {
        self.run("DELETE FROM occurrences WHERE slot < ? / 1000", [self.days_before(now, KEPT_DAYS)?])
            .map(drop)
    }
}
