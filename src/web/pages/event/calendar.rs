//! A year of an event's slots. Each day has the look of its worst result, and leads to its slots.

use std::collections::BTreeMap;

use chrono::{Datelike, Months, NaiveDate};
use maud::{Markup, html};
use serde::Deserialize;

use super::{Subject, Tab, with_head};
use crate::health::audit::SlotHistory;
use crate::model::slot_status::SlotStatus;
use crate::timing::{Span, WrittenTime, Zone, from_unix};
use crate::web::WebResult;
use crate::web::pages::components::badge::Badge;
use crate::web::pages::components::links::{link_about, pager};
use crate::web::pages::{Context, Page};
use crate::web::request::read_field;

const MONTHS: u32 = 12;

#[derive(Deserialize)]
pub struct CalendarQuery {
    id: String,
    /// A day of the last month that is shown.
    #[serde(default)]
    until: String,
}

/// How many slots have each status.
#[derive(Default)]
pub struct StatusCounts(BTreeMap<SlotStatus, u64>);

impl StatusCounts {
    pub fn add(&mut self, status: SlotStatus, slots: u64) {
        *self.0.entry(status).or_default() += slots;
    }

    /// The worst first. An open slot hides no gap, and a declined one hides no success.
    fn by_badge(&self) -> Vec<(Badge, u64)> {
        let rank = |status: SlotStatus| match status {
            SlotStatus::Declined | SlotStatus::ServedByOther => (0, status),
            SlotStatus::Succeeded => (1, status),
            SlotStatus::Due | SlotStatus::Running => (2, status),
            _ => (3 + u8::from(status.is_trouble()), status),
        };
        let mut counts = Vec::from_iter(&self.0);
        counts.sort_by_key(|(status, _)| std::cmp::Reverse(rank(**status)));
        let alike = counts.chunk_by(|one, next| Badge::of_slot(*one.0) == Badge::of_slot(*next.0));
        alike
            .map(|alike| (Badge::of_slot(*alike[0].0), alike.iter().map(|(_, slots)| **slots).sum()))
            .collect()
    }

    /// "1 failed, 23 succeeded"
    fn describe(&self) -> String {
        Vec::from_iter(self.by_badge().iter().map(|(badge, slots)| format!("{slots} {}", badge.word)))
            .join(", ")
    }

    /// It is the legend too.
    pub fn badges(&self) -> Markup {
        html! { p.counts { @for (badge, slots) in self.by_badge() { span { b { (slots) } " " (badge) } } } }
    }
}

pub fn read_date(name: &str, text: &str) -> WebResult<Option<NaiveDate>> {
    read_field(name, text, |text| match WrittenTime::parse(text) {
        Ok(WrittenTime::Date(date)) => Ok(date),
        _ => Err("write a date like 2027-03-14".to_owned()),
    })
}

/// From the start of one day to the end of another.
pub fn span_of(zone: &Zone, first: NaiveDate, last: NaiveDate) -> Span {
    Span {
        first: from_unix(WrittenTime::Date(first).first(zone)),
        last: from_unix(WrittenTime::Date(last).last(zone)),
    }
}

/// It takes a step for each day and each series, not for each slot.
fn by_day(history: &SlotHistory, zone: &Zone, first: NaiveDate) -> BTreeMap<NaiveDate, StatusCounts> {
    let mut counts: BTreeMap<NaiveDate, StatusCounts> = BTreeMap::new();
    let mut days = first.iter_days().map(|day| (day, WrittenTime::Date(day).last(zone))).peekable();
    for (series, status) in history.parts() {
        let mut rest = Some(series);
        while let Some(series) = rest {
            while days.next_if(|(_, end)| *end < series.first).is_some() {}
            let Some(&(day, end)) = days.peek() else { return counts };
            counts.entry(day).or_default().add(status, series.until(end).map_or(0, |part| part.count()));
            rest = series.after(end);
        }
    }
    counts
}

pub fn page(context: &Context, query: CalendarQuery) -> WebResult<Page> {
    let subject = Subject::find(context, &query.id)?;
    let (zone, today) = (&subject.zone, subject.zone.local(context.now).date_naive());
    let month_of = |day: NaiveDate| day.with_day(1).unwrap_or(day);
    let last = month_of(read_date("until", &query.until)?.unwrap_or(today).min(today));
    let (first, next) = (last - Months::new(MONTHS - 1), last + Months::new(1));
    let history = subject.slot_history(context, span_of(zone, first, next.pred_opt().unwrap_or(next)))?;
    let (days, mut all) = (by_day(&history, zone, first), StatusCounts::default());
    days.values().flat_map(|counts| &counts.0).for_each(|(status, slots)| all.add(*status, *slots));
    // The months before its first slot would be empty.
    let earliest = days.keys().next().map_or(last, |day| month_of(*day));
    let months = (0..MONTHS).map(|back| last - Months::new(back)).take_while(|month| *month >= earliest);
    let target = |day: NaiveDate| link_about(&subject.id, "calendar", &[("until", &day.to_string())]);
    let earlier = (earliest == first).then(|| ("Earlier", target(last - Months::new(MONTHS))));
    let later = (next <= today).then(|| ("Later", target(last + Months::new(MONTHS))));
    let content = html! {
        section #calendar .card data-live {
            div.heading { h2 { "Slots by day, in " (zone.name()) } (all.badges()) }
            @if days.is_empty() { p.dim { "No slot is on record for the twelve months up to " (last.format("%B %Y")) "." } }
            div.months { @for first in months { (month(&subject, first, today, &days)) } }
            (pager(earlier, later))
        }
    };
    with_head(context, &subject, Tab::Calendar, content)
}

fn month(
    subject: &Subject,
    first: NaiveDate,
    today: NaiveDate,
    days: &BTreeMap<NaiveDate, StatusCounts>,
) -> Markup {
    html! {
        div.month {
            h3 { (first.format("%B %Y")) }
            div.days {
                @for name in ["Mo", "Tu", "We", "Th", "Fr", "Sa", "Su"] { span.weekday aria-hidden="true" { (name) } }
                @for _ in 0..first.weekday().num_days_from_monday() { span {} }
                @for day in first.iter_days().take_while(|day| day.month() == first.month()) {
                    @let (counts, current) = (days.get(&day), (day == today).then_some("date"));
                    @if let Some((counts, (worst, _))) = counts.zip(counts.and_then(|counts| counts.by_badge().first().copied())) {
                        @let caption = format!("{}: {}", day.format("%B %-d"), counts.describe());
                        a.(worst.tone) href=(link_about(&subject.id, "day", &[("date", &day.to_string())])) title=(caption) aria-label=(caption) aria-current=[current] {
                            (day.day()) b { (worst.sign) }
                        }
                    } @else {
                        span aria-current=[current] { (day.day()) }
                    }
                }
            }
        }
    }
}
