//! Reading the results of a shared event's slots.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;

use super::Cluster;
use super::registration::StoredTimings;
use crate::model::name::EventId;
use crate::model::result_row::ResultRow;
use crate::model::slot_facts::{OpenSlot, SlotFacts, SlotRange};
use crate::model::slot_status::SlotStatus;
use crate::model::slot_status::StoredStatus;
use crate::state::Result;
use crate::timing::Series;

/// Redis has a member for each claim, so more than this many are first only counted.
const MOST_LISTED_CLAIMS: u32 = 16;

#[derive(Default, Deserialize)]
#[serde(default)]
struct SharedFacts {
    #[serde(flatten)]
    timings: StoredTimings,
    results: Vec<String>,
    claims: Vec<String>,
    unlisted_claims: Option<UnlistedClaims>,
    forgotten: Vec<(i64, i64)>,
    abandoned: Option<i64>,
    queued: Option<i64>,
    open: Vec<SharedOpenSlot>,
}

#[derive(Deserialize)]
struct UnlistedClaims {
    count: u64,
    /// No claim is kept at or below it.
    floor: Option<i64>,
}

impl UnlistedClaims {
    /// Each slot that has a result or an open run has been claimed. So if there are no more claims than those, they
    /// are the same. There are more if release 92f9112 has served a slot, since it stores no result.
    fn implied_by(&self, facts: &SlotFacts, range: &SlotRange) -> Option<Vec<Series>> {
        let before = self.floor.unwrap_or(i64::MIN).max(range.start().saturating_sub(1));
        let in_range = |series: Series| series.after(before)?.until(*range.end());
        let mut claims = Vec::from_iter(facts.stored().filter_map(|(series, _)| in_range(series)));
        let last = claims.last().map(|series| series.last);
        let later =
            BTreeSet::from_iter(facts.open.iter().map(|open| open.slot).filter(|slot| Some(*slot) > last));
        claims.extend(later.into_iter().map(Series::of).filter_map(in_range));
        (claims.iter().map(|series| series.count()).sum::<u64>() == self.count).then_some(claims)
    }
}

#[derive(Deserialize)]
struct SharedOpenSlot {
    slot: i64,
    /// If its lease has run out, what the next sweep will store.
    status: Option<String>,
    is_catch_up: bool,
}

/// A member of `results:EVENT` is `FIRST LAST NOTED_AT TEXT`.
fn result_row(member: &str) -> Option<ResultRow> {
    let mut fields = member.splitn(4, ' ');
    let (first, last) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    Some(ResultRow { first, last, text: fields.nth(1)?.to_owned() })
}

impl Cluster {
    pub(super) fn read_slot_facts(&self, event: &EventId, range: &SlotRange) -> Result<SlotFacts> {
        let (facts, unlisted) = self.ask_for_slot_facts(event, range, Some(MOST_LISTED_CLAIMS))?;
        match unlisted.map(|unlisted| unlisted.implied_by(&facts, range)) {
            None => Ok(facts),
            Some(Some(claims)) => Ok(SlotFacts { claims, ..facts }),
            Some(None) => Ok(self.ask_for_slot_facts(event, range, None)?.0),
        }
    }

    fn ask_for_slot_facts(
        &self,
        event: &EventId,
        range: &SlotRange,
        most_claims: Option<u32>,
    ) -> Result<(SlotFacts, Option<UnlistedClaims>)> {
        let arguments = json!({ "event": event.name, "first": range.start(), "last": range.end(), "most_claims": most_claims });
        let found: SharedFacts = self.call(&event.app, "slot_facts", arguments)?;
        let claims = found.claims.iter().filter_map(|slot| Some(Series::of(slot.parse().ok()?)));
        let open_slot = |SharedOpenSlot { slot, status, is_catch_up }| {
            let stored = status.and_then(|status| status.parse::<StoredStatus>().ok());
            OpenSlot { slot, status: stored.map_or(SlotStatus::Running, |stored| stored.status), is_catch_up }
        };
        let facts = SlotFacts {
            timings: found.timings.read(),
            results: found.results.iter().filter_map(|member| result_row(member)).collect(),
            claims: claims.filter(|series| series.is_valid()).collect(),
            forgotten: found.forgotten.into_iter().map(|(first, last)| first..=last).collect(),
            abandoned: found.abandoned,
            queued: found.queued,
            open: found.open.into_iter().map(open_slot).collect(),
        };
        Ok((facts, found.unlisted_claims))
    }
}
