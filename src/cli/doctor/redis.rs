//! Can ticks use Redis, and is it set up as shared events need?

use std::collections::HashMap;

use chrono::{TimeDelta, Utc};

use super::Installation;
use super::finding::{Check, Finding};
use super::fix::set_clock_command;
use crate::cli::install::{Location, systemd};
use crate::cluster::{Cluster, RedisOptions};
use crate::model::secret::Secret;
use crate::text::brief;

const SKEW: TimeDelta = TimeDelta::seconds(5);

/// The URL may hold a password, so it is not written out.
const CLI: &str = "redis-cli -u \"$SCHED_REDIS_URL\"";

pub fn check(installation: &Installation) -> Vec<Finding> {
    let Some(shared) = installation.active_events().find(|event| event.job.sharing.is_some()) else {
        return Vec::new();
    };
    let caller = installation.caller.filter(|caller| !caller.has_unknown_variables);
    let url = match caller.and_then(|caller| caller.named.as_ref().ok()) {
        Some(named) => named.redis.clone().map(Secret::new),
        None => installation.options.redis().ok().and_then(|options| options.url),
    };
    let (whose, set_url) = match caller.map(|caller| &caller.location) {
        Some(Location::Crontab { .. }) => ("above the crontab line", "crontab -e".to_owned()),
        Some(Location::Unit(file)) => {
            ("in the unit", format!("{} edit {}", systemd::command_for(file), systemd::name_of(file)))
        }
        _ => ("for sched", "export SCHED_REDIS_URL=redis://HOST:6379".to_owned()),
    };
    if url.is_none() {
        return vec![
            Check::Redis
                .fault(format!("shared events need SCHED_REDIS_URL, and it is not set {whose}"), set_url),
        ];
    }
    let cluster = Cluster::new(&RedisOptions { url, ..RedisOptions::default() });
    let before = Utc::now();
    let clock = match cluster.clock(&shared.id().app) {
        Ok(clock) => clock,
        Err(error) => {
            return vec![Check::Redis.fault(format!("{error}; start it, or mend the URL {whose}"), set_url)];
        }
    };
    let skew = (clock - Utc::now()).max(before - clock);
    let mut findings = Vec::from_iter((skew > SKEW).then(|| {
        let message =
            format!("this host's clock and Redis's are {} apart", brief(skew.to_std().unwrap_or_default()));
        Check::Redis.fault(message, set_clock_command())
    }));
    match cluster.info(&shared.id().app) {
        Some(info) => findings.extend(of_server(&info)),
        None => findings
            .push(Check::Redis.unknown("it answers, but this account may not ask whether it evicts keys")),
    }
    Check::Redis.or_ok(findings, "it answers, takes writes and evicts no keys")
}

fn of_server(info: &HashMap<String, String>) -> Vec<Finding> {
    let number = |name: &str| info.get(name).and_then(|value| value.parse::<u64>().ok()).unwrap_or(0);
    let has = |name: &str, test: fn(&str) -> bool| info.get(name).is_some_and(|value| test(value));
    let limit = number("maxmemory");
    let faults = [
        (
            has("role", |role| role != "master"),
            "it is a replica, which takes no writes; name its master, or make it one",
            "replicaof no one",
        ),
        (
            limit > 0 && has("maxmemory_policy", |policy| policy != "noeviction"),
            "it evicts keys when it is full, and a slot whose claim is evicted can run twice",
            "config set maxmemory-policy noeviction",
        ),
        (
            limit > 0 && number("used_memory") >= limit,
            "it has reached its maxmemory, and refuses writes",
            &format!("config set maxmemory {}", number("used_memory").saturating_mul(2)),
        ),
    ];
    let found = faults.into_iter().filter(|(is_found, ..)| *is_found);
    found.map(|(_, message, command)| Check::Redis.fault(message, format!("{CLI} {command}"))).collect()
}
