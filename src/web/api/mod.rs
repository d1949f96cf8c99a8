//! The JSON API.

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

use super::{HttpError, Site, SiteState, WebResult};
use crate::model::event::Event;
use crate::project::Project;
pub use action::Answers;
pub use kill::Stops;

/// The most that one answer lists.
const PAGE: u32 = 1000;

/// Who has asked for a run, a pause or a stop, as the records say.
const REQUESTER: &str = "the dashboard";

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
