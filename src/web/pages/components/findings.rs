//! What is wrong with an event, with the way to its cause, and why it did not run.

use maud::{Markup, html};

use super::links::{link_about, run_link};
use super::text::{prose, relative, statement, time};
use crate::health::Problem;
use crate::project::{EventHealth, Note};

pub fn findings(health: &EventHealth) -> Markup {
    html! {
        @for problem in &health.problems {
            p.finding.(if matches!(problem, Problem::Unknown) { "warn" } else { "bad" }) {
                @match problem {
                    Problem::LastRun(run) | Problem::CutShort(run) => {
                        @let shard = run.describe_shard().map(|shard| shard + ": ").unwrap_or_default();
                        (statement(&(shard + &run.summary())))
                    }
                    other => { (statement(&other.to_string())) }
                }
                @if let Some(run) = problem.run() {
                    " " a.output href=(run_link(run)) { "See its output" }
                } @else if matches!(problem, Problem::Unserved(_) | Problem::LostSlot(..) | Problem::ParentFailed(..)) {
                    " " a.output href=(link_about(health.status.event.id(), "calendar", &[])) { "See the calendar" }
                }
            }
        }
        @match &health.note {
            Some(Note::Present(text)) => { p.finding.dim { (statement(text)) } }
            Some(Note::LastSkip(skip)) => {
                p.finding.dim {
                    "A run was skipped " (relative(skip.started_at)) ", at " (time(skip.started_at)) ": "
                    (prose(&skip.detail().unwrap_or_default())) "."
                }
            }
            None => {}
        }
    }
}
