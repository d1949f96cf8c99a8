//! The front page: health first, then the timeline and the events.

use maud::{Markup, html};
use serde::Deserialize;

use super::components::badge::Badge;
use super::components::findings::findings;
use super::components::links::{event_link, link, paged, run_link};
use super::components::text::{prose, relative, sentence, time};
use super::components::timeline::Timeline;
use super::components::verdict::{self, verdict};
use super::{Context, Page};
use crate::model::event::Event;
use crate::model::record::Record;
use crate::project::{EventHealth, Project, Verdict};
use crate::text::rfc3339;
use crate::web::WebResult;

const EVENTS_ON_PAGE: usize = 50;
const RUNS_IN_STRIP: u32 = 12;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    q: String,
    offset: usize,
}

pub fn page(context: &Context, search: Search) -> WebResult<Page> {
    let project = context.project;
    let mut status = verdict::status(context, &Vec::from_iter(&project.schedule.events))?;
    status.events.sort_by_key(|health| (health.verdict() != Verdict::Unhealthy, health.problems.is_empty()));
    let words: Vec<String> = search.q.split_whitespace().map(str::to_lowercase).collect();
    let found: Vec<&EventHealth> =
        status.events.iter().filter(|health| matches(health.status.event, &words)).collect();
    let target = |offset: &str| link("./", &[("q", &search.q), ("offset", offset)]);
    let (shown, pager) = paged(&found, search.offset, EVENTS_ON_PAGE, target);
    let shown_events = Vec::from_iter(shown.iter().map(|health| health.status.event));
    let recent = project.latest_runs(&shown_events, RUNS_IN_STRIP)?;
    let timeline = Timeline::of(project, &found, context.now)?;
    let (headline, verdict) = verdict(context, &status);
    let content = html! {
        div #verdict data-live { (verdict) }
        @if !status.events.is_empty() {
            section.card.timeline {
                div #pile-ups data-live { (timeline.pile_ups()) }
                details { summary { "Event by event" } div #lanes data-live { (timeline.rows(project, &shown_events)) } }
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
                @if status.events.is_empty() && !status.problems.is_empty() {
                    p.card.empty { "No event could be read." }
                } @else if status.events.is_empty() {
                    p.card.empty { "The schedule has no events. Add one to its files, and it appears here; " code { "sched init" } " writes an example." }
                } @else if shown.is_empty() {
                    p.card.empty { "No event matches. " a href="./" { "Show all" } }
                } @else {
                    ul.card.events { @for (health, recent) in shown.iter().zip(&recent) { (row(project, health, recent)) } }
                }
                (pager)
            }
        }
    };
    Ok(Page { title: headline, content, has_verdict: true })
}

fn matches(event: &Event, words: &[String]) -> bool {
    let job = &event.job;
    words.is_empty() || {
        let text = format!("{} {} {}", job.id, job.description.as_deref().unwrap_or_default(), job.script())
            .to_lowercase();
        words.iter().all(|word| text.contains(word))
    }
}

fn row(project: &Project, health: &EventHealth, recent: &[Record]) -> Markup {
    let (status, event) = (&health.status, health.status.event);
    html! {
        li data-key=(event.id()) {
            div.state { (Badge::of_event(project, health)) }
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
                        @let (badge, summary) = (Badge::of_outcome(run.outcome), run.in_past_tense().summary());
                        a.(badge.tone) href=(run_link(run.id)) tabindex="-1" aria-label=(summary)
                            title=(summary) data-at=(rfc3339(run.started_at)) { (badge.sign) }
                    }
                }
                @if let Some(last) = &status.summary.last_run {
                    p.dim { a href=(run_link(last.id)) { "Last run " (relative(last.started_at)) } }
                }
            }
            div.findings { (findings(health)) }
        }
    }
}
