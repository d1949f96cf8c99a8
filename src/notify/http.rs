//! Pings and webhooks, through the proxy that the environment names and the system's certificates.

use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use ureq::http::header::{CONTENT_TYPE, LOCATION, RETRY_AFTER};
use ureq::http::{HeaderMap, HeaderValue, Response, StatusCode, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Error};
use url::Url;

use super::{Failure, proxy};
use crate::sys::signals::with_signals_blocked;

/// For a request with all its redirects.
pub const TIMEOUT: Duration = Duration::from_secs(10);

const MAX_REDIRECTS: u32 = 10;

/// How much of an answer's body is read.
const ANSWER_BYTES: u64 = 1000;

pub const JSON: &str = "application/json";
pub const TEXT: &str = "text/plain; charset=utf-8";

pub struct Post {
    pub content_type: &'static str,
    /// They win over the content type.
    pub headers: HeaderMap,
    pub body: String,
    /// Whether 301, 302 and 303 repeat the POST, as 307 and 308 do. They often lead to a login page,
    /// whose 200 would pass for a delivery.
    pub follows_any_redirect: bool,
}

/// An answer of 2xx.
pub struct Answer {
    pub status: StatusCode,
    /// Its start. It may repeat the URL, so it is not for printing.
    pub body: String,
}

pub fn get(url: &Uri) -> Result<(), Failure> {
    let response = with_signals_blocked(|| agent(MAX_REDIRECTS, TIMEOUT).get(url).call())?;
    if response.status().as_u16() < 400 { Ok(()) } else { Err(refusal(&response)) }
}

pub fn post(url: &Uri, post: &Post) -> Result<Answer, Failure> {
    let (mut url, mut headers, deadline) = (url.to_string(), post.headers.clone(), Instant::now() + TIMEOUT);
    for _ in 0..=MAX_REDIRECTS {
        let mut request = agent(0, deadline.saturating_duration_since(Instant::now())).post(&url);
        if let Some(own) = request.headers_mut() {
            own.insert(CONTENT_TYPE, HeaderValue::from_static(post.content_type));
            own.extend(headers.clone());
        }
        let response = with_signals_blocked(|| request.send(&post.body))?;
        match response.status().as_u16() {
            200..=299 => return Ok(with_signals_blocked(|| read_answer(response))),
            307 | 308 => {}
            301..=303 if post.follows_any_redirect => {}
            _ => return Err(refusal(&response)),
        }
        let (from, to) = redirect(&url, &response).ok_or(Error::RedirectFailed)?;
        if from.scheme() == "https" && to.scheme() != "https" {
            return Err("the server redirects from https to http, which would show the message".into());
        }
        if from.host() != to.host() || (from.scheme() == to.scheme() && from.port() != to.port()) {
            // Any of them may be a token for that server alone.
            headers = headers.remove(CONTENT_TYPE).map(|kind| (CONTENT_TYPE, kind)).into_iter().collect();
        }
        url = to.into();
    }
    Err(Error::TooManyRedirects.into())
}

fn redirect<T>(url: &str, response: &Response<T>) -> Option<(Url, Url)> {
    let from = Url::parse(url).ok()?;
    let to = from.join(response.headers().get(LOCATION)?.to_str().ok()?).ok()?;
    Some((from, to))
}

fn read_answer(response: Response<ureq::Body>) -> Answer {
    let (status, mut body) = (response.status(), Vec::new());
    // The status has said that it arrived, even if the body never ends.
    let _ = response.into_body().into_reader().take(ANSWER_BYTES).read_to_end(&mut body);
    Answer { status, body: String::from_utf8_lossy(&body).into_owned() }
}

fn refusal<T>(response: &Response<T>) -> Failure {
    let status = response.status().as_u16();
    let advice =
        if (301..=303).contains(&status) { ", a redirect that takes no POST; use the final URL" } else { "" };
    let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| {
        let text = value.to_str().ok()?.trim();
        let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        seconds.or_else(|| {
            Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default())
        })
    });
    Failure { cause: format!("the server answered {status}{advice}"), status: Some(status), retry_after }
}

fn agent(redirects: u32, timeout: Duration) -> Agent {
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, but the alternative builds a large C library"
    )]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    Agent::config_builder()
        .timeout_global(Some(timeout))
        .max_redirects(redirects)
        .http_status_as_error(false)
        .proxy(proxy::from_environment())
        .user_agent(concat!("sched/", env!("CARGO_PKG_VERSION")))
        .tls_config(tls.build())
        .build()
        .into()
}

/// Several of `ureq`'s own messages hold the URL.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Timeout(_) => "no answer in 10s".into(),
            Error::HostNotFound => "the host was not found".into(),
            Error::Io(error) if error.raw_os_error().is_some() => error.to_string().into(),
            Error::Io(error) if error.to_string().contains("certificate") => {
                "the server's certificate is not trusted".into()
            }
            Error::Io(error) if error.to_string().contains("lookup") => "the host was not found".into(),
            Error::Io(error) => format!("the connection failed: {}", error.kind()).into(),
            Error::Tls(_) | Error::Rustls(_) => "TLS failed; are the system's certificates installed?".into(),
            Error::InvalidProxyUrl | Error::ConnectProxyFailed(_) => "the proxy failed".into(),
            Error::TooManyRedirects | Error::RedirectFailed => {
                "the server's redirect could not be followed".into()
            }
            _ => "the request failed".into(),
        }
    }
}
