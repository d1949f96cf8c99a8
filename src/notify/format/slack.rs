//! The default body: a `text` that Slack and its imitators show, and keys for programs.

use serde_json::{Value, json};

use super::{chat_text, defuse, fitted, json_post, length};
use crate::model::alert::{Alert, AlertKind};
use crate::notify::http::Post;

/// Slack advises no more, and splits a longer message.
pub const CHARACTERS: usize = 4000;

pub fn render(alerts: &[Alert], characters: usize) -> Post {
    json_post(&body(alerts, characters))
}

/// For several alerts, `text` and `healthy` are about all of them, and the other keys about the first.
pub fn body(alerts: &[Alert], characters: usize) -> Value {
    let mut body = alerts.first().map_or_else(|| json!({}), fields);
    body["text"] = fitted(alerts, |parts| chat_text(parts, escape), |text| length(text) <= characters).into();
    if alerts.len() > 1 {
        body["healthy"] = alerts.iter().all(Alert::is_healthy).into();
        let brief = |alert: &Alert| fields(&Alert { output: String::new(), ..alert.clone() });
        body["alerts"] = alerts.iter().map(brief).collect();
    }
    body
}

fn fields(alert: &Alert) -> Value {
    json!({
        "app": alert.subject.app,
        "event": alert.subject.name,
        "host": alert.host,
        "healthy": alert.is_healthy(),
        "reasons": alert.reasons,
        "at": alert.at,
        "last_run": alert.last_run,
        "output": defuse(&alert.output),
        "next": alert.next,
        "reminder": alert.kind == AlertKind::Reminder,
        "test": alert.kind == AlertKind::Test,
    })
}

/// Slack reads these three characters as markup.
fn escape(text: &str) -> String {
    defuse(&text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}
