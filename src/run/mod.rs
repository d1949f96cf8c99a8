//! One run's life. `start` puts runs in lanes, and `pipeline` takes each from its claim to its
//! notifications.

mod action;
mod alert;
mod attempt;
mod capture;
mod context;
mod coordinator;
mod detach;
mod finalize;
mod finish;
mod gate;
mod generate;
mod hooks;
mod kill;
mod lane;
mod laravel;
mod mutex_order;
mod own_runs;
mod own_stream;
mod parent;
mod pipeline;
mod recover;
mod report;
mod start;
mod supervisor;
mod waiting;

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

pub use action::CALL_COMMAND;
pub use alert::{AlertHold, AppCheck, HealthCheck, check_health, test_addresses, unusable_addresses};
pub use coordinator::shared::{
    WATCHDOG_COMMAND, finalize_swept, flush_outbox, run_watchdog, start_taken, sweep,
};
pub use detach::{SUPERVISE_COMMAND, run_detached};
pub use finish::{Finished, finish_lock};
pub use generate::{GeneratorRunner, Purpose, list_laravel};
pub use kill::kill_run;
pub use parent::{Child, parent_state};
pub use recover::close_lost_runs;
pub use report::{Observer, Report};
pub use start::{Request, retry_interrupted, start_due, start_due_at, start_requested, trigger};
pub use supervisor::{Background, Supervisor, SupervisorOptions};

use crate::model::event::LinkedJobs;
use crate::model::job::Job;
use crate::model::reason::Reason;
use crate::model::record::{Attempt, LastSuccess, RunId};
use crate::state::{self, Store};
use crate::sys::signals::Signal;
use context::Context;
use coordinator::{ClaimState, Coordinator, Local};

/// A run that waits for its turn in a lane.
#[derive(Serialize, Deserialize)]
struct QueuedRun {
    attempt: Attempt,
    job: Arc<Job>,
    /// A detached supervisor gets them once, for all its runs.
    #[serde(skip)]
    linked: LinkedJobs,
    claim: ClaimState,
}

/// A run that this process has claimed.
struct Run {
    supervisor: Arc<Supervisor>,
    /// The current attempt.
    attempt: Attempt,
    first_attempt: RunId,
    job: Arc<Job>,
    linked: LinkedJobs,
    coordinator: Box<dyn Coordinator>,
    /// Whether this host's database took the run's claim. If not, it gets the run later, from `own_runs`.
    recorded: bool,
    context: OnceCell<Context>,
    /// `Some` only while a gate has suspended it.
    gates: Option<gate::Gates>,
}

/// Why an attempt does not start.
enum NotStarted {
    Skipped(Reason),
    Failed(Reason),
    Cancelled(Cancel),
}

/// What can end a run from outside while it waits.
enum Cancel {
    /// This process got a signal, and starts nothing more.
    Closing(Signal),
    /// Someone asked for the run to be stopped.
    Stopped(Reason),
    /// The run is no longer this process's, so there is nothing to record.
    TakenOver,
}

impl From<Cancel> for NotStarted {
    fn from(cancel: Cancel) -> Self {
        Self::Cancelled(cancel)
    }
}

impl From<state::Error> for NotStarted {
    fn from(error: state::Error) -> Self {
        Self::Failed(Reason::CannotStart(error.to_string()))
    }
}

impl From<std::io::Error> for NotStarted {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(Reason::CannotStart(error.to_string()))
    }
}

impl Run {
    /// A local run that is not recorded in the state.
    fn new(supervisor: &Arc<Supervisor>, attempt: Attempt, job: &Arc<Job>, linked: &LinkedJobs) -> Self {
        Self {
            supervisor: supervisor.clone(),
            first_attempt: attempt.id,
            job: job.adapted_to(&attempt),
            attempt,
            linked: linked.clone(),
            coordinator: Box::new(Local),
            recorded: false,
            context: OnceCell::new(),
            gates: None,
        }
    }

    /// Read at its first use, which is after any jitter.
    fn context(&self) -> &Context {
        self.context.get_or_init(|| Context::prepare(&self.supervisor, &self.job))
    }

    /// For `SCHED_LAST_SUCCESS`. It is read as late as it can be, since another run may end meanwhile.
    fn last_success(&self) -> LastSuccess {
        let (backend, before) = (self.supervisor.backend(&self.job), self.attempt.slot_or_now());
        // A failure of the store is reported when the run is recorded.
        let mut names = self.job.names();
        let latest = || {
            names.try_fold(None, |latest, name| Some(backend.last_success(&name, before).ok()?.max(latest)))
        };
        let found = self.coordinator.has_record(self).then(latest);
        found.flatten().map_or(LastSuccess::NotKnown, LastSuccess::from)
    }

    /// Writes to this host's state, if that has the run. A failure is reported, and the run goes on.
    fn update_store<T>(&self, write: impl FnOnce(&Store) -> state::Result<T>) -> Option<T> {
        if !self.recorded {
            return None;
        }
        self.supervisor.report_if_err(write(self.supervisor.state.store()))
    }

    fn report_waiting(&self, reason: &Reason) {
        self.supervisor.report(Report::Waiting { attempt: self.attempt.clone(), reason: reason.to_string() });
    }

    /// Sleeps, unless this process closes or someone stops the run. With no length it only checks that.
    fn wait_cancellable(&self, length: Duration) -> Result<(), Cancel> {
        let end = Instant::now() + length;
        loop {
            let left = end.saturating_duration_since(Instant::now());
            if let Some(signal) = self.supervisor.closing.requested() {
                return Err(Cancel::Closing(signal));
            } else if let Some(reason) = self.coordinator.stop_reason(self) {
                return Err(Cancel::Stopped(reason));
            } else if left.is_zero() {
                return Ok(());
            }
            self.supervisor.closing.sleep_unless_requested(left.min(Duration::from_millis(500)));
        }
    }
}
