//! Stopping a run. That may take longer than a request lasts, so it goes on beside it.

use std::collections::HashSet;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use axum::extract::Path;
use axum::response::Response;
use serde::Deserialize;
use serde_json::json;

use super::REQUESTER;
use super::action::Action;
use crate::model::record::RunId;
use crate::model::sharing::Route;
use crate::project::{ActiveRun, Project};
use crate::sys::lock_unpoisoned;
use crate::web::request::{find_attempt, run_id};
use crate::web::{HttpError, Site, WebResult};

/// Less than a connection may last, here and by nginx's default.
const LONGEST_WAIT: Duration = Duration::from_secs(55);

/// The runs that this server is stopping.
#[derive(Default)]
pub struct Stops {
    runs: Mutex<HashSet<RunId>>,
    changed: Condvar,
}

impl Stops {
    pub fn has(&self, run: RunId) -> bool {
        lock_unpoisoned(&self.runs).contains(&run)
    }

    fn await_ends(&self, runs: &[ActiveRun]) {
        let is_under_way =
            |stopping: &mut HashSet<RunId>| runs.iter().any(|run| stopping.contains(&run.attempt.id));
        drop(self.changed.wait_timeout_while(lock_unpoisoned(&self.runs), LONGEST_WAIT, is_under_way));
    }
}

/// Takes its runs out of [`Stops`] when it is dropped, also if no thread could be had.
pub struct StopTask {
    site: Arc<Site>,
    runs: Vec<ActiveRun>,
}

impl StopTask {
    /// A run that is being stopped gets no second TERM.
    pub fn start(site: &Arc<Site>, project: &Project, mut runs: Vec<ActiveRun>) -> WebResult<()> {
        project.request_stop(&runs, REQUESTER)?;
        runs.retain(|run| lock_unpoisoned(&site.stops.runs).insert(run.attempt.id));
        let (stop, project) = (Self { site: site.clone(), runs }, project.clone());
        site.supervisor.spawn(move |supervisor| {
            supervisor.report_if_err(project.complete_stop(&stop.runs, REQUESTER));
            drop(stop);
        });
        Ok(())
    }
}

impl Drop for StopTask {
    fn drop(&mut self) {
        let mut stopping = lock_unpoisoned(&self.site.stops.runs);
        self.runs.iter().for_each(|run| _ = stopping.remove(&run.attempt.id));
        self.site.stops.changed.notify_all();
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    /// With its other shards and attempts.
    whole_run: bool,
    wait: Option<bool>,
}

pub async fn kill(Path(id): Path<String>, action: Action) -> WebResult<Response> {
    let answer = action.perform(move |site, project, body| {
        let Fields { whole_run, wait } = body.read_known(&["whole_run", "wait"])?;
        let attempt = find_attempt(project, run_id(&id)?)?;
        let open = || -> WebResult<Vec<ActiveRun>> {
            Ok(project
                .active_attempts(&attempt)?
                .into_iter()
                .filter(|run| whole_run || run.attempt.id == attempt.id)
                .collect())
        };
        let runs = open()?;
        if runs.is_empty() {
            project.refuse_outage()?;
            return Err(HttpError::conflict(format_args!("run {} has ended already", attempt.id)));
        }
        StopTask::start(site, project, runs.clone())?;
        if wait != Some(false) {
            site.stops.await_ends(&runs);
        }
        let has_ended = open()?.is_empty();
        let route = project.schedule.get(&attempt.event).and_then(|event| event.job.route());
        if runs.iter().any(|run| run.is_remote) || (whole_run && route == Some(Route::Broadcast)) {
            project.refuse_outage()?;
        }
        Ok(json!({ "id": attempt.id, "ended": has_ended }))
    });
    answer.await
}
