//! The lists that the commands print as JSON.

use axum::Json;
use axum::extract::{Query, RawQuery};
use axum::http::header::{HeaderName, LINK};
use axum::response::{IntoResponse, Response};
use chrono::Utc;
use serde::Deserialize;

use super::{PAGE, respond_without_outage};
use crate::project::{Audit, EventStatus};
use crate::state::Filter;
use crate::timing::Zone;
use crate::web::request::{WORDING, read_since, read_span};
use crate::web::run_list::{Cursor, RunList};
use crate::web::{SiteState, WebResult};

/// The `Link` header to the same list with one parameter moved on.
fn next_page(
    route: &str,
    query: Option<String>,
    name: &str,
    value: impl ToString,
) -> [(HeaderName, String); 1] {
    let query = query.unwrap_or_default();
    let others = form_urlencoded::parse(query.as_bytes()).filter(|(other, _)| other != name);
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(others)
        .append_pair(name, &value.to_string())
        .finish();
    [(LINK, format!("<{route}?{query}>; rel=\"next\""))]
}

#[derive(Deserialize)]
pub struct PageQuery {
    limit: Option<u32>,
    #[serde(default)]
    offset: usize,
}

pub async fn events(
    site: SiteState,
    Query(page): Query<PageQuery>,
    RawQuery(query): RawQuery,
) -> WebResult<Response> {
    respond_without_outage(site, move |_, project| {
        let limit = page.limit.unwrap_or(PAGE).clamp(1, PAGE) as usize;
        let rest = project.schedule.events.get(page.offset..).unwrap_or_default();
        let statuses = project.statuses_of(&Vec::from_iter(rest.iter().take(limit)), Utc::now(), None)?;
        let next = (rest.len() > limit).then(|| next_page("events", query, "offset", page.offset + limit));
        Ok((next, Json(statuses.iter().map(EventStatus::listing).collect::<Vec<_>>())).into_response())
    })
    .await
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RunsQuery {
    event: Option<String>,
    failed: bool,
    before: Option<Cursor>,
    limit: Option<u32>,
}

pub async fn runs(
    site: SiteState,
    Query(selection): Query<RunsQuery>,
    RawQuery(query): RawQuery,
) -> WebResult<Response> {
    respond_without_outage(site, move |_, project| {
        let RunsQuery { event, failed, before, limit } = selection;
        let event = event.map(|typed| project.identify(&typed)).transpose()?;
        let filter =
            Filter { event, failed, limit: limit.unwrap_or(PAGE).clamp(1, PAGE), ..Filter::default() };
        let RunList { runs, older } = RunList::read(project, filter, before)?;
        Ok((older.map(|cursor| next_page("runs", query, "before", cursor)), Json(runs)))
    })
    .await
}

pub async fn nodes(site: SiteState) -> WebResult<Response> {
    respond_without_outage(site, |_, project| Ok(Json(project.nodes()))).await
}

pub async fn ps(site: SiteState) -> WebResult<Response> {
    respond_without_outage(site, |_, project| {
        let (runs, now) = (project.active_runs()?, Utc::now());
        Ok(Json(Vec::from_iter(runs.iter().map(|run| run.to_json(now)))))
    })
    .await
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AuditQuery {
    event: Option<String>,
    since: String,
    until: String,
}

pub async fn audit(site: SiteState, Query(query): Query<AuditQuery>) -> WebResult<Response> {
    respond_without_outage(site, move |site, project| {
        let (since, until) =
            (read_since(&query.since, &Zone::host)?, read_span("until", &query.until, &Zone::host)?);
        let now = Utc::now();
        let span = Audit::span(since, until, now, &WORDING)?;
        let events = project.known_events(query.event.as_deref())?;
        let audits = project.audit(events, span, now, &site.flags)?;
        Ok(Json(Vec::from_iter(audits.iter().map(Audit::to_json))).into_response())
    })
    .await
}
