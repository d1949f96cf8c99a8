//! Top-level maps of named things, and finding the one that an event names.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::node::{KeyError, Node, ValueError};
use crate::model::declared::Declared;
use crate::model::diagnostic::{Diagnostic, Severity};
use crate::model::key::TopKey;
use crate::model::name::Name;
use crate::text::suggest;

/// Of each kind, in one file.
const MOST: usize = 1000;

/// Reads the map under `key`. A mistake costs only the entry that has it.
pub fn read<T>(
    (key, node): (TopKey, &Node),
    (app, file): (&Name, &Arc<Path>),
    problems: &mut Vec<KeyError>,
    mut read_value: impl FnMut(&Name, &Node) -> Result<T, ValueError>,
) -> Vec<Declared<T>> {
    let earlier = problems.len();
    let entries = node.entries(problems);
    let repeated: HashSet<String> =
        problems[earlier..].iter().filter_map(|error| error.key.clone()).collect();
    problems[earlier..].iter_mut().for_each(|error| _ = error.key.get_or_insert(key.name().to_owned()));
    if entries.len() > MOST {
        problems.push(KeyError::new(
            node.line,
            key.name(),
            "it has more than 1,000 names, which is the limit",
        ));
        return Vec::new();
    }
    let mut all: Vec<Declared<T>> = Vec::new();
    for entry in entries {
        let mut refuse = |line, message| problems.push(KeyError::new(line, key.name(), message));
        let Ok(name) = Name::parse(entry.key).map_err(|message| refuse(entry.line, message)) else {
            continue;
        };
        // The map's own entries come first, and win over merged ones.
        if all.iter().all(|other| other.name != name) {
            let value = read_value(&name, entry.value).map_err(|error| {
                refuse(error.line.unwrap_or(entry.line), format!("`{name}`: {}", error.message))
            });
            let value = value.ok().filter(|_| !repeated.contains(entry.key));
            all.push(Declared { app: app.clone(), name, file: file.clone(), line: entry.line, value });
        }
    }
    all
}

/// With its value, unless that has a mistake or another file declares it differently.
type FirstDeclared<'a, T> = (&'a Declared<T>, Option<&'a T>);

/// Those of all the schedule's files.
pub struct Lookup<'a, T> {
    key: TopKey,
    /// By app and name.
    values: HashMap<&'a Name, BTreeMap<&'a Name, FirstDeclared<'a, T>>>,
}

impl<'a, T> Lookup<'a, T> {
    /// Several files may declare one name, if they agree.
    pub fn new(
        key: TopKey,
        all: &'a [Declared<T>],
        agree: impl Fn(&T, &T) -> bool,
        errors: &mut Vec<Diagnostic>,
    ) -> Self {
        let mut values: HashMap<_, BTreeMap<_, _>> = HashMap::new();
        for declared in all {
            let own = declared.value.as_ref();
            let (first, value) = match values.entry(&declared.app).or_default().entry(&declared.name) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    entry.insert((declared, own));
                    continue;
                }
            };
            if value.zip(own).is_some_and(|(value, own)| !agree(value, own)) {
                let message =
                    format!("{}:{} declares it differently; keep one", first.file.display(), first.line);
                errors.push(declared.diagnostic(Severity::Error, key, &message));
            }
            *value = value.filter(|value| own.is_some_and(|own| agree(value, own)));
        }
        Self { key, values }
    }

    pub fn get(&self, app: &Name, name: &Name) -> Result<&'a T, String> {
        let (key, declared) = (self.key.name(), self.values.get(app));
        match declared.and_then(|declared| declared.get(name)) {
            Some((_, value)) => value
                .ok_or_else(|| format!("`{name}` has a mistake under `{key}`, so this event does not run")),
            None => {
                let names = declared.into_iter().flat_map(BTreeMap::keys).map(|name| name.as_str());
                Err(format!(
                    "this app has no `{name}` under `{key}`{}",
                    suggest(name.as_str(), names.take(20))
                ))
            }
        }
    }
}
