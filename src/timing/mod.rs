//! When things are due. Everything here answers one pure question: which slot comes next?

mod business_day;
mod calendar;
mod chain;
mod days;
mod describe;
mod difference;
mod draft;
mod expression;
mod field;
mod foreign;
mod frequency;
mod next;
mod on_holiday;
mod pitfalls;
mod recurrence;
mod rule;
mod series;
mod signature;
mod span;
mod window;
mod written_time;
mod zone;

use chrono::{DateTime, Utc};

pub use calendar::{Calendar, Day, Holidays, RepeatingHoliday, Stretch};
pub use chain::{Call, Item, Items, USE_LARAVEL};
pub use days::is_weekday_field;
pub use difference::{CountedSlots, SlotDifference};
pub use draft::Draft;
pub use field::{Field, WEEKDAY_NAMES};
pub use foreign::advice_on_foreign;
pub use frequency::unknown_method;
pub use on_holiday::{Occurrence, OnHoliday};
pub use recurrence::Recurrence;
use rule::Pattern;
pub use rule::{Bounds, Rule};
pub use series::Series;
pub use span::{Span, ZoneSource, parse_instant, parse_since};
pub use window::{Limit, Window, weekdays};
pub use written_time::WrittenTime;
pub use zone::{LOCALTIME, Zone};

/// An instant at which an event is due, in whole seconds.
pub type Slot = DateTime<Utc>;

/// The time at these Unix seconds, or the epoch if there is no such time.
pub fn from_unix(seconds: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_secs(seconds).unwrap_or_default()
}

/// In seconds.
pub const DAY: i64 = 86_400;

#[cfg(test)]
mod calendar_properties;
#[cfg(test)]
mod properties;
