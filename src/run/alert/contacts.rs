//! Who gets an app's alerts: the addresses in each of its files, as of the file's last sound version.

use std::collections::HashMap;
use std::path::Path;

use crate::config::salvage;
use crate::health::app::{self, AppProblem};
use crate::model::event::Schedule;
use crate::model::job::Job;
use crate::model::known_schedule::{Contact, Content, KnownFile, KnownSchedule, ScheduleFile};
use crate::state::{ScheduleKey, State};

/// The schedule's contacts and its problems. It brings what the state keeps of it up to date.
pub fn gather(
    state: &State,
    key: &ScheduleKey,
    schedule: &Schedule,
    environment: &str,
) -> (Vec<Contact>, Vec<AppProblem>) {
    let mut jobs_by_file: HashMap<&Path, Vec<&Job>> = HashMap::new();
    for event in schedule.events.iter().filter(|event| event.job.alerting.is_some()) {
        jobs_by_file.entry(&event.origin.file).or_default().push(&event.job);
    }
    let present = schedule.files.iter().map(|file| {
        let jobs = jobs_by_file.remove(Path::new(&file.label)).unwrap_or_default();
        KnownFile { file: file.clone(), was_sound: true, contacts: contacts_of(jobs, environment) }
    });
    let mut known = KnownSchedule { files: present.collect(), former: Vec::new() };
    let mut problems = Vec::new();
    if schedule.sources.is_empty() {
        problems = app::of_schedule(schedule, &known);
    } else if app::is_suspect(schedule) || !state.has_kept(key, &known) {
        let earlier = state.known_schedule(key, schedule);
        problems = app::of_schedule(schedule, &earlier);
        let merged = known.files.into_iter().flat_map(|present| {
            match app::is_sound(schedule, &present.file, &earlier) {
                true => vec![present],
                false => in_place_of(present, &earlier, environment),
            }
        });
        known.files = if schedule.files.is_empty() { earlier.files.clone() } else { merged.collect() };
        let alerts = state.app_alerts(key).read();
        let is_owed = |contact: &&Contact| {
            alerts.apps.get(&contact.app).is_some_and(|app| !app.log.is_empty())
                && known.contacts().all(|other| other.app != contact.app)
        };
        known.former = earlier.contacts().filter(is_owed).cloned().collect();
        // Whatever keeps this from being written is reported by the tick's other writes.
        let _ = state.keep_schedule(key, &known);
    }
    let mut contacts =
        contacts_of(jobs_by_file.into_values().flatten().chain(&schedule.salvaged), environment);
    contacts.append(&mut known.former);
    for KnownFile { file, contacts: mut own, .. } in known.files {
        if !problems.is_empty() {
            let present = schedule.files.iter().find(|present| present.succeeds(&file));
            own.iter_mut()
                .for_each(|contact| contact.move_if_gone(present.and_then(|file| file.base.as_deref())));
        }
        contacts.append(&mut own);
    }
    (contacts, problems)
}

/// What counts for a file that is not sound: the last sound version or, failing that, what can be read.
fn in_place_of(present: KnownFile, earlier: &KnownSchedule, environment: &str) -> Vec<KnownFile> {
    let mut kept: Vec<KnownFile> = earlier.before(&present.file).cloned().collect();
    if kept.iter().any(|known| known.was_sound && !known.contacts.is_empty()) {
        return kept;
    }
    let mut readable = contacts_of(&salvage::jobs_in(Path::new(&present.file.label)), environment);
    if readable.is_empty() {
        readable = present.contacts;
    }
    match kept.first_mut() {
        Some(known) if !readable.is_empty() => (known.was_sound, known.contacts) = (false, readable),
        Some(_) => {}
        None => {
            // Once it has been alerted, emptying it is no recovery.
            let content = if readable.is_empty() { present.file.content } else { Content::Events };
            kept.push(KnownFile {
                file: ScheduleFile { content, ..present.file },
                was_sound: false,
                contacts: readable,
            });
        }
    }
    kept
}

fn contacts_of<'a>(jobs: impl IntoIterator<Item = &'a Job>, environment: &str) -> Vec<Contact> {
    Contact::all_of(jobs.into_iter().filter(|job| job.inactive_reason(environment).is_none()))
}
