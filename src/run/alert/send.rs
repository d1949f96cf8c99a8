//! Delivering what is due in some logs. Each destination gets its messages one after another, and none
//! waits for another destination.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use super::join;
use super::recipient::Recipient;
use crate::model::alert::{Alert, AlertKind};
use crate::model::alert_log::{AlertLog, LastFailure};
use crate::model::alerting::{Address, AddressId, Alerting, Target};
use crate::model::moment::Moment;
use crate::model::name::EventId;
use crate::notify::{self, Failure, http, mail};
use crate::run::{Supervisor, hooks};
use crate::sys::spawn;
use crate::text::counted;

/// No message is begun later than this. The next tick sends the rest.
pub(super) const PATIENCE: Duration = Duration::from_secs(15);

/// A `Retry-After` is obeyed up to this length.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// The log of an event or an app, and its addresses.
pub(super) struct Outgoing<'a> {
    pub subject: EventId,
    pub log: &'a mut AlertLog,
    pub recipients: Vec<Recipient>,
    pub at: Moment,
}

/// One alert for one recipient.
struct Message<'a> {
    /// Which of the logs it is from.
    source: usize,
    recipient: &'a Recipient,
    alert: Alert,
}

/// The longest that an event's alerts stay locked.
pub(super) fn time_limit(alerting: &Alerting) -> Duration {
    let timeouts = alerting.addresses.iter().map(|address| match address.target {
        Target::Webhook(_) => http::TIMEOUT,
        Target::Mail(_) => mail::TIMEOUT,
        Target::Hook(_) => hooks::TIMEOUT,
    });
    let window = if alerting.joins() { join::WINDOW } else { Duration::ZERO };
    window + PATIENCE + timeouts.max().unwrap_or_default()
}

/// Half of the files that may be open. The next tick takes the other events.
pub(super) fn most_events_at_once() -> usize {
    spawn::descriptor_limit() / 2
}

/// Notes each result in its log, and warns of what was not delivered.
pub(super) fn deliver(supervisor: &Supervisor, mut outgoing: Vec<Outgoing>) {
    let mut by_destination: BTreeMap<AddressId, Vec<Message>> = BTreeMap::new();
    for (source, Outgoing { log, recipients, at, .. }) in outgoing.iter().enumerate() {
        let warnings: Vec<String> = recipients.iter().filter_map(Recipient::fault).collect();
        for recipient in recipients {
            for alert in log.due(recipient.id, *at) {
                let message = Message {
                    source,
                    recipient,
                    alert: Alert { warnings: warnings.clone(), ..alert.clone() },
                };
                by_destination.entry(recipient.destination_id()).or_default().push(message);
            }
        }
    }
    let (queues, deadline): (Vec<_>, _) = (by_destination.into_values().collect(), Instant::now() + PATIENCE);
    let results = queues
        .chunks(Address::MAX)
        .flat_map(|some| notify::side_by_side(some, |queue| send_queue(queue, deadline)));
    let mut notes: Vec<(usize, AddressId, AlertKind, Result<(), LastFailure>)> = Vec::new();
    for (results, queue) in results.zip(&queues) {
        let results = results.unwrap_or_else(|failure| vec![Err(failure); queue.len()]);
        warn(supervisor, &outgoing, queue, &results);
        for (Message { source, recipient, alert }, result) in queue.iter().zip(results) {
            let result = result.map_err(|failure| LastFailure {
                message: recipient.label().undelivered(&failure.cause),
                at: outgoing[*source].at.renewed(),
                wait: failure.retry_after.unwrap_or_default().min(LONGEST_WAIT),
            });
            notes.push((*source, recipient.id, alert.kind, result));
        }
    }
    for (source, address, kind, result) in notes {
        outgoing[source].log.note(address, kind, result);
    }
    for Outgoing { log, recipients, .. } in outgoing {
        if log.is_settled(&Recipient::ids(&recipients)) {
            *log = AlertLog::default();
        }
    }
}

/// A result for each message.
fn send_queue(queue: &[Message], deadline: Instant) -> Vec<Result<(), Failure>> {
    let joins = queue.first().is_some_and(|first| first.recipient.address.joins());
    let (mut results, mut outage) = (Vec::new(), None);
    // A recovery must not overtake its alert.
    let mut failed: HashMap<usize, Failure> = HashMap::new();
    for batch in queue.chunks(if joins { queue.len() } else { 1 }) {
        let [Message { source, recipient, .. }, ..] = batch else { continue };
        let alerts: Vec<Alert> = batch.iter().map(|message| message.alert.clone()).collect();
        let result = match outage.as_ref().or(failed.get(source)) {
            Some(failure) => Err(Failure::clone(failure)),
            None if Instant::now() > deadline => {
                Err("those before it took too long; the next tick sends it".into())
            }
            None => send_patiently(recipient, &alerts, deadline).map(drop),
        };
        if let Err(failure) = &result {
            outage = outage.or_else(|| recipient.is_down(failure).then(|| failure.clone()));
            failed.insert(*source, failure.clone());
        }
        results.extend(batch.iter().map(|_| result.clone()));
    }
    results
}

/// Waits when the server says for how long, unless that would pass the deadline.
pub(super) fn send_patiently(
    recipient: &Recipient,
    alerts: &[Alert],
    deadline: Instant,
) -> Result<String, Failure> {
    const SHORTEST_WAIT: Duration = Duration::from_millis(250);
    let mut waits_left = 3;
    loop {
        let result = recipient.send(alerts);
        let wait = result.as_ref().err().and_then(|failure| failure.retry_after);
        match wait.filter(|wait| waits_left > 0 && *wait < deadline.saturating_duration_since(Instant::now()))
        {
            Some(wait) => std::thread::sleep(wait.max(SHORTEST_WAIT)),
            None => return result,
        }
        waits_left -= 1;
    }
}

/// One warning for a destination, however many messages it has missed.
fn warn(supervisor: &Supervisor, outgoing: &[Outgoing], queue: &[Message], results: &[Result<(), Failure>]) {
    if let Some(Message { recipient, .. }) = queue.first() {
        supervisor.warn_hourly(&recipient.context.job, recipient.warning());
    }
    let mut failures =
        queue.iter().zip(results).filter_map(|(message, result)| Some((message, result.as_ref().err()?)));
    if let Some((Message { source, recipient, .. }, failure)) = failures.next() {
        let others = match failures.count() {
            0 => String::new(),
            count => format!(" (the same for {})", counted(count, "more alert")),
        };
        supervisor.warn(&outgoing[*source].subject, recipient.label().undelivered(&failure.cause) + &others);
    }
}
