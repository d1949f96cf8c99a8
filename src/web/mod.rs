//! The dashboard, its JSON API and the metrics. The async runtime stays in here: each request's
//! work is a plain function of a [`Project`], as each command's is.

mod api;
mod auth;
mod error;
mod listen;
mod metrics;
mod pages;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};

use crate::project::Project;
use crate::run::Supervisor;
use crate::scheduler::daemon::WatchedSchedule;
pub use auth::{Auth, random_secret};
use error::{HttpError, WebResult};

pub struct Site {
    pub watched: Arc<WatchedSchedule>,
    /// With connections of its own, so that no page holds up a run.
    pub project: Project,
    pub supervisor: Arc<Supervisor>,
    pub auth: Auth,
}

type SiteState = axum::extract::State<Arc<Site>>;

impl Site {
    /// Answers on a thread of its own, for as long as the process lives.
    pub fn serve(self, listener: TcpListener) -> io::Result<()> {
        listen::start(listener, routes(Arc::new(self)))
    }

    /// Does a request's work where it may block, on the schedule as it is now.
    async fn respond<T: IntoResponse>(
        self: Arc<Self>,
        work: impl FnOnce(&Self, &Project) -> WebResult<T> + Send + 'static,
    ) -> WebResult<Response> {
        let answer = tokio::task::spawn_blocking(move || {
            let project =
                Project { schedule: self.watched.current(), outage: Arc::default(), ..self.project.clone() };
            work(&self, &project).map(IntoResponse::into_response)
        });
        answer.await.unwrap_or_else(|error| Err(HttpError::unavailable(error)))
    }

    /// `status` reads the files anew, so it would find these too.
    fn refused_edits(&self) -> impl Iterator<Item = String> {
        let errors = self.watched.refused().map(|refused| refused.errors.clone());
        errors
            .into_iter()
            .flatten()
            .map(|error| format!("the schedule is invalid, so the last good one goes on: {error}"))
    }
}

/// Pages are all at the top and link to each other relatively, so a proxy can mount them anywhere.
fn routes(site: Arc<Site>) -> Router {
    let asset =
        |kind: &'static str, text: &'static str| get(move || async move { ([(CONTENT_TYPE, kind)], text) });
    Router::new()
        .route("/", get(pages::overview))
        .route("/event", get(pages::event))
        .route("/runs", get(pages::runs))
        .route("/run", get(pages::run))
        .route("/nodes", get(pages::nodes))
        .route("/style.css", asset("text/css; charset=utf-8", pages::STYLE))
        .route("/live.js", asset("text/javascript; charset=utf-8", include_str!("assets/live.js")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .route("/api/events", get(api::events))
        .route("/api/events/{app}/{name}/trigger", post(api::trigger))
        .route("/api/events/{app}/{name}/pause", post(api::pause))
        .route("/api/events/{app}/{name}/resume", post(api::resume))
        .route("/api/runs", get(api::runs))
        .route("/api/runs/{id}/log", get(api::log))
        .route("/api/runs/{id}/kill", post(api::kill))
        .route("/api/nodes", get(api::nodes))
        .route("/metrics", get(metrics::metrics))
        .fallback(|| async { HttpError::not_found("there is no such route") })
        .layer(axum::middleware::from_fn_with_state(site.clone(), auth::require_auth))
        .route("/healthz", get(|| async { "ok\n" }))
        .with_state(site)
}
