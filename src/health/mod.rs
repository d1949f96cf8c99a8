//! Whether the work was done. `status`, alerts, metrics and the dashboard judge by these rules alone.
//! They are pure: the facts and the time are arguments.

mod event;
mod problem;

use chrono::{DateTime, TimeDelta, Utc};

pub use event::{Facts, retry_of_interrupted};
pub use problem::Problem;

/// Ticks that stay away this long count as stopped.
pub const TICK_SILENCE_LIMIT: TimeDelta = TimeDelta::minutes(3);

/// A tick has its whole minute to claim a slot.
pub const CLAIM_GRACE: TimeDelta = TimeDelta::seconds(65);

/// The time to judge at. The two differ under `run --at`, whose runs still take place now.
#[derive(Clone, Copy)]
pub struct Moment {
    /// What runs are measured against.
    pub clock: DateTime<Utc>,
    /// What slots are measured against.
    pub tick: DateTime<Utc>,
}

impl Moment {
    pub fn at(time: DateTime<Utc>) -> Self {
        Self { clock: time, tick: time }
    }
}
