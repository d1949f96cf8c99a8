//! One run. The page's script fetches its output, and goes on doing so while it is open.

use axum::extract::Query;
use axum::response::Response;
use chrono::Utc;
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{self, event_link, prose, relative, sentence, time};
use super::{Page, Section, show};
use crate::model::record::{Outcome, Record};
use crate::project::Project;
use crate::text::brief;
use crate::web::api::{no_run, run_id};
use crate::web::{SiteState, WebResult};

#[derive(Deserialize)]
pub struct RunQuery {
    id: String,
}

pub async fn run(site: SiteState, Query(subject): Query<RunQuery>) -> Response {
    show(site, Section::Runs, move |_, project| build(project, &subject)).await
}

fn build(project: &Project, subject: &RunQuery) -> WebResult<Page> {
    let id = run_id(&subject.id)?;
    let (open, record) = (project.open_run(id)?, project.record(id)?);
    let event = record
        .as_ref()
        .map(Record::event_id)
        .or(open.as_ref().map(|open| open.event.clone()))
        .ok_or_else(|| no_run(id))?;
    let is_open = open.is_some() || record.as_ref().is_some_and(|run| run.outcome == Outcome::Running);
    let label = project.schedule.label(&event);
    let content = html! {
        div #head data-live data-open[is_open] {
            div.heading.title {
                h1 {
                    a href=(event_link(&event)) { (label) } " "
                    @if let Some(run) = &record { (parts::outcome(run.outcome)) } @else { (parts::badge("busy", "○", "waiting to start")) }
                }
                @if is_open {
                    div.actions { button #kill .danger data-post=(format!("api/runs/{id}/kill")) { "Stop this run" } }
                }
            }
            @if let Some(run) = &record { (parts::waiting_runs(&project.open_runs()?, &event)) (facts(run)) }
        }
        section {
            div.heading { h2 { "Output" } a href=(format!("api/runs/{id}/log")) { "As plain text" } }
            @if project.was_output_removed(id)? { p.dim { "It was removed here to stay within " code { "keep_output" } "." } }
            pre #output .log tabindex="0" aria-label="Output" data-source=(format!("api/runs/{id}/log")) {}
        }
    };
    Ok(Page { title: format!("{label}, run {id}"), content })
}

fn facts(run: &Record) -> Markup {
    let so_far =
        (run.outcome == Outcome::Running).then(|| (Utc::now() - run.started_at).to_std().unwrap_or_default());
    let texts = [
        ("Took", run.duration().map(brief).or(so_far.map(|length| brief(length) + " so far"))),
        ("Processor time", run.cpu().map(brief)),
        ("Peak memory", run.peak_memory().map(|size| size.to_string())),
        ("Trigger", Some(run.trigger.to_string())),
        (
            "Parameters",
            run.params
                .iter()
                .map(|(name, value)| format!("{name}={value}"))
                .reduce(|all, next| all + ", " + &next),
        ),
        ("Attempt", (run.attempt > 1).then(|| run.attempt.to_string())),
        ("Shard", run.shard.map(|shard| format!("{} of {}", shard.index, shard.total))),
        ("Host", Some(run.host.clone()).filter(|host| !host.is_empty())),
        ("Process", run.pid.map(|pid| pid.to_string())),
    ];
    html! {
        @if let Some(detail) = run.detail() { p.finding.(parts::tone(run.outcome)) { (prose(&sentence(&detail))) "." } }
        dl.card.facts {
            div { dt { "Started" } dd { (time(run.started_at)) br; span.dim { (relative(run.started_at)) } } }
            @if let Some(slot) = run.slot { div { dt { "Slot" } dd { (time(slot)) } } }
            @for (label, text) in texts { @if let Some(text) = text { div { dt { (label) } dd { (text) } } } }
            div { dt { "Run" } dd { code { (run.id) } } }
        }
    }
}
