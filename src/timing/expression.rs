//! A cron expression: which wall-clock times it names, and what they mean when clocks change.

use chrono::{Datelike, NaiveDate};
use serde::{Deserialize, Serialize};

use super::DAY;
use super::days::{Days, MonthShape};
use super::field::{Bits, Field};
use super::zone::Zone;
use crate::text::{counted, quoted};

/// What an expression does in a skipped or repeated hour, after cron(8).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnClockChange {
    /// Nothing in a skipped hour, both passes of a repeated one.
    Follow,
    /// Skipped times run once, after the gap; repeated ones on the first pass.
    KeepFixedTimes,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expression {
    pub seconds: Bits,
    pub minutes: Bits,
    pub hours: Bits,
    pub days: Days,
    pub months: Bits,
    pub years: Option<Box<[u32]>>,
    pub on_clock_change: OnClockChange,
}

impl Expression {
    pub fn parse(text: &str) -> Result<Self, String> {
        let fields: Vec<&str> = text.split_whitespace().collect();
        match fields[..] {
            [minute, hour, day, month, weekday] => {
                Self::from_fields(["0", minute, hour, day, month, weekday])
            }
            [second, minute, hour, day, month, weekday, ref year @ ..] if year.len() < 2 => {
                let mut expression = Self::from_fields([second, minute, hour, day, month, weekday])?;
                if day == "?" || !year.is_empty() {
                    require_weekday_names(weekday)?;
                }
                if let Some(year) = year.first().filter(|year| **year != "*") {
                    expression.years = Some(Field::Year.values(year)?.into());
                }
                Ok(expression)
            }
            _ => Err(format!(
                "{} has {}; a cron expression has five: minute, hour, day, month and weekday",
                quoted(text),
                counted(fields.len(), "field")
            )),
        }
    }

    pub fn from_fields([second, minute, hour, day, month, weekday]: [&str; 6]) -> Result<Self, String> {
        let follows = minute.starts_with('*') || hour.starts_with('*');
        Ok(Self {
            seconds: Field::Second.bits(second)?,
            minutes: Field::Minute.bits(minute)?,
            hours: Field::Hour.bits(hour)?,
            days: Days::parse(day, weekday)?,
            months: Field::Month.bits(month)?,
            years: None,
            on_clock_change: if follows { OnClockChange::Follow } else { OnClockChange::KeepFixedTimes },
        })
    }

    /// The first slot after `after` and not after `until`, all in Unix seconds.
    pub fn next(&self, zone: &Zone, after: i64, until: i64) -> Option<i64> {
        self.next_among(|from, until| self.first_local(from, until), zone, after, until)
    }

    /// The same for the wall-clock times that `first_local` finds.
    ///
    /// It walks the stretches in which the zone's offset is constant, so it only ever converts
    /// from UTC to local time, the direction that has one answer.
    pub fn next_among(
        &self,
        first_local: impl Fn(i64, i64) -> Option<i64>,
        zone: &Zone,
        after: i64,
        until: i64,
    ) -> Option<i64> {
        let fixed = self.on_clock_change == OnClockChange::KeepFixedTimes;
        let (mut anchor, mut from) = (after, after + 1);
        while from <= until {
            let offset = zone.offset_at(anchor);
            let local = first_local(from + offset, until + offset + DAY);
            // With no later time to name, a clock that is set back may still bring one again.
            let reach = local.map_or(from + DAY, |local| local - offset).min(until);
            if let Some(change) = zone.next_change(anchor, reach) {
                if fixed && local.is_some_and(|local| local < change + zone.offset_at(change)) {
                    return Some(change);
                }
                (anchor, from) = (change, change);
                continue;
            }
            let slot = Some(local? - offset).filter(|slot| *slot <= until)?;
            match fixed.then(|| zone.end_of_repeat(slot)).flatten() {
                Some(end) => (anchor, from) = (slot, end),
                None => return Some(slot),
            }
        }
        None
    }

    /// The first named wall-clock time from `from` on. The search ends in the month of `until`.
    pub fn first_local(&self, from: i64, until: i64) -> Option<i64> {
        let today = from.div_euclid(DAY);
        let day = self.first_day(today, until.div_euclid(DAY))?;
        if day > today {
            return Some(day * DAY + self.first_time(0)?);
        }
        match self.first_time(u32::try_from(from.rem_euclid(DAY)).ok()?) {
            Some(time) => Some(today * DAY + time),
            None => Some(self.first_day(today + 1, until.div_euclid(DAY))? * DAY + self.first_time(0)?),
        }
    }

    /// Days count from the Unix epoch.
    fn first_day(&self, from: i64, until: i64) -> Option<i64> {
        let date = NaiveDate::from_epoch_days(i32::try_from(from).ok()?)?;
        let (mut first, mut day) = (date.with_day(1)?, date.day());
        let mut start = from - i64::from(day - 1);
        while start <= until {
            let length = u32::from(first.num_days_in_month());
            let year = first.year().unsigned_abs();
            if self.months.contains(first.month())
                && self.years.as_ref().is_none_or(|years| years.contains(&year))
            {
                let shape = MonthShape { length, starts_on: first.weekday().num_days_from_sunday() };
                if let Some(found) = self.days.within(shape).first_from(day) {
                    return Some(start + i64::from(found - 1));
                }
            }
            first = first.checked_add_days(chrono::Days::new(length.into()))?;
            (start, day) = (start + i64::from(length), 1);
        }
        None
    }

    /// Times count seconds from midnight.
    fn first_time(&self, from: u32) -> Option<i64> {
        let (hour, minute, second) = (from / 3600, from / 60 % 60, from % 60);
        let in_minute = |minute, second| Some(minute * 60 + self.seconds.first_from(second)?);
        let in_hour = |hour, minute, second| {
            let now = self.minutes.contains(minute).then(|| in_minute(minute, second)).flatten();
            let time = now.or_else(|| in_minute(self.minutes.first_from(minute + 1)?, 0))?;
            Some(i64::from(hour * 3600 + time))
        };
        let now = self.hours.contains(hour).then(|| in_hour(hour, minute, second)).flatten();
        now.or_else(|| in_hour(self.hours.first_from(hour + 1)?, 0, 0))
    }
}

/// Quartz counts Sunday as 1, so in its forms a number could mean either of two days.
fn require_weekday_names(field: &str) -> Result<(), String> {
    let mut days = field.split(',').filter_map(|item| item.split(['#', '/']).next());
    if days.any(|day| day.contains(|letter: char| letter.is_ascii_digit())) {
        return Err(format!(
            "weekday {} is ambiguous in a Quartz expression, which counts Sunday as 1; use names such as MON-FRI",
            quoted(field)
        ));
    }
    Ok(())
}
