//! What every page has around it.

use axum::response::Html;
use maud::{DOCTYPE, Markup, html};

use super::components::verdict::app_notices;
use super::{Context, Page};

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Overview,
    Now,
    Runs,
    Graph,
    Nodes,
}

const SECTIONS: [(Section, &str, &str); 5] = [
    (Section::Overview, "", "Overview"),
    (Section::Now, "now", "Now"),
    (Section::Runs, "runs", "Runs"),
    (Section::Graph, "graph", "Graph"),
    (Section::Nodes, "nodes", "Executors"),
];

pub fn document(title: &str, head: Markup, body: Markup) -> Html<String> {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · sched" }
                (head)
            }
            body { (body) }
        }
    };
    Html(document.into_string())
}

/// `root` leads from the page's address to the top.
pub fn frame(context: &Context, root: &str, current: Section, page: Page) -> Html<String> {
    let head = html! {
        link rel="stylesheet" href={ (root) "style.css" };
        link rel="icon" href={ (root) "icon.svg" };
        script type="module" src={ (root) "live.js" } {}
    };
    let body = html! {
        a.skip href="#main" { "Skip to the content" }
        header.top {
            a.brand href=(root) { img src={ (root) "icon.svg" } alt="" width="22" height="22"; "sched" }
            nav aria-label="Sections" {
                @for (section, target, label) in SECTIONS {
                    a href={ (root) (target) } aria-current=[(section == current).then_some("page")] { (label) }
                }
            }
            span.place { (crate::sys::host_name()) " · " (context.project.environment) }
            span #access data-live { @if !context.may_act() { span.badge.quiet { "read-only" } } }
            button #sign-out .plain { "Sign out" }
        }
        p #notice .notice role="alert" hidden {}
        main #main tabindex="-1" {
            div #apps data-live { @if !page.has_verdict { (app_notices(context, root)) } }
            (page.content)
        }
        p #result role="status" {}
        footer { "Your time zone is " span #zone { "unknown, so times are in UTC" } "." }
    };
    document(&page.title, head, body)
}
