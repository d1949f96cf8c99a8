//! What a Redis URL names. It may hold a password, so no message repeats it.

use std::sync::Mutex;

use redis::{ConnectionInfo, IntoConnectionInfo};

use crate::sys::lock_unpoisoned;

const INVALID: &str = "the Redis URL is not valid; write redis://[USER:PASSWORD@]HOST[:PORT][/DB], rediss:// for TLS, \
     redis+sentinel://HOST:PORT,HOST:PORT/NAME[/DB] or redis+cluster://HOST:PORT,HOST:PORT, with %-escapes for \
     signs in a password";

pub enum Address {
    Direct(Box<ConnectionInfo>),
    Sentinels(Sentinels),
    Cluster(ClusterNodes),
}

pub struct Sentinels {
    pub addresses: Vec<ConnectionInfo>,
    pub master_name: String,
    pub master: Login,
}

pub struct ClusterNodes {
    pub login: Login,
    named: Vec<ConnectionInfo>,
    /// What the cluster last said of itself.
    discovered: Mutex<Vec<ConnectionInfo>>,
}

/// A server's URL before and after its host and port.
pub struct Login(String, String);

impl Address {
    pub fn parse(url: &str) -> Result<Self, String> {
        let url = url.trim();
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        match scheme.split_once('+') {
            Some((scheme, "sentinel")) => Sentinels::parse(scheme, rest).map(Self::Sentinels),
            Some((scheme, "cluster")) => ClusterNodes::parse(scheme, rest).map(Self::Cluster),
            _ => server(url).map(|server| Self::Direct(server.into())),
        }
    }
}

impl Sentinels {
    fn parse(scheme: &str, rest: &str) -> Result<Self, String> {
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        // An unescaped / in a password would make a part of it the master's name, which messages show.
        let (authority, path) =
            rest.split_once('/').filter(|(_, path)| !path.contains('@')).ok_or(INVALID)?;
        let (login, hosts) = split_login(authority);
        let (master_name, database) = path.split_once('/').unwrap_or((path, ""));
        let (mut user, mut password) = ("", "");
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sentinel_username", value)) => user = value,
                Some(("sentinel_password", value)) => password = value,
                _ => return Err(INVALID.to_owned()),
            }
        }
        let sentinel = |host: &str| {
            let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
            server(&format!("{scheme}://{user}:{password}@{host}{}", if has_port { "" } else { ":26379" }))
        };
        let master = Login(format!("{scheme}://{login}"), format!("/{database}"));
        master.at("localhost", 6379)?;
        Ok(Self {
            addresses: hosts.split(',').map(sentinel).collect::<Result<_, _>>()?,
            master_name: Some(master_name).filter(|name| !name.is_empty()).ok_or(INVALID)?.to_owned(),
            master,
        })
    }
}

impl ClusterNodes {
    fn parse(scheme: &str, rest: &str) -> Result<Self, String> {
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        match database.parse::<u32>() {
            Ok(1..) => return Err("Redis Cluster has only database 0; remove the number from the URL".into()),
            Err(_) if !database.is_empty() => return Err(INVALID.to_owned()),
            _ => {}
        }
        let (login, hosts) = split_login(authority);
        let named = hosts.split(',').map(|host| server(&format!("{scheme}://{login}{}", host.trim())));
        Ok(Self {
            login: Login(format!("{scheme}://{login}"), String::new()),
            named: named.collect::<Result<_, _>>()?,
            discovered: Mutex::default(),
        })
    }

    pub fn known(&self) -> Vec<ConnectionInfo> {
        let mut nodes = [&self.named[..], &lock_unpoisoned(&self.discovered)].concat();
        nodes.sort_by_key(|node| node.addr().to_string());
        nodes.dedup_by(|node, other| node.addr() == other.addr());
        nodes
    }

    pub fn remember(&self, discovered: Vec<ConnectionInfo>) {
        *lock_unpoisoned(&self.discovered) = discovered;
    }
}

impl Login {
    pub fn at(&self, host: &str, port: u16) -> Result<ConnectionInfo, String> {
        let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
        server(&format!("{}{host}:{port}{}", self.0, self.1))
    }
}

/// The first part keeps its `@`.
fn split_login(authority: &str) -> (&str, &str) {
    authority.split_at(authority.rfind('@').map_or(0, |at| at + 1))
}

fn server(url: &str) -> Result<ConnectionInfo, String> {
    // An unescaped / ? or # in a password would make a part of it the host, which messages show.
    let after_host = url.split_once("://").and_then(|(_, rest)| rest.split_once(['/', '?', '#']));
    let misread = after_host.is_some_and(|(host, rest)| !host.is_empty() && rest.contains('@'));
    Ok(with_own_settings(url.into_connection_info().ok().filter(|_| !misread).ok_or(INVALID)?))
}

pub fn with_own_settings(server: ConnectionInfo) -> ConnectionInfo {
    let settings = server.redis_settings().clone().set_skip_set_lib_name();
    server
        .set_redis_settings(settings)
        .set_tcp_settings(redis::io::tcp::TcpSettings::default().set_nodelay(true))
}
