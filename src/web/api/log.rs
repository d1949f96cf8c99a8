//! A run's output.

use axum::extract::{Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use serde::Deserialize;

use crate::output::clean;
use crate::state::LogReader;
use crate::web::request::{find_attempt, run_id};
use crate::web::{HttpError, SiteState, WebResult};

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
        let mut bytes = match project.record(id)? {
            Some(record) => project.read_log(&record, &mut reader)?,
            None => find_attempt(project, id).map(|_| Vec::new())?,
        };
        // Nothing new would look like silence.
        if let Some(outage) =
            project.outage.get().filter(|_| project.state.kept_log(id).is_ok_and(|log| log.is_empty()))
        {
            return Err(HttpError::unavailable(outage));
        }
        let mut next = reader.position;
        if position.clean {
            // The next answer repeats an unfinished line, since more output may overwrite it.
            let unfinished = bytes.iter().rev().take_while(|byte| **byte != b'\n').count();
            (bytes, next) = (clean(&bytes).into(), next.saturating_sub(unfinished as u64));
        }
        Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8")], [("x-log-position", next.to_string())], bytes))
    })
    .await
}
