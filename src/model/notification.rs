//! Who is notified about a run, when, and by which channel.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::key::Key;
use super::secret::Secret;

/// All that sending mail reads from the job's environment.
pub const MAIL_VARIABLES: [&str; 4] = ["SCHED_SMTP_URL", "SCHED_MAIL_FROM", "MAILFROM", "PATH"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum When {
    /// The first attempt starts.
    Start,
    /// A run that was not skipped has ended, with any outcome.
    End,
    Success,
    Failure,
    /// A run has ended, and it printed something.
    Output,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Channel {
    Ping,
    Healthcheck,
    Mail,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notification {
    /// The key that asked for it, which warnings name.
    pub key: Key,
    pub when: When,
    pub channel: Channel,
    /// URLs, which may hold `${VAR}`, or mail addresses. Never empty.
    pub targets: Arc<[Secret]>,
}

/// In the order of their keys.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Notifications(Vec<Notification>);

impl Notifications {
    /// Replaces what `key` asked for before, as an event's key replaces that of `defaults`.
    pub fn set(&mut self, key: Key, moments: &[When], channel: Channel, targets: Arc<[Secret]>) {
        self.0.retain(|notification| notification.key != key);
        if !targets.is_empty() {
            let notification =
                |when: &When| Notification { key, when: *when, channel, targets: targets.clone() };
            self.0.extend(moments.iter().map(notification));
            self.0.sort_by_key(|notification| notification.key);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Notification> {
        self.0.iter()
    }

    pub fn any_at(&self, when: When) -> bool {
        self.iter().any(|notification| notification.when == when)
    }

    /// Whether the end of a run may send any.
    pub fn any_at_end(&self) -> bool {
        self.iter().any(|notification| notification.when != When::Start)
    }
}
