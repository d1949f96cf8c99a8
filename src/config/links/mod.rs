//! What spans events and files: names, and the events, calendars and pools that keys name.

mod calendars;
mod names;
mod needs;
mod pools;
mod then_run;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use crate::model::diagnostic::{Diagnostic, Severity};
use crate::model::event::{Event, Schedule};
use crate::model::key::Key;
use crate::model::name::{EventId, Name};
use crate::text::suggest;

/// For each key that names events.
const MOST_LINKS: usize = 1_000_000;

/// From the position of an event to that of one which it names.
type Link = (usize, usize);

/// Completes the events, and removes those that these checks refuse.
pub fn resolve(schedule: &mut Schedule, incomplete_families: &HashSet<EventId>) {
    let mut refusals = Refusals { is_refused: vec![false; schedule.events.len()], errors: Vec::new() };
    names::follow_renamed_locks(&mut schedule.events);
    calendars::resolve(schedule, &mut refusals);
    pools::resolve(schedule, &mut refusals);
    let mut index = names::check(&schedule.events, &mut refusals);
    index.partial_apps.extend(schedule.generated.unasked.iter().map(|file| &file.job.id.app));
    let followers = then_run::check(&index, &schedule.errors, &mut refusals);
    let parents = needs::check(&index, &schedule.errors, incomplete_families, &mut refusals);

    let events = &mut schedule.events;
    for (position, names) in spelled_out(events, &followers) {
        Arc::make_mut(&mut Arc::make_mut(&mut events[position].job).hooks).then_run = names;
    }
    needs::complete(events, &parents);
    let mut linked = HashMap::new();
    for (_, named) in
        followers.links.iter().chain(&parents.links).filter(|(_, named)| !refusals.is_refused[*named])
    {
        linked.entry(events[*named].id().clone()).or_insert_with(|| events[*named].job.clone());
    }
    schedule.linked = Arc::new(linked);
    let mut is_refused = refusals.is_refused.into_iter();
    events.retain(|_| !is_refused.next().unwrap_or(false));
    schedule.errors.append(&mut refusals.errors);
}

struct Refusals {
    /// By position.
    is_refused: Vec<bool>,
    errors: Vec<Diagnostic>,
}

impl Refusals {
    fn add(&mut self, (position, event): (usize, &Event), key: Key, message: String) {
        self.is_refused[position] = true;
        self.errors.push(event.diagnostic(Severity::Error, key, message));
    }
}

/// The events by the names that mean them.
struct Index<'a> {
    events: &'a [Event],
    positions: HashMap<&'a EventId, usize>,
    families: HashMap<EventId, Vec<usize>>,
    /// Those whose generators have not been run, so that any name may be an event's.
    partial_apps: HashSet<&'a Name>,
}

/// What one key names, in all events.
#[derive(Default)]
struct Named {
    /// In the order of the events.
    links: Vec<Link>,
    /// The event's position and the name, where no event has that.
    unknown: Vec<(usize, Name)>,
    /// The events that name a family.
    with_family: Vec<usize>,
}

impl Index<'_> {
    fn follow(&self, key: Key, names_of: impl Fn(&Event) -> &[Name], refusals: &mut Refusals) -> Named {
        let (mut named, mut total) = (Named::default(), 0);
        for placed @ (position, event) in self.events.iter().enumerate() {
            for name in names_of(event) {
                let id = event.id().sibling(name);
                let (single, copies) = (self.positions.get(&id), self.families.get(&id));
                total += copies.filter(|_| single.is_none()).map_or(1, Vec::len);
                match (single, copies) {
                    _ if total > MOST_LINKS => {
                        let message = "in all events and their copies, this key names more than 1,000,000 events, which is the limit";
                        refusals.add(placed, key, message.to_owned());
                        break;
                    }
                    (Some(other), _) => named.links.push((position, *other)),
                    (_, Some(copies)) => {
                        named.links.extend(copies.iter().map(|copy| (position, *copy)));
                        named.with_family.push(position);
                    }
                    _ => named.unknown.push((position, name.clone())),
                }
            }
        }
        named.with_family.dedup();
        let mut cycles = cyclic(self.events.len(), &named.links);
        cycles.dedup_by_key(|(position, _)| *position);
        for (position, other) in cycles {
            let message = format!("a cycle: `{}` leads back to this event", self.events[other].id().name);
            refusals.add((position, &self.events[position]), key, message);
        }
        named
    }

    /// The names that are known to be no event's.
    fn missing<'n>(&self, named: &'n Named) -> impl Iterator<Item = &'n (usize, Name)> {
        named
            .unknown
            .iter()
            .filter(|(position, _)| !self.partial_apps.contains(&self.events[*position].id().app))
    }

    /// Only the first few get a suggestion, which is costly.
    fn no_such_event(&self, name: &Name, refusals: &Refusals) -> String {
        let names = self.events.iter().take(if refusals.errors.len() < 100 { 1000 } else { 0 });
        let names = names.map(|other| other.family.as_ref().unwrap_or(&other.id().name).as_str());
        format!("this app has no event `{name}`{}", suggest(name.as_str(), names))
    }
}

/// The names that each event with a family among them really means. Unknown ones stay.
fn spelled_out(events: &[Event], named: &Named) -> Vec<(usize, Arc<[Name]>)> {
    let names_of = |position: usize| {
        let from = named.links.partition_point(|(own, _)| *own < position);
        let links = named.links[from..].iter().take_while(|(own, _)| *own == position);
        let from = named.unknown.partition_point(|(own, _)| *own < position);
        let unknown = named.unknown[from..].iter().take_while(|(own, _)| *own == position);
        links
            .map(|(_, other)| &events[*other].id().name)
            .chain(unknown.map(|(_, name)| name))
            .cloned()
            .collect()
    };
    named.with_family.iter().map(|position| (*position, names_of(*position))).collect()
}

/// Whether an event of this name may be missing because of a mistake, its own or its file's.
fn may_be_invalid(errors: &[Diagnostic], name: &str) -> bool {
    errors.len() > 1000 || errors.iter().any(|error| error.event.as_deref().is_none_or(|event| event == name))
}

/// The links on cycles: those whose two ends can each reach the other.
fn cyclic(count: usize, links: &[Link]) -> Vec<Link> {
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
