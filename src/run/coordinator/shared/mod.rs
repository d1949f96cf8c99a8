//! What a supervisor does besides for a run that hosts share: it claims the run in Redis, holds a
//! lease while it lasts, and delivers its end. All else is the path of any other run.

mod claim;
mod lease;
mod permit;
mod renewer;
mod results;
mod watchdog;

pub(in crate::run) use lease::Lease;
pub(in crate::run) use renewer::LeaseRenewer;
pub use watchdog::{WATCHDOG_COMMAND, run_watchdog};
