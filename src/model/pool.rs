//! A limit on how many of an app's runs go on at once.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::name::{EventId, Name};
use super::record::Attempt;

pub const MOST_PLACES: u32 = 1000;

/// A pool, as one of its events knows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pool {
    /// The app, and the pool's name.
    pub id: EventId,
    pub limit: u32,
    /// That of the event in the schedule.
    pub position: u32,
}

/// The lowest of those that wait gets the next place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank(pub i64);

/// What a pool is doing now.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct PoolUse {
    pub taken: u32,
    pub waiting: u32,
}

impl Pool {
    pub fn name(&self) -> &Name {
        &self.id.name
    }

    /// By slot, and then by file order. It fits the 53 bits of a score in Redis.
    pub fn rank_of(&self, attempt: &Attempt) -> Rank {
        Rank((attempt.slot_or_now().timestamp() << 17) + i64::from(self.position))
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({} at once)", self.name(), self.limit)
    }
}
