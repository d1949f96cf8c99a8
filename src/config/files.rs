//! A schedule's files as they have been read, before any generator is asked.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::document::Document;
use super::event_reader::EventReader;
use super::generated::AnswerReader;
use super::generator::DeclaredGenerator;
use super::{limits, links};
use crate::model::diagnostic::Diagnostic;
use crate::model::event::{Event, Schedule};
use crate::model::generator::{Answers, Generator, GeneratorInputs, Generators, Unasked};
use crate::model::key::TopKey;
use crate::model::name::EventId;
use crate::notify::side_by_side;
use crate::text::{quoted, suggest};

#[derive(Clone, Default)]
pub struct Files {
    /// With the files' own events, not yet linked.
    pub(super) schedule: Schedule,
    declared: usize,
    unfinished: Vec<Unfinished>,
    /// The families that lack a copy because of a mistake.
    incomplete: HashSet<EventId>,
}

/// A file that has generators or overrides.
#[derive(Clone)]
struct Unfinished {
    reader: EventReader,
    generators: Vec<DeclaredGenerator>,
    inputs: GeneratorInputs,
    /// Where its own events end among the schedule's.
    position: usize,
}

impl Files {
    pub(super) fn of(document: Result<Document, Diagnostic>) -> Self {
        let mut files = Self::default();
        match document {
            Ok(document) => files.add(document),
            Err(error) => files.schedule.errors.push(error),
        }
        files
    }

    pub(super) fn events_left(&self) -> usize {
        limits::MAX_EVENTS.saturating_sub(self.declared)
    }

    pub(super) fn add(
        &mut self,
        Document { app, mut events, generators, generator_inputs: inputs, reader, declarations, .. }: Document,
    ) {
        self.schedule.declarations.append(declarations);
        self.declared += events.declared;
        self.incomplete.extend(events.incomplete);
        self.schedule.apps.extend(app);
        self.schedule.events.append(&mut events.valid);
        self.schedule.errors.append(&mut events.errors);
        if !generators.is_empty() || reader.overrides.unused().next().is_some() {
            self.unfinished.push(Unfinished {
                reader,
                generators,
                inputs,
                position: self.schedule.events.len(),
            });
        }
    }

    pub fn calendar_files(&self) -> &[PathBuf] {
        &self.schedule.declarations.calendar_files
    }

    pub fn has_generators(&self) -> bool {
        self.generators().next().is_some()
    }

    pub fn generators(&self) -> impl Iterator<Item = &Generator> {
        self.unfinished.iter().flat_map(|file| &file.generators).map(|declared| &declared.generator)
    }

    pub fn with_generated(mut self, generators: &dyn Generators) -> Schedule {
        let mut unfinished = std::mem::take(&mut self.unfinished);
        tell_apart(&mut unfinished);
        let mut answers = ask_all(&unfinished, generators).into_iter();
        let mut inserted = 0;
        for Unfinished { reader, generators: declared, position, .. } in &unfinished {
            let mut added = Vec::new();
            for (declared, answers) in declared.iter().zip(&mut answers) {
                let answer_reader = AnswerReader { declared, reader, events_left: self.events_left() };
                let mut events = answer_reader.events(answers, generators, &mut self.schedule.generated);
                self.declared += events.declared;
                self.schedule.errors.append(&mut events.errors);
                self.incomplete.extend(events.incomplete);
                added.append(&mut events.valid);
            }
            // With an error, the event that an override means may just be missing.
            if !self
                .schedule
                .errors
                .iter()
                .any(|error| error.event.is_none() && Path::new(&error.file) == &*reader.file)
            {
                self.schedule.warnings.extend(unused_overrides(reader, &added));
            }
            let place = position + inserted;
            inserted += added.len();
            self.schedule.events.splice(place..place, added);
        }
        self.without_generated()
    }

    pub fn without_generated(self) -> Schedule {
        let mut schedule = self.schedule;
        for Unfinished { generators, inputs, .. } in self.unfinished {
            let job = generators.first().map(|declared| declared.generator.job.clone());
            schedule.generated.unasked.extend(job.map(|job| Unasked { job, inputs }));
        }
        schedule.apps.sort();
        schedule.apps.dedup();
        links::resolve(&mut schedule, &self.incomplete);
        schedule
    }
}

/// Two generators of one app must not share their kept answers.
fn tell_apart(files: &mut [Unfinished]) {
    let mut seen = HashMap::new();
    for DeclaredGenerator { generator, .. } in files.iter_mut().flat_map(|file| &mut file.generators) {
        let count = seen.entry((generator.job.id.app.clone(), generator.key.clone())).or_insert(0);
        *count += 1;
        generator.key += &format!(" {count}");
    }
}

/// Side by side, so that several that hang cost no more time than one.
fn ask_all(files: &[Unfinished], generators: &dyn Generators) -> Vec<Answers> {
    let all: Vec<_> =
        files.iter().flat_map(|file| &file.generators).map(|declared| &declared.generator).collect();
    let at_once =
        if all.len() > 1 { side_by_side(&all, |generator| generators.ask(generator)) } else { Vec::new() };
    let mut at_once = at_once.into_iter();
    all.iter()
        .map(|generator| at_once.next().and_then(Result::ok).unwrap_or_else(|| generators.ask(generator)))
        .collect()
}

fn unused_overrides(reader: &EventReader, generated: &[Event]) -> Vec<Diagnostic> {
    let names = || generated.iter().take(1000).map(|event| event.id().name.as_str());
    let warning = |(index, (written, line)): (usize, (&str, u32))| {
        let hint = if index < 100 { suggest(written, names()) } else { String::new() };
        let message = format!("{} matches no generated event{hint}", quoted(written));
        Diagnostic {
            key: Some(TopKey::Overrides.name().to_owned()),
            ..Diagnostic::warning(&reader.file, Some(line), message)
        }
    };
    reader.overrides.unused().enumerate().map(warning).collect()
}
