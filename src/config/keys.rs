//! One map's keys onto an event, whether that map is the event, `defaults` or an override.

use super::event_builder::EventBuilder;
use super::node::{KeyError, MapEntry, Node};
use crate::model::key::Key;
use crate::text::suggest;

/// Applies a map's keys, merged ones first, and returns the line of each.
pub fn apply(builder: &mut EventBuilder, node: &Node, problems: &mut Vec<KeyError>) -> Box<[(Key, u32)]> {
    let mut chosen: Vec<(Key, MapEntry)> = Vec::new();
    for entry in node.entries(problems) {
        let Some(key) = Key::parse(entry.key) else {
            problems.push(KeyError::new(
                entry.line,
                entry.key,
                format!("unknown key{}", hint_for(entry.key)),
            ));
            continue;
        };
        let earlier = chosen.iter().position(|(other, _)| *other == key || other.is_alternative_to(key));
        match earlier.map(|index| (index, &chosen[index])) {
            Some((_, (_, earlier))) if earlier.layer != entry.layer && key != Key::Env => {}
            Some((_, (other, earlier))) if earlier.layer == entry.layer && *other == key => {
                problems.push(KeyError::new(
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
                problems.push(KeyError::new(entry.line, entry.key, message));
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
            result
                .err()
                .map(|error| KeyError::new(error.line.unwrap_or(entry.line), entry.key, error.message)),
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
