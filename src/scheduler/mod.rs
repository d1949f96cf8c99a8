//! What is due, and starting it: once for `sched run`, or in a loop for `sched work`.

pub mod catch_up;
pub mod daemon;
pub mod engine;
pub mod plan;
mod shared_upkeep;
pub mod tick;
pub mod upkeep;
