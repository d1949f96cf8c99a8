//! What a supervisor does besides for a run that hosts share: it claims the run in Redis, holds a
//! lease while it lasts, and delivers its end. All else is the path of any other run.

mod claim;
mod deliver;
mod lease;
mod permit;
mod renewer;
mod watchdog;

pub(super) use lease::Lease;
pub(super) use renewer::LeaseRenewer;
pub use watchdog::{WATCHDOG_COMMAND, run_watchdog};
