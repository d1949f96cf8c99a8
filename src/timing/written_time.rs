//! A date or a time as people write it, before its zone is known.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{DAY, Zone};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WrittenTime {
    /// It has an offset of its own.
    Instant(DateTime<Utc>),
    Local(NaiveDateTime),
    Date(NaiveDate),
}

impl WrittenTime {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim().replacen('T', " ", 1).replace('Z', "+00:00");
        let instant =
            DateTime::parse_from_rfc3339(&text).or_else(|_| DateTime::parse_from_str(&text, "%F %R%:z"));
        let local = |format| NaiveDateTime::parse_from_str(&text, format).map(Self::Local);
        let time = instant
            .map(|instant| Self::Instant(instant.to_utc()))
            .or_else(|_| local("%F %T"))
            .or_else(|_| local("%F %R"))
            .or_else(|_| NaiveDate::parse_from_str(&text, "%F").map(Self::Date))
            .map_err(|_| "write it like 2027-03-14, '2027-03-14 02:30' or 2027-03-14T02:30:00Z")?;
        let year = match time {
            Self::Instant(instant) => instant.year(),
            Self::Local(local) => local.year(),
            Self::Date(date) => date.year(),
        };
        (1970..=9999)
            .contains(&year)
            .then_some(time)
            .ok_or_else(|| "the year must be 1970 to 9999".to_owned())
    }

    /// Its first second, in Unix seconds.
    pub fn first(self, zone: &Zone) -> i64 {
        match self {
            Self::Instant(instant) => instant.timestamp(),
            Self::Local(local) => zone.resolve(local.and_utc().timestamp()),
            Self::Date(date) => zone.resolve(i64::from(date.to_epoch_days()) * DAY),
        }
    }

    /// What the zone's clocks show then, as seconds since they showed 1970.
    pub(super) fn wall_clock(self, zone: &Zone) -> i64 {
        match self {
            Self::Instant(instant) => instant.timestamp() + zone.offset_at(instant.timestamp()),
            _ => self.first(&Zone::utc()),
        }
    }

    /// Its last second, which for a date is the end of that day.
    pub fn last(self, zone: &Zone) -> i64 {
        match self {
            Self::Date(date) => zone.resolve(i64::from(date.to_epoch_days() + 1) * DAY) - 1,
            _ => self.first(zone),
        }
    }
}
