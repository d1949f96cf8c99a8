//! Files to events.

mod document;
mod event_builder;
mod event_reader;
mod for_each;
mod found;
pub mod import;
mod keys;
mod limits;
mod links;
pub mod lint;
pub mod node;
pub mod salvage;
pub mod schema;
mod shell;
pub mod source;
mod syntax;
mod values;
mod webhook;
mod yaml;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use crate::config::import::crontab;
use crate::config::node::Node;
use crate::model::diagnostic::{Diagnostic, Severity};
use crate::model::event::Schedule;
use crate::model::known_schedule::Content;
use crate::model::name::Name;
use document::Document;
use found::Found;
use source::{Format, Source};

/// Reads every file that `sources` name. It cannot fail: what is wrong is listed beside what is valid.
pub fn load(sources: &[Source]) -> Schedule {
    let mut schedule = Schedule::default();
    let mut events_left = limits::MAX_EVENTS;
    let mut seen = HashSet::new();
    for source in sources {
        let files = source.files().unwrap_or_else(|error| {
            schedule.errors.push(error);
            Vec::new()
        });
        let lasting = source.lasting_path();
        let mut found = Vec::new();
        if files.is_empty() {
            found.push((source.path.clone(), Found::nothing(&source.path.join("any"), Content::EmptyFolder)));
        }
        for file in files.into_iter().filter(|file| seen.insert(file.clone())) {
            let held = add_file(&mut schedule, &file, source.format, &mut events_left);
            found.push((file, held));
        }
        if let Some(lasting) = lasting {
            schedule.files.extend(found.into_iter().map(|(file, found)| found.at(&file, source, &lasting)));
            schedule.sources.push(lasting);
        }
    }
    link(schedule)
}

/// The schedule in a tree that no file holds. Messages call it `label`.
pub fn from_tree(root: &Node, label: &Path, base: &Path) -> Schedule {
    let mut schedule = Schedule::default();
    match document::read(root, &label.into(), base.into(), limits::MAX_EVENTS) {
        Ok(document) => add(&mut schedule, document),
        Err(error) => schedule.errors.push(error),
    }
    link(schedule)
}

fn add(schedule: &mut Schedule, mut document: Document) {
    schedule.apps.extend(document.app);
    schedule.events.append(&mut document.events.valid);
    schedule.errors.append(&mut document.events.errors);
}

fn link(mut schedule: Schedule) -> Schedule {
    schedule.apps.sort();
    schedule.apps.dedup();
    links::resolve(&mut schedule);
    schedule
}

fn add_file(schedule: &mut Schedule, file: &Path, format: Format, events_left: &mut usize) -> Found {
    let (text, earlier_errors) = (source::read(file), schedule.errors.len());
    let read = text.as_ref().map_err(Diagnostic::clone).and_then(|text| {
        let place = (file, source::base(file)?.into());
        let document = read_text(text, place, format, *events_left, &mut schedule.warnings)?;
        Ok((Found::in_document(&document, text, format), document))
    });
    let found = match read {
        Ok((found, document)) => {
            *events_left -= document.events.declared;
            add(schedule, document);
            found
        }
        Err(error) => {
            schedule.errors.push(error);
            Found::nothing(file, Content::Unreadable)
        }
    };
    if let Some(text) = text.ok().filter(|_| schedule.errors.len() > earlier_errors && source::is_pipe(file))
    {
        schedule.salvaged.extend(salvage::jobs_in_text(&text, file));
    }
    found
}

/// The schedule that a file of this text would give.
#[cfg(any(test, fuzzing))]
pub fn from_text(text: &str, format: Format) -> Schedule {
    let (mut schedule, place) = (Schedule::default(), (Path::new("text"), Path::new("/").into()));
    match read_text(text, place, format, limits::MAX_EVENTS, &mut schedule.warnings) {
        Ok(document) => add(&mut schedule, document),
        Err(error) => schedule.errors.push(error),
    }
    link(schedule)
}

fn read_text(
    text: &str,
    (file, base): (&Path, Arc<Path>),
    format: Format,
    events_left: usize,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Document, Diagnostic> {
    let label: Arc<Path> = source::label(file).into();
    if let Format::Crontab(form) = format {
        let imported = crontab::read(text, form, &label);
        // Each crontab is an app of its own, since two may well give a job the same name.
        let app = Name::of_folder(&base.join(file.file_name().unwrap_or_default()));
        let mut document = document::read(&imported.tree(app.as_str()), &label, base, events_left)?;
        let (errors, others): (Vec<_>, Vec<_>) =
            imported.diagnostics.into_iter().partition(|diagnostic| diagnostic.severity == Severity::Error);
        document.events.errors.extend(errors);
        warnings.extend(others);
        return Ok(document);
    }
    limits::check_limits(text, events_left).map_err(|message| Diagnostic::error(&label, None, message))?;
    let root = yaml::parse(text).map_err(|error| syntax::explain(&label, text, &error))?;
    document::read(&root, &label, base, events_left)
}
