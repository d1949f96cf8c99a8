//! An address together with the job's environment, which says where it leads.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::sync::Arc;
use std::time::Instant;

use super::send::{SEND_LIMIT, send_with_retries};
use crate::model::alert::{Alert, AlertKind};
use crate::model::alerting::{Address, AddressId, Target};
use crate::model::job::Job;
use crate::model::key::Warning;
use crate::notify::format::{self, slack};
use crate::notify::mail::{self, Mailer};
use crate::notify::webhook::Endpoint;
use crate::notify::{self, Failure, Label};
use crate::run::context::Context;
use crate::run::{Supervisor, hooks};
use crate::text::quoted;

pub(super) struct Recipient {
    /// What the log knows it by.
    pub id: AddressId,
    pub address: Arc<Address>,
    pub context: Arc<Context>,
    /// Or why alerts cannot be sent there.
    destination: Result<Destination, String>,
}

enum Destination {
    Webhook(Box<Endpoint>),
    Mail(Mailer, String),
    Hook(String),
}

impl Recipient {
    pub fn all_of(supervisor: &Supervisor, job: &Arc<Job>) -> Vec<Self> {
        Self::all_in(Context::prepare(supervisor, job))
    }

    /// One for each place that these jobs' addresses lead to, and known by that place.
    pub fn each_once(supervisor: &Supervisor, jobs: impl Iterator<Item = Arc<Job>>) -> Vec<Self> {
        let mut seen = BTreeSet::new();
        let all = jobs.flat_map(|job| Self::all_of(supervisor, &job));
        let all = all.map(|recipient| Self { id: recipient.destination_id(), ..recipient });
        all.filter(|recipient| seen.insert(recipient.id)).collect()
    }

    pub fn ids(recipients: &[Self]) -> Vec<AddressId> {
        recipients.iter().map(|recipient| recipient.id).collect()
    }

    fn all_in(context: Context) -> Vec<Self> {
        let context = Arc::new(context);
        let addresses = context.job.alerting.iter().flat_map(|alerting| &alerting.addresses);
        addresses.map(|address| Self::new(address, &context)).collect()
    }

    fn new(address: &Arc<Address>, context: &Arc<Context>) -> Self {
        let variable = &|name: &str| context.variable(name);
        let destination = match &address.target {
            Target::Webhook(webhook) => {
                Endpoint::resolve(webhook, variable).map(Box::new).map(Destination::Webhook)
            }
            Target::Mail(mailbox) => Ok(Destination::Mail(Mailer::new(variable), mailbox.clone())),
            Target::Hook(script) => Ok(Destination::Hook(script.clone())),
        };
        let likely_cause = context.error.as_ref().map(|error| format!(" ({error})")).unwrap_or_default();
        let destination =
            destination.map_err(|cause| format!("alerts cannot be sent: {cause}{likely_cause}"));
        Self { id: address.id(), address: address.clone(), context: context.clone(), destination }
    }

    /// The same for two that lead to one place.
    pub fn destination_id(&self) -> AddressId {
        match &self.destination {
            Ok(Destination::Webhook(endpoint)) => endpoint.id,
            Ok(Destination::Mail(mailer, mailbox)) => {
                AddressId::of(&format!("{} {mailbox}", mailer.server()))
            }
            _ => self.address.id(),
        }
    }

    /// Whether every other message to it would fail in the same way, so that none need be tried.
    pub fn is_down(&self, failure: &Failure) -> bool {
        matches!(self.destination, Ok(Destination::Webhook(_) | Destination::Mail(..)))
            && !matches!(failure.status, Some(400 | 403 | 413 | 422))
    }

    pub fn label(&self) -> Label {
        self.label_at(self.address.position)
    }

    fn label_at(&self, position: Option<usize>) -> Label {
        let key = self.address.target.key();
        match &self.destination {
            Ok(Destination::Webhook(endpoint)) => Label::of_url(key, position, Some(&endpoint.url)),
            Ok(Destination::Mail(_, mailbox)) => Label { key, which: Some(mailbox.clone()) },
            Ok(Destination::Hook(script)) => Label { key, which: position.map(|_| quoted(script)) },
            Err(_) => Label::of_url(key, position, None),
        }
    }

    /// Why nothing can be sent to it, if that shows without a try.
    pub fn fault(&self) -> Option<String> {
        Some(format!("{}: {}", self.label(), self.destination.as_ref().err()?))
    }

    /// What is wrong with its proxy or mail server, although messages may arrive.
    pub fn warning(&self) -> Option<(Warning, String)> {
        notify::target_warning(&self.address.target, &|name| self.context.variable(name))
    }

    /// One message, and the answer to it. Only an address that joins alerts gets more than one.
    pub fn send(&self, alerts: &[Alert]) -> Result<String, Failure> {
        let alert = alerts.first().ok_or("there is nothing to send")?;
        match self.destination.as_ref().map_err(String::as_str)? {
            Destination::Webhook(endpoint) => {
                let status = endpoint.send(alerts, &|name| self.context.variable(name))?;
                Ok(format!("the server answered {}", status.as_u16()))
            }
            Destination::Mail(mailer, mailbox) => {
                let body = format::as_plain_text(alert) + "\n";
                mailer.send(mail::mailboxes(mailbox).into_iter(), &alert.title(), body)?;
                Ok("the mail was accepted".to_owned())
            }
            Destination::Hook(script) => {
                let json = format!("{}\n", slack::body(alerts, slack::CHARACTERS));
                let healthy =
                    [("SCHED_HEALTHY", OsStr::new(if alert.is_healthy() { "true" } else { "false" }))];
                hooks::run_hook(&self.context, script, None, &healthy, json.as_bytes())
                    .map_err(|how| format!("it {how}"))?;
                Ok("exit code 0".to_owned())
            }
        }
    }
}

/// The job's addresses that need a variable from an `env_file` that is missing.
pub fn unusable_addresses(job: &Arc<Job>) -> Vec<String> {
    let exec = &job.exec;
    let is_missing =
        |file: &String| exec.resolve(file, exec.home().as_deref()).try_exists().is_ok_and(|found| !found);
    if job.alerting.is_none() || !exec.env_files.iter().any(is_missing) {
        return Vec::new();
    }
    Recipient::all_in(Context::of(job)).iter().filter_map(Recipient::fault).collect()
}

/// How one address took a test.
pub struct TestResult {
    pub job: Arc<Job>,
    pub label: Label,
    pub answer: Result<String, String>,
    pub warning: Option<String>,
}

/// Sends a test to each place that these jobs' alerts go to, once.
pub fn test_addresses<'a>(
    supervisor: &Supervisor,
    jobs: impl Iterator<Item = &'a Arc<Job>>,
) -> Vec<TestResult> {
    let recipients = Recipient::each_once(supervisor, jobs.cloned());
    let test = |recipient: &Recipient| {
        let alert = Alert::new(AlertKind::Test, recipient.context.job.id.clone());
        send_with_retries(supervisor, recipient, &[alert], Instant::now() + SEND_LIMIT)
    };
    let answers = recipients.chunks(Address::MAX).flat_map(|some| notify::side_by_side(some, test));
    let result = |(answer, recipient): (Result<Result<String, Failure>, Failure>, &Recipient)| TestResult {
        job: recipient.context.job.clone(),
        label: recipient.label_at(recipient.address.position.or(Some(1))),
        answer: answer.flatten().map_err(|failure| failure.cause),
        warning: recipient.warning().map(|(_, message)| message),
    };
    answers.zip(&recipients).map(result).collect()
}
