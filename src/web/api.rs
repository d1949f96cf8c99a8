//! The JSON API.

use std::fmt;

use axum::Json;
use axum::extract::{Path, Query, RawQuery, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, HeaderName, LINK};
use axum::response::{IntoResponse, Response};
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::json;

use super::{HttpError, Site, SiteState, WebResult};
use crate::model::event::Event;
use crate::model::pause::PauseNote;
use crate::model::record::{Record, RunId};
use crate::output::clean;
use crate::project::{EventStatus, Project};
use crate::run;
use crate::state::{Filter, LogReader};

/// The most that one answer lists.
const PAGE: u32 = 1000;

/// As [`Site::answer`], but an answer that lacks what Redis holds is an error.
async fn respond_without_outage<T: IntoResponse>(
    State(site): SiteState,
    work: impl FnOnce(&Site, &Project) -> WebResult<T> + Send + 'static,
) -> WebResult<Response> {
    site.respond(|site, project| {
        let answer = work(site, project);
        project.outage.get().map_or(answer, |outage| Err(HttpError::unavailable(outage)))
    })
    .await
}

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

pub fn find_event<'a>(project: &'a Project, typed: &str) -> WebResult<&'a Event> {
    project.schedule.find(typed).map_err(HttpError::not_found)
}

pub fn run_id(typed: &str) -> WebResult<RunId> {
    typed.parse().map_err(HttpError::not_found)
}

pub fn no_run(id: RunId) -> HttpError {
    HttpError::not_found(format_args!("no run {id} is on record; it may have been pruned"))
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
        let statuses = project.statuses_of(&rest[..limit.min(rest.len())], Utc::now(), None)?;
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
        let event = self
            .event
            .as_ref()
            .map(|typed| project.identify(typed)?.map_err(HttpError::not_found))
            .transpose()?;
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

#[derive(Deserialize)]
pub struct LogQuery {
    #[serde(default)]
    from: u64,
    /// Without terminal codes.
    #[serde(default)]
    clean: bool,
}

pub async fn log(
    State(site): SiteState,
    Path(id): Path<String>,
    Query(position): Query<LogQuery>,
) -> WebResult<Response> {
    site.respond(move |_, project| {
        let id = run_id(&id)?;
        let mut reader = LogReader::new(id);
        reader.position = position.from;
        let (is_open, record) = (project.open_run(id)?.is_some(), project.record(id)?);
        let bytes = record.as_ref().map(|record| project.read_log(record, &mut reader)).transpose()?;
        match (bytes, project.outage.get()) {
            (None, Some(outage)) => Err(HttpError::unavailable(outage)),
            (None, None) if !is_open => Err(no_run(id)),
            (bytes, _) => {
                let (mut bytes, mut next) = (bytes.unwrap_or_default(), reader.position);
                if position.clean {
                    // The next answer repeats an unfinished line, since more output may overwrite it.
                    let unfinished = bytes.iter().rev().take_while(|byte| **byte != b'\n').count();
                    (bytes, next) = (clean(&bytes).into(), next.saturating_sub(unfinished as u64));
                }
                let position = [("x-log-position", next.to_string())];
                Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8")], position, bytes))
            }
        }
    })
    .await
}

pub async fn nodes(site: SiteState) -> WebResult<Response> {
    respond_without_outage(site, |_, project| Ok(Json(project.nodes()))).await
}

pub async fn trigger(site: SiteState, Path((app, name)): Path<(String, String)>) -> WebResult<Response> {
    respond_without_outage(site, move |site, project| {
        let event = find_event(project, &format!("{app}/{name}"))?;
        let report = run::trigger(
            &site.supervisor,
            &event.job,
            &project.schedule.linked,
            run::Request::manual(&event.job),
        )
        .map_err(HttpError::unavailable)?;
        Ok(Json(json!({ "id": report.run(), "message": report.headline() })))
    })
    .await
}

pub async fn pause(site: SiteState, Path(event): Path<(String, String)>) -> WebResult<Response> {
    set_paused(site, event, true).await
}

pub async fn resume(site: SiteState, Path(event): Path<(String, String)>) -> WebResult<Response> {
    set_paused(site, event, false).await
}

async fn set_paused(site: SiteState, (app, name): (String, String), paused: bool) -> WebResult<Response> {
    respond_without_outage(site, move |_, project| {
        let job = &find_event(project, &format!("{app}/{name}"))?.job;
        let note = paused
            .then(|| PauseNote::new("the dashboard".to_owned(), None, None))
            .transpose()
            .map_err(HttpError::unavailable)?;
        project.set_pause(&job.id.app, Some(&job.id.name), note.as_ref())?;
        // A pause of the whole app outlasts this.
        Ok(Json(
            json!({ "paused": project.query(job, |backend| backend.pause_on(job, Utc::now()))?.is_some() }),
        ))
    })
    .await
}

pub async fn kill(site: SiteState, Path(id): Path<String>) -> WebResult<Response> {
    respond_without_outage(site, move |_, project| {
        let id = run_id(&id)?;
        let Some(run) = project.open_run(id)? else {
            project.record(id)?.ok_or_else(|| no_run(id))?;
            return Err(HttpError(StatusCode::CONFLICT, format!("run {id} has ended already")));
        };
        Ok(Json(json!({ "id": id, "ended": project.kill(&[run], "the dashboard")?.is_empty() })))
    })
    .await
}
