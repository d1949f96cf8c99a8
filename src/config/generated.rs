//! A generator's answer to events. Whatever goes wrong, the events of its last good answer stay.

use std::collections::HashSet;
use std::hash::{Hash, Hasher};

use super::event_reader::{EventReader, Events};
use super::generator::DeclaredGenerator;
use super::node::{KeyError, Node, Value};
use super::{laravel, parse};
use crate::model::generator::{Answer, Answers, Generated, GeneratorKind, Generators};
use crate::model::key::TopKey;

/// Reads one generator of a file.
pub struct AnswerReader<'a> {
    pub declared: &'a DeclaredGenerator,
    pub reader: &'a EventReader,
    pub events_left: usize,
}

impl AnswerReader<'_> {
    pub fn events(&self, answers: Answers, generators: &dyn Generators, generated: &mut Generated) -> Events {
        let (generator, Answers { new, kept }) = (&self.declared.generator, answers);
        let events = match &new {
            None => self.read_kept(kept.as_deref(), generated),
            Some(reply) => {
                let mut events = match reply {
                    Ok(answer) => self.read(&answer.text, generated),
                    Err(cause) => self.failure(cause),
                };
                match reply {
                    Ok(answer) if events.errors.is_empty() => generators.keep(generator, answer),
                    Ok(answer) if invalid_names(&events).is_some() => {
                        let earlier = kept.as_ref().map(|kept| kept.earlier.as_ref().unwrap_or(&kept.text));
                        generators.keep(
                            generator,
                            &Answer { earlier: earlier.cloned(), ..Answer::clone(answer) }.into(),
                        );
                    }
                    _ => generators.note_failure(generator, reply),
                }
                if kept.is_some() && invalid_names(&events).is_none() {
                    generated.errors_with_fallback.extend(events.errors.iter().cloned());
                }
                if !events.errors.is_empty() {
                    fill_from(&mut events, self.read_kept(kept.as_deref(), generated), self.events_left);
                }
                events
            }
        };
        let mut hasher = fnv::FnvHasher::with_key(generated.hash);
        new.and_then(Result::ok).or(kept).iter().for_each(|answer| answer.text.hash(&mut hasher));
        events.errors.iter().for_each(|error| error.message.hash(&mut hasher));
        generated.hash = hasher.finish();
        generated.errors += events.errors.len();
        generated.generators.push(generator.clone());
        events
    }

    fn read_kept(&self, kept: Option<&Answer>, generated: &mut Generated) -> Events {
        let Some(kept) = kept else { return Events::default() };
        let mut events = self.read(&kept.text, generated);
        if let Some(earlier) = &kept.earlier {
            fill_from(&mut events, self.read(earlier, &mut Generated::default()), self.events_left);
        }
        events
    }

    fn read(&self, text: &str, generated: &mut Generated) -> Events {
        let read = |nodes: &[Node]| self.reader.read(nodes, Some(self.declared.line), self.events_left);
        let events = match &self.declared.generator.kind {
            GeneratorKind::Command { .. } => parse(text, "its output".as_ref(), self.events_left)
                .map_err(|error| {
                    let line = error.line.map(|line| format!(" (line {line} of its output)"));
                    format!("{}{}", error.message, line.unwrap_or_default())
                })
                .and_then(|root| read(list_in(&root)?)),
            GeneratorKind::Laravel(app) => laravel::events(app, text).and_then(|listed| {
                generated.notes.extend(listed.note.filter(|note| !generated.notes.contains(note)));
                generated.is_for_present_minute |= listed.reads_system_clock;
                let mut events = read(&listed.nodes)?;
                let errors = listed
                    .errors
                    .into_iter()
                    .map(|(name, message)| self.reader.locate(self.key_error(&message), Some(name.as_str())));
                events.errors.extend(errors);
                Ok(events)
            }),
        };
        events.unwrap_or_else(|cause| self.failure(&cause))
    }

    fn key_error(&self, message: &str) -> KeyError {
        KeyError::new(self.declared.line, self.declared.key.name(), message)
    }

    fn failure(&self, cause: &str) -> Events {
        Events { errors: vec![self.reader.locate(self.key_error(cause), None)], ..Events::default() }
    }
}

/// The list itself, or that under a lone `events`.
fn list_in<'n, 'a>(root: &'n Node<'a>) -> Result<&'n [Node<'a>], String> {
    let list = match &root.value {
        Value::Map(pairs) if matches!(&pairs[..], [(key, _)] if key.text() == Ok(TopKey::Events.name())) => {
            &pairs[0].1
        }
        _ => root,
    };
    match &list.value {
        // A template that has lost its data leaves bare dashes.
        Value::List(items) if items.is_empty() || !items.iter().all(Node::is_null) => Ok(items),
        Value::List(_) | Value::Null(_) => {
            Err("it printed no event; if that is meant, have it print `[]`".to_owned())
        }
        _ => Err("it must print a list of events, as YAML or JSON".to_owned()),
    }
}

/// `None` if the answer as a whole is in doubt: an error names no event, or no event is valid.
fn invalid_names(events: &Events) -> Option<HashSet<&str>> {
    let names: Option<HashSet<&str>> = events.errors.iter().map(|error| error.event.as_deref()).collect();
    names.filter(|names| names.is_empty() || !events.valid.is_empty())
}

/// Adds the earlier version of each event that an error names, or of all that are missing if it is in doubt.
fn fill_from(events: &mut Events, mut earlier: Events, events_left: usize) {
    let named = invalid_names(events);
    let present: HashSet<_> = events.valid.iter().map(|event| event.id()).collect();
    earlier.valid.retain(|event| {
        let mut names = event.family.iter().chain([&event.id().name]);
        !present.contains(event.id())
            && named.as_ref().is_none_or(|named| names.any(|name| named.contains(name.as_str())))
    });
    earlier.valid.truncate(events_left - events.declared);
    events.declared += earlier.valid.len();
    events.valid.append(&mut earlier.valid);
}
