//! Laravel's frequency methods. As there, each one overwrites some fields of `* * * * *`.

use super::business_day::BusinessDays;
use super::chain::{self, Call};
use super::draft::descriptor;
use super::expression::Expression;
use super::field::Field::{self, Day, Hour, Minute, Month, Second, Weekday};
use super::window::{Limit, TimeOfDay, Window};
use super::zone::Zone;
use super::{Draft, Pattern};
use crate::text::{counted, quoted, suggest};

/// What one of a method's parameters fills in, with its default if it has one.
#[derive(Clone, Copy)]
enum Parameter {
    Sets(Field, Option<&'static str>),
    /// Adds to what the parameter before it set.
    Adds(Field, Option<&'static str>),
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
const ON_THE_HOUR: Parameter = Sets(Minute, Some("0"));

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
    ("hourlyAt",            &[(Hour, "*")], &[Sets(Minute, None)]),
    ("everyOddHour",        &[(Hour, "1-23/2")], &[ON_THE_HOUR]),
    ("everyTwoHours",       &[(Hour, "*/2")], &[ON_THE_HOUR]),
    ("everyThreeHours",     &[(Hour, "*/3")], &[ON_THE_HOUR]),
    ("everyFourHours",      &[(Hour, "*/4")], &[ON_THE_HOUR]),
    ("everySixHours",       &[(Hour, "*/6")], &[ON_THE_HOUR]),
    ("daily",               &[(Minute, "0"), (Hour, "0")], &[]),
    ("at",                  &[], &[Time(None)]),
    ("dailyAt",             &[], &[Time(None)]),
    ("twiceDaily",          &[(Minute, "0")], &[Sets(Hour, Some("1")), Adds(Hour, Some("13"))]),
    ("twiceDailyAt",        &[], &[Sets(Hour, Some("1")), Adds(Hour, Some("13")), ON_THE_HOUR]),
    ("weekly",              &[(Minute, "0"), (Hour, "0"), (Weekday, "0")], &[]),
    ("weeklyOn",            &[], &[Sets(Weekday, None), MIDNIGHT]),
    ("monthly",             &[(Minute, "0"), (Hour, "0"), (Day, "1")], &[]),
    ("monthlyOn",           &[], &[Sets(Day, Some("1")), MIDNIGHT]),
    ("twiceMonthly",        &[], &[Sets(Day, Some("1")), Adds(Day, Some("16")), MIDNIGHT]),
    ("lastDayOfMonth",      &[(Day, "L")], &[MIDNIGHT]),
    ("daysOfMonth",         &[(Minute, "0"), (Hour, "0")], &[SetsAll(Day)]),
    ("quarterly",           &[(Minute, "0"), (Hour, "0"), (Day, "1"), (Month, "1-12/3")], &[]),
    ("quarterlyOn",         &[(Month, "1-12/3")], &[Sets(Day, Some("1")), MIDNIGHT]),
    ("yearly",              &[(Minute, "0"), (Hour, "0"), (Day, "1"), (Month, "1")], &[]),
    ("yearlyOn",            &[], &[Sets(Month, Some("1")), Sets(Day, Some("1")), MIDNIGHT]),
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

/// Laravel methods that are often pasted along, and the key that does their job.
const KEYS: [(&str, &str); 8] = [
    ("withoutOverlapping", "without_overlapping"),
    ("runInBackground", "run_in_background"),
    ("onOneServer", "on_one_server"),
    ("environments", "environments"),
    ("sendOutputTo", "send_output_to"),
    ("appendOutputTo", "append_output_to"),
    ("when", "when"),
    ("skip", "skip"),
];

/// The six fields, seconds first, and the numbers of any business days.
struct Fields([String; 6], Vec<i8>);

pub fn parse(text: &str) -> Result<Draft, String> {
    let calls = chain::calls(text)?;
    if calls.is_empty() {
        return Err("the frequency is empty; write one such as dailyAt('13:00')".to_owned());
    }
    let mut fields = Fields(["0", "*", "*", "*", "*", "*"].map(String::from), Vec::new());
    let mut draft = Draft::new(text, Pattern::Never);
    let mut never = false;
    for call in &calls {
        let other = OTHER_METHODS.into_iter().find(|name| same_method(name, call.method));
        match (other, &call.arguments.concat()[..]) {
            (None, _) => fields.apply(call)?,
            (Some("never"), []) => never = true,
            (Some("cron"), [expression]) => fields.replace(expression)?,
            (Some("timezone"), [name]) => draft.zone = Some(Zone::named(name)?),
            (Some("between"), [start, end]) => draft.limits.push(Limit::Between(Window::parse(start, end)?)),
            (Some("unlessBetween"), [start, end]) => {
                draft.limits.push(Limit::UnlessBetween(Window::parse(start, end)?));
            }
            (Some(name), given) => {
                return Err(format!("`{name}` cannot take {}", counted(given.len(), "argument")));
            }
        }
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

impl Fields {
    fn apply(&mut self, call: &Call) -> Result<(), String> {
        let (name, fixed, parameters) = METHODS
            .iter()
            .find(|(name, ..)| same_method(name, call.method))
            .ok_or_else(|| unknown_method(call.method))?;
        for (field, value) in *fixed {
            self.0[*field as usize] = (*value).to_owned();
        }
        let mut arguments = call.arguments.iter().map(|values| values.join(","));
        for parameter in *parameters {
            let mut argument = |default: Option<&str>| {
                let value = arguments.next().or(default.map(String::from));
                value.ok_or_else(|| format!("`{name}` needs an argument"))
            };
            match *parameter {
                Sets(field, default) => self.0[field as usize] = argument(default)?,
                Adds(field, default) => self.0[field as usize] += &format!(",{}", argument(default)?),
                SetsAll(field) => {
                    let first = argument(None)?;
                    self.0[field as usize] = arguments.by_ref().fold(first, |all, more| all + "," + &more);
                }
                Counts => {
                    self.1 = BusinessDays::parse_numbers(&argument(None)?.split(',').collect::<Vec<_>>())?
                }
                Time(default) => {
                    // Laravel ignores the seconds of a time.
                    let TimeOfDay(time) = TimeOfDay::parse(&argument(default)?)?;
                    self.0[Hour as usize] = (time / 3600).to_string();
                    self.0[Minute as usize] = (time / 60 % 60).to_string();
                }
            }
        }
        match arguments.next() {
            Some(extra) => Err(format!("`{name}` has an argument too many: {}", quoted(&extra))),
            None => Ok(()),
        }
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

fn same_method(name: &str, written: &str) -> bool {
    let letters = written.bytes().filter(|letter| *letter != b'_');
    letters
        .map(|letter| letter.to_ascii_lowercase())
        .eq(name.bytes().map(|letter| letter.to_ascii_lowercase()))
}

fn unknown_method(written: &str) -> String {
    if let Some((_, key)) = KEYS.iter().find(|(name, _)| same_method(name, written)) {
        return format!("`{written}` is not a frequency; give the event the key `{key}` instead");
    }
    let names = METHODS.iter().map(|(name, ..)| *name).chain(OTHER_METHODS);
    format!("unknown frequency {}{}", quoted(written), suggest(written, names))
}
