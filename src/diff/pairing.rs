//! Which event of one schedule is which of the other.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::{Change, ChangeKind, named_app};
use crate::model::event::{Event, Schedule};

pub struct Pair<'a> {
    pub old: Option<&'a Event>,
    pub new: Option<&'a Event>,
}

pub fn pairs<'a>(old: &'a Schedule, new: &'a Schedule) -> Vec<Pair<'a>> {
    let key_of = |event: &'a Event| (named_app(&event.job), &event.id().name);
    let mut left: HashMap<_, &Event> = old.events.iter().map(|event| (key_of(event), event)).collect();
    let pair_of = |event: &'a Event| {
        let (app, name) = key_of(event);
        let old = left.remove(&(app, name)).or_else(|| left.remove(&(app, event.job.common_name())));
        Pair { old, new: Some(event) }
    };
    let mut pairs: Vec<Pair> = new.events.iter().map(pair_of).collect();
    let removed = old.events.iter().filter(|event| left.contains_key(&key_of(event)));
    pairs.extend(removed.map(|event| Pair { old: Some(event), new: None }));
    pairs
}

/// Finds the events that are removed and added again under another name or app.
pub fn warn_of_lost_identities(changes: &mut [Change]) {
    // From the surest sign to the least. Copies of `for_each` share a command, and differ in their variables.
    let signs: [fn(&Event) -> Option<String>; 3] = [
        |event| Some(event.id().name.to_string()),
        |event| {
            let variables: Vec<_> = event.job.exec.variables().collect();
            Some(format!("{:?}", (named_app(&event.job), event.job.script(), variables)))
        },
        |event| event.family.is_none().then(|| format!("{:?}", (named_app(&event.job), event.job.script()))),
    ];
    let is_unpaired = |index: &usize| matches!(changes[*index].kind, ChangeKind::Added | ChangeKind::Removed);
    let mut unpaired: Vec<Option<usize>> = (0..changes.len()).filter(is_unpaired).map(Some).collect();
    for sign_of in signs {
        let mut removed: HashMap<String, Vec<&mut Option<usize>>> = HashMap::new();
        // The removed ones come last.
        for place in unpaired.iter_mut().rev() {
            let Some(index) = *place else { continue };
            let Change { old, new, .. } = changes[index];
            let Some(sign) = old.or(new).and_then(sign_of) else { continue };
            match (removed.entry(sign), new) {
                (entry, None) => entry.or_default().push(place),
                (Entry::Occupied(mut entry), Some(new)) => {
                    let Some(other) = entry.get_mut().pop().and_then(Option::take) else { continue };
                    let warning = changes[other].old.map(|old| lost_identity(old, new));
                    [index, other]
                        .into_iter()
                        .for_each(|index| changes[index].warnings.extend(warning.clone()));
                    *place = None;
                }
                (Entry::Vacant(_), Some(_)) => {}
            }
        }
    }
}

fn lost_identity(old: &Event, new: &Event) -> String {
    let loss =
        "it starts with no history, pause, claims or lock, so it may repeat a slot or overlap its last run";
    let (before, after) = (old.id(), new.id());
    if before.name == after.name {
        return format!("`{}` moves from the app `{}` to `{}`: {loss}", after.name, before.app, after.app);
    }
    // Each copy of `for_each` adds its values to the key.
    let former = old.family.as_ref().filter(|_| new.family.is_some()).unwrap_or(&before.name);
    format!("`{}` looks like `{}` renamed; without `renamed_from: {former}` {loss}", after.name, before.name)
}
