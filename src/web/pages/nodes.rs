//! The executors with what each is doing, and those that have left within a day.

use maud::{Markup, html};
use serde::Deserialize;

use super::components::badge::{Badge, Tone};
use super::components::links::{link, paged, run_link};
use super::components::text::relative;
use super::{Context, Page};
use crate::cluster::ExecutorInfo;
use crate::model::name::Name;
use crate::web::WebResult;

const NODES_ON_PAGE: usize = 100;
const NAMED_RUNS: usize = 10;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodesQuery {
    offset: usize,
}

pub fn page(Context { project, .. }: &Context, query: NodesQuery) -> WebResult<Page> {
    let mut nodes = project.recent_nodes();
    nodes.sort_by_key(|node| (!node.live, node.runs.is_empty()));
    let live = nodes.iter().filter(|node| node.live).count();
    let (shown, pager) =
        paged(&nodes, query.offset, NODES_ON_PAGE, |offset| link("nodes", &[("offset", offset)]));
    let content = html! {
        div #nodes .stack data-live {
            div.heading.title { h1 { "Executors" } @if !nodes.is_empty() { p.dim { (live) " live, " (nodes.len() - live) " left within a day" } } }
            @if !project.has_redis() {
                p.card.empty { "This dashboard serves one host. With " code { "SCHED_REDIS_URL" } " set, it shows the executors that run events with a " code { "route" } "." }
            } @else if project.has_outage() {
                p.card.empty { "Which executors are live is unknown while Redis cannot be used." }
            } @else {
                @if live == 0 { p.card.empty { "No executor is live. " code { "sched work --executor" } " starts one." } }
                @if !shown.is_empty() {
                    div.card.flush {
                        table.list {
                            thead { tr { th { "State" } th { "Node" } th { "App" } th { "Labels" } th.number { "Last seen" } th { "Runs" } } }
                            tbody { @for node in shown { (row(node)) } }
                        }
                    }
                }
                (pager)
            }
        }
    };
    Ok(Page::new("Executors", content))
}

fn row(node: &ExecutorInfo) -> Markup {
    let badge = match (node.live, node.runs.is_empty()) {
        (false, _) => Badge::new(Tone::Warn, "–", "left"),
        (true, true) => Badge::new(Tone::Good, "✓", "idle"),
        (true, false) => Badge::new(Tone::Busy, "▸", "busy"),
    };
    html! {
        tr data-key={ (node.app) "/" (node.node) } {
            td { (badge) }
            td.name { (node.node) }
            td { (node.app) }
            td { (Vec::from_iter(node.labels.iter().map(Name::as_str)).join(", ")) }
            td.dim.number { (relative(node.last_seen)) }
            td.details {
                @for run in node.runs.iter().take(NAMED_RUNS) {
                    p data-key=(run.id) {
                        a href=(run_link(run.id)) { (run.event) } ", "
                        @if let Some(start) = run.started_at { "started " (relative(start)) } @else { "waiting" }
                    }
                }
                @if node.runs.len() > NAMED_RUNS { a href="now" { "and " (node.runs.len() - NAMED_RUNS) " more" } }
            }
        }
    }
}
