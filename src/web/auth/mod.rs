//! Who may ask. Every route but /healthz passes through [`require_auth`].

mod session;

use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::header::{self, AsHeaderName};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};

use super::listen::REQUEST_TIME;
use super::{HttpError, SiteState, WebResult, is_page, pages};
use session::COOKIE_SECONDS;
pub use session::{Access, Auth, random_secret};

const BODY_BYTES: usize = 4 << 10;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

fn bearer_access(auth: &Auth, request: &Parts) -> Option<Access> {
    let (scheme, token) = text(request, header::AUTHORIZATION).split_once(' ')?;
    auth.access_of_token(token).filter(|_| scheme.eq_ignore_ascii_case("bearer"))
}

/// The first of its cookies that is a session.
fn session<'a>(auth: &Auth, request: &'a Parts) -> Option<(&'a str, Access)> {
    let lines = request
        .headers
        .get_all(header::COOKIE)
        .into_iter()
        .filter_map(|line| std::str::from_utf8(line.as_bytes()).ok());
    let cookies = lines.flat_map(|line| line.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
    cookies
        .filter(|(name, _)| *name == auth.cookie)
        .find_map(|(_, value)| Some((value, auth.access_of_session(value)?)))
}

/// Sets the cookie, and sends the browser to that page.
fn redirect_with_cookie(auth: &Auth, request: &Parts, value: &str, seconds: i64, target: &str) -> Response {
    let secure = if text(request, "x-forwarded-proto") == "https" { "; Secure" } else { "" };
    let cookie = format!("{}={value}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}", auth.cookie);
    ([(header::SET_COOKIE, cookie)], Redirect::to(target)).into_response()
}

/// The page that was asked for.
fn without_token(request: &Parts) -> String {
    let page = request.uri.path().rsplit('/').next().unwrap_or_default();
    let pairs = request.uri.query().unwrap_or_default().split('&');
    let query = pairs.filter(|pair| !pair.starts_with("token=")).collect::<Vec<_>>().join("&");
    format!("./{page}{}{query}", if query.is_empty() { "" } else { "?" })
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
    let (mut request, body) = request.into_parts();
    let body = tokio::time::timeout(REQUEST_TIME, to_bytes(body, BODY_BYTES))
        .await
        .map_err(|_| HttpError(StatusCode::REQUEST_TIMEOUT, "the request came too slowly".to_owned()))?
        .map_err(|_| {
            HttpError(StatusCode::PAYLOAD_TOO_LARGE, "a request's body has at most 4 KiB".to_owned())
        })?;
    let is_page = is_page(request.uri.path());
    let only_reads = [Method::GET, Method::HEAD].contains(&request.method);

    // The link has the token in its query, and the sign-in form in its body.
    let fields = if only_reads { request.uri.query().unwrap_or_default().as_bytes() } else { &body };
    let offered = form_urlencoded::parse(fields).find(|(name, _)| is_page && name == "token");
    if let Some(session) = offered.as_ref().and_then(|(_, token)| auth.sign_in(token)) {
        return Ok(redirect_with_cookie(
            auth,
            &request,
            session.reveal(),
            COOKIE_SECONDS,
            &without_token(&request),
        ));
    }
    let (bearer, session) = (bearer_access(auth, &request), session(auth, &request));
    let Some(access) = bearer.or(session.map(|(_, access)| access)) else {
        return unauthorized(
            is_page && text(&request, header::ACCEPT).contains("text/html"),
            offered.is_some(),
        );
    };
    let forbidden = |message: &str| Err(HttpError(StatusCode::FORBIDDEN, message.to_owned()));
    // Another site can make a browser send the cookie, but not a header of our choice.
    let is_ours = request.headers.contains_key("x-requested-with")
        && matches!(text(&request, "sec-fetch-site"), "" | "same-origin");
    if !only_reads && bearer.is_none() && !is_ours {
        return forbidden("a change needs the dashboard's own page, or a bearer token");
    } else if request.method == Method::POST && request.uri.path() == "/sign-out" {
        if let Some((session, _)) = session {
            auth.sign_out(session);
        }
        return Ok(redirect_with_cookie(auth, &request, "", 0, "./"));
    } else if !only_reads && access == Access::ReadOnly {
        return forbidden("this token may only read");
    }
    request.extensions.insert(access);
    Ok(next.run(Request::from_parts(request, body.into())).await)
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
