//! The files that the pages load, all from the binary.

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

use super::Site;

pub const STYLE: &str = concat!(
    include_str!("assets/styles/base.css"),
    include_str!("assets/styles/actions.css"),
    include_str!("assets/styles/overview.css"),
    include_str!("assets/styles/event.css"),
    include_str!("assets/styles/calendar.css"),
    include_str!("assets/styles/graph.css"),
    include_str!("assets/styles/output.css"),
);

macro_rules! asset {
    ($kind:expr, $path:literal) => {
        (concat!("/", $path), $kind, include_str!(concat!("assets/", $path)))
    };
}

const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: [(&str, &str, &str); 13] = [
    ("/style.css", CSS, STYLE),
    asset!("image/svg+xml", "icon.svg"),
    asset!(SCRIPT, "live.js"),
    asset!(SCRIPT, "scripts/actions.js"),
    asset!(SCRIPT, "scripts/chart.js"),
    asset!(SCRIPT, "scripts/output.js"),
    asset!(SCRIPT, "scripts/refresh.js"),
    asset!(SCRIPT, "scripts/styles.js"),
    asset!(SCRIPT, "scripts/terminal.js"),
    asset!(SCRIPT, "scripts/times.js"),
    asset!(SCRIPT, "uplot/uPlot.iife.min.js"),
    asset!(CSS, "uplot/uPlot.min.css"),
    asset!("text/plain; charset=utf-8", "uplot/LICENSE"),
];

pub fn routes() -> Router<Arc<Site>> {
    FILES.into_iter().fold(Router::new(), |routes, (path, kind, text)| {
        routes.route(path, get(move || async move { ([(CONTENT_TYPE, kind)], text) }))
    })
}
