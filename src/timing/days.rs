//! The two day fields of a cron expression, with `L`, `W` and `#`.

use serde::{Deserialize, Serialize};

use super::field::{Bits, Field, number};
use crate::text::quoted;

/// The day-of-month field.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dates {
    pub plain: Bits,
    /// `15W`: the weekday nearest to each of these dates.
    pub nearest_weekday: Bits,
    /// `L`
    pub last: bool,
    /// `LW`
    pub last_weekday: bool,
}

/// The weekday field. Sunday is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Weekdays {
    pub plain: Bits,
    /// `5L`: the month's last of each of these.
    pub last: Bits,
    /// `5#2`, as `7 * (2 - 1) + 5`.
    pub numbered: Bits,
}

/// Which days an expression selects. `None` is a field of exactly `*` or `?`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Days {
    pub dates: Option<Dates>,
    pub weekdays: Option<Weekdays>,
}

/// What the day fields need to know of a month.
#[derive(Clone, Copy)]
pub struct MonthShape {
    pub length: u32,
    /// The weekday of the 1st.
    pub starts_on: u32,
}

impl MonthShape {
    fn weekday(self, date: u32) -> u32 {
        (self.starts_on + date - 1) % 7
    }

    /// The Monday-to-Friday date nearest to `date`, without leaving the month.
    fn nearest_weekday(self, date: u32) -> u32 {
        match self.weekday(date) {
            6 if date == 1 => 3,
            6 => date - 1,
            0 if date == self.length => date - 2,
            0 => date + 1,
            _ => date,
        }
    }
}

impl Days {
    pub fn parse(dates: &str, weekdays: &str) -> Result<Self, String> {
        let restricted = |text: &&str| !matches!(*text, "*" | "?");
        Ok(Self {
            dates: Some(dates).filter(restricted).map(Dates::parse).transpose()?,
            weekdays: Some(weekdays).filter(restricted).map(Weekdays::parse).transpose()?,
        })
    }

    /// The month's selected dates. If both fields are restricted, either may match.
    pub fn within(&self, month: MonthShape) -> Bits {
        let all = (2 << month.length) - 2;
        if self.dates.is_none() && self.weekdays.is_none() {
            return Bits(all);
        }
        let dates = self.dates.as_ref().map_or(0, |dates| dates.within(month).0);
        let weekdays = self.weekdays.as_ref().map_or(0, |weekdays| weekdays.within(month).0);
        Bits(all & (dates | weekdays))
    }
}

pub fn is_weekday_field(text: &str) -> bool {
    Weekdays::parse(text).is_ok()
}

impl Dates {
    fn parse(text: &str) -> Result<Self, String> {
        let mut dates = Self::default();
        for item in text.split(',') {
            if item.eq_ignore_ascii_case("L") {
                dates.last = true;
            } else if item.eq_ignore_ascii_case("LW") {
                dates.last_weekday = true;
            } else if let Some(date) = item.strip_suffix(['W', 'w']).filter(|date| !date.is_empty()) {
                dates.nearest_weekday.insert(Field::Day.value(date)?);
            } else {
                dates.plain.0 |= Field::Day.bits(item)?.0;
            }
        }
        Ok(dates)
    }

    fn within(&self, month: MonthShape) -> Bits {
        let mut dates = self.plain;
        if self.last {
            dates.insert(month.length);
        }
        if self.last_weekday {
            dates.insert(month.nearest_weekday(month.length));
        }
        for date in self.nearest_weekday.iter().filter(|date| *date <= month.length) {
            dates.insert(month.nearest_weekday(date));
        }
        dates
    }
}

impl Weekdays {
    fn parse(text: &str) -> Result<Self, String> {
        let mut weekdays = Self::default();
        for item in text.split(',') {
            if let Some((day, week)) = item.split_once('#') {
                let week = number(week).filter(|week| (1..=5).contains(week));
                let week =
                    week.ok_or_else(|| format!("in {} the number after # must be 1 to 5", quoted(item)))?;
                weekdays.numbered.insert(7 * (week - 1) + Field::Weekday.value(day)? % 7);
            } else if let Some(day) = item.strip_suffix(['L', 'l']).filter(|day| !day.is_empty()) {
                weekdays.last.insert(Field::Weekday.value(day)? % 7);
            } else {
                weekdays.plain.0 |= Field::Weekday.bits(item)?.0;
            }
        }
        Ok(weekdays)
    }

    fn within(&self, month: MonthShape) -> Bits {
        const EVERY_WEEK: u64 = 1 | 1 << 7 | 1 << 14 | 1 << 21 | 1 << 28;
        let first = |day: u32| 1 + (day + 7 - month.starts_on) % 7;
        let mut dates = Bits(self.plain.iter().fold(0, |dates, day| dates | EVERY_WEEK << first(day)));
        for day in self.last.iter() {
            dates.insert(first(day) + (month.length - first(day)) / 7 * 7);
        }
        for code in self.numbered.iter() {
            dates.insert(first(code % 7) + code / 7 * 7);
        }
        dates
    }
}
