//! The search for slots.

use chrono::{DateTime, Utc};

use super::on_holiday::FURTHEST_MOVE;
use super::{DAY, OnHoliday, Pattern, Rule, Slot};

/// How far `next` looks. The rarest date, a given weekday on 29 February, comes within 40 years.
const HORIZON: i64 = 50 * 366 * DAY;

/// The end of 2100, the last year that an expression can name.
const LAST_NAMED_YEAR: i64 = 4_134_067_200;

impl Rule {
    /// The first slot later than `after`.
    pub fn next_after(&self, after: DateTime<Utc>) -> Option<Slot> {
        let after = after.timestamp().max(self.bounds.first.map_or(i64::MIN, |first| first - 1));
        let horizon = |part: &Self| match &part.pattern {
            Pattern::Cron(expression) if expression.years.is_some() => LAST_NAMED_YEAR,
            Pattern::Every(seconds) => after + HORIZON.max(*seconds),
            Pattern::Once(time) => time.first(&self.zone) + (FURTHEST_MOVE + 1) * DAY,
            _ => after + HORIZON,
        };
        DateTime::from_timestamp_secs(self.next(after, self.parts().iter().map(horizon).max()?)?)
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

    /// The one function behind `next`, `list`, `audit`, `run` and `work`.
    pub(super) fn next(&self, after: i64, until: i64) -> Option<i64> {
        let after = self.bounds.first.map_or(after, |first| after.max(first - 1));
        let until = self.bounds.last.map_or(until, |last| until.min(last));
        match (&self.pattern, &self.calendar) {
            (Pattern::List(parts), _) => {
                parts.iter().fold(None, |best, part| part.next(after, best.unwrap_or(until)).or(best))
            }
            (Pattern::Cron(_) | Pattern::Every(_) | Pattern::Once(_), Some(calendar))
                if self.on_holiday != OnHoliday::Skip =>
            {
                let unmoved = self.next_unmoved(after, until);
                self.next_moved(calendar, after, unmoved.unwrap_or(until)).or(unmoved)
            }
            _ => self.next_unmoved(after, until),
        }
    }

    /// The pattern's next slot that is within the limits and on an open day.
    pub(super) fn next_unmoved(&self, mut after: i64, until: i64) -> Option<i64> {
        loop {
            let slot = match &self.pattern {
                Pattern::Cron(expression) => expression.next(&self.zone, after, until)?,
                Pattern::Every(seconds) => {
                    Some((after.div_euclid(*seconds) + 1) * seconds).filter(|slot| *slot <= until)?
                }
                Pattern::Once(time) => {
                    Some(time.first(&self.zone)).filter(|slot| after < *slot && *slot <= until)?
                }
                Pattern::BusinessDay(days) => {
                    let first_local =
                        |from, until| days.first_local(self.calendar_or_weekends(), from, until);
                    days.times.next_among(first_local, &self.zone, after, until)?
                }
                Pattern::List(_) | Pattern::Reboot | Pattern::Never => return None,
            };
            let local = || slot + self.zone.offset_at(slot);
            let waits = self.limits.iter().filter_map(|limit| limit.wait(local()));
            let Some(wait) = waits.max().or_else(|| self.wait_while_closed(local)) else { return Some(slot) };
            after = self.zone.next_change(slot, slot + wait).unwrap_or(slot + wait) - 1;
        }
    }

    /// If the day of this wall-clock time is closed, the seconds until its end.
    fn wait_while_closed(&self, local: impl Fn() -> i64) -> Option<i64> {
        let calendar = self.calendar.as_ref().filter(|_| !matches!(self.pattern, Pattern::BusinessDay(_)))?;
        calendar.is_closed(local().div_euclid(DAY)).then(|| DAY - local().rem_euclid(DAY))
    }
}
