//! `needs`

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Index, Named, Refusals, may_be_invalid, spelled_out};
use crate::model::diagnostic::Diagnostic;
use crate::model::event::Event;
use crate::model::key::Key;
use crate::model::name::EventId;

/// It comes last, since an event that is refused takes those that need it along.
pub(super) fn check(
    index: &Index,
    errors: &[Diagnostic],
    incomplete_families: &HashSet<EventId>,
    refusals: &mut Refusals,
) -> Named {
    let parents = index.follow(Key::Needs, |event| &event.job.policy.needs, refusals);
    let placed = |position: usize| (position, &index.events[position]);
    let has_mistake = |name| format!("it needs `{name}`, which has a mistake, so this event does not run");
    for (position, name) in index.missing(&parents) {
        let message =
            match errors.iter().take(1000).any(|error| error.event.as_deref() == Some(name.as_str())) {
                true => has_mistake(name),
                false if may_be_invalid(errors, name.as_str()) => {
                    index.no_such_event(name, refusals) + " (another error may hide it)"
                }
                false => index.no_such_event(name, refusals),
            };
        refusals.add(placed(*position), Key::Needs, message);
    }
    // A copy with a mistake is missing from its family, and the child must not run without it.
    for &position in &parents.with_family {
        let job = &index.events[position].job;
        if let Some(name) =
            job.policy.needs.iter().find(|name| incomplete_families.contains(&job.id.sibling(name)))
        {
            refusals.add(placed(position), Key::Needs, has_mistake(name));
        }
    }
    let mut children: HashMap<usize, Vec<usize>> = HashMap::new();
    for &(child, parent) in &parents.links {
        let [own, others] = [child, parent].map(|position| &index.events[position].job);
        if own.sharing.is_some() && others.sharing.is_none() && !refusals.is_refused[child] {
            let message = format!(
                "a shared event can need only shared ones, and each host runs `{}` for itself",
                others.id.name
            );
            refusals.add(placed(child), Key::Needs, message);
        }
        children.entry(parent).or_default().push(child);
    }
    let mut refused: Vec<usize> =
        children.keys().copied().filter(|parent| refusals.is_refused[*parent]).collect();
    refused.sort_unstable();
    while let Some(parent) = refused.pop() {
        for child in children.remove(&parent).unwrap_or_default() {
            if !refusals.is_refused[child] {
                refusals.add(placed(child), Key::Needs, has_mistake(&index.events[parent].id().name));
                refused.push(child);
            }
        }
    }
    parents
}

/// Spells out the families, and gives each parent's job what its children ask of it.
pub(super) fn complete(events: &mut [Event], parents: &Named) {
    for (position, names) in spelled_out(events, parents) {
        Arc::make_mut(&mut Arc::make_mut(&mut events[position].job).policy).needs = names;
    }
    for (_, parent) in &parents.links {
        let Event { job, rule, .. } = &mut events[*parent];
        let job = Arc::make_mut(job);
        job.is_needed = true;
        job.timing.get_or_insert_with(|| rule.clone().into());
    }
}
