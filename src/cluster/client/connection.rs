//! An open connection to the master that has an app's keys, whichever way the URL leads to it.

use std::time::{Duration, Instant};

use redis::{Client, Cmd, ConnectionAddr, ConnectionInfo, FromRedisValue, RedisResult, Value};

use super::address::Address;
use super::failure::{Failure, FailureKind};
use super::redis_cluster::ClusterLink;
use super::script::ServerClock;
use super::sentinel::SentinelLink;

pub const TIMEOUT: Duration = Duration::from_secs(2);

/// For each of several servers that could answer, so that one that hangs leaves time for the next.
pub const SEARCH_TIMEOUT: Duration = Duration::from_millis(700);

/// Other calls wait behind a `WAIT`. So after one that has timed out, there is none for as long again.
const REPLICA_TIMEOUT: Duration = Duration::from_millis(500);

const REPLICA_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct Connection {
    pub address: ConnectionAddr,
    pub clock: ServerClock,
    link: Link,
    /// Whether the master had a replica, and when that was asked.
    has_replica: Option<(bool, Instant)>,
    may_ask_role: bool,
    replica_timed_out_at: Option<Instant>,
}

enum Link {
    Direct(Box<redis::Connection>),
    Sentinel(Box<SentinelLink>),
    Cluster(Box<ClusterLink>),
}

impl Connection {
    pub fn open(address: &Address, key: &str) -> Result<Self, Failure> {
        let (address, link) = match address {
            Address::Direct(server) => {
                let opened =
                    open_plain(server, TIMEOUT).map_err(|error| Failure::of_server(server.addr(), &error))?;
                (server.addr().clone(), Link::Direct(opened.into()))
            }
            Address::Sentinels(sentinels) => {
                let link = try_each(sentinels.addresses.clone(), |one| SentinelLink::open(sentinels, one))?;
                (link.master_address.clone(), Link::Sentinel(link.into()))
            }
            Address::Cluster(nodes) => {
                let link = try_each(nodes.known(), |one| ClusterLink::open(nodes, one, key))?;
                (link.master_address.clone(), Link::Cluster(link.into()))
            }
        };
        Ok(Self {
            address,
            clock: ServerClock::default(),
            link,
            has_replica: None,
            may_ask_role: true,
            replica_timed_out_at: None,
        })
    }

    pub fn query<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        match &mut self.link {
            Link::Direct(connection) => command.query(&mut **connection),
            Link::Sentinel(link) => command.query(&mut link.master),
            Link::Cluster(link) => link.query(command),
        }
    }

    pub fn set_read_timeout(&self, timeout: Duration) -> RedisResult<()> {
        match &self.link {
            Link::Direct(connection) => connection.set_read_timeout(Some(timeout)),
            Link::Sentinel(link) => link.master.set_read_timeout(Some(timeout)),
            Link::Cluster(link) => link.set_read_timeout(timeout),
        }
    }

    /// A master of a Redis Cluster says so itself when it no longer is one.
    pub fn is_still_to_master(&mut self) -> bool {
        if let Link::Sentinel(link) = &mut self.link { link.is_still_to_master() } else { true }
    }

    /// The keys that match, on every master.
    pub fn scan(&mut self, pattern: &str) -> RedisResult<Vec<String>> {
        let masters = if let Link::Cluster(link) = &self.link { link.masters.len() } else { 1 };
        let mut keys = Vec::new();
        for master in 0..masters {
            let mut cursor = 0_u64;
            loop {
                let mut scan = redis::cmd("SCAN");
                scan.arg(cursor).arg("MATCH").arg(pattern).arg("COUNT").arg(5000);
                let (next, page): (u64, Vec<String>) = match &mut self.link {
                    Link::Cluster(link) => link.query_master(master, &scan)?,
                    _ => self.query(&scan)?,
                };
                keys.extend(page);
                cursor = next;
                if cursor == 0 {
                    break;
                }
            }
        }
        Ok(keys)
    }

    /// `false` if the master has replicas, and none of them has this connection's writes yet.
    pub fn await_replica(&mut self) -> RedisResult<bool> {
        if self.has_replica.is_none_or(|(_, asked)| asked.elapsed() > REPLICA_CHECK_INTERVAL) {
            self.has_replica = Some((self.ask_for_replica()?, Instant::now()));
        }
        if self.has_replica.is_some_and(|(has_one, _)| !has_one) {
            return Ok(true);
        } else if self.replica_timed_out_at.is_some_and(|at| at.elapsed() < REPLICA_TIMEOUT) {
            return Ok(false);
        }
        let wait = self.query::<u32>(redis::cmd("WAIT").arg(1).arg(REPLICA_TIMEOUT.as_millis() as u64));
        self.replica_timed_out_at = (unless_refused(wait)? == Some(0)).then(Instant::now);
        Ok(self.replica_timed_out_at.is_none())
    }

    /// The ACL of release 92f9112 forbids `ROLE`. Then only Sentinel can tell.
    fn ask_for_replica(&mut self) -> RedisResult<bool> {
        if self.may_ask_role {
            match unless_refused(self.query::<Vec<Value>>(&redis::cmd("ROLE")))? {
                Some(role) => return Ok(matches!(role.get(2), Some(Value::Array(all)) if !all.is_empty())),
                None => self.may_ask_role = false,
            }
        }
        Ok(if let Link::Sentinel(link) = &mut self.link { link.knows_replica() } else { false })
    }
}

/// `None` if the account may not use the command, or the server does not have it.
pub fn unless_refused<T>(result: RedisResult<T>) -> RedisResult<Option<T>> {
    match result {
        Err(error) if matches!(error.code(), Some("NOPERM" | "ERR")) => Ok(None),
        other => other.map(Some),
    }
}

pub fn open_plain(server: &ConnectionInfo, timeout: Duration) -> RedisResult<redis::Connection> {
    let connection = Client::open(server.clone())?.get_connection_with_timeout(timeout)?;
    connection.set_read_timeout(Some(timeout))?;
    connection.set_write_timeout(Some(timeout))?;
    Ok(connection)
}

/// In random order, so that one server that hangs does not hold up every attempt.
fn try_each<T>(
    mut servers: Vec<ConnectionInfo>,
    open: impl Fn(&ConnectionInfo) -> Result<T, Failure>,
) -> Result<T, Failure> {
    fastrand::shuffle(&mut servers);
    let mut failure = Failure::other("the Redis URL names no server".to_owned());
    for server in &servers {
        match open(server) {
            Ok(opened) => return Ok(opened),
            Err(refusal) if refusal.kind == FailureKind::Login => return Err(refusal),
            Err(latest) if failure.kind != FailureKind::Slow => failure = latest,
            Err(_) => {}
        }
    }
    Err(failure)
}
