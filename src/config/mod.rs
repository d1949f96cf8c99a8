//! Files to events.

mod document;
mod event_builder;
pub mod import;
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
use crate::model::known_schedule::{Content, ScheduleFile};
use crate::model::name::Name;
use document::Document;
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
        let note = |schedule: &mut Schedule, file: &Path, base: Option<&Path>, app, content| {
            let Some(source_path) = &lasting else { return };
            let in_folder = file.strip_prefix(&source.path).ok().filter(|name| !name.as_os_str().is_empty());
            schedule.files.push(ScheduleFile {
                label: file.to_string_lossy().into_owned(),
                path: in_folder
                    .map_or_else(|| source_path.clone(), |name| format!("{source_path}/{}", name.display())),
                base: base.map(|base| base.to_string_lossy().into_owned()),
                app,
                content,
            });
        };
        if files.is_empty() {
            let base = source::base(&source.path.join("any")).ok();
            note(&mut schedule, &source.path, base.as_deref(), None, Content::EmptyFolder);
        }
        for file in files.into_iter().filter(|file| seen.insert(file.clone())) {
            match read_file(&file, source.format, events_left, &mut schedule.warnings) {
                Ok((document, content)) => {
                    events_left -= document.declared;
                    note(&mut schedule, &file, Some(&document.base), document.app.clone(), content);
                    add(&mut schedule, document);
                }
                Err(error) => {
                    note(
                        &mut schedule,
                        &file,
                        source::base(&file).ok().as_deref(),
                        None,
                        Content::Unreadable,
                    );
                    schedule.errors.push(error);
                }
            }
        }
        schedule.sources.extend(lasting);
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
    schedule.events.append(&mut document.events);
    schedule.errors.append(&mut document.errors);
}

fn link(mut schedule: Schedule) -> Schedule {
    schedule.apps.sort();
    schedule.apps.dedup();
    links::resolve(&mut schedule);
    schedule
}

fn read_file(
    file: &Path,
    format: Format,
    events_left: usize,
    warnings: &mut Vec<Diagnostic>,
) -> Result<(Document, Content), Diagnostic> {
    let text = source::read(file)?;
    let document = read_text(&text, (file, source::base(file)?.into()), format, events_left, warnings)?;
    let content = match document.events.is_empty() && document.errors.is_empty() {
        true if looks_cut_off(&text, format) => Content::Blank,
        true => Content::NoEvents,
        false => Content::Events,
    };
    Ok((document, content))
}

/// For a file with no events. `events: []`, and a last line that is a comment, show that someone meant it.
fn looks_cut_off(text: &str, format: Format) -> bool {
    let text = text.trim_end_matches(|letter: char| letter.is_whitespace() || letter == '-');
    let last_line = text.rsplit(['\n', '\r']).next().unwrap_or_default().trim_start();
    let stops_early = last_line.ends_with("events:") || !text.contains("events");
    text.is_empty() || (format == Format::Yaml && !last_line.starts_with('#') && stops_early)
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
        document.errors.extend(errors);
        warnings.extend(others);
        return Ok(document);
    }
    limits::check_limits(text, events_left).map_err(|message| Diagnostic::error(&label, None, message))?;
    let root = yaml::parse(text).map_err(|error| syntax::explain(&label, text, &error))?;
    document::read(&root, &label, base, events_left)
}
