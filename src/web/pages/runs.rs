//! The runs of all events, newest first.

use axum::extract::Query;
use axum::response::Response;
use maud::html;

use super::parts::{self, link};
use super::{Page, Section, show};
use crate::web::SiteState;
use crate::web::api::RunsQuery;

const RUNS_ON_PAGE: u32 = 50;

pub async fn runs(site: SiteState, Query(selection): Query<RunsQuery>) -> Response {
    show(site, Section::Runs, move |_, project| {
        let (failed, before) = (selection.failed, selection.before);
        let (runs, older) = RunsQuery { failed, before, ..RunsQuery::default() }.page(project, RUNS_ON_PAGE)?;
        let page = |before: &str| link("runs", &[("failed", if failed { "true" } else { "" }), ("before", before)]);
        let content = html! {
            div.heading.title {
                h1 { "Runs" }
                nav.choice aria-label="Which runs" {
                    a href="runs" aria-current=[(!failed).then_some("page")] { "All" }
                    a href="runs?failed=true" aria-current=[failed.then_some("page")] { "Failed" }
                }
            }
            div #runs data-live {
                @if !runs.is_empty() {
                    div.card.flush { (parts::run_table(&runs, Some(project))) }
                } @else if failed {
                    p.card.empty { "No run on record has failed." }
                } @else {
                    p.card.empty { "Nothing has run yet. Runs appear here once cron calls " code { "sched run" } ", or " code { "sched work" } " is running." }
                }
                (parts::pager(selection.before.map(|_| ("Newest", page(""))), older.map(|run| ("Older", page(&run.to_string())))))
            }
        };
        Ok(Page { title: "Runs".to_owned(), content })
    })
    .await
}
