//! `businessDay(3, '09:00')`: a month's open days, by number.

use chrono::Datelike;
use serde::{Deserialize, Serialize};

use super::DAY;
use super::calendar::{Calendar, Day, date_of};
use super::expression::Expression;
use crate::text::quoted;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BusinessDays {
    /// From 1; -1 is the month's last.
    pub numbers: Vec<i8>,
    /// It gives the times of day and the months.
    pub times: Expression,
}

impl BusinessDays {
    pub fn parse_numbers(texts: &[&str]) -> Result<Vec<i8>, String> {
        let number = |text: &&str| {
            let number = text.parse::<i8>().ok().filter(|number| (1..=31).contains(&number.unsigned_abs()));
            number.ok_or_else(|| {
                format!("{} is no business day; count from 1, or from -1 for the last", quoted(text))
            })
        };
        let mut numbers = texts.iter().map(number).collect::<Result<Vec<_>, _>>()?;
        numbers.sort_by_key(|number| (*number < 0, *number));
        numbers.dedup();
        Ok(numbers)
    }

    /// As [`Expression::first_local`].
    pub fn first_local(&self, calendar: &Calendar, mut from: i64, until: i64) -> Option<i64> {
        loop {
            let time = self.times.first_local(from, until)?;
            let day = time.div_euclid(DAY);
            match self
                .in_month_of(calendar, day)
                .map(|(_, wanted)| wanted)
                .filter(|wanted| *wanted >= day)
                .min()
            {
                Some(wanted) if wanted == day => return Some(time),
                later => from = later.unwrap_or(month_of(day).end) * DAY,
            }
        }
    }

    /// Each number that this day's month has, with its day.
    pub fn in_month_of(&self, calendar: &Calendar, day: Day) -> impl Iterator<Item = (i8, Day)> {
        let open: Vec<Day> = month_of(day).filter(|day| !calendar.is_closed(*day)).collect();
        self.numbers.iter().filter_map(move |number| {
            let from = if *number < 0 { open.len() } else { 0 };
            let place = from.checked_add_signed(isize::from(*number) - isize::from(*number > 0))?;
            Some((*number, *open.get(place)?))
        })
    }
}

fn month_of(day: Day) -> std::ops::Range<Day> {
    let date = date_of(day);
    let first = day - Day::from(date.day0());
    first..first + Day::from(date.num_days_in_month())
}
