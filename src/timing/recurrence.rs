//! iCalendar's RRULE (RFC 5545, section 3.3.10), for whole days.

use chrono::{Datelike, NaiveDate};
use serde::{Deserialize, Serialize};

use super::calendar::{Day, date_of, weekday_of};
use crate::text::quoted;

/// A COUNT is followed until the end of 2199.
const LAST_COUNTED: Day = 84_005;

/// The years 0 to 9999.
const WRITABLE: std::ops::Range<Day> = -719_528..2_932_897;

const WEEKDAYS: [&str; 7] = ["SU", "MO", "TU", "WE", "TH", "FR", "SA"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Unit {
    Day,
    Week,
    Month,
    Year,
}

/// It is stored as its first day and its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "(Day, String)", try_from = "(Day, String)")]
pub struct Recurrence {
    text: String,
    first: Day,
    last: Option<Day>,
    unit: Unit,
    interval: i64,
    week_start: u32,
    months: Vec<i32>,
    /// In these lists -1 is the last.
    month_days: Vec<i32>,
    year_days: Vec<i32>,
    /// A weekday, and which one of the month or year; 0 for each.
    weekdays: Vec<(u32, i32)>,
    positions: Vec<i32>,
}

impl From<Recurrence> for (Day, String) {
    fn from(recurrence: Recurrence) -> Self {
        (recurrence.first, recurrence.text)
    }
}

impl TryFrom<(Day, String)> for Recurrence {
    type Error = String;

    fn try_from((first, text): (Day, String)) -> Result<Self, String> {
        WRITABLE.contains(&first).then_some(()).ok_or("its first day is damaged")?;
        Self::parse(first, &text)
    }
}

impl Recurrence {
    pub fn parse(first: Day, text: &str) -> Result<Self, String> {
        let (mut unit, mut count) = (None, None);
        let mut rule = Self {
            text: text.trim().to_ascii_uppercase(),
            first,
            last: None,
            unit: Unit::Year,
            interval: 1,
            week_start: 1,
            months: Vec::new(),
            month_days: Vec::new(),
            year_days: Vec::new(),
            weekdays: Vec::new(),
            positions: Vec::new(),
        };
        for part in rule.text.clone().split(';').map(str::trim).filter(|part| !part.is_empty()) {
            let wrong = || format!("cannot read {} in the RRULE", quoted(part));
            let (name, value) = part.split_once('=').ok_or_else(wrong)?;
            let numbers = |most| list(value, |item| ordinal(item, most)).ok_or_else(wrong);
            let positive = || value.parse::<u32>().ok().filter(|number| *number > 0).ok_or_else(wrong);
            match (name, value) {
                ("FREQ", "DAILY") => unit = Some(Unit::Day),
                ("FREQ", "WEEKLY") => unit = Some(Unit::Week),
                ("FREQ", "MONTHLY") => unit = Some(Unit::Month),
                ("FREQ", "YEARLY") => unit = Some(Unit::Year),
                ("INTERVAL", _) => rule.interval = positive()?.into(),
                ("COUNT", _) => count = Some(positive()? as usize),
                ("UNTIL", _) => rule.last = Some(last_day(value).ok_or_else(wrong)?),
                ("WKST", _) => rule.week_start = weekday(value).ok_or_else(wrong)?,
                ("BYMONTH", _) if !value.contains('-') => rule.months = numbers(12)?,
                ("BYMONTHDAY", _) => rule.month_days = numbers(31)?,
                ("BYYEARDAY", _) => rule.year_days = numbers(366)?,
                ("BYSETPOS", _) => rule.positions = numbers(366)?,
                ("BYDAY", _) => rule.weekdays = list(value, numbered_weekday).ok_or_else(wrong)?,
                ("BYHOUR" | "BYMINUTE" | "BYSECOND", "0") | ("RSCALE", "GREGORIAN") => {}
                _ => {
                    return Err(format!(
                        "{} in an RRULE is not supported; list its dates instead",
                        quoted(part)
                    ));
                }
            }
        }
        rule.unit = unit.ok_or("the RRULE has no FREQ")?;
        rule.default_to_first_day();
        if let Some(count) = count {
            rule.last = rule.days(first, LAST_COUNTED).take(count).last().or(Some(first));
        }
        Ok(rule)
    }

    /// A rule that names no day repeats that of its start.
    fn default_to_first_day(&mut self) {
        if !self.month_days.is_empty() || !self.year_days.is_empty() || !self.weekdays.is_empty() {
            return;
        }
        let start = date_of(self.first);
        match self.unit {
            Unit::Day => {}
            Unit::Week => self.weekdays.push((weekday_of(self.first), 0)),
            Unit::Month | Unit::Year => self.month_days.push(start.day() as i32),
        }
        if self.unit == Unit::Year && self.months.is_empty() {
            self.months.push(start.month() as i32);
        }
    }

    /// `None` if it never ends.
    pub fn last(&self) -> Option<Day> {
        self.last
    }

    /// Those from one day to another, in order.
    pub fn days(&self, from: Day, until: Day) -> impl Iterator<Item = Day> {
        let (from, until) = (from.max(self.first), self.last.map_or(until, |last| last.min(until)));
        let (start, earliest) = (self.period_of(self.first), self.period_of(from));
        let aligned = earliest + (start - earliest).rem_euclid(self.interval);
        let periods = (aligned..=self.period_of(until)).step_by(self.interval as usize);
        periods.flat_map(|period| self.days_in(period)).filter(move |day| (from..=until).contains(day))
    }

    /// Days, weeks, months or years, counted from any fixed one.
    fn period_of(&self, day: Day) -> i64 {
        match self.unit {
            Unit::Day => day,
            Unit::Week => (day + 4 - i64::from(self.week_start)).div_euclid(7),
            Unit::Month => i64::from(date_of(day).year()) * 12 + i64::from(date_of(day).month0()),
            Unit::Year => date_of(day).year().into(),
        }
    }

    fn start_of(&self, period: i64) -> Day {
        let first_of = |year: i64, month: i64| {
            NaiveDate::from_ymd_opt(year as i32, month as u32 + 1, 1)
                .map_or(0, |date| date.to_epoch_days().into())
        };
        match self.unit {
            Unit::Day => period,
            Unit::Week => period * 7 - 4 + i64::from(self.week_start),
            Unit::Month => first_of(period.div_euclid(12), period.rem_euclid(12)),
            Unit::Year => first_of(period, 0),
        }
    }

    fn days_in(&self, period: i64) -> Vec<Day> {
        let days: Vec<Day> =
            (self.start_of(period)..self.start_of(period + 1)).filter(|day| self.selects(*day)).collect();
        let is_kept = |place: &usize| is_among(&self.positions, *place as u32 + 1, days.len() as u32);
        (0..days.len()).filter(is_kept).map(|place| days[place]).collect()
    }

    fn selects(&self, day: Day) -> bool {
        let date = date_of(day);
        if !is_among(&self.months, date.month(), 12) {
            return false;
        }
        let in_month = (date.day(), u32::from(date.num_days_in_month()));
        let in_year = (date.ordinal(), 365 + u32::from(date.leap_year()));
        let (place, length) =
            if self.unit == Unit::Year && self.months.is_empty() { in_year } else { in_month };
        let is_weekday = |&(weekday, number): &(u32, i32)| {
            weekday == weekday_of(day)
                && [0, place.div_ceil(7) as i32, -1 - ((length - place) / 7) as i32].contains(&number)
        };
        is_among(&self.month_days, in_month.0, in_month.1)
            && is_among(&self.year_days, in_year.0, in_year.1)
            && (self.weekdays.is_empty() || self.weekdays.iter().any(is_weekday))
    }
}

/// Whether the list is empty, or names this place from the start or from the end.
fn is_among(ordinals: &[i32], place: u32, length: u32) -> bool {
    ordinals.is_empty()
        || ordinals.iter().any(|wanted| [place as i32, place as i32 - length as i32 - 1].contains(wanted))
}

fn list<T: Ord>(text: &str, read: impl Fn(&str) -> Option<T>) -> Option<Vec<T>> {
    let items: std::collections::BTreeSet<T> =
        text.split(',').map(|item| read(item.trim())).collect::<Option<_>>()?;
    Some(items.into_iter().collect())
}

fn ordinal(text: &str, most: u32) -> Option<i32> {
    text.parse::<i32>().ok().filter(|number| (1..=most).contains(&number.unsigned_abs()))
}

fn weekday(text: &str) -> Option<u32> {
    WEEKDAYS.iter().position(|name| *name == text).map(|day| day as u32)
}

fn numbered_weekday(text: &str) -> Option<(u32, i32)> {
    let (number, name) = text.split_at_checked(text.len().checked_sub(2)?)?;
    Some((weekday(name)?, if number.is_empty() { 0 } else { ordinal(number, 53)? }))
}

/// Outlook gives the local midnight of the last day in UTC, which east of Greenwich is on the day before.
fn last_day(text: &str) -> Option<Day> {
    let (date, time) = NaiveDate::parse_and_remainder(text, "%Y%m%d").ok()?;
    let is_next_midnight = time.ends_with("00Z") && time >= "T11";
    Some(Day::from(date.to_epoch_days()) + Day::from(is_next_midnight))
}
