//! A Laravel application's own tasks. Those that are a plain command line no longer need its schedule.

use super::{Imported, ImportedEvent};
use crate::config::laravel::keys_of;
use crate::config::node::Node;
use crate::model::diagnostic::Diagnostic;
use crate::model::event::DEFAULT_ENVIRONMENT;
use crate::model::job::shell_word;
use crate::model::key::{Key, LaravelTaskKey};
use crate::model::laravel::{LaravelApp, ListedTask, Listing, TaskKind};

const PREAMBLE: &str = "A copy of a Laravel application's tasks, which does not follow its code as `laravel:` would. \
    An event with `laravel_task` has a closure, a filter or a callback, and must stay in the application's schedule.";

/// What `php artisan down` leaves, unless the application keeps that in its cache.
const IS_DOWN: &str = "test -e storage/framework/down";

pub fn read(app: &LaravelApp, listing: &Listing) -> Imported {
    let mut imported = Imported { preamble: vec![PREAMBLE.to_owned()], ..Imported::default() };
    let copied = listing
        .reads
        .any()
        .map(|reads| format!("its schedule reads {reads}, so this copy may soon be stale"));
    imported.diagnostics.extend(copied.map(|message| Diagnostic::warning(&app.folder, None, message)));
    let is_in_production =
        |task: &ListedTask| task.environments.iter().any(|name| name == DEFAULT_ENVIRONMENT);
    if listing
        .tasks
        .iter()
        .any(|task| !task.environments.is_empty() && task.is_in_environment != is_in_production(task))
    {
        let message =
            "its APP_ENV is not `production`; give sched the same name with --env, or other tasks will run";
        imported.diagnostics.push(Diagnostic::warning(&app.folder, None, message));
    }
    for task in &listing.tasks {
        match event(app, task) {
            Ok(event) => imported.events.push(event),
            Err(cause) => {
                imported.postscript.push(format!("NOT IMPORTED, {}: {cause}", task.name));
                let error = Diagnostic::error(&app.folder, None, cause);
                imported.diagnostics.push(Diagnostic { event: Some(task.name.to_string()), ..error });
            }
        }
    }
    imported
}

fn event(app: &LaravelApp, task: &ListedTask) -> Result<ImportedEvent, String> {
    let folder = &*app.folder.to_string_lossy();
    let php = app.php.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ");
    let mut event = if task.needs_php {
        let place =
            [(LaravelTaskKey::Path, folder), (LaravelTaskKey::Php, &php), (LaravelTaskKey::Id, &task.id)];
        let place = place.into_iter().filter(|(_, text)| *text != LaravelApp::DEFAULT_PHP);
        let place = Node::of_map(place.map(|(key, text)| (key.name(), Node::of_text(text))));
        ImportedEvent { comments: vec![task.summary.clone()], ..keys_of(task, [(Key::LaravelTask, place)])? }
    } else {
        let command = match task.kind {
            TaskKind::Artisan => task.summary.replacen(LaravelApp::DEFAULT_PHP, &php, 1),
            _ => task.summary.clone(),
        };
        let mut event = keys_of(task, [(Key::Command, Node::of_text(command))])?;
        if let Some(file) = &task.output {
            event.set(if task.appends_output { Key::AppendOutputTo } else { Key::SendOutputTo }, file);
        }
        if !task.even_in_maintenance {
            event.set(Key::Skip, IS_DOWN);
        }
        event
    };
    event.set(Key::Cwd, folder);
    if !task.environments.is_empty() {
        event.set_list(Key::Environments, &task.environments);
    }
    event.checked()
}
