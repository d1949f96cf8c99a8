//! A timing in plain English.

use super::business_day::BusinessDays;
use super::days::{Dates, Weekdays};
use super::expression::Expression;
use super::field::Bits;
use super::rule::Pattern;
use super::window::TimeOfDay;
use super::{Limit, OnHoliday, Rule, Zone};
use crate::text::{counted, listed};

const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

impl Rule {
    /// The timing and its conditions in plain English, without the zone.
    pub fn describe(&self) -> String {
        self.conditions().iter().fold(self.describe_pattern(), |text, more| format!("{text}, {more}"))
    }

    fn describe_pattern(&self) -> String {
        match &self.pattern {
            Pattern::Cron(cron) => expression(cron),
            Pattern::Every(seconds) => interval(*seconds),
            Pattern::Once(time) => {
                format!("once, at {}", instant(time.first(&self.zone), &self.zone))
            }
            Pattern::BusinessDay(days) => business_days(days),
            Pattern::List(parts) => {
                let describe = |part: &Self| {
                    let own = part.limits.iter().take(part.limits.len().saturating_sub(self.limits.len()));
                    own.fold(part.describe_pattern(), |text, limit| format!("{text} {limit}"))
                };
                parts.iter().map(describe).collect::<Vec<_>>().join(", and also ")
            }
            Pattern::Reboot => "once at each boot, and when `sched work` starts".to_owned(),
            Pattern::Never => "only when triggered".to_owned(),
        }
    }

    /// Its limits, its calendar and its bounds in plain English.
    pub fn conditions(&self) -> Vec<String> {
        let bound = |word, bound: Option<i64>| Some(format!("{word} {}", instant(bound?, &self.zone)));
        let bounds = [bound("from", self.bounds.first), bound("until", self.bounds.last)];
        let calendar = self.calendar.as_ref().map(|calendar| match (self.on_holiday, calendar.name()) {
            (_, name) if matches!(self.pattern, Pattern::BusinessDay(_)) => {
                format!("by the calendar `{name}`")
            }
            (OnHoliday::Skip, name) => format!("except on the closed days of `{name}`"),
            (OnHoliday::Previous, name) => format!("moved back from the closed days of `{name}`"),
            (OnHoliday::Next, name) => format!("moved forward from the closed days of `{name}`"),
        });
        self.limits.iter().map(Limit::to_string).chain(calendar).chain(bounds.into_iter().flatten()).collect()
    }
}

fn interval(seconds: i64) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute"), (1, "second")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds % size == 0).unwrap_or((1, "second"));
    every(seconds / size, unit)
}

/// As the zone's clocks show it, with seconds only if there are any.
fn instant(seconds: i64, zone: &Zone) -> String {
    let local = zone.local(super::from_unix(seconds));
    local.format(if seconds % 60 == 0 { "%F %R" } else { "%F %T" }).to_string()
}

fn every(count: i64, unit: &str) -> String {
    if count == 1 { format!("every {unit}") } else { format!("every {}", counted(count, unit)) }
}

fn expression(cron: &Expression) -> String {
    let fixed = fixed_times(cron);
    let is_fixed = fixed.is_some();
    let mut text = fixed.unwrap_or_else(|| repeating_times(cron));
    let days: Vec<String> =
        cron.days.dates.iter().map(dates).chain(cron.days.weekdays.iter().map(weekday_field)).collect();
    let all_months = cron.months.count() == 12;
    match &days[..] {
        [] if is_fixed => text += " every day",
        [] => {}
        [only] if cron.days.dates.is_some() && all_months => text += &format!(" on {only} of every month"),
        _ => text += &format!(" on {}", days.join(", and also on ")),
    }
    if !all_months {
        text += &format!(" in {}", months(cron.months));
    }
    if let Some(years) = &cron.years {
        text += &format!(" in {}", spans(years.iter().copied(), |year| year.to_string()));
    }
    text
}

fn business_days(BusinessDays { numbers, times }: &BusinessDays) -> String {
    let name = |number: &i8| match (*number, ordinal(number.unsigned_abs().into())) {
        (-1, _) => "last".to_owned(),
        (..0, ordinal) => format!("{ordinal} last"),
        (_, ordinal) => ordinal,
    };
    format!(
        "{} on the {} business day of {}",
        fixed_times(times).unwrap_or_else(|| repeating_times(times)),
        listed(&numbers.iter().map(name).collect::<Vec<_>>()),
        if times.months.count() == 12 { "every month".to_owned() } else { months(times.months) }
    )
}

fn months(months: Bits) -> String {
    spans(months.iter(), |month| {
        chrono::Month::try_from(month as u8).map_or("", |month| month.name()).to_owned()
    })
}

/// "at 02:30 and 14:30", if there are few enough to list.
fn fixed_times(cron: &Expression) -> Option<String> {
    let count = cron.hours.count() * cron.minutes.count() * cron.seconds.count();
    let minutes =
        cron.hours.iter().flat_map(|hour| cron.minutes.iter().map(move |minute| hour * 60 + minute));
    let times = minutes.flat_map(|minute| {
        cron.seconds.iter().map(move |second| TimeOfDay(minute * 60 + second).to_string())
    });
    (count <= 6).then(|| format!("at {}", listed(&times.collect::<Vec<_>>())))
}

fn repeating_times(cron: &Expression) -> String {
    let numbers = |bits: Bits, unit: &str| {
        format!(
            "{unit}{} {}",
            if bits.count() == 1 { "" } else { "s" },
            spans(bits.iter(), |value| value.to_string())
        )
    };
    let on_the_minute = cron.seconds == Bits(1);
    let seconds = step(cron.seconds, 60).map(|step| every(step, "second"));
    let minutes = step(cron.minutes, 60).map(|step| every(step, "minute"));
    let repeats_within_hour = minutes.is_some();
    let within_hour = match (seconds, minutes) {
        (_, Some(minutes)) if on_the_minute => minutes,
        (_, None) if on_the_minute => format!("at {}", numbers(cron.minutes, "minute")),
        (Some(seconds), _) if cron.minutes.count() == 60 => seconds,
        (seconds, minutes) => format!(
            "{} of {}",
            seconds.unwrap_or_else(|| format!("at {}", numbers(cron.seconds, "second"))),
            minutes.unwrap_or_else(|| numbers(cron.minutes, "minute"))
        ),
    };
    let on_the_hour = on_the_minute && cron.minutes == Bits(1);
    let (first, last) = (cron.hours.iter().next().unwrap_or(0), cron.hours.iter().last().unwrap_or(0));
    let unbroken = last - first + 1 == cron.hours.count();
    match step(cron.hours, 24) {
        Some(1) if repeats_within_hour => within_hour,
        Some(step) if on_the_hour => every(step, "hour"),
        Some(1) => format!("{within_hour} of every hour"),
        _ if unbroken && on_the_hour => format!("every hour from {first:02}:00 to {last:02}:00"),
        _ if unbroken => format!("{within_hour} from {first:02}:00 to {last:02}:59"),
        _ => format!("{within_hour} in {}", numbers(cron.hours, "hour")),
    }
}

/// The step, if the values start at 0 and divide the whole cycle evenly.
fn step(bits: Bits, cycle: u32) -> Option<i64> {
    let step = bits.first_from(1)?;
    (cycle.is_multiple_of(step) && bits.iter().eq((0..cycle).step_by(step as usize))).then_some(step.into())
}

/// "1 to 5, 8 and 9"
fn spans(values: impl Iterator<Item = u32>, name: impl Fn(u32) -> String) -> String {
    let values: Vec<u32> = values.collect();
    let parts = values.chunk_by(|before, after| before + 1 == *after).flat_map(|run| match run {
        [first, _, .., last] => vec![format!("{} to {}", name(*first), name(*last))],
        _ => run.iter().copied().map(&name).collect(),
    });
    listed(&parts.collect::<Vec<_>>())
}

fn weekday(day: u32) -> &'static str {
    WEEKDAYS[day as usize % 7]
}

pub fn weekdays(days: Bits) -> String {
    // From Monday, so that a weekend reads "Saturday and Sunday".
    spans((1..=7).filter(|day| days.contains(day % 7)), |day| weekday(day).to_owned())
}

fn ordinal(number: u32) -> String {
    let suffix = match (number % 10, number / 10) {
        (_, 1) | (0 | 4.., _) => "th",
        (1, _) => "st",
        (2, _) => "nd",
        (3, _) => "rd",
    };
    format!("{number}{suffix}")
}

fn dates(dates: &Dates) -> String {
    let mut parts = Vec::new();
    parts.extend((dates.plain.count() > 0).then(|| format!("the {}", spans(dates.plain.iter(), ordinal))));
    parts.extend(
        dates.nearest_weekday.iter().map(|date| format!("the weekday nearest the {}", ordinal(date))),
    );
    parts.extend(dates.last.then(|| "the last day".to_owned()));
    parts.extend(dates.last_weekday.then(|| "the last weekday".to_owned()));
    listed(&parts)
}

fn weekday_field(days: &Weekdays) -> String {
    let mut parts = Vec::new();
    parts.extend((days.plain.count() > 0).then(|| weekdays(days.plain)));
    parts.extend(
        days.numbered.iter().map(|code| format!("the month's {} {}", ordinal(code / 7 + 1), weekday(code))),
    );
    parts.extend(days.last.iter().map(|day| format!("the month's last {}", weekday(day))));
    listed(&parts)
}

#[cfg(test)]
mod tests {
    use crate::timing::{Draft, Zone};

    #[test]
    fn timings_read_as_english() {
        for (timing, english) in [
            ("* * * * *", "every minute"),
            ("*/5 9-17 * * 1-5", "every 5 minutes from 09:00 to 17:59 on Monday to Friday"),
            ("30 2 * * *", "at 02:30 every day"),
            ("* 3 * * *", "every minute from 03:00 to 03:59"),
            ("17 * * * *", "at minute 17 of every hour"),
            ("*/25 * * * *", "at minutes 0, 25 and 50 of every hour"),
            ("0 */2 * * *", "every 2 hours"),
            ("0 9 1 * 1", "at 09:00 on the 1st, and also on Monday"),
            ("0 0 L * *", "at 00:00 on the last day of every month"),
            ("0 8 * jan,jul 5#2", "at 08:00 on the month's 2nd Friday in January and July"),
            ("@every 90m", "every 90 minutes"),
            ("weekends()->everyTenSeconds()", "every 10 seconds on Saturday and Sunday"),
            ("hourly between(22:00, 3:00)", "every hour, between 22:00 and 03:00"),
        ] {
            let rule = Draft::parse(timing).unwrap().in_zone(Some(Zone::utc())).unwrap();
            assert_eq!(rule.describe(), english);
        }
    }
}
