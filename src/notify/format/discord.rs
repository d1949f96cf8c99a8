//! Discord's "Execute Webhook".

use serde_json::json;
use ureq::http::Uri;

use super::{chat_text, defuse, fitted, json_post, length};
use crate::model::alert::Alert;
use crate::notify::http::Post;

pub const CHARACTERS: usize = 2000;

/// No previews of the links in a job's output.
const SUPPRESS_EMBEDS: u32 = 1 << 2;

pub fn render(alerts: &[Alert]) -> Post {
    let content = fitted(alerts, |parts| chat_text(parts, defuse), |text| length(text) <= CHARACTERS);
    json_post(&json!({ "content": content, "allowed_mentions": { "parse": [] }, "flags": SUPPRESS_EMBEDS }))
}

pub fn is_webhook(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().to_ascii_lowercase();
    let host = host.trim_start_matches("ptb.").trim_start_matches("canary.");
    matches!(host, "discord.com" | "discordapp.com") && url.path().contains("/webhooks/")
}

pub fn is_for_slack(url: &Uri) -> bool {
    url.path().trim_end_matches('/').ends_with("/slack")
}

/// Without `wait`, Discord reports no error for a message that it did not save.
pub fn with_confirmation(url: Uri) -> Uri {
    let separator = match url.query() {
        _ if !is_webhook(&url) => return url,
        Some(query) if query.contains("wait=") => return url,
        Some(_) => '&',
        None => '?',
    };
    format!("{url}{separator}wait=true").parse().unwrap_or(url)
}
