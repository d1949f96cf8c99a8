//! iCalendar files and lists of dates.

use super::{assert_is_line_of, assert_one_line};
use crate::config::calendar;
use crate::timing::{Calendar, Holidays};

/// An error has a line. A valid calendar closes the same days with other line ends, and once it has been stored.
pub fn check(text: &str) {
    let holidays = match calendar::parse(text) {
        Ok(contents) => contents.holidays,
        Err((line, message)) => {
            assert_is_line_of(text, line as usize);
            return assert_one_line(&message);
        }
    };
    holidays.last();
    let calendar_of = |holidays: Holidays| Calendar::new("", Calendar::USUAL_WEEKEND, holidays);
    let calendar = calendar_of(holidays);
    let from_windows = calendar::parse(&text.replace("\r\n", "\n").replace(['\r', '\n'], "\r\n"));
    assert_eq!(from_windows.ok().map(|contents| calendar_of(contents.holidays)).as_ref(), Some(&calendar));
    let stored: Option<Calendar> = serde_json::to_value(&calendar).and_then(serde_json::from_value).ok();
    // The years 2027 and 2028.
    assert!(
        (20_819..21_550)
            .all(|day| Some(calendar.is_closed(day)) == stored.as_ref().map(|days| days.is_closed(day)))
    );
}
