//! Events that are due together and share a `mutex`. The first in the file gets it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Supervisor;
use super::lane::Lane;
use super::start::{START_LIMIT, launch};
use crate::model::claim::Due;
use crate::model::name::{EventId, MutexId};

/// The position in the file of each due event that wants the same mutex as another.
pub(super) struct MutexOrder(HashMap<EventId, usize>);

impl MutexOrder {
    pub fn among(dues: &[Due]) -> Self {
        let names_mutex = |due: &Due| due.event.job.lock.as_ref().is_some_and(|lock| lock.name.is_some());
        let mut contenders: HashMap<MutexId, HashMap<EventId, usize>> = HashMap::new();
        if dues.iter().any(names_mutex) {
            for (mutex, due) in dues.iter().filter_map(|due| Some((due.event.job.mutex()?, due))) {
                contenders.entry(mutex).or_default().insert(due.event.id().clone(), due.position);
            }
        }
        Self(contenders.into_values().filter(|events| events.len() > 1).flatten().collect())
    }

    fn position_of(&self, lane: &Lane) -> Option<usize> {
        lane.runs.iter().find_map(|run| self.0.get(&run.job.id).copied())
    }
}

/// Lanes without a contended mutex start at once. Of the others, each starts when the one before it has
/// started a run, skipped one or begun to wait.
pub(super) fn launch_in_file_order(supervisor: &Arc<Supervisor>, lanes: Vec<Lane>, mutex_order: &MutexOrder) {
    let (mut contenders, mut others): (Vec<_>, Vec<_>) =
        lanes.into_iter().partition(|lane| mutex_order.position_of(lane).is_some());
    contenders.sort_by_key(|lane| mutex_order.position_of(lane));
    if contenders.len() < 2 {
        others.append(&mut contenders);
    } else if let Some((mut unordered, _)) = supervisor.spawn_with(contenders, launch_one_by_one) {
        others.append(&mut unordered);
    }
    launch(supervisor, others);
}

fn launch_one_by_one(supervisor: &Arc<Supervisor>, lanes: Vec<Lane>) {
    let reports = supervisor.subscribe();
    let mut awaited = None;
    for lane in lanes {
        let deadline = Instant::now() + START_LIMIT;
        while awaited.is_some() && supervisor.closing.requested().is_none() && Instant::now() < deadline {
            if reports.recv_timeout(Duration::from_millis(100)).is_ok_and(|report| report.run() == awaited) {
                break;
            }
        }
        awaited = lane.runs.front().map(|run| run.attempt.id);
        launch(supervisor, vec![lane]);
    }
}
