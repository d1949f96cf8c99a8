//! Pings and webhooks, through the proxy that the environment names and the system's certificates.

use std::sync::Arc;
use std::time::Duration;

use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Error};

use crate::sys::signals::with_signals_blocked;

pub const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub enum Body<'a> {
    /// A GET.
    None,
    Text(&'a str),
    Json(&'a str),
}

/// `suffix`, unless it is empty, becomes the last segment of the path.
pub fn send(url: Uri, suffix: &str, body: Body) -> Result<(), String> {
    let mut url = url.to_string();
    if !suffix.is_empty() {
        let query = url.split_off(url.find('?').unwrap_or(url.len()));
        url = format!("{}/{suffix}{query}", url.trim_end_matches('/'));
    }
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, but the alternative builds a large C library"
    )]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let agent: Agent = Agent::config_builder()
        .timeout_global(Some(TIMEOUT))
        .user_agent(concat!("sched/", env!("CARGO_PKG_VERSION")))
        .tls_config(tls.build())
        .build()
        .into();
    let response = with_signals_blocked(|| match body {
        Body::None => agent.get(&url).call(),
        Body::Text(text) => agent.post(&url).content_type("text/plain; charset=utf-8").send(text),
        Body::Json(json) => agent.post(&url).content_type("application/json").send(json),
    });
    response.map(drop).map_err(describe)
}

/// Several of `ureq`'s own messages hold the URL or its host.
fn describe(error: Error) -> String {
    match error {
        Error::StatusCode(status) => format!("the server answered {status}"),
        Error::Timeout(_) => "no answer in 10s".to_owned(),
        Error::HostNotFound => "the host was not found".to_owned(),
        Error::Io(error) if error.raw_os_error().is_some() => error.to_string(),
        Error::Io(error) if error.to_string().contains("certificate") => {
            "the server's certificate is not trusted".to_owned()
        }
        Error::Io(error) if error.to_string().contains("lookup") => "the host was not found".to_owned(),
        Error::Io(error) => format!("the connection failed: {}", error.kind()),
        Error::Tls(_) | Error::Rustls(_) => "TLS failed; are the system's certificates installed?".to_owned(),
        Error::InvalidProxyUrl | Error::ConnectProxyFailed(_) => "the proxy failed".to_owned(),
        Error::TooManyRedirects | Error::RedirectFailed => {
            "the server's redirect could not be followed".to_owned()
        }
        _ => "the request failed".to_owned(),
    }
}
