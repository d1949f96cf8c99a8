//! The live executors.

use axum::response::Response;
use maud::html;

use super::parts::{badge, relative};
use super::{Page, Section, show};
use crate::model::name::Name;
use crate::web::SiteState;

pub async fn nodes(site: SiteState) -> Response {
    show(site, Section::Nodes, |_, project| {
        let nodes = project.nodes();
        let content = html! {
            div.heading.title { h1 { "Executors" } }
            div #nodes data-live {
                @if project.cluster.options.url.is_none() {
                    p.card.empty { "This dashboard serves one host. With " code { "SCHED_REDIS_URL" } " set, it shows the executors that run events with a " code { "route" } "." }
                } @else if project.outage.get().is_some() {
                    p.card.empty { "Which executors are live is unknown." }
                } @else if nodes.is_empty() {
                    p.card.empty { "No executor is live. " code { "sched work --executor" } " starts one." }
                } @else {
                    div.card.flush {
                        table.list {
                            thead { tr { th { "Node" } th { "App" } th { "Labels" } th { "State" } th.number { "Last seen" } } }
                            tbody {
                                @for node in &nodes {
                                    tr {
                                        td.name { (node.node) }
                                        td { (node.app) }
                                        td { (Vec::from_iter(node.labels.iter().map(Name::as_str)).join(", ")) }
                                        td { @if node.running == 0 { (badge("good", "✓", "idle")) } @else { (badge("busy", "▸", &format!("{} running", node.running))) } }
                                        td.dim.number { (relative(node.last_seen)) }
                                    }
                                }
                            }
                        }
                    }
                }
            }
        };
        Ok(Page { title: "Executors".to_owned(), content })
    })
    .await
}
