//! The ends of a range of time, as people type them.

use chrono::{DateTime, Datelike, SubsecRound, TimeDelta, Utc};

use super::{WrittenTime, Zone};
use crate::text::parse_duration;

/// Gives the zone of a time that names none. It is not called for one that does.
pub type ZoneSource<'a> = &'a dyn Fn() -> Result<Zone, String>;

/// The seconds that a TIME covers: one, or all those of a date.
#[derive(Clone, Copy)]
pub struct Span {
    pub first: DateTime<Utc>,
    pub last: DateTime<Utc>,
}

impl Span {
    pub fn at(instant: DateTime<Utc>) -> Self {
        Self { first: instant, last: instant }
    }

    /// In the host's zone.
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::parse_in(text, &Zone::host)
    }

    pub fn parse_in(text: &str, zone: ZoneSource) -> Result<Self, String> {
        let first = parse_instant(text, zone)?.trunc_subsecs(0);
        let date @ WrittenTime::Date(_) = WrittenTime::parse(text)? else { return Ok(Self::at(first)) };
        Ok(Self { first, last: DateTime::from_timestamp_secs(date.last(&zone()?)).unwrap_or(first) })
    }

    /// As the end of a pause: the time itself, or the midnight after a date.
    pub fn end(self) -> DateTime<Utc> {
        if self.first == self.last { self.last } else { self.last + TimeDelta::seconds(1) }
    }

    /// In Unix seconds.
    pub fn range(self) -> std::ops::RangeInclusive<i64> {
        self.first.timestamp()..=self.last.timestamp()
    }
}

/// Reads RFC 3339, or a date and time in the zone.
pub fn parse_instant(text: &str, zone: ZoneSource) -> Result<DateTime<Utc>, String> {
    let instant = match WrittenTime::parse(text)? {
        WrittenTime::Instant(instant) => return Ok(instant),
        local => DateTime::from_timestamp_secs(local.first(&zone()?)),
    };
    instant
        .filter(|instant| (1970..=9999).contains(&instant.year()))
        .ok_or_else(|| "the year must be 1970 to 9999".to_owned())
}

/// The same, or a duration for that long before `now`.
pub fn parse_since(text: &str, zone: ZoneSource, now: DateTime<Utc>) -> Result<DateTime<Utc>, String> {
    match parse_duration(text) {
        Ok(length) => Ok((now - length).max(DateTime::UNIX_EPOCH).trunc_subsecs(0)),
        Err(error) if !text.contains(['-', ':', '/']) && text.starts_with(char::is_numeric) => Err(error),
        Err(_) => parse_instant(text, zone).map_err(|error| format!("{error}, or as a duration such as 3d")),
    }
}
