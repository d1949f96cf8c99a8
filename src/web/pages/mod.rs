//! The pages, and the frame that they share. `maud` escapes every value.

mod event;
mod nodes;
mod overview;
mod parts;
mod run;
mod runs;
mod timeline;

use axum::extract::State;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{HttpError, Site, SiteState, WebResult};
use crate::project::Project;
pub use event::event;
pub use nodes::nodes;
pub use overview::overview;
pub use run::run;
pub use runs::runs;

pub const STYLE: &str = include_str!("../assets/style.css");

struct Page {
    title: String,
    /// Its elements with `data-live` are replaced as they change, matched by id.
    content: Markup,
}

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Overview,
    Runs,
    Nodes,
}

async fn show(
    State(site): SiteState,
    section: Section,
    build: impl FnOnce(&Site, &Project) -> WebResult<Page> + Send + 'static,
) -> Response {
    let framed = move |site: &Site, project: &Project| {
        Ok(match build(site, project) {
            Ok(page) => frame(project, section, page).into_response(),
            Err(HttpError(status, message)) => {
                let title = status.canonical_reason().unwrap_or_default().to_owned();
                let content = html! { h1 { (title) } p.card.empty { (parts::prose(&message)) } };
                (status, frame(project, section, Page { title, content })).into_response()
            }
        })
    };
    site.respond(framed).await.into_response()
}

fn document(title: &str, head: Markup, body: Markup) -> Html<String> {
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

fn frame(project: &Project, current: Section, page: Page) -> Html<String> {
    let head = html! {
        link rel="stylesheet" href="style.css";
        link rel="icon" href="icon.svg";
        script src="live.js" defer {}
    };
    let sections = [
        (Section::Overview, "./", "Overview"),
        (Section::Runs, "runs", "Runs"),
        (Section::Nodes, "nodes", "Executors"),
    ];
    let body = html! {
        a.skip href="#main" { "Skip to the content" }
        header.top {
            a.brand href="./" { img src="icon.svg" alt="" width="22" height="22"; "sched" }
            nav {
                @for (section, target, label) in sections {
                    a href=(target) aria-current=[(section == current).then_some("page")] { (label) }
                }
            }
            span.place { (crate::sys::host_name()) " · " (project.environment) }
        }
        main #main {
            p #notice .notice role="alert" hidden {}
            div #outage data-live {
                @if let Some(outage) = project.outage.get() {
                    p.notice { "This shows only what this host knows: " (parts::prose(outage)) }
                }
            }
            (page.content)
        }
        footer { "Times are in " span #zone { "UTC" } "." }
    };
    document(&page.title, head, body)
}

pub fn sign_in(nonce: &str, has_tried: bool) -> Html<String> {
    let body = html! {
        main.gate {
            form.card method="post" {
                h1 { "Sign in to sched" }
                @if has_tried { p.notice role="alert" { "That token is wrong, or the link has expired or been used." } }
                label for="token" { "Token" }
                input #token name="token" type="password" autocomplete="current-password" required autofocus;
                button.primary { "Sign in" }
                p.dim { "It is " code { "SCHED_TOKEN" } " or else the file " code { "token" } " in the state folder." }
            }
        }
    };
    document("Sign in", html! { style nonce=(nonce) { (PreEscaped(STYLE)) } }, body)
}
