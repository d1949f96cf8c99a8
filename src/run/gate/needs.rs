//! `needs`: the run waits until the latest slot of each parent has succeeded.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;

use super::{Awaited, Decision, Gate, News};
use crate::model::job::Job;
use crate::model::parent::{AwaitedParents, ParentState, Unmet};
use crate::model::reason::Reason;
use crate::run::lane::Lane;
use crate::run::{Cancel, Child, Run, parent_state};
use crate::state;
use crate::sys::linux;
use crate::timing::Slot;

pub struct Needs {
    slot: Slot,
    /// Those that have not succeeded yet.
    parents: Vec<Parent>,
    /// The uptime at which it was first asked.
    since: Option<Duration>,
    /// Once it waits: a claim of a slot after this one ends the wait.
    last_known_slot: Option<Slot>,
}

struct Parent {
    job: Arc<Job>,
    slot: Option<Slot>,
    may_have_changed: bool,
}

impl Needs {
    pub fn new(Run { job, linked, .. }: &Run, slot: Slot) -> Self {
        let jobs = job.policy.needs.iter().filter_map(|name| linked.get(&job.id.sibling(name)));
        let parents =
            jobs.map(|job| Parent { job: job.clone(), slot: None, may_have_changed: true }).collect();
        Self { slot, parents, since: None, last_known_slot: None }
    }

    fn awaited(&self) -> AwaitedParents {
        AwaitedParents::of(self.parents.iter().map(|parent| (&parent.job.id.name, parent.slot)))
    }

    /// Forgets the parents that have succeeded. If some never will, it gives the gravest reason.
    fn look_at_parents(&mut self, run: &Run, waited: Duration) -> Option<Reason> {
        let supervisor = &run.supervisor;
        let waited = (!run.attempt.trigger.is_asked_for()).then_some(waited);
        let child = Child { slot: self.slot, environment: &supervisor.environment, now: Utc::now(), waited };
        let mut worst: Option<(_, Unmet)> = None;
        self.parents.retain_mut(|Parent { job, slot, may_have_changed }| {
            if !std::mem::take(may_have_changed) {
                return true;
            }
            // What cannot be read now is waited for.
            match supervisor.report_if_err(parent_state(supervisor.backend(job), job, child)) {
                Some(ParentState::Succeeded) => return false,
                Some(ParentState::Awaited(awaited)) => *slot = Some(awaited),
                Some(ParentState::Unmet(unmet))
                    if worst.as_ref().is_none_or(|(_, worst)| worst.weight() < unmet.weight()) =>
                {
                    worst = Some((job.id.name.clone(), unmet))
                }
                _ => {}
            }
            true
        });
        worst.map(|(parent, unmet)| Reason::ParentUnmet(parent, unmet))
    }

    fn superseded(&mut self, run: &Run) -> Option<Reason> {
        let later = run.supervisor.report_if_err(self.later_slot(run))??;
        Some(Reason::Superseded(self.awaited(), later))
    }

    /// The later slot that takes the place of this one. One that had ended before the wait began does not,
    /// since someone may be serving an earlier minute with `--at`.
    fn later_slot(&mut self, Run { supervisor, job, attempt, .. }: &Run) -> state::Result<Option<Slot>> {
        if !attempt.kind.is_for_latest_slot(attempt.trigger) {
            return Ok(None);
        }
        let backend = supervisor.backend(job);
        let latest = backend.latest_claim(&job.id, attempt.kind.claim_mode())?;
        let latest = latest.filter(|latest| *latest > self.last_known_slot.unwrap_or(self.slot));
        if self.last_known_slot.is_none() {
            let is_open = latest
                .map_or(Ok(false), |slot| backend.runs_of_slot(&job.id, slot).map(|runs| runs.is_open))?;
            self.last_known_slot = latest.or(Some(self.slot));
            return Ok(latest.filter(|_| is_open));
        }
        Ok(latest)
    }
}

impl Gate for Needs {
    fn decide(&mut self, run: &Run, _: &mut Lane) -> Result<Decision, Cancel> {
        run.wait_cancellable(Duration::ZERO)?;
        let (has_waited, now) = (self.since.is_some(), linux::uptime());
        let waited = now.saturating_sub(*self.since.get_or_insert(now));
        // Once it waits, a later slot comes first, so that both do not start when a parent ends.
        let superseded = if has_waited { self.superseded(run) } else { None };
        if let Some(reason) = superseded.or_else(|| self.look_at_parents(run, waited)) {
            return Ok(Decision::Skip(reason));
        }
        let limit = run.job.policy.needs_timeout();
        Ok(if self.parents.is_empty() {
            Decision::GO
        } else if !has_waited && let Some(reason) = self.superseded(run) {
            Decision::Skip(reason)
        } else if waited >= limit {
            Decision::Skip(Reason::NeedsTimedOut(self.awaited(), limit))
        } else {
            Decision::Suspend { reason: Reason::ParentsAwaited(self.awaited()), awaited: Awaited::Parents }
        })
    }

    fn is_affected_by(&mut self, news: News) -> bool {
        let mut is_affected = false;
        for parent in self.parents.iter_mut().filter(|parent| news.concerns(&parent.job.id.name)) {
            (parent.may_have_changed, is_affected) = (true, true);
        }
        is_affected
    }
}
