//! Claiming: which of the wanted runs are this process's to start.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use chrono::Utc;

use super::{Lane, Report, Run, Scope, Supervisor};
use crate::model::claim::{ClaimKind, Due, TickMode};
use crate::model::event::{Followers, Schedule};
use crate::model::job::{Job, Placement};
use crate::model::record::{Attempt, RunId, Trigger};
use crate::state::{self, Error};
use crate::sys::lock_unpoisoned;

/// Longer than a busy database or a silent Redis can keep a run from starting.
const ANSWER_LIMIT: Duration = Duration::from_secs(45);

impl Supervisor {
    /// Claims these slots and starts those that it wins.
    ///
    /// Foreground events share one lane, in file order. Background and sub-minute events each have
    /// their own, so that nothing else delays them.
    pub fn start_due(self: &Arc<Self>, schedule: &Schedule, mut dues: Vec<Due>, mode: TickMode) {
        dues.sort_by_key(|due| (due.position, due.slot));
        let wanted = dues.into_iter().map(|due| {
            let Due { event, position, .. } = due;
            let attempt = Attempt::new(event.id().clone(), Some(due.slot), due.trigger);
            let own_lane = event.job.placement == Placement::Background || event.rule.is_sub_minute();
            (Run::new(attempt, &event.job, &schedule.followers), due.claim, own_lane.then_some(position))
        });
        let mut lanes: BTreeMap<Option<usize>, Lane> = BTreeMap::new();
        for (run, lane) in self.admit(wanted.collect(), mode) {
            lanes.entry(lane).or_default().push_back(run);
        }
        self.launch(lanes.into_values().collect());
    }

    /// The runs that may go on, in order and each with the tag that it came with. A shared run is
    /// claimed only when its turn comes, so that a host that is free gets it.
    fn admit<T>(&self, wanted: Vec<(Run, ClaimKind, T)>, mode: TickMode) -> Vec<(Run, T)> {
        let (mut admitted, mut local) = (Vec::new(), Vec::new());
        for (place, (mut run, claim, tag)) in wanted.into_iter().enumerate() {
            if run.job.sharing.is_some() {
                run.attempt.shared = true;
                let scope = Scope::Unclaimed((claim == ClaimKind::Slot).then_some(mode));
                admitted.push((Run { scope, recorded: false, ..run }, (place, tag)));
            } else {
                local.push((run, claim, (place, tag)));
            }
        }
        admitted.extend(self.claim_here(local, mode));
        admitted.sort_by_key(|(_, (place, _))| *place);
        admitted.into_iter().map(|(run, (_, tag))| (run, tag)).collect()
    }

    /// If claims cannot be written, the runs that take no lock go ahead unrecorded: the job that
    /// frees the disk is the one needed most.
    fn claim_here<T>(&self, wanted: Vec<(Run, ClaimKind, T)>, mode: TickMode) -> Vec<(Run, T)> {
        if wanted.is_empty() {
            return Vec::new();
        }
        let claims: Vec<_> = wanted.iter().map(|(run, claim, _)| (&run.attempt, *claim)).collect();
        let mut lost = vec![false; wanted.len()];
        let result =
            self.state.store().and_then(|store| store.claim(&claims, &mut lost, mode, self.owner()?));
        // A newer release may be serving these slots.
        let refused = matches!(result, Err(Error::Newer { .. }));
        let recorded = self.report_if_err(result).is_some();
        let mut admitted = Vec::new();
        for ((run, claim, tag), _) in wanted.into_iter().zip(lost).filter(|(_, lost)| !lost && !refused) {
            // Without a record, these two would be served again at every tick.
            let repeats = claim == ClaimKind::Boot || run.attempt.trigger == Trigger::CatchUp;
            if recorded || (run.job.lock.is_none() && !repeats) {
                admitted.push((Run { recorded, ..run }, tag));
            } else if !repeats {
                self.report(Report::Error(format!("{} did not run: its lock needs the state", run.job.id)));
            }
        }
        admitted
    }

    /// Enters a run that needs no claim here in this host's state.
    pub(super) fn enqueue(&self, run: &Run) -> state::Result<()> {
        self.state.store()?.enqueue(&run.attempt, self.owner()?)
    }

    /// Starts a run that someone has asked for. `None` if it could not be admitted.
    pub fn start(self: &Arc<Self>, job: &Arc<Job>, followers: &Followers) -> Option<RunId> {
        self.start_unclaimed(Run::new(Attempt::new(job.id.clone(), None, Trigger::Manual), job, followers))
    }

    /// The same in the background. Gives the first news of the run, or else why there is none.
    pub fn trigger(self: &Arc<Self>, job: &Job, followers: &Followers) -> Result<Report, String> {
        if self.closing.requested().is_some() {
            return Err("sched is stopping".to_owned());
        }
        let (listener, reports) = mpsc::channel();
        lock_unpoisoned(&self.listeners).push(listener);
        let id = self.start(&Arc::new(Job { placement: Placement::Background, ..job.clone() }), followers);
        let deadline = Instant::now() + if id.is_some() { ANSWER_LIMIT } else { Duration::ZERO };
        let mut trouble = format!("{} gave no sign of starting", job.id);
        while let Ok(report) = reports.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            match report {
                Report::Error(error) => trouble = error,
                _ if id.is_none() || report.run() != id => {}
                Report::Elsewhere { .. } => break,
                news => return Ok(news),
            }
        }
        Err(trouble)
    }

    pub(super) fn start_followers(self: &Arc<Self>, parent: &Run) {
        for name in parent.job.hooks.then_run.iter() {
            let Some(follower) = parent.followers.get(&parent.job.id.sibling(name)) else {
                self.report(Report::Error(format!(
                    "{} cannot start `{name}`, which is invalid",
                    parent.job.id
                )));
                continue;
            };
            let mut attempt = Attempt::new(follower.id.clone(), parent.attempt.slot, Trigger::Parent);
            // Every host's parent asks for the same run, and Redis grants it to one.
            if let Some(slot) = attempt.slot.filter(|_| follower.sharing.is_some() && !parent.attempt.shared)
            {
                let is_rehearsal = slot > Utc::now();
                attempt.id = RunId::derived(&format!("{slot} {is_rehearsal} {}/{name}", parent.job.id));
            }
            self.start_unclaimed(Run::new(attempt, follower, &parent.followers));
        }
    }

    fn start_unclaimed(self: &Arc<Self>, run: Run) -> Option<RunId> {
        let (run, ()) = self.admit(vec![(run, ClaimKind::Granted, ())], TickMode::Live).pop()?;
        let id = run.attempt.id;
        self.launch(vec![[run].into()]);
        Some(id)
    }
}
