//! Several hosts around a real Redis. They share one project folder, and each has its own state.

mod broadcast;
mod cost;
mod deploys;
pub mod executors;
mod faults;
mod freezes;
mod labels;
mod logins;
mod lost_keys;
mod memory;
mod nodes;
mod one_server;
mod redis;
mod redis_cluster;
mod replicas;

use std::ops::Deref;
use std::process::Command;

use serde_json::Value;

use crate::world::{Ran, Running, SCHED, World, column, eventually, minute};
pub use redis::{Redis, Server};
pub use redis_cluster::RedisCluster;

pub struct Fleet {
    world: World,
    pub redis: Redis,
}

impl Deref for Fleet {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Fleet {
    pub fn new(events: &[String]) -> Self {
        Self::on(Redis::start(""), events)
    }

    pub fn on(redis: Redis, events: &[String]) -> Self {
        Self { world: World::with_events(events).set("SCHED_REDIS_URL", &redis.url()), redis }
    }

    pub fn with_url(self, url: &str) -> Self {
        Self { world: self.world.set("SCHED_REDIS_URL", url), ..self }
    }

    /// For tests that wait for a lease to run out.
    pub fn with_short_lease(self) -> Self {
        Self { world: self.world.set("SCHED_REDIS_LEASE", "4s"), ..self }
    }

    /// `sched` on a host, whose jobs have its name in `$HOST`.
    pub fn host(&self, name: &str) -> Command {
        let mut command = self.program(SCHED);
        command.env("SCHED_STATE_DIR", self.path(&format!("state-{name}"))).env("HOST", name);
        command
    }

    pub fn on_host(&self, name: &str, arguments: &[&str]) -> Ran {
        Ran::of(self.host(name).args(arguments))
    }

    pub fn tick_on(&self, name: &str, number: u32) -> Ran {
        self.on_host(name, &["run", "--at", &minute(number)])
    }

    pub fn start_tick_on(&self, name: &str, number: u32) -> Running {
        self.start_as(name, self.host(name).args(["run", "--at", &minute(number)]))
    }

    /// Returns once it has joined.
    pub fn executor(&self, name: &str) -> Running {
        self.executor_from(name, &mut self.host(name))
    }

    pub fn executor_from(&self, name: &str, host: &mut Command) -> Running {
        self.start_executor(name, host, &[])
    }

    pub fn start_executor(&self, name: &str, host: &mut Command, flags: &[&str]) -> Running {
        let running = self.start_as(name, host.args(["work", "--executor", "--node", name]).args(flags));
        self.await_text(&format!("{name}.out"), "joined shop");
        running
    }

    pub fn nodes(&self) -> Vec<String> {
        column(&self.json(&["nodes"]), "node")
    }

    /// Oldest first, once there are this many and all have ended.
    #[track_caller]
    pub fn await_ends(&self, count: usize) -> Vec<Value> {
        let ended =
            |runs: Vec<Value>| runs.len() >= count && runs.iter().all(|run| run["outcome"] != "running");
        eventually(|| ended(self.history()), || format!("not {count} ends: {:#?}", self.history()));
        self.history()
    }
}
