//! The connection to Redis. It is made when it is needed, and made anew when it breaks.

mod address;
mod connection;
mod failure;
mod redis_cluster;
mod script;
mod sentinel;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use redis::RedisResult;
use redis::streams::StreamReadReply;

use super::{Call, QueueEntry};
use crate::sys::lock_unpoisoned;
use crate::sys::signals::with_signals_blocked;
pub use address::Address;
use connection::{Connection, TIMEOUT};
use failure::{Failure, FailureKind, is_resharding};

const CONNECT_LIMIT: Duration = Duration::from_millis(2500);

/// A failure is remembered this long, so that runs queued behind it do not each meet their own.
const FAILURE_CACHE_TIME: Duration = Duration::from_millis(250);

/// Only a change on the server can mend a login, so a daemon seldom tries it again.
const LOGIN_FAILURE_CACHE_TIME: Duration = Duration::from_secs(10);

/// How long a call waits while Redis Cluster moves the app's keys, and how often it asks meanwhile.
const RESHARDING_LIMIT: Duration = Duration::from_secs(5);
const RESHARDING_INTERVAL: Duration = Duration::from_millis(20);

pub struct RedisClient {
    address: Arc<Address>,
    /// In a Redis Cluster each app has its own, by its key, so that a shard that fails holds up no other.
    sessions: Mutex<HashMap<String, Arc<Mutex<Session>>>>,
}

#[derive(Default)]
enum Session {
    #[default]
    Closed,
    Open(Box<Connection>),
    /// Calls fail at once with this message until then.
    Failed(String, Instant),
    /// The same until a thread has had an answer, so that a Redis that hangs costs one wait in all.
    Probing(String),
}

impl RedisClient {
    /// Connects to nothing yet.
    pub fn to(url: &str) -> Result<Self, String> {
        Ok(Self { address: Address::parse(url)?.into(), sessions: Mutex::default() })
    }

    /// Runs one operation of the script.
    pub fn call(&self, call: Call) -> Result<Vec<u8>, String> {
        self.with_connection(call.key, |connection| script::invoke(connection, call))
    }

    /// The same, and says whether a failover would keep what it has written.
    pub fn call_and_replicate(&self, call: Call) -> Result<(Vec<u8>, bool), String> {
        self.with_connection(call.key, |connection| {
            Ok((script::invoke(connection, call)?, connection.await_replica()?))
        })
    }

    /// Of the master that has this key.
    pub fn info(&self, key: &str) -> Result<String, String> {
        self.with_connection(key, |connection| connection.query(&redis::cmd("INFO")))
    }

    pub fn scan(&self, pattern: &str) -> Result<Vec<String>, String> {
        self.with_connection(pattern, |connection| connection.scan(pattern))
    }

    /// The entries of a queue, as soon as it has any. `key` is the one that the app's calls go by.
    pub fn read_queue(&self, key: &str, queue: &str, wait: Duration) -> Result<Vec<QueueEntry>, String> {
        let mut read = redis::cmd("XREAD");
        read.arg("COUNT").arg(100).arg("BLOCK").arg(wait.as_millis() as u64).arg("STREAMS").arg(queue).arg(0);
        let reply: Option<StreamReadReply> = self.with_connection(key, |connection| {
            connection.set_read_timeout(wait + TIMEOUT)?;
            let reply = connection.query(&read);
            connection.set_read_timeout(TIMEOUT).and(reply)
        })?;
        let entries = reply.into_iter().flat_map(|reply| reply.keys).flat_map(|key| key.ids);
        Ok(entries
            .map(|entry| QueueEntry { run: entry.get("run").unwrap_or_default(), id: entry.id })
            .collect())
    }

    fn with_connection<T>(
        &self,
        key: &str,
        work: impl Fn(&mut Connection) -> RedisResult<T>,
    ) -> Result<T, String> {
        let name = if matches!(*self.address, Address::Cluster(_)) { key } else { "" };
        let shared = lock_unpoisoned(&self.sessions).entry(name.to_owned()).or_default().clone();
        with_signals_blocked(|| {
            let mut session = lock_unpoisoned(&shared);
            match &*session {
                Session::Probing(message) => return Err(message.clone()),
                Session::Failed(message, until) if Instant::now() < *until => return Err(message.clone()),
                _ => {}
            }
            let Failure { kind, message } = match self.try_work(&mut session, key, work) {
                Ok(value) => return Ok(value),
                Err(failure) => failure,
            };
            let failed_for = |time| Session::Failed(message.clone(), Instant::now() + time);
            match kind {
                FailureKind::Slow if self.start_probe(Arc::downgrade(&shared), key) => {
                    *session = Session::Probing(message.clone());
                }
                FailureKind::Slow | FailureKind::Other => *session = failed_for(FAILURE_CACHE_TIME),
                FailureKind::Login => *session = failed_for(LOGIN_FAILURE_CACHE_TIME),
                FailureKind::Refused => {}
            }
            Err(message)
        })
    }

    /// It leaves the session open if the connection is still of use.
    fn try_work<T>(
        &self,
        session: &mut Session,
        key: &str,
        work: impl Fn(&mut Connection) -> RedisResult<T>,
    ) -> Result<T, Failure> {
        let mut kept = match std::mem::take(session) {
            Session::Open(mut connection) => connection.is_still_to_master().then_some(connection),
            _ => None,
        };
        let (began, is_cluster) = (Instant::now(), matches!(*self.address, Address::Cluster(_)));
        loop {
            let is_reused = kept.is_some();
            let mut connection = kept.take().map_or_else(|| connect(&self.address, key), Ok)?;
            let error = match work(&mut connection) {
                Ok(value) => {
                    *session = Session::Open(connection);
                    return Ok(value);
                }
                Err(error) => error,
            };
            let failure = Failure::of_server(&connection.address, &error);
            let has_moved = is_cluster && error.code() == Some("MOVED");
            if (has_moved || is_resharding(&error)) && began.elapsed() < RESHARDING_LIMIT {
                thread::sleep(RESHARDING_INTERVAL);
                kept = (!has_moved).then_some(connection);
            } else if failure.kind == FailureKind::Refused {
                *session = Session::Open(connection);
                return Err(failure);
            } else if !is_reused || failure.kind == FailureKind::Slow {
                // One that is reused may have been closed, or its server demoted, while it was idle.
                return Err(failure);
            }
        }
    }

    /// Says whether there was a thread for it.
    fn start_probe(&self, session: Weak<Mutex<Session>>, key: &str) -> bool {
        let (address, key) = (self.address.clone(), key.to_owned());
        let probe = move || {
            while let Some(session) = session.upgrade() {
                let answered = connect(&address, &key).and_then(|mut connection| {
                    match script::invoke(&mut connection, Call::of_clock(&key)) {
                        Ok(_) => Ok(connection),
                        Err(error) => Err(Failure::of_server(&connection.address, &error)),
                    }
                });
                if answered.as_ref().err().is_none_or(|failure| failure.kind != FailureKind::Slow) {
                    *lock_unpoisoned(&session) = answered.map_or(Session::Closed, Session::Open);
                    return;
                }
                thread::sleep(RESHARDING_INTERVAL);
            }
        };
        thread::Builder::new().spawn(probe).is_ok()
    }
}

/// On a thread, since looking up a name has no time limit.
fn connect(address: &Arc<Address>, key: &str) -> Result<Box<Connection>, Failure> {
    let (address, key, (done, result)) = (address.clone(), key.to_owned(), mpsc::channel());
    thread::Builder::new()
        .spawn(move || done.send(Connection::open(&address, &key).map(Box::new)).ok())
        .map_err(|error| Failure::other(error.to_string()))?;
    result.recv_timeout(CONNECT_LIMIT).unwrap_or_else(|_| {
        Err(Failure { kind: FailureKind::Slow, message: "cannot reach Redis: no answer in time".to_owned() })
    })
}
