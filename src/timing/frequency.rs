//! Laravel's frequency methods. As there, each one overwrites some fields of `* * * * *`.

use super::business_day::BusinessDays;
use super::chain::{self, Call, USE_LARAVEL, joined};
use super::draft::{descriptor, looks_like_frequency};
use super::expression::Expression;
use super::field::Field::{self, Day, Hour, Minute, Month, Second, Weekday};
use super::window::{Limit, TimeOfDay, Window};
use super::zone::Zone;
use super::{Draft, Pattern};
use crate::text::{quoted, suggest};

/// What one of a method's parameters fills in, with PHP's name for it and its default if it has one.
#[derive(Clone, Copy)]
enum Parameter {
    Sets(&'static str, Field, Option<&'static str>),
    /// Adds to what the parameter before it set.
    Adds(Field, &'static str),
    /// Takes all remaining arguments.
    SetsAll(Field),
    Time(Option<&'static str>),
    /// The numbers of business days.
    Counts,
}
use Parameter::{Adds, Counts, Sets, SetsAll, Time};

type Method = (&'static str, &'static [(Field, &'static str)], &'static [Parameter]);

const BUSINESS_DAY: &str = "businessDay";

const MIDNIGHT: Parameter = Time(Some("0:00"));
const FIRST_HOUR: Parameter = Sets("first", Hour, Some("1"));
const DAY_OF_MONTH: Parameter = Sets("dayOfMonth", Day, Some("1"));
const ON_THE_HOUR: Parameter = Sets("minutes", Minute, Some("0"));

#[rustfmt::skip]
const METHODS: &[Method] = &[
    ("everySecond",         &[(Second, "*"), (Minute, "*")], &[]),
    ("everyTwoSeconds",     &[(Second, "*/2"), (Minute, "*")], &[]),
    ("everyFiveSeconds",    &[(Second, "*/5"), (Minute, "*")], &[]),
    ("everyTenSeconds",     &[(Second, "*/10"), (Minute, "*")], &[]),
    ("everyFifteenSeconds", &[(Second, "*/15"), (Minute, "*")], &[]),
    ("everyTwentySeconds",  &[(Second, "*/20"), (Minute, "*")], &[]),
    ("everyThirtySeconds",  &[(Second, "*/30"), (Minute, "*")], &[]),
    ("everyMinute",         &[(Minute, "*")], &[]),
    ("everyTwoMinutes",     &[(Minute, "*/2")], &[]),
    ("everyThreeMinutes",   &[(Minute, "*/3")], &[]),
    ("everyFourMinutes",    &[(Minute, "*/4")], &[]),
    ("everyFiveMinutes",    &[(Minute, "*/5")], &[]),
    ("everyTenMinutes",     &[(Minute, "*/10")], &[]),
    ("everyFifteenMinutes", &[(Minute, "*/15")], &[]),
    ("everyThirtyMinutes",  &[(Minute, "*/30")], &[]),
    ("hourly",              &[(Minute, "0")], &[]),
    ("hourlyAt",            &[(Hour, "*")], &[Sets("offset", Minute, None)]),
    ("everyOddHour",        &[(Hour, "1-23/2")], &[ON_THE_HOUR]),
    ("everyTwoHours",       &[(Hour, "*/2")], &[ON_THE_HOUR]),
    ("everyThreeHours",     &[(Hour, "*/3")], &[ON_THE_HOUR]),
    ("everyFourHours",      &[(Hour, "*/4")], &[ON_THE_HOUR]),
    ("everySixHours",       &[(Hour, "*/6")], &[ON_THE_HOUR]),
    ("daily",               &[(Minute, "0"), (Hour, "0")], &[]),
    ("at",                  &[], &[Time(None)]),
    ("dailyAt",             &[], &[Time(None)]),
    ("twiceDaily",          &[(Minute, "0")], &[FIRST_HOUR, Adds(Hour, "13")]),
    ("twiceDailyAt",        &[], &[FIRST_HOUR, Adds(Hour, "13"), Sets("offset", Minute, Some("0"))]),
    ("weekly",              &[(Minute, "0"), (Hour, "0"), (Weekday, "0")], &[]),
    ("weeklyOn",            &[], &[Sets("dayOfWeek", Weekday, None), MIDNIGHT]),
    ("monthly",             &[(Minute, "0"), (Hour, "0"), (Day, "1")], &[]),
    ("monthlyOn",           &[], &[DAY_OF_MONTH, MIDNIGHT]),
    ("twiceMonthly",        &[], &[Sets("first", Day, Some("1")), Adds(Day, "16"), MIDNIGHT]),
    ("lastDayOfMonth",      &[(Day, "L")], &[MIDNIGHT]),
    ("daysOfMonth",         &[(Minute, "0"), (Hour, "0")], &[SetsAll(Day)]),
    ("quarterly",           &[(Minute, "0"), (Hour, "0"), (Day, "1"), (Month, "1-12/3")], &[]),
    ("quarterlyOn",         &[(Month, "1-12/3")], &[Sets("dayOfQuarter", Day, Some("1")), MIDNIGHT]),
    ("yearly",              &[(Minute, "0"), (Hour, "0"), (Day, "1"), (Month, "1")], &[]),
    ("yearlyOn",            &[], &[Sets("month", Month, Some("1")), DAY_OF_MONTH, MIDNIGHT]),
    (BUSINESS_DAY,          &[(Day, "*"), (Weekday, "*")], &[Counts, MIDNIGHT]),
    ("days",                &[], &[SetsAll(Weekday)]),
    ("weekdays",            &[(Weekday, "1-5")], &[]),
    ("weekends",            &[(Weekday, "6,0")], &[]),
    ("sundays",             &[(Weekday, "0")], &[]),
    ("mondays",             &[(Weekday, "1")], &[]),
    ("tuesdays",            &[(Weekday, "2")], &[]),
    ("wednesdays",          &[(Weekday, "3")], &[]),
    ("thursdays",           &[(Weekday, "4")], &[]),
    ("fridays",             &[(Weekday, "5")], &[]),
    ("saturdays",           &[(Weekday, "6")], &[]),
];

/// Methods that are not rows of the table.
const OTHER_METHODS: [&str; 5] = ["cron", "between", "unlessBetween", "timezone", "never"];

/// The six fields, seconds first, and the numbers of any business days.
struct Fields([String; 6], Vec<i8>);

/// Gets each call that is not about timing.
pub type OtherCalls<'a> = &'a mut dyn FnMut(Call) -> Result<(), String>;

pub fn parse(text: &str, others: OtherCalls) -> Result<Draft, String> {
    let calls = chain::calls(text)?;
    if calls.is_empty() {
        return Err("the frequency is empty; write one such as dailyAt('13:00')".to_owned());
    }
    let mut fields = Fields(["0", "*", "*", "*", "*", "*"].map(String::from), Vec::new());
    let mut draft = Draft::new(text, Pattern::Never);
    let (mut never, mut own_calls, all_calls) = (false, Vec::new(), calls.len());
    for mut call in calls {
        let row = METHODS.iter().find(|(name, ..)| call.is(name));
        let other = OTHER_METHODS.into_iter().find(|name| row.is_none() && call.is(name));
        match (row, other) {
            (None, None) => {
                others(call)?;
                continue;
            }
            _ if call.needs_php => {
                return Err(format!(
                    "{} needs PHP here; write its value out or, {USE_LARAVEL}",
                    quoted(call.method)
                ));
            }
            (Some(method), _) => fields.apply(method, &mut call)?,
            (_, Some("never")) => never = true,
            (_, Some("cron")) => {
                fields.replace(call.require("expression")?.first().map_or("", |item| item.value.trim()))?
            }
            (_, Some("timezone")) => draft.zone = Some(Zone::named(&joined(&call.require("timezone")?))?),
            (_, Some("between")) => draft.limits.push(Limit::Between(window(&mut call)?)),
            (_, Some(_)) => draft.limits.push(Limit::UnlessBetween(window(&mut call)?)),
        }
        call.finish()?;
        own_calls.push(call.text);
    }
    // The text is shown and stored as the timing, so it keeps nothing else.
    if own_calls.is_empty() {
        draft.text = "everyMinute()".to_owned();
    } else if own_calls.len() < all_calls || !looks_like_frequency(text) {
        draft.text = own_calls.join("->");
    }
    let expression = Expression::from_fields(fields.0.each_ref().map(String::as_str))?;
    draft.pattern = match fields.1 {
        _ if never => Pattern::Never,
        numbers if numbers.is_empty() => Pattern::Cron(expression),
        _ if expression.days.dates.is_some() || expression.days.weekdays.is_some() => {
            return Err(format!(
                "`{BUSINESS_DAY}` and a later method both say which day; keep one, or write a list"
            ));
        }
        numbers => Pattern::BusinessDay(BusinessDays { numbers, times: expression }.into()),
    };
    Ok(draft)
}

/// The two times may also come as one array.
fn window(call: &mut Call) -> Result<Window, String> {
    let mut times = call.require("startTime")?;
    times.extend(call.take("endTime").into_iter().flatten());
    call.finish()?;
    match joined(&times).split(',').collect::<Vec<_>>()[..] {
        [start, end] => Window::parse(start, end),
        _ => Err(format!("{} takes two times, such as ('9:00', '17:00')", quoted(call.method))),
    }
}

impl Fields {
    fn apply(&mut self, (_, fixed, parameters): &Method, call: &mut Call) -> Result<(), String> {
        for (field, value) in *fixed {
            self.0[*field as usize] = (*value).to_owned();
        }
        for parameter in *parameters {
            let mut argument = |name, default: Option<&str>| match default {
                Some(default) => {
                    Ok(call.take(name).map_or_else(|| default.to_owned(), |items| joined(&items)))
                }
                None => call.require(name).map(|items| joined(&items)),
            };
            match *parameter {
                Sets(name, field, default) => self.0[field as usize] = argument(name, default)?,
                Adds(field, default) => {
                    self.0[field as usize] += &format!(",{}", argument("second", Some(default))?)
                }
                SetsAll(field) => self.0[field as usize] = joined(&call.require_all("days")?),
                Counts => {
                    self.1 = BusinessDays::parse_numbers(
                        &argument("number", None)?.split(',').collect::<Vec<_>>(),
                    )?
                }
                Time(default) => {
                    // Laravel ignores the seconds of a time.
                    let TimeOfDay(time) = TimeOfDay::parse(&argument("time", default)?)?;
                    self.0[Hour as usize] = (time / 3600).to_string();
                    self.0[Minute as usize] = (time / 60 % 60).to_string();
                }
            }
        }
        Ok(())
    }

    fn replace(&mut self, expression: &str) -> Result<(), String> {
        let expression = descriptor(expression).unwrap_or(expression);
        Expression::parse(expression)?;
        let given: Vec<&str> = expression.split_whitespace().collect();
        if given.len() > self.0.len() {
            return Err("an expression with a year cannot be in a chain; use the `cron` key".to_owned());
        }
        for (field, value) in self.0.iter_mut().rev().zip(given.into_iter().rev()) {
            value.clone_into(field);
        }
        Ok(())
    }
}

/// `more` are the caller's own methods.
pub fn unknown_method(written: &str, more: impl Iterator<Item = &'static str>) -> String {
    let names = METHODS.iter().map(|(name, ..)| *name).chain(OTHER_METHODS).chain(more);
    format!("unknown frequency {}{}", quoted(written), suggest(written, names))
}

/// Where Laravel takes a valid chain to mean something else.
pub(super) fn differences_from_laravel(text: &str) -> Vec<String> {
    let mut differences = Vec::new();
    for call in chain::calls(text).unwrap_or_default() {
        let takes_time = |(name, _, parameters): &Method| {
            *name != BUSINESS_DAY
                && call.is(name)
                && parameters.iter().any(|parameter| matches!(parameter, Time(_)))
        };
        if call.is("cron") {
            differences.extend(call.values().find_map(as_of_laravel_5));
        } else if METHODS.iter().any(takes_time) {
            differences.extend(call.values().find_map(as_numbers_only));
        }
    }
    differences
}

fn as_of_laravel_5(expression: &str) -> Option<String> {
    let fields: Vec<&str> = expression.split_whitespace().collect();
    let [five @ .., "*"] = &fields[..] else { return None };
    (five.len() == 5).then(|| {
        format!(
            "the first of six fields is the second here, but Laravel 5 took the last for a year; for that, write cron('{}'), \
             and for seconds use the key `cron`",
            five.join(" ")
        )
    })
}

/// Outside `between`, Laravel takes the digits that start each part of a time, so its `9pm` is 09:00.
fn as_numbers_only(text: &str) -> Option<String> {
    let ours = TimeOfDay::parse(text)
        .ok()
        .filter(|_| text.contains(|letter: char| letter.is_alphabetic() || letter == '.'))?;
    let digits = |part: &str| part.split(|letter: char| !letter.is_ascii_digit()).next()?.parse::<u32>().ok();
    let mut parts = text.trim().split(':').map(|part| digits(part).unwrap_or(0));
    let laravels = TimeOfDay(parts.next()? % 24 * 3600 + parts.next().unwrap_or(0) % 60 * 60);
    (laravels.0 / 60 != ours.0 / 60).then(|| {
        format!(
            "{} is {ours} here, but Laravel ran it at {laravels}; write the one that you mean",
            quoted(text)
        )
    })
}
