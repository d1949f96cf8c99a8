//! Files to events.

pub mod calendar;
pub mod chain_keys;
mod declarations;
mod document;
pub mod env_file;
mod event_builder;
mod event_reader;
mod file_summary;
mod files;
mod for_each;
mod generated;
mod generator;
pub mod import;
mod keys;
pub mod laravel;
pub mod limits;
mod links;
pub mod lint;
pub mod node;
mod overrides;
pub mod releases;
pub mod salvage;
pub mod schema;
pub mod shell;
pub mod source;
mod syntax;
mod timing_keys;
mod values;
mod webhook;
pub mod yaml;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use crate::config::import::crontab::{self, Dialect};
use crate::config::node::Node;
use crate::model::diagnostic::{Diagnostic, Severity};
use crate::model::event::Schedule;
use crate::model::key::{Key, TopKey};
use crate::model::known_schedule::Content;
use crate::model::name::Name;
use document::Document;
use file_summary::FileSummary;
pub use files::Files;
use source::{Format, Source};

/// Reads every file that `sources` name, and runs nothing. It cannot fail: what is wrong is listed beside what
/// is valid.
pub fn read(sources: &[Source]) -> Files {
    let (mut files, mut seen) = (Files::default(), HashSet::new());
    files.schedule.is_converted = sources.iter().all(|source| source.format != Format::Yaml);
    for source in sources {
        let (paths, others) = source.files_and_others().unwrap_or_else(|error| {
            files.schedule.errors.push(error);
            Default::default()
        });
        if let Format::Crontab(_) = source.format {
            files
                .schedule
                .warnings
                .extend(others.iter().filter_map(|file| crontab::warning_on_skipped(file)));
        }
        let lasting = source.lasting_path();
        let mut found = Vec::new();
        if paths.is_empty() {
            found.push((
                source.path.clone(),
                FileSummary::nothing(&source.path.join("any"), Content::EmptyFolder),
            ));
        }
        for file in paths.into_iter().filter(|file| seen.insert(file.clone())) {
            let held = add_file(&mut files, &file, source.format);
            found.push((file, held));
        }
        if let Some(lasting) = lasting {
            let found = found.into_iter().map(|(file, found)| found.at(&file, source, &lasting));
            files.schedule.files.extend(found);
            files.schedule.sources.push(lasting);
        }
    }
    files
}

/// The schedule in a tree that no file holds, and that has no generator. Messages call it `label`.
pub fn from_tree(root: &Node, label: &Path, base: &Path) -> Schedule {
    Files::of(document::read(root, &label.into(), base.into(), limits::MAX_EVENTS)).without_generated()
}

/// The schedule that a file of this text would give.
#[cfg(any(test, fuzzing))]
pub fn from_text(text: &str, format: Format) -> Schedule {
    files_from_text(text, format).without_generated()
}

#[cfg(any(test, fuzzing))]
pub fn files_from_text(text: &str, format: Format) -> Files {
    let place = (Path::new("text"), Path::new("/").into());
    Files::of(read_file(text.as_bytes(), place, format, limits::MAX_EVENTS, &mut Vec::new()))
}

fn add_file(files: &mut Files, file: &Path, format: Format) -> FileSummary {
    let bytes = if format.is_text() { source::contents(file) } else { Ok(Vec::new()) };
    let (earlier_errors, events_left) = (files.schedule.errors.len(), files.events_left());
    let read = bytes.as_ref().map_err(Diagnostic::clone).and_then(|bytes| {
        let document = match format {
            Format::Laravel => document::read(&laravel_tree(file), &file.into(), file.into(), events_left)?,
            Format::Program(program) => {
                document::read(&program.tree, &file.into(), program.base.as_path().into(), events_left)?
            }
            _ => {
                let place = (file, source::base(file)?.into());
                read_file(bytes, place, format, events_left, &mut files.schedule.warnings)?
            }
        };
        Ok((FileSummary::in_document(&document, bytes, format), document))
    });
    let found = match read {
        Ok((found, document)) => {
            files.add(document);
            found
        }
        Err(error) => {
            files.schedule.errors.push(error);
            FileSummary::nothing(file, Content::Unreadable)
        }
    };
    let has_errors = files.schedule.errors.len() > earlier_errors;
    if let Some(bytes) = bytes.ok().filter(|_| has_errors && source::is_pipe(file)) {
        files.schedule.salvaged.extend(salvage::jobs_in_text(&String::from_utf8_lossy(&bytes), file));
    }
    found
}

/// The file that `--laravel` stands for.
fn laravel_tree(folder: &Path) -> Node<'static> {
    let app = Node::of_text(Name::of_linked_folder(folder).as_str());
    Node::of_map([(TopKey::App.name(), app), (TopKey::Laravel.name(), Node::of_text("."))])
}

fn read_file(
    bytes: &[u8],
    (file, base): (&Path, Arc<Path>),
    format: Format,
    events_left: usize,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Document, Diagnostic> {
    let label: Arc<Path> = source::label(file).into();
    if let Format::Crontab(form) = format {
        let mut imported = crontab::read(bytes, form, &label);
        if let (Dialect::Supercronic, Ok(folder)) = (form.dialect(), std::env::current_dir()) {
            // Its jobs run in the folder that it was started in.
            imported.events.iter_mut().for_each(|event| event.set(Key::Cwd, folder.to_string_lossy()));
        }
        // Each crontab is an app of its own, since two may well give a job the same name.
        let app = Name::of_folder(&base.join(file.file_name().unwrap_or_default()));
        let mut document = document::read(&imported.tree(app.as_str()), &label, base, events_left)?;
        let (errors, others): (Vec<_>, Vec<_>) =
            imported.diagnostics.into_iter().partition(|diagnostic| diagnostic.severity == Severity::Error);
        document.events.errors.extend(errors);
        warnings.extend(others);
        return Ok(document);
    }
    document::read(&parse(source::as_text(bytes, file)?, &label, events_left)?, &label, base, events_left)
}

/// YAML or JSON within the limits of a file.
fn parse<'a>(text: &'a str, label: &Path, events_left: usize) -> Result<Node<'a>, Diagnostic> {
    limits::check_limits(text, events_left).map_err(|message| Diagnostic::error(label, None, message))?;
    yaml::parse(text).map_err(|error| syntax::explain(label, text, &error))
}
