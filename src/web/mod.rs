//! The dashboard, its JSON API and the metrics. The async runtime stays in here: each request's
//! work is a plain function of a [`Project`], as each command's is.

mod api;
mod assets;
mod auth;
mod backfills;
mod error;
mod listen;
mod metrics;
mod pages;
mod request;
mod run_list;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use axum::Router;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use chrono::{DateTime, Utc};

use crate::health::app::AppProblem;
use crate::model::app_alerts::Fault;
use crate::model::diagnostic::Diagnostic;
use crate::model::event::Event;
use crate::project::{Project, Status};
use crate::run::Supervisor;
use crate::scheduler::daemon::WatchedSchedule;
pub use auth::{Auth, random_secret};
use error::{HttpError, WebResult};

pub struct Site {
    watched: Arc<WatchedSchedule>,
    /// With connections of its own, so that no page holds up a run.
    project: Project,
    supervisor: Arc<Supervisor>,
    auth: Auth,
    /// Those that name the schedule and the state, for a command that is to be pasted.
    flags: Vec<String>,
    answers: api::Answers,
    stops: api::Stops,
    backfills: backfills::Backfills,
}

type SiteState = axum::extract::State<Arc<Site>>;

impl Site {
    pub fn new(
        watched: Arc<WatchedSchedule>,
        project: Project,
        supervisor: Arc<Supervisor>,
        auth: Auth,
        flags: Vec<String>,
    ) -> Self {
        let (answers, stops, backfills) = Default::default();
        Self { watched, project, supervisor, auth, flags, answers, stops, backfills }
    }

    /// Answers on a thread of its own, for as long as the process lives.
    pub fn serve(self, listener: TcpListener) -> io::Result<()> {
        listen::start(listener, routes(Arc::new(self)))
    }

    /// Does a request's work where it may block, on the schedule as it is now.
    async fn respond<T: IntoResponse>(
        self: Arc<Self>,
        work: impl FnOnce(&Arc<Self>, &Project) -> WebResult<T> + Send + 'static,
    ) -> WebResult<Response> {
        let answer = tokio::task::spawn_blocking(move || {
            let project =
                Project { schedule: self.watched.current(), outage: Arc::default(), ..self.project.clone() };
            work(&self, &project).map(IntoResponse::into_response)
        });
        answer.await.unwrap_or_else(|error| Err(HttpError::unavailable(error)))
    }

    /// The errors of an edit that `work` has not taken.
    fn refused_errors(&self) -> Vec<Diagnostic> {
        self.watched.refused().map(|refused| refused.errors.clone()).unwrap_or_default()
    }

    /// What `sched status` says of the apps and of these events. That reads the files anew, so it finds the
    /// errors of a refused edit too.
    fn status<'a>(
        &self,
        project: &Project,
        events: &[&'a Event],
        now: DateTime<Utc>,
    ) -> WebResult<Status<'a>> {
        let mut status = project.status_of(events, now)?;
        let refused = self.refused_errors().into_iter().map(|error| {
            (
                Fault::InvalidSchedule,
                format!("the schedule is invalid, so the last good one goes on: {error}"),
            )
        });
        status.problems.extend(refused.map(AppProblem::of_all));
        Ok(status)
    }
}

/// As opposed to what programs ask for.
fn is_page(path: &str) -> bool {
    !path.starts_with("/api/") && path != "/metrics"
}

fn routes(site: Arc<Site>) -> Router {
    pages::routes()
        .merge(assets::routes())
        .merge(api::routes())
        .route("/metrics", get(metrics::metrics))
        .layer(axum::middleware::from_fn_with_state(site.clone(), auth::require_auth))
        .route("/healthz", get(|| async { "ok\n" }))
        .with_state(site)
}
