//! Duplicate names and `renamed_from`.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Index, Refusals};
use crate::model::event::Event;
use crate::model::key::Key;
use crate::model::name::{EventId, Name};

pub(super) fn check<'a>(events: &'a [Event], refusals: &mut Refusals) -> Index<'a> {
    let mut positions: HashMap<&EventId, usize> = HashMap::with_capacity(events.len());
    let mut families: HashMap<EventId, Vec<usize>> = HashMap::new();
    for placed @ (position, event) in events.iter().enumerate() {
        match positions.entry(event.id()) {
            Entry::Vacant(entry) => drop(entry.insert(position)),
            Entry::Occupied(entry) => {
                let first = &events[*entry.get()].origin;
                let line = first.line.map(|line| format!(":{line}")).unwrap_or_default();
                let message =
                    format!("duplicate name, first used at {}{line}; rename one", first.file.display());
                refusals.add(placed, Key::Name, message);
            }
        }
        if let Some(family) = &event.family {
            families.entry(event.id().sibling(family)).or_default().push(position);
        }
    }

    let mut formers = HashSet::new();
    for placed @ (_, event) in events.iter().enumerate() {
        let Some(former) = event.job.former_id() else { continue };
        let (name, is_declared) = (former.name.clone(), positions.contains_key(&former));
        let message = if is_declared {
            format!("`{name}` is still the name of an event; remove that event, or this key")
        } else if !formers.insert(former) {
            format!("another event is renamed from `{name}` too; only one can be")
        } else {
            continue;
        };
        refusals.add(placed, Key::RenamedFrom, message);
    }
    Index { events, positions, families, partial_apps: HashSet::new() }
}

/// A renamed event's own lock keeps its former name, so a `mutex` that names the event must mean that.
pub(super) fn follow_renamed_locks(events: &mut [Event]) {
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
