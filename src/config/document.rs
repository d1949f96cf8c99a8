//! One file's tree to its events. A mistake costs only the events that it touches.

use std::path::Path;
use std::sync::Arc;

use super::event_builder::EventBuilder;
use super::limits;
use crate::config::node::{KeyError, MapEntry, Node, Value};
use crate::model::diagnostic::Diagnostic;
use crate::model::event::{Event, Origin};
use crate::model::job::Job;
use crate::model::key::{Key, TopKey};
use crate::model::name::{Name, stable_hash};
use crate::model::retention::{OutputLimit, Retention};
use crate::model::size::Size;
use crate::text::{nearest, suggest};

pub struct Document {
    /// `None` if the file's `app` is unreadable.
    pub app: Option<Name>,
    pub events: Vec<Event>,
    pub errors: Vec<Diagnostic>,
    /// Valid or not.
    pub declared: usize,
    pub base: Arc<Path>,
    /// It says `events: []`.
    pub has_empty_list: bool,
}

/// The top-level keys.
#[derive(Default)]
struct Head<'n, 'a> {
    app: Option<Name>,
    retention: Retention,
    keep_output: Option<Size>,
    /// It may be a mistyped wish to keep more.
    has_unknown_key: bool,
    defaults: Option<&'n Node<'a>>,
    events: &'n [Node<'a>],
    has_empty_list: bool,
    /// A mistake leaves unclear what the events mean or whose they are.
    is_ambiguous: bool,
}

pub fn read(
    root: &Node,
    file: &Arc<Path>,
    base: Arc<Path>,
    events_left: usize,
) -> Result<Document, Diagnostic> {
    let mut problems = Vec::new();
    let head = read_head(root, &mut problems);
    if head.events.len() > events_left {
        return Err(Diagnostic::error(file, None, limits::too_many_events()));
    }
    let mut defaults = EventBuilder::new(head.app.clone(), base.clone());
    let app = defaults.app().clone();
    defaults.set_retention(head.retention_for(&app, file));
    let before_defaults = problems.len();
    if let Some(node) = head.defaults {
        let keys = apply(&mut defaults, node, &mut problems);
        if let Some((_, line)) = keys.iter().find(|(key, _)| *key == Key::Name) {
            problems.push(problem(*line, "name", "`defaults` cannot give a name"));
        }
    }
    // An event is unharmed by a bad default that it overrides.
    let overridable =
        |error: &KeyError| Key::parse(error.key.as_deref()?).filter(|key| !matches!(key, Key::Env));
    let mut bad_defaults: Vec<Option<Key>> = problems[before_defaults..].iter().map(overridable).collect();
    bad_defaults.dedup();

    let locate = |error: KeyError, event: Option<&str>| Diagnostic {
        event: event.map(|name| name.chars().take(Name::MAX_LENGTH).collect()),
        key: error.key.map(|key| key.chars().take(Name::MAX_LENGTH).collect()),
        ..Diagnostic::error(file, Some(error.line).filter(|line| *line > 0), error.message)
    };
    let mut errors: Vec<Diagnostic> = problems.drain(..).map(|error| locate(error, None)).collect();
    let mut events = Vec::with_capacity(head.events.len());
    for node in head.events.iter().filter(|node| !node.is_null()) {
        let mut builder = defaults.clone();
        let keys = apply(&mut builder, node, &mut problems);
        let overrides = |bad: Key| keys.iter().any(|(key, _)| *key == bad || key.alternative() == Some(bad));
        let unaffected = !head.is_ambiguous && bad_defaults.iter().all(|bad| bad.is_some_and(overrides));
        if problems.is_empty() && unaffected {
            let line = keys.iter().rfind(|(key, _)| *key == Key::Name).map_or(node.line, |(_, line)| *line);
            let origin =
                Origin { file: file.clone(), line: Some(line).filter(|line| *line > 0), keys: keys.clone() };
            match builder.build(origin) {
                Ok(event) => events.push(event),
                Err(lacks) => problems.extend(lacks.iter().map(|(key, message)| {
                    let written = keys.iter().rfind(|(written, _)| written == key);
                    problem(written.map_or(line, |(_, line)| *line), key.name(), message)
                })),
            }
        }
        if !problems.is_empty() {
            problems.sort_by_key(|error| error.line);
            let entries = node.entries(&mut Vec::new());
            let name =
                entries.iter().find(|entry| entry.key == "name").and_then(|entry| entry.value.text().ok());
            errors
                .extend(problems.drain(..).map(|error| locate(error, name.filter(|name| !name.is_empty()))));
        }
    }
    let app = Some(app).filter(|_| head.app.is_some() || !head.is_ambiguous);
    Ok(Document {
        app,
        events,
        errors,
        declared: head.events.len(),
        base,
        has_empty_list: head.has_empty_list,
    })
}

/// `defaults` and each event, as far as their keys can be read. Beside each is whether a mistake leaves
/// its `user` in doubt.
pub(super) fn read_despite_errors(root: &Node, base: Arc<Path>) -> Vec<(Job, bool)> {
    let concerns_user = |problems: &[KeyError]| {
        let meant = |error: &KeyError| nearest(error.key.as_deref()?, Key::names().chain(TopKey::names()));
        problems.iter().any(|error| matches!(meant(error), Some("user" | "defaults")))
    };
    let mut problems = Vec::new();
    let head = read_head(root, &mut problems);
    let mut defaults = EventBuilder::new(head.app, base);
    if let Some(node) = head.defaults {
        apply(&mut defaults, node, &mut problems);
    }
    let is_doubtful = concerns_user(&problems);
    let event = |node| {
        let (mut builder, mut problems) = (defaults.clone(), Vec::new());
        apply(&mut builder, node, &mut problems);
        (builder.into_unfinished_job(), is_doubtful || concerns_user(&problems))
    };
    let mut jobs: Vec<_> = head.events.iter().filter(|node| !node.is_null()).map(event).collect();
    if jobs.is_empty() {
        jobs.push((defaults.into_unfinished_job(), is_doubtful));
    }
    jobs
}

fn problem(line: u32, key: &str, message: impl Into<String>) -> KeyError {
    KeyError { line, key: Some(key.to_owned()), message: message.into() }
}

fn read_head<'n, 'a>(root: &'n Node<'a>, problems: &mut Vec<KeyError>) -> Head<'n, 'a> {
    let mut head = Head::default();
    if !matches!(root.value, Value::Map(_) | Value::Null(_)) {
        let message = "a schedule lists its events under a line `events:`".to_owned();
        problems.push(KeyError { line: root.line, key: None, message });
        return head;
    }
    let entries = root.entries(problems);
    head.is_ambiguous = !problems.is_empty();
    // Merged keys come last and must lose.
    for MapEntry { key: written, line, value, .. } in entries.into_iter().rev() {
        let Some(key) = TopKey::parse(written) else {
            if !written.starts_with("x-") {
                head.has_unknown_key = true;
                let misplaced = Key::parse(written).is_some();
                let meant = nearest(written, TopKey::names());
                head.is_ambiguous |= misplaced || matches!(meant, Some("app" | "defaults"));
                let hint = match meant {
                    _ if misplaced => {
                        "; it belongs to an event under `events`, or under `defaults`".to_owned()
                    }
                    Some(meant) => format!("; did you mean `{meant}`?"),
                    None => {
                        "; the top level takes app, defaults, events, keep_days, keep_runs, keep_output and x-…".to_owned()
                    }
                };
                problems.push(problem(line, written, format!("unknown key{hint}")));
            }
            continue;
        };
        if let Err(message) = head.set(key, value) {
            head.is_ambiguous |= key == TopKey::App;
            problems.push(problem(line, written, message));
        }
    }
    problems.sort_by_key(|error| error.line);
    head
}

impl<'n, 'a> Head<'n, 'a> {
    fn retention_for(&self, app: &Name, file: &Path) -> Retention {
        // Not by its path, which changes with each release folder.
        let group = stable_hash(format!("{app}/{}", file.file_name().unwrap_or_default().display())) as u32;
        let output = self.keep_output.map(|bytes| OutputLimit { bytes, group });
        if self.has_unknown_key { Retention::FOREVER } else { Retention { output, ..self.retention } }
    }

    fn set(&mut self, key: TopKey, node: &'n Node<'a>) -> Result<(), String> {
        let keep = |limit: &mut u32| {
            let wanted = node.optional(Node::count);
            // Nothing is pruned on the strength of a mistake.
            *limit = wanted.clone().map_or(u32::MAX, |wanted| wanted.unwrap_or(*limit));
            wanted.map(drop)
        };
        match key {
            TopKey::App => self.app = node.optional(|node| Name::parse(node.text()?))?,
            TopKey::Defaults => self.defaults = Some(node),
            TopKey::Events => {
                (self.events, self.has_empty_list) =
                    (node.items(), node.items().is_empty() && !node.is_null())
            }
            TopKey::KeepDays => keep(&mut self.retention.days)?,
            TopKey::KeepRuns => keep(&mut self.retention.runs)?,
            TopKey::KeepOutput => self.keep_output = node.optional(|node| Size::parse(node.text()?))?,
        }
        Ok(())
    }
}

/// Applies a map's keys, merged ones first, and returns the line of each.
fn apply(builder: &mut EventBuilder, node: &Node, problems: &mut Vec<KeyError>) -> Box<[(Key, u32)]> {
    let mut chosen: Vec<(Key, MapEntry)> = Vec::new();
    for entry in node.entries(problems) {
        let Some(key) = Key::parse(entry.key) else {
            problems.push(problem(entry.line, entry.key, format!("unknown key{}", hint_for(entry.key))));
            continue;
        };
        let earlier = chosen.iter().position(|(other, _)| *other == key || other.alternative() == Some(key));
        match earlier.map(|index| (index, &chosen[index])) {
            Some((_, (_, earlier))) if earlier.layer != entry.layer && key != Key::Env => {}
            Some((_, (other, earlier))) if earlier.layer == entry.layer && *other == key => {
                problems.push(problem(
                    entry.line,
                    entry.key,
                    format!("duplicate key; `{}` is the same", earlier.key),
                ));
            }
            Some((_, (other, _))) if *other != key && entry.value.is_null() => {}
            Some((index, (other, earlier))) if *other != key && earlier.value.is_null() => {
                chosen[index] = (key, entry)
            }
            Some((_, (other, _))) if *other != key => {
                let message = format!("give either `{}` or `{}`, not both", other.name(), key.name());
                problems.push(problem(entry.line, entry.key, message));
            }
            _ => chosen.push((key, entry)),
        }
    }
    // Within a layer `without_overlapping` goes first, so that a null one does not undo `mutex`.
    chosen.sort_by_key(|(key, entry)| (std::cmp::Reverse(entry.layer), *key != Key::WithoutOverlapping));
    let mut unlocked_in = None;
    for (key, entry) in &chosen {
        let mut result = builder.set(*key, entry.value);
        match key {
            Key::WithoutOverlapping if entry.value.flag() == Ok(false) => unlocked_in = Some(entry.layer),
            Key::Mutex | Key::OnOverlap if unlocked_in == Some(entry.layer) && !entry.value.is_null() => {
                result =
                    Err("it takes a lock, but `without_overlapping` is false; remove one".to_owned().into());
            }
            _ => {}
        }
        problems.extend(
            result.err().map(|error| problem(error.line.unwrap_or(entry.line), entry.key, error.message)),
        );
    }
    chosen.iter().map(|(key, entry)| (*key, entry.line)).collect()
}

fn hint_for(written: &str) -> String {
    // What other schedulers call these keys; spelling alone would not find them.
    let meant = match written {
        "schedule" | "expression" => Key::Cron,
        "run" | "cmd" | "script" | "exec" => Key::Command,
        "tz" => Key::Timezone,
        "dir" | "workdir" | "working_directory" => Key::Cwd,
        "lock" => Key::WithoutOverlapping,
        _ => return suggest(written, Key::names()),
    };
    format!("; did you mean `{}`?", meant.name())
}
