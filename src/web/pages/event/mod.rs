//! An event's pages. The first has its settings, coming slots, durations and runs.

pub mod backfill;
pub mod calendar;
pub mod charts;
pub mod day;
mod head;
mod settings;
mod subject;

use maud::{Markup, html};
use serde::Deserialize;

use super::components::active_runs::active_run_table;
use super::components::badge::Badge;
use super::components::chart::{Measure, chart};
use super::components::links::{event_link, link_about, pager};
use super::components::run_table::run_table;
use super::components::text::{clock_in, relative, time};
use super::{Context, Page};
use crate::model::event::Event;
use crate::state::Filter;
use crate::web::WebResult;
use crate::web::run_list::{Cursor, RunList};
pub use day::day_link;
pub use head::{Tab, with_head};
pub use subject::{Subject, zone_of};

const RUNS_ON_PAGE: u32 = 30;
const RUNS_IN_CHART: u32 = 1000;
const OPEN_RUNS: usize = 10;
const COMING_SLOTS: usize = 5;

#[derive(Deserialize)]
pub struct EventQuery {
    id: String,
    before: Option<Cursor>,
}

pub fn page(context: &Context, query: EventQuery) -> WebResult<Page> {
    let (project, subject) = (context.project, Subject::find(context, &query.id)?);
    let id = &subject.id;
    let latest = |limit| Filter { event: Some(id.clone()), limit, ..Filter::default() };
    let charted = project.history(&latest(RUNS_IN_CHART))?;
    let RunList { runs, older } = match query.before {
        None => RunList::first_of(&charted, RUNS_ON_PAGE),
        before => RunList::read(project, latest(RUNS_ON_PAGE), before)?,
    };
    let older = older.map(|run| ("Older", link_about(id, "event", &[("before", &run.to_string())])));
    let open = project.active_runs_of(std::slice::from_ref(id))?;
    let coming = subject.declared.map(|event| coming_slots(context, event)).transpose()?;
    let is_unknown = subject.is_unknown(context);
    let content = html! {
        div #open data-live {
            @if !open.is_empty() {
                div.card.flush { (active_run_table(context, &open[..open.len().min(OPEN_RUNS)])) }
                @if open.len() > OPEN_RUNS { a href="now" { "and " (open.len() - OPEN_RUNS) " more" } }
            }
        }
        div #setup data-live {
            @if let Some((event, coming)) = subject.declared.zip(coming) {
                div.columns { section #settings .card { (settings::settings(event)) } section #coming .card { (coming) } }
            }
        }
        div #durations data-live {
            @if !is_unknown && charted.iter().any(|run| run.duration_ms.is_some()) { section.card { (chart(Measure::Duration, &charted)) } }
        }
        section #runs data-live {
            div.heading { h2 { "Runs" } }
            @if is_unknown { p.card.empty { "Its runs on other hosts are unknown while Redis cannot be used." } }
            @if !runs.is_empty() {
                div.card.flush { (run_table(&runs, None)) }
            } @else if !is_unknown {
                p.card.empty { (if query.before.is_some() { "There are no older ones." } else { "No run is on record." }) }
            }
            (pager(query.before.map(|_| ("Newest", event_link(id))), older))
        }
    };
    with_head(context, &subject, Tab::Summary, content)
}

fn coming_slots(Context { project, now, .. }: &Context, event: &Event) -> WebResult<Markup> {
    let (next, zone) = (|after| event.next_after(after, &project.environment), event.rule.zone());
    let with_pause =
        |slot| Ok((slot, project.query(&event.job, |backend| backend.pause_on(&event.job, slot))?.is_some()));
    let slots = std::iter::successors(next(*now), |slot| next(*slot)).take(COMING_SLOTS);
    let slots: Vec<_> = slots.map(with_pause).collect::<WebResult<_>>()?;
    Ok(html! {
        h2 { "Coming slots" }
        @if slots.is_empty() { p.dim { "None. It runs only when something starts it." } }
        ul.slots {
            @for (slot, is_paused) in &slots {
                li {
                    span {
                        @if *is_paused { s { (time(*slot)) } } @else { (time(*slot)) }
                        @if event.rule.depends_on_zone() { span.dim.own-zone data-zone-name=(zone.name()) { (clock_in(zone, *slot)) @if zone.name() != "UTC" { " in " (zone.name()) } } }
                    }
                    @if *is_paused { (Badge::PAUSED) } @else { span.dim { (relative(*slot)) } }
                }
            }
        }
        @if slots.iter().any(|(_, is_paused)| *is_paused) { p.dim { "A slot is skipped if it is still paused then." } }
        @if !slots.is_empty() && project.is_unknown(&event.job) { p.dim { "They do not run unless Redis is back, and whether they are paused is unknown." } }
    })
}

/// For a form that leads to another range of the same event.
fn range_fields(subject: &Subject, since: &str, until: &str) -> Markup {
    let zone = subject.zone.name();
    html! {
        input type="hidden" name="id" value=(subject.id);
        label { span { "From " span.zone { "(" (zone) ")" } } input name="since" value=(since) placeholder="3d or 2027-03-14" autocapitalize="off"; }
        label { span { "To " span.zone { "(" (zone) ")" } } input name="until" value=(until) placeholder="now" autocapitalize="off"; }
    }
}
