//! Sending notifications, with one file for each channel. Every delivery has a time limit, and its
//! error shows no URL.

mod healthcheck;
mod http;
mod mail;
mod ping;
pub mod url;
mod webhook;

use std::thread;

use crate::health::Problem;
use crate::model::job::Job;
use crate::model::key::Key;
use crate::model::notification::{Channel, When};
use crate::model::record::{Outcome, Record};
use crate::model::secret::Secret;
use crate::output::Tail;
pub use http::TIMEOUT as HTTP_TIMEOUT;

/// What has happened.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Started,
    Ended {
        record: &'a Record,
        tail: &'a Tail,
        /// Reads all of the output that was kept.
        output: &'a (dyn Fn() -> Vec<u8> + Sync),
    },
    /// No problems means that the event has recovered.
    Health {
        problems: &'a [Problem],
        last_run: Option<&'a Record>,
    },
}

/// All that a channel may use.
pub struct Message<'a> {
    pub job: &'a Job,
    pub subject: Subject<'a>,
    /// Looks into the job's environment.
    pub variable: &'a (dyn Fn(&str) -> Option<String> + Sync),
}

/// One request or one mail.
struct Delivery<'a> {
    key: Key,
    channel: Channel,
    targets: Vec<&'a Secret>,
}

impl Message<'_> {
    /// Sends every notification of the job that the subject calls for, and gives each one's result.
    /// They go side by side, so that together they take no longer than the slowest.
    pub fn send(&self) -> Vec<Result<(), String>> {
        let deliveries = self.deliveries();
        thread::scope(|scope| {
            let start = |delivery| thread::Builder::new().spawn_scoped(scope, move || self.deliver(delivery));
            let threads: Vec<_> = deliveries.iter().map(start).collect();
            let results = threads.into_iter().map(|thread| match thread {
                Ok(thread) => thread.join().unwrap_or_else(|_| Err("an internal error".to_owned())),
                Err(error) => Err(error.to_string()),
            });
            let explain = |(result, delivery): (Result<(), String>, &Delivery)| {
                result.map_err(|cause| format!("`{}` was not delivered: {cause}", delivery.key.name()))
            };
            results.zip(&deliveries).map(explain).collect()
        })
    }

    fn deliver(&self, Delivery { channel, targets, .. }: &Delivery) -> Result<(), String> {
        match channel {
            Channel::Ping => targets.iter().try_for_each(|url| ping::send(self, url)),
            Channel::Healthcheck => targets.iter().try_for_each(|url| healthcheck::send(self, url)),
            Channel::Webhook => targets.iter().try_for_each(|url| webhook::send(self, url)),
            Channel::Mail => mail::send(self, targets),
        }
    }

    /// One for each URL, and a single mail for all recipients.
    fn deliveries(&self) -> Vec<Delivery<'_>> {
        let mut deliveries: Vec<Delivery> = Vec::new();
        for notification in self.job.notifications.iter().filter(|wanted| self.subject.matches(wanted.when)) {
            let (key, channel) = (notification.key, notification.channel);
            for target in notification.targets.iter() {
                match deliveries.last_mut() {
                    Some(mail) if mail.channel == Channel::Mail && channel == Channel::Mail => {
                        mail.key = key;
                        mail.targets.push(target);
                    }
                    _ => deliveries.push(Delivery { key, channel, targets: vec![target] }),
                }
            }
        }
        deliveries
    }
}

impl Subject<'_> {
    fn matches(self, when: When) -> bool {
        match (self, when) {
            (Self::Started, When::Start) | (Self::Health { .. }, When::HealthChange) => true,
            (Self::Ended { .. }, When::End) => true,
            (Self::Ended { record, .. }, When::Success) => record.outcome == Outcome::Succeeded,
            (Self::Ended { record, .. }, When::Failure) => record.outcome != Outcome::Succeeded,
            (Self::Ended { tail, .. }, When::Output) => !tail.bytes().is_empty(),
            _ => false,
        }
    }
}
