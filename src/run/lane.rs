//! Runs that go one after another, on one thread.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::laravel::LaneWorker;
use super::pipeline::{execute_run, fail_run};
use super::{Busy, QueuedRun, Run, Supervisor};
use crate::model::name::EventId;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Lane {
    pub runs: VecDeque<QueuedRun>,
    /// For its Laravel tasks.
    #[serde(skip)]
    pub worker: LaneWorker,
}

impl Lane {
    pub fn of(run: QueuedRun) -> Self {
        Self { runs: [run].into(), ..Self::default() }
    }

    /// Returns at once.
    pub fn start(self, supervisor: &Arc<Supervisor>) {
        if let Some((lane, error)) = self.try_start(supervisor) {
            lane.fail(supervisor, &error);
        }
    }

    /// Moves the remaining runs to a thread of their own, so that one that waits holds up no other. If there is
    /// no thread to be had, they stay. So do the later slots of an event that is catching up.
    pub fn yield_to_rest(&mut self, Run { supervisor, attempt, .. }: &Run) {
        let own =
            self.runs.iter().take_while(|later| attempt.fills_gap() && later.attempt.event == attempt.event);
        let rest = Self { runs: self.runs.split_off(own.count()), ..Self::default() };
        self.runs.extend(rest.try_start(supervisor).into_iter().flat_map(|(rest, _)| rest.runs));
    }

    /// For when another host has the slot before these, and goes on from there.
    pub fn drop_gaps_of(&mut self, event: &EventId) {
        self.runs.retain(|run| run.attempt.event != *event || !run.attempt.fills_gap());
    }

    /// For runs that nothing can be started for.
    pub fn fail(self, supervisor: &Arc<Supervisor>, error: &io::Error) {
        self.runs.into_iter().for_each(|run| fail_run(supervisor, run, error));
    }

    fn try_start(self, supervisor: &Arc<Supervisor>) -> Option<(Self, io::Error)> {
        if self.runs.is_empty() {
            return None;
        }
        let busy = Busy::begin(supervisor);
        supervisor.spawn_with(self, move |supervisor, mut lane| {
            let _busy = busy;
            while let Some(run) = lane.runs.pop_front() {
                execute_run(supervisor, run, &mut lane);
                lane.worker.close_unless_idle(supervisor);
            }
            lane.worker.close(supervisor);
        })
    }
}
