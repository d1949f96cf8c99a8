//! What a schedule says of an event that several hosts share.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::job::shell_word;
use super::name::Name;
use crate::text::listed;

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

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "shard {} of {}", self.index, self.total)
    }
}

impl Shard {
    pub fn variables(self) -> [(&'static str, String); 2] {
        [("SCHED_SHARD_INDEX", self.index.to_string()), ("SCHED_SHARD_TOTAL", self.total.to_string())]
    }
}

/// What `work --executor` is known by.
#[derive(Clone, Debug)]
pub struct Node {
    pub name: Name,
    pub labels: Vec<Name>,
}

/// No live executor could run an event.
#[derive(Clone, Debug, Deserialize)]
pub struct NoExecutor {
    /// The event's.
    #[serde(default)]
    pub labels: Vec<Name>,
    /// Those of them that not one live executor has.
    #[serde(default)]
    pub lacking: Vec<Name>,
    /// The last heartbeat of one that could have, if that was within a day.
    #[serde(default, with = "chrono::serde::ts_milliseconds_option")]
    pub last_seen: Option<DateTime<Utc>>,
}

impl fmt::Display for NoExecutor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let fault = match (&self.labels[..], &self.lacking[..]) {
            ([], _) => "no executor is live".to_owned(),
            (labels, []) => format!("no single live executor has {}", named_labels(labels)),
            (_, lacking) => format!("no live executor has {}", named_labels(lacking)),
        };
        let flags: String =
            self.labels.iter().map(|label| format!(" --label {}", shell_word(label.as_str()))).collect();
        write!(formatter, "{fault}; start one with `sched work --executor{flags}`")
    }
}

/// "the labels gpu and ssd"
pub fn named_labels(labels: &[Name]) -> String {
    let names: Vec<String> = labels.iter().map(ToString::to_string).collect();
    format!("the label{} {}", if names.len() == 1 { "" } else { "s" }, listed(&names))
}
