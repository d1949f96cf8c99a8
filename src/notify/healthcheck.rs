//! The ping protocol of healthchecks.io: `/start`, and then the exit status with the end of the output.

use std::time::Duration;

use ureq::http::{HeaderMap, Uri};

use super::http::{self, Post};
use super::{Failure, Message, Subject, url};
use crate::model::record::{Outcome, RunId};
use crate::model::secret::Secret;
use crate::output::{clean, end_of};

/// The service drops a check's pings beyond this many.
pub const PINGS_PER_MINUTE: usize = 5;

/// What a server with the default settings keeps. It would keep the start.
const BODY_BYTES: usize = 10_000;

const RETRY_DELAYS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(2)];

pub fn send(message: &Message, template: &Secret) -> Result<(), Failure> {
    let (suffix, log) = suffix_and_log(message.subject);
    let url = ping_url(&url::resolve(template, message.variable)?, &suffix, message.first_attempt)?;
    // A check can be set to ignore all but POST, and then answers a GET with 200.
    let post = Post {
        content_type: http::TEXT,
        headers: HeaderMap::new(),
        body: end_of(&log, BODY_BYTES).to_owned(),
        follows_any_redirect: true,
    };
    let mut delays = RETRY_DELAYS.into_iter();
    let answer = loop {
        match (http::post(&url, &post), delays.next()) {
            (Err(failure @ Failure { status: Some(429 | 502..=504), .. }), Some(delay)) => {
                let delay = failure.retry_after.unwrap_or(delay);
                if delay > http::TIMEOUT {
                    return Err(failure);
                }
                std::thread::sleep(delay);
            }
            (answer, _) => break answer?,
        }
    };
    match answer.body.trim() {
        "OK (not found)" => Err("the server answered `OK (not found)`: it has no check at this URL".into()),
        "OK (rate limited)" => Err(format!(
            "the server answered `OK (rate limited)`: it takes {PINGS_PER_MINUTE} pings a minute, and a run sends two"
        )
        .into()),
        _ => Ok(()),
    }
}

fn suffix_and_log(subject: Subject) -> (String, String) {
    let Subject::Ended { record, tail, .. } = subject else { return ("start".to_owned(), String::new()) };
    // The service takes 0 for success and any other code for failure.
    let status = match record.shell_status() {
        _ if record.outcome == Outcome::Succeeded => "0".to_owned(),
        Some(status @ 1..=255) => status.to_string(),
        _ => "fail".to_owned(),
    };
    let reason = record.reason.clone().filter(|_| tail.bytes().is_empty());
    (status, reason.unwrap_or_else(|| clean(tail.bytes())))
}

/// `rid` pairs an end with its start when runs overlap. It must be a UUID, and holds the run's id.
fn ping_url(check: &Uri, suffix: &str, run: RunId) -> Result<Uri, String> {
    let (check, id) = (check.to_string(), run.to_string());
    let (path, query) = check.split_once('?').unwrap_or((&check, ""));
    let rid = format!("rid={}-0000-4000-8000-0000{}", &id[..8], &id[8..]);
    let mut pairs: Vec<&str> = query.split('&').filter(|pair| !pair.is_empty()).collect();
    if !pairs.iter().any(|pair| pair.starts_with("rid=")) {
        pairs.push(&rid);
    }
    url::parse(&format!("{}/{suffix}?{}", path.trim_end_matches('/'), pairs.join("&")))
}
