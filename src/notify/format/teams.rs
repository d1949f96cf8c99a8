//! An Adaptive Card, which both Teams workflows and its older connectors take.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Part, defuse, fitted, json_post};
use crate::model::alert::Alert;
use crate::notify::Failure;
use crate::notify::http::Post;

/// Of the 28 kB that a message may have, Teams takes some for its own envelope.
const BYTES: usize = 20_000;

pub fn render(alerts: &[Alert]) -> Post {
    fitted(alerts, |parts| json_post(&message(parts)), |post| post.body.len() <= BYTES)
}

fn message(parts: &[Part]) -> Value {
    // Unlike a TextBlock, a TextRun is not read as Markdown.
    let block = |text: &str, font| json!({ "type": "RichTextBlock", "inlines": [{ "type": "TextRun", "text": defuse(text), "fontType": font }] });
    let blocks = parts.iter().flat_map(|Part { headline, output, next }| {
        let output = (!output.is_empty()).then(|| block(output, "Monospace"));
        [
            Some(block(headline, "Default")),
            output,
            next.map(|command| block(&format!("Next: {command}"), "Default")),
        ]
    });
    let card = json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "msteams": { "width": "Full" },
        "body": blocks.flatten().collect::<Vec<_>>(),
    });
    json!({
        "type": "message",
        "attachments": [{ "contentType": "application/vnd.microsoft.card.adaptive", "content": card }],
    })
}

/// A connector answers 200, and gives the real status in its body.
pub fn failure_in(answer: &str) -> Option<Failure> {
    let status: u16 = answer.split_once("Teams endpoint returned HTTP error ")?.1.get(..3)?.parse().ok()?;
    let retry_after = (status == 429).then_some(Duration::from_secs(1));
    Some(Failure { cause: format!("Teams answered {status}"), status: Some(status), retry_after })
}
