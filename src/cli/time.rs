//! Times as people type and read them.

use chrono::{DateTime, Datelike, FixedOffset, NaiveDate, NaiveDateTime, Timelike, Utc};

use crate::timing::Zone;

/// Reads RFC 3339, or a date and time in the host's zone.
pub fn parse(text: &str) -> Result<DateTime<Utc>, String> {
    let text = text.trim().replacen('T', " ", 1).replace('Z', "+00:00");
    let with_offset =
        DateTime::parse_from_rfc3339(&text).or_else(|_| DateTime::parse_from_str(&text, "%F %R%:z"));
    let local = NaiveDateTime::parse_from_str(&text, "%F %T")
        .or_else(|_| NaiveDateTime::parse_from_str(&text, "%F %R"))
        .or_else(|_| NaiveDate::parse_from_str(&text, "%F").map(NaiveDateTime::from));
    let instant = match (with_offset, local) {
        (Ok(instant), _) => Some(instant.to_utc()),
        (_, Ok(local)) => DateTime::from_timestamp_secs(Zone::host()?.resolve(local.and_utc().timestamp())),
        _ => return Err("write it like '2027-03-14 02:30' or 2027-03-14T02:30:00Z".to_owned()),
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
    Zone::host().unwrap_or_else(|_| Zone::utc()).local(instant).format("%F %T").to_string()
}

pub fn relative(instant: DateTime<Utc>, now: DateTime<Utc>) -> String {
    crate::text::relative(instant.timestamp() - now.timestamp())
}
