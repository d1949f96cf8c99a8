//! Runs that share a thread.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::coordinator::ClaimState;
use super::laravel::LaneWorker;
use super::pipeline::{execute_run, fail_run};
use super::{AlertHold, QueuedRun, Run, Supervisor};
use crate::model::name::EventId;
use crate::model::record::RunId;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Lane {
    pub runs: VecDeque<QueuedRun>,
    pub order: Order,
    /// For its Laravel tasks.
    #[serde(skip)]
    pub worker: LaneWorker,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Order {
    /// Each starts when the one before it has ended or begun to wait.
    #[default]
    OneByOne,
    /// They come to their gates in turn, and each that passes gets a thread. Runs of one event still follow
    /// one another.
    SideBySide,
}

impl Lane {
    pub fn of(run: QueuedRun) -> Self {
        Self { runs: [run].into(), ..Self::default() }
    }

    /// Those that come to their gates without waiting for the end of another.
    pub fn first_runs(&self) -> impl Iterator<Item = RunId> {
        let is_first = |index: usize| {
            index == 0
                || self.order == Order::SideBySide && self.runs[index - 1].job.id != self.runs[index].job.id
        };
        (0..self.runs.len()).filter(move |index| is_first(*index)).map(|index| self.runs[index].attempt.id)
    }

    /// Returns at once.
    pub fn start(self, supervisor: &Arc<Supervisor>) {
        if let Some((lane, error)) = self.try_start(supervisor) {
            lane.fail(supervisor, &error);
        }
    }

    /// Moves the remaining runs to a thread of their own, so that one that waits holds up no other. If there is
    /// no thread to be had, they stay. So do the later slots of an event that is catching up.
    pub fn yield_to_rest(&mut self, run: &Run) {
        self.yield_all_but(
            if run.attempt.fills_gap() { self.runs_of_event(run) } else { 0 },
            &run.supervisor,
        );
    }

    pub fn yield_if_side_by_side(&mut self, run: &Run) {
        if self.order == Order::SideBySide {
            self.yield_all_but(self.runs_of_event(run), &run.supervisor);
        }
    }

    /// Takes out the later slots of an event that is catching up.
    pub fn take_backlog(&mut self, run: &Run) -> Vec<QueuedRun> {
        self.runs.drain(..if run.attempt.fills_gap() { self.runs_of_event(run) } else { 0 }).collect()
    }

    /// How many of the next runs are of this one's event, and yet to come to their gates.
    fn runs_of_event(&self, run: &Run) -> usize {
        let is_own = |later: &&QueuedRun| {
            later.attempt.event == run.attempt.event && !matches!(later.claim, ClaimState::Resumed(_))
        };
        self.runs.iter().take_while(is_own).count()
    }

    fn yield_all_but(&mut self, kept: usize, supervisor: &Arc<Supervisor>) {
        let kept = self.runs.drain(..kept).collect();
        let rest =
            Self { runs: std::mem::replace(&mut self.runs, kept), order: self.order, ..Self::default() };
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
        let alert_hold = AlertHold::begin(supervisor);
        supervisor.spawn_with(self, move |supervisor, mut lane| {
            let _alert_hold = alert_hold;
            while let Some(run) = lane.runs.pop_front() {
                execute_run(supervisor, run, &mut lane);
                lane.worker.close_unless_idle(supervisor);
            }
            lane.worker.close(supervisor);
        })
    }
}
