//! One connection to Redis, made when it is needed and made anew when it breaks.

use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use redis::streams::{StreamReadOptions, StreamReadReply};
use redis::{Client, Commands, Connection, ConnectionInfo, ErrorKind, RedisError, RedisResult};

use super::address::{Address, Sentinels};
use super::script::SCRIPT;
use super::{FORMAT, QueueEntry};
use crate::sys::lock_unpoisoned;
use crate::sys::signals::with_signals_blocked;

const TIMEOUT: Duration = Duration::from_secs(2);
const SENTINEL_TIMEOUT: Duration = Duration::from_millis(700);
const CONNECT_LIMIT: Duration = Duration::from_millis(2500);

/// A failure is remembered this long, so that runs queued behind it do not each wait for their own.
const FAILURE_CACHE_TIME: Duration = Duration::from_millis(250);

/// A demoted master takes writes until Sentinel reaches it, so Sentinel is asked this often.
const MASTER_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct RedisClient {
    address: Address,
    state: Mutex<ClientState>,
}

#[derive(Default)]
struct ClientState {
    open: Option<OpenConnection>,
    failure: Option<(Instant, String)>,
}

struct OpenConnection {
    server: ConnectionInfo,
    connection: Connection,
    /// The Sentinel that named the server, and when it last did.
    sentinel: Option<(Connection, Instant)>,
}

impl RedisClient {
    /// Connects to nothing yet.
    pub fn to(url: &str) -> Result<Self, String> {
        Ok(Self { address: Address::parse(url)?, state: Mutex::default() })
    }

    /// Runs one operation of the script.
    pub fn call(&self, key: &str, operation: &str, arguments: &str, bytes: &[u8]) -> Result<Vec<u8>, String> {
        self.with_connection(|connection| {
            SCRIPT.key(key).arg(operation).arg(arguments).arg(bytes).invoke(connection)
        })
    }

    pub fn info(&self) -> Result<String, String> {
        self.with_connection(|connection| redis::cmd("INFO").query(connection))
    }

    /// Waits for new entries of a queue or, without `wait`, gives those read before and never taken.
    pub fn read_queue(&self, key: &str, wait: Option<Duration>) -> Result<Vec<QueueEntry>, String> {
        let mut options = StreamReadOptions::default().group("executors", "executor").count(100);
        if let Some(wait) = wait {
            options = options.block(wait.as_millis() as usize);
        }
        let from = if wait.is_some() { ">" } else { "0" };
        let reply: Option<StreamReadReply> =
            self.with_connection(|connection| match connection.xread_options(&[key], &[from], &options) {
                // It was evicted, and joins again at its next heartbeat.
                Err(error) if matches!(error.code(), Some("NOGROUP" | "UNBLOCKED")) => Ok(None),
                other => other,
            })?;
        let entries = reply.into_iter().flat_map(|reply| reply.keys).flat_map(|key| key.ids);
        Ok(entries
            .map(|entry| QueueEntry { run: entry.get("run").unwrap_or_default(), id: entry.id })
            .collect())
    }

    fn with_connection<T>(&self, work: impl Fn(&mut Connection) -> RedisResult<T>) -> Result<T, String> {
        with_signals_blocked(|| self.reuse_or_connect(&mut lock_unpoisoned(&self.state), work))
    }

    fn reuse_or_connect<T>(
        &self,
        state: &mut ClientState,
        work: impl Fn(&mut Connection) -> RedisResult<T>,
    ) -> Result<T, String> {
        if let Some((_, message)) =
            state.failure.as_ref().filter(|(when, _)| when.elapsed() < FAILURE_CACHE_TIME)
        {
            return Err(message.clone());
        }
        let mut kept = state.open.take().and_then(|open| self.if_still_master(open));
        let message = loop {
            let reused = kept.is_some();
            let mut open = match kept.take().map_or_else(|| self.connect(), Ok) {
                Ok(open) => open,
                Err(message) => break message,
            };
            match work(&mut open.connection) {
                Ok(value) => {
                    state.open = Some(open);
                    return Ok(value);
                }
                // The server may have closed it, or been demoted, while it was idle.
                Err(error) if reused && !error.is_timeout() => {}
                Err(error) => break explain(&open.server, &error),
            }
        };
        state.failure = Some((Instant::now(), message.clone()));
        Err(message)
    }

    fn if_still_master(&self, mut open: OpenConnection) -> Option<OpenConnection> {
        if let (Address::Sentinels(sentinels), Some((sentinel, asked))) = (&self.address, &mut open.sentinel)
            && asked.elapsed() > MASTER_CHECK_INTERVAL
        {
            *asked = Instant::now();
            query_master(sentinels, sentinel).ok().filter(|master| master.addr() == open.server.addr())?;
        }
        Some(open)
    }

    /// On a thread, since looking up a name has no time limit.
    fn connect(&self) -> Result<OpenConnection, String> {
        let (address, (done, result)) = (self.address.clone(), mpsc::channel());
        let connect = move || {
            let (server, sentinel) = match address {
                Address::Direct(server) => (*server, None),
                Address::Sentinels(sentinels) => find_master(&sentinels)
                    .map(|(server, sentinel)| (server, Some((sentinel, Instant::now()))))?,
            };
            let connection = open_connection(&server, TIMEOUT).map_err(|error| explain(&server, &error))?;
            Ok(OpenConnection { server, connection, sentinel })
        };
        std::thread::Builder::new()
            .spawn(move || done.send(connect()).ok())
            .map_err(|error| error.to_string())?;
        result
            .recv_timeout(CONNECT_LIMIT)
            .unwrap_or_else(|_| Err("cannot reach Redis: no answer in time".to_owned()))
    }
}

fn open_connection(server: &ConnectionInfo, timeout: Duration) -> RedisResult<Connection> {
    let connection = Client::open(server.clone())?.get_connection_with_timeout(timeout)?;
    connection.set_read_timeout(Some(timeout))?;
    connection.set_write_timeout(Some(timeout))?;
    Ok(connection)
}

/// In random order, so that one Sentinel that hangs does not hold up every attempt.
fn find_master(sentinels: &Sentinels) -> Result<(ConnectionInfo, Connection), String> {
    let mut addresses: Vec<_> = sentinels.addresses.iter().collect();
    fastrand::shuffle(&mut addresses);
    let mut failure = String::new();
    for address in addresses {
        let opened = open_connection(address, SENTINEL_TIMEOUT).map_err(|error| cause(&error));
        match opened.and_then(|mut sentinel| Ok((query_master(sentinels, &mut sentinel)?, sentinel))) {
            Ok(found) => return Ok(found),
            Err(cause) => failure = format!("cannot use the Redis Sentinel at {}: {cause}", address.addr()),
        }
    }
    Err(failure)
}

fn query_master(sentinels: &Sentinels, sentinel: &mut Connection) -> Result<ConnectionInfo, String> {
    let name = &sentinels.master_name;
    let answer = redis::cmd("SENTINEL").arg("get-master-addr-by-name").arg(name).query(sentinel);
    let answer: Option<(String, u16)> = answer.map_err(|error| cause(&error))?;
    let (host, port) = answer.ok_or("it knows no master of the name in the URL")?;
    sentinels.master(&host, port)
}

fn explain(server: &ConnectionInfo, error: &RedisError) -> String {
    format!("cannot use Redis at {}: {}", server.addr(), cause(error))
}

fn cause(error: &RedisError) -> String {
    match error.code() {
        Some("NEWER") => format!(
            "the app's keys have format {}, from a newer release; this one reads format {FORMAT}. Upgrade sched",
            error.detail().unwrap_or_default()
        ),
        Some("NOAUTH") => "it wants a password; put one in the URL".to_owned(),
        _ if error.kind() == ErrorKind::AuthenticationFailed || error.code() == Some("WRONGPASS") => {
            "authentication failed: wrong user or password".to_owned()
        }
        _ if error.is_timeout() => "no answer in time".to_owned(),
        _ => crate::text::one_line(&error.to_string()).into_owned(),
    }
}
