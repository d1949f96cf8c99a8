//! Warnings about when an event runs.

use chrono::{DateTime, Utc};

use super::Finding;
use crate::model::event::Event;
use crate::model::key::{Key, Warning};

pub fn about(event: &Event, now: DateTime<Utc>) -> Vec<Finding> {
    let rule = &event.rule;
    let key = [Key::Frequency, Key::Once].into_iter().find(|key| event.origin.has(*key)).unwrap_or(Key::Cron);
    let (is_chain, mut findings) = (key == Key::Frequency, Vec::new());
    let mut warn = |warning, message: String| findings.push((warning, key, message));
    if !rule.is_never() && !rule.is_reboot() && rule.next_after(now).is_none() && !rule.is_done(now) {
        warn(Warning::NeverDue, "this timing is never due".to_owned());
    }
    if !is_chain && rule.fills_lone_hours() {
        warn(
            Warning::EveryMinute,
            format!("this runs {}, 60 times an hour; for once, make the minute 0", rule.describe()),
        );
    }
    if !is_chain && rule.fills_lone_minutes() {
        warn(
            Warning::EveryMinute,
            format!(
                "the first field is the second, so this runs {}, 60 times a minute; for once, make it 0",
                rule.describe()
            ),
        );
    }
    if let Some(interval) = rule.uneven_step() {
        warn(
            Warning::UnevenStep,
            format!(
                "a step starts again each hour or day, so this runs {}; for a true interval use `@every {interval}`",
                rule.describe()
            ),
        );
    }
    rule.differences_from_laravel().for_each(|difference| warn(Warning::LaravelReading, difference));
    if rule.restricts_both_day_fields() {
        warn(Warning::EitherDay, "both day fields are restricted, so it runs when either matches; to require both, move the weekdays to `days`".to_owned());
    }
    if let Some((time, clocks_skip)) = rule.next_time_in_clock_change(now) {
        let (verb, effect) = if clocks_skip {
            ("skips", "right after the gap")
        } else {
            ("repeats", "on the first pass only")
        };
        let (zone, time) = (rule.zone().name(), time.format("%F %R"));
        warn(
            Warning::ClockChange,
            format!("a clock change in {zone} {verb} {time}, so it then runs {effect}"),
        );
    }
    findings
}
