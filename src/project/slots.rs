//! The results of an event's slots, whether this host or Redis has them.

use chrono::{DateTime, Utc};

use super::{KnownEvent, Project, identify};
use crate::health::CLAIM_GRACE;
use crate::health::audit::{SlotHistory, Storage, Tally};
use crate::model::claim::TickMode;
use crate::model::event::Event;
use crate::model::slot_facts::SlotRange;
use crate::state::{Backend, Filter, Result};

/// Redis's facts are held for this many events at a time.
const EVENTS_AT_ONCE: usize = 250;

impl Project {
    /// The range ends at `now` at the latest.
    pub fn slot_history(&self, event: &Event, range: SlotRange, now: DateTime<Utc>) -> Result<SlotHistory> {
        Ok(self.map_slot_histories(&[identify::declared(event)], range, now, |history| history)?.remove(0))
    }

    /// What `sum_up` makes of each event's history.
    pub fn map_slot_histories<T>(
        &self,
        events: &[KnownEvent],
        range: SlotRange,
        now: DateTime<Utc>,
        sum_up: impl Fn(SlotHistory) -> T,
    ) -> Result<Vec<T>> {
        self.map_stored_histories(events, range, now, |mut history, event| {
            self.add_records(&mut history, event)?;
            self.close_served_gaps(&mut history, event)?;
            Ok(sum_up(history))
        })
    }

    /// It reads no records, so that it is cheap enough for each scrape. A slot that release 92f9112 has served is
    /// therefore unknown.
    pub fn quick_tallies(
        &self,
        events: &[KnownEvent],
        range: SlotRange,
        now: DateTime<Utc>,
    ) -> Result<Vec<Tally>> {
        self.map_stored_histories(events, range, now, |mut history, event| {
            self.close_served_gaps(&mut history, event)?;
            Ok(Tally::of(&history))
        })
    }

    fn map_stored_histories<T>(
        &self,
        events: &[KnownEvent],
        range: SlotRange,
        now: DateTime<Utc>,
        sum_up: impl Fn(SlotHistory, &KnownEvent) -> Result<T>,
    ) -> Result<Vec<T>> {
        let empty =
            || SlotHistory::new(*range.start()..=now.timestamp().min(*range.end()), now - CLAIM_GRACE);
        let (range, has_redis) = (empty().range().clone(), self.has_redis());
        let is_shared =
            |declared: &Option<&Event>| declared.map_or(has_redis, |event| event.job.sharing.is_some());
        let read = |backend: &dyn Backend, (event, declared): &KnownEvent| {
            backend.slot_facts_by_name(&self.schedule, event, *declared, &range)
        };
        let mut sums = Vec::new();
        for events in events.chunks(EVENTS_AT_ONCE) {
            let shared: Vec<_> = events.iter().filter(|(_, declared)| is_shared(declared)).collect();
            let in_redis =
                self.query_redis(|cluster| cluster.ask_each(&shared, |cluster, event| read(cluster, event)));
            let mut in_redis = in_redis.into_iter().flatten();
            for event @ (_, declared) in events {
                let mut history = empty();
                if let Some(facts) = is_shared(declared).then(|| in_redis.next()).flatten() {
                    history.add(Storage::Redis, facts);
                }
                history.add(Storage::ThisHost, read(&*self.state, event)?);
                if !is_shared(declared)
                    && has_redis
                    && history.was_shared()
                    && let Some(facts) = self.query_redis(|cluster| read(cluster, event))
                {
                    history.add(Storage::Redis, facts);
                }
                sums.push(sum_up(history, event)?);
            }
        }
        Ok(sums)
    }

    /// For the slots that have no result of their own.
    fn add_records(&self, history: &mut SlotHistory, (event, _): &KnownEvent) -> Result<()> {
        if history.lacks_results() {
            let all = Filter { event: Some(event.clone()), limit: u32::MAX, ..Filter::default() };
            history.add_records(&self.history(&all)?);
        }
        Ok(())
    }

    fn close_served_gaps(&self, history: &mut SlotHistory, (_, declared): &KnownEvent) -> Result<()> {
        let Some(Event { job, .. }) = declared else { return Ok(()) };
        history.close_served_gaps(|slot, occurrences| {
            self.query(job, |backend| backend.served_by_other(job, slot, occurrences, TickMode::Live))
        })
    }
}
