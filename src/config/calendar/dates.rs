//! Holidays as people list them: one date a line, perhaps with its name after it.

use chrono::{Datelike, NaiveDate};

use super::check_size;
use crate::text::quoted;
use crate::timing::{Day, Holidays, Recurrence, RepeatingHoliday, Stretch};

const ADVICE: &str = "write 2027-12-24, 12-31 for each year, or 2027-12-24..2027-12-31";

/// An error has its line.
pub fn read(text: &str) -> Result<Holidays, (u32, String)> {
    let mut holidays = Holidays::default();
    for (line, number) in text.lines().zip(1..) {
        let line = line.split('#').next().unwrap_or_default().trim_matches(is_separator);
        let line = line.strip_prefix("- ").unwrap_or(line);
        let is_passed_over = line.is_empty() || holidays.is_empty() && is_heading(line);
        if !is_passed_over {
            add(line, &mut holidays).map_err(|cause| (number, cause))?;
        }
    }
    Ok(holidays)
}

fn is_separator(letter: char) -> bool {
    letter.is_whitespace() || ",;|\"'".contains(letter)
}

fn looks_like_date(word: &str) -> bool {
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let parts: Vec<&str> = word.split(['-', '/', '.', '–']).filter(|part| !part.is_empty()).collect();
    parts.iter().all(|part| is_number(part)) && (parts.len() > 2 || word.len() == 8 && parts.len() == 1)
}

/// A title or the names of columns: words, and no number but a year.
fn is_heading(line: &str) -> bool {
    let mut numbers = line.split(|letter: char| !letter.is_ascii_digit());
    line.contains(char::is_alphabetic) && numbers.all(|digits| matches!(digits.len(), 0 | 4))
}

/// A date, a range or a day of each year. Whatever follows it is its name.
pub fn add(text: &str, holidays: &mut Holidays) -> Result<(), String> {
    let text = text.split("..").map(str::trim).collect::<Vec<_>>().join("..");
    let mut words = text.split(is_separator).filter(|word| !word.is_empty());
    let word = words.next().unwrap_or_default().trim_end_matches("T00:00:00").trim_end_matches(':');
    // The file may be any file at all, so only what is like a date is repeated in a message.
    if word.len() > 22 || !word.chars().all(|letter| letter.is_ascii_digit() || "-/.".contains(letter)) {
        return Err(format!("expected a date first; {ADVICE}"));
    }
    let days = word.split("..").map(date).collect::<Result<Vec<_>, _>>()?;
    let is_other_day = |word: &str| {
        (looks_like_date(word) || date(word).is_ok()) && date(word).ok() != days.first().copied()
    };
    if words.any(is_other_day) {
        return Err(
            "it has two dates; give each a line, or write a range as 2027-12-24..2027-12-31".to_owned()
        );
    }
    match days[..] {
        [Written::Dated(day)] => holidays.add(day, Stretch::ONE_DAY),
        [Written::Dated(first), Written::Dated(last)] if first <= last => holidays.dated.push((first, last)),
        [Written::Yearly(date)] => add_yearly(date, date, holidays)?,
        [Written::Yearly(first), Written::Yearly(last)] => add_yearly(first, last, holidays)?,
        _ => return Err(format!("{} is not a range from one date to a later one", quoted(word))),
    }
    check_size(holidays)
}

#[derive(Clone, Copy, PartialEq)]
enum Written {
    Dated(Day),
    /// In a leap year.
    Yearly(NaiveDate),
}

/// By date and not by length, which a leap day would change. It may wrap past the end of the year.
fn add_yearly(first: NaiveDate, last: NaiveDate, holidays: &mut Holidays) -> Result<(), String> {
    let is_within = |date: &NaiveDate| match first <= last {
        true => first <= *date && *date <= last,
        false => first <= *date || *date <= last,
    };
    let year = first.with_ordinal(1).unwrap_or(first).iter_days().take(366);
    for month in
        year.filter(is_within).collect::<Vec<_>>().chunk_by(|date, next| date.month() == next.month())
    {
        let days: Vec<String> = month.iter().map(|date| date.day().to_string()).collect();
        let rule = format!("FREQ=YEARLY;BYMONTH={};BYMONTHDAY={}", month[0].month(), days.join(","));
        let recurrence = Recurrence::parse(0, &rule)?;
        holidays.repeating.push(RepeatingHoliday {
            recurrence,
            stretch: Stretch::ONE_DAY,
            exceptions: Vec::new(),
        });
    }
    Ok(())
}

fn date(text: &str) -> Result<Written, String> {
    let lengths: Vec<usize> = text.split(['-', '/', '.']).map(str::len).collect();
    let read = |text: &str, format| NaiveDate::parse_from_str(text, format).ok();
    let date = match lengths[..] {
        [4, _, _] => read(&text.replace(['/', '.'], "-"), "%F"),
        [8] => read(text, "%Y%m%d"),
        [_, _, 4] if text.contains('.') => read(text, "%d.%m.%Y"),
        [_, _, _] => {
            return Err(format!("{} is ambiguous; write the year first, as in 2027-12-24", quoted(text)));
        }
        [1 | 2, 1 | 2] => {
            let date = read(&format!("1964-{text}"), "%F").map(Written::Yearly);
            return date.ok_or_else(|| format!("{} is not a month and a day; {ADVICE}", quoted(text)));
        }
        _ => return Err(format!("expected a date first; {ADVICE}")),
    };
    let day = date.map(|date| Written::Dated(date.to_epoch_days().into()));
    day.ok_or_else(|| format!("{} is not a date; {ADVICE}", quoted(text)))
}
