//! The holidays of an iCalendar file: each whole day that one of its events covers.

use std::collections::HashMap;

use chrono::{NaiveDate, NaiveTime, Timelike};
use icalendar::parser::{Component, Property, read_calendar_simple, unfold};

use super::{Contents, check_size};
use crate::text::{counted, parse_duration, quoted};
use crate::timing::{DAY, Day, Recurrence, RepeatingHoliday, Stretch};

/// From this time of day on, a local midnight that is written in UTC begins the next date.
const NEXT_DATE_FROM: i64 = 11 * 3600;

/// The parser recurses for each level.
const DEEPEST: usize = 8;

/// In one file. Each rule of a series holds its own copy of them.
const MOST_EXCEPTIONS: usize = 10_000;

/// A line and a cause.
type Error = (u32, String);

/// The file as the parser wants it: unfolded, with CRLF, and with all its calendars in one component.
struct Unfolded {
    text: String,
    /// Where each line starts in `text`, and its number in the file.
    lines: Vec<(usize, u32)>,
}

impl Unfolded {
    fn of(file: &str) -> Result<Self, Error> {
        let is_first = |(line, _): &(&str, u32)| !line.is_empty() && !line.starts_with([' ', '\t']);
        let leading = file.len() - file.trim_start().len();
        let first_number = file[..leading].matches('\n').count() as u32 + 1;
        let mut numbers =
            file[leading..].lines().zip(first_number..).filter(is_first).map(|(_, number)| number);
        let (mut text, mut lines, mut open) = ("BEGIN:FILE\r\n".to_owned(), Vec::new(), Vec::new());
        for line in unfold(&file[leading..]).lines().map(str::trim).filter(|line| !line.is_empty()) {
            let number = numbers.next().unwrap_or(first_number);
            let (name, value) = line.split_once(':').unwrap_or_default();
            let is = |word: &str| name.eq_ignore_ascii_case(word);
            if is("BEGIN") && open.len() == DEEPEST {
                return Err((number, "an END is missing before this line".to_owned()));
            } else if is("BEGIN") {
                open.push(number);
            } else if is("END") && open.pop().is_none() {
                return Err((number, "this END has no BEGIN".to_owned()));
            }
            lines.push((text.len(), number));
            match is("BEGIN") || is("END") {
                true => text += &format!("{name}:{}\r\n", value.trim()).to_ascii_uppercase(),
                false => text += &format!("{line}\r\n"),
            }
        }
        match open.pop() {
            Some(number) => {
                Err((number, "this BEGIN has no END; the file may have been cut short".to_owned()))
            }
            None => Ok(Self { text: text + "END:FILE\r\n", lines }),
        }
    }

    /// `part` lies within the text.
    fn line_of(&self, part: &str) -> u32 {
        let offset = (part.as_ptr() as usize).saturating_sub(self.text.as_ptr() as usize);
        self.lines[..self.lines.partition_point(|(start, _)| *start <= offset)]
            .last()
            .map_or(1, |(_, line)| *line)
    }
}

pub fn read(file: &str) -> Result<Contents, Error> {
    let text = Unfolded::of(file)?;
    let roots = read_calendar_simple(&text.text)
        .map_err(|error| (text.line_of(error.input), "this line is not valid iCalendar".to_owned()))?;
    let outer = roots.iter().flat_map(|root| &root.components);
    let all = outer.flat_map(|calendar| std::iter::once(calendar).chain(&calendar.components));
    let entries: Vec<Entry> =
        all.filter(|one| one.name == "VEVENT").map(|event| Entry { event, text: &text }).collect();

    // An entry with a RECURRENCE-ID takes the place of one day of another.
    let mut replaced: HashMap<&str, Vec<Time>> = HashMap::new();
    for entry in &entries {
        if let Some(id) = entry.get("RECURRENCE-ID") {
            if id.params.iter().any(|param| param.key.as_str().eq_ignore_ascii_case("RANGE")) {
                return Err(entry.error(id, "RANGE is not supported; end the series and start a new one"));
            }
            replaced.entry(entry.value("UID")).or_default().extend(entry.times(id)?);
        }
    }
    let (mut contents, mut timed, mut observances) = (Contents::default(), Vec::new(), Vec::new());
    let mut exceptions = 0;
    for entry in entries.iter().filter(|entry| !entry.value("STATUS").eq_ignore_ascii_case("CANCELLED")) {
        let is_series =
            entry.get("RECURRENCE-ID").is_none() && (entry.get("RRULE").or(entry.get("RDATE"))).is_some();
        let replaced = is_series.then(|| replaced.get(entry.value("UID"))).flatten();
        let replaced = replaced.map_or(&[][..], Vec::as_slice);
        exceptions += entry.exceptions_kept(replaced);
        if exceptions > MOST_EXCEPTIONS {
            return Err((
                entry.line(),
                "it has more than 10,000 exceptions to its series, which is the limit".to_owned(),
            ));
        } else if !entry.add_to(&mut contents, replaced)? {
            timed.push(entry.line());
        } else if entry.value("DESCRIPTION").starts_with("Observance") {
            observances.push(entry.line());
        }
        check_size(&contents.holidays).map_err(|cause| (entry.line(), cause))?;
    }
    for (lines, remark) in [
        (timed, "covers no whole day, so it closes none"),
        (observances, "is only an observance, but closes its day; export the public holidays alone"),
    ] {
        let others =
            (lines.len() > 1).then(|| format!(" (and so for {})", counted(lines.len() - 1, "other")));
        contents.remarks.extend(
            lines.first().map(|line| (*line, format!("this entry {remark}{}", others.unwrap_or_default()))),
        );
    }
    Ok(contents)
}

/// A DATE or a DATE-TIME as it is written, whatever its zone.
#[derive(Clone, Copy)]
struct Time {
    day: Day,
    /// Since midnight.
    seconds: i64,
    is_utc: bool,
}

impl Time {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().replace(['-', ':'], "");
        let (date, time) = text.split_once('T').unwrap_or((&text, "000000"));
        let date = NaiveDate::parse_from_str(date, "%Y%m%d").ok().filter(|_| date.len() == 8)?;
        let seconds =
            NaiveTime::parse_from_str(time.trim_end_matches('Z'), "%H%M%S").ok()?.num_seconds_from_midnight();
        Some(Self { day: date.to_epoch_days().into(), seconds: seconds.into(), is_utc: time.ends_with('Z') })
    }

    /// The day that it names in a series that begins at `start`. Only one of the two may be written in UTC.
    fn day_in_series(self, start: Self) -> Day {
        match (self.is_utc, start.is_utc) {
            (true, false) => self.day + Day::from(self.seconds - start.seconds >= NEXT_DATE_FROM),
            (false, true) => self.day - Day::from(start.seconds - self.seconds >= NEXT_DATE_FROM),
            _ => self.day,
        }
    }

    /// The whole days from here on for this many seconds, if there are any.
    fn whole_days(self, length: i64) -> Option<Stretch> {
        let (offset, length) = match self.seconds {
            0 if length == 0 => (0, 1),
            // A local midnight that was written in UTC. A clock change makes a day an hour shorter.
            1.. if self.is_utc => (i64::from(self.seconds >= NEXT_DATE_FROM), (length + 3660) / DAY),
            // Some end at 23:59.
            start => (i64::from(start > 60), (start + length + 60) / DAY - i64::from(start > 60)),
        };
        (length > 0).then_some(Stretch { offset, length })
    }
}

struct Entry<'a> {
    event: &'a Component<'a>,
    text: &'a Unfolded,
}

impl<'a> Entry<'a> {
    fn all(&self, name: &'static str) -> impl Iterator<Item = &'a Property<'a>> + use<'a> {
        self.event.properties.iter().filter(move |property| property.name.as_str().eq_ignore_ascii_case(name))
    }

    fn get(&self, name: &'static str) -> Option<&'a Property<'a>> {
        self.all(name).next()
    }

    fn value(&self, name: &'static str) -> &'a str {
        self.get(name).map_or("", |property| property.val.as_str().trim())
    }

    fn line(&self) -> u32 {
        self.text.line_of(self.event.name.as_str())
    }

    fn error(&self, property: &Property, cause: &str) -> Error {
        (self.text.line_of(property.name.as_str()), cause.to_owned())
    }

    fn times(&self, property: &Property) -> Result<Vec<Time>, Error> {
        let wrong = |text| self.error(property, &format!("{} is not a date such as 20271224", quoted(text)));
        property.val.as_str().split(',').map(|text| Time::parse(text).ok_or_else(|| wrong(text))).collect()
    }

    fn days(&self, name: &'static str, start: Time) -> Result<Vec<Day>, Error> {
        let times = self.all(name).map(|property| self.times(property)).collect::<Result<Vec<_>, _>>()?;
        Ok(times.iter().flatten().map(|time| time.day_in_series(start)).collect())
    }

    fn exceptions_kept(&self, replaced: &[Time]) -> usize {
        let own: usize = self.all("EXDATE").map(|dates| dates.val.as_str().split(',').count()).sum();
        (own + replaced.len()) * self.all("RRULE").count().max(1)
    }

    /// In seconds.
    fn length(&self, start: Time) -> Result<i64, Error> {
        if let Some(property) = self.get("DTEND") {
            let end = self.times(property)?[0];
            let length = (end.day - start.day) * DAY + end.seconds - start.seconds;
            return if length < 0 {
                Err(self.error(property, "it ends before it starts"))
            } else {
                Ok(length)
            };
        }
        let Some(property) = self.get("DURATION") else { return Ok(0) };
        let length = parse_duration(&property.val.as_str().replace(['+', 'P', 'T'], "").to_ascii_lowercase());
        length
            .map(|length| length.as_secs() as i64)
            .map_err(|_| self.error(property, "expected a duration such as P1D"))
    }

    /// `false` if it covers no whole day.
    fn add_to(&self, Contents { holidays, .. }: &mut Contents, replaced: &[Time]) -> Result<bool, Error> {
        let start =
            self.get("DTSTART").ok_or_else(|| (self.line(), "this entry has no DTSTART".to_owned()))?;
        if let Some(second) = self.all("DTSTART").nth(1) {
            return Err(self.error(second, "this entry has a DTSTART already"));
        }
        let start = self.times(start)?[0];
        let Some(stretch) = start.whole_days(self.length(start)?) else { return Ok(false) };
        if let Some(rule) = self.get("EXRULE") {
            return Err(self.error(rule, "EXRULE is not supported; use EXDATE"));
        }
        let mut exceptions = self.days("EXDATE", start)?;
        exceptions.extend(replaced.iter().map(|time| time.day_in_series(start)));
        exceptions.sort_unstable();
        for day in self.days("RDATE", start)?.into_iter().chain([start.day]) {
            if exceptions.binary_search(&day).is_err() {
                holidays.add(day, stretch);
            }
        }
        for rule in self.all("RRULE").filter(|rule| !rule.val.as_str().trim().is_empty()) {
            let recurrence =
                Recurrence::parse(start.day, rule.val.as_str()).map_err(|cause| self.error(rule, &cause))?;
            if stretch.length > 366 {
                return Err(self.error(rule, "an entry that repeats may last at most a year"));
            }
            holidays.repeating.push(RepeatingHoliday { recurrence, stretch, exceptions: exceptions.clone() });
            check_size(holidays).map_err(|cause| self.error(rule, &cause))?;
        }
        Ok(true)
    }
}
