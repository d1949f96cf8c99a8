//! Turns the YAML parser's errors into advice. A line may hold a secret, so only a timing is
//! ever quoted back.

use std::path::Path;

use super::{limits, yaml};
use crate::model::diagnostic::Diagnostic;
use crate::model::key::Key;

pub fn explain(file: &Path, text: &str, error: &serde_yaml::Error) -> Diagnostic {
    let error_text = error.to_string();
    if error_text.contains(yaml::EXPANDS_TOO_FAR) || error_text.starts_with("repetition limit") {
        return Diagnostic::error(file, None, yaml::EXPANDS_TOO_FAR);
    }
    if error_text.contains(&limits::too_deep()) || error_text.starts_with("recursion limit") {
        let line = error.location().and_then(|location| u32::try_from(location.line()).ok());
        return Diagnostic::error(file, line, limits::too_deep());
    }
    if let Some(offset) =
        text.find(|letter: char| letter.is_control() && !matches!(letter, '\t' | '\n' | '\r' | '\u{85}'))
    {
        let message = match text.as_bytes()[offset] {
            0 => "the file holds NUL bytes, as UTF-16 does; save it as UTF-8",
            _ => "this line holds a control character, which YAML does not allow; remove it",
        };
        return Diagnostic::error(file, Some(line_at(&text.as_bytes()[..offset])), message);
    }
    let Some(location) = error.location() else { return Diagnostic::error(file, None, error_text) };
    let lines: Vec<&str> = text.lines().collect();
    let index = location.line().min(lines.len()).saturating_sub(1);
    // After `key:` and a no-break space, the parser stumbles only on the next line.
    let index = index.checked_sub(1).filter(|above| lines[*above].contains(":\u{a0}")).unwrap_or(index);
    let line = lines.get(index).copied().unwrap_or_default();
    let pair = split_pair(line).filter(|(key, _)| Key::parse(key).is_some());
    Diagnostic {
        event: event_around(&lines, index),
        key: pair.map(|(key, _)| key.to_owned()),
        ..Diagnostic::error(file, u32::try_from(index + 1).ok(), advice(line, &error_text))
    }
}

/// The number of the line that follows these bytes.
pub fn line_at(before: &[u8]) -> u32 {
    before.iter().fold(1, |line, byte| line + u32::from(*byte == b'\n'))
}

fn advice(line: &str, error_text: &str) -> String {
    let indentation = &line[..line.len() - line.trim_start_matches([' ', '\t', '-']).len()];
    let (key, value) = split_pair(line).unwrap_or_default();
    let unquoted_timing = ["cron: *", "cron: @"].iter().any(|start| line.contains(start));
    if indentation.contains('\t') {
        "this line is indented with a tab; YAML needs spaces".to_owned()
    } else if line.contains('\u{a0}') {
        "this line holds no-break spaces, as text copied from a web page can be; use plain ones".to_owned()
    } else if line.starts_with("```") {
        "this line is a Markdown code fence, not YAML; remove it".to_owned()
    } else if key == "cron" && value.starts_with(['*', '@']) {
        let timing = value.split(" #").next().unwrap_or(value).trim_end();
        format!("YAML gives a leading {} a meaning of its own; add quotes: cron: \"{timing}\"", &value[..1])
    } else if unquoted_timing {
        "YAML gives a leading * or @ a meaning of its own; add quotes around the timing".to_owned()
    } else if error_text.starts_with("unknown anchor") {
        "no anchor of this name is defined above; if the `*` is meant as text, add quotes".to_owned()
    } else if error_text.starts_with("mapping values are not allowed")
        && !value.contains(": ")
        && !value.ends_with(':')
    {
        "not valid YAML: this key does not line up with the one above, or that one lacks its `: `".to_owned()
    } else if value.starts_with(['*', '@', '%', '`', '[', '{', '&', '!', '"', '\'']) || value.contains(": ") {
        format!("not valid YAML: {error_text}; put the whole value in quotes, or under `|`")
    } else {
        format!("not valid YAML: {error_text}")
    }
}

fn split_pair(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.trim_start_matches([' ', '\t', '-']).split_once(':')?;
    Some((key.trim(), value.trim()))
}

/// The name in the list item that holds this line, as far as the layout shows it.
fn event_around(lines: &[&str], index: usize) -> Option<String> {
    let starts_item =
        |line: &&str| line.trim_start().starts_with("- ") || line.starts_with(char::is_alphabetic);
    let first = lines.get(..=index)?.iter().rposition(starts_item)?;
    let rest = lines[first + 1..].iter().take_while(|line| !starts_item(line));
    let item = std::iter::once(&lines[first]).chain(rest);
    let (_, name) = item.filter_map(|line| split_pair(line)).find(|(key, _)| *key == "name")?;
    Some(name.split(" #").next()?.trim_matches([' ', '"', '\'']).to_owned())
}
