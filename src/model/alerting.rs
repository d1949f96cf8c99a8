//! Where an event's alerts go, and when. The state folder keeps a copy of the addresses.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::key::Key;
use super::name::stable_hash;
use super::secret::Secret;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alerting {
    /// In the order of their keys.
    pub addresses: Vec<Arc<Address>>,
    pub alert_after: u32,
    pub recover_after: u32,
    pub remind_every: Option<Duration>,
}

impl Default for Alerting {
    fn default() -> Self {
        Self { addresses: Vec::new(), alert_after: 1, recover_after: 1, remind_every: None }
    }
}

impl Alerting {
    /// Replaces what `key` named before, as an event's key replaces that of `defaults`.
    pub fn set(&mut self, key: Key, targets: Vec<Target>) {
        self.addresses.retain(|address| address.target.key() != key);
        let has_several = targets.len() > 1;
        for (target, position) in targets.into_iter().zip(1..) {
            if self.addresses.iter().all(|earlier| earlier.target != target) {
                self.addresses.push(Address { target, position: has_several.then_some(position) }.into());
            }
        }
        self.addresses.sort_by_key(|address| address.target.key());
    }

    pub fn ids(&self) -> Vec<AddressId> {
        self.addresses.iter().map(|address| address.id()).collect()
    }

    /// Whether any address takes a tick's alerts as one message.
    pub fn joins(&self) -> bool {
        self.addresses.iter().any(|address| address.joins())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Address {
    pub target: Target,
    /// From 1, if its key has several.
    pub position: Option<usize>,
}

impl Address {
    /// The most that one key may have, since each gets a thread.
    pub const MAX: usize = 100;

    /// The same on each host, and wherever the address stands in its list.
    pub fn id(&self) -> AddressId {
        AddressId::of(&serde_json::to_string(&self.target).unwrap_or_default())
    }

    pub fn joins(&self) -> bool {
        matches!(self.target, Target::Webhook(Webhook { payload: Payload::Format(_), .. }))
    }
}

/// Stands for an address in what is stored, without its secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AddressId(u64);

impl AddressId {
    pub fn file_name(self) -> String {
        format!("{:016x}", self.0)
    }

    pub fn of(text: &str) -> Self {
        Self(stable_hash(text))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Webhook(Webhook),
    /// One mailbox.
    Mail(String),
    /// A shell command.
    Hook(String),
}

impl Target {
    pub fn key(&self) -> Key {
        match self {
            Self::Webhook(_) => Key::AlertWebhook,
            Self::Mail(_) => Key::AlertEmail,
            Self::Hook(_) => Key::OnAlert,
        }
    }
}

/// Each of its texts may hold `${VAR}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Webhook {
    pub url: Secret,
    pub headers: Vec<(String, Secret)>,
    pub payload: Payload,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Payload {
    /// The format that the URL calls for.
    ByUrl,
    Format(Format),
    /// JSON of the user's own.
    Body(Secret),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Slack,
    Discord,
    Teams,
    GoogleChat,
    Ntfy,
}

impl Format {
    pub const NAMED: [(&str, Self); 5] = [
        ("slack", Self::Slack),
        ("discord", Self::Discord),
        ("teams", Self::Teams),
        ("google_chat", Self::GoogleChat),
        ("ntfy", Self::Ntfy),
    ];
}
