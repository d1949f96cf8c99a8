//! What became of each slot of an event. `audit`, `backfill` and `catch_up_all` go by this alone.

mod expected;
mod moved;
mod overlay;
mod tally;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};

use crate::model::calendar_edits::CalendarEdits;
use crate::model::claim::Seen;
use crate::model::record::{Outcome, Record};
use crate::model::slot_facts::{FactsByName, SlotFacts, SlotRange};
use crate::model::slot_status::{SlotResult, SlotStatus, StoredStatus};
use crate::timing::{Rule, Series, Slot};
use overlay::{Layer, Part, overlay};
pub use tally::{StatusRange, Tally};

/// An event may have been local at one time and shared at another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    ThisHost,
    Redis,
}

/// All that is known of an event's slots in a range.
pub struct SlotHistory {
    range: SlotRange,
    /// A later slot that nobody has claimed has not been missed yet.
    missed_until: i64,
    /// The first is where its runs go now, and counts most.
    sources: Vec<(Storage, SlotFacts)>,
    /// How many of those a claim looks at.
    claimed_in: usize,
    /// For slots whose run was closed by release 92f9112, which stores no result.
    from_records: BTreeMap<i64, SlotStatus>,
    /// It gives slots to the times in which the event had none.
    fallback: Option<Rule>,
    /// One for each of `sources`.
    edits: Vec<CalendarEdits>,
    /// They would be gaps, but another slot has their work.
    served_by_others: BTreeSet<i64>,
}

impl SlotHistory {
    pub fn new(range: SlotRange, missed_until: DateTime<Utc>) -> Self {
        Self {
            range,
            missed_until: missed_until.timestamp(),
            sources: Vec::new(),
            claimed_in: 0,
            from_records: BTreeMap::new(),
            fallback: None,
            edits: Vec::new(),
            served_by_others: BTreeSet::new(),
        }
    }

    /// Adds what one storage knows. It counts less than what has been added before.
    pub fn add(&mut self, storage: Storage, found: FactsByName) {
        if self.sources.is_empty() {
            self.claimed_in = found.claimed;
        }
        self.edits.extend(found.all.iter().map(|facts| CalendarEdits::of(&facts.timings)));
        self.sources.extend(found.all.into_iter().map(|facts| (storage, facts)));
    }

    pub fn range(&self) -> &SlotRange {
        &self.range
    }

    fn facts(&self) -> impl Iterator<Item = &SlotFacts> {
        self.sources.iter().map(|(_, facts)| facts)
    }

    /// When it last ceased to be shared, if this host has known it as a shared event.
    pub fn local_since(&self) -> Option<i64> {
        let changes = self.facts().flat_map(|facts| facts.timings.periods().windows(2));
        changes.filter(|pair| pair[0].is_shared()).map(|pair| pair[1].since).max()
    }

    /// Also if no tick has seen it become local yet.
    pub fn was_shared(&self) -> bool {
        self.facts().flat_map(|facts| facts.timings.periods()).any(|period| period.is_shared())
    }

    pub fn is_catching_up(&self) -> bool {
        self.facts().flat_map(|facts| &facts.open).any(|open| open.is_catch_up)
    }

    /// Whether [`SlotHistory::add_records`] could tell more.
    pub fn lacks_results(&self) -> bool {
        self.parts().any(|(_, status)| matches!(status, SlotStatus::Unknown | SlotStatus::Lost))
    }

    /// Takes the event's records, newest first.
    pub fn add_records(&mut self, records: &[Record]) {
        let mut by_slot: BTreeMap<i64, Vec<(&Record, SlotStatus)>> = BTreeMap::new();
        for (record, (slot, status)) in
            records.iter().filter_map(|record| Some((record, SlotStatus::of(record)?)))
        {
            // Release 92f9112 does not say which of its runs were rehearsals. But a lost run may have been
            // closed under a clock that was set back.
            if self.range.contains(&slot.timestamp())
                && (slot <= record.started_at || self.is_lost(slot.timestamp()))
            {
                by_slot.entry(slot.timestamp()).or_default().push((record, status));
            }
        }
        let statuses = by_slot.into_iter().map(|(slot, records)| (slot, status_of_records(&records)));
        self.from_records = statuses
            .filter(|(slot, status)| self.lacks_result(*slot) || self.corrects_loss(*slot, *status))
            .collect();
    }

    /// When release 92f9112 brings the real result of a run that was taken for lost, it changes only the record.
    fn corrects_loss(&self, slot: i64, status: SlotStatus) -> bool {
        matches!(status.result(), SlotResult::Succeeded | SlotResult::Failed) && self.is_lost(slot)
    }

    fn is_lost(&self, slot: i64) -> bool {
        self.latest_stored(slot) == Some(StoredStatus::first(SlotStatus::Lost))
    }

    /// Of those in both storages and under all names.
    fn latest_stored(&self, slot: i64) -> Option<StoredStatus> {
        let all = self.facts().filter_map(|facts| facts.stored_status(slot));
        all.min_by_key(|stored| (!stored.is_final() && !stored.is_reopened, Reverse(stored.round)))
    }

    fn lacks_result(&self, slot: i64) -> bool {
        let is_claimed = || self.facts().any(|facts| facts.has_claim(slot) || facts.has_forgotten(slot));
        self.latest_stored(slot).map_or_else(is_claimed, |stored| !stored.is_final())
    }

    /// With this timing's slots, as unknown, from before the event was first seen and while it was off.
    pub fn with_fallback(self, rule: &Rule) -> Self {
        Self { fallback: Some(rule.clone()), ..self }
    }

    /// The slots whose status is wanted, in order, each with what its claim must find.
    pub fn to_claim(&self, is_wanted: impl Fn(SlotStatus) -> bool) -> impl Iterator<Item = (Slot, Seen)> {
        self.parts().filter(move |(_, status)| is_wanted(*status)).flat_map(move |(series, status)| {
            series.slots().map(move |slot| {
                let stored = self.facts().next().and_then(|own| own.stored_status(slot.timestamp()));
                let is_claimed =
                    self.facts().take(self.claimed_in).any(|facts| facts.has_claim(slot.timestamp()));
                let reopened = StoredStatus::reopened(self.latest_stored(slot.timestamp()), status);
                (slot, Seen { stored, is_claimed, reopened, status })
            })
        })
    }

    /// The highest round first. Rounds need no sorting if only one storage and name has any results.
    fn stored_layers(&self) -> Vec<Layer<'_>> {
        let sources: Vec<_> = self.facts().filter(|facts| !facts.results.is_empty()).collect();
        let rounds: BTreeSet<Option<u32>> = match sources.len() {
            1 => [None].into(),
            _ => sources
                .iter()
                .flat_map(|facts| facts.stored())
                .map(|(_, stored)| Some(stored.round))
                .collect(),
        };
        let mut layers: Vec<Layer> = Vec::new();
        for round in rounds.into_iter().rev() {
            let part = move |(series, stored): (Series, StoredStatus)| match stored.is_reopened {
                _ if round.is_some_and(|round| round != stored.round) => None,
                true => Some((series, SlotStatus::Unknown)),
                false => stored.is_final().then_some((series, stored.status)),
            };
            layers.extend(sources.iter().map(|facts| Box::new(facts.stored().filter_map(part)) as Layer));
        }
        layers
    }

    /// Every slot in the range, in order.
    pub fn parts(&self) -> impl Iterator<Item = Part> {
        let single = |(slot, status)| (Series::of(slot), status);
        let mut open = BTreeMap::new();
        for run in self.facts().flat_map(|facts| &facts.open) {
            open.entry(run.slot).and_modify(|status| *status = run.status.max(*status)).or_insert(run.status);
        }
        let mut layers: Vec<Layer> = vec![
            Box::new(open.into_iter().map(single)),
            Box::new(
                self.served_by_others.iter().map(move |slot| single((*slot, SlotStatus::ServedByOther))),
            ),
            Box::new(self.from_records.iter().map(move |(slot, status)| single((*slot, *status)))),
        ];
        layers.extend(self.stored_layers());
        for facts in self.facts() {
            layers.push(Box::new(
                facts.abandoned.into_iter().map(move |slot| single((slot, SlotStatus::Missed))),
            ));
        }
        for facts in self.facts() {
            layers.push(Box::new(facts.stored().map(|(series, _)| (series, SlotStatus::Unknown))));
            layers.push(Box::new(facts.claims.iter().map(|series| (*series, SlotStatus::Unknown))));
        }
        layers.push(Box::new(self.expected()));
        layers.push(Box::new(self.moved_into_past().into_iter().map(single)));
        let (first, last) = (*self.range.start(), *self.range.end());
        let in_range = move |(series, status): Part| Some((series.after(first - 1)?.until(last)?, status));
        overlay(layers.into_iter().map(|layer| Box::new(layer.filter_map(in_range)) as Layer).collect())
    }
}

/// The last attempt counts, and of a broadcast the worst shard. The records are newest first.
fn status_of_records(records: &[(&Record, SlotStatus)]) -> SlotStatus {
    let (ran, skipped): (Vec<_>, Vec<_>) =
        records.iter().partition(|(record, _)| record.outcome != Outcome::Skipped);
    let (mut shards, mut total) = (BTreeMap::new(), None);
    for (record, status) in ran.into_iter().chain(skipped) {
        total.get_or_insert(record.shard.map_or(1, |shard| shard.total));
        shards.entry(record.shard.map_or(0, |shard| shard.index)).or_insert(status);
    }
    // The record of a shard that failed may have been pruned.
    let pruned = (0..total.unwrap_or(1)).any(|index| !shards.contains_key(&index));
    shards.into_values().chain(pruned.then_some(SlotStatus::Unknown)).max().unwrap_or(SlotStatus::Unknown)
}
