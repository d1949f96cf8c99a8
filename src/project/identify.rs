//! Which events someone means by a name: those of the schedule, or else those that have records.

use super::{Project, Refusal};
use crate::model::event::{Event, ambiguous};
use crate::model::name::EventId;
use crate::state::{Filter, Store};

/// With its declaration, unless the schedule no longer has it.
pub type KnownEvent<'a> = (EventId, Option<&'a Event>);

impl Project {
    pub fn identify(&self, typed: &str) -> Result<EventId, Refusal> {
        match &self.identify_all(typed)?[..] {
            [event] => Ok(event.clone()),
            several => Err(Refusal::NotFound(ambiguous(typed, several.iter()))),
        }
    }

    /// A family's name means all of it.
    pub fn identify_all(&self, typed: &str) -> Result<Vec<EventId>, Refusal> {
        Ok(self.known_events(Some(typed))?.into_iter().map(|(id, _)| id).collect())
    }

    /// The same with their declarations. With no name, all of the schedule's.
    pub fn known_events(&self, typed: Option<&str>) -> Result<Vec<KnownEvent<'_>>, Refusal> {
        let Some(typed) = typed else { return Ok(self.schedule.events.iter().map(declared).collect()) };
        match self.schedule.find_all(typed) {
            Ok(events) => Ok(events.into_iter().map(declared).collect()),
            Err(message) if self.schedule.matching(typed).next().is_some() => Err(Refusal::NotFound(message)),
            Err(message) => Ok(vec![(self.event_on_record(typed)?.ok_or(Refusal::NotFound(message))?, None)]),
        }
    }

    fn event_on_record(&self, typed: &str) -> Result<Option<EventId>, Refusal> {
        if let Some(id) = EventId::parse(typed)
            && !self.history(&Filter { event: Some(id.clone()), limit: 1, ..Filter::default() })?.is_empty()
        {
            return Ok(Some(id));
        }
        let mut known: Vec<EventId> =
            self.state.query_store(Store::events_with_runs)?.into_iter().map(|(id, _)| id).collect();
        // A bare name must not reach into another project that shares the state folder.
        let is_ours = |id: &EventId| self.schedule.apps.is_empty() || self.schedule.apps.contains(&id.app);
        known.retain(|id| id.name.as_str() == typed && is_ours(id));
        if known.len() > 1 { Err(Refusal::NotFound(ambiguous(typed, known.iter()))) } else { Ok(known.pop()) }
    }
}

pub(super) fn declared(event: &Event) -> KnownEvent<'_> {
    (event.id().clone(), Some(event))
}
