//! The two gates that every run passes.

use std::time::Duration;

use super::{Decision, Gate};
use crate::model::reason::Reason;
use crate::model::record::Trigger;
use crate::run::lane::Lane;
use crate::run::{Cancel, Run};

/// The run has not been stopped, and its event is enabled, in this environment and not paused.
pub struct Active;

impl Gate for Active {
    fn decide(&mut self, run: &Run, _: &mut Lane) -> Result<Decision, Cancel> {
        run.wait_cancellable(Duration::ZERO)?;
        if run.attempt.trigger == Trigger::Manual {
            return Ok(Decision::GO);
        }
        let inactive = run.job.inactive_reason(&run.supervisor.environment);
        let pause = || (run.attempt.trigger != Trigger::Backfill).then(|| run.coordinator.pause(run))?;
        let reason = inactive.or_else(|| pause().map(Reason::Paused));
        Ok(reason.map_or(Decision::GO, Decision::Skip))
    }
}

/// The job's account, working folder and `env_file` can be used.
pub struct ContextReady;

impl Gate for ContextReady {
    fn decide(&mut self, run: &Run, _: &mut Lane) -> Result<Decision, Cancel> {
        let error = run.context().error.clone();
        Ok(error.map_or(Decision::GO, |error| Decision::Fail(Reason::CannotStart(error))))
    }
}
