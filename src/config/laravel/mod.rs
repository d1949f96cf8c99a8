//! A Laravel application's listing to events.

pub mod names;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::import::ImportedEvent;
use super::node::Node;
use crate::model::callee::Callee;
use crate::model::key::Key;
use crate::model::laravel::{LaravelApp, LaravelTask, ListedTask, Listing};
use crate::model::name::Name;
use crate::text::quoted;

/// The expiry of a plain `withoutOverlapping()`.
const DEFAULT_LOCK_MINUTES: u64 = 1440;

/// Each run is sent its group's fingerprints, so a larger group's tasks must keep their arguments.
const MOST_LISTED: usize = 100;

#[derive(Default)]
pub struct Listed {
    pub nodes: Vec<Node<'static>>,
    /// The tasks that are not among them.
    pub errors: Vec<(Name, String)>,
    pub note: Option<String>,
    pub reads_system_clock: bool,
}

/// `text` is a listing whose tasks have their names.
pub fn events(app: &LaravelApp, text: &str) -> Result<Listed, String> {
    let listing: Listing = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let note = |reads| format!("{} is listed at every tick, since it reads {reads}", app.folder.display());
    let reads_system_clock = listing.reads.system_clock.is_some();
    let mut listed = Listed { note: listing.reads.any().map(note), reads_system_clock, ..Listed::default() };
    let groups = fingerprints_by_group(&listing);
    for task in &listing.tasks {
        let callee = Callee::Laravel(LaravelTask {
            app: app.clone(),
            id: task.id.clone(),
            listed: groups.get(task.group()).cloned().unwrap_or_default(),
            summary: task.summary.clone(),
            family: Some(names::family_of(task)).filter(|family| *family != task.name),
            may_vanish: listing.reads.data.is_some(),
        });
        match keys_of(task, [(Key::Command, Node::of_callee(callee))]) {
            Ok(mut event) => {
                if !task.is_in_environment {
                    event.set(Key::Enabled, "false");
                }
                listed.nodes.push(event.node());
            }
            Err(message) => listed.errors.push((task.name.clone(), message)),
        }
    }
    Ok(listed)
}

fn fingerprints_by_group(listing: &Listing) -> HashMap<&str, Arc<[String]>> {
    let (mut groups, mut seen) = (HashMap::<&str, Vec<String>>::new(), HashSet::new());
    for task in listing.tasks.iter().filter(|task| seen.insert((task.group(), &task.fingerprint))) {
        groups.entry(task.group()).or_default().push(task.fingerprint.clone());
    }
    groups.retain(|_, fingerprints| fingerprints.len() <= MOST_LISTED);
    groups.into_iter().map(|(group, fingerprints)| (group, fingerprints.into())).collect()
}

/// What the scheduler must know of a task. `action` says how to run it.
pub fn keys_of(
    task: &ListedTask,
    action: impl IntoIterator<Item = (Key, Node<'static>)>,
) -> Result<ImportedEvent, String> {
    // Six fields would be read here as starting with the seconds.
    if !task.is_expression_valid {
        return Err(format!("Laravel cannot read its timing, {}", quoted(&task.expression)));
    }
    let mut event = ImportedEvent::default();
    event.set(Key::Name, task.name.as_str());
    if ![task.name.as_str(), &task.subject, ""].contains(&task.description.trim()) {
        event.set(Key::Description, &task.description);
    }
    event.keys.extend(action);
    let seconds = task.repeat_seconds.map(|seconds| format!("*/{seconds} ")).unwrap_or_default();
    event.set(Key::Cron, format!("{seconds}{}", task.expression));
    event.set(Key::Timezone, zone_name(&task.timezone));
    match task.lock_minutes {
        Some(0 | DEFAULT_LOCK_MINUTES) => event.set(Key::WithoutOverlapping, "true"),
        // No duration is longer than a century.
        Some(minutes) => event.set(Key::WithoutOverlapping, format!("{}m", minutes.min(50_000_000))),
        // Laravel makes the repeats one after another.
        None if task.repeat_seconds.is_some() && !task.is_in_background => {
            event.set(Key::WithoutOverlapping, "true")
        }
        None => {}
    }
    for (key, is_set) in
        [(Key::RunInBackground, task.is_in_background), (Key::EvenWhenPaused, task.even_when_paused)]
    {
        if is_set {
            event.set(key, "true");
        }
    }
    Ok(event)
}

/// PHP also takes an offset. These zones have one all year, and those of whole hours have the opposite sign.
fn zone_name(written: &str) -> String {
    const UNEVEN: [(&str, &str); 8] = [
        ("-09:30", "Pacific/Marquesas"),
        ("+03:30", "Asia/Tehran"),
        ("+04:30", "Asia/Kabul"),
        ("+05:30", "Asia/Kolkata"),
        ("+05:45", "Asia/Kathmandu"),
        ("+06:30", "Asia/Yangon"),
        ("+08:45", "Australia/Eucla"),
        ("+09:30", "Australia/Darwin"),
    ];
    match written.strip_suffix(":00").and_then(|hours| hours.parse::<i8>().ok()) {
        Some(hours) => format!("Etc/GMT{:+}", hours.saturating_neg()),
        None => {
            UNEVEN.iter().find(|(offset, _)| *offset == written).map_or(written, |(_, zone)| zone).to_owned()
        }
    }
}
