//! Limits on top of a timing: weekdays, and times of day.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::DAY;
use super::calendar::weekday_of;
use super::field::{Bits, Field, number};
use crate::text::quoted;

/// Seconds since midnight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TimeOfDay(pub u32);

impl TimeOfDay {
    /// Reads `7`, `07:30`, `07:30:15`, `7.30`, `0730`, `7:30 pm`, `noon` or `midnight`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let time = Self::of_clock(text.trim()).or_else(|| Self::of_words(&text.trim().to_ascii_lowercase()));
        time.ok_or_else(|| format!("{} is not a time of day; write 00:00 to 23:59", quoted(text)))
    }

    fn of_clock(text: &str) -> Option<Self> {
        let parts: Vec<&str> = match text.split_once('.') {
            // `7.5` may mean half past.
            Some((hour, minute)) if minute.len() == 2 => vec![hour, minute],
            None if text.len() == 4 && text.starts_with(['0', '1', '2']) && !text.contains(':') => {
                vec![text.get(..2)?, text.get(2..)?]
            }
            _ => text.split(':').collect(),
        };
        match parts.into_iter().map(number).collect::<Option<Vec<u32>>>()?[..] {
            [hour @ 0..24] => Some(Self(hour * 3600)),
            [hour @ 0..24, minute @ 0..60] => Some(Self(hour * 3600 + minute * 60)),
            [hour @ 0..24, minute @ 0..60, second @ 0..60] => Some(Self(hour * 3600 + minute * 60 + second)),
            _ => None,
        }
    }

    fn of_words(text: &str) -> Option<Self> {
        const NOON: u32 = 12 * 3600;
        let text = match text {
            "noon" => "12pm",
            "midnight" => "12am",
            other => other,
        };
        let halves = [("am", 0), ("a.m.", 0), ("pm", NOON), ("p.m.", NOON)];
        let (clock, start) = halves.iter().find_map(|(end, start)| Some((text.strip_suffix(end)?, start)))?;
        let Self(time) = Self::of_clock(clock.trim_end())?;
        (3600..NOON + 3600).contains(&time).then(|| Self(start + time % NOON))
    }
}

impl fmt::Display for TimeOfDay {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:02}:{:02}", self.0 / 3600, self.0 / 60 % 60)?;
        match self.0 % 60 {
            0 => Ok(()),
            second => write!(formatter, ":{second:02}"),
        }
    }
}

/// Part of the day with both ends included. It wraps past midnight if it ends before it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub start: TimeOfDay,
    pub end: TimeOfDay,
}

impl Window {
    pub fn parse(start: &str, end: &str) -> Result<Self, String> {
        // "Until 24:00" is how many people write the end of the day.
        let end = if end.trim() == "24:00" { "23:59:59" } else { end };
        Ok(Self { start: TimeOfDay::parse(start)?, end: TimeOfDay::parse(end)? })
    }

    fn contains(self, time: i64) -> bool {
        let (start, end) = (i64::from(self.start.0), i64::from(self.end.0));
        (time - start).rem_euclid(DAY) <= (end - start).rem_euclid(DAY)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limit {
    /// Sunday is 0.
    Days(Bits),
    Between(Window),
    UnlessBetween(Window),
}

/// Reads weekdays given as names, numbers or ranges.
pub fn weekdays<'a>(days: impl IntoIterator<Item = &'a str>) -> Result<Bits, String> {
    let mut all = Bits::default();
    for day in days.into_iter().flat_map(|days| days.split(',')) {
        all.0 |= Field::Weekday.bits(day.trim())?.0;
    }
    Ok(all)
}

impl Limit {
    pub fn days<'a>(days: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let all = weekdays(days)?;
        match all.count() {
            0 => Err("name at least one weekday, such as [mon, fri]".to_owned()),
            _ => Ok(Self::Days(all)),
        }
    }

    /// If the limit rules out this wall-clock time, the seconds until it may allow one.
    pub fn wait(self, local: i64) -> Option<i64> {
        let time = local.rem_euclid(DAY);
        let until = |edge: u32| (i64::from(edge) - time - 1).rem_euclid(DAY) + 1;
        match self {
            Self::Days(days) => (!days.contains(weekday_of(local.div_euclid(DAY)))).then(|| until(0)),
            Self::Between(window) => (!window.contains(time)).then(|| until(window.start.0)),
            Self::UnlessBetween(window) => window.contains(time).then(|| until(window.end.0 + 1)),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Days(days) => write!(formatter, "only on {}", super::describe::weekdays(*days)),
            Self::Between(Window { start, end }) => write!(formatter, "between {start} and {end}"),
            Self::UnlessBetween(Window { start, end }) => {
                write!(formatter, "except between {start} and {end}")
            }
        }
    }
}
