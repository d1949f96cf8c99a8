//! Runs that go one after another.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Background, Run, Supervisor};
use crate::model::job::Placement;

pub type Lane = VecDeque<Run>;

/// The runs behind the current one.
pub(super) struct Turn<'a> {
    supervisor: &'a Arc<Supervisor>,
    behind: Lane,
}

impl Turn<'_> {
    /// Lets them go ahead, for a run that is about to wait.
    pub fn pass(&mut self) {
        self.supervisor.start_lane(std::mem::take(&mut self.behind));
    }
}

impl Supervisor {
    /// Starts each lane at once, and waits for none.
    pub(super) fn launch(self: &Arc<Self>, mut lanes: Vec<Lane>) {
        let mut routed = Vec::new();
        for lane in &mut lanes {
            let (away, here): (Lane, Lane) = lane.drain(..).partition(|run| run.job.route().is_some());
            routed.extend(away);
            *lane = here;
        }
        lanes.retain(|lane| !lane.is_empty());
        self.dispatch(routed);
        let (detached, attached): (Vec<Lane>, Vec<Lane>) = lanes.into_iter().partition(|lane| {
            self.background == Background::Detached
                && lane.iter().all(|run| run.job.placement == Placement::Background)
        });
        self.detach(detached);
        attached.into_iter().for_each(|lane| self.start_lane(lane));
    }

    pub(super) fn start_lane(self: &Arc<Self>, lane: Lane) {
        if lane.is_empty() {
            return;
        }
        self.spawn(|supervisor| {
            let mut turn = Turn { supervisor, behind: lane };
            while let Some(run) = turn.behind.pop_front() {
                if let Some(run) = supervisor.enter(run) {
                    supervisor.execute_run(run, &mut turn);
                }
            }
        });
    }
}
