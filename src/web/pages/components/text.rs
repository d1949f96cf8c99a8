//! Times and sentences. Every time shows its zone.

use chrono::{DateTime, Timelike, Utc};
use maud::{Markup, html};

use crate::text::{self, rfc3339};
use crate::timing::Zone;

/// The page's script puts it in the viewer's zone.
pub fn time(instant: DateTime<Utc>) -> Markup {
    html! { time datetime=(rfc3339(instant)) { (instant.format("%F %T UTC")) } }
}

/// "02:30 +02:00", which stays in this zone. The offset tells the two rounds of a repeated hour apart.
pub fn clock_in(zone: &Zone, instant: DateTime<Utc>) -> Markup {
    let local = zone.local(instant);
    let clock = local.format(if local.second() == 0 { "%R" } else { "%T" });
    html! {
        time.fixed datetime=(rfc3339(instant)) {
            (clock) " " span.zone { @if zone.name() == "UTC" { "UTC" } @else { (local.offset()) } }
        }
    }
}

pub fn relative(instant: DateTime<Utc>) -> Markup {
    html! { time.relative datetime=(rfc3339(instant)) { (text::relative(instant, Utc::now())) } }
}

/// A message of ours, whose backticks mark code.
pub fn prose(message: &str) -> Markup {
    html! { @for (index, part) in message.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (with_times(part)) } } }
}

/// Messages write a time as [`rfc3339`] does.
fn with_times(text: &str) -> Markup {
    let split = |word: &'_ str| {
        let (start, rest) = word.split_at_checked("2027-03-14T02:30:00Z".len())?;
        Some((DateTime::parse_from_rfc3339(start).ok()?.to_utc(), rest.to_owned()))
    };
    html! {
        @for word in text.split_inclusive(' ') {
            @if let Some((instant, rest)) = split(word) { (time(instant)) (rest) } @else { (word) }
        }
    }
}

/// With a capital, unless it begins with an event's id.
pub fn sentence(text: &str) -> String {
    if text.split(' ').next().is_some_and(|word| word.contains('/')) {
        return text.to_owned();
    }
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// A message of ours as a whole sentence.
pub fn statement(message: &str) -> Markup {
    html! { (prose(&sentence(message))) @if !message.ends_with(['.', '?']) { "." } }
}
