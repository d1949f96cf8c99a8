//! A list of run records.

use maud::{Markup, html};

use super::badge::Badge;
use super::links::{event_link, run_link};
use super::text::{prose, time};
use crate::model::record::Record;
use crate::project::Project;
use crate::text::brief;

/// Without `project`, the runs are of one event and its name is left out.
pub fn run_table(records: &[Record], project: Option<&Project>) -> Markup {
    html! {
        table.list {
            thead { tr { th { "Outcome" } @if project.is_some() { th { "Event" } } th { "Started" } th.number { "Took" } th { "Details" } } }
            tbody {
                @for run in records {
                    tr data-key=(run.id) {
                        td { a href=(run_link(run.id)) { (Badge::of_outcome(run.outcome)) } }
                        @if let Some(project) = project {
                            td.name { a href=(event_link(&run.event_id())) { (project.schedule.label(&run.event_id())) } }
                        }
                        td.when { a href=(run_link(run.id)) tabindex="-1" { (time(run.started_at)) } }
                        td.number { (run.duration().map(brief).unwrap_or_default()) }
                        td.details { (prose(&run.in_past_tense().notes())) }
                    }
                }
            }
        }
    }
}
