//! The audit of several events, for the command and the API.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use serde::Serialize;

use super::{KnownEvent, Project, Refusal, Wording};
use crate::health::audit::{StatusRange, Tally};
use crate::model::job::shell_word;
use crate::model::name::{EventId, Name};
use crate::model::slot_status::SlotResult;
use crate::state::Result;
use crate::text::rfc3339;
use crate::timing::Span;

const DEFAULT_LENGTH: TimeDelta = TimeDelta::days(7);

pub struct Audit {
    pub event: EventId,
    pub tally: Tally,
    /// The command that would close the gaps.
    pub backfill: Option<String>,
}

impl Audit {
    /// The seven days that end then.
    pub fn default_span(last: DateTime<Utc>) -> Span {
        Span { first: last - DEFAULT_LENGTH + TimeDelta::seconds(1), last }
    }

    pub fn span(
        since: Option<DateTime<Utc>>,
        until: Option<Span>,
        now: DateTime<Utc>,
        wording: &Wording,
    ) -> std::result::Result<Span, Refusal> {
        let last = until.map_or(now, |until| until.last);
        let first = since.unwrap_or(Self::default_span(last.min(now)).first);
        wording.check_past("since", first, now)?;
        wording.check_order(first, last)?;
        Ok(Span { first, last })
    }
}

impl Project {
    /// Parents come first, so that the backfills can be run in this order. Each of those ends in `flags`.
    pub fn audit(
        &self,
        mut events: Vec<KnownEvent>,
        span: Span,
        now: DateTime<Utc>,
        flags: &[String],
    ) -> Result<Vec<Audit>> {
        let depths = self.schedule.depths();
        events.sort_by_key(|(event, _)| depths.get(event).copied());
        let tallies = self.map_slot_histories(&events, span.range(), now, |history| Tally::of(&history))?;
        let audit = |((event, declared), tally): (KnownEvent, Tally)| {
            let backfill = declared.and_then(|_| self.backfill_command(&event, &tally, flags));
            Audit { event, tally, backfill }
        };
        Ok(events.into_iter().zip(tallies).map(audit).collect())
    }

    fn backfill_command(&self, event: &EventId, tally: &Tally, flags: &[String]) -> Option<String> {
        let (first, last) = (tally.gaps().next()?.first, tally.gaps().next_back()?.last);
        let label = Some(self.schedule.label(event)).filter(|label| !label.starts_with('-'));
        let label = label.unwrap_or_else(|| event.to_string());
        let flags: String = flags.iter().map(|flag| format!(" {flag}")).collect();
        let (since, until) = (rfc3339(first), rfc3339(last));
        Some(format!("sched backfill {} --since {since} --until {until}{flags}", shell_word(&label)))
    }
}

/// An audit in the form that `audit --json` prints.
#[derive(Serialize)]
pub struct AuditJson<'a> {
    app: &'a Name,
    event: &'a Name,
    expected: u64,
    #[serde(flatten)]
    counts: BTreeMap<SlotResult, u64>,
    gaps: Vec<RangeJson>,
    unknowns: Vec<RangeJson>,
    backfill: Option<&'a str>,
}

#[derive(Serialize)]
struct RangeJson {
    from: DateTime<Utc>,
    until: DateTime<Utc>,
    slots: u64,
    result: SlotResult,
    reason: &'static str,
}

impl Audit {
    pub fn to_json(&self) -> AuditJson<'_> {
        let Self { event, tally, backfill } = self;
        let json = |&StatusRange { first, last, slots, status }| RangeJson {
            from: first,
            until: last,
            slots,
            result: status.result(),
            reason: status.reason(),
        };
        AuditJson {
            app: &event.app,
            event: &event.name,
            expected: tally.expected(),
            counts: SlotResult::ALL.map(|result| (result, tally.count(result))).into(),
            gaps: tally.gaps().map(json).collect(),
            unknowns: tally.ranges.iter().filter(|range| !range.status.is_gap()).map(json).collect(),
            backfill: backfill.as_deref(),
        }
    }
}
