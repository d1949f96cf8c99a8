//! An event's durations, lateness and memory over a chosen range.

use maud::html;
use serde::Deserialize;

use super::{Subject, Tab, with_head};
use crate::state::Filter;
use crate::web::WebResult;
use crate::web::pages::components::chart::{Measure, chart};
use crate::web::pages::components::links::link_about;
use crate::web::pages::components::text::statement;
use crate::web::pages::{Context, Page};
use crate::web::request::{WORDING, read_since, read_span};

const MOST_RUNS: u32 = 5000;
const RANGES: [(&str, &str); 4] = [("24h", "Day"), ("7d", "Week"), ("30d", "Month"), ("", "All")];

#[derive(Deserialize)]
pub struct ChartsQuery {
    id: String,
    #[serde(default)]
    since: String,
    #[serde(default)]
    until: String,
}

fn filter(subject: &Subject, query: &ChartsQuery) -> WebResult<Filter> {
    let zone = || Ok(subject.zone.clone());
    let (since, until) =
        (read_since(&query.since, &zone)?, read_span("until", &query.until, &zone)?.map(|until| until.last));
    if let Some((since, until)) = since.zip(until) {
        WORDING.check_order(since, until)?;
    }
    Ok(Filter { event: Some(subject.id.clone()), since, until, limit: MOST_RUNS, ..Filter::default() })
}

pub fn page(context: &Context, query: ChartsQuery) -> WebResult<Page> {
    let subject = Subject::find(context, &query.id)?;
    let filter = filter(&subject, &query);
    let runs = filter.as_ref().map_or(Ok(Vec::new()), |filter| context.project.history(filter))?;
    context.project.refuse_outage()?;
    let content = html! {
        div.heading.range {
            nav.choice aria-label="Range" {
                @for (since, label) in RANGES {
                    a href=(link_about(&subject.id, "charts", &[("since", since)]))
                        aria-current=[(query.since == since && query.until.is_empty()).then_some("page")] { (label) }
                }
            }
            form.inline action="charts" { (super::range_fields(&subject, &query.since, &query.until)) button { "Show" } }
        }
        div #charts .stack data-live {
            @if let Err(error) = &filter {
                p.notice.bad role="alert" { (statement(&error.1)) }
            } @else if runs.is_empty() {
                p.card.empty { "No run on record is in this range." }
            } @else {
                section #duration .card { (chart(Measure::Duration, &runs)) }
                section #lateness .card { (chart(Measure::Lateness, &runs)) }
                section #memory .card { (chart(Measure::Memory, &runs)) }
                p.dim {
                    @if runs.len() == MOST_RUNS as usize { b { "These are only the latest " (MOST_RUNS) " runs of the range. " } }
                    "Lateness is the time from a slot to its first attempt. With a mouse, drag to zoom in and double-click to zoom out. A point leads to its run."
                }
            }
        }
    };
    with_head(context, &subject, Tab::Charts, content)
}
