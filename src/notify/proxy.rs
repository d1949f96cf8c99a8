//! The proxy that this process's environment names.

use std::env;

use ureq::{Proxy, ProxyProtocol};

use super::Variables;

/// In the order in which they count.
const NAMES: [&str; 6] = ["ALL_PROXY", "all_proxy", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];

/// `ureq`'s own choice, but with spaces allowed between the hosts of `NO_PROXY`.
pub(super) fn from_environment() -> Option<Proxy> {
    let found = Proxy::try_from_env().filter(is_supported)?;
    let mut proxy = Proxy::builder(found.protocol()).host(found.host()).port(found.port());
    if let Some(name) = found.username() {
        proxy = proxy.username(name);
    }
    if let Some(password) = found.password() {
        proxy = proxy.password(password);
    }
    let direct = env::var("NO_PROXY").or_else(|_| env::var("no_proxy")).unwrap_or_default();
    let hosts = direct.split([',', ' ', '\t']).filter(|host| !host.is_empty());
    hosts.fold(proxy, |proxy, host| proxy.no_proxy(host)).build().ok()
}

fn is_supported(proxy: &Proxy) -> bool {
    matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https)
}

/// Why requests do not take a proxy that someone has set, if they do not.
pub fn warning(variable: Variables) -> Option<String> {
    if Proxy::try_from_env().is_some_and(|proxy| !is_supported(&proxy)) {
        let name = NAMES.iter().find(|name| env::var(name).is_ok_and(|url| Proxy::new(&url).is_ok()))?;
        return Some(format!(
            "{name} names a SOCKS proxy, which sched cannot use, so pings and alerts go direct; name an http:// proxy"
        ));
    }
    let is_own = |url: &str| NAMES.iter().any(|name| env::var(name).is_ok_and(|own| own == url));
    let name =
        NAMES.iter().find(|name| variable(name).is_some_and(|url| !url.is_empty() && !is_own(&url)))?;
    Some(format!(
        "the job's {name} is not used for its pings and alerts; to send them through that proxy, set it for sched itself"
    ))
}
