//! The text that stands for a timing in the state and in Redis.
//!
//! It is part of format 1. Different text for the same timing would reset missed-slot tracking, and
//! in a fleet of two releases it would do so at every tick.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::field::Bits;
use super::window::TimeOfDay;
use super::{Bounds, Calendar, DAY, Draft, Limit, OnHoliday, Pattern, Rule, Window, Zone};

const END_OF_9999: i64 = 253_402_300_800;

/// The signature of a timing that release 92f9112 cannot have. It is stored as JSON.
#[derive(Serialize, Deserialize)]
struct Extended {
    timings: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_once: bool,
    zone: Option<Zone>,
    limits: String,
    bounds: Bounds,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    calendar: Option<(OnHoliday, Calendar)>,
}

impl Rule {
    /// Changes exactly when the slots may have.
    pub fn signature(&self) -> String {
        self.extended_signature(Some(&self.zone))
            .unwrap_or_else(|| format!("{}|{}|{}", self.text, self.zone.name(), StoredLimits(&self.limits)))
    }

    /// The same for hosts that may have two names for one zone.
    pub fn signature_without_zone(&self) -> String {
        self.extended_signature(None)
            .unwrap_or_else(|| format!("{}|{}", self.text, StoredLimits(&self.limits)))
    }

    fn extended_signature(&self, zone: Option<&Zone>) -> Option<String> {
        if self.bounds == Bounds::NONE
            && self.calendar.is_none()
            && !matches!(self.pattern, Pattern::Once(_) | Pattern::List(_))
        {
            return None;
        }
        let extended = Extended {
            timings: self.parts().iter().map(|part| part.text.clone()).collect(),
            is_once: self.is_once(),
            zone: zone.cloned(),
            limits: StoredLimits(&self.limits).to_string(),
            bounds: self.bounds,
            calendar: self.calendar.clone().map(|calendar| (self.on_holiday, calendar)),
        };
        serde_json::to_string(&extended).ok()
    }

    /// Reads any kind of signature. One that names no zone gets `zone`.
    pub fn from_signature(signature: &str, zone: &Zone) -> Option<Self> {
        let stored = serde_json::from_str(signature).ok().or_else(|| Extended::of_plain(signature))?;
        // Damage can leave any numbers.
        let bounds = [stored.bounds.first, stored.bounds.last];
        bounds
            .into_iter()
            .flatten()
            .all(|bound| (-DAY * 2..END_OF_9999 + DAY * 2).contains(&bound))
            .then_some(())?;
        let read = if stored.is_once { Draft::once } else { Draft::parse };
        let drafts = stored.timings.iter().map(|text| read(text)).collect::<Result<_, _>>();
        let mut draft = drafts.and_then(Draft::list).ok()?;
        let limits = stored.limits.strip_prefix('[')?.strip_suffix(']')?;
        // Each limit ends in one of these two.
        let limits = limits.split_inclusive("))").flat_map(|limits| limits.split_inclusive("})"));
        draft.limits = limits.map(read_limit).collect::<Option<_>>()?;
        let mut rule = draft.into_rule(stored.zone.unwrap_or_else(|| zone.clone())).within(stored.bounds);
        if let Some((on_holiday, calendar)) = &stored.calendar {
            rule.set_calendar(calendar, *on_holiday);
        }
        Some(rule)
    }
}

impl Extended {
    fn of_plain(signature: &str) -> Option<Self> {
        let (rest, limits) = signature.rsplit_once('|')?;
        let (text, zone) = match rest.rsplit_once('|') {
            Some((text, name)) => (text, Some(Zone::from(name.to_owned()))),
            None => (rest, None),
        };
        let (timings, limits) = (vec![text.to_owned()], limits.to_owned());
        Some(Self { timings, is_once: false, zone, limits, bounds: Bounds::NONE, calendar: None })
    }
}

fn read_limit(text: &str) -> Option<Limit> {
    let (name, rest) = text.trim_start_matches(", ").split_once('(')?;
    let mut numbers = rest
        .split(['(', ')'])
        .filter_map(|part| part.parse::<u32>().ok().filter(|number| i64::from(*number) < DAY));
    let mut window = || Some(Window { start: TimeOfDay(numbers.next()?), end: TimeOfDay(numbers.next()?) });
    match name {
        "Between" => window().map(Limit::Between),
        "UnlessBetween" => window().map(Limit::UnlessBetween),
        "Days" => numbers.next().filter(|days| *days < 1 << 7).map(|days| Limit::Days(Bits(days.into()))),
        _ => None,
    }
}

struct StoredLimits<'a>(&'a [Limit]);

impl fmt::Display for StoredLimits<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let window = |f: &mut fmt::Formatter, name, Window { start, end }: Window| {
            write!(f, "{name}(Window {{ start: TimeOfDay({}), end: TimeOfDay({}) }})", start.0, end.0)
        };
        f.write_str("[")?;
        for (index, limit) in self.0.iter().enumerate() {
            if index > 0 {
                f.write_str(", ")?;
            }
            match *limit {
                Limit::Days(days) => write!(f, "Days(Bits({}))", days.0)?,
                Limit::Between(times) => window(f, "Between", times)?,
                Limit::UnlessBetween(times) => window(f, "UnlessBetween", times)?,
            }
        }
        f.write_str("]")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::timing::{Holidays, Recurrence, RepeatingHoliday, Stretch};

    #[test]
    fn the_extended_signature_keeps_its_text() {
        let stored = concat!(
            r#"{"timings":["0 9 * * *","businessDay(-1, '17:00')"],"zone":"Europe/Berlin","limits":"[]","#,
            r#""bounds":{"first":1798758000,"last":null},"calendar":["next",{"weekend":65,"dated":[20819,1,83,0],"#,
            r#""repeating":[{"recurrence":[20783,"FREQ=YEARLY;BYMONTH=11;BYDAY=4TH"],"#,
            r#""stretch":{"offset":0,"length":1},"exceptions":[21147]}]}]}"#,
        );
        let recurrence = Recurrence::parse(20_783, "FREQ=YEARLY;BYMONTH=11;BYDAY=4TH").unwrap();
        let yearly = RepeatingHoliday { recurrence, stretch: Stretch::ONE_DAY, exceptions: vec![21_147] };
        let holidays = Holidays { dated: vec![(20_819, 20_820), (20_903, 20_903)], repeating: vec![yearly] };
        let drafts = ["0 9 * * *", "businessDay(-1, '17:00')"].map(|text| Draft::parse(text).unwrap());
        let rule = Draft::list(drafts.into()).unwrap().in_zone(Zone::named("Europe/Berlin").ok()).unwrap();
        let mut rule = rule.within(Bounds { first: Some(1_798_758_000), last: None });
        rule.set_calendar(&Calendar::new("office", Calendar::USUAL_WEEKEND, holidays), OnHoliday::Next);
        assert_eq!(rule.signature(), stored);
        assert_eq!(Rule::from_signature(stored, rule.zone()).unwrap().signature(), stored);
    }
}
