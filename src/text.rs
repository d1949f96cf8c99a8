//! Small pieces of wording that messages share.

use std::borrow::Cow;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use unicode_width::UnicodeWidthStr;

/// The candidate that `typed` most likely misspells.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = typed.chars().take(100).flat_map(char::to_lowercase).collect();
    candidates
        .into_iter()
        .map(|candidate| {
            let lower = candidate.to_lowercase();
            let edits = strsim::normalized_damerau_levenshtein(&typed, &lower);
            let contained = typed.len() > 2 && (lower.contains(&typed) || typed.contains(&lower));
            (if contained { edits + 0.4 } else { edits }, candidate)
        })
        .filter(|(score, _)| *score >= 0.45)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// "; did you mean `x`?", or nothing if no candidate is close.
pub fn suggest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, candidates).map_or_else(String::new, |name| format!("; did you mean `{name}`?"))
}

/// A user's text in backticks, on one line and short enough for a message.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(100) {
        Some((end, _)) => format!("`{}…`", one_line(&text[..end])),
        None => format!("`{}`", one_line(text)),
    }
}

/// At most this many bytes from the start of the text, and an ellipsis if there were more.
pub fn start_of(text: &str, bytes: usize) -> String {
    let start = &text[..text.floor_char_boundary(bytes)];
    if start.len() < text.len() { format!("{start}…") } else { text.to_owned() }
}

/// Replaces line breaks and other control characters, which would forge a line or drive a terminal.
pub fn one_line(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return Cow::Borrowed(text);
    }
    let parts = text.split(char::is_control).map(str::trim).filter(|part| !part.is_empty());
    Cow::Owned(parts.collect::<Vec<_>>().join(" "))
}

/// Breaks between words. The terminal breaks a word that is longer than a line.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let (mut lines, mut used) = (Vec::<String>::new(), 0);
    for word in text.split(' ') {
        match lines.last_mut().filter(|_| used + word.width() < width) {
            Some(line) => {
                line.extend([" ", word]);
                used += 1 + word.width();
            }
            None => {
                lines.push(word.to_owned());
                used = word.width();
            }
        }
    }
    lines
}

/// "1 run", "2 runs".
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(0) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// "a", "a and b", "a, b and c".
pub fn listed(items: &[String]) -> String {
    match items.split_last() {
        None => String::new(),
        Some((last, [])) => last.clone(),
        Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
    }
}

/// "a, b and 3 more", or as [`listed`] if there are no others.
pub fn listed_with_more(named: impl IntoIterator<Item = String>, others: u64) -> String {
    let more = (others > 0).then(|| format!("{others} more"));
    listed(&named.into_iter().chain(more).collect::<Vec<_>>())
}

/// The same, where the others are those after the first `most`.
pub fn listed_up_to(most: usize, items: impl ExactSizeIterator<Item = String>) -> String {
    let others = items.len().saturating_sub(most) as u64;
    listed_with_more(items.take(most), others)
}

/// A length of time to its two largest units: "12ms", "3.4s", "2m 5s".
pub fn brief(length: Duration) -> String {
    let seconds = length.as_secs();
    let pair = |large: u64, large_unit: &str, small: u64, small_unit: &str| match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit} {small}{small_unit}"),
    };
    match seconds {
        0 => format!("{}ms", length.as_millis()),
        1..10 if length.subsec_millis() >= 100 => {
            format!("{seconds}.{}s", length.subsec_millis() / 100)
        }
        1..60 => format!("{seconds}s"),
        60..3600 => pair(seconds / 60, "m", seconds % 60, "s"),
        3600..86_400 => pair(seconds / 3600, "h", seconds / 60 % 60, "m"),
        _ => pair(seconds / 86_400, "d", seconds / 3600 % 24, "h"),
    }
}

/// For what is still going on: in whole seconds, and at least one.
pub fn brief_so_far(length: Duration) -> String {
    brief(Duration::from_secs(length.as_secs().max(1)))
}

/// "in 4 minutes" or "2 hours ago".
pub fn relative(instant: DateTime<Utc>, now: DateTime<Utc>) -> String {
    const UNITS: [(u64, u64, &str); 6] = [
        (60, 1, "second"),
        (3570, 60, "minute"),
        (36 * 3600, 3600, "hour"),
        (60 * 86_400, 86_400, "day"),
        (700 * 86_400, 2_629_800, "month"),
        (u64::MAX, 31_557_600, "year"),
    ];
    let seconds = instant.timestamp() - now.timestamp();
    let distance = seconds.unsigned_abs();
    let unit = UNITS.into_iter().find(|(below, ..)| distance < *below);
    let (_, size, noun) = unit.unwrap_or(UNITS[5]);
    let amount = counted((distance + size / 2) / size, noun);
    match seconds {
        0 => "now".to_owned(),
        1.. => format!("in {amount}"),
        _ => format!("{amount} ago"),
    }
}

/// Reads `90s` or `1h30m`. The limit of a century keeps all later arithmetic in range.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const CENTURY: Duration = Duration::from_secs(36_525 * 86_400);
    let text = text.trim();
    if text != "0" && text.parse::<f64>().is_ok() {
        return Err(format!("{} has no unit; write {text}s, {text}m or {text}h", quoted(text)));
    }
    if text.contains('M') {
        return Err(format!("{} is ambiguous; write m for minutes or d for days", quoted(text)));
    }
    match humantime::parse_duration(text) {
        Ok(length) if length <= CENTURY => Ok(length),
        Ok(_) => Err(format!("{} is longer than 100 years", quoted(text))),
        Err(_) => Err(format!("{} is not a duration; write it like 90s or 1h30m", quoted(text))),
    }
}

/// To the second, as a job gets its slot: `2027-03-14T02:30:00Z`.
pub fn rfc3339(instant: DateTime<Utc>) -> String {
    instant.to_rfc3339_opts(SecondsFormat::Secs, true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relative_times_round_to_their_unit() {
        for (seconds, expected) in [
            (0, "now"),
            (1, "in 1 second"),
            (239, "in 4 minutes"),
            (3599, "in 1 hour"),
            (-7200, "2 hours ago"),
            (3 * 86_400, "in 3 days"),
            (365 * 86_400, "in 12 months"),
        ] {
            let now = DateTime::UNIX_EPOCH;
            assert_eq!(relative(now + chrono::TimeDelta::seconds(seconds), now), expected);
        }
    }

    #[test]
    fn brief_lengths_keep_two_units() {
        for (millis, expected) in [(12, "12ms"), (3450, "3.4s"), (125_000, "2m 5s"), (86_400_000, "1d")] {
            assert_eq!(brief(Duration::from_millis(millis)), expected);
        }
    }
}
