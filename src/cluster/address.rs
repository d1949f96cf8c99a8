//! What a Redis URL names. It may hold a password, so no message repeats it.

use redis::{ConnectionInfo, IntoConnectionInfo};

const INVALID: &str = "the Redis URL is not valid; write redis://[USER:PASSWORD@]HOST[:PORT][/DB], rediss:// for TLS, \
     or redis+sentinel://HOST:PORT,HOST:PORT/NAME[/DB], with %-escapes for signs in a password";

#[derive(Clone)]
pub enum Address {
    Direct(Box<ConnectionInfo>),
    Sentinels(Sentinels),
}

#[derive(Clone)]
pub struct Sentinels {
    pub addresses: Vec<ConnectionInfo>,
    pub master_name: String,
    /// The master's URL before and after its host and port.
    around: (String, String),
}

impl Address {
    pub fn parse(url: &str) -> Result<Self, String> {
        let url = url.trim();
        let Some((scheme, rest)) = url.split_once("+sentinel://") else {
            return server(url).map(|server| Self::Direct(server.into()));
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_once('/').ok_or(INVALID)?;
        let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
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
        let sentinels = Sentinels {
            addresses: hosts.split(',').map(sentinel).collect::<Result<_, _>>()?,
            master_name: Some(master_name).filter(|name| !name.is_empty()).ok_or(INVALID)?.to_owned(),
            around: (format!("{scheme}://{login}"), format!("/{database}")),
        };
        sentinels.master("localhost", 6379)?;
        Ok(Self::Sentinels(sentinels))
    }
}

impl Sentinels {
    pub fn master(&self, host: &str, port: u16) -> Result<ConnectionInfo, String> {
        let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
        server(&format!("{}{host}:{port}{}", self.around.0, self.around.1))
    }
}

fn server(url: &str) -> Result<ConnectionInfo, String> {
    // An unescaped / ? or # in a password would make a part of it the host, which messages show.
    let after_host = url.split_once("://").and_then(|(_, rest)| rest.split_once(['/', '?', '#']));
    let misread = after_host.is_some_and(|(host, rest)| !host.is_empty() && rest.contains('@'));
    let server = url.into_connection_info().ok().filter(|_| !misread).ok_or(INVALID)?;
    let settings = server.redis_settings().clone().set_skip_set_lib_name();
    Ok(server
        .set_redis_settings(settings)
        .set_tcp_settings(redis::io::tcp::TcpSettings::default().set_nodelay(true)))
}
