//! Plain text to an ntfy topic's URL, with the rest in headers.

use ureq::http::{HeaderName, HeaderValue};

use super::{fitted, plain_text};
use crate::model::alert::Alert;
use crate::notify::http::{self, Post};
use crate::text::counted;

/// A longer message would become an attachment.
const BYTES: usize = 4095;

pub fn render(alerts: &[Alert]) -> Post {
    let title = match alerts {
        [alert] => alert.title(),
        _ => format!("{} from sched", counted(alerts.len(), "alert")),
    };
    let (priority, tag) = if alerts.iter().all(Alert::is_healthy) {
        ("default", "white_check_mark")
    } else {
        ("high", "warning")
    };
    // Not every proxy passes other characters, and the message begins with the same words.
    let title = if title.is_ascii() { &title } else { "sched" };
    let header = |(name, value)| Some((HeaderName::from_static(name), HeaderValue::from_str(value).ok()?));
    Post {
        content_type: http::TEXT,
        headers: [("title", title), ("priority", priority), ("tags", tag)]
            .into_iter()
            .filter_map(header)
            .collect(),
        body: fitted(alerts, plain_text, |text| text.len() <= BYTES),
        follows_any_redirect: false,
    }
}
