//! A YAML tree that knows its lines, and the readers for its values.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use crate::model::callee::Callee;
use crate::model::name::stable_hash;
use crate::text::{parse_duration, quoted};

/// The maps that `<<` may bring into one. Each key is compared with those of all the others.
const MOST_MERGED: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct Node<'a> {
    /// From 1; 0 for a node that no file holds.
    pub line: u32,
    pub value: Value<'a>,
    /// Text that YAML reads as a number or a boolean, since it has no quotes.
    pub is_literal: bool,
}

/// Scalars stay as they were spelled, so that `1.10` in `args` is not read as a number.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    /// Nothing, `~` or `null`.
    Null(&'a str),
    Text(Cow<'a, str>),
    List(Box<[Node<'a>]>),
    Map(Box<[(Node<'a>, Node<'a>)]>),
    /// A value that starts with `!`. YAML drops that sign, which would invert a shell test.
    Tagged,
    /// A `command` that is not shell text. No file holds one.
    Callee(Arc<Callee>),
}

/// One key of a map, with `<<` merges resolved.
pub struct MapEntry<'n, 'a> {
    pub key: &'n str,
    pub line: u32,
    pub value: &'n Node<'a>,
    /// 0 for the map's own keys; each merged map has a higher number, and a lower rank.
    pub layer: usize,
}

/// What is wrong with a map's keys.
pub struct KeyError {
    pub line: u32,
    pub key: Option<String>,
    pub message: String,
}

/// What is wrong with a key's value.
pub struct ValueError {
    /// Of the part that is wrong, if the value has parts. Otherwise the key's line serves.
    pub line: Option<u32>,
    pub message: String,
}

impl From<String> for ValueError {
    fn from(message: String) -> Self {
        Self { line: None, message }
    }
}

impl ValueError {
    pub fn at(line: u32) -> impl Fn(String) -> Self {
        move |message| Self { line: Some(line), message }
    }
}

impl KeyError {
    pub fn new(line: u32, key: &str, message: impl Into<String>) -> Self {
        Self { line, key: Some(key.to_owned()), message: message.into() }
    }
}

impl<'a> Node<'a> {
    /// The same wherever it stands, and however it is laid out.
    pub fn content_hash(&self) -> u64 {
        let of_all = |hashes: Vec<u64>| stable_hash(format!("{hashes:?}"));
        match &self.value {
            Value::Text(text) => stable_hash(text.as_bytes()),
            Value::List(items) => of_all(items.iter().map(Self::content_hash).collect()),
            Value::Map(pairs) => {
                of_all(pairs.iter().flat_map(|(key, value)| [key, value]).map(Self::content_hash).collect())
            }
            Value::Null(_) | Value::Tagged | Value::Callee(_) => 0,
        }
    }

    pub fn new(line: u32, value: Value<'a>) -> Self {
        Self { line, value, is_literal: false }
    }

    pub fn of_text(text: impl Into<String>) -> Self {
        Self::new(0, Value::Text(Cow::Owned(text.into())))
    }

    pub fn of_list(items: Vec<Self>) -> Self {
        Self::new(0, Value::List(items.into()))
    }

    pub fn of_map(pairs: impl IntoIterator<Item = (impl Into<String>, Self)>) -> Self {
        Self::new(0, Value::Map(pairs.into_iter().map(|(key, value)| (Self::of_text(key), value)).collect()))
    }

    pub fn of_callee(callee: Callee) -> Self {
        Self::new(0, Value::Callee(callee.into()))
    }

    /// A copy that outlives the file's text.
    pub fn detached(&self) -> Node<'static> {
        let value = match &self.value {
            Value::Null(spelling) => Value::Null(
                ["~", "null", "Null", "NULL"].into_iter().find(|known| known == spelling).unwrap_or(""),
            ),
            Value::Text(text) => Value::Text(text.to_string().into()),
            Value::List(items) => Value::List(items.iter().map(Self::detached).collect()),
            Value::Map(pairs) => {
                Value::Map(pairs.iter().map(|(key, value)| (key.detached(), value.detached())).collect())
            }
            Value::Tagged => Value::Tagged,
            Value::Callee(callee) => Value::Callee(callee.clone()),
        };
        Node { line: self.line, value, is_literal: self.is_literal }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null(_))
    }

    /// `None` for a null, which puts a key back to its built-in default.
    pub fn optional<T>(&self, read: impl FnOnce(&Self) -> Result<T, String>) -> Result<Option<T>, String> {
        if self.is_null() { Ok(None) } else { read(self).map(Some) }
    }

    pub fn text(&self) -> Result<&str, String> {
        let reason = match &self.value {
            Value::Text(text) if text.contains('\0') => "text cannot hold a NUL character",
            Value::Text(text) => return Ok(text),
            Value::Null(spelling) => return Ok(spelling),
            Value::List(_) => "expected text, not a list; if it starts with `[`, put it in quotes",
            Value::Map(_) => {
                "expected text, not a map; if it starts with `{` or holds `: `, put it in quotes"
            }
            Value::Tagged => "YAML reads a leading `!` as a tag; put the value in quotes",
            Value::Callee(_) => "expected text",
        };
        Err(reason.to_owned())
    }

    /// Text that is more than white space.
    pub fn filled_text(&self) -> Result<&str, String> {
        Some(self.text()?).filter(|text| !text.trim().is_empty()).ok_or_else(|| "it is empty".to_owned())
    }

    /// A list's items. A single value is a list of one.
    pub fn items(&self) -> &[Self] {
        match &self.value {
            Value::List(items) => items,
            Value::Null(_) => &[],
            _ => std::slice::from_ref(self),
        }
    }

    pub fn each<T, C: FromIterator<T>>(&self, read: impl Fn(&str) -> Result<T, String>) -> Result<C, String> {
        self.items().iter().map(|item| read(item.filled_text()?)).collect()
    }

    pub fn flag(&self) -> Result<bool, String> {
        let text = self.text()?;
        let any = |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(text.trim()));
        match (any(["true", "yes", "on"]), any(["false", "no", "off"])) {
            (false, false) => Err(format!("{} is neither true nor false", quoted(text))),
            (yes, _) => Ok(yes),
        }
    }

    pub fn count(&self) -> Result<u32, String> {
        let text = self.text()?;
        text.trim()
            .parse()
            .map_err(|_| format!("{} is not a whole number from 0 to 4294967295", quoted(text)))
    }

    pub fn duration(&self) -> Result<Duration, String> {
        parse_duration(self.text()?)
    }

    pub fn positive_duration(&self) -> Result<Duration, String> {
        Some(self.duration()?)
            .filter(|length| !length.is_zero())
            .ok_or_else(|| "it must be longer than 0".to_owned())
    }

    /// A map's keys, its own first and then those of each `<<` merge. A null is an empty map.
    pub fn entries<'n>(&'n self, errors: &mut Vec<KeyError>) -> Vec<MapEntry<'n, 'a>> {
        let mut entries = Vec::new();
        self.collect(&mut entries, &mut 0, errors);
        entries
    }

    fn collect<'n>(
        &'n self,
        entries: &mut Vec<MapEntry<'n, 'a>>,
        layers: &mut usize,
        errors: &mut Vec<KeyError>,
    ) {
        let mut refuse = |line, key: Option<&str>, message: &str| {
            errors.push(KeyError { line, key: key.map(String::from), message: message.to_owned() });
        };
        let pairs = match &self.value {
            Value::Map(pairs) => pairs,
            Value::Null(_) => return,
            _ => return refuse(self.line, None, "expected `key: value` pairs here"),
        };
        let layer = std::mem::replace(layers, *layers + 1);
        if layer == MOST_MERGED + 1 {
            refuse(self.line, Some("<<"), "it merges more than 100 maps, which is the limit");
        }
        if layer > MOST_MERGED {
            return;
        }
        let mut seen = HashSet::new();
        let mut merged = Vec::new();
        for (index, (key, value)) in pairs.iter().enumerate() {
            let Ok(name) = key.text() else {
                refuse(key.line, None, "a key must be plain text");
                continue;
            };
            // Most maps are too small to repay hashing.
            let repeated = match pairs.len() {
                ..16 => pairs[..index].iter().any(|(earlier, _)| earlier.value == key.value),
                _ => !seen.insert(name),
            };
            if name == "<<" {
                merged.extend(value.items());
            } else if repeated {
                refuse(key.line, Some(name), "duplicate key; keep only one");
            } else {
                entries.push(MapEntry { key: name, line: key.line, value, layer });
            }
        }
        for map in merged {
            map.collect(entries, layers, errors);
        }
    }

    /// Reads a value that is a small map of its own. `set` gets each key that is not null.
    pub fn read_keys<K>(
        &self,
        parse: impl Fn(&str) -> Result<K, String>,
        mut set: impl FnMut(K, &Self) -> Result<(), String>,
    ) -> Result<(), ValueError> {
        let entries = self.entries(&mut Vec::new());
        for (written, value) in self.pairs().map_err(ValueError::at(self.line))? {
            let line =
                entries.iter().find(|entry| entry.key == written).map_or(self.line, |entry| entry.line);
            let key = parse(written).map_err(ValueError::at(line))?;
            if !value.is_null() {
                set(key, value).map_err(|message| ValueError::at(line)(format!("`{written}`: {message}")))?;
            }
        }
        Ok(())
    }

    /// The keys that win, for a map whose values are not themselves merged.
    pub fn pairs(&self) -> Result<Vec<(&str, &Self)>, String> {
        let mut errors = Vec::new();
        let entries = self.entries(&mut errors);
        if let Some(KeyError { key, message, .. }) = errors.into_iter().next() {
            return Err(key.map_or_else(|| message.clone(), |key| format!("{}: {message}", quoted(&key))));
        }
        let mut seen = HashSet::new();
        Ok(entries
            .iter()
            .filter(|entry| seen.insert(entry.key))
            .map(|entry| (entry.key, entry.value))
            .collect())
    }
}
