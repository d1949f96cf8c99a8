//! An event's status as JSON.

use serde::Serialize;

use super::EventStatus;
use crate::model::name::Name;
use crate::model::pause::Pause;
use crate::model::pool::Pool;
use crate::model::record::Record;
use crate::model::sharing::Route;
use crate::model::summary::Holder;

/// An event in the form that `list --json` prints.
#[derive(Serialize)]
pub struct Listing<'a> {
    app: &'a Name,
    name: &'a Name,
    description: Option<&'a str>,
    command: String,
    expression: &'a str,
    timezone: &'a str,
    next_run: Option<String>,
    done: bool,
    enabled: bool,
    paused: bool,
    pause: Option<serde_json::Value>,
    on_one_server: bool,
    route: Option<Route>,
    labels: &'a [Name],
    needs: &'a [Name],
    pool: Option<&'a Name>,
    mutex: Option<String>,
    locked: bool,
    lock_holder: Option<&'a Holder>,
    run_count: i64,
    last_run: Option<&'a Record>,
}

impl EventStatus<'_> {
    pub fn listing(&self) -> Listing<'_> {
        let job = &self.event.job;
        Listing {
            app: &job.id.app,
            name: &job.id.name,
            description: job.description.as_deref(),
            command: job.script().into_owned(),
            expression: self.event.rule.text(),
            timezone: self.event.rule.zone().name(),
            next_run: self.next_run.map(|next| next.to_rfc3339()),
            done: self.is_done,
            enabled: job.enabled,
            paused: self.pause.is_some(),
            pause: self.pause.as_ref().map(Pause::to_json),
            on_one_server: job.sharing.is_some(),
            route: job.route(),
            labels: job.labels(),
            needs: &job.policy.needs,
            pool: job.pool.as_deref().map(Pool::name),
            mutex: job.mutex().map(|mutex| mutex.to_string()),
            locked: self.holder.is_some(),
            lock_holder: self.holder.as_ref(),
            run_count: self.summary.run_count,
            last_run: self.summary.last_run.as_ref(),
        }
    }
}
