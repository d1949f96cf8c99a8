//! Redis Cluster, through the crate's cluster client. All of an app's keys are in one hash slot.
//!
//! The crate's own retries are off: they would wait again for a node that hangs, and never ask which node has
//! taken its place. After an error the caller connects anew, and so reads the topology again.

use std::cell::Cell;
use std::time::Duration;

use redis::cluster::{ClusterClient, ClusterConnection, Connect};
use redis::cluster_routing::{Route, RoutingInfo, SingleNodeRoutingInfo, Slot, SlotAddr};
use redis::{
    Cmd, Connection, ConnectionAddr, ConnectionInfo, ConnectionLike, FromRedisValue, IntoConnectionInfo,
    RedisResult, Value,
};

use super::address::{ClusterNodes, with_own_settings};
use super::connection::{SEARCH_TIMEOUT, TIMEOUT, open_plain};
use super::failure::Failure;

pub struct ClusterLink {
    pub master_address: ConnectionAddr,
    /// A hash slot of each master.
    pub masters: Vec<u16>,
    connection: ClusterConnection<LazyConnection>,
    route: Route,
}

/// One entry of `CLUSTER SLOTS`.
struct HashSlots {
    first: u16,
    last: u16,
    /// The master, and then its replicas.
    nodes: Vec<ConnectionInfo>,
}

impl ClusterLink {
    pub fn open(nodes: &ClusterNodes, seed: &ConnectionInfo, key: &str) -> Result<Self, Failure> {
        let failure = |error| Failure::of_server(seed.addr(), &error);
        let mut ranges = read_topology(nodes, seed).map_err(failure)?;
        let hash_slot = Slot::for_key(key);
        let has_key = |range: &&HashSlots| {
            (range.first..=range.last).any(|number| Slot::new(number) == Some(hash_slot))
        };
        let master = ranges.iter().find(has_key).and_then(|range| range.nodes.first()).ok_or_else(|| {
            Failure::other(format!("cannot use Redis at {}: no master has the app's keys", seed.addr()))
        })?;
        let master_address = master.addr().clone();
        let client = ClusterClient::builder([seed.clone()]).retries(0);
        let client = client.connection_timeout(SEARCH_TIMEOUT).response_timeout(TIMEOUT).build();
        let connection = client.and_then(|client| client.get_generic_connection()).map_err(failure)?;
        nodes.remember(ranges.iter().flat_map(|range| range.nodes.clone()).collect());
        let master_of = |range: &HashSlots| range.nodes.first().map(|master| master.addr().to_string());
        ranges.sort_by_key(master_of);
        ranges.dedup_by_key(|range| master_of(range));
        let masters = ranges.iter().map(|range| range.first).collect();
        Ok(Self { master_address, masters, connection, route: Route::with_slot(hash_slot, SlotAddr::Master) })
    }

    pub fn query<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        self.query_by(self.route, command)
    }

    /// By its index in `masters`.
    pub fn query_master<T: FromRedisValue>(&mut self, index: usize, command: &Cmd) -> RedisResult<T> {
        let hash_slot = self.masters.get(index).copied().and_then(Slot::new);
        self.query_by(hash_slot.map_or(self.route, |slot| Route::with_slot(slot, SlotAddr::Master)), command)
    }

    pub fn set_read_timeout(&self, timeout: Duration) -> RedisResult<()> {
        self.connection.set_read_timeout(Some(timeout))
    }

    fn query_by<T: FromRedisValue>(&mut self, route: Route, command: &Cmd) -> RedisResult<T> {
        let routing = RoutingInfo::SingleNode(SingleNodeRoutingInfo::SpecificNode(route));
        Ok(redis::from_redis_value(self.connection.route_command(command, routing)?)?)
    }
}

/// The crate keeps the topology to itself. It is needed to name the master in a message, and to find the
/// cluster again once the nodes in the URL have gone.
fn read_topology(nodes: &ClusterNodes, seed: &ConnectionInfo) -> RedisResult<Vec<HashSlots>> {
    let entries: Vec<Vec<Value>> =
        redis::cmd("CLUSTER").arg("SLOTS").query(&mut open_plain(seed, SEARCH_TIMEOUT)?)?;
    fn field<T: FromRedisValue>(fields: &[Value], index: usize) -> Option<T> {
        redis::from_redis_value_ref(fields.get(index)?).ok()
    }
    let node = |fields: &Value| {
        let fields = fields.as_sequence()?;
        // A node that gives no host is on that of the one that was asked.
        let host = match (field::<String>(fields, 0).filter(|host| !host.is_empty()), seed.addr()) {
            (Some(host), _) => host,
            (None, ConnectionAddr::Tcp(host, _) | ConnectionAddr::TcpTls { host, .. }) => host.clone(),
            _ => return None,
        };
        nodes.login.at(&host, field(fields, 1)?).ok()
    };
    let range = |entry: &Vec<Value>| {
        let nodes = entry.iter().skip(2).filter_map(node).collect();
        Some(HashSlots { first: field(entry, 0)?, last: field(entry, 1)?, nodes })
    };
    Ok(entries.iter().filter_map(range).collect())
}

/// The crate connects to every node and pings it, before any command. This connects when a command is for
/// its node, so that a node of another shard costs nothing, even if it hangs.
struct LazyConnection {
    server: ConnectionInfo,
    read_timeout: Cell<Option<Duration>>,
    open: Option<Connection>,
}

impl LazyConnection {
    fn opened(&mut self) -> RedisResult<&mut Connection> {
        let connection = self.open.take().map_or_else(|| open_plain(&self.server, TIMEOUT), Ok)?;
        connection.set_read_timeout(self.read_timeout.get())?;
        Ok(self.open.insert(connection))
    }
}

impl Connect for LazyConnection {
    fn connect<T: IntoConnectionInfo>(server: T, timeout: Option<Duration>) -> RedisResult<Self> {
        let server = with_own_settings(server.into_connection_info()?);
        Ok(Self { server, read_timeout: timeout.into(), open: None })
    }

    fn send_packed_command(&mut self, command: &[u8]) -> RedisResult<()> {
        self.opened()?.send_packed_command(command)
    }

    /// It always has one.
    fn set_write_timeout(&self, _: Option<Duration>) -> RedisResult<()> {
        Ok(())
    }

    fn set_read_timeout(&self, timeout: Option<Duration>) -> RedisResult<()> {
        self.read_timeout.set(timeout);
        Ok(())
    }

    fn recv_response(&mut self) -> RedisResult<Value> {
        self.opened()?.recv_response()
    }
}

impl ConnectionLike for LazyConnection {
    fn req_packed_command(&mut self, command: &[u8]) -> RedisResult<Value> {
        if command == redis::cmd("PING").get_packed_command() {
            return Ok(Value::Okay);
        }
        self.opened()?.req_packed_command(command)
    }

    fn req_packed_commands(
        &mut self,
        commands: &[u8],
        offset: usize,
        count: usize,
    ) -> RedisResult<Vec<Value>> {
        self.opened()?.req_packed_commands(commands, offset, count)
    }

    fn get_db(&self) -> i64 {
        0
    }

    fn check_connection(&mut self) -> bool {
        self.is_open()
    }

    fn is_open(&self) -> bool {
        self.open.as_ref().is_none_or(Connection::is_open)
    }
}
