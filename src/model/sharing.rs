//! What a schedule says of an event that several hosts share.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How the hosts of an app share an event.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sharing {
    /// `None` runs it on the host that claims its slot.
    pub route: Option<Route>,
    /// It names no zone, so the hosts' own must agree.
    pub in_host_zone: bool,
}

/// How an executor is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    First,
    Last,
    RoundRobin,
    Random,
    ConsistentHash,
    LeastFrequent,
    LeastRecent,
    Failover,
    Busyover,
    Broadcast,
}

impl Route {
    pub const NAMED: [(&str, Self); 10] = [
        ("first", Self::First),
        ("last", Self::Last),
        ("round_robin", Self::RoundRobin),
        ("random", Self::Random),
        ("consistent_hash", Self::ConsistentHash),
        ("least_frequent", Self::LeastFrequent),
        ("least_recent", Self::LeastRecent),
        ("failover", Self::Failover),
        ("busyover", Self::Busyover),
        ("broadcast", Self::Broadcast),
    ];
}

impl fmt::Display for Sharing {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match Route::NAMED.iter().find(|(_, route)| Some(*route) == self.route) {
            Some((name, _)) => write!(formatter, "on an executor, by {name}"),
            None => formatter.write_str("on one server"),
        }
    }
}

/// One executor's part of a broadcast.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Shard {
    pub index: u32,
    pub total: u32,
}

impl Shard {
    pub fn variables(self) -> [(&'static str, String); 2] {
        [("SCHED_SHARD_INDEX", self.index.to_string()), ("SCHED_SHARD_TOTAL", self.total.to_string())]
    }
}
