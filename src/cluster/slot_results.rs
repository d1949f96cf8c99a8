//! Reading the results of a shared event's slots.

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

#[derive(Default, Deserialize)]
#[serde(default)]
struct SharedFacts {
    #[serde(flatten)]
    timings: StoredTimings,
    results: Vec<String>,
    claims: Vec<String>,
    forgotten: Vec<(i64, i64)>,
    abandoned: Option<i64>,
    queued: Option<i64>,
    open: Vec<SharedOpenSlot>,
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
        let arguments = json!({ "event": event.name, "first": range.start(), "last": range.end() });
        let found: SharedFacts = self.call(&event.app, "slot_facts", arguments)?;
        let claims = found.claims.iter().filter_map(|slot| Some(Series::of(slot.parse().ok()?)));
        let open_slot = |SharedOpenSlot { slot, status, is_catch_up }| {
            let stored = status.and_then(|status| status.parse::<StoredStatus>().ok());
            OpenSlot { slot, status: stored.map_or(SlotStatus::Running, |stored| stored.status), is_catch_up }
        };
        Ok(SlotFacts {
            timings: found.timings.read(),
            results: found.results.iter().filter_map(|member| result_row(member)).collect(),
            claims: claims.filter(|series| series.is_valid()).collect(),
            forgotten: found.forgotten.into_iter().map(|(first, last)| first..=last).collect(),
            abandoned: found.abandoned,
            queued: found.queued,
            open: found.open.into_iter().map(open_slot).collect(),
        })
    }
}
