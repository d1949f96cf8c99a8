//! What hosts share in Redis. Every step is one operation of the script in `lua/`, and so atomic.
//! docs/reference/cluster.md describes the keys.

mod backend;
mod batch;
mod claims;
#[cfg_attr(not(feature = "cluster"), path = "no_client.rs")]
mod client;
mod commands;
mod leases;
mod nodes;
mod planners;
mod pools;
mod registration;
mod server;
mod shared_run;
mod slot_results;
mod summary;
mod waiting;

use std::ops::RangeInclusive;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use claims::{ClaimRequest, ClaimResult, host_zone};
#[cfg(all(feature = "cluster", any(test, fuzzing)))]
pub use client::Address;
pub use leases::{EndReply, LeaseReply, LeaseToken, Renewal};
pub use nodes::{ExecutorInfo, QueueEntry, Twin};
pub use planners::{PlannerReply, PlannerRequest, WorkId};
pub use server::Condition;
pub use shared_run::SharedRun;

use crate::model::name::Name;
use crate::model::secret::Secret;
use crate::state::{Error, Result};
use crate::sys::lock_unpoisoned;
use batch::Batch;
use client::RedisClient;

/// The version of the keys. lua/prelude.lua has it too.
#[cfg(feature = "cluster")]
const FORMAT: u32 = 1;

const FULL: &str = "it has reached its maxmemory, and the app has no output left to remove, so no shared run \
                        starts; raise maxmemory, or lower `keep_runs` in the apps that use it";

/// One operation of the script.
#[derive(Clone, Copy)]
struct Call<'a> {
    /// The app's `format` key.
    key: &'a str,
    operation: &'a str,
    /// JSON.
    arguments: &'a str,
    bytes: &'a [u8],
}

impl<'a> Call<'a> {
    fn of_clock(key: &'a str) -> Self {
        Self { key, operation: "clock", arguments: "{}", bytes: &[] }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RedisOptions {
    pub url: Option<Secret>,
    /// How long a run, and with it its lock, outlasts its last renewal.
    pub lease: Duration,
}

impl RedisOptions {
    pub const LEASES: RangeInclusive<Duration> = Duration::from_secs(3)..=Duration::from_secs(3600);
}

impl Default for RedisOptions {
    fn default() -> Self {
        Self { url: None, lease: Duration::from_secs(15) }
    }
}

/// It touches Redis only when asked, so a schedule without shared events pays nothing.
pub struct Cluster {
    pub options: RedisOptions,
    /// Tells two executors of one name apart.
    instance: u32,
    client: OnceLock<std::result::Result<RedisClient, String>>,
    /// `Some` within [`Cluster::ask_each`], which then has the answers.
    batch: Option<Mutex<Batch>>,
}

impl Cluster {
    /// With a connection of its own.
    pub fn new(options: &RedisOptions) -> Self {
        Self { options: options.clone(), instance: fastrand::u32(..), client: OnceLock::new(), batch: None }
    }

    /// Whether the URL is there and can be read.
    pub fn check_url(&self) -> Result<()> {
        self.client().map(drop)
    }

    fn client(&self) -> Result<&RedisClient> {
        let client = self.client.get_or_init(|| match &self.options.url {
            Some(url) => RedisClient::to(url.reveal()),
            None => {
                Err("`on_one_server` and `route` need Redis; set SCHED_REDIS_URL or give --redis".to_owned())
            }
        });
        client.as_ref().map_err(|message| Error::Redis(message.clone()))
    }

    fn call<T: DeserializeOwned>(&self, app: &Name, operation: &str, arguments: Value) -> Result<T> {
        match &self.batch {
            Some(batch) => {
                read_answer(app, lock_unpoisoned(batch).answer(app, operation, &arguments)?.as_bytes())
            }
            None => self.call_with(app, operation, arguments, &[]),
        }
    }

    fn call_with<T: DeserializeOwned>(
        &self,
        app: &Name,
        operation: &str,
        arguments: Value,
        bytes: &[u8],
    ) -> Result<T> {
        read_answer(app, &self.call_for_bytes(app, operation, arguments, bytes)?)
    }

    fn call_for_bytes(&self, app: &Name, operation: &str, arguments: Value, bytes: &[u8]) -> Result<Vec<u8>> {
        self.send(app, operation, arguments, |client, call| client.call(Call { bytes, ..call }))
    }

    fn send<T>(
        &self,
        app: &Name,
        operation: &str,
        mut arguments: Value,
        send: impl FnOnce(&RedisClient, Call) -> std::result::Result<T, String>,
    ) -> Result<T> {
        arguments["lease_ms"] = (self.options.lease.as_millis() as u64).into();
        let call =
            Call { key: &key(app, "format"), operation, arguments: &arguments.to_string(), bytes: &[] };
        send(self.client()?, call).map_err(Error::Redis)
    }
}

fn read_answer<T: DeserializeOwned>(app: &Name, answer: &[u8]) -> Result<T> {
    serde_json::from_slice(answer)
        .map_err(|error| Error::Redis(format!("cannot read what Redis holds for {app}: {error}")))
}

/// A name holds no braces, so no app's prefix is the start of another's.
fn key(app: &Name, name: &str) -> String {
    format!("sched:{{{app}}}:{name}")
}
