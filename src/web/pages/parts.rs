//! Pieces that several pages use. A state always has a sign or a word besides its colour.

use chrono::{DateTime, Utc};
use maud::{Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::health::Problem;
use crate::model::name::EventId;
use crate::model::record::{Outcome, Record, RunId};
use crate::project::{ActiveRun, EventHealth, Project};
use crate::text::{self, brief, rfc3339};

pub fn link(page: &str, pairs: &[(&str, &str)]) -> String {
    let pairs = pairs.iter().filter(|(_, value)| !value.is_empty());
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    if query.is_empty() { page.to_owned() } else { format!("{page}?{query}") }
}

pub fn event_link(event: &EventId) -> String {
    link("event", &[("id", &event.to_string())])
}

pub fn run_link(id: RunId) -> String {
    format!("run?id={id}")
}

pub fn event_action(event: &EventId, action: &str) -> String {
    let [app, name] =
        [&event.app, &event.name].map(|name| utf8_percent_encode(name.as_str(), NON_ALPHANUMERIC));
    format!("api/events/{app}/{name}/{action}")
}

/// The page's script puts it in the viewer's zone.
pub fn time(instant: DateTime<Utc>) -> Markup {
    html! { time datetime=(rfc3339(instant)) { (instant.format("%F %T")) } }
}

pub fn relative(instant: DateTime<Utc>) -> Markup {
    html! { time.relative datetime=(rfc3339(instant)) { (text::relative(instant.timestamp() - Utc::now().timestamp())) } }
}

/// A message of ours, whose backticks mark code.
pub fn prose(message: &str) -> Markup {
    html! { @for (place, part) in message.split('`').enumerate() { @if place % 2 == 1 { code { (part) } } @else { (part) } } }
}

pub fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

pub fn sign(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Running => "▸",
        Outcome::Succeeded => "✓",
        Outcome::Failed => "✕",
        Outcome::TimedOut => "!",
        Outcome::Interrupted => "■",
        Outcome::Lost => "?",
        Outcome::Skipped => "–",
    }
}

pub fn tone(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Running => "busy",
        Outcome::Succeeded => "good",
        Outcome::Skipped => "quiet",
        Outcome::Failed | Outcome::TimedOut | Outcome::Interrupted | Outcome::Lost => "bad",
    }
}

pub fn badge(tone: &str, sign: &str, word: &str) -> Markup {
    html! { span.badge.(tone) { span aria-hidden="true" { (sign) } " " (word) } }
}

pub fn outcome(outcome: Outcome) -> Markup {
    badge(tone(outcome), sign(outcome), &outcome.to_string())
}

pub fn condition(project: &Project, health: &EventHealth) -> Markup {
    let (status, job) = (&health.status, &health.status.event.job);
    match status.summary.last_run.as_ref().map(|run| run.outcome) {
        _ if job.sharing.is_some() && project.outage.get().is_some() => badge("warn", "?", "unknown"),
        _ if !health.problems.is_empty() => badge("bad", "✕", "unhealthy"),
        Some(Outcome::Running) => outcome(Outcome::Running),
        _ if !status.event.is_active(&project.environment) => badge("quiet", "–", "off"),
        _ if status.pause.is_some() => badge("warn", "II", "paused"),
        None => badge("quiet", "○", "no runs"),
        Some(_) => badge("good", "✓", "healthy"),
    }
}

/// What is wrong with an event, with the way to its output, and why it did not run.
pub fn findings(health: &EventHealth) -> Markup {
    html! {
        @for problem in &health.problems {
            p.finding.bad {
                @match problem {
                    Problem::LastRun(run) | Problem::CutShort(run) => {
                        (prose(&sentence(&run.summary()))) ". "
                        a.output href=(run_link(run.id)) { "See its output" }
                    }
                    Problem::Unserved(slot) => { "Its slot of " (time(*slot)) " went unserved." }
                    other => { (prose(&sentence(&other.to_string()))) "." }
                }
            }
        }
        @if let Some(note) = &health.note { p.finding.dim { (prose(&sentence(note))) "." } }
    }
}

/// Links to the runs of this event that have yet to start, retries among them.
pub fn waiting_runs(open: &[ActiveRun], event: &EventId) -> Markup {
    html! {
        @for run in open.iter().filter(|run| run.event == *event && !run.has_started).take(3) {
            p.finding { a.waiting href=(run_link(run.id)) { "Run " (run.id) " is waiting to start →" } }
        }
    }
}

/// Without `project`, the runs are of one event and its name is left out.
pub fn run_table(records: &[Record], project: Option<&Project>) -> Markup {
    html! {
        table.list {
            thead { tr { th { "Outcome" } @if project.is_some() { th { "Event" } } th { "Started" } th.number { "Took" } th { "Details" } } }
            tbody {
                @for run in records {
                    tr {
                        td { a href=(run_link(run.id)) { (outcome(run.outcome)) } }
                        @if let Some(project) = project {
                            td.name { a href=(event_link(&run.event_id())) { (project.schedule.label(&run.event_id())) } }
                        }
                        td.when { a href=(run_link(run.id)) { (time(run.started_at)) } }
                        td.number { (run.duration().map(brief).unwrap_or_default()) }
                        td.details { (prose(&run.notes())) }
                    }
                }
            }
        }
    }
}

pub fn pager(back: Option<(&str, String)>, on: Option<(&str, String)>) -> Markup {
    html! {
        @if back.is_some() || on.is_some() {
            nav.pager aria-label="Pages" {
                @if let Some((label, target)) = back { a rel="prev" href=(target) { "← " (label) } }
                @if let Some((label, target)) = on { a rel="next" href=(target) { (label) " →" } }
            }
        }
    }
}
