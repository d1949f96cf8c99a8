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
use crate::notify::{self, Failure, http, mail};
use crate::run::{Supervisor, hooks};
use crate::sys::spawn;
use crate::text::counted;

/// No message is begun later than this. The next tick sends the rest.
pub(super) const SEND_LIMIT: Duration = Duration::from_secs(15);

const TOO_LATE: &str = "those before it took too long; the next tick sends it";

/// A `Retry-After` is obeyed up to this length.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// The log of an event or an app, and its addresses.
pub(super) struct Outgoing<'a> {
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
    at: Moment,
}

impl Message<'_> {
    fn failure(&self, failure: &Failure) -> LastFailure {
        LastFailure {
            message: self.recipient.label().undelivered(&failure.cause),
            at: self.at.renewed(),
            wait: failure.retry_after.unwrap_or_default().min(LONGEST_WAIT),
            was_tried: failure.cause != TOO_LATE,
        }
    }
}

/// The longest that an event's alerts stay locked.
pub(super) fn time_limit(alerting: &Alerting) -> Duration {
    let timeouts = alerting.addresses.iter().map(|address| match address.target {
        Target::Webhook(_) => http::TIMEOUT,
        Target::Mail(_) => mail::TIMEOUT,
        Target::Hook(_) => hooks::TIMEOUT,
    });
    let window = if alerting.joins() { join::WINDOW } else { Duration::ZERO };
    window + SEND_LIMIT + timeouts.max().unwrap_or_default()
}

/// Half of the files that may be open. The next tick takes the other events.
pub(super) fn most_events_at_once() -> usize {
    spawn::descriptor_limit() / 2
}

/// Notes each result in its log, and warns of what was not delivered.
pub(super) fn deliver(supervisor: &Supervisor, mut outgoing: Vec<Outgoing>) {
    let (queues, deadline) = (queues(&outgoing), Instant::now() + SEND_LIMIT);
    let send = |queue: &Vec<Message>| send_queue(supervisor, queue, deadline);
    let results = queues.chunks(Address::MAX).flat_map(|some| notify::side_by_side(some, send));
    let mut notes: Vec<(usize, AddressId, AlertKind, Result<(), LastFailure>)> = Vec::new();
    for (results, queue) in results.zip(&queues) {
        let results = results
            .unwrap_or_else(|failure| queue.iter().map(|message| Err(message.failure(&failure))).collect());
        warn(supervisor, queue, &results);
        let note = |(message, result): (&Message, _)| {
            (message.source, message.recipient.id, message.alert.kind, result)
        };
        notes.extend(queue.iter().zip(results).map(note));
    }
    for (source, address, kind, result) in notes {
        outgoing[source].log.note(address, kind, result);
    }
    outgoing.into_iter().for_each(|Outgoing { log, recipients, .. }| log.tidy(&Recipient::ids(&recipients)));
}

/// One for each destination. A message that it has refused goes last, so that it holds up no other.
fn queues<'a>(outgoing: &'a [Outgoing]) -> Vec<Vec<Message<'a>>> {
    let mut by_destination: BTreeMap<AddressId, Vec<Message>> = BTreeMap::new();
    for (source, Outgoing { log, recipients, at }) in outgoing.iter().enumerate() {
        let warnings: Vec<String> = recipients.iter().filter_map(Recipient::fault).collect();
        for recipient in recipients {
            for alert in log.due(recipient.id, *at) {
                let alert = Alert { warnings: warnings.clone(), ..alert.clone() };
                let message = Message { source, recipient, alert, at: *at };
                by_destination.entry(recipient.destination_id()).or_default().push(message);
            }
        }
    }
    let mut queues: Vec<_> = by_destination.into_values().collect();
    for queue in &mut queues {
        queue.sort_by_key(|message| outgoing[message.source].log.failed_tries(message.recipient.id));
    }
    queues
}

/// A result for each message.
fn send_queue(supervisor: &Supervisor, queue: &[Message], deadline: Instant) -> Vec<Result<(), LastFailure>> {
    let Some(first) = queue.first() else { return Vec::new() };
    let destination = first.recipient.destination_id();
    // Another event may have been told to wait.
    let mut outage = supervisor
        .state
        .rate_limit(destination)
        .filter(|limit| !first.at.renewed().is_past(limit.at, limit.wait));
    // A recovery must not overtake its alert.
    let (mut results, mut failed) = (Vec::new(), HashMap::new());
    for batch in queue.chunks(if first.recipient.address.joins() { queue.len() } else { 1 }) {
        let Some(message) = batch.first() else { continue };
        let alerts: Vec<Alert> = batch.iter().map(|message| message.alert.clone()).collect();
        let result = match outage.as_ref().or(failed.get(&message.source)) {
            Some(failure) => Err(LastFailure { was_tried: false, ..failure.clone() }),
            None => send_with_retries(supervisor, message.recipient, &alerts, deadline).map(drop).map_err(
                |failure| {
                    let last = message.failure(&failure);
                    outage = message.recipient.is_down(&failure).then(|| last.clone());
                    if !last.wait.is_zero() {
                        // Without the note, each event learns of the limit by itself.
                        let _ = supervisor.state.note_rate_limit(destination, &last);
                    }
                    last
                },
            ),
        };
        if let Err(failure) = &result {
            failed.insert(message.source, failure.clone());
        }
        results.extend(batch.iter().map(|_| result.clone()));
    }
    results
}

/// Waits when the server says for how long, unless that would pass the deadline.
pub(super) fn send_with_retries(
    supervisor: &Supervisor,
    recipient: &Recipient,
    alerts: &[Alert],
    deadline: Instant,
) -> Result<String, Failure> {
    const SHORTEST_WAIT: Duration = Duration::from_millis(250);
    const MOST_WAITS: u32 = 3;
    let (throttle, mut waits) = (&supervisor.throttle, 0);
    let mut turn = throttle.turn_if_limited(recipient.destination_id());
    loop {
        let result = if Instant::now() < deadline { recipient.send(alerts) } else { Err(TOO_LATE.into()) };
        let wait = result.as_ref().err().and_then(|failure| failure.retry_after);
        let has_time = |wait: &Duration| *wait < deadline.saturating_duration_since(Instant::now());
        let Some(wait) = wait.filter(has_time).filter(|_| waits < MOST_WAITS) else { return result };
        let again = Instant::now() + wait.max(SHORTEST_WAIT);
        turn = turn.or_else(|| Some(throttle.turn(recipient.destination_id())));
        std::thread::sleep(again.saturating_duration_since(Instant::now()));
        waits += 1;
    }
}

/// One warning for a destination, however many messages it has missed.
fn warn(supervisor: &Supervisor, queue: &[Message], results: &[Result<(), LastFailure>]) {
    if let Some(Message { recipient, .. }) = queue.first() {
        supervisor.warn_hourly(&recipient.context.job, recipient.warning());
    }
    let mut failures =
        queue.iter().zip(results).filter_map(|(message, result)| Some((message, result.as_ref().err()?)));
    if let Some((message, failure)) = failures.next() {
        let others = match failures.count() {
            0 => String::new(),
            count => format!(" (it also lacks {})", counted(count, "more alert")),
        };
        supervisor.warn(&message.alert.subject, failure.message.clone() + &others);
    }
}
