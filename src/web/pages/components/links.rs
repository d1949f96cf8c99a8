//! The addresses of pages and actions.

use maud::{Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::model::name::EventId;
use crate::model::record::RunId;

/// Empty values are left out.
pub fn link(page: &str, pairs: &[(&str, &str)]) -> String {
    let pairs = pairs.iter().filter(|(_, value)| !value.is_empty());
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    if query.is_empty() { page.to_owned() } else { format!("{page}?{query}") }
}

/// One of an event's pages.
pub fn link_about(event: &EventId, page: &str, pairs: &[(&str, &str)]) -> String {
    link(page, &[&[("id", event.to_string().as_str())], pairs].concat())
}

pub fn event_link(event: &EventId) -> String {
    link_about(event, "event", &[])
}

pub fn run_link(id: RunId) -> String {
    format!("run?id={id}")
}

pub fn event_action(event: &EventId, action: &str) -> String {
    let [app, name] =
        [&event.app, &event.name].map(|name| utf8_percent_encode(name.as_str(), NON_ALPHANUMERIC));
    format!("api/events/{app}/{name}/{action}")
}

pub fn pager(back: Option<(&str, String)>, on: Option<(&str, String)>) -> Markup {
    html! {
        @if back.is_some() || on.is_some() {
            nav.pager aria-label="Pages" {
                @if let Some((label, target)) = back { a rel="prev" href=(target) { "← " (label) } }
                @if let Some((label, target)) = on { a rel="next" href=(target) { (label) " →" } }
            }
        }
    }
}

/// The items of one page, and the links to its neighbours. `target` gives the address for an offset.
pub fn paged<T>(items: &[T], offset: usize, size: usize, target: impl Fn(&str) -> String) -> (&[T], Markup) {
    // A list that has shrunk shows its last page.
    let offset = offset.min(items.len().saturating_sub(1) / size * size);
    let (shown, rest) = items[offset..].split_at(size.min(items.len() - offset));
    let back = (offset > 0).then(|| ("Previous", target(&offset.saturating_sub(size).to_string())));
    let on = (!rest.is_empty()).then(|| ("Next", target(&(offset + size).to_string())));
    (shown, pager(back, on))
}
