//! The output of `php artisan schedule:list --json`.

use std::path::Path;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::naming::Names;
use super::{Imported, ImportedEvent};
use crate::model::diagnostic::Diagnostic;
use crate::model::key::Key;
use crate::text::quoted;
use crate::timing::{Draft, Zone};

const UNKNOWNS: [&str; 2] = [
    "Laravel's list does not say which events use withoutOverlapping, runInBackground or onOneServer, nor their \
     when, skip, between, hooks and output files; add those keys by hand",
    "it gives one zone for all events, and `lastDayOfMonth` as a number; compare each with its definition",
];

#[derive(Deserialize)]
struct ListEntry {
    expression: String,
    command: Option<String>,
    description: Option<String>,
    timezone: Option<String>,
    repeat_seconds: Option<u32>,
    environments: Option<Vec<String>>,
}

pub fn read(text: &str, file: &Path) -> Result<Imported, Diagnostic> {
    let entries: Vec<&RawValue> = serde_json::from_str(text).map_err(|error| {
        let message = format!("expected the array that `php artisan schedule:list --json` prints: {error}");
        Diagnostic::error(file, u32::try_from(error.line()).ok(), message)
    })?;
    let mut imported =
        Imported { preamble: vec![format!("{}.", UNKNOWNS.join(". Also, "))], ..Imported::default() };
    imported.diagnostics.extend(UNKNOWNS.map(|message| Diagnostic::warning(file, None, message)));
    let mut names = Names::default();
    let (mut line, mut counted) = (1, 0);
    for (entry, number) in entries.into_iter().zip(1..) {
        let offset = entry.get().as_ptr().addr() - text.as_ptr().addr();
        line += text[std::mem::replace(&mut counted, offset)..offset].matches('\n').count() as u32;
        let listed = serde_json::from_str::<ListEntry>(entry.get()).map_err(|error| error.to_string());
        match listed.and_then(|listed| event(listed, &mut names)) {
            Ok(event) => imported.events.push(ImportedEvent {
                line,
                comments: std::mem::take(&mut imported.postscript),
                ..event
            }),
            Err(cause) => {
                imported.postscript.push(format!("NOT IMPORTED, entry {number}: {cause}"));
                imported.diagnostics.push(Diagnostic::error(
                    file,
                    Some(line),
                    format!("entry {number}: {cause}"),
                ));
            }
        }
    }
    Ok(imported)
}

fn event(listed: ListEntry, names: &mut Names) -> Result<ImportedEvent, String> {
    let command = listed.command.unwrap_or_default();
    let description = listed.description.filter(|description| !description.trim().is_empty());
    // A closure or a queued job is listed with its name, or with its place in the source.
    let is_callback = command.trim().is_empty()
        || ["Closure", "Callback"].contains(&&*command)
        || command.starts_with("Closure at:")
        || (description.as_ref() == Some(&command) && !command.starts_with("php "))
        || (command.contains('\\')
            && command.chars().all(|letter| letter.is_alphanumeric() || "\\_".contains(letter)));
    if is_callback {
        return Err(format!(
            "{} ({}) is a closure or a queued job, which has no command; wrap it in an Artisan command",
            quoted(if command.is_empty() { description.as_deref().unwrap_or("?") } else { &command }),
            listed.expression
        ));
    }
    let expression = match listed.repeat_seconds {
        Some(seconds) => format!("*/{seconds} {}", listed.expression),
        None => listed.expression,
    };
    Draft::cron(&expression)?;
    let mut event = ImportedEvent::default();
    event.set(Key::Name, names.for_command(&command));
    if let Some(description) = description {
        event.set(Key::Description, description);
    }
    event.set(Key::Command, command);
    event.set(Key::Cron, expression);
    if let Some(zone) = listed.timezone {
        event.set(Key::Timezone, Zone::named(&zone)?.name());
    }
    if let Some(environments) = listed.environments.filter(|environments| !environments.is_empty()) {
        event.set_list(Key::Environments, environments);
    }
    event.checked()
}
