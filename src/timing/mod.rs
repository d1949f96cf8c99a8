//! When things are due. Everything here answers one pure question: which slot comes next?

mod chain;
mod days;
mod describe;
mod expression;
mod field;
mod frequency;
mod series;
mod signature;
mod window;
mod zone;

use chrono::{DateTime, NaiveDateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::text::{parse_duration, quoted, suggest};
use expression::{Expression, OnClockChange};
pub use field::Field;
pub use series::Series;
pub use window::{Limit, Window};
pub use zone::Zone;

/// An instant at which an event is due, in whole seconds.
pub type Slot = DateTime<Utc>;

const DAY: i64 = 86_400;

/// How far `next` looks. The rarest date, a given weekday on 29 February, comes within 40 years.
const HORIZON: i64 = 50 * 366 * DAY;

/// The end of 2100, the last year that an expression can name.
const LAST_NAMED_YEAR: i64 = 4_134_067_200;

const DESCRIPTORS: [(&str, &str); 7] = [
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
    ("@monthly", "0 0 1 * *"),
    ("@weekly", "0 0 * * 0"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@hourly", "0 * * * *"),
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Pattern {
    Cron(Expression),
    /// Each multiple of this many seconds since the Unix epoch.
    Every(i64),
    Reboot,
    Never,
}

/// A timing as written, before its zone is settled.
#[derive(Clone, Debug)]
pub struct Draft {
    text: String,
    pattern: Pattern,
    /// The zone that the text itself names.
    pub zone: Option<Zone>,
    pub limits: Vec<Limit>,
}

impl Draft {
    fn new(text: &str, pattern: Pattern) -> Self {
        Self { text: text.trim().to_owned(), pattern, zone: None, limits: Vec::new() }
    }

    /// Reads a cron expression or a frequency, whichever `text` is.
    pub fn parse(text: &str) -> Result<Self, String> {
        if looks_like_frequency(text) { Self::frequency(text) } else { Self::cron(text) }
    }

    pub fn cron(text: &str) -> Result<Self, String> {
        let (zone, rest) = split_zone(text);
        let pattern = match rest.split_once(char::is_whitespace).unwrap_or((rest, "")) {
            (word, interval) if word.eq_ignore_ascii_case("@every") => every(interval)?,
            (word, "") if word.eq_ignore_ascii_case("@reboot") => Pattern::Reboot,
            (word, _) if word.starts_with('@') => {
                let names = DESCRIPTORS.iter().map(|(name, _)| *name).chain(["@every", "@reboot"]);
                let unknown = || format!("unknown descriptor {}{}", quoted(rest), suggest(word, names));
                Pattern::Cron(Expression::parse(descriptor(rest).ok_or_else(unknown)?)?)
            }
            _ if looks_like_frequency(rest) && frequency::parse(rest).is_ok() => {
                return Err(format!("{} is a frequency; put it under the key `frequency`", quoted(rest)));
            }
            _ => Pattern::Cron(Expression::parse(rest)?),
        };
        Ok(Self { zone: zone.map(Zone::named).transpose()?, ..Self::new(text, pattern) })
    }

    pub fn frequency(text: &str) -> Result<Self, String> {
        if !looks_like_frequency(text) && Self::cron(text).is_ok() {
            return Err(format!("{} is a cron expression; put it under the key `cron`", quoted(text)));
        }
        frequency::parse(text)
    }

    /// Settles the zone: the text's own, else `fallback`, else the host's.
    pub fn in_zone(self, fallback: Option<Zone>) -> Result<Rule, String> {
        let zone = self.zone.or(fallback).map_or_else(Zone::host, Ok)?;
        Ok(Rule { text: self.text, pattern: self.pattern, limits: self.limits, zone })
    }
}

/// A timing with its zone and limits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rule {
    text: String,
    pattern: Pattern,
    limits: Vec<Limit>,
    zone: Zone,
}

impl Rule {
    /// The timing as it was written.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn zone(&self) -> &Zone {
        &self.zone
    }

    /// The timing and its limits in plain English, without the zone.
    pub fn describe(&self) -> String {
        let pattern = match &self.pattern {
            Pattern::Cron(expression) => describe::expression(expression),
            Pattern::Every(seconds) => describe::interval(*seconds),
            Pattern::Reboot => "once at each boot, and when `sched work` starts".to_owned(),
            Pattern::Never => "only when triggered".to_owned(),
        };
        self.limits.iter().fold(pattern, |text, limit| format!("{text}, {limit}"))
    }

    pub fn limits(&self) -> &[Limit] {
        &self.limits
    }

    /// Whether the timing says `never`, as opposed to naming a date that never comes.
    pub fn is_never(&self) -> bool {
        self.pattern == Pattern::Never
    }

    pub fn restricts_both_day_fields(&self) -> bool {
        matches!(&self.pattern, Pattern::Cron(cron) if cron.days.dates.is_some() && cron.days.weekdays.is_some())
    }

    /// Whether it is like `* 3 * * *`: every minute, of hours that do not follow one another.
    pub fn fills_lone_hours(&self) -> bool {
        matches!(&self.pattern, Pattern::Cron(cron)
            if cron.minutes.count() == 60 && cron.hours.0 & cron.hours.0 >> 1 == 0 && !self.is_sub_minute())
    }

    /// The first of its fixed times in the coming year that a clock change skips (`true`) or repeats.
    pub fn next_time_in_clock_change(&self, now: DateTime<Utc>) -> Option<(NaiveDateTime, bool)> {
        let Pattern::Cron(cron) = &self.pattern else { return None };
        let next_change = |after: &i64| self.zone.next_change(*after, now.timestamp() + 366 * DAY);
        let mut changes = std::iter::successors(next_change(&now.timestamp()), next_change);
        let found = changes.find_map(|change| {
            let (before, after) = (self.zone.offset_at(change - 1), self.zone.offset_at(change));
            let times = change + before.min(after)..change + before.max(after);
            let time = cron.first_local(times.start, times.end).filter(|time| times.contains(time))?;
            Some((DateTime::from_timestamp_secs(time)?.naive_utc(), after > before))
        });
        found.filter(|_| cron.on_clock_change == OnClockChange::KeepFixedTimes)
    }

    /// Whether its zone is worth mentioning: it names hours or days.
    pub fn depends_on_zone(&self) -> bool {
        let names_days = |cron: &Expression| cron.days.dates.is_some() || cron.days.weekdays.is_some();
        !self.limits.is_empty()
            || matches!(&self.pattern, Pattern::Cron(cron) if cron.hours.count() < 24 || names_days(cron))
    }

    pub fn is_reboot(&self) -> bool {
        self.pattern == Pattern::Reboot
    }

    /// Whether a slot can fall inside a minute rather than at its start.
    pub fn is_sub_minute(&self) -> bool {
        match &self.pattern {
            Pattern::Cron(expression) => expression.seconds.first_from(1).is_some(),
            Pattern::Every(seconds) => seconds % 60 != 0,
            Pattern::Reboot | Pattern::Never => false,
        }
    }

    /// The first slot later than `after`.
    pub fn next_after(&self, after: DateTime<Utc>) -> Option<Slot> {
        let after = after.timestamp();
        let until = match &self.pattern {
            Pattern::Cron(expression) if expression.years.is_some() => LAST_NAMED_YEAR,
            Pattern::Every(seconds) => after + HORIZON.max(*seconds),
            _ => after + HORIZON,
        };
        DateTime::from_timestamp_secs(self.next(after, until)?)
    }

    /// The slots later than `after` and not later than `until`.
    pub fn slots(&self, after: DateTime<Utc>, until: DateTime<Utc>) -> impl Iterator<Item = Slot> {
        let next = move |after: &i64| self.next(*after, until.timestamp());
        std::iter::successors(next(&after.timestamp()), next).filter_map(DateTime::from_timestamp_secs)
    }

    /// The last of [`Rule::slots`], found by halving so that a long gap costs no more than a short one.
    pub fn latest(&self, after: DateTime<Utc>, until: DateTime<Utc>) -> Option<Slot> {
        let mut high = until.timestamp();
        let mut found = self.next(after.timestamp(), high)?;
        while found < high {
            let middle = found + (high - found) / 2;
            match self.next(middle, high) {
                Some(later) => found = later,
                None => high = middle,
            }
        }
        DateTime::from_timestamp_secs(found)
    }

    /// The one function behind `next`, `list`, `run` and `work`.
    fn next(&self, mut after: i64, until: i64) -> Option<i64> {
        loop {
            let slot = match &self.pattern {
                Pattern::Cron(expression) => expression.next(&self.zone, after, until)?,
                Pattern::Every(seconds) => {
                    Some((after.div_euclid(*seconds) + 1) * seconds).filter(|slot| *slot <= until)?
                }
                Pattern::Reboot | Pattern::Never => return None,
            };
            let waits = self.limits.iter().filter_map(|limit| limit.wait(slot + self.zone.offset_at(slot)));
            let Some(wait) = waits.max() else { return Some(slot) };
            after = self.zone.next_change(slot, slot + wait).unwrap_or(slot + wait) - 1;
        }
    }
}

fn descriptor(text: &str) -> Option<&'static str> {
    let found = DESCRIPTORS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    found.map(|(_, expression)| *expression)
}

fn every(interval: &str) -> Result<Pattern, String> {
    let length = parse_duration(interval)?;
    match i64::try_from(length.as_secs()) {
        Ok(seconds @ 1..) if length.subsec_nanos() == 0 => Ok(Pattern::Every(seconds)),
        _ => Err(format!("`@every` takes whole seconds, at least one, not {}", quoted(interval))),
    }
}

fn split_zone(text: &str) -> (Option<&str>, &str) {
    let text = text.trim();
    match text.strip_prefix("TZ=").or_else(|| text.strip_prefix("CRON_TZ=")) {
        Some(rest) => {
            let (zone, rest) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
            (Some(zone), rest.trim_start())
        }
        None => (None, text),
    }
}

fn looks_like_frequency(text: &str) -> bool {
    matches!(split_zone(text), (None, rest) if rest.starts_with(|first: char| first.is_alphabetic() || first == '-'))
}

#[cfg(test)]
mod properties;
