//! One file's tree to its events and its generators. A mistake costs only the events that it touches.

use std::path::Path;
use std::sync::Arc;

use super::event_builder::EventBuilder;
use super::event_reader::{EventReader, Events};
use super::generator::{self, DeclaredGenerator};
use super::keys::apply;
use super::overrides::Overrides;
use super::{calendar, declarations, values};
use crate::config::node::{KeyError, MapEntry, Node, Value};
use crate::model::declared::Declarations;
use crate::model::diagnostic::Diagnostic;
use crate::model::generator::GeneratorInputs;
use crate::model::job::Job;
use crate::model::key::{Key, TopKey};
use crate::model::name::{Name, stable_hash};
use crate::model::retention::{OutputLimit, Retention};
use crate::model::size::Size;
use crate::text::{listed, nearest};

pub struct Document {
    /// `None` if the file's `app` is unreadable.
    pub app: Option<Name>,
    pub events: Events,
    pub base: Arc<Path>,
    /// It says `events: []`.
    pub has_empty_list: bool,
    /// Their events follow the file's own.
    pub generators: Vec<DeclaredGenerator>,
    pub generator_inputs: GeneratorInputs,
    pub reader: EventReader,
    pub declarations: Declarations,
}

/// The top-level keys.
#[derive(Default)]
struct Head<'n, 'a> {
    app: Option<Name>,
    retention: Retention,
    keep_output: Option<Size>,
    /// The unknown key may be a mistyped `keep_days`, so nothing is pruned.
    has_unknown_key: bool,
    defaults: Option<&'n Node<'a>>,
    overrides: Option<&'n Node<'a>>,
    calendars: Option<&'n Node<'a>>,
    pools: Option<&'n Node<'a>>,
    events: &'n [Node<'a>],
    has_empty_list: bool,
    generators: Vec<(TopKey, u32, &'n Node<'a>)>,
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
    let mut defaults = EventBuilder::new(head.app.clone(), base.clone());
    let app = defaults.app().clone();
    defaults.set_retention(head.retention_for(&app, file));
    let mut reader = EventReader::new(file, defaults, head.defaults, head.is_ambiguous, &mut problems);
    if let Some(node) = head.overrides {
        reader.overrides = Overrides::read(node, reader.defaults(), &mut problems);
    }
    let mut generators = Vec::new();
    for &(key, line, node) in &head.generators {
        match generator::read(key, node, file, reader.defaults()) {
            // The mistake may be in the `user` that it is to run as.
            Ok(_) if reader.has_bad_defaults() => {}
            Ok(generator) => generators.push(DeclaredGenerator { generator, key, line }),
            Err(error) => problems.push(KeyError::new(error.line.unwrap_or(line), key.name(), error.message)),
        }
    }
    let declarations = head.declarations((&app, file), &base, &mut problems);
    let mut events = reader
        .read(head.events, None, events_left)
        .map_err(|message| Diagnostic::error(file, None, message))?;
    events.errors.splice(..0, problems.into_iter().map(|error| reader.locate(error, None)));
    Ok(Document {
        app: Some(app).filter(|_| head.app.is_some() || !head.is_ambiguous),
        events,
        base,
        has_empty_list: head.has_empty_list,
        generators,
        generator_inputs: head.generator_inputs(),
        reader,
        declarations,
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
                        let names: Vec<String> = TopKey::names().chain(["x-…"]).map(String::from).collect();
                        format!("; the top level takes {}", listed(&names))
                    }
                };
                problems.push(KeyError::new(line, written, format!("unknown key{hint}")));
            }
            continue;
        };
        if let Err(message) = head.set(key, line, value) {
            head.is_ambiguous |= key == TopKey::App;
            problems.push(KeyError::new(line, written, message));
        }
    }
    problems.sort_by_key(|error| error.line);
    head
}

impl<'n, 'a> Head<'n, 'a> {
    fn declarations(
        &self,
        owner: (&Name, &Arc<Path>),
        base: &Path,
        problems: &mut Vec<KeyError>,
    ) -> Declarations {
        let mut all = Declarations::default();
        if let Some(node) = self.calendars {
            let read = |name: &Name, node: &Node| calendar::read(name, node, base, &mut all.calendar_files);
            all.calendars = declarations::read((TopKey::Calendars, node), owner, problems, read);
        }
        if let Some(node) = self.pools {
            let read = |_: &Name, node: &Node| Ok(values::pool_limit(node)?);
            all.pools = declarations::read((TopKey::Pools, node), owner, problems, read);
        }
        all
    }

    fn generator_inputs(&self) -> GeneratorInputs {
        let others = [(TopKey::Defaults, self.defaults), (TopKey::Overrides, self.overrides)];
        let others = others
            .into_iter()
            .filter_map(|(key, node)| Some((key, node.filter(|_| !self.generators.is_empty())?)));
        let generators = self.generators.iter().map(|(key, _, node)| (*key, *node));
        generators.chain(others).map(|(key, node)| (key, node.content_hash())).collect()
    }

    fn retention_for(&self, app: &Name, file: &Path) -> Retention {
        // Not by its path, which changes with each release folder.
        let group = stable_hash(format!("{app}/{}", file.file_name().unwrap_or_default().display())) as u32;
        let output = self.keep_output.map(|bytes| OutputLimit { bytes, group });
        if self.has_unknown_key { Retention::FOREVER } else { Retention { output, ..self.retention } }
    }

    fn set(&mut self, key: TopKey, line: u32, node: &'n Node<'a>) -> Result<(), String> {
        let keep = |limit: &mut u32| {
            let wanted = node.optional(Node::count);
            // After a mistake, nothing is pruned.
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
            TopKey::EventsFrom | TopKey::Laravel => {
                self.generators.retain(|(merged, ..)| *merged != key);
                self.generators.extend((!node.is_null()).then_some((key, line, node)));
                self.generators.sort_by_key(|(_, line, _)| *line);
            }
            TopKey::Overrides => self.overrides = Some(node),
            TopKey::Calendars => self.calendars = Some(node),
            TopKey::Pools => self.pools = Some(node),
            TopKey::KeepDays => keep(&mut self.retention.days)?,
            TopKey::KeepRuns => keep(&mut self.retention.runs)?,
            TopKey::KeepOutput => self.keep_output = node.optional(|node| Size::parse(node.text()?))?,
        }
        Ok(())
    }
}
