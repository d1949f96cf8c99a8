//! A backfill: choosing its range, a preview of its slots, and its progress.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use super::day::day_link;
use super::{Subject, Tab, range_fields, with_head};
use crate::model::event::Event;
use crate::model::params::Params;
use crate::model::record::Trigger;
use crate::project::ActiveRun;
use crate::project::backfill::{Backfill, BackfillOptions, Counts, Turn};
use crate::text::{counted, rfc3339, start_of};
use crate::web::backfills::{BackfillState, Progress};
use crate::web::pages::components::actions::{Post, checkbox, param_fields};
use crate::web::pages::components::active_runs::active_run_table;
use crate::web::pages::components::badge::{Badge, Tone};
use crate::web::pages::components::links::{event_action, run_link};
use crate::web::pages::components::text::{prose, relative, statement, time};
use crate::web::pages::{Context, Page};
use crate::web::request::{WORDING, read_since, read_span};
use crate::web::{HttpError, WebResult};

const SLOTS_IN_PREVIEW: usize = 100;

#[derive(Deserialize)]
pub struct BackfillQuery {
    id: String,
    since: Option<String>,
    #[serde(default)]
    until: String,
    #[serde(default)]
    again: bool,
}

impl BackfillQuery {
    /// By default the range of `audit`.
    fn since(&self) -> &str {
        self.since.as_deref().unwrap_or("7d")
    }
}

fn plan(context: &Context, event: &Event, query: &BackfillQuery) -> WebResult<Backfill> {
    let zone = || Ok(event.rule.zone().clone());
    let since =
        read_since(query.since(), &zone)?.ok_or_else(|| HttpError::invalid("give the start of the range"))?;
    let span = BackfillOptions::span(since, read_span("until", &query.until, &zone)?, context.now, &WORDING)?;
    let options = BackfillOptions {
        span,
        again: query.again,
        keep_going: false,
        followers: false,
        params: Params::default(),
        requested_by: None,
    };
    Ok(Backfill::plan(context.project, event, options)?)
}

pub fn page(context: &Context, query: BackfillQuery) -> WebResult<Page> {
    let subject = Subject::find(context, &query.id)?;
    let plan = subject.declared.map(|event| (event, plan(context, event, &query)));
    context.project.refuse_outage()?;
    let progress = context.site.backfills.of(&subject.id);
    let is_under_way = progress.as_ref().is_some_and(Progress::is_under_way);
    let mut open = if is_under_way {
        context.project.active_runs_of(std::slice::from_ref(&subject.id))?
    } else {
        Vec::new()
    };
    open.retain(|run| run.attempt.trigger == Trigger::Backfill);
    let content = html! {
        div #progress tabindex="-1" data-live data-busy[is_under_way] { @if let Some(progress) = &progress { (progress_card(context, &subject, progress, &open)) } }
        @if let Some((event, plan)) = plan {
            form #range .inline action="backfill" {
                (range_fields(&subject, query.since(), &query.until))
                (checkbox("again", query.again, html! { "Every slot again, not only the gaps" }))
                button { "Preview" }
            }
            div #preview data-live {
                @match plan {
                    Err(error) => { p.notice.bad role="alert" { (statement(&error.1)) } }
                    Ok(plan) => { (preview(context, &subject, event, &plan, progress.as_ref())) }
                }
            }
        }
    };
    with_head(context, &subject, Tab::Backfill, content)
}

fn preview(
    context: &Context,
    subject: &Subject,
    event: &Event,
    plan: &Backfill,
    last: Option<&Progress>,
) -> Markup {
    let is_under_way = last.is_some_and(Progress::is_under_way);
    // One that goes on where the last has stopped should do the same work.
    let params = last.filter(|last| !last.counts.is_complete()).map(|last| &last.params);
    let what = if plan.options.again { "slot" } else { "gap" };
    html! {
        section.card.stack {
            h2 { @if plan.total == 0 { "It has no " (what) " in this range" } @else { (counted(plan.total, what)) " to run, oldest first and one at a time" } }
            div { @for warning in plan.warnings(&WORDING) { p.finding.warn { (statement(&warning)) } } }
            @if plan.total > 0 {
                div {
                    ul.slots.preview {
                        @for (slot, seen) in plan.slots().take(SLOTS_IN_PREVIEW) {
                            li { a href=(day_link(&subject.id, &subject.zone, slot)) tabindex="-1" { (time(slot)) } (Badge::of_slot(seen.status)) }
                        }
                    }
                    @if let Some(last) = plan.last_slot().filter(|_| plan.total > SLOTS_IN_PREVIEW as u64) {
                        p.dim { "and " (plan.total - SLOTS_IN_PREVIEW as u64) " more, up to " (time(last)) }
                    }
                }
                @if context.may_act() && !is_under_way { (start_form(event, plan, params)) }
            }
        }
    }
}

/// Its range ends with the preview's last slot, so that it runs no later one.
fn start_form(event: &Event, plan: &Backfill, params: Option<&Params>) -> Markup {
    let (first, last) = (plan.slots().next().map(|(slot, _)| slot), plan.last_slot());
    let label = format!("Run {}", counted(plan.total, "slot"));
    let start = Post {
        id: "start-backfill",
        class: "primary",
        label: &label,
        route: event_action(event.id(), "backfill"),
        body: Some(
            json!({ "since": first.map(rfc3339), "until": last.map(rfc3339), "again": plan.options.again }),
        ),
        busy: "Starting the backfill…",
        done: Some("The backfill has started."),
    };
    html! {
        form.fields data-leads-to="progress" {
            (param_fields(&event.job.params, params))
            (checkbox("keep_going", false, html! { "Go on after a slot has failed" }))
            @if !event.job.hooks.then_run.is_empty() { (checkbox("followers", false, html! { "Start its " code { "then_run" } " after each success" })) }
            @if plan.needs_confirmation() { (checkbox("yes", false, html! { "Yes, run more than 10,000 slots" })) }
            div.actions { (start) }
        }
    }
}

fn progress_card(context: &Context, subject: &Subject, progress: &Progress, open: &[ActiveRun]) -> Markup {
    let (state, done) = (progress.state(), progress.tried());
    let not_tried = if progress.is_under_way() { 0 } else { progress.counts.not_tried };
    let counts = Counts { not_tried, ..progress.counts }.to_string();
    let badge = match state {
        BackfillState::Running => Badge::new(Tone::Busy, "▸", "running"),
        BackfillState::Stopping => Badge::STOPPING,
        BackfillState::Done => Badge::new(Tone::Good, "✓", "done"),
        BackfillState::Stopped => Badge::new(Tone::Warn, "■", "stopped"),
        BackfillState::Failed => Badge::new(Tone::Bad, "✕", "failed"),
    };
    let stop = Post {
        id: "stop-backfill",
        class: "danger",
        label: "Stop the backfill",
        route: event_action(&subject.id, "backfill/stop"),
        busy: "Stopping…",
        done: Some("It starts no further slot. One that has started goes on."),
        ..Post::default()
    };
    html! {
        section.card.stack {
            div.heading.title {
                h2 { "Backfill, started " (relative(progress.started_at)) " " (badge) }
                @if state == BackfillState::Running && context.may_act() { div.actions { (stop) } }
            }
            div {
                progress max=(progress.total) value=(done) aria-label="Slots that have had their turn" {}
                p { b { (done) " of " (counted(progress.total, "slot")) } @if !counts.is_empty() { ": " (counts) } "." }
                p.dim { @for (name, value) in progress.params.iter() { code { (name) "=" (start_of(value, 100)) } " " } }
                @for note in &progress.notes { p.finding.warn { (statement(note)) } }
            }
            div { @if !open.is_empty() { (active_run_table(context, open)) } }
            ul.slots {
                @for (slot, turn, run) in &progress.turns {
                    li data-key=(slot.timestamp()) {
                        span { a href=(run.map_or_else(|| day_link(&subject.id, &subject.zone, *slot), run_link)) { (time(*slot)) } " " span.dim { (prose(&turn.to_string())) } }
                        @if let Turn::Served(status, _) = turn { (Badge::of_slot(*status)) }
                    }
                }
            }
        }
    }
}
