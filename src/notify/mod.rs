//! Sending notifications and alerts, with one file for each channel and format. Every delivery has a
//! time limit, and its error shows no more of a URL than its host.

pub mod format;
pub mod healthcheck;
pub mod http;
pub mod mail;
mod ping;
pub mod proxy;
mod template;
pub mod url;
pub mod webhook;

use std::time::Duration;
use std::{fmt, thread};

use ureq::http::Uri;

use crate::model::alerting::Target;
use crate::model::job::Job;
use crate::model::key::{Key, Warning};
use crate::model::notification::{Channel, When};
use crate::model::record::{Outcome, Record, RunId};
use crate::model::secret::Secret;
use crate::output::Tail;

/// Looks into a job's environment.
pub type Variables<'a> = &'a (dyn Fn(&str) -> Option<String> + Sync);

/// Why something was not delivered.
#[derive(Clone, Debug)]
pub struct Failure {
    pub cause: String,
    /// The HTTP status, if there was an answer.
    pub status: Option<u16>,
    pub retry_after: Option<Duration>,
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self { cause, status: None, retry_after: None }
    }
}

impl From<&str> for Failure {
    fn from(cause: &str) -> Self {
        cause.to_owned().into()
    }
}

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
}

/// All that a channel may use.
pub struct Message<'a> {
    pub job: &'a Job,
    /// The same at the start and the end of a run, whatever its retries.
    pub first_attempt: RunId,
    pub subject: Subject<'a>,
    pub variable: Variables<'a>,
}

/// One request or one mail.
struct Delivery<'a> {
    key: Key,
    channel: Channel,
    targets: Vec<&'a Secret>,
    /// From 1, if the key has several URLs.
    position: Option<usize>,
}

impl Message<'_> {
    /// Sends every notification of the job that the subject calls for, and gives a warning for each
    /// that was not delivered.
    pub fn send(&self) -> Vec<String> {
        let deliveries = self.deliveries();
        let results = side_by_side(&deliveries, |delivery| self.deliver(delivery));
        let explain = |(result, delivery): (Result<Result<(), Failure>, Failure>, &Delivery)| {
            Some(self.label(delivery).undelivered(&result.flatten().err()?.cause))
        };
        results.into_iter().zip(&deliveries).filter_map(explain).collect()
    }

    /// What is amiss with the way that they go, although they may arrive.
    pub fn warnings(&self) -> Vec<(Warning, String)> {
        let mut channels: Vec<Channel> = self.deliveries().iter().map(|delivery| delivery.channel).collect();
        channels.dedup();
        channels.into_iter().filter_map(|channel| channel_warning(channel, self.variable)).collect()
    }

    fn label(&self, Delivery { key, targets, position, .. }: &Delivery) -> Label {
        let url = targets.first().and_then(|url| url::resolve(url, self.variable).ok());
        Label::of_url(*key, *position, url.as_ref())
    }

    fn deliver(&self, Delivery { channel, targets, .. }: &Delivery) -> Result<(), Failure> {
        match channel {
            Channel::Ping => targets.iter().try_for_each(|url| ping::send(self, url)),
            Channel::Healthcheck => targets.iter().try_for_each(|url| healthcheck::send(self, url)),
            Channel::Mail => Ok(mail::send(self, targets)?),
        }
    }

    /// One for each URL, and a single mail for all recipients.
    fn deliveries(&self) -> Vec<Delivery<'_>> {
        let mut deliveries: Vec<Delivery> = Vec::new();
        for notification in self.job.notifications.iter().filter(|wanted| self.subject.matches(wanted.when)) {
            let (key, channel) = (notification.key, notification.channel);
            for (target, position) in notification.targets.iter().zip(1..) {
                let position =
                    Some(position).filter(|_| notification.targets.len() > 1 && channel != Channel::Mail);
                match deliveries.last_mut() {
                    Some(mail) if mail.channel == Channel::Mail && channel == Channel::Mail => {
                        mail.key = key;
                        mail.targets.push(target);
                    }
                    _ => deliveries.push(Delivery { key, channel, targets: vec![target], position }),
                }
            }
        }
        deliveries
    }
}

impl Subject<'_> {
    fn matches(self, when: When) -> bool {
        match (self, when) {
            (Self::Started, When::Start) | (Self::Ended { .. }, When::End) => true,
            (Self::Ended { record, .. }, When::Success) => record.outcome == Outcome::Succeeded,
            (Self::Ended { record, .. }, When::Failure) => record.outcome != Outcome::Succeeded,
            (Self::Ended { tail, .. }, When::Output) => !tail.bytes().is_empty(),
            _ => false,
        }
    }
}

/// What is amiss with the way that a run's notifications go.
pub fn channel_warning(channel: Channel, variable: Variables) -> Option<(Warning, String)> {
    match channel {
        Channel::Mail => mail_warning(variable),
        Channel::Ping | Channel::Healthcheck => http_warning(variable),
    }
}

/// The same for the way to an alert's address.
pub fn target_warning(target: &Target, variable: Variables) -> Option<(Warning, String)> {
    match target {
        Target::Webhook(_) => http_warning(variable),
        Target::Mail(_) => mail_warning(variable),
        Target::Hook(_) => None,
    }
}

fn http_warning(variable: Variables) -> Option<(Warning, String)> {
    Some((Warning::UnusedProxy, proxy::warning(variable)?))
}

fn mail_warning(variable: Variables) -> Option<(Warning, String)> {
    Some((Warning::ClearLogin, mail::Mailer::new(variable).warning()?))
}

/// Says which address is meant, without its secret.
pub struct Label {
    pub key: Key,
    /// Which of the key's addresses, such as "URL 2 (hooks.slack.com)".
    pub which: Option<String>,
}

impl Label {
    /// `position` is `None` for the key's only URL.
    pub fn of_url(key: Key, position: Option<usize>, url: Option<&Uri>) -> Self {
        let port = url.and_then(Uri::port).map(|port| format!(":{port}")).unwrap_or_default();
        let host = url.and_then(Uri::host).map(|host| format!(" ({host}{port})")).unwrap_or_default();
        Self { key, which: position.map(|position| format!("URL {position}{host}")) }
    }

    pub fn undelivered(&self, cause: &str) -> String {
        let which = self.which.as_ref().map(|which| format!(" to {which}")).unwrap_or_default();
        format!("`{}` was not delivered{which}: {cause}", self.key.name())
    }
}

impl fmt::Display for Label {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "`{}`", self.key.name())?;
        self.which.iter().try_for_each(|which| write!(formatter, " {which}"))
    }
}

/// Each on a thread of its own, so that together they take no longer than the slowest.
pub fn side_by_side<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<Result<R, Failure>> {
    thread::scope(|scope| {
        let threads = items.iter().map(|item| thread::Builder::new().spawn_scoped(scope, || work(item)));
        let finish = |thread: std::io::Result<thread::ScopedJoinHandle<R>>| {
            thread.map_err(|error| error.to_string())?.join().map_err(|_| "an internal error".into())
        };
        threads.collect::<Vec<_>>().into_iter().map(finish).collect()
    })
}
