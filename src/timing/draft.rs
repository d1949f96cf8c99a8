//! Text to a timing.

use super::expression::Expression;
use super::frequency::OtherCalls;
use super::{Bounds, Call, Limit, OnHoliday, Pattern, Rule, WrittenTime, Zone, advice_on_foreign, frequency};
use crate::text::{parse_duration, quoted, suggest};

const MOST_IN_LIST: usize = 100;

const DESCRIPTORS: [(&str, &str); 7] = [
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
    ("@monthly", "0 0 1 * *"),
    ("@weekly", "0 0 * * 0"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@hourly", "0 * * * *"),
];

/// A timing as written, before its zone is settled.
#[derive(Clone, Debug)]
pub struct Draft {
    pub(super) text: String,
    pub(super) pattern: Pattern,
    /// Those of a list, which has no pattern of its own yet.
    parts: Vec<Draft>,
    /// The zone that the text itself names.
    pub zone: Option<Zone>,
    pub limits: Vec<Limit>,
}

impl Draft {
    pub(super) fn new(text: &str, pattern: Pattern) -> Self {
        Self { text: text.trim().to_owned(), pattern, parts: Vec::new(), zone: None, limits: Vec::new() }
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
            _ if looks_like_frequency(rest)
                && (rest.contains(")->") || frequency::parse(rest, &mut refuse).is_ok()) =>
            {
                // Its later methods may hold a secret.
                let start = rest.split("->").next().unwrap_or(rest);
                return Err(format!("{} is a frequency; put it under the key `frequency`", quoted(start)));
            }
            _ => Pattern::Cron(
                Expression::parse(rest).map_err(|cause| advice_on_foreign(rest).unwrap_or(cause))?,
            ),
        };
        Ok(Self { zone: zone.map(Zone::named).transpose()?, ..Self::new(text, pattern) })
    }

    pub fn frequency(text: &str) -> Result<Self, String> {
        Self::chain(text, &mut refuse)
    }

    /// A frequency among other methods.
    pub fn chain(text: &str, others: OtherCalls) -> Result<Self, String> {
        if !looks_like_frequency(text) && Self::cron(text).is_ok() {
            return Err(format!("{} is a cron expression; put it under the key `cron`", quoted(text)));
        }
        frequency::parse(text, others).map_err(|cause| advice_on_foreign(text).unwrap_or(cause))
    }

    pub fn once(text: &str) -> Result<Self, String> {
        let time =
            WrittenTime::parse(text).map_err(|advice| format!("{} is not a time; {advice}", quoted(text)))?;
        Ok(Self::new(text, Pattern::Once(time)))
    }

    /// The slots of them all.
    pub fn list(mut drafts: Vec<Self>) -> Result<Self, String> {
        if drafts.len() < 2 {
            return drafts.pop().ok_or_else(|| "the list is empty; name at least one timing".to_owned());
        } else if drafts.len() > MOST_IN_LIST {
            return Err(format!("it has more than {MOST_IN_LIST} timings, which is the limit"));
        } else if drafts.iter().any(|draft| matches!(draft.pattern, Pattern::Reboot)) {
            return Err("@reboot cannot be in a list; give it an event of its own".to_owned());
        }
        let zone = drafts[0].zone.clone();
        if drafts.iter().any(|draft| draft.zone.as_ref().map(Zone::name) != zone.as_ref().map(Zone::name)) {
            return Err("the timings of a list share one zone; name it once, under `timezone`".to_owned());
        }
        let text = drafts.iter().map(|draft| draft.text.as_str()).collect::<Vec<_>>().join(" | ");
        Ok(Self { zone, parts: drafts, ..Self::new(&text, Pattern::Never) })
    }

    /// How many timings it has, and how long their text is.
    pub fn size(&self) -> (usize, usize) {
        (self.parts.len().max(1), self.text.len())
    }

    /// Settles the zone: the text's own, else `fallback`, else the host's.
    pub fn in_zone(mut self, fallback: Option<Zone>) -> Result<Rule, String> {
        let zone = self.zone.take().or(fallback).map_or_else(Zone::host, Ok)?;
        Ok(self.into_rule(zone))
    }

    pub(super) fn into_rule(self, zone: Zone) -> Rule {
        let Self { text, mut pattern, parts, limits, .. } = self;
        if !parts.is_empty() {
            let rule_of = |mut part: Self| {
                part.limits.extend(&limits);
                part.into_rule(zone.clone())
            };
            pattern = Pattern::List(parts.into_iter().map(rule_of).collect());
        }
        Rule {
            text,
            pattern,
            limits,
            zone,
            bounds: Bounds::NONE,
            calendar: None,
            on_holiday: OnHoliday::Skip,
        }
    }
}

fn refuse(call: Call) -> Result<(), String> {
    Err(frequency::unknown_method(call.method, std::iter::empty()))
}

pub(super) fn descriptor(text: &str) -> Option<&'static str> {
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

pub(super) fn looks_like_frequency(text: &str) -> bool {
    matches!(split_zone(text), (None, rest) if rest.starts_with(|first: char| first.is_alphabetic() || "-_".contains(first)))
}
