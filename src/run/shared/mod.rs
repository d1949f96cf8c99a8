//! What a supervisor does besides for a run that hosts share: it claims the run in Redis, holds a
//! lease while it lasts, and delivers its end. All else is the path of any other run.

mod claim;
mod deliver;
mod guard;
mod keeper;
mod lease;
mod permit;

pub use guard::{GUARD_COMMAND, serve_guard};
pub(super) use keeper::Keeper;
pub(super) use lease::Lease;
