//! Times as people type and read them.

use chrono::{DateTime, Datelike, FixedOffset, SubsecRound, Timelike, Utc};

use super::exit::CommandError;
use crate::text::{parse_duration, rfc3339};
use crate::timing::{WrittenTime, Zone};

/// The seconds that a TIME covers: one, or all those of a date.
#[derive(Clone, Copy)]
pub struct Span {
    pub first: DateTime<Utc>,
    pub last: DateTime<Utc>,
}

impl Span {
    pub fn parse(text: &str) -> Result<Self, String> {
        let first = parse(text)?.trunc_subsecs(0);
        let date @ WrittenTime::Date(_) = WrittenTime::parse(text)? else {
            return Ok(Self { first, last: first });
        };
        Ok(Self { first, last: DateTime::from_timestamp_secs(date.last(&Zone::host()?)).unwrap_or(first) })
    }
}

/// Reads a time, or a duration for that long ago.
pub fn parse_since(text: &str) -> Result<DateTime<Utc>, String> {
    match parse_duration(text) {
        Ok(length) => Ok((Utc::now() - length).max(DateTime::UNIX_EPOCH).trunc_subsecs(0)),
        Err(error) if !text.contains(['-', ':', '/']) && text.starts_with(char::is_numeric) => Err(error),
        Err(_) => parse(text).map_err(|error| format!("{error}, or as a duration such as 3d")),
    }
}

pub fn check_order(since: DateTime<Utc>, until: DateTime<Utc>) -> Result<(), CommandError> {
    let (first, last) = (show_here(since), show_here(until));
    let message = format!("the range is reversed: --since {first} is later than --until {last}");
    if since <= until { Ok(()) } else { Err(CommandError::Usage(message)) }
}

/// Reads RFC 3339, or a date and time in the host's zone.
pub fn parse(text: &str) -> Result<DateTime<Utc>, String> {
    let instant = match WrittenTime::parse(text)? {
        WrittenTime::Instant(instant) => return Ok(instant),
        local => DateTime::from_timestamp_secs(local.first(&Zone::host()?)),
    };
    instant
        .filter(|instant| (1970..=9999).contains(&instant.year()))
        .ok_or_else(|| "the year must be 1970 to 9999".to_owned())
}

/// With seconds only if there are any.
pub fn show(time: DateTime<FixedOffset>) -> String {
    time.format(if time.second() == 0 { "%F %R" } else { "%F %T" }).to_string()
}

/// In the host's zone, or in UTC if that is unreadable.
pub fn show_here(instant: DateTime<Utc>) -> String {
    Zone::host_or_utc().local(instant).format("%F %T").to_string()
}

pub fn relative(instant: DateTime<Utc>, now: DateTime<Utc>) -> String {
    crate::text::relative(instant.timestamp() - now.timestamp())
}

/// In RFC 3339 and UTC, as a job gets it.
pub fn exact(seconds: i64) -> String {
    rfc3339(DateTime::from_timestamp_secs(seconds).unwrap_or_default())
}

/// A slot in the host's zone, with its offset if clocks show that time for the second time.
pub fn show_slot(seconds: i64) -> String {
    let zone = Zone::host_or_utc();
    let time = zone.local(DateTime::from_timestamp_secs(seconds).unwrap_or_default());
    if zone.end_of_repeat(seconds).is_some() {
        format!("{}{}", show(time), time.offset())
    } else {
        show(time)
    }
}

pub fn check_past(flag: &str, time: DateTime<Utc>, now: DateTime<Utc>) -> Result<(), CommandError> {
    let message =
        format!("{flag} {} is in the future; only slots that have come have a result", show_here(time));
    if time <= now { Ok(()) } else { Err(CommandError::Usage(message)) }
}
