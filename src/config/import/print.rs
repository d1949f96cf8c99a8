//! YAML that a person would keep. `serde_yaml` cannot write comments, so this lays it out itself.

use std::fmt::Write;

use super::{Imported, ImportedEvent};
use crate::config::node::{Node, Value};
use crate::model::key::Key;
use crate::text::wrap;

/// Keys that say what an event is, and so stay with it even when all events agree.
const OWN: [Key; 8] = [
    Key::Name,
    Key::Description,
    Key::Command,
    Key::LaravelTask,
    Key::Stdin,
    Key::Cron,
    Key::Days,
    Key::Enabled,
];

/// Their values need no quotes.
const FLAGS: [Key; 4] = [Key::Enabled, Key::RunInBackground, Key::WithoutOverlapping, Key::EvenWhenPaused];

impl Imported {
    pub fn into_yaml(mut self) -> String {
        let defaults = take_shared(&mut self.events);
        let mut yaml = String::new();
        self.preamble
            .iter()
            .flat_map(|paragraph| wrap(paragraph, 98))
            .for_each(|line| comment(&mut yaml, "", &line));
        if !defaults.is_empty() {
            yaml += "defaults:\n";
            defaults.iter().for_each(|(key, value)| pair(&mut yaml, "  ", *key, value));
            yaml += "\n";
        }
        yaml += "events:\n";
        for (index, event) in self.events.iter().enumerate() {
            yaml += if index > 0 { "\n" } else { "" };
            event.comments.iter().for_each(|line| comment(&mut yaml, "  ", line));
            for (index, (key, value)) in event.keys.iter().enumerate() {
                pair(&mut yaml, if index == 0 { "  - " } else { "    " }, *key, value);
            }
        }
        yaml += if self.postscript.is_empty() { "" } else { "\n" };
        self.postscript.iter().for_each(|line| comment(&mut yaml, "  ", line));
        yaml
    }
}

/// Removes what every event has in common, down to single variables, and returns it.
fn take_shared(events: &mut [ImportedEvent]) -> Vec<(Key, Node<'static>)> {
    let [first, _, ..] = &events[..] else { return Vec::new() };
    let variables = |event: &ImportedEvent| -> Vec<(Node<'static>, Node<'static>)> {
        match event.keys.iter().find(|(key, _)| *key == Key::Env) {
            Some((_, Node { value: Value::Map(pairs), .. })) => pairs.to_vec(),
            _ => Vec::new(),
        }
    };
    let mut shared = first.keys.clone();
    shared.retain(|pair| {
        pair.0 != Key::Env && !OWN.contains(&pair.0) && events.iter().all(|event| event.keys.contains(pair))
    });
    // A variable keeps its place in the list from job to job.
    let mut common: Vec<_> = variables(first).into_iter().map(Some).collect();
    for own in events.iter().map(variables) {
        common
            .iter_mut()
            .enumerate()
            .for_each(|(place, pair)| drop(pair.take_if(|pair| own.get(place) != Some(pair))));
    }
    let map = |pairs: Vec<_>| (!pairs.is_empty()).then(|| (Key::Env, Node::new(0, Value::Map(pairs.into()))));
    for event in events {
        let own = variables(event)
            .into_iter()
            .enumerate()
            .filter(|(place, _)| common.get(*place).is_none_or(Option::is_none));
        event.keys.retain(|pair| pair.0 != Key::Env && !shared.contains(pair));
        event.keys.extend(map(own.map(|(_, pair)| pair).collect()));
    }
    shared.extend(map(common.into_iter().flatten().collect()));
    shared
}

fn comment(yaml: &mut String, indent: &str, text: &str) {
    *yaml += format!("{indent}# {}", text.replace(needs_escape, " ")).trim_end();
    *yaml += "\n";
}

fn pair(yaml: &mut String, indent: &str, key: Key, node: &Node) {
    let text = |node: &Node| scalar(node.text().unwrap_or_default());
    let value = match &node.value {
        Value::Text(flag) if FLAGS.contains(&key) => format!(" {flag}"),
        Value::List(items) => {
            let item = |item| {
                Some(text(item))
                    .filter(|plain| !plain.contains([',', '[', ']', '{', '}', ':', '?']))
                    .unwrap_or_else(|| double_quoted(item.text().unwrap_or_default()))
            };
            format!(" [{}]", items.iter().map(item).collect::<Vec<_>>().join(", "))
        }
        Value::Map(pairs) => pairs.iter().fold(String::new(), |mut lines, (name, value)| {
            let (start, name) = (format!("\n{}  ", " ".repeat(indent.len())), text(name));
            // YAML takes a key of over 1,024 bytes only in its explicit form.
            let name = if name.len() > 1000 { format!("? {name}{start}") } else { name };
            let _ = write!(lines, "{start}{name}: {}", text(value));
            lines
        }),
        _ => format!(" {}", text(node)),
    };
    let _ = writeln!(yaml, "{indent}{}:{value}", key.name());
}

/// YAML forbids these, or takes them for line breaks.
fn needs_escape(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// In the plainest style that any YAML reader takes for this same text.
fn scalar(text: &str) -> String {
    const WORDS: [&str; 9] = ["true", "false", "yes", "no", "on", "off", "y", "n", "null"];
    let plain = (text.starts_with(|first: char| first.is_alphabetic() || first == '/')
        || text.starts_with("./"))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && !WORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    match (text.contains(needs_escape), text.contains(['"', '\\'])) {
        (false, _) if plain => text.to_owned(),
        (false, true) => format!("'{}'", text.replace('\'', "''")),
        _ => double_quoted(text),
    }
}

fn double_quoted(text: &str) -> String {
    let escaped = |letter| match letter {
        '\n' => "\\n".to_owned(),
        '\t' => "\\t".to_owned(),
        '"' | '\\' => format!("\\{letter}"),
        _ if needs_escape(letter) => format!("\\u{:04x}", u32::from(letter)),
        _ => letter.to_string(),
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}
