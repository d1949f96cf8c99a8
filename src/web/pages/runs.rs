//! The runs of all events, newest first.

use maud::html;
use serde::Deserialize;

use super::components::links::{link, pager};
use super::components::run_table::run_table;
use super::{Context, Page};
use crate::state::Filter;
use crate::web::WebResult;
use crate::web::run_list::{Cursor, RunList};

const RUNS_ON_PAGE: u32 = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RunsQuery {
    failed: bool,
    before: Option<Cursor>,
}

pub fn page(Context { project, .. }: &Context, RunsQuery { failed, before }: RunsQuery) -> WebResult<Page> {
    let filter = Filter { failed, limit: RUNS_ON_PAGE, ..Filter::default() };
    let RunList { runs, older } = RunList::read(project, filter, before)?;
    let page =
        |before: &str| link("runs", &[("failed", if failed { "true" } else { "" }), ("before", before)]);
    let is_partial = project.has_outage();
    let content = html! {
        div.heading.title {
            h1 { "Runs" }
            nav.choice aria-label="Which runs" {
                a href="runs" aria-current=[(!failed).then_some("page")] { "All" }
                a href="runs?failed=true" aria-current=[failed.then_some("page")] { "Failed" }
            }
        }
        div #runs .stack data-live {
            @if is_partial { p.card.empty { "The runs of other hosts are unknown while Redis cannot be used." } }
            @if !runs.is_empty() {
                div.card.flush { (run_table(&runs, Some(project))) }
            } @else if is_partial {
            } @else if before.is_some() {
                p.card.empty { "There are no older ones." }
            } @else if failed {
                p.card.empty { "No run on record has failed." }
            } @else {
                p.card.empty { "Nothing has run yet. Runs appear here once cron calls " code { "sched run" } ", or " code { "sched work" } " is running." }
            }
            (pager(before.map(|_| ("Newest", page(""))), older.map(|run| ("Older", page(&run.to_string())))))
        }
    };
    Ok(Page::new("Runs", content))
}
