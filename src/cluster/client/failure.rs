//! Why Redis could not be used, in words that hold no password.

use redis::{ConnectionAddr, ErrorKind, RedisError};

use crate::cluster::{FORMAT, FULL};

#[derive(Clone)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FailureKind {
    /// Asking again would take as long again.
    Slow,
    /// Asking again, or asking another server, would not help.
    Login,
    /// Redis is well, and has refused this one request.
    Refused,
    Other,
}

impl Failure {
    pub fn of_server(address: &ConnectionAddr, error: &RedisError) -> Self {
        Self::of(&format!("Redis at {address}"), error)
    }

    pub fn of(what: &str, error: &RedisError) -> Self {
        let (kind, cause) = explain(error);
        Self { kind, message: format!("cannot use {what}: {cause}") }
    }

    pub fn other(message: String) -> Self {
        Self { kind: FailureKind::Other, message }
    }
}

/// Redis Cluster is moving the app's keys to another master.
pub fn is_resharding(error: &RedisError) -> bool {
    matches!(error.code(), Some("ASK" | "TRYAGAIN"))
}

/// Redis 6 wraps what a script's command has answered.
pub fn is_out_of_memory(error: &RedisError) -> bool {
    error.code() == Some("OOM") || error.detail().is_some_and(|detail| detail.contains("-OOM "))
}

fn explain(error: &RedisError) -> (FailureKind, String) {
    use FailureKind::*;
    let (kind, cause) = match error.code() {
        Some("NEWER") => {
            let found = error.detail().unwrap_or_default();
            let cause = format!(
                "the app's keys have format {found}, from a newer release; this one reads format {FORMAT}. Upgrade sched"
            );
            return (Refused, cause);
        }
        Some("NOAUTH") => (Login, "it wants a password; put one in the URL"),
        Some("MOVED") => (Other, "it is part of a Redis Cluster, which needs a redis+cluster:// URL"),
        _ if error.kind() == ErrorKind::AuthenticationFailed || error.code() == Some("WRONGPASS") => {
            (Login, "authentication failed: wrong user or password")
        }
        _ if error.to_string().contains("'select' command") => {
            (Login, "the account may not choose a database; add +select to its ACL")
        }
        _ if is_out_of_memory(error) => (Refused, FULL),
        _ if is_resharding(error) => (Slow, "the app's keys are still moving to another master"),
        _ if error.is_timeout() => (Slow, "no answer in time"),
        _ => return (Other, crate::text::one_line(&error.to_string()).into_owned()),
    };
    (kind, cause.to_owned())
}
