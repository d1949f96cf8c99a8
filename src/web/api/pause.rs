//! Pausing and resuming an event.

use axum::extract::Path;
use axum::response::Response;
use chrono::Utc;
use serde::Deserialize;
use serde_json::{Value, json};

use super::action::Action;
use super::{REQUESTER, find_event};
use crate::model::pause::PauseNote;
use crate::project::Project;
use crate::text::{parse_duration, rfc3339};
use crate::timing::{Span, Zone};
use crate::web::request::{read_field, read_span};
use crate::web::{HttpError, WebResult};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    #[serde(rename = "for")]
    length: Option<String>,
    until: Option<String>,
    reason: Option<String>,
}

impl Fields {
    fn note(self) -> WebResult<PauseNote> {
        let now = Utc::now();
        let after_length =
            read_field("for", &self.length.unwrap_or_default(), parse_duration)?.map(|length| now + length);
        let until = read_span("until", &self.until.unwrap_or_default(), &Zone::host)?.map(Span::end);
        if after_length.and(until).is_some() {
            return Err(HttpError::invalid("give `for` or `until`, not both"));
        }
        PauseNote::new(REQUESTER.to_owned(), now, after_length.or(until), self.reason.as_deref(), rfc3339)
            .map_err(HttpError::invalid)
    }
}

pub async fn pause(Path(path): Path<(String, String)>, action: Action) -> WebResult<Response> {
    let answer = action.perform(move |_, project, body| {
        let fields: Fields = body.read_known(&["for", "until", "reason"])?;
        set_pause(project, &path, Some(&fields.note()?))
    });
    answer.await
}

pub async fn resume(Path(path): Path<(String, String)>, action: Action) -> WebResult<Response> {
    action.perform(move |_, project, _| set_pause(project, &path, None)).await
}

fn set_pause(project: &Project, path: &(String, String), note: Option<&PauseNote>) -> WebResult<Value> {
    let job = &find_event(project, path)?.job;
    project.set_pause(&job.id.app, Some(&job.id.name), note)?;
    // A pause of the whole app outlasts this.
    let pause = project.query(job, |backend| backend.pause_on(job, Utc::now()))?;
    project.refuse_outage()?;
    Ok(json!({ "paused": pause.is_some() }))
}
