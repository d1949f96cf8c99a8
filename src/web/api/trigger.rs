//! Starting one run.

use axum::extract::Path;
use axum::response::Response;
use serde::Deserialize;
use serde_json::json;

use super::action::{Action, GivenParams, resolve_params};
use super::{REQUESTER, find_event};
use crate::project::SlotChoice;
use crate::run::{self, Request};
use crate::timing::Zone;
use crate::web::request::{WORDING, read_span};
use crate::web::{HttpError, WebResult};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    params: GivenParams,
    slot: Option<String>,
    again: bool,
}

pub async fn trigger(Path(path): Path<(String, String)>, action: Action) -> WebResult<Response> {
    let answer = action.perform(move |site, project, body| {
        let Fields { params, slot, again } = body.read_known(&["params", "slot", "again"])?;
        let event = find_event(project, &path)?;
        let mut request = Request::manual(&event.job);
        request.attempt.params = resolve_params(&event.job, params)?;
        request.attempt.requested_by = Some(REQUESTER.to_owned());
        if let Some(span) = read_span("slot", &slot.unwrap_or_default(), &Zone::host)? {
            project.close_lost_runs(&site.supervisor, event)?;
            request = project.for_slot(event, request, SlotChoice { span, again }, &WORDING)?;
        }
        let report = run::trigger(&site.supervisor, &event.job, &project.schedule.linked, request)
            .map_err(HttpError::unavailable)?;
        Ok(json!({ "id": report.run(), "message": report.headline() }))
    });
    answer.await
}
