//! The tokens, and the cookies that stand in for them.

use std::collections::VecDeque;
use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use chrono::Utc;
use ring::hmac;
use subtle::ConstantTimeEq;

use crate::model::secret::Secret;
use crate::sys::lock_unpoisoned;

pub const COOKIE_SECONDS: i64 = 30 * 86_400;
const LINK_CODE_LIFE: Duration = Duration::from_secs(15 * 60);
const ENDED_SESSIONS_KEPT: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    ReadOnly,
    Full,
}

pub struct Auth {
    token: Secret,
    read_token: Option<Secret>,
    /// Replaces the token in the printed link, which may end up in a log. It works once, and soon expires.
    link_code: (Secret, Instant),
    link_code_is_used: AtomicBool,
    /// The sessions that have signed out, so that a copy of their cookie is of no use either.
    ended: Mutex<VecDeque<Secret>>,
    /// Browsers do not keep the cookies of two ports apart, so its name has the port.
    pub(super) cookie: String,
}

pub fn random_secret() -> io::Result<String> {
    let random = ring::rand::generate::<[u8; 24]>(&ring::rand::SystemRandom::new());
    Ok(hex(&random.map_err(|_| io::Error::other("the system gives no random numbers"))?.expose()))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn is_same(secret: &Secret, given: &str) -> bool {
    secret.reveal().as_bytes().ct_eq(given.trim().as_bytes()).into()
}

/// A cookie's value: what it claims, signed with the token, which it does not give away. The claim is when it
/// expires and, except in a cookie of release 92f9112, a random number that tells it from the others.
fn signed(token: &Secret, claim: &str) -> Option<Secret> {
    let (expiry, number) = claim.split_once('-').unwrap_or((claim, ""));
    let expiry: i64 = expiry.parse().ok().filter(|expiry| *expiry > Utc::now().timestamp())?;
    let key = hmac::Key::new(hmac::HMAC_SHA256, token.reveal().as_bytes());
    let signature = hmac::sign(&key, &[&expiry.to_le_bytes(), number.as_bytes()].concat());
    let separator = if number.is_empty() { "" } else { "-" };
    Some(Secret::new(format!("{expiry}{separator}{number}.{}", hex(signature.as_ref()))))
}

impl Auth {
    pub fn new(token: Secret, read_token: Option<Secret>, port: u16) -> io::Result<Self> {
        Ok(Self {
            token,
            read_token,
            link_code: (Secret::new(random_secret()?), Instant::now()),
            link_code_is_used: AtomicBool::new(false),
            ended: Mutex::default(),
            cookie: format!("sched_{port}"),
        })
    }

    /// The path and query of a link that signs a browser in.
    pub fn link(&self) -> String {
        format!("/?token={}", self.link_code.0.reveal())
    }

    fn find_token(&self, fits: impl Fn(&Secret) -> bool) -> Option<(Access, &Secret)> {
        let read_only = self.read_token.iter().map(|token| (Access::ReadOnly, token));
        read_only.chain([(Access::Full, &self.token)]).find(|(_, token)| fits(token))
    }

    pub(super) fn access_of_token(&self, given: &str) -> Option<Access> {
        self.find_token(|token| is_same(token, given)).map(|(access, _)| access)
    }

    /// A new session, if this is a token or the link's code.
    pub(super) fn sign_in(&self, given: &str) -> Option<Secret> {
        let is_link_code = is_same(&self.link_code.0, given) && self.link_code.1.elapsed() < LINK_CODE_LIFE;
        let token = match self.find_token(|token| is_same(token, given)) {
            Some((_, token)) => token,
            None if is_link_code && !self.link_code_is_used.swap(true, Ordering::Relaxed) => &self.token,
            None => return None,
        };
        signed(token, &format!("{}-{}", Utc::now().timestamp() + COOKIE_SECONDS, fastrand::u64(..)))
    }

    pub(super) fn access_of_session(&self, given: &str) -> Option<Access> {
        let (claim, _) = given.split_once('.')?;
        let (access, _) =
            self.find_token(|token| signed(token, claim).is_some_and(|session| is_same(&session, given)))?;
        lock_unpoisoned(&self.ended).iter().all(|ended| !is_same(ended, given)).then_some(access)
    }

    pub(super) fn sign_out(&self, session: &str) {
        let mut ended = lock_unpoisoned(&self.ended);
        ended.truncate(ENDED_SESSIONS_KEPT - 1);
        ended.push_front(Secret::new(session.trim().to_owned()));
    }
}
