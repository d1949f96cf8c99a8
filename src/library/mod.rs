//! The public API. Everything that it exports is a promise.

pub mod call;
pub mod clock;
mod dispatch;
pub mod error;
pub mod event;
pub mod schedule;
pub mod scheduler;
pub mod spec;
