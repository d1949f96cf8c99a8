//! Which events are linked by `needs` and `then_run`, in groups that are drawn together.

use std::collections::{HashMap, HashSet, VecDeque};

use crate::model::event::Schedule;
use crate::model::name::EventId;

#[derive(Clone, Copy, PartialEq)]
pub enum LinkKind {
    Needs,
    ThenRun,
}

/// From the event that runs first to the one that runs after it. Both are positions in the schedule.
#[derive(Clone, Copy)]
pub struct Link {
    pub from: usize,
    pub to: usize,
    pub kind: LinkKind,
}

pub struct Links {
    /// For each event, those in which it has a part.
    pub of_event: Vec<Vec<Link>>,
}

impl Links {
    pub fn of(schedule: &Schedule) -> Self {
        let positions: HashMap<&EventId, usize> =
            schedule.events.iter().enumerate().map(|(position, event)| (event.id(), position)).collect();
        let mut of_event = vec![Vec::new(); schedule.events.len()];
        for (own, event) in schedule.events.iter().enumerate() {
            let position = |name| positions.get(&event.id().sibling(name)).copied();
            let needs = event.job.policy.needs.iter().filter_map(position).map(|from| Link {
                from,
                to: own,
                kind: LinkKind::Needs,
            });
            let followers = event.job.hooks.then_run.iter().filter_map(position).map(|to| Link {
                from: own,
                to,
                kind: LinkKind::ThenRun,
            });
            for link in needs.chain(followers) {
                of_event[link.from].push(link);
                of_event[link.to].push(link);
            }
        }
        Self { of_event }
    }

    /// The events that are linked to this one in any number of steps, the nearest first.
    pub fn group_of(&self, start: usize) -> Vec<usize> {
        let (mut group, mut seen, mut queue) = (Vec::new(), HashSet::from([start]), VecDeque::from([start]));
        while let Some(event) = queue.pop_front() {
            group.push(event);
            queue.extend(
                self.of_event[event]
                    .iter()
                    .flat_map(|link| [link.from, link.to])
                    .filter(|other| seen.insert(*other)),
            );
        }
        group
    }

    /// In file order.
    pub fn groups(&self) -> Vec<Vec<usize>> {
        let (mut groups, mut seen) = (Vec::new(), HashSet::new());
        for event in (0..self.of_event.len()).filter(|event| !self.of_event[*event].is_empty()) {
            if !seen.contains(&event) {
                let group = self.group_of(event);
                seen.extend(group.iter().copied());
                groups.push(group);
            }
        }
        groups
    }
}
