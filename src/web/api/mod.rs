//! The JSON API, and what the pages share with it.

mod action;
mod backfill;
mod kill;
mod lists;
mod log;
mod pause;
mod trigger;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use chrono::{DateTime, Utc};

use super::{HttpError, Site, SiteState, WebResult};
use crate::model::event::Event;
use crate::model::record::{Attempt, RunId};
use crate::project::{Project, Wording};
use crate::text::rfc3339;
use crate::timing::{self, Span, ZoneSource};
pub use action::Answers;
pub use kill::Stops;
pub use lists::{Cursor, RunsQuery};

/// The most that one answer lists.
const PAGE: u32 = 1000;

/// Who has asked for a run, a pause or a stop, as the records say.
const REQUESTER: &str = "the dashboard";

pub const WORDING: Wording = Wording { option: |name| format!("`{name}`"), time: rfc3339, slot: rfc3339 };

pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/api/events", get(lists::events))
        .route("/api/events/{app}/{name}/trigger", post(trigger::trigger))
        .route("/api/events/{app}/{name}/pause", post(pause::pause))
        .route("/api/events/{app}/{name}/resume", post(pause::resume))
        .route("/api/events/{app}/{name}/backfill", post(backfill::start))
        .route("/api/events/{app}/{name}/backfill/stop", post(backfill::stop))
        .route("/api/backfills", get(backfill::list))
        .route("/api/runs", get(lists::runs))
        .route("/api/runs/{id}/log", get(log::log))
        .route("/api/runs/{id}/kill", post(kill::kill))
        .route("/api/nodes", get(lists::nodes))
        .route("/api/ps", get(lists::ps))
        .route("/api/audit", get(lists::audit))
}

/// As [`Site::respond`], but an answer that lacks what Redis holds is an error.
async fn respond_without_outage<T: IntoResponse>(
    State(site): SiteState,
    work: impl FnOnce(&Site, &Project) -> WebResult<T> + Send + 'static,
) -> WebResult<Response> {
    site.respond(|site, project| {
        let answer = work(site, project);
        project.refuse_outage()?;
        answer
    })
    .await
}

fn find_event<'a>(project: &'a Project, (app, name): &(String, String)) -> WebResult<&'a Event> {
    project.schedule.find(&format!("{app}/{name}")).map_err(HttpError::not_found)
}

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
