//! The top of each of an event's pages: its verdict, its buttons and the links between those pages.

use maud::{Markup, html};

use super::subject::Subject;
use crate::model::event::Event;
use crate::model::pause::PauseScope;
use crate::project::{EventHealth, Verdict};
use crate::web::WebResult;
use crate::web::pages::components::actions::{Post, dialog, dialog_button, param_fields};
use crate::web::pages::components::badge::Badge;
use crate::web::pages::components::findings::findings;
use crate::web::pages::components::links::{event_action, link_about};
use crate::web::pages::{Context, Page};

#[derive(Clone, Copy, PartialEq)]
pub enum Tab {
    Summary,
    Calendar,
    Charts,
    Graph,
    Backfill,
}

const TABS: [(Tab, &str, &str); 5] = [
    (Tab::Summary, "event", "Summary"),
    (Tab::Calendar, "calendar", "Calendar"),
    (Tab::Charts, "charts", "Charts"),
    (Tab::Graph, "graph", "Graph"),
    (Tab::Backfill, "backfill", "Backfill"),
];

pub fn with_head(context: &Context, subject: &Subject, current: Tab, content: Markup) -> WebResult<Page> {
    let project = context.project;
    let health = subject.declared.map(|event| project.event_health(event, context.now)).transpose()?;
    let (fault_badge, fault) = subject.fault(context).unzip();
    let badge = fault_badge
        .or(health.as_ref().map(|health| Badge::of_event(project, health)))
        .unwrap_or(Badge::UNKNOWN);
    let label = project.schedule.label(&subject.id);
    let actionable =
        health.as_ref().filter(|health| context.may_act() && health.verdict() != Verdict::Unknown);
    let has_tab = |tab| match tab {
        Tab::Graph => subject.declared.is_some_and(|event| project.schedule.has_links(event)),
        Tab::Backfill => subject.declared.is_some(),
        _ => true,
    };
    let content = html! {
        div #head data-live {
            div.heading.title {
                div {
                    h1 { (label) " " (badge) }
                    @if let Some(text) = subject.declared.and_then(|event| event.job.description.as_ref()) { p.dim { (text) } }
                }
                @if let Some(health) = actionable { (buttons(health)) }
            }
            @if let Some(fault) = fault { (fault) }
            @if let Some(health) = &health { (findings(health)) (lock(context, health)) }
            nav #tabs .tabs aria-label="This event" {
                @for (tab, page, name) in TABS.into_iter().filter(|(tab, ..)| has_tab(*tab)) {
                    a href=(link_about(&subject.id, page, &[])) aria-current=[(tab == current).then_some("page")] { (name) }
                }
            }
        }
        (content)
        div #dialogs data-live { @if let Some(health) = actionable { (dialogs(health.status.event, &label)) } }
    };
    Ok(Page::new(format!("{label}, {}", badge.word), content))
}

fn lock(context: &Context, EventHealth { status, .. }: &EventHealth) -> Markup {
    html! {
        @if let Some((mutex, holder)) = status.event.job.mutex().zip(status.holder.as_ref()) {
            p.finding.dim { "The lock " (mutex) " is held by " (holder.describe(context.now)) "." }
        }
    }
}

fn trigger<'a>(event: &Event, id: &'a str) -> Post<'a> {
    Post {
        id,
        class: "primary",
        label: "Run now",
        route: event_action(event.id(), "trigger"),
        busy: "Starting…",
        ..Post::default()
    }
}

fn buttons(EventHealth { status, .. }: &EventHealth) -> Markup {
    let event = status.event;
    let resume = Post {
        id: "pause",
        label: "Resume",
        route: event_action(event.id(), "resume"),
        busy: "Resuming…",
        done: Some("Its pause has ended."),
        ..Post::default()
    };
    html! {
        div.actions {
            @if event.job.params.is_empty() { (trigger(event, "trigger")) } @else { (dialog_button("trigger", "primary", "Run now…")) }
            @if status.pause.as_ref().is_some_and(|pause| pause.scope == PauseScope::Event) { (resume) } @else { (dialog_button("pause", "", "Pause…")) }
        }
    }
}

fn dialogs(event: &Event, label: &str) -> Markup {
    let pause = Post {
        id: "confirm-pause",
        class: "primary",
        label: "Pause",
        route: event_action(event.id(), "pause"),
        busy: "Pausing…",
        done: Some("Paused. Runs that have started go on."),
        ..Post::default()
    };
    let fields = html! {
        label { "Reason" input name="reason" maxlength="1000"; }
        label { "For how long" input name="for" placeholder="30m, 2h or 1d" autocapitalize="off"; }
        label { span { "Or until, in " span data-zone { "your zone" } } input name="until" type="datetime-local"; }
        p.dim { "With neither, it lasts until someone resumes it. Its slots are skipped meanwhile." }
    };
    html! {
        (dialog("pause", &format!("Pause {label}"), fields, pause))
        @if !event.job.params.is_empty() {
            (dialog("trigger", &format!("Run {label}"), param_fields(&event.job.params, None), trigger(event, "confirm-trigger")))
        }
    }
}
