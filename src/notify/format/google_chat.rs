//! A Google Chat webhook, which refuses any key that it does not know.

use serde_json::json;
use ureq::http::Uri;

use super::{Part, chat_text, defuse, fitted, json_post};
use crate::model::alert::Alert;
use crate::notify::http::Post;

const BYTES: usize = 32_000;

pub fn render(alerts: &[Alert]) -> Post {
    let post = |parts: &[Part]| json_post(&json!({ "text": chat_text(parts, defuse) }));
    fitted(alerts, post, |post| post.body.len() <= BYTES)
}

pub fn is_webhook(url: &Uri) -> bool {
    url.host().is_some_and(|host| host.eq_ignore_ascii_case("chat.googleapis.com"))
}
