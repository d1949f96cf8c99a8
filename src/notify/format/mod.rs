//! An alert as each service wants it. A job's output stays text in all of them, and its end is kept when
//! a message must be cut. docs/reference/health.md lists the limits.

pub mod custom;
pub mod discord;
pub mod google_chat;
pub mod ntfy;
pub mod slack;
pub mod teams;

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use serde_json::Value;
use ureq::http::HeaderMap;

use super::http::{self, Post};
use crate::model::alert::Alert;
use crate::output::end_of;
use crate::text::{counted, start_of};

/// The bytes that each alert's headline and output may have, from the most to the least.
const DETAIL: [(usize, usize); 8] =
    [(3000, 4000), (2000, 2500), (1500, 1600), (1000, 1200), (700, 700), (500, 300), (300, 100), (200, 0)];

/// One alert, cut to fit its message.
pub struct Part<'a> {
    pub headline: String,
    pub output: &'a str,
    pub next: Option<&'a str>,
}

impl<'a> Part<'a> {
    fn of(alert: &'a Alert, (headline, output): (usize, usize)) -> Self {
        let next = alert.next.as_deref().filter(|_| output > 0);
        Self { headline: start_of(&alert.headline(), headline), output: end_of(&alert.output, output), next }
    }

    /// Names the alerts for which there is no room.
    fn of_rest(alerts: &[Alert], bytes: usize) -> Self {
        let list = |verdict, is_healthy| {
            let named = alerts.iter().filter(|alert| alert.is_healthy() == is_healthy);
            let names: Vec<String> = named.map(|alert| alert.subject.to_string()).collect();
            (!names.is_empty()).then(|| format!(" {verdict}: {}.", names.join(", ")))
        };
        let lists: String =
            [list("Unhealthy", false), list("Recovered", true)].into_iter().flatten().collect();
        let headline = start_of(&format!("And {}.{lists}", counted(alerts.len(), "more alert")), bytes);
        Self { headline, output: "", next: Some("sched status") }
    }
}

/// The fullest message that `fits`.
fn fitted<T>(alerts: &[Alert], render: impl Fn(&[Part]) -> T, fits: impl Fn(&T) -> bool) -> T {
    let all = DETAIL.into_iter().map(|detail| (alerts.len(), detail, 0));
    let first_and_names = [16_000, 3000, 2200, 1400, 700, 0].map(|names| (1, (300, 100), names));
    let message = |(shown, detail, names): (usize, _, usize)| {
        let (shown, rest) = alerts.split_at(shown.min(alerts.len()));
        let rest = (!rest.is_empty()).then(|| Part::of_rest(rest, names.max(30)));
        render(&shown.iter().map(|alert| Part::of(alert, detail)).chain(rest).collect::<Vec<_>>())
    };
    all.chain(first_and_names).map(message).find(fits).unwrap_or_else(|| message((1, (100, 0), 0)))
}

/// For a chat that shows three backticks as a block of code. `escape` makes any text safe for it.
fn chat_text(parts: &[Part], escape: impl Fn(&str) -> String) -> String {
    let text = |Part { headline, output, next }: &Part| {
        let output = (!output.is_empty()).then(|| format!("\n```\n{}\n```", escape(output)));
        let next = next.map(|command| format!("\nNext: `{}`", escape(command)));
        escape(headline) + &output.unwrap_or_default() + &next.unwrap_or_default()
    };
    parts.iter().map(text).collect::<Vec<_>>().join("\n")
}

/// For a reader that knows no markup.
fn plain_text(parts: &[Part]) -> String {
    let text = |Part { headline, output, next }: &Part| {
        let output = (!output.is_empty()).then(|| format!("\n\n{output}"));
        let next = next.map(|command| format!("\n\nNext: {command}"));
        format!("{headline}{}{}", output.unwrap_or_default(), next.unwrap_or_default())
    };
    parts.iter().map(text).collect::<Vec<_>>().join("\n\n")
}

/// The whole of one alert, as a mail has it.
pub fn as_plain_text(alert: &Alert) -> String {
    plain_text(&[Part::of(alert, (usize::MAX, usize::MAX))])
}

/// Puts a zero-width space into whatever would mention people, make a link or end a block of code.
fn defuse(text: &str) -> String {
    const MARKUP: [&str; 13] = [
        "@everyone",
        "@here",
        "@channel",
        "@all",
        "@group",
        "<!",
        "<@",
        "<#",
        "<users/",
        "<http",
        "<at>",
        "](",
        "{{",
    ];
    static FINDER: LazyLock<Option<AhoCorasick>> =
        LazyLock::new(|| AhoCorasick::builder().ascii_case_insensitive(true).build(MARKUP).ok());
    let (mut safe, mut copied) = (String::new(), 0);
    for found in FINDER.iter().flat_map(|finder| finder.find_overlapping_iter(text)) {
        safe.extend([&text[copied..=found.start()], "\u{200b}"]);
        copied = found.start() + 1;
    }
    (safe + &text[copied..]).replace("``", "`\u{200b}`\u{200b}")
}

/// As JavaScript counts, which is never less than the count of characters.
fn length(text: &str) -> usize {
    text.encode_utf16().count()
}

fn json_post(body: &Value) -> Post {
    Post {
        content_type: http::JSON,
        headers: HeaderMap::new(),
        body: body.to_string(),
        follows_any_redirect: false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Texts of the characters that grow most when they are escaped.
    fn alerts(random: &mut fastrand::Rng) -> Vec<Alert> {
        let count = [1, 1, 2, 30, 400][random.usize(..5)];
        let mut text = |most: usize| {
            let piece =
                ["x", "&", "`", "\u{1f4a5}", "\"", "@everyone", "<!", "{", "\n", "*"][random.usize(..10)];
            piece.repeat(random.usize(..most))
        };
        let alert = |_| Alert { reasons: vec![text(4000)], output: text(4000) + "END", ..Alert::default() };
        (0..count).map(alert).collect()
    }

    #[test]
    fn every_format_keeps_its_limit_and_the_end_of_the_output() {
        for seed in 0..25 {
            let alerts = alerts(&mut fastrand::Rng::with_seed(seed));
            let text =
                |post: Post, key: &str| post.body.parse::<Value>().unwrap()[key].as_str().unwrap().to_owned();
            let (slack, discord) =
                (text(slack::render(&alerts, 4000), "text"), text(discord::render(&alerts), "content"));
            assert!(length(&slack) <= 4000 && length(&discord) <= 2000, "seed {seed}");
            let bodies = [
                (slack, 16_000),
                (discord, 8000),
                (teams::render(&alerts).body, 20_000),
                (google_chat::render(&alerts).body, 32_000),
                (ntfy::render(&alerts).body, 4095),
            ];
            for (body, limit) in bodies {
                assert!(
                    body.len() <= limit && (alerts.len() > 1 || body.contains("END")),
                    "seed {seed}: {body}"
                );
            }
        }
    }

    #[test]
    fn no_markup_survives_however_it_overlaps() {
        let safe = defuse("````` {{{ <@everyone> @HERE <users/all> [a](b)").to_lowercase();
        for markup in ["``", "{{", "<@", "@everyone", "@here", "<users/", "]("] {
            assert!(!safe.contains(markup), "{markup} in {safe}");
        }
    }
}
