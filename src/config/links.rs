//! Checks that span events: duplicate names, `renamed_from` and `then_run`.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use crate::model::diagnostic::{Diagnostic, Severity};
use crate::model::event::{Event, Schedule};
use crate::model::key::Key;
use crate::model::name::{EventId, Name};
use crate::text::suggest;

const MOST_LINKS: usize = 1_000_000;

/// Removes the events that these checks refuse, and gathers the followers.
pub fn resolve(schedule: &mut Schedule) {
    follow_renamed_locks(&mut schedule.events);
    let mut refused: Vec<(usize, Diagnostic)> = Vec::new();
    let events = &schedule.events;
    let mut positions: HashMap<&EventId, usize> = HashMap::with_capacity(events.len());
    for (position, event) in events.iter().enumerate() {
        match positions.entry(event.id()) {
            Entry::Vacant(entry) => drop(entry.insert(position)),
            Entry::Occupied(entry) => {
                let first = &events[*entry.get()].origin;
                let line = first.line.map(|line| format!(":{line}")).unwrap_or_default();
                let message =
                    format!("duplicate name, first used at {}{line}; rename one", first.file.display());
                refused.push((position, event.diagnostic(Severity::Error, Key::Name, message)));
            }
        }
    }

    let mut formers = HashSet::new();
    for (position, event) in events.iter().enumerate() {
        let Some(former) = event.job.former_id() else { continue };
        let (name, is_declared) = (former.name.clone(), positions.contains_key(&former));
        let message = if is_declared {
            format!("`{name}` is still the name of an event; remove that event, or this key")
        } else if !formers.insert(former) {
            format!("another event is renamed from `{name}` too; only one can be")
        } else {
            continue;
        };
        refused.push((position, event.diagnostic(Severity::Error, Key::RenamedFrom, message)));
    }

    let mut families: HashMap<EventId, Vec<usize>> = HashMap::new();
    for (position, event) in events.iter().enumerate() {
        if let Some(family) = &event.family {
            families.entry(event.id().sibling(family)).or_default().push(position);
        }
    }
    families.retain(|name, _| !positions.contains_key(name));
    let (mut links, mut lead_to_family) = (Vec::new(), Vec::new());
    for (position, event) in events.iter().enumerate() {
        for name in event.job.hooks.then_run.iter() {
            if let Some(follower) = positions.get(&event.id().sibling(name)) {
                links.push((position, *follower));
            } else if let Some(copies) = families.get(&event.id().sibling(name)) {
                if links.len() + copies.len() > MOST_LINKS {
                    let message =
                        "with all their copies, there are more than 1,000,000 followers, which is the limit";
                    refused.push((
                        position,
                        event.diagnostic(Severity::Error, Key::ThenRun, message.to_owned()),
                    ));
                    continue;
                }
                links.extend(copies.iter().map(|follower| (position, *follower)));
                lead_to_family.push(position);
            } else if !may_be_invalid(&schedule.errors, name.as_str()) {
                let names = events.iter().take(1000).map(|other| other.id().name.as_str());
                let message = format!("this app has no event `{name}`{}", suggest(name.as_str(), names));
                refused.push((position, event.diagnostic(Severity::Error, Key::ThenRun, message)));
            }
        }
    }
    for (position, follower) in cyclic(events.len(), &links) {
        let message = format!("a cycle: `{}` leads back to this event", events[follower].id().name);
        refused.push((position, events[position].diagnostic(Severity::Error, Key::ThenRun, message)));
    }

    lead_to_family.dedup();
    for position in lead_to_family {
        let events = &mut schedule.events;
        let names_of = |name: &Name| match families.get(&events[position].id().sibling(name)) {
            Some(copies) => copies.iter().map(|copy| events[*copy].id().name.clone()).collect(),
            _ => vec![name.clone()],
        };
        let then_run = events[position].job.hooks.then_run.iter().flat_map(names_of).collect();
        Arc::make_mut(&mut Arc::make_mut(&mut events[position].job).hooks).then_run = then_run;
    }

    let events = &schedule.events;
    let mut valid = vec![true; events.len()];
    refused.iter().for_each(|(position, _)| valid[*position] = false);
    let followers =
        links.iter().filter(|(_, follower)| valid[*follower]).map(|(_, follower)| &events[*follower]);
    schedule.followers =
        Arc::new(followers.map(|event: &Event| (event.id().clone(), event.job.clone())).collect());
    let mut valid = valid.into_iter();
    schedule.events.retain(|_| valid.next().unwrap_or(true));
    schedule.errors.extend(refused.into_iter().map(|(_, error)| error));
}

/// A renamed event's own lock keeps its former name, so a `mutex` that names the event must mean that.
fn follow_renamed_locks(events: &mut [Event]) {
    let has_own_lock = |event: &&Event| event.job.lock.as_ref().is_some_and(|lock| lock.name.is_none());
    let renamed = events.iter().filter(has_own_lock);
    let renamed: HashMap<EventId, Name> =
        renamed.filter_map(|event| Some((event.id().clone(), event.job.renamed_from.clone()?))).collect();
    for event in events.iter_mut().filter(|_| !renamed.is_empty()) {
        if let Some(former) = event.job.mutex().and_then(|mutex| renamed.get(&mutex.0))
            && let Some(lock) = &mut Arc::make_mut(&mut event.job).lock
        {
            lock.name = Some(former.clone());
        }
    }
}

/// A follower that has a mistake of its own, or whose file has, must not stop its parent.
fn may_be_invalid(errors: &[Diagnostic], name: &str) -> bool {
    errors.len() > 1000 || errors.iter().any(|error| error.event.as_deref().is_none_or(|event| event == name))
}

/// The links on cycles: those whose two ends can each reach the other.
fn cyclic(count: usize, links: &[(usize, usize)]) -> Vec<(usize, usize)> {
    if links.is_empty() {
        return Vec::new();
    }
    let graph = DiGraph::<(), (), usize>::from_edges(links);
    let mut component_of = vec![0; count];
    // Unlike `tarjan_scc` it does not recurse, so a long chain cannot overflow the stack.
    for (component, events) in kosaraju_scc(&graph).into_iter().enumerate() {
        for event in events {
            component_of[event.index()] = component;
        }
    }
    links.iter().copied().filter(|(from, to)| component_of[*from] == component_of[*to]).collect()
}
