//! What `sched` and the bridge say to each other, one JSON object on each line.
//!
//! A task takes three steps: `ask` runs its filters, `lock` takes Laravel's locks, and `go` runs it. Either of
//! the first two may be declined. Between steps PHP waits, and it withdraws if the socket is closed.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::laravel::Listing;
use crate::model::reason::Declined;
use crate::model::record::RunId;

pub type Variables = BTreeMap<Cow<'static, str>, String>;

/// A process serves only the `slot` of its first request, in Unix seconds.
#[derive(Serialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Request<'a> {
    List {
        slot: i64,
    },
    Ask {
        slot: i64,
        task: &'a str,
        listed: &'a [String],
        run: RunId,
        variables: Variables,
        is_manual: bool,
        asks_filters: bool,
    },
    /// Without a claim, `onOneServer` is passed over.
    Lock {
        claim: Option<Claim>,
    },
    /// Follows [`Reply::Held`].
    Tell {
        has_ended: bool,
    },
    Go {
        variables: Variables,
    },
    Unlock {
        slot: i64,
        task: &'a str,
        listed: &'a [String],
        run: RunId,
    },
}

#[derive(Serialize)]
pub struct Claim {
    /// Ends Laravel's key for the slot.
    pub suffix: String,
    /// Tells this server from the others.
    pub server: String,
}

#[derive(Deserialize)]
#[serde(tag = "say", rename_all = "snake_case")]
pub enum Reply {
    Listed(Listing),
    Declined {
        #[serde(flatten)]
        declined: Declined,
        pid: i32,
    },
    Ready {
        pid: i32,
    },
    /// This run of `sched` has taken Laravel's overlap lock.
    Held {
        run: String,
    },
    Locked,
    Done {
        code: i32,
        error: Option<String>,
        cpu_us: u64,
        peak_memory_bytes: u64,
    },
}
