//! The time by which health is judged and alerts are spaced.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

/// The two differ under `run --at`, whose runs still take place now.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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

    /// The same tick, by the clock as it is now.
    pub fn renewed(self) -> Self {
        Self { clock: Utc::now(), ..self }
    }

    /// Whether this is at least that long after `earlier`. Between two ticks for past minutes, time
    /// also passes as those say.
    pub fn is_past(self, earlier: Self, length: Duration) -> bool {
        let mut elapsed = self.clock - earlier.clock;
        if elapsed < -TimeDelta::minutes(5) {
            // The clock has been set back, and nothing should wait for it.
            return true;
        } else if self.is_backdated() && earlier.is_backdated() {
            elapsed = elapsed.max(self.tick - earlier.tick);
        }
        elapsed.to_std().is_ok_and(|elapsed| !elapsed.is_zero() && elapsed >= length)
    }

    fn is_backdated(self) -> bool {
        self.clock - self.tick > TimeDelta::minutes(2)
    }
}
