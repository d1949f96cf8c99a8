//! Whether the work was done. `status`, alerts, metrics and the dashboard judge by these rules alone.
//! They are pure: the facts and the time are arguments.

pub mod alarm;
pub mod app;
pub mod audit;
mod event;
mod problem;

use chrono::TimeDelta;

pub use event::{Facts, retry_of_interrupted};
pub use problem::Problem;

/// A tick has its whole minute to claim a slot.
pub const CLAIM_GRACE: TimeDelta = TimeDelta::seconds(65);
