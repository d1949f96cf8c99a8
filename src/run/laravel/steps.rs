//! The steps that lead up to a task, and which worker takes them.

use super::locks::{claim_of, unlock};
use super::protocol::Request;
use super::worker::{Stage, Worker, variables_of};
use crate::model::laravel::LaravelTask;
use crate::model::reason::{Declined, Reason};
use crate::model::record::{Outcome, Trigger};
use crate::run::{NotStarted, Run, Supervisor};

/// A lane's worker, if it has one.
#[derive(Default)]
pub struct LaneWorker(Option<Box<Worker>>);

impl LaneWorker {
    /// Has Laravel check the environment, maintenance mode and its pause, and perhaps ask the filters.
    pub fn ask(&mut self, run: &Run, task: &LaravelTask, asks_filters: bool) -> Result<(), NotStarted> {
        let (slot, is_manual) = (run.attempt.slot_or_now(), run.attempt.trigger == Trigger::Manual);
        if !self.0.as_mut().is_some_and(|worker| worker.pass_to(run, task, slot)) {
            self.close(&run.supervisor);
            self.0 = Some(Worker::start(run, task, slot)?.into());
        }
        let (slot, variables) = (slot.timestamp(), variables_of(run));
        let request = Request::Ask {
            slot,
            task: &task.id,
            listed: &task.listed,
            run: run.attempt.id,
            variables,
            is_manual,
            asks_filters,
        };
        self.step(run, task, request)
    }

    /// Takes Laravel's locks just before an attempt. It says whether the task has now been admitted: its filters
    /// have passed, and this server has its slot. A retry does not ask for that again.
    pub fn lock(&mut self, run: &Run, task: &LaravelTask, is_admitted: bool) -> Result<bool, NotStarted> {
        let (attempt, stage) = (&run.attempt, |lane: &Self| lane.0.as_ref().map(|worker| worker.stage));
        if ![Stage::Ready(attempt.id), Stage::Died(attempt.id)].map(Some).contains(&stage(self)) {
            self.ask(run, task, !is_admitted && attempt.trigger != Trigger::Manual)?;
        }
        if stage(self) == Some(Stage::Ready(attempt.id)) {
            let claim = (!is_admitted && !attempt.trigger.is_asked_for()).then(|| claim_of(run));
            self.step(run, task, Request::Lock { claim })?;
        }
        Ok(is_admitted || stage(self) == Some(Stage::Locked(attempt.id)))
    }

    /// The worker that [`LaneWorker::lock`] has prepared.
    pub fn take(&mut self) -> Option<Box<Worker>> {
        self.0.take()
    }

    /// Keeps it for the lane's next task. After a failure it may have an open transaction, so it is ended.
    pub fn give_back(&mut self, worker: Box<Worker>, run: &Run, outcome: Outcome) {
        let may_hold_lock = matches!(worker.stage, Stage::Locked(_)) && run.job.lock.is_some();
        self.0 = Some(worker);
        if outcome != Outcome::Succeeded {
            self.close(&run.supervisor);
        }
        if let Some(task) = run.job.laravel_task().filter(|_| may_hold_lock) {
            unlock(run, task);
        }
    }

    /// After a run, which may have left its task half-way.
    pub fn close_unless_idle(&mut self, supervisor: &Supervisor) {
        if self.0.as_ref().is_some_and(|worker| worker.stage != Stage::Idle) {
            self.close(supervisor);
        }
    }

    pub fn close(&mut self, supervisor: &Supervisor) {
        self.0.take().into_iter().for_each(|worker| worker.close(supervisor));
    }

    fn step(&mut self, run: &Run, task: &LaravelTask, request: Request) -> Result<(), NotStarted> {
        let Some(mut worker) = self.0.take() else { return Ok(()) };
        worker.php.send(&request);
        match worker.await_step(run) {
            Ok(declined) => {
                self.0 = Some(worker);
                declined.map_or(Ok(()), |declined| Err(not_started(run, task, declined)))
            }
            Err(cause) => {
                worker.php.kill();
                Err(cause)
            }
        }
    }
}

/// A slot whose work is still wanted must not pass as declined.
fn not_started(run: &Run, task: &LaravelTask, declined: Declined) -> NotStarted {
    if matches!(declined, Declined::Gone) {
        run.supervisor.report_if_err(run.supervisor.state.outdate_answers(&run.job.id.app));
    }
    let is_fault = match declined {
        Declined::Gone => !task.may_vanish,
        Declined::Maintenance | Declined::Paused | Declined::Overlap => {
            run.attempt.number > 1 || run.attempt.fills_gap()
        }
        Declined::Environment | Declined::Filter { .. } | Declined::OtherServer => false,
    };
    let reason = Reason::LaravelDeclined(declined);
    if is_fault { NotStarted::Failed(reason) } else { NotStarted::Skipped(reason) }
}
