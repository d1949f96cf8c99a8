//! One attempt, with the other attempts and shards of its run. scripts/output.js fetches its output.

mod parts;

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use super::components::actions::{Post, dialog, dialog_button};
use super::components::badge::Badge;
use super::components::links::event_link;
use super::components::text::{prose, relative, statement, time};
use super::event::{day_link, zone_of};
use super::{Context, Page};
use crate::model::job::RunPolicy;
use crate::model::record::{Outcome, Record};
use crate::model::sharing::Route;
use crate::text::{brief, counted};
use crate::web::request::{find_attempt, run_id};
use crate::web::{HttpError, WebResult};
use parts::{Part, badge_of_broadcast, latest, other_parts, part_table, parts_of};

#[derive(Deserialize)]
pub struct RunQuery {
    id: String,
}

pub fn page(context: &Context, query: RunQuery) -> WebResult<Page> {
    let project = context.project;
    let attempt = find_attempt(project, run_id(&query.id)?)?;
    let parts = parts_of(context, &attempt)?;
    let Some(own) = parts.iter().find(|part| part.attempt.id == attempt.id) else {
        project.refuse_outage()?;
        return Err(HttpError::not_found(format_args!(
            "run {} has not started, and its supervisor is gone",
            attempt.id
        )));
    };
    let (id, label, latest) = (attempt.id, project.schedule.label(&attempt.event), latest(&parts));
    let declared = project.schedule.successor(&attempt.event);
    let is_broadcast = declared.is_some_and(|event| event.job.route() == Some(Route::Broadcast));
    let is_partial = attempt.shared && project.has_outage();
    let badge = match own.attempt.shard {
        Some(shard) => badge_of_broadcast(&latest, shard.total),
        None if is_partial && is_broadcast => Badge::UNKNOWN,
        None => own.badge(),
    };
    let open = Vec::from_iter(parts.iter().filter_map(|part| part.open.as_ref()));
    let is_stopping = !open.is_empty() && open.iter().all(|run| run.is_stopping);
    let kill_after = declared.map_or(RunPolicy::default().kill_after, |event| event.job.policy.kill_after);
    let content = html! {
        div #head data-live data-busy[!open.is_empty()] data-silence=(text_without_output(context, own)?) {
            div.heading.title {
                h1 { a href=(event_link(&attempt.event)) { (label) } " " (badge) }
                @if !open.is_empty() && context.may_act() {
                    div.actions {
                        @if open.iter().all(|run| context.site.stops.has(run.attempt.id)) {
                            button #kill .danger aria-disabled="true" { "Stopping…" }
                        } @else {
                            (dialog_button("kill", "danger", if own.attempt.shard.is_some() { "Stop all shards" } else { "Stop this run" }))
                        }
                    }
                }
            }
            @if is_stopping { p.finding.warn { "Stopping… It gets TERM, and KILL if it has not ended " (brief(kill_after)) " later." } }
            @if is_partial { p.finding.warn { "This is this host's own record. What other hosts did for this run is unknown." } }
            @if let Some(detail) = own.detail() {
                p.finding.(own.badge().tone) { @if own.record.is_none() { "It is waiting to start: " (prose(&detail)) "." } @else { (statement(&detail)) } }
            }
            (other_parts(own, &latest))
            (facts(context, own))
        }
        div #parts data-live { @if parts.len() > 1 { (part_table(context, own, &parts)) } }
        section {
            div.heading {
                h2 { "Output" }
                form #find .find role="search" {
                    input type="search" placeholder="Search the output" aria-label="Search the output";
                    output aria-live="polite" {}
                    button value="1" aria-label="Next match" { "↓" }
                    button value="-1" aria-label="Previous match" { "↑" }
                }
                p.downloads {
                    a #download href={ "api/runs/" (id) "/log?clean=true" } download={ (attempt.event.name) "-" (id) ".log" } { "Download" }
                    a href={ "api/runs/" (id) "/log" } { "Raw" }
                }
            }
            p #output-notice .notice role="status" hidden {}
            div #output .log tabindex="0" role="region" aria-label="Output" data-source={ "api/runs/" (id) "/log" } {}
        }
        div #dialogs data-live { @if context.may_act() && !open.is_empty() { (stop_dialog(own, open.len(), &brief(kill_after))) } }
    };
    Ok(Page::new(format!("{label} {}, run {id}", badge.word), content))
}

fn text_without_output(context: &Context, own: &Part) -> WebResult<&'static str> {
    Ok(match &own.record {
        _ if context.project.was_output_removed(own.attempt.id)? => {
            "Its output was removed to stay within keep_output."
        }
        Some(record) if record.outcome == Outcome::Skipped => "It did not start.",
        _ if own.open.is_some() => "No output yet.",
        // Redis may have removed it, or never have got it.
        Some(record) if record.shared => "No output is kept.",
        _ => "It printed nothing.",
    })
}

fn facts(context: &Context, own: &Part) -> Markup {
    let (attempt, record) = (&own.attempt, own.record.as_ref());
    let params = Vec::from_iter(attempt.params.iter().map(|(name, value)| format!("{name}={value}")));
    let texts = [
        (if record.is_some() { "Took" } else { "Waited" }, own.length(context)),
        ("Late by", record.and_then(Record::lateness).map(brief)),
        ("Processor time", record.and_then(Record::cpu).map(brief)),
        ("Peak memory", record.and_then(Record::peak_memory).map(|size| size.to_string())),
        ("Trigger", Some(attempt.describe_trigger())),
        ("Parameters", Some(params.join(", "))),
        ("Attempt", (attempt.number > 1).then(|| attempt.number.to_string())),
        (
            "Shard",
            attempt.shard.map(|shard| format!("{} of {}, {}", shard.index, shard.total, own.badge().word)),
        ),
        ("Host", Some(own.host().to_owned())),
        ("Process", record.and_then(|record| record.pid).map(|pid| pid.to_string())),
    ];
    let zone = zone_of(context.project.schedule.successor(&attempt.event));
    html! {
        dl.card.facts {
            @if let Some(record) = record { div { dt { "Started" } dd { (time(record.started_at)) br; span.dim { (relative(record.started_at)) } } } }
            @if let Some(slot) = attempt.slot { div { dt { "Slot" } dd { a href=(day_link(&attempt.event, &zone, slot)) { (time(slot)) } } } }
            @for (label, text) in texts { @if let Some(text) = text.filter(|text| !text.is_empty()) { div { dt { (label) } dd { (text) } } } }
            div { dt { "Run" } dd { code { (attempt.id) } } }
        }
    }
}

fn stop_dialog(own: &Part, open: usize, kill_after: &str) -> Markup {
    let what = if own.attempt.shard.is_some() { counted(open, "shard") } else { "this run".to_owned() };
    let confirm = Post {
        id: "confirm-kill",
        class: "danger",
        label: "Stop",
        route: format!("api/runs/{}/kill", own.attempt.id),
        body: Some(json!({ "whole_run": true, "wait": false })),
        busy: "Stopping…",
        done: Some("It has been told to stop."),
    };
    let text = html! { p { "Its processes get TERM, and KILL " (kill_after) " later. It is not retried." } };
    dialog("kill", &format!("Stop {what}?"), text, confirm)
}
