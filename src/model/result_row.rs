//! The results of some slots that follow one another, as one short text. cluster/lua/results.lua writes the same.
//!
//! `60:s*1439 f s*20` is 1,439 slots that succeeded, one that failed, and 20 more that succeeded. A number
//! before a colon is the seconds from each slot to the next, from there on.

use std::fmt::Write;

use super::slot_status::StoredStatus;
use crate::timing::Series;

pub const KEPT_DAYS: u32 = 400;

/// Each run rewrites one row, so rows stay short.
const MAX_WORDS: usize = 32;

type Part = (Series, StoredStatus);

/// No two rows of an event overlap.
#[derive(Clone, Debug, PartialEq)]
pub struct ResultRow {
    pub first: i64,
    pub last: i64,
    pub text: String,
}

impl ResultRow {
    /// In order. It ends early if the text is damaged.
    pub fn parts(&self) -> impl Iterator<Item = Part> {
        let (mut previous, mut step) = (None::<i64>, 1);
        self.text.split(' ').map_while(move |word| {
            let (new_step, word) =
                word.split_once(':').map_or((None, word), |(step, rest)| (Some(step), rest));
            step = new_step.map_or(Some(step), |step| step.parse::<i64>().ok())?;
            let (status, count) = word.split_once('*').unwrap_or((word, "1"));
            let first = previous.map_or(Some(self.first), |previous| previous.checked_add(step))?;
            let length = step.checked_mul(count.parse::<i64>().ok()?.checked_sub(1)?)?;
            let series = Series { first, last: first.checked_add(length)?, step };
            previous = Some(series.last);
            (series.is_valid() && series.last <= self.last).then_some((series, status.parse().ok()?))
        })
    }

    pub fn status_of(&self, slot: i64) -> Option<StoredStatus> {
        self.parts().find(|(series, _)| series.contains(slot)).map(|(_, status)| status)
    }

    /// The rows that take the place of `row`, which is the last to begin at or before the slot.
    pub fn with(row: Option<&Self>, slot: i64, status: StoredStatus) -> Vec<Self> {
        let old = || row.into_iter().flat_map(Self::parts);
        let mut parts: Vec<Part> =
            old().filter_map(|(old, status)| Some((old.until(slot - 1)?, status))).collect();
        let place = parts.len();
        parts.push((Series::of(slot), status));
        parts.extend(old().filter_map(|(old, status)| Some((old.after(slot)?, status))));
        let whole = Self::of(&parts);
        if whole.text.split(' ').count() <= MAX_WORDS {
            return vec![whole];
        }
        // Slots mostly come in order, and then the old row stays full.
        let (early, late) = parts.split_at(if place + 1 == parts.len() { place } else { parts.len() / 2 });
        vec![Self::of(early), Self::of(late)]
    }

    fn of(parts: &[Part]) -> Self {
        let mut words: Vec<(i64, StoredStatus, u64)> = Vec::new();
        let mut add = |step, status, count| match words.last_mut() {
            _ if count == 0 => {}
            Some(last) if (last.0, last.1) == (step, status) => last.2 += count,
            _ => words.push((step, status, count)),
        };
        let first = parts.first().map_or(0, |(series, _)| series.first);
        // The first slot has no step before it, so it takes that of the second.
        let second = parts.iter().find_map(|(series, _)| series.after(first));
        let mut last = second.map_or(first - 1, |second| first - (second.first - first));
        for (series, status) in parts {
            add(series.first - last, *status, 1);
            add(series.step, *status, series.count() - 1);
            last = series.last;
        }
        let (mut text, mut current) = (String::new(), 1);
        for (step, status, count) in words {
            text += if text.is_empty() { "" } else { " " };
            // Writing to a string cannot fail.
            let _ = match std::mem::replace(&mut current, step) == step {
                true => write!(text, "{status}"),
                false => write!(text, "{step}:{status}"),
            };
            let _ = if count > 1 { write!(text, "*{count}") } else { Ok(()) };
        }
        Self { first, last, text }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn set(rows: &mut BTreeMap<i64, ResultRow>, slot: i64, status: &str) {
        let row = rows.range(..=slot).next_back().map(|(_, row)| row);
        for row in ResultRow::with(row, slot, status.parse().unwrap()) {
            rows.insert(row.first, row);
        }
    }

    #[test]
    fn rows_behave_like_a_map_in_any_order() {
        for seed in 0..60 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut rows, mut model, mut slot) = (BTreeMap::new(), BTreeMap::new(), 0);
            for _ in 0..300 {
                slot = if random.u8(..6) == 0 { random.i64(-200..400) } else { slot + 1 + seed as i64 % 5 };
                let status = ["s", "s", "s", "s", "f", "M3"][random.usize(..6)];
                set(&mut rows, slot, status);
                model.insert(slot, status.to_owned());
            }
            let stored = rows.values().flat_map(ResultRow::parts).flat_map(|(series, status)| {
                series.slots().map(move |slot| (slot.timestamp(), status.to_string()))
            });
            assert_eq!(stored.collect::<Vec<_>>(), Vec::from_iter(model), "seed {seed}");
        }
    }

    #[test]
    fn slots_that_end_out_of_order_join_up() {
        let mut rows = BTreeMap::new();
        for (slot, status) in [(0, "s"), (120, "s"), (60, "s"), (180, "f"), (300, "s"), (240, "s")] {
            set(&mut rows, slot, status);
        }
        assert_eq!(rows[&0], ResultRow { first: 0, last: 300, text: "60:s*3 f s*2".to_owned() });
    }

    #[test]
    fn damaged_text_gives_no_slots() {
        for text in ["", "0:s*2", "s*0", "-5:s*2", "9223372036854775807:s*9", "s*999", "*", "sx"] {
            assert_eq!(ResultRow { first: 0, last: 9, text: text.to_owned() }.parts().count(), 0, "{text}");
        }
    }
}
