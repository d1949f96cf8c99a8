//! Evenly spaced slots, with which a year of them costs little to store or to count.

use std::collections::VecDeque;

use chrono::DateTime;
use serde::{Deserialize, Serialize};

use super::{DAY, OnHoliday, Pattern, Rule, Slot};

/// The slots `first`, `first + step`, and so on up to `last`, in Unix seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Series {
    pub first: i64,
    pub last: i64,
    pub step: i64,
}

/// Beyond the year 9999, either way. Sums of such numbers cannot overflow.
const FURTHEST: i64 = 1 << 40;

impl Series {
    pub fn of(slot: i64) -> Self {
        Self { first: slot, last: slot, step: 1 }
    }

    pub fn contains(self, slot: i64) -> bool {
        self.is_valid() && (self.first..=self.last).contains(&slot) && (slot - self.first) % self.step == 0
    }

    pub fn covers(self, other: Self) -> bool {
        self.contains(other.first)
            && self.contains(other.last)
            && (other.first == other.last || other.step % self.step == 0)
    }

    /// Damage can leave any numbers.
    pub fn is_valid(self) -> bool {
        -FURTHEST < self.first
            && self.first <= self.last
            && self.last < FURTHEST
            && (1..FURTHEST).contains(&self.step)
    }

    /// Its last slot up to this one, as if it had no end.
    pub fn at_or_before(self, slot: i64) -> i64 {
        slot - (slot - self.first).rem_euclid(self.step)
    }

    pub fn count(self) -> u64 {
        ((self.last - self.first) / self.step + 1).unsigned_abs()
    }

    pub fn slots(self) -> impl Iterator<Item = Slot> {
        let next = move |slot: &i64| Some(slot + self.step).filter(|next| *next <= self.last);
        std::iter::successors(Some(self.first), next).filter_map(DateTime::from_timestamp_secs)
    }

    /// Those of its slots that are not later than `slot`.
    pub fn until(self, slot: i64) -> Option<Self> {
        (self.first <= slot).then(|| Self { last: self.at_or_before(slot.min(self.last)), ..self })
    }

    pub fn after(self, slot: i64) -> Option<Self> {
        let first =
            if slot < self.first { self.first } else { self.at_or_before(slot.min(self.last)) + self.step };
        (first <= self.last).then_some(Self { first, ..self })
    }

    /// Both as one, if `next` goes on where this one ends.
    pub fn joined(self, next: Self) -> Option<Self> {
        let step = next.first - self.last;
        let fits = |series: Self| series.first == series.last || series.step == step;
        (step > 0 && fits(self) && fits(next)).then_some(Self { first: self.first, last: next.last, step })
    }

    fn shifted(self, by: i64) -> Self {
        Self { first: self.first + by, last: self.last + by, ..self }
    }
}

impl Rule {
    /// The slots from `first` to `last`, in order. It takes a step for each day rather than for each slot.
    pub fn series(self, first: i64, last: i64) -> impl Iterator<Item = Series> {
        let (first, last) =
            (first.max(self.bounds.first.unwrap_or(first)), last.min(self.bounds.last.unwrap_or(last)));
        let mut days = DayByDay { rule: self, done: first - 1, last, model: None, found: VecDeque::new() };
        std::iter::from_fn(move || {
            while days.found.len() < 2 && days.add_day().is_some() {}
            days.found.pop_front()
        })
    }
}

struct DayByDay {
    rule: Rule,
    /// The slots up to here have been found.
    done: i64,
    last: i64,
    /// A zone's offset, and the slots of a whole day under it in seconds since midnight.
    model: Option<(i64, Vec<Series>)>,
    found: VecDeque<Series>,
}

impl DayByDay {
    /// Adds the next day that has any slots.
    fn add_day(&mut self) -> Option<()> {
        let Rule { pattern, limits, zone, calendar, on_holiday, .. } = &self.rule;
        let first = self.rule.next(self.done, self.last)?;
        let is_each_day_alike = match *pattern {
            _ if *on_holiday != OnHoliday::Skip => false,
            Pattern::Every(step) if limits.is_empty() && calendar.is_none() => {
                self.found.extend(Series { first, last: i64::MAX, step }.until(self.last));
                self.done = self.last;
                return Some(());
            }
            Pattern::Every(step) => DAY % step == 0,
            Pattern::List(_) => false,
            _ => true,
        };
        let offset = zone.offset_at(first);
        let midnight = first - (first + offset).rem_euclid(DAY);
        let end = self.last.min(midnight + DAY - 1);
        let is_plain = is_each_day_alike
            && self.done < midnight
            && end == midnight + DAY - 1
            && zone.next_change(midnight - DAY, end + DAY).is_none();
        let unusual;
        let day = match &mut self.model {
            Some((known, day)) if is_plain && *known == offset => &*day,
            model => {
                let mut day = VecDeque::new();
                std::iter::successors(Some(first), |slot| self.rule.next(*slot, end))
                    .for_each(|slot| append(&mut day, Series::of(slot - midnight)));
                if is_plain {
                    &model.insert((offset, day.into())).1
                } else {
                    unusual = Vec::from(day);
                    &unusual
                }
            }
        };
        day.iter().for_each(|series| append(&mut self.found, series.shifted(midnight)));
        self.done = end;
        Some(())
    }
}

fn append(list: &mut VecDeque<Series>, next: Series) {
    match list.back_mut().and_then(|last| Some((last.joined(next)?, last))) {
        Some((both, last)) => *last = both,
        None => list.push_back(next),
    }
}
