//! One field of a cron expression. The `cron` crate expands it; this layer first rewrites what
//! that crate lacks: Sunday as 0 or 7, wrapping ranges, and steps as large as the field.

use std::cell::RefCell;
use std::collections::HashMap;

use chrono::{Month, Weekday};
use cron::TimeUnitSpec;
use serde::{Deserialize, Serialize};

use crate::text::quoted;

pub const WEEKDAY_NAMES: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

/// A set of numbers below 64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bits(pub u64);

impl Bits {
    pub fn contains(self, value: u32) -> bool {
        self.0.checked_shr(value).is_some_and(|rest| rest & 1 == 1)
    }

    pub fn insert(&mut self, value: u32) {
        self.0 |= 1u64.checked_shl(value).unwrap_or(0);
    }

    /// The smallest member that is at least `value`.
    pub fn first_from(self, value: u32) -> Option<u32> {
        let rest = self.0.checked_shr(value)?;
        (rest != 0).then(|| value + rest.trailing_zeros())
    }

    pub fn iter(self) -> impl Iterator<Item = u32> {
        std::iter::successors(self.first_from(0), move |last| self.first_from(last + 1))
    }

    pub fn count(self) -> u32 {
        self.0.count_ones()
    }
}

impl FromIterator<u32> for Bits {
    fn from_iter<I: IntoIterator<Item = u32>>(values: I) -> Self {
        let mut bits = Self::default();
        values.into_iter().for_each(|value| bits.insert(value));
        bits
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Second,
    Minute,
    Hour,
    Day,
    Month,
    Weekday,
    Year,
}

thread_local! {
    /// A schedule repeats a few field texts many times, and expanding one is most of its cost.
    static EXPANDED: RefCell<[HashMap<String, Bits>; 7]> = RefCell::default();
}

impl Field {
    fn name(self) -> &'static str {
        ["second", "minute", "hour", "day", "month", "weekday", "year"][self as usize]
    }

    pub fn bounds(self) -> (u32, u32) {
        [(0, 59), (0, 59), (0, 23), (1, 31), (1, 12), (0, 6), (1970, 2100)][self as usize]
    }

    /// The values that `text` selects. Years do not fit; see [`Field::values`].
    pub fn bits(self, text: &str) -> Result<Bits, String> {
        EXPANDED.with_borrow_mut(|expanded| {
            let expanded = &mut expanded[self as usize];
            if let Some(bits) = expanded.get(text) {
                return Ok(*bits);
            }
            let bits = self.values(text)?.into_iter().collect();
            if expanded.len() < 4096 {
                expanded.insert(text.to_owned(), bits);
            }
            Ok(bits)
        })
    }

    /// The values that `text` selects, in order. Sunday is 0.
    pub fn values(self, text: &str) -> Result<Vec<u32>, String> {
        let mut items = Vec::new();
        for item in text.split(',') {
            self.rewrite(item, &mut items)?;
        }
        let items = items.join(",");
        if let Ok(value) = items.parse::<u32>() {
            // The commonest field needs no expanding.
            return Ok(vec![value - u32::from(self == Self::Weekday)]);
        }
        let mut fields = ["0", "0", "0", "1", "1", "1", "2000"];
        fields[self as usize] = &items;
        let schedule: cron::Schedule = fields.join(" ").parse().map_err(|_| self.malformed(text))?;
        Ok(match self {
            Self::Second => schedule.seconds().iter().collect(),
            Self::Minute => schedule.minutes().iter().collect(),
            Self::Hour => schedule.hours().iter().collect(),
            Self::Day => schedule.days_of_month().iter().collect(),
            Self::Month => schedule.months().iter().collect(),
            Self::Weekday => schedule.days_of_week().iter().map(|day| day - 1).collect(),
            Self::Year => schedule.years().iter().collect(),
        })
    }

    /// Appends `item` in the crate's dialect, a wrapping range as its two halves.
    fn rewrite(self, item: &str, items: &mut Vec<String>) -> Result<(), String> {
        let (min, max) = self.bounds();
        let size = max - min + 1;
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(self.step(item, step, size)?)),
            None => (item, None),
        };
        let (first, last) = match range.split_once('-') {
            _ if range == "*" => (min, max),
            Some((first, last)) => (self.value(first)?, self.value(last)?),
            None if step.is_some() => (self.value(range)?, max),
            None => (self.value(range)?, self.value(range)?),
        };
        // Only Sunday, written 7, can lie past `max`.
        let (first, last) = if first > max { (min, last % size) } else { (first, last) };
        if last < first && self == Self::Year {
            return Err(format!("the years {} run backwards", quoted(item)));
        }
        let end = if last < first { last + size } else { last };
        let step = step.unwrap_or(1);
        let shift = u32::from(self == Self::Weekday);
        let mut push = |first: u32, last: u32| {
            let (first, last) = (first + shift, last + shift);
            items.push(if first + step > last {
                first.to_string()
            } else {
                format!("{first}-{last}/{step}")
            });
        };
        push(first, end.min(max));
        let resumed = first + (max + 1 - first).div_ceil(step) * step;
        if resumed <= end {
            push(resumed - size, end - size);
        }
        Ok(())
    }

    fn step(self, item: &str, text: &str, size: u32) -> Result<u32, String> {
        match number(text) {
            Some(0) => Err(format!("the step in {} cannot be 0", quoted(item))),
            Some(step) if step <= size => Ok(step),
            Some(step) => {
                let example = match self {
                    Self::Second => format!("{step}s"),
                    Self::Minute => format!("{step}m"),
                    Self::Hour => format!("{step}h"),
                    Self::Day | Self::Weekday => format!("{step}d"),
                    Self::Month | Self::Year => "400d".to_owned(),
                };
                Err(format!(
                    "the step in {} is larger than the {} field; for such an interval write `@every {example}`",
                    quoted(item),
                    self.name()
                ))
            }
            None => Err(self.malformed(item)),
        }
    }

    /// One number or name. Sunday may come back as 7.
    pub fn value(self, text: &str) -> Result<u32, String> {
        let (min, max) = self.bounds();
        let max = max + u32::from(self == Self::Weekday);
        let named = match self {
            Self::Month => text.parse::<Month>().ok().map(|month| month.number_from_month()),
            Self::Weekday => text.parse::<Weekday>().ok().map(|day| day.num_days_from_sunday()),
            _ => None,
        };
        match named.or_else(|| number(text)) {
            Some(value) if (min..=max).contains(&value) => Ok(value),
            Some(_) => Err(format!("{} {} is out of range; use {min} to {max}", self.name(), quoted(text))),
            None => Err(self.malformed(text)),
        }
    }

    fn malformed(self, text: &str) -> String {
        let example = match self {
            Self::Month => "3, jan-mar or */3",
            Self::Weekday => "1, mon-fri or sat,sun",
            Self::Year => "2027 or 2027-2030",
            _ => "5, 1-5, 1,15 or */5",
        };
        format!("{} is not a valid {}; write it like {example}", quoted(text), self.name())
    }
}

/// Digits only; one too large for the type is as out of range as any other.
pub fn number(text: &str) -> Option<u32> {
    let digits = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    digits.then(|| text.parse().unwrap_or(u32::MAX))
}
