//! Other schedulers' files to the tree that a schedule file gives, to be run in place or printed as YAML.

pub mod crontab;
pub mod laravel_app;
pub mod laravel_list;
pub(super) mod naming;
mod print;

use std::path::Path;

use crate::config::event_builder::EventBuilder;
use crate::config::keys;
use crate::config::node::{KeyError, Node, Value};
use crate::model::diagnostic::Diagnostic;
use crate::model::key::{Key, TopKey};

#[derive(Default)]
pub struct Imported {
    /// Comments for the top of the YAML.
    pub preamble: Vec<String>,
    pub events: Vec<ImportedEvent>,
    /// Comments that follow the last event.
    pub postscript: Vec<String>,
    /// An error is something that could not be carried over.
    pub diagnostics: Vec<Diagnostic>,
}

/// An event's keys, and the comments above it.
#[derive(Default)]
pub struct ImportedEvent {
    pub line: u32,
    pub comments: Vec<String>,
    pub keys: Vec<(Key, Node<'static>)>,
}

impl ImportedEvent {
    pub(super) fn set(&mut self, key: Key, text: impl Into<String>) {
        self.keys.push((key, Node::of_text(text)));
    }

    fn set_list(&mut self, key: Key, items: impl IntoIterator<Item = impl Into<String>>) {
        self.keys.push((key, Node::of_list(items.into_iter().map(Node::of_text).collect())));
    }

    /// Refuses a value that the schedule would refuse.
    fn checked(self) -> Result<Self, String> {
        let mut problems = Vec::new();
        keys::apply(&mut EventBuilder::new(None, Path::new("").into()), &self.node(), &mut problems);
        match problems.into_iter().next() {
            Some(KeyError { key, message, .. }) => Err(format!("`{}`: {message}", key.unwrap_or_default())),
            None => Ok(self),
        }
    }

    /// Its keys all count as written on its line.
    pub(super) fn node(&self) -> Node<'static> {
        let key_node = |key: &Key| Node { line: self.line, ..Node::of_text(key.name()) };
        Node::new(
            self.line,
            Value::Map(self.keys.iter().map(|(key, value)| (key_node(key), value.clone())).collect()),
        )
    }
}

impl Imported {
    pub fn tree(&self, app: &str) -> Node<'static> {
        let events = Node::of_list(self.events.iter().map(ImportedEvent::node).collect());
        Node::of_map([(TopKey::App.name(), Node::of_text(app)), (TopKey::Events.name(), events)])
    }
}
