//! `overrides`: keys for generated events, by name or by a pattern with `*`.

use std::cell::Cell;
use std::collections::HashMap;

use super::event_builder::EventBuilder;
use super::keys::apply;
use super::limits::Copied;
use super::node::{KeyError, Node, Value};
use crate::model::key::{Key, TopKey};

/// Each is tried on every event.
const MOST_PATTERNS: usize = 100;

#[derive(Clone, Default)]
pub struct Overrides {
    patterns: Vec<Override>,
    by_name: HashMap<String, Override>,
    /// They could not all be read, so nobody knows which events they were meant for.
    is_unreadable: bool,
}

#[derive(Clone)]
struct Override {
    written: String,
    line: u32,
    /// `None` if they have a mistake.
    keys: Option<Node<'static>>,
    copied: Copied,
    is_used: Cell<bool>,
}

impl Overrides {
    pub fn read(node: &Node, defaults: &EventBuilder, problems: &mut Vec<KeyError>) -> Self {
        let earlier = problems.len();
        let entries = node.entries(problems);
        problems[earlier..]
            .iter_mut()
            .for_each(|error| _ = error.key.get_or_insert(TopKey::Overrides.name().into()));
        let mut overrides = Self { is_unreadable: problems.len() > earlier, ..Self::default() };
        for entry in entries {
            let earlier = problems.len();
            for (key, line) in apply(&mut defaults.clone(), entry.value, problems) {
                if matches!(key, Key::Name | Key::ForEach) {
                    problems.push(KeyError::new(
                        line,
                        key.name(),
                        "an override cannot change which events there are",
                    ));
                }
            }
            let (written, keys) =
                (entry.key.trim(), (problems.len() == earlier).then(|| entry.value.detached()));
            let one = Override {
                written: written.to_owned(),
                line: entry.line,
                keys,
                copied: size_of(entry.value),
                is_used: Cell::new(false),
            };
            match written.contains('*') {
                true => overrides.patterns.push(one),
                false => _ = overrides.by_name.entry(written.to_owned()).or_insert(one),
            }
        }
        if let Some(excess) = overrides.patterns.get(MOST_PATTERNS) {
            let message = format!("it has more than {MOST_PATTERNS} names with `*`, which is the limit");
            problems.push(KeyError::new(excess.line, TopKey::Overrides.name(), message));
            return Self { is_unreadable: true, ..Self::default() };
        }
        overrides
    }

    /// Applies the patterns in order, then the family's name, then the event's own. `false` if one of them has a
    /// mistake, which has been reported. An error is that `copied` has grown past its limit.
    pub fn apply(
        &self,
        event: &mut EventBuilder,
        lines: &mut Box<[(Key, u32)]>,
        copied: &mut Copied,
    ) -> Result<bool, String> {
        let (name, family) = (event.name().clone(), event.family().cloned());
        let patterns = self.patterns.iter().filter(|one| matches(&one.written, name.as_str()));
        let named = family.iter().chain([&name]).filter_map(|name| self.by_name.get(name.as_str()));
        let mut is_sound = !self.is_unreadable;
        for one in patterns.chain(named) {
            one.is_used.set(true);
            copied.add(one.copied, 1)?;
            match &one.keys {
                Some(keys) => *lines = [&**lines, &apply(event, keys, &mut Vec::new())].concat().into(),
                None => is_sound = false,
            }
        }
        Ok(is_sound)
    }

    /// Those that have matched no event, each with its line.
    pub fn unused(&self) -> impl Iterator<Item = (&str, u32)> {
        let unused = self.patterns.iter().chain(self.by_name.values()).filter(|one| !one.is_used.get());
        unused.map(|one| (one.written.as_str(), one.line))
    }
}

fn size_of(node: &Node) -> Copied {
    let of_pair = |(key, value): &(Node, Node)| [Copied { values: 0, ..size_of(key) }, size_of(value)];
    match &node.value {
        Value::List(items) if !items.is_empty() => items.iter().map(size_of).sum(),
        Value::Map(pairs) if !pairs.is_empty() => pairs.iter().flat_map(of_pair).sum(),
        _ => Copied { values: 1, bytes: node.text().map_or(0, str::len) },
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    let mut parts = pattern.split('*');
    let (first, last) = (parts.next().unwrap_or_default(), parts.next_back().unwrap_or_default());
    let middle = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    middle.and_then(|middle| parts.try_fold(middle, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}
