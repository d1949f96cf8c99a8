//! What the next tick will make of the runs whose supervisor has died.

use std::collections::{HashMap, HashSet};

use super::{OpenRun, Phase, Result, State};
use crate::model::name::EventId;
use crate::model::reason::Reason;
use crate::model::record::{Outcome, Record, RunId};
use crate::model::summary::Summary;
use crate::timing::Slot;

/// The runs whose supervisor has died, but which no tick has recorded as lost yet.
#[derive(Default)]
pub struct UnsupervisedRuns {
    started: HashSet<RunId>,
    /// The local events whose waiting runs are all among them, each with the latest slot that a tick gave those.
    waiting: HashMap<EventId, Option<Slot>>,
}

impl UnsupervisedRuns {
    /// Shows the record as it will be after the next tick.
    pub fn mark_if_lost(&self, record: &mut Record) {
        if record.outcome == Outcome::Running && self.started.contains(&record.id) {
            record.outcome = Outcome::Lost;
            record.reason = Some(Reason::SupervisorDied.to_string());
        }
    }

    /// The same for a wait, whose slot the next tick will find abandoned.
    pub fn end_dead_wait(&self, event: &EventId, summary: &mut Summary) {
        // The run may have ended, and its supervisor with it, just after it was listed.
        if let Some(slot) = self.waiting.get(event).filter(|_| summary.waiting.is_some()) {
            (summary.waiting, summary.abandoned_slot) = (None, summary.abandoned_slot.max(*slot));
        }
    }
}

impl State {
    pub fn unsupervised(&self) -> Result<UnsupervisedRuns> {
        let Some(store) = self.existing_store()? else { return Ok(UnsupervisedRuns::default()) };
        let (mut found, mut owners, mut still_waiting) =
            (UnsupervisedRuns::default(), HashMap::new(), HashSet::new());
        for OpenRun { attempt, phase, owner, .. } in store.open_runs()? {
            match (phase, *owners.entry(owner).or_insert_with(|| self.is_alive(owner))) {
                (Phase::Running, false) => _ = found.started.insert(attempt.id),
                (Phase::Queued, true) => _ = still_waiting.insert(attempt.event),
                (Phase::Queued, false) if !attempt.shared => {
                    let slot = attempt
                        .slot
                        .filter(|_| attempt.kind.is_for_latest_slot(attempt.trigger) && attempt.number == 1);
                    let latest = found.waiting.entry(attempt.event).or_default();
                    *latest = slot.max(*latest);
                }
                _ => {}
            }
        }
        found.waiting.retain(|event, _| !still_waiting.contains(event));
        Ok(found)
    }
}
