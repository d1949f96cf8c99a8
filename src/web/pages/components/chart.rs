//! One figure of an event's runs over time. scripts/chart.js draws it, and the text beside it says the same.

use std::time::Duration;

use maud::{Markup, html};
use serde_json::json;

use super::links::run_link;
use super::text::time;
use crate::model::record::Record;
use crate::model::size::Size;
use crate::text::{brief, counted};

/// A run is compared with this many on either side, so that a steady rise makes no outliers.
const NEIGHBOURS: usize = 10;
const FEWEST_TO_COMPARE: usize = 8;
const NAMED_OUTLIERS: usize = 5;

#[derive(Clone, Copy)]
pub enum Measure {
    Duration,
    Lateness,
    Memory,
}

impl Measure {
    fn name(self) -> &'static str {
        ["Duration", "Lateness", "Peak memory"][self as usize]
    }

    /// In milliseconds or bytes.
    fn of(self, run: &Record) -> Option<u64> {
        match self {
            Self::Duration => run.duration_ms.map(i64::unsigned_abs),
            Self::Lateness => run.lateness().and_then(|lateness| lateness.as_millis().try_into().ok()),
            Self::Memory => run.peak_memory().map(|size| size.0),
        }
    }

    fn show(self, value: u64) -> String {
        match self {
            Self::Memory => Size(value).to_string(),
            _ => brief(Duration::from_millis(value)),
        }
    }

    /// A smaller difference is of no interest.
    fn noise(self) -> u64 {
        [100, 2000, 4 << 20][self as usize]
    }
}

struct Point<'a> {
    run: &'a Record,
    value: u64,
    /// The median of it and its neighbours.
    usual: u64,
    is_outlier: bool,
}

fn median(values: impl Iterator<Item = u64>) -> u64 {
    let mut values = Vec::from_iter(values);
    let middle = values.len() / 2;
    if values.is_empty() { 0 } else { *values.select_nth_unstable(middle).1 }
}

/// Oldest first. An outlier differs from its neighbours' median by half of that, and by six times as much as they do.
fn points(measure: Measure, runs: &[Record]) -> Vec<Point<'_>> {
    let mut values = Vec::from_iter(runs.iter().filter_map(|run| Some((run, measure.of(run)?))));
    values.sort_by_key(|(run, _)| run.started_at);
    let point = |(index, &(run, value)): (usize, &(_, u64))| {
        let near = &values[index.saturating_sub(NEIGHBOURS)..values.len().min(index + NEIGHBOURS + 1)];
        let usual = median(near.iter().map(|(_, value)| *value));
        let spread = median(near.iter().map(|(_, value)| value.abs_diff(usual)));
        let bound = spread.saturating_mul(6).max(usual / 2).max(measure.noise());
        Point {
            run,
            value,
            usual,
            is_outlier: near.len() >= FEWEST_TO_COMPARE && value.abs_diff(usual) > bound,
        }
    };
    values.iter().enumerate().map(point).collect()
}

/// Compares the first fifth of the runs with the last.
fn trend(measure: Measure, points: &[Point]) -> Option<String> {
    let fifth = Some(points.len() / 5).filter(|fifth| *fifth >= 3)?;
    let [early, late] = [&points[..fifth], &points[points.len() - fifth..]]
        .map(|part| median(part.iter().map(|point| point.value)));
    let verb = if late > early { "risen" } else { "fallen" };
    (late.abs_diff(early) > measure.noise().max(early / 5))
        .then(|| format!("It has {verb} from {} to {}.", measure.show(early), measure.show(late)))
}

pub fn chart(measure: Measure, runs: &[Record]) -> Markup {
    let points = points(measure, runs);
    let Some(highest) = points.iter().map(|point| point.value).max() else {
        return html! { h2 { (measure.name()) } p.dim { "No run in this range has this figure." } };
    };
    let mark = |point: &Point| match point {
        _ if point.run.outcome.is_failure() => "failed",
        Point { is_outlier: true, .. } => "outlier",
        _ => "usual",
    };
    let rows = points.iter().map(|point| {
        let Point { run, value, usual, .. } = point;
        json!([run.started_at.timestamp_millis(), value, usual, mark(point), run.id, measure.show(*value)])
    });
    let data = json!({ "unit": if matches!(measure, Measure::Memory) { "bytes" } else { "ms" }, "rows": Vec::from_iter(rows) });
    let mut outliers = Vec::from_iter(points.iter().filter(|point| point.is_outlier));
    outliers.sort_by_key(|point| std::cmp::Reverse(point.value.abs_diff(point.usual)));
    html! {
        div.heading {
            h2 { (measure.name()) }
            p.legend.dim aria-hidden="true" { span { b.usual { "●" } " run" } span { b.outlier { "▲" } " outlier" } span { b { "✕" } " failed" } span { "― median" } }
        }
        div.chart data-own data-chart=(data.to_string()) role="img" aria-label={ (measure.name()) " of each run" } {}
        p.dim.summary {
            @if let Some(trend) = trend(measure, &points) { b { (trend) } " " }
            "Median " (measure.show(median(points.iter().map(|point| point.value)))) ", highest " (measure.show(highest))
            ", of " (counted(points.len(), "run")) "."
        }
        ul.outliers {
            @for point in outliers.iter().take(NAMED_OUTLIERS) {
                li { a href=(run_link(point.run.id)) { (time(point.run.started_at)) } ": " (measure.show(point.value)) ", where " (measure.show(point.usual)) " was usual" }
            }
            @if outliers.len() > NAMED_OUTLIERS { li { "and " (outliers.len() - NAMED_OUTLIERS) " more outliers" } }
        }
    }
}
