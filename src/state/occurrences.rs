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
            let names: Vec<EventRow> = job.names().map(|id| db.event(&id)).collect::<Sql<_>>()?;
            let (mut is_any_free, mut served_by) = (false, None);
            for occurrence in occurrences {
                let others = names.iter().map(|event| db.other_slot_of(*event, occurrence, slot, mode));
                let other = others.collect::<Sql<Vec<_>>>()?.into_iter().flatten().next();
                (is_any_free, served_by) = (is_any_free || other.is_none(), served_by.or(other));
                // The slot's own claim stands for itself.
                for event in names.iter().filter(|_| other.is_none() && occurrence.slot() != Some(slot)) {
                    let key = occurrence.key(mode == TickMode::Rehearsal);
                    db.run("REPLACE INTO occurrences VALUES (?, ?, ?)", (event, key, slot.timestamp()))?;
                }
            }
            Ok(served_by.filter(|_| !is_any_free))
        })
    }
}

impl Db<'_> {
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
