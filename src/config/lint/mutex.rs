//! Events that would lose a slot to another with the same `mutex`.

use std::collections::HashMap;

use chrono::{DateTime, TimeDelta, Utc};

use super::Finding;
use crate::model::event::Event;
use crate::model::job::OnOverlap;
use crate::model::key::{Key, Warning};
use crate::model::name::MutexId;
use crate::timing::Slot;

/// Each event is compared with this many others and for this many steps, so the cost stays linear.
const MOST_COMPARED: usize = 20;
const STEPS: usize = 50;

/// The events so far, by their mutex.
#[derive(Default)]
pub struct MutexUsers<'a>(HashMap<MutexId, Vec<&'a Event>>);

impl<'a> MutexUsers<'a> {
    /// Takes the events in file order.
    pub fn about(&mut self, event: &'a Event, now: DateTime<Utc>) -> Option<Finding> {
        let job = Some(&event.job).filter(|job| job.enabled && job.policy.jitter.is_none())?;
        let (mutex, on_overlap) = (job.mutex()?, job.lock.as_ref()?.on_overlap);
        let earlier = self.0.entry(mutex.clone()).or_default();
        let compared = earlier.iter().rev().take(MOST_COMPARED).filter(|other| start_together(other, event));
        let clash = compared.rev().find_map(|other| Some((*other, common_slot(other, event, now)?)));
        earlier.push(event);
        let (other, slot) = clash?;
        let effect = match on_overlap {
            OnOverlap::Wait | OnOverlap::Queue => return None,
            OnOverlap::Skip => "that one gets the lock and this one is skipped",
            OnOverlap::Replace => "this one stops that one",
        };
        let message = format!(
            "`{}` has the same mutex, {}, and is due at the same time, such as {}, so {effect}; write \
             `on_overlap: wait` here, or move one of them",
            other.id().name,
            mutex.0.name,
            event.rule.zone().local(slot).format("%F %R"),
        );
        Some((Warning::SharedSlot, Key::Mutex, message))
    }
}

fn start_together(one: &Event, other: &Event) -> bool {
    let (ours, theirs) = (&one.job.environments, &other.job.environments);
    let share_environment =
        ours.is_empty() || theirs.is_empty() || ours.iter().any(|name| theirs.contains(name));
    share_environment && (one.has_own_lane() || other.has_own_lane())
}

fn common_slot(one: &Event, other: &Event, mut after: DateTime<Utc>) -> Option<Slot> {
    for _ in 0..STEPS {
        let (ours, theirs) = (one.rule.next_after(after)?, other.rule.next_after(after)?);
        if ours == theirs {
            return Some(ours);
        }
        after = ours.max(theirs) - TimeDelta::seconds(1);
    }
    None
}
