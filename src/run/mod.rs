//! The one path that every run takes: admit, approach, attempt, conclude.

mod admit;
mod approach;
mod attempt;
mod capture;
mod conclude;
mod context;
mod detach;
mod env_file;
mod halt;
mod lane;
mod recover;
mod report;
mod supervisor;

use std::sync::Arc;

pub use detach::{SUPERVISE_COMMAND, serve_handover};
pub use halt::halt;
pub use lane::Lane;
pub use recover::Finished;
pub use report::{Observer, Report};
pub use supervisor::{Background, Options, Supervisor};

use crate::event::Followers;
use crate::job::Job;
use crate::record::Ticket;

/// A job that is to run once.
#[derive(Clone)]
pub struct Run {
    pub ticket: Ticket,
    pub job: Arc<Job>,
    pub followers: Followers,
    /// `false` if its claim could not be written, in which case nothing else of it is.
    pub recorded: bool,
}

impl Run {
    pub fn new(ticket: Ticket, job: &Arc<Job>, followers: &Followers) -> Self {
        Self { ticket, job: job.clone(), followers: followers.clone(), recorded: true }
    }
}
