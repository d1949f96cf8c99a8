//! The pages. Each is a function from its query to its content, and `maud` escapes every value.

mod components;
mod event;
mod frame;
mod graph;
mod nodes;
mod now;
mod overview;
mod run;
mod runs;
mod sign_in;

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum::{Extension, Router};
use chrono::{DateTime, Utc};
use maud::{Markup, html};
use serde::de::DeserializeOwned;

use super::auth::Access;
use super::{HttpError, Site, SiteState, WebResult, is_page};
use crate::project::Project;
use components::text::statement;
use frame::{Section, frame};
pub use sign_in::sign_in;

/// What a page is built from.
struct Context<'a> {
    site: &'a Site,
    project: &'a Project,
    access: Access,
    now: DateTime<Utc>,
}

impl Context<'_> {
    fn may_act(&self) -> bool {
        self.access == Access::Full
    }
}

struct Page {
    title: String,
    /// Its elements with `data-live` are replaced as they change, matched by id.
    content: Markup,
    /// If not, the frame says what is wrong with the apps.
    has_verdict: bool,
}

impl Page {
    fn new(title: impl Into<String>, content: Markup) -> Self {
        Self { title: title.into(), content, has_verdict: false }
    }

    fn of_error(HttpError(status, message): &HttpError) -> Self {
        let title = match *status {
            StatusCode::SERVICE_UNAVAILABLE => "Unknown for now",
            StatusCode::NOT_FOUND => "Not found",
            _ => "This address is not valid",
        };
        let content = html! {
            div #error data-live {
                div.heading { h1 { (title) } }
                p #cause .card.empty { (statement(message)) }
            }
        };
        Self::new(title, content)
    }
}

/// Pages are all at the top and link to each other relatively, so a proxy can mount them anywhere.
pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/", page(Section::Overview, overview::page))
        .route("/event", page(Section::Overview, event::page))
        .route("/calendar", page(Section::Overview, event::calendar::page))
        .route("/day", page(Section::Overview, event::day::page))
        .route("/charts", page(Section::Overview, event::charts::page))
        .route("/backfill", page(Section::Overview, event::backfill::page))
        .route("/now", page(Section::Now, now::page))
        .route("/runs", page(Section::Runs, runs::page))
        .route("/run", page(Section::Runs, run::page))
        .route("/graph", page(Section::Graph, graph::page))
        .route("/nodes", page(Section::Nodes, nodes::page))
        .fallback(unknown_route)
}

fn page<Q: DeserializeOwned + 'static>(
    section: Section,
    build: fn(&Context, Q) -> WebResult<Page>,
) -> MethodRouter<Arc<Site>> {
    get(move |site: SiteState, Extension(access): Extension<Access>, uri: Uri| {
        show(site, access, uri.clone(), section, move |context| {
            let invalid = |rejection: axum::extract::rejection::QueryRejection| {
                HttpError::invalid(
                    rejection
                        .body_text()
                        .replace("Failed to deserialize query string", "its query has a mistake"),
                )
            };
            build(context, Query::try_from_uri(&uri).map_err(invalid)?.0)
        })
    })
}

async fn unknown_route(site: SiteState, Extension(access): Extension<Access>, uri: Uri) -> Response {
    if !is_page(uri.path()) {
        return HttpError::not_found("there is no such route").into_response();
    }
    show(site, access, uri, Section::Overview, |_| Err(HttpError::not_found("there is no such page"))).await
}

async fn show(
    State(site): SiteState,
    access: Access,
    uri: Uri,
    section: Section,
    build: impl FnOnce(&Context) -> WebResult<Page> + Send + 'static,
) -> Response {
    let framed = move |site: &Arc<Site>, project: &Project| {
        let context = Context { site, project, access, now: Utc::now() };
        let (status, page) = match build(&context) {
            Ok(page) => (StatusCode::OK, page),
            Err(error) => (error.0, Page::of_error(&error)),
        };
        let root = format!("./{}", "../".repeat(uri.path().matches('/').count().saturating_sub(1)));
        Ok((status, frame(&context, &root, section, page)))
    };
    site.respond(framed).await.into_response()
}
