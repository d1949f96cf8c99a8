//! Saying what the journal's entries say in fewer of them.

use std::collections::{HashMap, HashSet};

use super::journal::{Entry, Slots};

/// Joins the entries of each event's slots, which come in order. An event with a former name has two in turn.
pub(super) fn joined(entries: Vec<Entry>) -> Vec<Entry> {
    let mut joined: Vec<Entry> = Vec::with_capacity(entries.len());
    for entry in entries {
        let takes_it = |earlier: &mut Entry| match (earlier, &entry) {
            (Entry::Slots(earlier), Entry::Slots(later))
            | (Entry::Unrecorded(earlier), Entry::Unrecorded(later)) => earlier.extend(later),
            _ => false,
        };
        if !joined.iter_mut().rev().take(2).any(takes_it) {
            joined.push(entry);
        }
    }
    joined
}

/// Keeps the longest of the series that begin alike, and each event's latest start.
pub(super) fn without_superseded(mut entries: Vec<(i64, Entry)>) -> Vec<(i64, Entry)> {
    let mut furthest = HashMap::new();
    let key_and_end = |entry: &Entry| match entry {
        Entry::Slots(Slots { event, rehearsal, series }) => {
            Some(((event.clone(), Some((*rehearsal, series.first, series.step))), series.last))
        }
        Entry::Started { event, slot } => Some(((event.clone(), None), *slot)),
        _ => None,
    };
    for (place, (_, entry)) in entries.iter().enumerate() {
        if let Some((key, end)) = key_and_end(entry) {
            furthest.entry(key).and_modify(|best| *best = (end, place).max(*best)).or_insert((end, place));
        }
    }
    let kept: HashSet<usize> = furthest.into_values().map(|(_, place)| place).collect();
    let mut places = 0..;
    entries.retain(|(_, entry)| {
        places.next().is_some_and(|place| kept.contains(&place))
            || !matches!(entry, Entry::Slots(_) | Entry::Started { .. })
    });
    entries
}

/// Joins each event's unrecorded slots across batches. A joined entry is in the last of those batches.
pub(super) fn with_unrecorded_joined(entries: Vec<(i64, Entry)>) -> Vec<(i64, Entry)> {
    let (mut kept, mut latest) = (Vec::<Option<(i64, Entry)>>::new(), HashMap::new());
    for (batch, mut entry) in entries {
        if let Entry::Unrecorded(later) = &mut entry
            && let Some(place) = latest.insert((later.event.clone(), later.rehearsal), kept.len())
            && let Some((_, Entry::Unrecorded(earlier))) = &mut kept[place]
            && earlier.extend(later)
        {
            later.series = earlier.series;
            kept[place] = None;
        }
        kept.push(Some((batch, entry)));
    }
    kept.into_iter().flatten().collect()
}

impl Slots {
    /// `false` if one series cannot hold both.
    fn extend(&mut self, later: &Self) -> bool {
        if (&self.event, self.rehearsal) != (&later.event, later.rehearsal) {
            return false;
        }
        let covering = Some(later.series).filter(|later| later.covers(self.series));
        let Some(both) = covering.or_else(|| self.series.joined(later.series)) else { return false };
        self.series = both;
        true
    }
}
