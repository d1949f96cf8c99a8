//! What replacing one schedule by another would do. It is pure.

mod keys;
mod pairing;
mod risks;

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use crate::model::event::{Event, Schedule};
use crate::model::job::Job;
use crate::model::key::TopKey;
use crate::model::name::{EventId, Name};
use crate::timing::{Slot, SlotDifference};
pub use keys::KeyChange;
use pairing::Pair;
pub use risks::timeout_warning;

/// The slots that are compared.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub first: Slot,
    pub last: Slot,
    pub environment: &'a str,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Removed,
    Renamed,
    Changed,
}

pub struct Change<'a> {
    /// With no name, it stands for the generated events of an app, which have not been compared.
    pub id: EventId,
    pub kind: ChangeKind,
    pub old: Option<&'a Event>,
    pub new: Option<&'a Event>,
    pub keys: Vec<KeyChange>,
    pub slots: SlotDifference,
    pub warnings: Vec<String>,
}

/// In the order of `new`, and then the events that it lacks.
pub fn compare<'a>(old: &'a Schedule, new: &'a Schedule, scope: Scope) -> Vec<Change<'a>> {
    let mut slots = SlotCounter { scope, known: HashMap::new() };
    let change_of = |Pair { old, new }: Pair<'a>| {
        let keys = old.zip(new).map(|(old, new)| keys::changes(old, new)).unwrap_or_default();
        let (kind, event) = match (old, new) {
            (None, new) => (ChangeKind::Added, new?),
            (Some(old), None) => (ChangeKind::Removed, old),
            (Some(old), Some(new)) if old.id().name != new.id().name => (ChangeKind::Renamed, new),
            (_, new) => (ChangeKind::Changed, new.filter(|_| !keys.is_empty())?),
        };
        let (id, slots) = (event.id().clone(), slots.between(old, new));
        let mut change = Change { id, kind, old, new, keys, slots, warnings: Vec::new() };
        change.warnings = risks::warnings(&change, scope);
        Some(change)
    };
    let mut changes: Vec<Change> = pairing::pairs(old, new).into_iter().filter_map(change_of).collect();
    pairing::warn_of_lost_identities(&mut changes);
    risks::warn_of_stopped_children(&mut changes, new, scope);
    changes.extend(of_unasked_generators(old, new));
    changes
}

/// `None` for one that takes its name from its folder, which the two schedules need not share.
fn named_app(job: &Job) -> Option<&Name> {
    Some(&job.id.app).filter(|app| **app != Name::of_folder(&job.exec.base))
}

/// The copies of `for_each`, and many other events, share a timing.
struct SlotCounter<'a> {
    scope: Scope<'a>,
    known: HashMap<[Option<String>; 2], SlotDifference>,
}

impl SlotCounter<'_> {
    fn between(&mut self, old: Option<&Event>, new: Option<&Event>) -> SlotDifference {
        let Scope { first, last, environment } = self.scope;
        let rules = [old, new]
            .map(|event| event.filter(|event| event.is_active(environment)).map(|event| &event.rule));
        let signatures = rules.map(|rule| rule.map(|rule| rule.signature()));
        if signatures[0] == signatures[1] {
            return SlotDifference::default();
        }
        let count = || {
            let [old, new] = rules.map(|rule| {
                rule.into_iter().flat_map(|rule| rule.clone().series(first.timestamp(), last.timestamp()))
            });
            SlotDifference::between(old, new)
        };
        self.known.entry(signatures).or_insert_with(count).clone()
    }
}

/// It is not known what an edit does to generated events, only that there has been one.
fn of_unasked_generators<'a>(old: &Schedule, new: &Schedule) -> Vec<Change<'a>> {
    type Hashes = BTreeMap<TopKey, [Vec<u64>; 2]>;
    let mut apps: BTreeMap<Option<&Name>, (&EventId, Hashes)> = BTreeMap::new();
    for (side, schedule) in [new, old].into_iter().enumerate() {
        for file in &schedule.generated.unasked {
            let (_, hashes) = apps.entry(named_app(&file.job)).or_insert((&file.job.id, Hashes::new()));
            file.inputs.iter().for_each(|(key, hash)| hashes.entry(*key).or_default()[side].push(*hash));
        }
    }
    let change_of = |(id, hashes): (&EventId, Hashes)| {
        let edited = hashes.into_iter().filter(|(_, [new, old])| new != old);
        let keys: Vec<_> = edited.map(|(key, _)| KeyChange::unexplained(key.name())).collect();
        (!keys.is_empty()).then(|| Change {
            id: id.clone(),
            kind: ChangeKind::Changed,
            old: None,
            new: None,
            keys,
            slots: SlotDifference::default(),
            warnings: vec![
                "what this does to the generated events is not known without --generate".to_owned(),
            ],
        })
    };
    apps.into_values().filter_map(change_of).collect()
}
