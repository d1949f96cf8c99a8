//! A settled timing, and what can be said of it without looking for a slot.

use chrono::{DateTime, NaiveDateTime, Utc};
use serde::{Deserialize, Serialize};

use super::business_day::BusinessDays;
use super::draft::looks_like_frequency;
use super::expression::{Expression, OnClockChange};
use super::{Calendar, DAY, Draft, Limit, OnHoliday, WrittenTime, Zone, describe};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Pattern {
    Cron(Expression),
    /// Each multiple of this many seconds since the Unix epoch.
    Every(i64),
    Once(WrittenTime),
    BusinessDay(Box<BusinessDays>),
    /// Each has the list's zone and calendar, and its limits after its own.
    List(Box<[Rule]>),
    Reboot,
    Never,
}

/// `starts_at` and `ends_at` in Unix seconds, both included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub first: Option<i64>,
    pub last: Option<i64>,
}

impl Bounds {
    pub const NONE: Self = Self { first: None, last: None };

    pub fn contains(self, instant: i64) -> bool {
        self.first.is_none_or(|first| first <= instant) && self.last.is_none_or(|last| instant <= last)
    }

    fn is_none(&self) -> bool {
        *self == Self::NONE
    }
}

/// A timing with its zone and limits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rule {
    pub(super) text: String,
    pub(super) pattern: Pattern,
    pub(super) limits: Vec<Limit>,
    pub(super) zone: Zone,
    #[serde(default, skip_serializing_if = "Bounds::is_none")]
    pub(super) bounds: Bounds,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) calendar: Option<Calendar>,
    pub(super) on_holiday: OnHoliday,
}

impl Rule {
    pub fn within(self, bounds: Bounds) -> Self {
        Self { bounds, ..self }
    }

    pub fn set_calendar(&mut self, calendar: &Calendar, on_holiday: OnHoliday) {
        (self.calendar, self.on_holiday) = (Some(calendar.clone()), on_holiday);
        if let Pattern::List(parts) = &mut self.pattern {
            parts.iter_mut().for_each(|part| part.set_calendar(calendar, on_holiday));
        }
    }

    pub fn calendar(&self) -> Option<&Calendar> {
        self.calendar.as_ref()
    }

    pub(super) fn calendar_or_weekends(&self) -> &Calendar {
        self.calendar.as_ref().unwrap_or_else(|| Calendar::of_weekends())
    }

    pub fn counts_business_days(&self) -> bool {
        self.parts().iter().any(|part| matches!(part.pattern, Pattern::BusinessDay(_)))
    }

    /// Whether giving it a calendar, or editing that, can move one of its slots.
    pub fn depends_on_calendar(&self) -> bool {
        self.calendar.is_some() || self.counts_business_days()
    }

    /// Whether an edit of its calendar can put one piece of work on another day.
    pub fn has_movable_slots(&self) -> bool {
        self.on_holiday != OnHoliday::Skip || self.counts_business_days()
    }

    /// The timing as it was written.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_frequency(&self) -> bool {
        !self.is_once() && looks_like_frequency(&self.text)
    }

    /// Those that its text does not give.
    pub fn added_limits(&self) -> &[Limit] {
        let is_chain = self.is_frequency() && self.parts().len() == 1 && !self.limits.is_empty();
        let in_text = is_chain.then(|| Draft::frequency(&self.text).ok()).flatten();
        self.limits.get(in_text.map_or(0, |draft| draft.limits.len())..).unwrap_or_default()
    }

    pub fn zone(&self) -> &Zone {
        &self.zone
    }

    pub fn bounds(&self) -> Bounds {
        self.bounds
    }

    /// The timings of a list, or else itself.
    pub(super) fn parts(&self) -> &[Self] {
        match &self.pattern {
            Pattern::List(parts) => parts,
            _ => std::slice::from_ref(self),
        }
    }

    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.parts().iter().filter_map(|part| match &part.pattern {
            Pattern::Cron(expression) => Some(expression),
            _ => None,
        })
    }

    /// The timing and its conditions in plain English, without the zone.
    pub fn describe(&self) -> String {
        self.conditions().iter().fold(self.describe_pattern(), |text, more| format!("{text}, {more}"))
    }

    fn describe_pattern(&self) -> String {
        match &self.pattern {
            Pattern::Cron(expression) => describe::expression(expression),
            Pattern::Every(seconds) => describe::interval(*seconds),
            Pattern::Once(time) => {
                format!("once, at {}", describe::instant(time.first(&self.zone), &self.zone))
            }
            Pattern::BusinessDay(days) => describe::business_days(days),
            Pattern::List(parts) => {
                let describe = |part: &Self| {
                    let own = part.limits.iter().take(part.limits.len().saturating_sub(self.limits.len()));
                    own.fold(part.describe_pattern(), |text, limit| format!("{text} {limit}"))
                };
                parts.iter().map(describe).collect::<Vec<_>>().join(", and also ")
            }
            Pattern::Reboot => "once at each boot, and when `sched work` starts".to_owned(),
            Pattern::Never => "only when triggered".to_owned(),
        }
    }

    /// Its limits, its calendar and its bounds in plain English.
    pub fn conditions(&self) -> Vec<String> {
        let bound =
            |word, bound: Option<i64>| Some(format!("{word} {}", describe::instant(bound?, &self.zone)));
        let bounds = [bound("from", self.bounds.first), bound("until", self.bounds.last)];
        let calendar = self.calendar.as_ref().map(|calendar| match (self.on_holiday, calendar.name()) {
            (_, name) if matches!(self.pattern, Pattern::BusinessDay(_)) => {
                format!("by the calendar `{name}`")
            }
            (OnHoliday::Skip, name) => format!("except on the closed days of `{name}`"),
            (OnHoliday::Previous, name) => format!("moved back from the closed days of `{name}`"),
            (OnHoliday::Next, name) => format!("moved forward from the closed days of `{name}`"),
        });
        self.limits.iter().map(Limit::to_string).chain(calendar).chain(bounds.into_iter().flatten()).collect()
    }

    /// Whether the timing says `never`, as opposed to naming a date that never comes.
    pub fn is_never(&self) -> bool {
        matches!(self.pattern, Pattern::Never)
    }

    pub fn is_reboot(&self) -> bool {
        matches!(self.pattern, Pattern::Reboot)
    }

    pub fn is_once(&self) -> bool {
        matches!(self.pattern, Pattern::Once(_))
    }

    /// Whether it has `once` or `ends_at`, and its last slot is past.
    pub fn is_done(&self, now: DateTime<Utc>) -> bool {
        (self.is_once() || self.bounds.last.is_some())
            && self.next_after(now).is_none()
            && self.next_after(DateTime::UNIX_EPOCH).is_some()
    }

    pub fn restricts_both_day_fields(&self) -> bool {
        self.expressions().any(|cron| cron.days.dates.is_some() && cron.days.weekdays.is_some())
    }

    /// Whether it is like `* 3 * * *`: every minute, of hours that do not follow one another.
    pub fn fills_lone_hours(&self) -> bool {
        !self.is_sub_minute()
            && self
                .expressions()
                .any(|cron| cron.minutes.count() == 60 && cron.hours.0 & cron.hours.0 >> 1 == 0)
    }

    /// Whether it is like `* */10 * * * *`: every second, of minutes that do not follow one another.
    pub fn fills_lone_minutes(&self) -> bool {
        self.expressions().any(|cron| cron.seconds.count() == 60 && cron.minutes.0 & cron.minutes.0 >> 1 == 0)
    }

    /// A step such as `*/45` that is over half of its field, as the interval that was probably meant.
    pub fn uneven_step(&self) -> Option<String> {
        let in_text = |text: &str| {
            let [minute, hour, _, _, _] = text.split_whitespace().collect::<Vec<_>>()[..] else {
                return None;
            };
            [(minute, 31..60, 'm'), (hour, 13..24, 'h')].into_iter().find_map(|(field, uneven, unit)| {
                let step: u32 =
                    field.strip_prefix("*/")?.parse().ok().filter(|step| uneven.contains(step))?;
                Some(format!("{step}{unit}"))
            })
        };
        self.parts().iter().find_map(|part| part.text.split(['\'', '"']).find_map(in_text))
    }

    pub fn differences_from_laravel(&self) -> impl Iterator<Item = String> {
        let chains = self.parts().iter().filter(|part| part.is_frequency());
        chains.flat_map(|part| super::frequency::differences_from_laravel(&part.text))
    }

    /// The first of its fixed times in the coming year that a clock change skips (`true`) or repeats.
    pub fn next_time_in_clock_change(&self, now: DateTime<Utc>) -> Option<(NaiveDateTime, bool)> {
        let next_change = |after: &i64| self.zone.next_change(*after, now.timestamp() + 366 * DAY);
        let mut changes = std::iter::successors(next_change(&now.timestamp()), next_change);
        changes.find_map(|change| {
            let (before, after) = (self.zone.offset_at(change - 1), self.zone.offset_at(change));
            let times = change + before.min(after)..change + before.max(after);
            let fixed =
                self.expressions().filter(|cron| cron.on_clock_change == OnClockChange::KeepFixedTimes);
            let named = fixed.filter_map(|cron| cron.first_local(times.start, times.end));
            let is_open =
                |time: &i64| self.calendar.as_ref().is_none_or(|days| !days.is_closed(time.div_euclid(DAY)));
            let time = named
                .min()
                .filter(|time| times.contains(time) && self.bounds.contains(change) && is_open(time))?;
            Some((DateTime::from_timestamp_secs(time)?.naive_utc(), after > before))
        })
    }

    /// Whether its zone is worth mentioning: it names hours or days.
    pub fn depends_on_zone(&self) -> bool {
        let names_days = |cron: &Expression| cron.days.dates.is_some() || cron.days.weekdays.is_some();
        self.is_once()
            || self.counts_business_days()
            || !self.conditions().is_empty()
            || self.expressions().any(|cron| cron.hours.count() < 24 || names_days(cron))
    }

    /// Whether a slot can fall inside a minute rather than at its start.
    pub fn is_sub_minute(&self) -> bool {
        match &self.pattern {
            Pattern::Cron(expression) => expression.seconds.first_from(1).is_some(),
            Pattern::Every(seconds) => seconds % 60 != 0,
            Pattern::Once(time) => time.first(&self.zone) % 60 != 0,
            Pattern::BusinessDay(days) => days.times.seconds.first_from(1).is_some(),
            Pattern::List(parts) => parts.iter().any(Self::is_sub_minute),
            Pattern::Reboot | Pattern::Never => false,
        }
    }
}
