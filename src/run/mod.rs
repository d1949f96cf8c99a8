//! The one path that every run takes: admit, approach, attempt, conclude.

mod alert;
mod approach;
mod attempt;
mod capture;
mod context;
mod coordinator;
mod detach;
mod env_file;
mod finalize;
mod kill;
mod lane;
mod recover;
mod report;
mod start;
mod supervisor;

use std::sync::Arc;

pub use coordinator::shared::{WATCHDOG_COMMAND, run_watchdog};
pub use detach::{SUPERVISE_COMMAND, run_detached};
pub use kill::kill_run;
use lane::Lane;
pub use recover::Finished;
pub use report::{Observer, Report};
pub use supervisor::{Background, Supervisor, SupervisorOptions};

use crate::model::claim::TickMode;
use crate::model::event::Followers;
use crate::model::job::Job;
use crate::model::record::Attempt;
use coordinator::shared::Lease;

/// A job that is to run once.
#[derive(Clone)]
pub struct Run {
    pub attempt: Attempt,
    pub job: Arc<Job>,
    pub followers: Followers,
    /// Whether this host's state has it. If its claim could not be written, nothing else of it is.
    pub recorded: bool,
    scope: Scope,
}

/// Who, besides this process, has a say in a run.
#[derive(Clone)]
enum Scope {
    Local,
    /// It is shared, and Redis is yet to be asked: for its slot, if there is a mode to claim it in.
    Unclaimed(Option<TickMode>),
    Leased(Arc<Lease>),
}

impl Scope {
    fn mode(&self) -> Option<TickMode> {
        if let Self::Unclaimed(mode) = self { *mode } else { None }
    }
}

impl Run {
    pub fn new(attempt: Attempt, job: &Arc<Job>, followers: &Followers) -> Self {
        Self { attempt, job: job.clone(), followers: followers.clone(), recorded: true, scope: Scope::Local }
    }

    fn lease(&self) -> Option<&Arc<Lease>> {
        match &self.scope {
            Scope::Leased(lease) => Some(lease),
            Scope::Local | Scope::Unclaimed(_) => None,
        }
    }
}
