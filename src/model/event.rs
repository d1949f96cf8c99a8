//! A validated event, and the schedule that holds them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use petgraph::algo::toposort;
use petgraph::graphmap::DiGraphMap;

use crate::model::declared::Declarations;
use crate::model::diagnostic::{Diagnostic, Severity};
use crate::model::generator::Generated;
use crate::model::job::{Hooks, Job, Placement};
use crate::model::key::Key;
use crate::model::known_schedule::ScheduleFile;
use crate::model::name::{EventId, Name};
use crate::text::{quoted, suggest};
use crate::timing::{OnHoliday, Rule, Slot};

pub const DEFAULT_ENVIRONMENT: &str = "production";

/// Ends the signature of a shared event.
pub const SHARED_SUFFIX: &str = " shared";

#[derive(Clone, Debug)]
pub struct Event {
    pub rule: Rule,
    /// The rule has the calendar itself once the schedule is complete.
    pub calendar: Option<(Name, OnHoliday)>,
    /// The job has the pool itself once the schedule is complete.
    pub pool: Option<Name>,
    pub catch_up: Option<CatchUp>,
    /// It counts only with `catch_up`.
    pub catch_up_all: bool,
    pub job: Arc<Job>,
    /// The name of its group: the copies of `for_each`, or the twins of a Laravel task.
    pub family: Option<Name>,
    pub origin: Origin,
}

impl Event {
    pub fn id(&self) -> &EventId {
        &self.job.id
    }

    pub fn is_active(&self, environment: &str) -> bool {
        self.job.inactive_reason(environment).is_none()
    }

    /// Whether its runs start at once, rather than after the foreground events before it.
    pub fn has_own_lane(&self) -> bool {
        self.job.placement == Placement::Background || self.rule.is_sub_minute()
    }

    /// The next slot that a tick under this environment name would serve.
    pub fn next_after(&self, after: DateTime<Utc>, environment: &str) -> Option<Slot> {
        self.is_active(environment).then(|| self.rule.next_after(after))?
    }

    /// Changes when the slots do. Slots from before a change were not missed.
    pub fn signature(&self) -> String {
        match (self.job.enabled, self.job.sharing) {
            (false, _) => String::new(),
            (true, None) => self.rule.signature(),
            // Slots served through Redis have no local claim, so sharing is part of the signature.
            (true, Some(sharing)) if !sharing.in_host_zone => self.rule.signature() + SHARED_SUFFIX,
            // Hosts may have two names for one zone.
            (true, Some(_)) => self.rule.signature_without_zone() + SHARED_SUFFIX,
        }
    }

    /// A remark about one of this event's keys.
    pub fn diagnostic(&self, severity: Severity, key: Key, message: String) -> Diagnostic {
        Diagnostic {
            severity,
            file: self.origin.file.to_string_lossy().into_owned(),
            line: self.origin.line_of(key).filter(|line| *line > 0).or(self.origin.line),
            event: Some(self.id().name.to_string()),
            key: Some(key.name().to_owned()),
            message,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CatchUp {
    Always,
    Within(Duration),
}

/// Where an event was written.
#[derive(Clone, Debug)]
pub struct Origin {
    pub file: Arc<Path>,
    pub line: Option<u32>,
    pub keys: Box<[(Key, u32)]>,
    /// The hooks of its `defaults`, if those have tests.
    pub default_tests: Option<Arc<Hooks>>,
}

impl Origin {
    /// Whether the event has the key itself, rather than from `defaults`.
    pub fn has(&self, key: Key) -> bool {
        self.line_of(key).is_some()
    }

    pub fn line_of(&self, key: Key) -> Option<u32> {
        self.keys.iter().rfind(|(own, _)| *own == key).map(|(_, line)| *line)
    }
}

/// The jobs that some other job names.
pub type LinkedJobs = Arc<HashMap<EventId, Arc<Job>>>;

/// The valid events in file order, and what was wrong with the rest.
#[derive(Clone, Debug, Default)]
pub struct Schedule {
    pub events: Vec<Event>,
    pub errors: Vec<Diagnostic>,
    /// What reading a crontab had to say. Other warnings are found only on request.
    pub warnings: Vec<Diagnostic>,
    /// Every app that a file declares, with or without valid events.
    pub apps: Vec<Name>,
    pub linked: LinkedJobs,
    pub declarations: Declarations,
    /// The files and folders that were named, as [`ScheduleFile::path`] is. A pipe is not among them.
    pub sources: Vec<String>,
    /// What those held.
    pub files: Vec<ScheduleFile>,
    /// The alert addresses in a pipe that had errors, since it cannot be read again.
    pub salvaged: Vec<Job>,
    pub generated: Generated,
    /// None of it was written as YAML.
    pub is_converted: bool,
}

impl Schedule {
    /// As opposed to its generators' failures, which may pass with no edit.
    pub fn has_errors_in_files(&self) -> bool {
        self.errors.len() > self.generated.errors
    }

    pub fn get(&self, id: &EventId) -> Option<&Event> {
        self.events.iter().find(|event| event.id() == id)
    }

    /// The event that has this name, or had it before its rename.
    pub fn successor(&self, id: &EventId) -> Option<&Event> {
        self.events.iter().find(|event| event.id().app == id.app && event.job.is_named(&id.name))
    }

    /// Those under which these events' runs may be open: their own, and those of their `renamed_from`.
    pub fn ids_of(&self, ids: &[EventId]) -> HashSet<EventId> {
        let mut all: HashSet<EventId> = ids.iter().cloned().collect();
        let events = self.events.iter().filter(|event| all.contains(event.id()));
        let formers: Vec<EventId> = events.filter_map(|event| event.job.former_id()).collect();
        all.extend(formers);
        all
    }

    /// Whether `needs` or `then_run` leads to it or from it.
    pub fn has_links(&self, Event { job, .. }: &Event) -> bool {
        !job.policy.needs.is_empty() || !job.hooks.then_run.is_empty() || self.linked.contains_key(&job.id)
    }

    /// For each event with `needs`, the length of the longest chain of parents above it.
    pub fn depths(&self) -> HashMap<&EventId, usize> {
        let mut graph = DiGraphMap::<&EventId, ()>::new();
        for Event { job, .. } in &self.events {
            let parents = job.policy.needs.iter().filter_map(|name| self.linked.get(&job.id.sibling(name)));
            parents.for_each(|parent| _ = graph.add_edge(&parent.id, &job.id, ()));
        }
        let mut depths = HashMap::new();
        for parent in toposort(&graph, None).unwrap_or_default() {
            let depth = depths.get(parent).map_or(1, |own| own + 1);
            for child in graph.neighbors(parent) {
                depths.insert(child, depth.max(depths.get(child).copied().unwrap_or(0)));
            }
        }
        depths
    }

    /// The apps that have events in Redis, in order.
    pub fn shared_apps(&self) -> BTreeSet<&Name> {
        self.events.iter().filter(|event| event.job.sharing.is_some()).map(|event| &event.id().app).collect()
    }

    /// The events that `NAME` or `APP/NAME` may mean: those of that name, or else of that family.
    pub fn matching(&self, typed: &str) -> impl Iterator<Item = &Event> {
        let id = EventId::parse(typed);
        let is_meant = move |event: &Event, name: &Name| match &id {
            Some(id) => event.id().app == id.app && *name == id.name,
            None => name.as_str() == typed,
        };
        let is_name = self.events.iter().any(|event| is_meant(event, &event.id().name));
        self.events.iter().filter(move |event| {
            let name = if is_name { Some(&event.id().name) } else { event.family.as_ref() };
            name.is_some_and(|name| is_meant(event, name))
        })
    }

    /// The same, if they are all of one app.
    pub fn find_all(&self, typed: &str) -> Result<Vec<&Event>, String> {
        let events: Vec<&Event> = self.matching(typed).collect();
        match events.first() {
            None => Err(self.explain_missing(typed)),
            Some(first) if events.iter().all(|event| event.id().app == first.id().app) => Ok(events),
            Some(_) => Err(ambiguous(typed, events.iter().map(|event| event.id()))),
        }
    }

    /// The one event that `NAME` or `APP/NAME` means.
    pub fn find(&self, typed: &str) -> Result<&Event, String> {
        match self.find_all(typed)?[..] {
            [event] => Ok(event),
            ref several => Err(ambiguous(typed, several.iter().map(|event| event.id()))),
        }
    }

    fn explain_missing(&self, typed: &str) -> String {
        let name = typed.rsplit('/').next().unwrap_or(typed);
        let own = self.errors.iter().find(|error| error.event.as_deref() == Some(name));
        if let Some(error) = own {
            return format!("the event {} is invalid: {error}", quoted(name));
        }
        let successor = self.events.iter().find(|event| event.job.common_name().as_str() == name);
        if let Some(event) = successor.filter(|event| event.job.renamed_from.is_some()) {
            return format!("the event {} has been renamed to `{}`", quoted(name), event.id().name);
        }
        let hint = suggest(name, self.events.iter().map(|event| event.id().name.as_str()));
        match self.errors.first() {
            Some(error) if hint.is_empty() => format!("no event is named {} ({error})", quoted(typed)),
            _ => format!("no event is named {}{hint}", quoted(typed)),
        }
    }

    /// The shortest way to name an event to someone who reads this schedule.
    pub fn label(&self, id: &EventId) -> String {
        match &self.apps[..] {
            [only] if *only == id.app && !id.is_whole_app() => id.name.to_string(),
            _ => id.to_string(),
        }
    }
}

pub fn ambiguous(typed: &str, candidates: impl Iterator<Item = impl ToString>) -> String {
    let candidates: Vec<String> = candidates.map(|id| id.to_string()).collect();
    format!("{} is ambiguous; write one of {}", quoted(typed), candidates.join(", "))
}
