//! Reading what a request names, for the API and the pages alike.

use chrono::{DateTime, Utc};

use super::{HttpError, WebResult};
use crate::model::record::{Attempt, RunId};
use crate::project::{Project, Wording};
use crate::text::rfc3339;
use crate::timing::{self, Span, ZoneSource};

pub const WORDING: Wording = Wording { option: |name| format!("`{name}`"), time: rfc3339, slot: rfc3339 };

pub fn run_id(typed: &str) -> WebResult<RunId> {
    typed.parse().map_err(HttpError::not_found)
}

pub fn find_attempt(project: &Project, id: RunId) -> WebResult<Attempt> {
    project.attempt(id)?.ok_or_else(|| match project.outage.get() {
        Some(outage) => HttpError::unavailable(format_args!("run {id} is unknown to this host: {outage}")),
        None => HttpError::not_found(format_args!("no run {id} is on record; it may have been pruned")),
    })
}

/// `None` for a field that was left empty.
pub fn read_field<T>(
    name: &str,
    text: &str,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> WebResult<Option<T>> {
    let parsed = (!text.trim().is_empty()).then(|| parse(text.trim())).transpose();
    parsed.map_err(|error| HttpError::invalid(format_args!("`{name}`: {error}")))
}

pub fn read_since(text: &str, zone: ZoneSource) -> WebResult<Option<DateTime<Utc>>> {
    read_field("since", text, |text| timing::parse_since(text, zone, Utc::now()))
}

pub fn read_span(name: &str, text: &str, zone: ZoneSource) -> WebResult<Option<Span>> {
    read_field(name, text, |text| Span::parse_in(text, zone))
}
