//! Which days are closed: the weekend and the holidays.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use super::Recurrence;
use super::field::Bits;

/// Days since the Unix epoch.
pub type Day = i64;

pub fn date_of(day: Day) -> NaiveDate {
    i32::try_from(day).ok().and_then(NaiveDate::from_epoch_days).unwrap_or_default()
}

/// Sunday is 0.
pub(super) fn weekday_of(day: Day) -> u32 {
    // The epoch fell on a Thursday.
    (day + 4).rem_euclid(7) as u32
}

/// Repeating holidays are worked out for this many days at a time.
const BLOCK: Day = 128;

/// Closed days that follow one another, from a day or from each day of a recurrence.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stretch {
    /// How many days later the first one is.
    pub offset: Day,
    pub length: Day,
}

impl Stretch {
    pub const ONE_DAY: Self = Self { offset: 0, length: 1 };
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RepeatingHoliday {
    pub recurrence: Recurrence,
    pub stretch: Stretch,
    /// The days of the recurrence that are left out, in order.
    pub exceptions: Vec<Day>,
}

#[derive(Clone, Debug, Default)]
pub struct Holidays {
    /// The first and the last day of each.
    pub dated: Vec<(Day, Day)>,
    pub repeating: Vec<RepeatingHoliday>,
}

impl Holidays {
    pub fn add(&mut self, day: Day, Stretch { offset, length }: Stretch) {
        self.dated.push((day + offset, day + offset + length - 1));
    }

    pub fn append(&mut self, mut more: Self) {
        self.dated.append(&mut more.dated);
        self.repeating.append(&mut more.repeating);
    }

    pub fn is_empty(&self) -> bool {
        self.dated.is_empty() && self.repeating.is_empty()
    }

    /// `None` if there are none, or one repeats for ever.
    pub fn last(&self) -> Option<NaiveDate> {
        let repeating = self.repeating.iter().map(|holiday| holiday.recurrence.last());
        let ends: Option<Vec<Day>> =
            repeating.chain(self.dated.iter().map(|(_, last)| Some(*last))).collect();
        ends?.into_iter().max().map(date_of)
    }
}

/// Its stored form is part of a timing's signature, so that `audit` knows the closed days of the past.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "StoredCalendar", try_from = "StoredCalendar")]
pub struct Calendar(Arc<ClosedDays>);

#[derive(Debug)]
struct ClosedDays {
    name: String,
    weekend: Bits,
    /// The dated ones are in order, and none touches the next.
    holidays: Holidays,
    /// A bit for each day that a repeating holiday closes, by the block's number.
    blocks: Mutex<BTreeMap<Day, u128>>,
}

impl Calendar {
    /// Saturday and Sunday.
    pub const USUAL_WEEKEND: Bits = Bits(1 | 1 << 6);

    pub fn new(name: &str, weekend: Bits, mut holidays: Holidays) -> Self {
        holidays.dated.sort_unstable();
        holidays.dated.dedup_by(|(first, last), (_, earlier_last)| {
            let touches = *first <= *earlier_last + 1;
            *earlier_last = if touches { *last.max(earlier_last) } else { *earlier_last };
            touches
        });
        // An export may list them in another order each time, which must not change the signature.
        holidays.repeating.sort_by_cached_key(|holiday| serde_json::to_string(holiday).ok());
        Self(Arc::new(ClosedDays { name: name.to_owned(), weekend, holidays, blocks: Mutex::default() }))
    }

    /// What `businessDay` counts by in an event that has no calendar.
    pub(super) fn of_weekends() -> &'static Self {
        static WEEKENDS: LazyLock<Calendar> =
            LazyLock::new(|| Calendar::new("", Calendar::USUAL_WEEKEND, Holidays::default()));
        &WEEKENDS
    }

    /// Empty once it has been stored.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn is_closed(&self, day: Day) -> bool {
        let ClosedDays { weekend, holidays: Holidays { dated, repeating }, .. } = &*self.0;
        weekend.contains(weekday_of(day))
            || dated[..dated.partition_point(|(first, _)| *first <= day)]
                .last()
                .is_some_and(|(_, last)| day <= *last)
            || (!repeating.is_empty() && self.block(day.div_euclid(BLOCK)) >> day.rem_euclid(BLOCK) & 1 == 1)
    }

    fn block(&self, number: Day) -> u128 {
        let (start, end) = (number * BLOCK, number * BLOCK + BLOCK - 1);
        let work_out = || {
            let mut bits = 0;
            for RepeatingHoliday { recurrence, stretch, exceptions } in &self.0.holidays.repeating {
                let days = recurrence.days(start - stretch.offset - stretch.length + 1, end - stretch.offset);
                for first in
                    days.filter(|day| exceptions.binary_search(day).is_err()).map(|day| day + stretch.offset)
                {
                    (first.max(start)..=end.min(first + stretch.length - 1))
                        .for_each(|day| bits |= 1 << (day - start));
                }
            }
            bits
        };
        *self.0.blocks.lock().unwrap_or_else(PoisonError::into_inner).entry(number).or_insert_with(work_out)
    }
}

/// Whatever their names.
impl PartialEq for Calendar {
    fn eq(&self, other: &Self) -> bool {
        serde_json::to_string(self).ok() == serde_json::to_string(other).ok()
    }
}

#[derive(Serialize, Deserialize)]
struct StoredCalendar {
    weekend: Bits,
    /// The first and the last day of each dated holiday, each as the days since the number before it.
    dated: Vec<i32>,
    repeating: Vec<RepeatingHoliday>,
}

impl From<Calendar> for StoredCalendar {
    fn from(Calendar(days): Calendar) -> Self {
        let ends = days.holidays.dated.iter().flat_map(|(first, last)| [*first, *last]);
        let dated = ends.scan(0, |before, day| Some((day - std::mem::replace(before, day)) as i32)).collect();
        Self { weekend: days.weekend, dated, repeating: days.holidays.repeating.clone() }
    }
}

impl TryFrom<StoredCalendar> for Calendar {
    type Error = &'static str;

    fn try_from(StoredCalendar { weekend, dated, repeating }: StoredCalendar) -> Result<Self, Self::Error> {
        let is_sound = |Stretch { offset, length }| (0..=1).contains(&offset) && (1..=366).contains(&length);
        if !repeating.iter().all(|holiday| is_sound(holiday.stretch)) {
            return Err("a repeating holiday is damaged");
        }
        let mut day = 0;
        let mut next = |step: i32| {
            day += Day::from(step);
            day
        };
        let dated = dated.chunks_exact(2).map(|steps| (next(steps[0]), next(steps[1]))).collect();
        Ok(Self::new("", weekend, Holidays { dated, repeating }))
    }
}
