//! One map's keys onto an event, whether that map is the event, `defaults` or an override.

use super::chain_keys::ChainKey;
use super::event_builder::EventBuilder;
use super::node::{KeyError, MapEntry, Node, ValueError};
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
    let (mut unlocked_in, mut lines) = (None, Vec::with_capacity(chosen.len()));
    for (key, entry) in &chosen {
        lines.push((*key, entry.line));
        let mut result = builder.set(*key, entry.value).and_then(|further| {
            further.into_iter().try_for_each(|further| {
                lines.push((further.key, entry.line));
                set_from_chain(
                    builder,
                    further,
                    chosen.iter().filter(|(_, other)| other.layer == entry.layer),
                )
            })
        });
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
    lines.into()
}

/// As if it stood in the chain's own map, whose keys are `written`.
fn set_from_chain<'a>(
    builder: &mut EventBuilder,
    further: ChainKey,
    written: impl Iterator<Item = &'a (Key, MapEntry<'a, 'a>)>,
) -> Result<(), ValueError> {
    let ChainKey { method, key, .. } = further;
    for (other, entry) in written {
        let sets_the_same = *other == key || (other.is_alternative_to(key) && !entry.value.is_null());
        let is_unlocked =
            key == Key::Mutex && *other == Key::WithoutOverlapping && entry.value.flag() == Ok(false);
        if is_unlocked || (sets_the_same && !further.agrees_with(*other, entry.value)) {
            return Err(format!("`{method}` conflicts with the key `{}`; keep one", entry.key).into());
        }
    }
    builder
        .set(key, &further.value)
        .map(drop)
        .map_err(|error| format!("`{method}`: {}", error.message).into())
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
