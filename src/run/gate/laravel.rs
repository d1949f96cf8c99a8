//! What Laravel itself asks before a task: its environment, maintenance mode, its pause and the task's filters.

use super::{Decision, Gate};
use crate::run::lane::Lane;
use crate::run::{Cancel, NotStarted, Run};

pub struct LaravelFilters;

impl Gate for LaravelFilters {
    fn is_slow(&self) -> bool {
        true
    }

    fn decide(&mut self, run: &Run, lane: &mut Lane) -> Result<Decision, Cancel> {
        match run.job.laravel_task().map_or(Ok(()), |task| lane.worker.ask(run, task, true)) {
            Ok(()) => Ok(Decision::GO),
            Err(NotStarted::Skipped(reason)) => Ok(Decision::Skip(reason)),
            Err(NotStarted::Failed(reason)) => Ok(Decision::Fail(reason)),
            Err(NotStarted::Cancelled(cancel)) => Err(cancel),
        }
    }
}
