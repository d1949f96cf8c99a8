//! Starting, stopping and listing this server's backfills.

use axum::Json;
use axum::extract::{Path, State};
use axum::response::Response;
use chrono::Utc;
use serde::Deserialize;
use serde_json::json;

use super::action::{Action, GivenParams, resolve_params};
use super::kill::StopTask;
use super::{PAGE, REQUESTER, find_event};
use crate::model::name::EventId;
use crate::project::backfill::{Backfill, BackfillOptions};
use crate::timing::Zone;
use crate::web::backfills::Progress;
use crate::web::request::{WORDING, read_since, read_span};
use crate::web::{HttpError, SiteState, WebResult};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Fields {
    since: String,
    until: Option<String>,
    again: bool,
    keep_going: bool,
    followers: bool,
    params: GivenParams,
    dry_run: bool,
    yes: bool,
}

pub async fn start(Path(path): Path<(String, String)>, action: Action) -> WebResult<Response> {
    let answer = action.perform(move |site, project, body| {
        let event = find_event(project, &path)?;
        let Fields { since, until, again, keep_going, followers, params, dry_run, yes } = body.read()?;
        let since = read_since(&since, &Zone::host)?
            .ok_or_else(|| HttpError::invalid("give `since`, the start of the range"))?;
        let until = read_span("until", &until.unwrap_or_default(), &Zone::host)?;
        let span = BackfillOptions::span(since, until, Utc::now(), &WORDING)?;
        let (params, requested_by) = (resolve_params(&event.job, params)?, Some(REQUESTER.to_owned()));
        if !dry_run {
            project.close_lost_runs(&site.supervisor, event)?;
        }
        let backfill = Backfill::plan(
            project,
            event,
            BackfillOptions { span, again, keep_going, followers, params, requested_by },
        )?;
        if dry_run {
            let slots = backfill.slots().take(PAGE as usize);
            let slots = Vec::from_iter(
                slots.map(|(slot, seen)| json!({ "slot": slot, "result": seen.status.result() })),
            );
            return Ok(
                json!({ "total": backfill.total, "slots": slots, "notes": backfill.warnings(&WORDING) }),
            );
        }
        backfill.check_size(yes, &WORDING)?;
        Ok(site.backfills.start(site, event.id(), backfill)?.to_json())
    });
    answer.await
}

/// A slot that has started goes on, and one that waits does not. The event may have left the schedule since.
pub async fn stop(Path((app, name)): Path<(String, String)>, action: Action) -> WebResult<Response> {
    let answer = action.perform(move |site, project, _| {
        let stopped = EventId::parse(&format!("{app}/{name}")).and_then(|event| site.backfills.stop(&event));
        let progress =
            stopped.ok_or_else(|| HttpError::conflict("this server is not backfilling that event"))?;
        let current = progress.current.map(|run| project.active_run(run)).transpose()?.flatten();
        if let Some(waiting) = current.filter(|run| !run.has_started()) {
            StopTask::start(site, project, vec![waiting])?;
        }
        Ok(progress.to_json())
    });
    answer.await
}

pub async fn list(State(site): SiteState) -> WebResult<Response> {
    site.respond(|site, _| Ok(Json(Vec::from_iter(site.backfills.all().iter().map(Progress::to_json))))).await
}
