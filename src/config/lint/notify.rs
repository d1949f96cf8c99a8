//! Warnings about pings, mail and alerts.

use std::collections::HashSet;

use chrono::{DateTime, TimeDelta, Utc};

use super::Finding;
use super::environment::Environment;
use crate::model::event::Event;
use crate::model::key::{Key, Warning};
use crate::model::notification::Channel;
use crate::notify::healthcheck::PINGS_PER_MINUTE;
use crate::notify::{channel_warning, target_warning};

pub fn about_ping_rate(event: &Event, now: DateTime<Utc>) -> Option<Finding> {
    event.job.notifications.iter().find(|notification| notification.channel == Channel::Healthcheck)?;
    let first = event.rule.next_after(now + TimeDelta::seconds(59 - now.timestamp().rem_euclid(60)))?;
    let pings = 2 * (1 + event.rule.slots(first, first + TimeDelta::seconds(59)).count());
    let message = format!(
        "this sends {pings} pings a minute, and healthchecks.io drops those beyond {PINGS_PER_MINUTE}"
    );
    (pings > PINGS_PER_MINUTE).then_some((Warning::PingRate, Key::Healthcheck, message))
}

/// The warnings about a proxy or a mail server that have been given, since many events share each.
#[derive(Default)]
pub struct DeliveryWarnings(HashSet<String>);

impl DeliveryWarnings {
    pub fn about(&mut self, event: &Event, environment: &Environment) -> Vec<Finding> {
        let job = &event.job;
        let variable = &|name: &str| environment.variable(name);
        let notifications = job
            .notifications
            .iter()
            .map(|notification| (notification.key, channel_warning(notification.channel, variable)));
        let addresses = job.alerting.iter().flat_map(|alerting| &alerting.addresses);
        let alerts =
            addresses.map(|address| (address.target.key(), target_warning(&address.target, variable)));
        let findings = notifications.chain(alerts).filter_map(|(key, found)| {
            let (warning, message) = found.filter(|(warning, _)| !job.ignored_warnings.contains(warning))?;
            self.0.insert(message.clone()).then_some((warning, key, message))
        });
        findings.collect()
    }
}
