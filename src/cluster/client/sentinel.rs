//! Finding the master through Sentinel. The crate's own Sentinel client has no time limits.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use redis::{Connection, ConnectionAddr, ConnectionInfo, RedisResult, Value};

use super::address::Sentinels;
use super::connection::{SEARCH_TIMEOUT, TIMEOUT, open_plain, unless_refused};
use super::failure::Failure;

/// A demoted master takes writes until Sentinel reaches it, so Sentinel is asked this often.
const MASTER_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct SentinelLink {
    pub master: Connection,
    pub master_address: ConnectionAddr,
    sentinel: Connection,
    master_name: String,
    /// What the Sentinel has said, and when it last did.
    named: ((String, u16), Instant),
}

impl SentinelLink {
    pub fn open(sentinels: &Sentinels, address: &ConnectionInfo) -> Result<Self, Failure> {
        let what = format!("the Redis Sentinel at {}", address.addr());
        let master_name = sentinels.master_name.clone();
        let (named, sentinel) = open_plain(address, SEARCH_TIMEOUT)
            .and_then(|mut sentinel| Ok((ask_for_master(&mut sentinel, &master_name)?, sentinel)))
            .map_err(|error| Failure::of(&what, &error))?;
        let wrong = |cause: &str| Failure::other(format!("cannot use {what}: {cause}"));
        let named = named.ok_or_else(|| wrong("it knows no master of the name in the URL"))?;
        let server = sentinels.master.at(&named.0, named.1).map_err(|cause| wrong(&cause))?;
        let master = open_if_master(&server).map_err(|error| Failure::of_server(server.addr(), &error))?;
        let master =
            master.ok_or_else(|| wrong(&format!("it names {}, which is a replica", server.addr())))?;
        let master_address = server.addr().clone();
        Ok(Self { master, master_address, sentinel, master_name, named: (named, Instant::now()) })
    }

    pub fn is_still_to_master(&mut self) -> bool {
        let (named, asked) = &mut self.named;
        if asked.elapsed() <= MASTER_CHECK_INTERVAL {
            return true;
        }
        *asked = Instant::now();
        ask_for_master(&mut self.sentinel, &self.master_name).is_ok_and(|now| now.as_ref() == Some(named))
    }

    pub fn knows_replica(&mut self) -> bool {
        let replicas: RedisResult<Vec<HashMap<String, String>>> =
            redis::cmd("SENTINEL").arg("replicas").arg(&self.master_name).query(&mut self.sentinel);
        replicas.unwrap_or_default().iter().any(|replica| {
            let has = |field: &str, value: &str| replica.get(field).is_some_and(|found| found == value);
            has("flags", "slave") && has("master-link-status", "ok")
        })
    }
}

fn ask_for_master(sentinel: &mut Connection, name: &str) -> RedisResult<Option<(String, u16)>> {
    redis::cmd("SENTINEL").arg("get-master-addr-by-name").arg(name).query(sentinel)
}

/// Sentinel's guide for clients asks `ROLE`. `HELLO` says the same, and every ACL allows it.
fn open_if_master(server: &ConnectionInfo) -> RedisResult<Option<Connection>> {
    let mut connection = open_plain(server, SEARCH_TIMEOUT)?;
    let hello: Option<HashMap<String, Value>> =
        unless_refused(redis::cmd("HELLO").arg(2).query(&mut connection))?;
    connection.set_read_timeout(Some(TIMEOUT))?;
    connection.set_write_timeout(Some(TIMEOUT))?;
    let role = hello.and_then(|mut hello| redis::from_redis_value::<String>(hello.remove("role")?).ok());
    Ok(role.is_none_or(|role| role == "master").then_some(connection))
}
