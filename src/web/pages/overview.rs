//! The front page: health first, then the timeline and the events.

use axum::extract::Query;
use axum::response::Response;
use chrono::Utc;
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{self, event_link, link, prose, relative, run_link, sentence, time};
use super::timeline::Timeline;
use super::{Page, Section, show};
use crate::health::Problem;
use crate::health::app::AppProblem;
use crate::model::app_alerts::Fault;
use crate::model::event::Event;
use crate::project::{EventHealth, Project, Status};
use crate::state::Filter;
use crate::text::{counted, rfc3339};
use crate::web::{Site, SiteState, WebResult};

const EVENTS_ON_PAGE: usize = 50;
const RUNS_IN_STRIP: u32 = 12;
const NAMED_IN_VERDICT: usize = 5;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    q: String,
    offset: usize,
}

pub async fn overview(site: SiteState, Query(search): Query<Search>) -> Response {
    show(site, Section::Overview, move |site, project| build(site, project, &search)).await
}

fn build(site: &Site, project: &Project, search: &Search) -> WebResult<Page> {
    let now = Utc::now();
    let mut status = project.status(now)?;
    let stopping =
        site.supervisor.closing.requested().map(|_| (Fault::NoTick, "sched is stopping".to_owned()));
    let refused = site.refused_edits().map(|text| (Fault::InvalidSchedule, text));
    status.problems.extend(refused.chain(stopping).map(AppProblem::of_all));
    status.events.sort_by_key(|health| health.problems.is_empty());
    let words: Vec<String> = search.q.split_whitespace().map(str::to_lowercase).collect();
    let found: Vec<&EventHealth> =
        status.events.iter().filter(|health| matches(health.status.event, &words)).collect();
    let rest = found.get(search.offset..).unwrap_or_default();
    let shown = &rest[..rest.len().min(EVENTS_ON_PAGE)];
    let rows = shown.iter().map(|health| row(project, health)).collect::<WebResult<Vec<_>>>()?;
    let timeline = Timeline::of(project, &found, now)?;
    let page = |offset: usize| link("./", &[("q", &search.q), ("offset", &offset.to_string())]);
    let back = (search.offset > 0).then(|| ("Previous", page(search.offset.saturating_sub(EVENTS_ON_PAGE))));
    let on = (rest.len() > shown.len()).then(|| ("Next", page(search.offset + EVENTS_ON_PAGE)));
    let content = html! {
        div #verdict data-live { (verdict(project, &status)) }
        @if !status.events.is_empty() {
            section.card.timeline {
                div #pile-ups data-live { (timeline.pile_ups()) }
                details { summary { "Event by event" } div #lanes data-live { (timeline.rows(project, search.offset, shown.len())) } }
            }
        }
        section {
            div.heading {
                h2 { "Events" }
                form role="search" action="./" {
                    input #search type="search" name="q" value=(search.q) placeholder="Search" aria-label="Search the events";
                }
            }
            div #events data-live {
                @if status.events.is_empty() {
                    p.card.empty { "The schedule has no events. Add one to its files, and it appears here; " code { "sched init" } " writes an example." }
                } @else if rows.is_empty() {
                    p.card.empty { "No event matches. " a href="./" { "Show all" } }
                } @else {
                    ul.card.events { @for row in rows { (row) } }
                }
                (parts::pager(back, on))
            }
        }
    };
    Ok(Page { title: if status.is_healthy() { "Healthy" } else { "Needs attention" }.to_owned(), content })
}

fn matches(event: &Event, words: &[String]) -> bool {
    let job = &event.job;
    words.is_empty() || {
        let text = format!("{} {} {}", job.id, job.description.as_deref().unwrap_or_default(), job.script())
            .to_lowercase();
        words.iter().all(|word| text.contains(word))
    }
}

fn verdict(project: &Project, status: &Status) -> Markup {
    let unhealthy: Vec<_> = status.events.iter().filter(|health| !health.problems.is_empty()).collect();
    let events = counted(status.events.len(), "event");
    let headline = match unhealthy.len() {
        0 if status.is_healthy() => "All is well".to_owned(),
        0 => "The scheduler needs attention".to_owned(),
        count => format!("{count} of {events} need{} attention", if count == 1 { "s" } else { "" }),
    };
    let target = |health: &EventHealth| match health.problems.first() {
        Some(Problem::LastRun(run) | Problem::CutShort(run)) => (run_link(run.id), run.outcome.to_string()),
        Some(Problem::TooLong { run, .. } | Problem::PiledUp { run, .. }) => {
            (run_link(run.oldest), "is still running".to_owned())
        }
        Some(Problem::Unserved(_) | Problem::LostSlot(..)) => {
            (event_link(health.status.event.id()), "did not run".to_owned())
        }
        Some(Problem::NoSuccess { .. }) => {
            (event_link(health.status.event.id()), "has not succeeded".to_owned())
        }
        Some(Problem::Unknown) => (event_link(health.status.event.id()), "is unknown".to_owned()),
        _ => (event_link(health.status.event.id()), "is held up".to_owned()),
    };
    html! {
        section.verdict.(if status.is_healthy() { "good" } else { "bad" }) {
            span.sign aria-hidden="true" { (if status.is_healthy() { "✓" } else { "✕" }) }
            div {
                h1 { (headline) }
                p.dim {
                    @if unhealthy.is_empty() { (events) ". " }
                    @if let Some(tick) = status.last_tick { "Last tick " (relative(tick)) "." }
                }
                @for problem in status.problems.iter().take(NAMED_IN_VERDICT) { p { (prose(&sentence(&problem.text))) } }
                @for note in &status.notes { p { (prose(&sentence(note))) } }
                @if !unhealthy.is_empty() {
                    p.culprits {
                        @for health in unhealthy.iter().take(NAMED_IN_VERDICT) {
                            @let (target, what) = target(health);
                            a href=(target) { b { (project.schedule.label(health.status.event.id())) } " " (what) " →" }
                        }
                        @if unhealthy.len() > NAMED_IN_VERDICT { span.dim { "and " (unhealthy.len() - NAMED_IN_VERDICT) " more" } }
                    }
                }
            }
        }
    }
}

fn row(project: &Project, health: &EventHealth) -> WebResult<Markup> {
    let (status, event) = (&health.status, health.status.event);
    let recent = project.history(&Filter {
        event: Some(event.id().clone()),
        limit: RUNS_IN_STRIP,
        ..Filter::default()
    })?;
    Ok(html! {
        li {
            div.state { (parts::condition(project, health)) }
            div.what {
                a.name href=(event_link(event.id())) { (project.schedule.label(event.id())) }
                p.dim.clip { @if let Some(description) = &event.job.description { (description) } @else { code { (event.job.script()) } } }
            }
            div.timing {
                p { (prose(&sentence(&event.rule.describe()))) @if event.rule.depends_on_zone() { " " span.dim.zone { (event.rule.zone().name()) } } }
                @if let Some(next) = status.next_run.filter(|_| status.pause.is_none()) {
                    p.dim { "Next " (relative(next.to_utc())) ", " (time(next.to_utc())) }
                } @else if status.is_done {
                    p.dim { "Its last slot is past" }
                }
            }
            div.recent {
                div.strip {
                    // The keyboard reaches the same runs through the event's page.
                    @for run in recent.iter().rev() {
                        a.(parts::tone(run.outcome)) href=(run_link(run.id)) tabindex="-1" aria-label=(run.summary())
                            title=(run.summary()) data-at=(rfc3339(run.started_at)) { (parts::sign(run.outcome)) }
                    }
                }
                @if let Some(last) = &status.summary.last_run {
                    p.dim { a href=(run_link(last.id)) { "Last run " (relative(last.started_at)) } }
                }
            }
            div.findings { (parts::findings(health)) }
        }
    })
}
