//! The latest alert of an event or an app, and which addresses have had it. It is stored as JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::alert::{Alert, AlertKind};
use super::alerting::AddressId;
use super::moment::Moment;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AlertLog {
    /// When the standing alert, or its last reminder, was raised. `None` once it has recovered.
    pub raised: Option<Moment>,
    /// What an event's standing alert is about.
    pub topics: BTreeSet<Topic>,
    alert: Option<Alert>,
    /// Kept, with the alert before it, until every address has had it.
    recovery: Option<Alert>,
    addresses: BTreeMap<AddressId, Progress>,
    /// Grows before each try, so that a store that takes no writes shows before anything is sent.
    pub tries: u64,
    /// What was last written to the `alerted` flag, which is all that release 92f9112 knows.
    pub flag: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Failure,
    MissedSlot,
    Stuck,
    NoSuccess,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    /// How often a message was sent to it in vain.
    failed_tries: u32,
    has_alert: bool,
    has_recovery: bool,
    failure: Option<LastFailure>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LastFailure {
    pub message: String,
    pub at: Moment,
    /// How long the server asked to be left alone.
    pub wait: Duration,
    /// `false` if it was not sent, because a message before it had failed.
    #[serde(skip)]
    pub was_tried: bool,
}

impl AlertLog {
    /// The log as it was stored, and what an older binary has alerted since, as its flag shows.
    pub fn stored(json: Option<&str>, flag: bool) -> Self {
        let log: Self = json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        match (log.flag, flag) {
            (true, false) => Self::default(),
            (false, true) if log.raised.is_none() => {
                Self { raised: Some(Moment::at(Default::default())), flag, ..Self::default() }
            }
            _ => Self { flag, ..log },
        }
    }

    /// `None` if there is nothing to keep.
    pub fn to_json(&self) -> Option<String> {
        (!self.is_empty()).then(|| serde_json::to_string(self).ok())?
    }

    pub fn is_empty(&self) -> bool {
        self.raised.is_none() && self.recovery.is_none()
    }

    /// A new alert takes the place of all that went before. A recovery follows its alert.
    pub fn add(&mut self, alert: Alert, at: Moment, addresses: &[AddressId]) {
        if alert.kind == AlertKind::Recovery {
            (self.raised, self.recovery, self.flag) = (None, Some(alert), false);
            return;
        }
        (self.raised, self.alert, self.recovery) = (Some(at), Some(alert), None);
        let mut earlier = std::mem::take(&mut self.addresses);
        for id in addresses {
            let failure = earlier.remove(id).and_then(|progress| progress.failure);
            let failure = failure.filter(|failure| !failure.wait.is_zero());
            self.addresses.insert(*id, Progress { failure, ..Progress::default() });
        }
    }

    /// What the address has not had, in order.
    fn owed(&self, address: AddressId) -> impl Iterator<Item = &Alert> {
        let (has_alert, has_recovery) = match self.addresses.get(&address) {
            Some(progress) => (progress.has_alert, progress.has_recovery),
            // One that was added later is not told of trouble that is over.
            None => (self.recovery.is_some(), false),
        };
        let alert = self.alert.iter().filter(move |_| !has_alert && !has_recovery);
        alert.chain(self.recovery.iter().filter(move |_| !has_recovery))
    }

    /// The same, unless its last failure is too recent.
    pub fn due(&self, address: AddressId, at: Moment) -> Vec<&Alert> {
        let failure = self.addresses.get(&address).and_then(|progress| progress.failure.as_ref());
        let may_try = failure.is_none_or(|failure| at.is_past(failure.at, failure.wait));
        self.owed(address).filter(|_| may_try).collect()
    }

    pub fn failed_tries(&self, address: AddressId) -> u32 {
        self.addresses.get(&address).map_or(0, |progress| progress.failed_tries)
    }

    /// The addresses that its alert was meant for.
    pub fn addresses(&self) -> Vec<AddressId> {
        self.addresses.keys().copied().collect()
    }

    /// Forgets the other addresses, and all of it once these have had the recovery.
    pub fn tidy(&mut self, addresses: &[AddressId]) {
        self.addresses.retain(|id, progress| progress.failure.is_none() || addresses.contains(id));
        if self.is_settled(addresses) {
            *self = Self::default();
        }
    }

    pub fn note(&mut self, address: AddressId, kind: AlertKind, result: Result<(), LastFailure>) {
        let has_alert = self.recovery.is_some();
        let progress = self.addresses.entry(address).or_insert(Progress { has_alert, ..Progress::default() });
        progress.has_alert |= result.is_ok();
        progress.has_recovery |= result.is_ok() && kind == AlertKind::Recovery;
        progress.failure = result.err();
        let was_tried = progress.failure.as_ref().is_some_and(|failure| failure.was_tried);
        progress.failed_tries = progress.failed_tries.saturating_add(was_tried.into());
    }

    /// Whether there is a message to send to one of these, or the log can be cleared.
    pub fn has_work(&self, addresses: &[AddressId], at: Moment) -> bool {
        self.is_settled(addresses) || addresses.iter().any(|id| !self.due(*id, at).is_empty())
    }

    /// Whether it holds a recovery that all of these have had.
    fn is_settled(&self, addresses: &[AddressId]) -> bool {
        self.recovery.is_some() && addresses.iter().all(|id| self.owed(*id).next().is_none())
    }

    /// Why each of these addresses has not had its message.
    pub fn failures(&self, addresses: &[AddressId]) -> Vec<&str> {
        let failures = addresses.iter().filter_map(|id| self.addresses.get(id)?.failure.as_ref());
        failures.map(|failure| failure.message.as_str()).collect()
    }
}
