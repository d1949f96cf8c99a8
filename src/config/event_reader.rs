//! A list of events under one file's `defaults` and `overrides`, whether the file holds it or a generator does.

use std::path::Path;
use std::sync::Arc;

use super::event_builder::EventBuilder;
use super::keys::apply;
use super::limits::{Copied, too_many_events};
use super::node::{KeyError, Node};
use super::overrides::Overrides;
use crate::model::diagnostic::Diagnostic;
use crate::model::event::{Event, Origin};
use crate::model::key::Key;
use crate::model::name::{EventId, Name};

#[derive(Default)]
pub struct Events {
    pub valid: Vec<Event>,
    pub errors: Vec<Diagnostic>,
    /// Valid or not.
    pub declared: usize,
    /// The families that lack a copy because of a mistake.
    pub incomplete: Vec<EventId>,
}

#[derive(Clone)]
pub struct EventReader {
    pub file: Arc<Path>,
    defaults: EventBuilder,
    /// An event is unharmed by a bad default that it overrides. `None` harms every event.
    bad_defaults: Vec<Option<Key>>,
    pub overrides: Overrides,
}

/// An event's keys, each with its line in the file.
type Lines = Box<[(Key, u32)]>;

impl EventReader {
    /// `is_ambiguous` holds back every event.
    pub fn new(
        file: &Arc<Path>,
        mut defaults: EventBuilder,
        node: Option<&Node>,
        is_ambiguous: bool,
        problems: &mut Vec<KeyError>,
    ) -> Self {
        let earlier = problems.len();
        if let Some(node) = node {
            let keys = apply(&mut defaults, node, problems);
            if let Some((_, line)) = keys.iter().find(|(key, _)| *key == Key::Name) {
                problems.push(KeyError::new(*line, "name", "`defaults` cannot give a name"));
            }
        }
        let overridable =
            |error: &KeyError| Key::parse(error.key.as_deref()?).filter(|key| !matches!(key, Key::Env));
        let mut bad_defaults: Vec<Option<Key>> = problems[earlier..].iter().map(overridable).collect();
        bad_defaults.extend(is_ambiguous.then_some(None));
        bad_defaults.dedup();
        Self { file: file.clone(), defaults, bad_defaults, overrides: Overrides::default() }
    }

    pub fn defaults(&self) -> &EventBuilder {
        &self.defaults
    }

    pub fn has_bad_defaults(&self) -> bool {
        !self.bad_defaults.is_empty()
    }

    /// Generated events count as written on `generator_line`. An error is that they are past a limit.
    pub fn read(
        &self,
        nodes: &[Node],
        generator_line: Option<u32>,
        events_left: usize,
    ) -> Result<Events, String> {
        (nodes.len() <= events_left).then_some(()).ok_or_else(too_many_events)?;
        let mut events = Events { valid: Vec::with_capacity(nodes.len()), ..Events::default() };
        let (mut problems, mut copied) = (Vec::new(), Copied::default());
        for node in nodes.iter().filter(|node| !node.is_null()) {
            let mut builder = self.defaults.clone();
            let mut keys = apply(&mut builder, node, &mut problems);
            if let Some(line) = generator_line {
                move_to_line(line, &mut keys, &mut problems);
            }
            events.declared = events.declared.saturating_add(builder.copies());
            (events.declared <= events_left).then_some(()).ok_or_else(too_many_events)?;
            copied.add(builder.copied(), builder.copies())?;
            let line = keys.iter().rfind(|(key, _)| *key == Key::Name).map(|(_, line)| *line);
            let line = line.or(generator_line).unwrap_or(node.line);
            let family = if builder.has_copies() { Some(builder.name()) } else { builder.family() };
            let family = family.map(|name| EventId { app: builder.app().clone(), name: name.clone() });
            let valid_if_whole = events.valid.len() + builder.copies();
            if !problems.is_empty() {
                // Its overrides are not to be reported as unused too.
                self.overrides.apply(&mut builder, &mut keys, &mut copied)?;
            } else if builder.has_copies() {
                for mut copy in builder.each_copy() {
                    let mut keys = keys.clone();
                    if problems.is_empty() && self.overrides.apply(&mut copy, &mut keys, &mut copied)? {
                        self.build(copy, keys, line, &mut events.valid, &mut problems);
                    }
                }
            } else if generator_line.is_none()
                || self.overrides.apply(&mut builder, &mut keys, &mut copied)?
            {
                self.build(builder, keys, line, &mut events.valid, &mut problems);
            }
            events.incomplete.extend(family.filter(|_| events.valid.len() < valid_if_whole));
            if !problems.is_empty() {
                problems.sort_by_key(|error| error.line);
                let entries = node.entries(&mut Vec::new());
                let name = entries
                    .iter()
                    .find(|entry| entry.key == "name")
                    .and_then(|entry| entry.value.text().ok());
                let name = name.filter(|name| !name.is_empty());
                events.errors.extend(problems.drain(..).map(|error| self.locate(error, name)));
            }
        }
        Ok(events)
    }

    fn build(
        &self,
        builder: EventBuilder,
        keys: Lines,
        line: u32,
        valid: &mut Vec<Event>,
        problems: &mut Vec<KeyError>,
    ) {
        let overrides = |bad: Key| keys.iter().any(|(key, _)| *key == bad || key.is_alternative_to(bad));
        if !self.bad_defaults.iter().all(|bad| bad.is_some_and(overrides)) {
            return;
        }
        let origin = Origin {
            file: self.file.clone(),
            line: Some(line).filter(|line| *line > 0),
            keys: keys.clone(),
            default_tests: Some(self.defaults.hooks()).filter(|hooks| hooks.has_tests()).cloned(),
        };
        match builder.build(origin) {
            Ok(event) => valid.push(event),
            Err(lacks) => problems.extend(lacks.iter().map(|(key, message)| {
                let written = keys.iter().rfind(|(written, _)| written == key);
                KeyError::new(written.map_or(line, |(_, line)| *line), key.name(), message)
            })),
        }
    }

    pub fn locate(&self, error: KeyError, event: Option<&str>) -> Diagnostic {
        Diagnostic {
            event: event.map(|name| name.chars().take(Name::MAX_LENGTH).collect()),
            key: error.key.map(|key| key.chars().take(Name::MAX_LENGTH).collect()),
            ..Diagnostic::error(&self.file, Some(error.line).filter(|line| *line > 0), error.message)
        }
    }
}

fn move_to_line(line: u32, keys: &mut Lines, problems: &mut [KeyError]) {
    keys.iter_mut().for_each(|(_, own)| *own = line);
    for problem in problems {
        let own = std::mem::replace(&mut problem.line, line);
        if own > 0 {
            problem.message += &format!(" (line {own} of the generator's output)");
        }
    }
}
