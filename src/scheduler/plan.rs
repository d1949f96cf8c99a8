//! Events and an instant to what is due. Nothing here has an effect.

use chrono::{DateTime, TimeDelta, Utc};

use crate::model::claim::{ClaimKind, Due};
use crate::model::event::{Event, Schedule};
use crate::timing::Slot;

pub const SECOND: TimeDelta = TimeDelta::seconds(1);

/// The minute that a tick serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Minute(DateTime<Utc>);

impl Minute {
    pub fn of(instant: DateTime<Utc>) -> Self {
        Self(DateTime::from_timestamp_secs(instant.timestamp().div_euclid(60) * 60).unwrap_or(instant))
    }

    pub fn start(self) -> DateTime<Utc> {
        self.0
    }

    pub fn last_second(self) -> DateTime<Utc> {
        self.0 + SECOND * 59
    }

    pub fn slots(self, event: &Event) -> impl Iterator<Item = Slot> {
        event.rule.slots(self.0 - SECOND, self.last_second())
    }
}

/// The events that are enabled in this environment, each with its index.
pub fn active<'a>(schedule: &'a Schedule, environment: &str) -> impl Iterator<Item = (usize, &'a Event)> {
    schedule.events.iter().enumerate().filter(move |(_, event)| event.is_active(environment))
}

/// Every slot of the minute, in file order.
pub fn due<'a>(schedule: &'a Schedule, environment: &str, minute: Minute) -> Vec<Due<'a>> {
    let mut due = Vec::new();
    for (position, event) in active(schedule, environment) {
        if event.rule.is_reboot() {
            due.push(Due { claim: ClaimKind::Boot, ..Due::at(position, event, minute.start()) });
        }
        due.extend(minute.slots(event).map(|slot| Due::at(position, event, slot)));
    }
    due
}
