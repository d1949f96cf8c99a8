//! Who may ask. Every route but /healthz passes through [`require_auth`].

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{self, AsHeaderName};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use chrono::Utc;
use ring::hmac;
use subtle::ConstantTimeEq;

use super::listen::REQUEST_TIME;
use super::{HttpError, SiteState, WebResult, pages};
use crate::model::secret::Secret;

const BODY_BYTES: usize = 4 << 10;
const LINK_CODE_LIFE: Duration = Duration::from_secs(15 * 60);
const COOKIE_SECONDS: i64 = 30 * 86_400;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub struct Auth {
    token: Secret,
    /// Replaces the token in the printed link, which may end up in a log. It works once, and soon expires.
    link_code: (Secret, Instant),
    link_code_is_used: AtomicBool,
    /// Browsers do not keep the cookies of two ports apart, so its name has the port.
    cookie: String,
}

pub fn random_secret() -> io::Result<String> {
    let random = ring::rand::generate::<[u8; 24]>(&ring::rand::SystemRandom::new());
    Ok(hex(&random.map_err(|_| io::Error::other("the system gives no random numbers"))?.expose()))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Auth {
    pub fn new(token: Secret, port: u16) -> io::Result<Self> {
        let link_code = (Secret::new(random_secret()?), Instant::now());
        Ok(Self {
            token,
            link_code,
            link_code_is_used: AtomicBool::new(false),
            cookie: format!("sched_{port}"),
        })
    }

    /// The path and query of a link that signs a browser in.
    pub fn link(&self) -> String {
        format!("/?token={}", self.link_code.0.reveal())
    }

    fn is_token(&self, given: &str) -> bool {
        is_same(&self.token, given)
    }

    fn signs_in(&self, given: &str) -> bool {
        let is_link_code = is_same(&self.link_code.0, given) && self.link_code.1.elapsed() < LINK_CODE_LIFE;
        self.is_token(given) || (is_link_code && !self.link_code_is_used.swap(true, Ordering::Relaxed))
    }

    /// A cookie's value: when it expires, signed with the token, which it does not give away.
    fn session(&self, expiry: i64) -> Secret {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.token.reveal().as_bytes());
        Secret::new(format!("{expiry}.{}", hex(hmac::sign(&key, &expiry.to_le_bytes()).as_ref())))
    }

    fn is_session(&self, given: &str) -> bool {
        let expiry = given.split_once('.').and_then(|(expiry, _)| expiry.parse().ok());
        expiry.is_some_and(|expiry| expiry > Utc::now().timestamp() && is_same(&self.session(expiry), given))
    }

    fn has_bearer(&self, request: &Parts) -> bool {
        let given = text(request, header::AUTHORIZATION).split_once(' ');
        given.is_some_and(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer") && self.is_token(token))
    }

    fn has_cookie(&self, request: &Parts) -> bool {
        let lines = request
            .headers
            .get_all(header::COOKIE)
            .into_iter()
            .filter_map(|line| std::str::from_utf8(line.as_bytes()).ok());
        let mut cookies =
            lines.flat_map(|line| line.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
        cookies.any(|(name, value)| name == self.cookie && self.is_session(value))
    }

    /// Sets the cookie, and sends the browser to the same page without the token in its address.
    fn start_session(&self, request: &Parts) -> Response {
        let page = request.uri.path().rsplit('/').next().unwrap_or_default();
        let pairs = request.uri.query().unwrap_or_default().split('&');
        let query = pairs.filter(|pair| !pair.starts_with("token=")).collect::<Vec<_>>().join("&");
        let session = self.session(Utc::now().timestamp() + COOKIE_SECONDS);
        let secure = if text(request, "x-forwarded-proto") == "https" { "; Secure" } else { "" };
        let cookie = format!(
            "{}={}; Max-Age={COOKIE_SECONDS}; HttpOnly; SameSite=Lax{secure}",
            self.cookie,
            session.reveal()
        );
        let target = format!("./{page}{}{query}", if query.is_empty() { "" } else { "?" });
        ([(header::SET_COOKIE, cookie)], Redirect::to(&target)).into_response()
    }
}

fn is_same(secret: &Secret, given: &str) -> bool {
    secret.reveal().as_bytes().ct_eq(given.trim().as_bytes()).into()
}

fn text(request: &Parts, name: impl AsHeaderName) -> &str {
    request.headers.get(name).and_then(|value| std::str::from_utf8(value.as_bytes()).ok()).unwrap_or_default()
}

pub async fn require_auth(State(site): SiteState, request: Request, next: Next) -> Response {
    let mut response = authorize(&site.auth, request, next).await.into_response();
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn authorize(auth: &Auth, request: Request, next: Next) -> WebResult<Response> {
    let (request, body) = request.into_parts();
    let body = tokio::time::timeout(REQUEST_TIME, to_bytes(body, BODY_BYTES))
        .await
        .map_err(|_| HttpError(StatusCode::REQUEST_TIMEOUT, "the request came too slowly".to_owned()))?
        .map_err(|_| {
            HttpError(StatusCode::PAYLOAD_TOO_LARGE, "a request's body has at most 4 KiB".to_owned())
        })?;
    let is_page = !request.uri.path().starts_with("/api/") && request.uri.path() != "/metrics";
    let only_reads = [Method::GET, Method::HEAD].contains(&request.method);

    // The link has the token in its query, and the sign-in form in its body.
    let fields = if only_reads { request.uri.query().unwrap_or_default().as_bytes() } else { &body };
    let offered = form_urlencoded::parse(fields).find(|(name, _)| is_page && name == "token");
    if offered.as_ref().is_some_and(|(_, token)| auth.signs_in(token)) {
        return Ok(auth.start_session(&request));
    }
    if !auth.has_bearer(&request) {
        if !auth.has_cookie(&request) {
            return unauthorized(
                is_page && text(&request, header::ACCEPT).contains("text/html"),
                offered.is_some(),
            );
        }
        // Another site can make a browser send the cookie, but not a header of our choice.
        let is_ours = request.headers.contains_key("x-requested-with")
            && matches!(text(&request, "sec-fetch-site"), "" | "same-origin");
        if !only_reads && !is_ours {
            return Err(HttpError(
                StatusCode::FORBIDDEN,
                "a change needs the dashboard's own page, or a bearer token".to_owned(),
            ));
        }
    }
    Ok(next.run(Request::from_parts(request, Body::empty())).await)
}

fn unauthorized(to_browser: bool, has_tried: bool) -> WebResult<Response> {
    let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
    if !to_browser {
        let refusal =
            HttpError(StatusCode::UNAUTHORIZED, "send the token as `Authorization: Bearer TOKEN`".to_owned());
        return Ok((challenge, refusal).into_response());
    }
    // The style sheet needs the token too, so this page carries its own copy.
    let nonce = random_secret().map_err(HttpError::unavailable)?;
    let policy = [(
        header::CONTENT_SECURITY_POLICY,
        POLICY.replace("style-src 'self'", &format!("style-src 'nonce-{nonce}'")),
    )];
    Ok((StatusCode::UNAUTHORIZED, challenge, policy, pages::sign_in(&nonce, has_tried)).into_response())
}
