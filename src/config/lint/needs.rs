//! Parents that can never let their child run.

use super::Finding;
use crate::model::event::{Event, Schedule};
use crate::model::job::Job;
use crate::model::key::{Key, Warning};

/// A parent that is disabled is not among them, since that is how a chain is switched off.
pub fn about(Event { job, .. }: &Event, schedule: &Schedule) -> Option<Finding> {
    let fault_of = |parent: &Job| {
        let is_elsewhere =
            |name: &String| !parent.environments.is_empty() && !parent.environments.contains(name);
        if parent.timing.as_ref().is_some_and(|rule| rule.is_never() || rule.is_reboot()) {
            Some("has no slots; give it a timing")
        } else {
            let is_apart = !job.environments.is_empty() && job.environments.iter().all(is_elsewhere);
            is_apart.then_some("runs in none of this event's environments")
        }
    };
    let mut parents = job.policy.needs.iter().filter_map(|name| schedule.linked.get(&job.id.sibling(name)));
    let (parent, fault) = parents.find_map(|parent| Some((&parent.id.name, fault_of(parent)?)))?;
    Some((Warning::IdleParent, Key::Needs, format!("every slot would be skipped, since `{parent}` {fault}")))
}
