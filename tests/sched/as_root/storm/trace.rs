//! The file in which each job writes a line at its start and at its end. The order of the lines is the order in time.

use std::collections::HashMap;

use crate::world::unix_seconds;

/// A kill can cut a write short, so each entry is marked at both ends.
pub const BEGIN: &str = "echo @ begin $SCHED_RUN_ID $SCHED_EVENT $SCHED_SLOT $SCHED_ATTEMPT ${SCHED_MUTEX:--} \
    ${SCHED_PARAM_BY:-tick} . >> trace";
pub const END: &str = "echo @ end $SCHED_RUN_ID . >> trace";

/// A child that has left its job's group. It writes a line if nothing stops it.
pub const ESCAPED: &str = "sleep 0.8; echo @ survived $1 . >> trace";

/// The storm writes this before and after each fault to the state.
pub const HARMED: &str = "echo @ harmed $FAULT . >> trace";

/// The number of an entry.
pub type Place = usize;

#[derive(Debug)]
pub struct Start {
    pub id: String,
    pub event: String,
    pub slot: i64,
    pub attempt: u32,
    pub mutex: Option<String>,
    pub is_backfill: bool,
    pub at: Place,
    /// A job is known to have lived, and to have done its work, only if it wrote its last line.
    pub ended_at: Option<Place>,
    /// When a child that had left its group was still there.
    pub survived_at: Option<Place>,
}

impl Start {
    pub fn is_running_at(&self, place: Place) -> bool {
        self.ended_at.is_some_and(|end| (self.at..end).contains(&place))
    }
}

#[derive(Default)]
pub struct Trace {
    pub starts: Vec<Start>,
    state_faults: Vec<Place>,
}

impl Trace {
    pub fn parse(text: &str) -> Self {
        let (mut trace, mut indexes) = (Self::default(), HashMap::new());
        for (at, line) in text.split('@').filter_map(|entry| entry.trim().strip_suffix(" .")).enumerate() {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["begin", id, event, slot, attempt, mutex, by] => {
                    indexes.insert(id, trace.starts.len());
                    trace.starts.push(Start {
                        id: id.to_owned(),
                        event: event.to_owned(),
                        slot: unix_seconds(slot),
                        attempt: attempt.parse().unwrap(),
                        mutex: (mutex != "-").then(|| mutex.to_owned()),
                        is_backfill: by == "backfill",
                        at,
                        ended_at: None,
                        survived_at: None,
                    });
                }
                ["end", id] => trace.starts[indexes[id]].ended_at = Some(at),
                ["survived", id] => trace.starts[indexes[id]].survived_at = Some(at),
                ["harmed", _] => trace.state_faults.push(at),
                _ => panic!("the trace has the line {line:?}"),
            }
        }
        trace
    }

    pub fn has_state_fault_between(&self, earlier: Place, later: Place) -> bool {
        let next = self.state_faults.partition_point(|fault| *fault < earlier);
        self.state_faults.get(next).is_some_and(|fault| *fault < later)
    }

    pub fn has_state_fault_after(&self, place: Place) -> bool {
        self.has_state_fault_between(place, Place::MAX)
    }
}
