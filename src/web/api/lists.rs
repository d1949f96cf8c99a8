//! The lists that the commands print as JSON.

use std::fmt;

use axum::Json;
use axum::extract::{Query, RawQuery};
use axum::http::header::{HeaderName, LINK};
use axum::response::{IntoResponse, Response};
use chrono::{DateTime, Utc};
use serde::Deserialize;

use super::{PAGE, WORDING, read_since, read_span, respond_without_outage};
use crate::model::name::EventId;
use crate::model::record::{Record, RunId};
use crate::project::{Audit, EventStatus, Project};
use crate::state::Filter;
use crate::timing::Zone;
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
    Query(stretch): Query<PageQuery>,
    RawQuery(query): RawQuery,
) -> WebResult<Response> {
    respond_without_outage(site, move |_, project| {
        let limit = stretch.limit.unwrap_or(PAGE).clamp(1, PAGE) as usize;
        let rest = project.schedule.events.get(stretch.offset..).unwrap_or_default();
        let statuses = project.statuses_of(&Vec::from_iter(rest.iter().take(limit)), Utc::now(), None)?;
        let next = (rest.len() > limit).then(|| next_page("events", query, "offset", stretch.offset + limit));
        Ok((next, Json(statuses.iter().map(EventStatus::listing).collect::<Vec<_>>())).into_response())
    })
    .await
}

/// A position in the history, as `ID-START`. The start keeps it valid after that run is pruned.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Cursor(RunId, DateTime<Utc>);

impl TryFrom<String> for Cursor {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let read = |(id, start): (&str, &str)| {
            Some(Self(id.parse().ok()?, DateTime::from_timestamp_millis(start.parse().ok()?)?))
        };
        text.split_once('-').and_then(read).ok_or("take it from the link to the next page")
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}-{}", self.0, self.1.timestamp_millis())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RunsQuery {
    pub event: Option<String>,
    pub failed: bool,
    pub before: Option<Cursor>,
    pub limit: Option<u32>,
}

impl RunsQuery {
    /// One page of runs, and where to go on from if there are more.
    pub fn page(&self, project: &Project, most: u32) -> WebResult<(Vec<Record>, Option<Cursor>)> {
        let event = self.event.as_ref().map(|typed| project.identify(typed)).transpose()?;
        self.page_of(project, event, most)
    }

    /// The same for this event, in place of the query's.
    pub fn page_of(
        &self,
        project: &Project,
        event: Option<EventId>,
        most: u32,
    ) -> WebResult<(Vec<Record>, Option<Cursor>)> {
        let (before, limit) =
            (self.before.map(|Cursor(id, start)| (id, start)), self.limit.unwrap_or(most).clamp(1, most));
        let mut records = project.history(&Filter {
            event,
            failed: self.failed,
            before,
            limit: limit + 1,
            ..Filter::default()
        })?;
        let more = records.split_off(records.len().min(limit as usize));
        let next = more.first().and(records.last()).map(|last| Cursor(last.id, last.started_at));
        Ok((records, next))
    }
}

pub async fn runs(
    site: SiteState,
    Query(selection): Query<RunsQuery>,
    RawQuery(query): RawQuery,
) -> WebResult<Response> {
    respond_without_outage(site, move |_, project| {
        let (records, next) = selection.page(project, PAGE)?;
        Ok((next.map(|id| next_page("runs", query, "before", id)), Json(records)))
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
