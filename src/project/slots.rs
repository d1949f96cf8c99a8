//! The results of an event's slots, whether this host or Redis has them.

use chrono::{DateTime, Utc};

use super::Project;
use crate::health::CLAIM_GRACE;
use crate::health::audit::{Place, SlotHistory};
use crate::model::claim::TickMode;
use crate::model::event::Event;
use crate::model::name::EventId;
use crate::model::slot_facts::SlotRange;
use crate::state::{Backend, Filter, Result};

impl Project {
    /// `declared` is `None` for an event that the schedule no longer has. The range ends at `now` at the latest.
    pub fn slot_history(
        &self,
        event: &EventId,
        declared: Option<&Event>,
        range: SlotRange,
        now: DateTime<Utc>,
    ) -> Result<SlotHistory> {
        let mut history =
            SlotHistory::new(*range.start()..=now.timestamp().min(*range.end()), now - CLAIM_GRACE);
        let read = |history: &mut SlotHistory, place, backend: &dyn Backend| {
            let found = backend.slot_facts_by_name(&self.schedule, event, declared, history.range());
            found.map(|found| history.add(place, found))
        };
        let has_redis = self.cluster.options.url.is_some();
        let is_shared = declared.map_or(has_redis, |declared| declared.job.sharing.is_some());
        if is_shared {
            self.query_redis(|cluster| read(&mut history, Place::Redis, cluster));
        }
        read(&mut history, Place::ThisHost, &*self.state)?;
        if !is_shared && has_redis && history.was_shared() {
            self.query_redis(|cluster| read(&mut history, Place::Redis, cluster));
        }
        if history.lacks_results() {
            let all = Filter { event: Some(event.clone()), limit: u32::MAX, ..Filter::default() };
            history.add_records(&self.history(&all)?);
        }
        if let Some(Event { job, .. }) = declared {
            history.close_served_gaps(|slot, occurrences| {
                self.query(job, |backend| backend.served_by_other(job, slot, occurrences, TickMode::Live))
            })?;
        }
        Ok(history)
    }
}
