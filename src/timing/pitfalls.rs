//! What a valid timing may do that its author did not mean. `config/lint/timing.rs` makes warnings of it.

use chrono::{DateTime, NaiveDateTime, Utc};

use super::expression::OnClockChange;
use super::{DAY, Rule};

impl Rule {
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
}
