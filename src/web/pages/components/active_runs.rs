//! A list of runs that are running or waiting.

use maud::{Markup, html};

use super::badge::Badge;
use super::links::{event_link, run_link};
use super::text::{statement, time};
use crate::model::reason::Reason;
use crate::project::ActiveRun;
use crate::text::brief_so_far;
use crate::web::pages::Context;

pub fn active_run_table(context: &Context, runs: &[ActiveRun]) -> Markup {
    html! {
        table.list {
            thead { tr { th { "State" } th { "Event" } th { "Host" } th.number { "For" } th { "Details" } } }
            tbody {
                @for run in runs {
                    @let attempt = &run.attempt;
                    tr data-key=(attempt.id) {
                        td { a href=(run_link(attempt.id)) { (Badge::of_active_run(run)) } }
                        td.name { a href=(event_link(&attempt.event)) { (context.project.schedule.label(&attempt.event)) } }
                        td { (run.host) }
                        td.number { (brief_so_far(run.elapsed(context.now))) }
                        td.details {
                            @if let Some(cause) = cause(run) { b { (statement(&cause)) } " " }
                            @if let Some(slot) = attempt.slot { "For " (time(slot)) ". " }
                            @if !attempt.notes().is_empty() { (statement(&attempt.notes().join("; "))) }
                        }
                    }
                }
            }
        }
    }
}

fn cause(run: &ActiveRun) -> Option<String> {
    run.waits_for
        .as_ref()
        .map(|cause| format!("it is waiting to start: {cause}"))
        .or(run.is_lost.then(|| format!("{}, and its processes live", Reason::SupervisorDied)))
}
