//! One day of an event: its gaps, and each slot with its runs.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use maud::{Markup, html};
use serde::Deserialize;

use super::calendar::{StatusCounts, read_date, span_of};
use super::{Subject, Tab, with_head};
use crate::health::audit::{StatusRange, Tally};
use crate::model::name::EventId;
use crate::model::record::Record;
use crate::model::slot_status::SlotStatus;
use crate::state::Filter;
use crate::text::{brief, counted, rfc3339};
use crate::timing::{Slot, Zone};
use crate::web::WebResult;
use crate::web::pages::components::badge::Badge;
use crate::web::pages::components::links::{link_about, pager, run_link};
use crate::web::pages::components::text::{clock_in, prose, statement};
use crate::web::pages::{Context, Page};
use crate::web::request::read_span;

const SLOTS_ON_PAGE: usize = 100;
const RANGES_ON_PAGE: usize = 50;
const RUNS_OF_SLOT: usize = 5;
const MOST_RECORDS: u32 = 5000;

#[derive(Deserialize)]
pub struct DayQuery {
    id: String,
    #[serde(default)]
    date: String,
    /// The page is the one that has this slot.
    #[serde(default)]
    slot: String,
}

pub fn day_link(event: &EventId, zone: &Zone, slot: Slot) -> String {
    let date = zone.local(slot).date_naive().to_string();
    format!(
        "{}#slot-{}",
        link_about(event, "day", &[("date", &date), ("slot", &rfc3339(slot))]),
        slot.timestamp()
    )
}

pub fn page(context: &Context, query: DayQuery) -> WebResult<Page> {
    let subject = Subject::find(context, &query.id)?;
    let (id, zone, today) = (&subject.id, &subject.zone, subject.zone.local(context.now).date_naive());
    let date = read_date("date", &query.date)?.unwrap_or(today);
    let wanted = read_span("slot", &query.slot, &|| Ok(zone.clone()))?.map(|span| span.first);
    let history = subject.slot_history(context, span_of(zone, date, date))?;
    let (mut counts, mut slots) = (StatusCounts::default(), Vec::new());
    for (series, status) in history.parts() {
        counts.add(status, series.count());
        slots.extend(series.slots().map(|slot| (slot, status)));
    }
    let index = slots.partition_point(|(slot, _)| Some(*slot) < wanted).min(slots.len().saturating_sub(1));
    let offset = index / SLOTS_ON_PAGE * SLOTS_ON_PAGE;
    let shown = &slots[offset..slots.len().min(offset + SLOTS_ON_PAGE)];
    let runs = runs_by_slot(context, id, shown)?;
    let page_at = |label, index: Option<usize>| {
        let (slot, _) = slots.get(index?)?;
        Some((label, link_about(id, "day", &[("date", &date.to_string()), ("slot", &rfc3339(*slot))])))
    };
    let day_at = |label, date: Option<NaiveDate>| {
        Some((label, link_about(id, "day", &[("date", &date?.to_string())])))
    };
    let ranges = Tally::of(&history).ranges;
    let content = html! {
        section #day .stack data-live {
            div.heading.title { h2 { (date.format("%A, %B %-d, %Y")) ", in " (zone.name()) } (counts.badges()) }
            @if !ranges.is_empty() {
                div #gaps .card {
                    h2 { "Gaps and unknown slots" }
                    ul.slots { @for range in ranges.iter().take(RANGES_ON_PAGE) { (gap(&subject, range)) } }
                    @if ranges.len() > RANGES_ON_PAGE { p.dim { "and " (ranges.len() - RANGES_ON_PAGE) " more" } }
                }
            }
            @if shown.is_empty() {
                p.card.empty { (if date > today { "That day has not come." } else { "No slot of that day is on record." }) }
            } @else {
                div #slots .card.flush {
                    table.list {
                        thead { tr { th { "Slot" } th { "Result" } th { "Runs" } } }
                        tbody { @for (slot, status) in shown { (row(&subject, *slot, *status, runs.get(slot).map_or(&[], Vec::as_slice))) } }
                    }
                }
            }
            (pager(
                page_at("Earlier slots", offset.checked_sub(1)).or(day_at("The day before", date.pred_opt())),
                page_at("Later slots", Some(offset + SLOTS_ON_PAGE)).or(day_at("The day after", date.succ_opt().filter(|next| *next <= today))),
            ))
        }
    };
    with_head(context, &subject, Tab::Calendar, content)
}

/// Each slot's newest first.
fn runs_by_slot(
    context: &Context,
    event: &EventId,
    slots: &[(Slot, SlotStatus)],
) -> WebResult<BTreeMap<Slot, Vec<Record>>> {
    let mut runs: BTreeMap<Slot, Vec<Record>> = BTreeMap::new();
    let Some(((first, _), (last, _))) = slots.first().zip(slots.last()) else { return Ok(runs) };
    let slots = Some(first.timestamp()..=last.timestamp());
    for run in context.project.history(&Filter {
        event: Some(event.clone()),
        slots,
        limit: MOST_RECORDS,
        ..Filter::default()
    })? {
        runs.entry(run.slot.unwrap_or_default()).or_default().push(run);
    }
    Ok(runs)
}

fn gap(subject: &Subject, &StatusRange { first, last, slots, status }: &StatusRange) -> Markup {
    let zone = &subject.zone;
    let again = if status.is_gap() { "" } else { "true" };
    let backfill = link_about(
        &subject.id,
        "backfill",
        &[("since", &rfc3339(first)), ("until", &rfc3339(last)), ("again", again)],
    );
    html! {
        li data-key=(first.timestamp()) {
            span {
                (Badge::of_slot(status)) " "
                a href=(day_link(&subject.id, zone, first)) { (clock_in(zone, first)) @if last > first { " to " (clock_in(zone, last)) } }
                span.dim { ", " (counted(slots, "slot")) ": " (prose(status.reason())) }
            }
            @if subject.declared.is_some() { a.backfill href=(backfill) { "Backfill…" } }
        }
    }
}

fn row(subject: &Subject, slot: Slot, status: SlotStatus, runs: &[Record]) -> Markup {
    let had_run =
        !matches!(status, SlotStatus::Missed | SlotStatus::Due | SlotStatus::Running | SlotStatus::Unknown);
    // Of many shards, those that failed matter most.
    let mut named = Vec::from_iter(runs);
    named.sort_by_key(|run| runs.len() > RUNS_OF_SLOT && !run.outcome.is_failure());
    html! {
        tr id={ "slot-" (slot.timestamp()) } {
            td.when { (clock_in(&subject.zone, slot)) }
            td { (Badge::of_slot(status)) }
            td.details.wide {
                @for run in named.iter().take(RUNS_OF_SLOT) {
                    p {
                        a href=(run_link(run.id)) { (run.outcome) @if let Some(length) = run.duration() { ", " (brief(length)) } }
                        @let notes = run.in_past_tense().notes();
                        @if !notes.is_empty() { ": " (prose(&notes)) }
                    }
                }
                @if runs.len() > RUNS_OF_SLOT { p { "and " (runs.len() - RUNS_OF_SLOT) " more" } }
                @if runs.is_empty() {
                    (statement(status.reason()))
                    @if had_run { " Its record is not kept." } @else if status == SlotStatus::Running { " " a href="now" { "See what is waiting" } }
                }
            }
        }
    }
}
