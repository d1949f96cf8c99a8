//! Timings in other schedulers' syntax, and what to write here in their place.

use super::expression::Expression;
use super::field::{WEEKDAY_NAMES, number};

/// For text that has been refused.
pub fn advice_on_foreign(text: &str) -> Option<String> {
    let text = text.trim();
    let inside = |name| Some(text.strip_prefix(name)?.strip_suffix(')')?.trim().trim_matches(['\'', '"']));
    if let Some(interval) = inside("rate(") {
        return rate(interval)
            .map(|ours| format!("this is EventBridge's syntax; write `cron: \"@every {ours}\"`"));
    }
    let fields: Vec<&str> = inside("cron(").unwrap_or(text).split_whitespace().collect();
    let is_hashed = |field: &&str| *field == "H" || field.starts_with("H/") || field.starts_with("H(");
    if fields.len() == 5 && fields.iter().any(is_hashed) {
        let advice =
            "`H` is Jenkins's; write a fixed value such as 0, and spread the starts with the key `jitter`";
        return Some(advice.to_owned());
    }
    let ours = event_bridge(&fields).filter(|ours| Expression::parse(ours).is_ok())?;
    Some(format!(
        "this is EventBridge's syntax, which ends in a year; write `cron: \"{ours}\"`, and `timezone: UTC` if it ran in UTC"
    ))
}

fn rate(interval: &str) -> Option<String> {
    let (count, unit) = interval.split_once(' ')?;
    let unit = ["minute", "hour", "day"].into_iter().find(|known| unit.trim().starts_with(known))?;
    Some(format!("{}{}", number(count)?, &unit[..1]))
}

/// It has six fields, of which one day field is `?`, and it counts Sunday as 1.
fn event_bridge(fields: &[&str]) -> Option<String> {
    let [minute, hour, day, month, weekday, year] = *fields else { return None };
    (day == "?" || weekday == "?").then_some(())?;
    let (mut named, mut previous) = (String::new(), ' ');
    for letter in weekday.chars() {
        match letter.to_digit(10).filter(|_| !matches!(previous, '#' | '/')) {
            Some(day) => named += WEEKDAY_NAMES.get((day as usize).checked_sub(1)?)?,
            None => named.push(letter),
        }
        previous = letter;
    }
    let five = format!("{minute} {hour} {day} {month} {named}").replace('?', "*");
    Some(if year == "*" { five } else { format!("0 {five} {year}") })
}
