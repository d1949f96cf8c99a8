//! What becomes of a slot on a closed day, and what work a slot stands for.

use std::cell::LazyCell;
use std::ops::RangeInclusive;

use chrono::{DateTime, TimeDelta};
use serde::{Deserialize, Serialize};

use super::calendar::{Calendar, Day, date_of};
use super::window::TimeOfDay;
use super::{DAY, Pattern, Rule, Slot};

/// A slot that would have to move further is dropped.
pub(super) const FURTHEST_MOVE: Day = 366;

/// How many slots, on either side of an edit, are searched for work that it has moved across.
const NEAR_AN_EDIT: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnHoliday {
    #[default]
    Skip,
    Previous,
    Next,
}

impl OnHoliday {
    pub const NAMED: [(&str, Self); 3] =
        [("skip", Self::Skip), ("previous", Self::Previous), ("next", Self::Next)];
}

/// What a slot stands for, in terms that no edit of its calendar changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Occurrence {
    /// The slot itself, or the one on a closed day that has moved to it.
    At(Slot),
    /// Its month, number and time of day: `2027-03 3 09:00`.
    BusinessDay(String),
}

impl Occurrence {
    /// The text that is stored. A rehearsal's claim blocks only other rehearsals.
    pub fn key(&self, is_rehearsal: bool) -> String {
        let prefix = if is_rehearsal { "rehearsal " } else { "" };
        match self {
            Self::At(slot) => format!("{prefix}{}", slot.timestamp()),
            Self::BusinessDay(text) => format!("{prefix}{text}"),
        }
    }

    pub fn slot(&self) -> Option<Slot> {
        match self {
            Self::At(slot) => Some(*slot),
            Self::BusinessDay(_) => None,
        }
    }
}

impl Rule {
    /// The first slot in the range that has moved there from a closed day.
    pub(super) fn next_moved(&self, calendar: &Calendar, after: i64, until: i64) -> Option<i64> {
        let now = after + self.zone.offset_at(after);
        let mut days = now.div_euclid(DAY)..=until.div_euclid(DAY) + 1;
        let first_on = |day: Day| {
            let times = (now - day * DAY).max(0)..=DAY - 1;
            let first_from = |closed| {
                let mut slots =
                    self.times_on(closed, times.clone()).map(|time| self.zone.resolve(day * DAY + time));
                slots.find(|slot| *slot > after)
            };
            self.days_moved_to(calendar, day).filter_map(first_from).min()
        };
        days.find_map(first_on).filter(|slot| *slot <= until)
    }

    fn days_moved_to(&self, calendar: &Calendar, day: Day) -> impl Iterator<Item = Day> {
        let (reach, direction) = match self.on_holiday {
            _ if calendar.is_closed(day) => (0, 0),
            OnHoliday::Skip => (0, 0),
            OnHoliday::Previous => (FURTHEST_MOVE, 1),
            OnHoliday::Next => (FURTHEST_MOVE, -1),
        };
        (1..=reach).map(move |distance| day + distance * direction).take_while(|day| calendar.is_closed(*day))
    }

    /// The times of day that it names, within its limits. These are taken as written, since clocks change
    /// at weekends, and 02:30 on such a Sunday must merge with 02:30 on Monday.
    fn times_on(&self, day: Day, times: RangeInclusive<i64>) -> impl Iterator<Item = i64> {
        let (midnight, (first, last)) = (day * DAY, times.into_inner());
        let named = move |from: i64| match &self.pattern {
            Pattern::Cron(expression) => expression.first_local(from, midnight),
            Pattern::Every(step) => {
                Some(from + (self.zone.offset_at(self.zone.resolve(midnight)) - from).rem_euclid(*step))
            }
            Pattern::Once(time) => Some(time.wall_clock(&self.zone)).filter(|time| *time >= from),
            _ => None,
        };
        let allowed = move |mut from| loop {
            let time = named(from).filter(|time| *time <= midnight + last)?;
            match self.limits.iter().filter_map(|limit| limit.wait(time)).max() {
                Some(wait) => from = time + wait,
                None => return Some(time),
            }
        };
        std::iter::successors(allowed(midnight + first), move |time| allowed(time + 1))
            .map(move |time| time - midnight)
    }

    /// Empty if no edit of a calendar can move it, or if it is none of this rule's slots.
    pub fn occurrences(&self, slot: Slot) -> Vec<Occurrence> {
        let mut all = Vec::new();
        for occurrence in self.parts().iter().flat_map(|part| part.own_occurrences(slot.timestamp())) {
            if !all.contains(&occurrence) {
                all.push(occurrence);
            }
        }
        all
    }

    /// If it takes the place of `old` at this time, its earlier slots whose work was yet to come. The latest is first.
    pub fn moved_into_past(&self, old: &Self, at: Slot) -> Vec<Slot> {
        if !self.has_movable_slots() && !old.has_movable_slots() {
            return Vec::new();
        }
        let (second, reach) = (TimeDelta::seconds(1), TimeDelta::days(FURTHEST_MOVE));
        let to_come: LazyCell<Vec<Occurrence>, _> = LazyCell::new(|| {
            let slots = old.slots(at - second, at + reach).take(NEAR_AN_EDIT);
            slots.flat_map(|slot| old.occurrences(slot)).collect()
        });
        let before = |slot: &Slot| self.latest(at - reach, *slot - second);
        let has_moved = |slot: &Slot| {
            old.slots(*slot - second, *slot).next().is_none()
                && self.occurrences(*slot).iter().any(|own| to_come.contains(own))
        };
        std::iter::successors(before(&at), before).take(NEAR_AN_EDIT).take_while(has_moved).collect()
    }

    fn own_occurrences(&self, slot: i64) -> Vec<Occurrence> {
        if !self.depends_on_calendar() || self.next(slot - 1, slot).is_none() {
            return Vec::new();
        }
        // After a clock change it serves the skipped times too.
        let now = slot + self.zone.offset_at(slot);
        let earliest = now.min(slot + self.zone.offset_at(slot - 1));
        let calendar = self.calendar_or_weekends();
        if let Pattern::BusinessDay(days) = &self.pattern {
            let time = days.first_local(calendar, earliest, now).unwrap_or(now);
            let (day, time) = (time.div_euclid(DAY), TimeOfDay(time.rem_euclid(DAY) as u32));
            // Both passes of a repeated hour may be due.
            let pass = if self.zone.end_of_repeat(slot).is_some() { " again" } else { "" };
            let text = |(number, _)| format!("{} {number} {time}{pass}", date_of(day).format("%Y-%m"));
            let numbers = days.in_month_of(calendar, day).filter(|(_, wanted)| *wanted == day);
            return numbers.map(text).map(Occurrence::BusinessDay).collect();
        }
        let mut instants = Vec::from_iter(self.next_unmoved(slot - 1, slot));
        for day in earliest.div_euclid(DAY)..=now.div_euclid(DAY) {
            let times = (earliest - day * DAY).max(0)..=(now - day * DAY).min(DAY - 1);
            for closed in self.days_moved_to(calendar, day) {
                let moved = self
                    .times_on(closed, times.clone())
                    .filter(|time| self.zone.resolve(day * DAY + time) == slot);
                instants.extend(moved.map(|time| self.zone.resolve(closed * DAY + time)));
            }
        }
        instants.into_iter().filter_map(DateTime::from_timestamp_secs).map(Occurrence::At).collect()
    }
}
