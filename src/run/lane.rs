//! Runs that go one after another, on one thread.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::pipeline::execute_run;
use super::{QueuedRun, Supervisor};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Lane {
    pub runs: VecDeque<QueuedRun>,
}

impl Lane {
    pub fn of(run: QueuedRun) -> Self {
        Self { runs: [run].into() }
    }

    /// Returns at once.
    pub fn start(mut self, supervisor: &Arc<Supervisor>) {
        if self.runs.is_empty() {
            return;
        }
        supervisor.spawn(move |supervisor| {
            while let Some(run) = self.runs.pop_front() {
                execute_run(supervisor, run, &mut self);
            }
        });
    }

    /// Moves the remaining runs to a thread of their own, so that one that waits holds up no other.
    pub fn yield_to_rest(&mut self, supervisor: &Arc<Supervisor>) {
        std::mem::take(self).start(supervisor);
    }
}
