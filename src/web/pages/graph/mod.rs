//! The graph of `needs` and `then_run`, with each event's state: all of it, or the part around one event.

mod layout;
mod links;

use std::collections::HashMap;

use maud::{Markup, html};
use serde::Deserialize;

use super::components::badge::Badge;
use super::components::links::{event_link, link, paged};
use super::event::{Subject, Tab, with_head};
use super::{Context, Page};
use crate::project::EventHealth;
use crate::text::{counted, listed};
use crate::web::WebResult;
use layout::{Cell, Layout};
use links::{Link, LinkKind, Links};

const GROUPS_ON_PAGE: usize = 10;
const NODES_IN_GROUP: usize = 60;
const LETTERS_IN_NODE: usize = 20;

/// In pixels.
const NODE: (usize, usize) = (184, 48);
const STEP: (usize, usize) = (240, 62);
const MARGIN: usize = 4;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct GraphQuery {
    id: Option<String>,
    offset: usize,
}

pub fn page(context: &Context, query: GraphQuery) -> WebResult<Page> {
    let (schedule, links) = (&context.project.schedule, Links::of(&context.project.schedule));
    let subject = query.id.map(|typed| Subject::find(context, &typed)).transpose()?;
    let focus = subject
        .as_ref()
        .and_then(|subject| schedule.events.iter().position(|event| *event.id() == subject.id));
    let groups = match subject {
        Some(_) => Vec::from_iter(focus.map(|focus| links.group_of(focus)).filter(|group| group.len() > 1)),
        None => links.groups(),
    };
    let (shown, pager) =
        paged(&groups, query.offset, GROUPS_ON_PAGE, |offset| link("graph", &[("offset", offset)]));
    let drawings: Vec<_> =
        shown.iter().map(|group| drawing(context, &links, group, focus)).collect::<WebResult<_>>()?;
    let content = html! {
        div #graph .stack data-live {
            @if drawings.is_empty() {
                p.card.empty { (if subject.is_some() { "No event is linked to this one by " } else { "No events are linked by " }) code { "needs" } " or " code { "then_run" } "." }
            } @else {
                p.legend.dim { span { "An arrow leads to the event that runs later." } span { i.needs {} code { "needs" } } span { i.then-run {} code { "then_run" } } }
            }
            @for drawing in drawings { (drawing) }
            (pager)
        }
    };
    match subject {
        Some(subject) => with_head(context, &subject, Tab::Graph, content),
        None => Ok(Page::new("Graph", html! { div.heading.title { h1 { "Graph" } } (content) })),
    }
}

fn drawing(context: &Context, links: &Links, group: &[usize], focus: Option<usize>) -> WebResult<Markup> {
    let mut shown = group[..group.len().min(NODES_IN_GROUP)].to_vec();
    shown.sort();
    let events = Vec::from_iter(shown.iter().map(|position| &context.project.schedule.events[*position]));
    let healths = context.project.health_of_all(&events, context.now)?;
    let numbers: HashMap<usize, usize> =
        shown.iter().enumerate().map(|(number, position)| (*position, number)).collect();
    let inbound =
        shown.iter().flat_map(|event| links.of_event[*event].iter().filter(move |link| link.to == *event));
    let edges =
        Vec::from_iter(inbound.filter_map(|link| {
            Some(Link { from: *numbers.get(&link.from)?, to: numbers[&link.to], ..*link })
        }));
    let layout = Layout::of(shown.len(), &Vec::from_iter(edges.iter().map(|edge| (edge.from, edge.to))));
    let corners = Vec::from_iter(
        layout.nodes.iter().chain(layout.waypoints.iter().flatten()).map(|cell| corner(*cell)),
    );
    let width = corners.iter().map(|(x, _)| x + NODE.0 + MARGIN).max().unwrap_or(0);
    let height = corners.iter().map(|(_, y)| y + NODE.1 + MARGIN).max().unwrap_or(0);
    // The keyboard goes through them as they run.
    let mut order = Vec::from_iter(0..shown.len());
    order.sort_by_key(|number| corner(layout.nodes[*number]));
    Ok(html! {
        section.card.graph {
            svg width=(width) height=(height) {
                @for (edge, waypoints) in edges.iter().zip(&layout.waypoints) { (arrow(edge.kind, layout.nodes[edge.from], waypoints, layout.nodes[edge.to])) }
                @for number in order {
                    @let parents = |kind| Vec::from_iter(edges.iter().filter(|edge| edge.to == number && edge.kind == kind).map(|edge| events[edge.from].id().name.to_string()));
                    (node(context, &healths[number], layout.nodes[number], [parents(LinkKind::Needs), parents(LinkKind::ThenRun)], focus == Some(shown[number])))
                }
            }
            @if group.len() > shown.len() {
                p.dim { "and " (counted(group.len() - shown.len(), "more event")) ". The graph on an event's own page shows those nearest to it." }
            }
        }
    })
}

fn corner(cell: Cell) -> (usize, usize) {
    (MARGIN + cell.column * STEP.0, MARGIN + cell.row * STEP.1)
}

fn arrow(kind: LinkKind, from: Cell, waypoints: &[Cell], to: Cell) -> Markup {
    // So that the two kinds do not hide each other.
    let entry =
        |cell| (corner(cell).0, corner(cell).1 + NODE.1 / 2 + if kind == LinkKind::ThenRun { 10 } else { 0 });
    let bend = (STEP.0 - NODE.0) / 2;
    let (mut x, mut y) = (entry(from).0 + NODE.0, entry(from).1);
    let mut path = format!("M{x} {y}");
    for (cell, length) in waypoints.iter().map(|cell| (*cell, NODE.0)).chain([(to, 0)]) {
        let (next_x, next_y) = entry(cell);
        path +=
            &format!("C{} {y} {} {next_y} {next_x} {next_y}h{length}", x + bend, next_x.saturating_sub(bend));
        (x, y) = (next_x + length, next_y);
    }
    html! {
        path.(if kind == LinkKind::Needs { "needs" } else { "then-run" }) d=(path) {}
        path.tip d={ "M" (x) " " (y) "l-8 -4v8z" } {}
    }
}

fn node(
    context: &Context,
    health: &EventHealth,
    cell: Cell,
    [needs, follows]: [Vec<String>; 2],
    is_focus: bool,
) -> Markup {
    let (id, badge, (x, y)) =
        (health.status.event.id(), Badge::of_event(context.project, health), corner(cell));
    let label = context.project.schedule.label(id);
    // Copies of `for_each` differ at the end.
    let short = match label.chars().count().checked_sub(LETTERS_IN_NODE + 1) {
        Some(excess) => label.chars().take(8).chain(['…']).chain(label.chars().skip(excess + 10)).collect(),
        None => label.clone(),
    };
    let relations =
        [("needs", needs), ("follows", follows)].into_iter().filter(|(_, names)| !names.is_empty());
    let caption: String = relations.map(|(verb, names)| format!("; {verb} {}", listed(&names))).collect();
    html! {
        a.node.(badge.tone) href=(event_link(id)) aria-current=[is_focus.then_some("true")] {
            title { (label) ": " (badge.word) (caption) }
            rect x=(x) y=(y) width=(NODE.0) height=(NODE.1) rx="8" {}
            text.name x=(x + 10) y=(y + 20) { (short) }
            text x=(x + 10) y=(y + 38) { (badge.sign) " " (badge.word) }
        }
    }
}
