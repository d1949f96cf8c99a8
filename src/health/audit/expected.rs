//! The slots that an event had, by the timing that held at each time.

use std::collections::BTreeSet;

use super::overlay::Part;
use super::{SlotHistory, Storage};
use crate::model::slot_status::SlotStatus;
use crate::model::timings::{Period, Presence};

impl SlotHistory {
    /// Each with the status that it has if nothing else is known of it.
    pub(super) fn expected(&self) -> impl Iterator<Item = Part> {
        let (first, last) = (*self.range.start(), *self.range.end());
        let mut changes = BTreeSet::from([first, last + 1, self.missed_until + 1]);
        for facts in self.facts() {
            changes.extend(facts.timings.periods().iter().map(|period| period.since));
            changes.extend(
                facts.forgotten.iter().flat_map(|range| [*range.start(), range.end().saturating_add(1)]),
            );
        }
        let changes: Vec<i64> =
            changes.into_iter().filter(|time| (first..=last + 1).contains(time)).collect();
        let stretches: Vec<_> = changes.windows(2).map(|pair| (pair[0], pair[1] - 1)).collect();
        let slots_of = |(first, last)| {
            let own = self.period_at(first).and_then(|(period, status)| Some((period.rule()?, status)));
            let (rule, status) = match own {
                Some((rule, _)) if first > self.missed_until => (rule, SlotStatus::Due),
                Some(own) => own,
                None => (self.fallback.clone()?, SlotStatus::Unknown),
            };
            Some(rule.series(first, last).map(move |series| (series, status)))
        };
        stretches.into_iter().filter_map(slots_of).flatten()
    }

    /// For the time in which the event was shared, this host defers to Redis.
    pub(super) fn period_at(&self, instant: i64) -> Option<(&Period, SlotStatus)> {
        let period = |wanted: Storage| {
            let sources = self.sources.iter().filter(move |(storage, _)| *storage == wanted);
            let periods = sources.filter_map(|(_, facts)| facts.timings.period_at(instant));
            // Under a name that it has now, it may have been missing then.
            periods.min_by_key(|period| period.presence == Presence::Removed)
        };
        let (here, in_redis) = (period(Storage::ThisHost), period(Storage::Redis));
        let (period, is_certain) = match (here, in_redis) {
            (Some(here), _) if !here.is_shared() => (here, true),
            (_, Some(in_redis)) => (in_redis, !self.facts().any(|facts| facts.has_forgotten(instant))),
            (here, None) => (here?, false),
        };
        let is_missed = is_certain && period.presence == Presence::Declared;
        Some((period, if is_missed { SlotStatus::Missed } else { SlotStatus::Unknown }))
    }
}
