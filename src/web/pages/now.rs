//! What is running and what is waiting, as `ps` says, with the pools and this server's backfills.

use maud::html;
use serde::Deserialize;

use super::components::active_runs::active_run_table;
use super::components::links::{link, link_about, paged};
use super::{Context, Page};
use crate::text::counted;
use crate::web::WebResult;

const RUNS_ON_PAGE: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NowQuery {
    offset: usize,
}

pub fn page(context: &Context, query: NowQuery) -> WebResult<Page> {
    let project = context.project;
    let (runs, pools) = (project.active_runs()?, project.pools()?);
    let waiting = runs.iter().filter(|run| !run.has_started()).count();
    let (shown, pager) =
        paged(&runs, query.offset, RUNS_ON_PAGE, |offset| link("now", &[("offset", offset)]));
    let backfills = Vec::from_iter(context.site.backfills.all().into_iter().filter(|one| one.is_under_way()));
    let is_partial = project.has_outage();
    let content = html! {
        div #now .stack data-live {
            div.heading.title {
                h1 { "Now" }
                p.dim { (runs.len() - waiting) " running, " (waiting) " waiting" @if is_partial { " on this host" } }
            }
            @if !runs.is_empty() {
                div.card.flush { (active_run_table(context, shown)) }
            } @else if !is_partial {
                p.card.empty { "Nothing is running or waiting." }
            }
            @if is_partial { p.card.empty { "What other hosts are doing is unknown while Redis cannot be used." } }
            (pager)
        }
        div #pools data-live {
            @if !pools.is_empty() {
                section.card {
                    h2 { "Pools" }
                    ul.meters {
                        @for (pool, usage) in pools {
                            li {
                                b { (project.schedule.label(&pool.id)) }
                                progress max=(pool.limit) value=(usage.taken) aria-hidden="true" {}
                                span.dim { (usage.taken) " of " (counted(pool.limit, "place")) " taken, " (usage.waiting) " waiting" }
                            }
                        }
                    }
                }
            }
        }
        div #backfills data-live {
            @if !backfills.is_empty() {
                section.card {
                    h2 { "Backfills" }
                    ul.meters {
                        @for backfill in backfills {
                            @let done = backfill.tried();
                            li {
                                a.name href=(link_about(&backfill.event, "backfill", &[])) { (project.schedule.label(&backfill.event)) }
                                progress max=(backfill.total) value=(done) aria-hidden="true" {}
                                span.dim { (done) " of " (counted(backfill.total, "slot")) }
                            }
                        }
                    }
                }
            }
        }
    };
    Ok(Page::new("Now", content))
}
