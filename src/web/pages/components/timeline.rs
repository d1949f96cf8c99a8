//! The past and the coming day, by quarters of an hour.
//!
//! A bar counts events rather than runs, so one that runs every minute does not hide a pile-up.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use maud::{Markup, html};

use super::links::event_link;
use super::text::time;
use crate::model::event::Event;
use crate::model::record::Outcome;
use crate::project::{EventHealth, Project};
use crate::scheduler::plan::SECOND;
use crate::state::{QUARTER_SECONDS, Quarter, quarter_of};
use crate::text::{counted, rfc3339};
use crate::timing::{Rule, from_unix};
use crate::web::WebResult;

const DAY: usize = 96;
const WIDTH: usize = 2 * DAY;
const HEIGHT: f64 = 100.0;
const NAMED_IN_BAR: usize = 6;

/// In rising order of what is worth showing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    Idle,
    Due,
    Ran,
    Failed,
}

/// The present quarter is at `DAY`.
type Row = [Mark; WIDTH];

pub struct Timeline<'a> {
    first: Quarter,
    rows: Vec<(&'a Event, Row)>,
    lacks_shared_runs: bool,
}

impl<'a> Timeline<'a> {
    pub fn of(project: &Project, events: &[&EventHealth<'a>], now: DateTime<Utc>) -> WebResult<Self> {
        let mut timeline =
            Self { first: quarter_of(now) - DAY as i64, rows: Vec::new(), lacks_shared_runs: false };
        let mut coming = HashMap::new();
        let statuses: Vec<_> = events.iter().map(|health| &health.status).collect();
        let events: Vec<_> = statuses.iter().map(|status| status.event).collect();
        let activities = project.query_each(&events, |backend, event| backend.activity(event.id()))?;
        for (status, activity) in statuses.into_iter().zip(activities) {
            let (event, summary, mut row) = (status.event, &status.summary, [Mark::Idle; WIDTH]);
            let free_from = status.pause.as_ref().map_or(Some(now), |pause| pause.note.until);
            if let Some(free_from) = free_from.filter(|_| status.next_run.is_some()) {
                // It is expected to take as long as last time.
                let length = summary.last_result.as_ref().and_then(|run| run.duration_ms).unwrap_or(0)
                    / 1000
                    / QUARTER_SECONDS;
                for due in coming
                    .entry((event.rule.signature(), free_from))
                    .or_insert_with(|| timeline.due(&event.rule, free_from))
                    .iter()
                {
                    timeline.mark(&mut row, *due, due + length, Mark::Due);
                }
            }
            for (quarter, failed) in activity.quarters() {
                timeline.mark(&mut row, quarter, quarter, if failed { Mark::Failed } else { Mark::Ran });
            }
            if let Some(run) = summary.last_run.as_ref().filter(|run| run.outcome == Outcome::Running) {
                timeline.mark(&mut row, quarter_of(run.started_at), quarter_of(now), Mark::Ran);
            }
            timeline.rows.push((event, row));
        }
        timeline.lacks_shared_runs = events.iter().any(|event| project.is_unknown(&event.job));
        Ok(timeline)
    }

    fn start_of(&self, index: usize) -> DateTime<Utc> {
        from_unix((self.first + index as i64) * QUARTER_SECONDS)
    }

    /// The coming quarters that have a slot, at one search each.
    fn due(&self, rule: &Rule, from: DateTime<Utc>) -> Vec<Quarter> {
        let next = |after| rule.slots(after, self.start_of(WIDTH) - SECOND).next().map(quarter_of);
        let following =
            |quarter: &Quarter| next(DateTime::from_timestamp_secs((quarter + 1) * QUARTER_SECONDS - 1)?);
        std::iter::successors(next(from), following).collect()
    }

    fn mark(&self, row: &mut Row, from: Quarter, to: Quarter, mark: Mark) {
        let index = |quarter: Quarter| quarter.saturating_sub(self.first).clamp(0, WIDTH as i64) as usize;
        for cell in row.get_mut(index(from)..index(to.saturating_add(1))).unwrap_or_default() {
            *cell = mark.max(*cell);
        }
    }

    fn active(&self, index: usize) -> impl Iterator<Item = &(&'a Event, Row)> {
        self.rows.iter().filter(move |(_, row)| row[index] != Mark::Idle)
    }

    pub fn pile_ups(&self) -> Markup {
        let counts: Vec<usize> = (0..WIDTH).map(|index| self.active(index).count()).collect();
        let tallest = counts.iter().copied().max().unwrap_or(0).max(3);
        let busiest =
            (DAY + 1..WIDTH).rev().max_by_key(|index| counts[*index]).filter(|index| counts[*index] > 1);
        let height = |count: usize| (count as f64 / tallest as f64 * HEIGHT).ceil();
        html! {
            div.heading {
                h2 { "Past and coming 24 hours" }
                @if let Some(index) = busiest {
                    p.dim { "Busiest ahead: " b { (counted(counts[index], "event")) } " at " (time(self.start_of(index))) }
                }
            }
            div.marks aria-hidden="true" {
                svg { @for index in (0..WIDTH).filter(|index| self.active(*index).any(|(_, row)| row[*index] == Mark::Failed)) {
                    text x=(format!("{:.2}%", (index as f64 + 0.4) * 100.0 / WIDTH as f64)) y="11" { "✕" }
                } }
            }
            svg.bars viewBox=(format!("0 0 {WIDTH} {HEIGHT}")) preserveAspectRatio="none" role="img" aria-label="Events that ran or are due in each quarter of an hour" {
                @for (index, count) in counts.iter().copied().enumerate().filter(|(_, count)| *count > 0) {
                    @let failed = self.active(index).filter(|(_, row)| row[index] == Mark::Failed).count();
                    g {
                        title data-at=(rfc3339(self.start_of(index))) { (self.caption(index, count, failed)) }
                        rect.(if index > DAY { "due" } else { "ran" }) x=(index) y=(HEIGHT - height(count)) width="0.8" height=(height(count)) {}
                        @if failed > 0 { rect.failed x=(index) y=(HEIGHT - height(count)) width="0.8" height=(height(failed)) {} }
                    }
                }
                (now_line(HEIGHT))
            }
            (self.axis())
            p.legend.dim {
                span { i.ran {} "ran" } span { b.bad aria-hidden="true" { "✕" } " failed" } span { i.due {} "due" }
                span { "Each bar counts the events in a quarter of an hour; the full height is " (tallest) "." }
                @if self.lacks_shared_runs { b { "The past of shared events is unknown, and left out." } }
            }
        }
    }

    fn caption(&self, index: usize, count: usize, failed: usize) -> String {
        let names: Vec<&str> =
            self.active(index).take(NAMED_IN_BAR).map(|(event, _)| event.id().name.as_str()).collect();
        let failed = if failed > 0 { format!(", {failed} failed") } else { String::new() };
        format!(
            "{}{failed} ({}{})",
            counted(count, "event"),
            names.join(", "),
            if count > names.len() { ", …" } else { "" }
        )
    }

    fn axis(&self) -> Markup {
        html! {
            div.axis {
                @for index in (0..=WIDTH).step_by(DAY / 2) {
                    span { @if index == DAY { b { "now" } } @else { time.clock datetime=(rfc3339(self.start_of(index))) { (self.start_of(index).format("%R UTC")) } } }
                }
            }
        }
    }

    /// A line for each of the events on one page of the list.
    pub fn rows(&self, project: &Project, events: &[&Event]) -> Markup {
        html! {
            @for (event, row) in self.rows.iter().filter(|(event, _)| events.iter().any(|shown| std::ptr::eq(*shown, *event))) {
                div.lane data-key=(event.id()) {
                    a href=(event_link(event.id())) { (project.schedule.label(event.id())) }
                    svg viewBox=(format!("0 0 {WIDTH} 10")) preserveAspectRatio="none" aria-hidden="true" {
                        @for (index, length, mark) in stretches(row) {
                            @match mark {
                                Mark::Idle => {}
                                Mark::Failed => { rect.failed x=(index) y="0" width=(length) height="10" {} }
                                Mark::Ran => { rect.ran x=(index) y="5" width=(length) height="5" {} }
                                Mark::Due => { rect.due x=(index) y="5" width=(length) height="5" {} }
                            }
                        }
                        (now_line(10.0))
                    }
                }
            }
        }
    }
}

fn now_line(height: f64) -> Markup {
    html! { line.now x1=(DAY as f64 + 0.4) x2=(DAY as f64 + 0.4) y1="0" y2=(height) {} }
}

/// Where each series of equal marks starts, and its length.
fn stretches(row: &Row) -> impl Iterator<Item = (usize, usize, Mark)> {
    row.chunk_by(PartialEq::eq)
        .scan(0, |index, marks| Some((std::mem::replace(index, *index + marks.len()), marks.len(), marks[0])))
}
