//! Files to events.

mod document;
mod limits;
mod links;
pub mod node;
mod settings;
pub mod source;
mod syntax;
mod values;
mod yaml;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::diagnostic::Diagnostic;
use crate::event::Schedule;
use document::Document;

/// Reads every file that `paths` name. It cannot fail: what is wrong is listed beside what is valid.
pub fn load(paths: &[PathBuf]) -> Schedule {
    let mut schedule = Schedule::default();
    let mut events_left = limits::MAX_EVENTS;
    let mut seen = HashSet::new();
    for path in paths {
        let files = source::files(path).map_err(|error| schedule.errors.push(error)).unwrap_or_default();
        for file in files.into_iter().filter(|file| seen.insert(file.clone())) {
            match read_file(&file, events_left) {
                Ok(document) => {
                    events_left -= document.declared;
                    add(&mut schedule, document);
                }
                Err(error) => schedule.errors.push(error),
            }
        }
    }
    finish(schedule)
}

/// The schedule in a tree that no file holds. Messages call it `label`.
pub fn from_tree(root: &node::Node, label: &Path, base: &Path) -> Schedule {
    let mut schedule = Schedule::default();
    match document::read(root, &label.into(), base.into(), limits::MAX_EVENTS) {
        Ok(document) => add(&mut schedule, document),
        Err(error) => schedule.errors.push(error),
    }
    finish(schedule)
}

fn add(schedule: &mut Schedule, mut document: Document) {
    schedule.apps.extend(document.app);
    schedule.events.append(&mut document.events);
    schedule.errors.append(&mut document.errors);
}

fn finish(mut schedule: Schedule) -> Schedule {
    schedule.apps.sort();
    schedule.apps.dedup();
    links::resolve(&mut schedule);
    schedule
}

fn read_file(file: &Path, events_left: usize) -> Result<Document, Diagnostic> {
    let label: Arc<Path> = source::label(file).into();
    let text = source::read(file)?;
    limits::screen(&text, events_left).map_err(|message| Diagnostic::error(&label, None, message))?;
    let root = yaml::parse(&text).map_err(|error| syntax::explain(&label, &text, &error))?;
    document::read(&root, &label, source::base(file)?.into(), events_left)
}
