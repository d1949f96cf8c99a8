//! `/metrics`, in Prometheus's text format. A name holds nothing that a label would have to escape.

use std::collections::{BTreeSet, HashMap};
use std::fmt::{Display, Write};

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use chrono::{DateTime, Utc};

use super::{Site, SiteState, WebResult};
use crate::model::app_alerts::Fault;
use crate::model::name::EventId;
use crate::model::record::{Outcome, Record};
use crate::model::slot_status::SlotResult;
use crate::project::{Audit, Project, Status};

/// Its header and its samples, which must stand together.
struct Metric {
    name: &'static str,
    text: String,
}

impl Metric {
    fn new(name: &'static str, kind: &str, help: &str) -> Self {
        Self { name, text: format!("# HELP sched_{name} {help}\n# TYPE sched_{name} {kind}\n") }
    }

    fn gauge(name: &'static str, help: &str) -> Self {
        Self::new(name, "gauge", help)
    }

    fn add(&mut self, labels: &str, value: impl Display) {
        self.add_part("", labels, value);
    }

    fn add_part(&mut self, suffix: &str, labels: &str, value: impl Display) {
        let (open, close) = if labels.is_empty() { ("", "") } else { ("{", "}") };
        self.text.extend(["sched_", self.name, suffix, open, labels, close, " "]);
        let _ = writeln!(self.text, "{value}");
    }

    fn add_known(&mut self, labels: &str, value: Option<impl Display>) {
        if let Some(value) = value {
            self.add(labels, value);
        }
    }

    fn add_time(&mut self, labels: &str, time: Option<DateTime<Utc>>) {
        self.add_known(labels, time.map(|time| seconds(time.timestamp_millis())));
    }
}

fn seconds(millis: i64) -> f64 {
    millis as f64 / 1000.0
}

pub async fn metrics(State(site): SiteState) -> WebResult<Response> {
    site.respond(|site, project| {
        Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], gather(site, project)?))
    })
    .await
}

fn gather(site: &Site, project: &Project) -> WebResult<String> {
    let now = Utc::now();
    let status = site.status(project, &Vec::from_iter(&project.schedule.events), now)?;
    let (events, gaps, pools) =
        (of_events(project, &status, now)?, of_gaps(project, now)?, of_pools(project)?);
    // Last, so that it knows of an outage which any of those has met.
    let apps = of_apps(site, project, &status);
    Ok(events.into_iter().chain(apps).chain(gaps).chain(pools).map(|metric| metric.text).collect())
}

fn of_events(project: &Project, status: &Status, now: DateTime<Utc>) -> WebResult<[Metric; 15]> {
    let mut runs = Metric::new("runs_total", "counter", "Runs that have ended, by outcome.");
    let mut durations = Metric::new("run_duration_seconds", "summary", "How long runs took.");
    let mut last_duration =
        Metric::gauge("last_run_duration_seconds", "How long the last run with a result took.");
    let mut cpu = Metric::new("run_cpu_seconds_total", "counter", "The processor time that runs have used.");
    let mut last_cpu =
        Metric::gauge("last_run_cpu_seconds", "The processor time of the last run with a result.");
    let mut last_memory =
        Metric::gauge("last_run_peak_memory_bytes", "The peak memory of the last run with a result.");
    let mut running = Metric::gauge("running", "Runs that are running now.");
    let mut last_success = Metric::gauge("last_success_timestamp_seconds", "When the last success ended.");
    let mut next_run = Metric::gauge("next_run_timestamp_seconds", "The next slot.");
    let mut healthy = Metric::gauge("healthy", "1 unless `sched status` finds fault with the event.");
    let mut paused = Metric::gauge("paused", "1 while the event is paused.");
    let mut lateness = Metric::gauge(
        "last_run_lateness_seconds",
        "From its slot to the start of the last run, if a tick began that.",
    );
    let mut waiting = Metric::gauge("waiting", "Runs that are waiting to start.");
    let mut longest_wait = Metric::gauge("longest_wait_seconds", "How long the oldest of those has waited.");
    let mut undelivered = Metric::gauge(
        "undelivered_alerts",
        "Addresses that an alert has not reached. An app's own alerts have no event.",
    );

    let mut open = HashMap::new();
    for run in project.active_runs()? {
        *open.entry((run.attempt.event.clone(), run.has_started())).or_insert(0) += 1;
    }
    let events = Vec::from_iter(&project.schedule.events);
    let totals = project.query_each(&events, |backend, event| backend.totals(event.id()))?;
    for (health, totals) in status.events.iter().zip(totals) {
        let (status, job) = (&health.status, &health.status.event.job);
        if project.is_unknown(job) {
            // Zeros would look like a counter that has fallen.
            continue;
        }
        let labels = &labels_of(&job.id);
        for outcome in Outcome::ALL.iter().filter(|outcome| **outcome != Outcome::Running) {
            let total = totals.outcomes.iter().find(|total| total.outcome == *outcome);
            runs.add(
                &format!("{labels},outcome=\"{}\"", outcome.word()),
                total.map_or(0, |total| total.runs),
            );
        }
        let timed =
            totals.outcomes.iter().filter(|total| !matches!(total.outcome, Outcome::Skipped | Outcome::Lost));
        durations.add_part("_sum", labels, seconds(timed.clone().map(|total| total.duration_ms).sum()));
        durations.add_part("_count", labels, timed.map(|total| total.runs).sum::<i64>());
        cpu.add(labels, seconds(totals.cpu_ms));
        if let Some(last) = &status.summary.last_result {
            last_duration.add_known(labels, last.duration_ms.map(seconds));
            last_cpu.add_known(labels, last.cpu_ms.map(seconds));
            last_memory.add_known(labels, last.peak_memory_bytes);
        }
        let last_run = status.summary.last_run.as_ref();
        lateness.add_known(labels, last_run.and_then(Record::lateness).map(|late| late.as_secs_f64()));
        running.add(labels, open.get(&(job.id.clone(), true)).unwrap_or(&0));
        waiting.add(labels, open.get(&(job.id.clone(), false)).unwrap_or(&0));
        let wait =
            status.summary.waiting.as_ref().map(|waiting| (now - waiting.since).num_milliseconds().max(0));
        longest_wait.add_known(labels, wait.map(seconds));
        undelivered.add_known(labels, job.alerting.as_ref().map(|_| status.undelivered_alerts().len()));
        last_success.add_time(labels, status.summary.last_success);
        next_run.add_time(labels, status.next_run.map(|next| next.to_utc()));
        healthy.add(labels, u8::from(health.problems.is_empty()));
        paused.add(labels, u8::from(status.pause.is_some()));
    }
    for (app, failures) in project.undelivered_app_alerts() {
        undelivered.add(&format!("app=\"{}\"", app.app), failures.len());
    }
    Ok([
        runs,
        durations,
        last_duration,
        cpu,
        last_cpu,
        last_memory,
        lateness,
        running,
        waiting,
        longest_wait,
        undelivered,
        last_success,
        next_run,
        healthy,
        paused,
    ])
}

fn of_apps(site: &Site, project: &Project, status: &Status) -> [Metric; 4] {
    let mut last_tick =
        Metric::gauge("last_tick_timestamp_seconds", "The app's last tick, or 0 if it has had none.");
    let mut app_healthy = Metric::gauge(
        "app_healthy",
        "1 unless `sched status` finds fault with the app's schedule, ticks, state or Redis.",
    );
    let mut errors = Metric::gauge("schedule_errors", "Errors in the schedule's files.");
    let mut redis = Metric::gauge("redis_up", "1 if Redis answered, and takes new runs.");
    for app in &project.schedule.apps {
        last_tick.add_time(&format!("app=\"{app}\""), Some(project.last_tick(app).unwrap_or_default()));
    }
    // An app whose file is broken or blank is known only from its problem.
    let named = status.problems.iter().filter_map(|problem| problem.app.as_ref());
    for app in project.schedule.apps.iter().chain(named).collect::<BTreeSet<_>>() {
        let is_fine = !status.problems.iter().any(|problem| problem.concerns(app));
        app_healthy.add(&format!("app=\"{app}\""), u8::from(is_fine));
    }
    errors.add("", project.schedule.errors.len().max(site.refused_errors().len()));
    if !project.schedule.shared_apps().is_empty() {
        let is_faulty = status.problems.iter().any(|problem| problem.fault == Fault::Redis);
        redis.add("", u8::from(!is_faulty && !project.has_outage()));
    }
    [last_tick, app_healthy, errors, redis]
}

fn labels_of(event: &EventId) -> String {
    format!("app=\"{}\",event=\"{}\"", event.app, event.name)
}

fn of_gaps(project: &Project, now: DateTime<Utc>) -> WebResult<[Metric; 2]> {
    let mut gaps =
        Metric::gauge("gap_slots", "Slots of the last 7 days whose work is still to be done, by result.");
    let mut unknown = Metric::gauge("unknown_slots", "Slots of the last 7 days whose result is unknown.");
    let events = project.known_events(None)?;
    let tallies = project.quick_tallies(&events, Audit::default_span(now).range(), now)?;
    for (event, tally) in
        project.schedule.events.iter().zip(tallies).filter(|(event, _)| !project.is_unknown(&event.job))
    {
        let labels = labels_of(event.id());
        for result in [SlotResult::Failed, SlotResult::Missed, SlotResult::Skipped] {
            let slots: u64 =
                tally.gaps().filter(|gap| gap.status.result() == result).map(|gap| gap.slots).sum();
            gaps.add(&format!("{labels},result=\"{}\"", result.word()), slots);
        }
        unknown.add(&labels, tally.count(SlotResult::Unknown));
    }
    Ok([gaps, unknown])
}

fn of_pools(project: &Project) -> WebResult<[Metric; 3]> {
    let mut places = Metric::gauge("pool_places", "How many runs the pool allows at once.");
    let mut taken = Metric::gauge("pool_taken", "Its places that are taken.");
    let mut waiting = Metric::gauge("pool_waiting", "Runs that wait for one of its places.");
    for (pool, usage) in project.pools()? {
        let labels = &format!("app=\"{}\",pool=\"{}\"", pool.id.app, pool.name());
        places.add(labels, pool.limit);
        taken.add(labels, usage.taken);
        waiting.add(labels, usage.waiting);
    }
    Ok([places, taken, waiting])
}
