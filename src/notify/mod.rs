//! Telling people. Every call has a time limit, and returns its failures as warnings that show no URL.

mod http;
mod mail;
pub mod url;

use std::thread;

use chrono::{SubsecRound, Utc};
use serde_json::json;

use crate::health::Problem;
use crate::model::job::Job;
use crate::model::key::Key;
use crate::model::record::{Outcome, Record};
use crate::model::secret::Secret;
use crate::sys::host_name;
use crate::sys::process::Tail;
use http::Body;
pub use http::TIMEOUT as HTTP_TIMEOUT;

pub struct Notifier<'a> {
    pub job: &'a Job,
    /// Looks into the job's environment.
    pub variable: &'a (dyn Fn(&str) -> Option<String> + Sync),
}

type Delivery<'a> = (Key, Box<dyn FnOnce() -> Result<(), String> + Send + 'a>);

impl<'a> Notifier<'a> {
    pub fn started(&self) -> Vec<String> {
        let notify = &self.job.notify;
        let pings = self.requests(Key::PingBefore, &notify.ping_before, "", Body::None);
        deliver(pings.chain(self.requests(Key::Healthcheck, &notify.healthcheck, "start", Body::None)))
    }

    pub fn ended(&self, record: &Record, tail: &Tail, output: impl FnOnce() -> Vec<u8>) -> Vec<String> {
        let notify = &self.job.notify;
        let succeeded = record.outcome == Outcome::Succeeded;
        // healthchecks.io takes 0 for success and any other code for failure.
        let signal = match record.shell_status() {
            _ if succeeded => "0".to_owned(),
            Some(status @ 1..=255) => status.to_string(),
            _ => "fail".to_owned(),
        };
        let log = match record.reason.as_deref() {
            Some(reason) if tail.bytes().is_empty() => reason.into(),
            _ => String::from_utf8_lossy(tail.bytes()),
        };
        let (key, urls) = match succeeded {
            true => (Key::PingOnSuccess, &notify.ping_on_success),
            false => (Key::PingOnFailure, &notify.ping_on_failure),
        };
        let pings = self.requests(key, urls, "", Body::None).chain(self.requests(
            Key::ThenPing,
            &notify.then_ping,
            "",
            Body::None,
        ));
        let healthchecks = self.requests(Key::Healthcheck, &notify.healthcheck, &signal, Body::Text(&log));

        let on_output = notify.email_output_to.iter().filter(|_| !tail.bytes().is_empty());
        let recipients: Vec<&String> =
            on_output.chain(notify.email_output_on_failure.iter().filter(|_| !succeeded)).collect();
        let mail = (!recipients.is_empty()).then(|| {
            let key = if succeeded || notify.email_output_on_failure.is_empty() {
                Key::EmailOutputTo
            } else {
                Key::EmailOutputOnFailure
            };
            let output = output();
            (key, Box::new(move || mail::send(self, &recipients, record, &output)) as Box<_>)
        });
        deliver(pings.chain(healthchecks).chain(mail))
    }

    /// No problems means that the event has recovered.
    pub fn health(&self, problems: &[Problem], last_run: Option<&Record>) -> Vec<String> {
        let id = &self.job.id;
        let reasons: Vec<String> = problems.iter().map(Problem::to_string).collect();
        let text = match &reasons[..] {
            [] => format!("{id} on {} has recovered", host_name()),
            _ => format!("{id} on {} is unhealthy: {}", host_name(), reasons.join("; ")),
        };
        let body = json!({
            // Slack reads these three characters as markup.
            "text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
            "app": id.app,
            "event": id.name,
            "host": host_name(),
            "healthy": reasons.is_empty(),
            "reasons": reasons,
            "at": Utc::now().trunc_subsecs(0),
            "last_run": last_run,
        })
        .to_string();
        deliver(self.requests(Key::AlertWebhook, &self.job.notify.alert_webhook, "", Body::Json(&body)))
    }

    fn requests<'s>(
        &'s self,
        key: Key,
        urls: &'s [Secret],
        suffix: &'s str,
        body: Body<'s>,
    ) -> impl Iterator<Item = Delivery<'s>> {
        urls.iter().map(move |template| {
            (
                key,
                Box::new(move || http::send(url::resolve(template, self.variable)?, suffix, body)) as Box<_>,
            )
        })
    }
}

/// Side by side, so that together they take no longer than the slowest.
fn deliver<'a>(deliveries: impl Iterator<Item = Delivery<'a>>) -> Vec<String> {
    thread::scope(|scope| {
        let started: Vec<_> =
            deliveries.map(|(key, send)| (key, thread::Builder::new().spawn_scoped(scope, send))).collect();
        let failures = started.into_iter().filter_map(|(key, thread)| {
            let thread = thread.map_err(|error| error.to_string());
            let result = thread
                .and_then(|thread| thread.join().unwrap_or_else(|_| Err("an internal error".to_owned())));
            result.err().map(|reason| format!("`{}` was not delivered: {reason}", key.name()))
        });
        failures.collect()
    })
}
