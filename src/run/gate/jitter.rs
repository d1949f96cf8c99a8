//! `jitter`: a delay that is the same each time for one event on one host.

use std::time::Duration;

use super::{Decision, Gate};
use crate::model::name::{EventId, stable_hash};
use crate::model::reason::Reason;
use crate::run::lane::Lane;
use crate::run::{Cancel, Run};
use crate::sys::host_name;

pub struct Jitter {
    /// `None` once it has been waited for.
    delay: Option<Duration>,
}

impl Jitter {
    pub fn new(event: &EventId, limit: Duration) -> Self {
        let share = fastrand::Rng::with_seed(stable_hash(format!("{} {event}", host_name()))).f64();
        Self { delay: Some(limit.mul_f64(share)) }
    }
}

impl Gate for Jitter {
    fn decide(&mut self, _: &Run, _: &mut Lane) -> Result<Decision, Cancel> {
        Ok(match self.delay.take() {
            Some(delay) => Decision::Wait { reason: Reason::Jitter(delay), ask_again_in: delay },
            None => Decision::GO,
        })
    }
}
