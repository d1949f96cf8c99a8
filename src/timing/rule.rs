//! A settled timing, and what can be said of it without looking for a slot.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::business_day::BusinessDays;
use super::draft::looks_like_frequency;
use super::expression::Expression;
use super::{Calendar, Draft, Limit, OnHoliday, WrittenTime, Zone};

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

    pub(super) fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.parts().iter().filter_map(|part| match &part.pattern {
            Pattern::Cron(expression) => Some(expression),
            _ => None,
        })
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
