//! What the edits of an event's calendar have done to its slots, by the timings that it has had.

use chrono::DateTime;

use super::timings::{Presence, Timings};
use crate::timing::{Occurrence, Rule, Slot};

/// Empty for an event whose timing has never changed, or whose slots cannot move.
#[derive(Default)]
pub struct CalendarEdits(Vec<Edition>);

/// One of its timings.
struct Edition {
    since: Slot,
    rule: Option<Rule>,
    is_certain: bool,
}

impl CalendarEdits {
    pub fn of(timings: &Timings) -> Self {
        let periods = Some(timings.periods()).filter(|periods| periods.len() > 1).unwrap_or_default();
        let editions = periods.iter().filter_map(|period| {
            // Damage can leave any number.
            let since = DateTime::from_timestamp_secs(i64::from(u32::try_from(period.since).ok()?))?;
            Some(Edition { since, rule: period.rule(), is_certain: period.presence == Presence::Declared })
        });
        let editions: Vec<_> = editions.collect();
        let can_move = editions.iter().flat_map(|edition| &edition.rule).any(Rule::has_movable_slots);
        if can_move { Self(editions) } else { Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The work that a slot stands for: by the timing of its time or, if an edit has put it there, by a later one.
    pub fn occurrences(&self, slot: Slot) -> Option<Vec<Occurrence>> {
        let of_its_time = self.0.partition_point(|edition| edition.since <= slot).saturating_sub(1);
        let rules = self.0[of_its_time..].iter().flat_map(|edition| &edition.rule);
        rules.map(|rule| rule.occurrences(slot)).find(|found| !found.is_empty())
    }

    /// The slots that were past when an edit moved their work to them, each with the time of that edit. It
    /// looks at the edits after `after`.
    pub fn moved_into_past(&self, after: i64) -> impl Iterator<Item = (Slot, Slot)> {
        let edits = self.0.windows(2).filter(move |pair| {
            pair[1].since.timestamp() > after && pair.iter().all(|edition| edition.is_certain)
        });
        edits
            .filter_map(|pair| Some((pair[0].rule.as_ref()?, pair[1].rule.as_ref()?, pair[1].since)))
            .flat_map(|(old, new, at)| new.moved_into_past(old, at).into_iter().map(move |slot| (slot, at)))
    }
}
