//! The rules for an app.

use std::path::Path;

use chrono::{DateTime, TimeDelta, Utc};

use crate::model::app_alerts::Fault;
use crate::model::event::Schedule;
use crate::model::known_schedule::{Content, KnownSchedule, ScheduleFile};
use crate::model::name::Name;
use crate::text::brief;

/// Ticks that stay away this long count as stopped.
const TICK_SILENCE_LIMIT: TimeDelta = TimeDelta::minutes(3);

#[derive(Clone)]
pub struct AppProblem {
    /// `None` if it may concern any app of the schedule.
    pub app: Option<Name>,
    pub fault: Fault,
    pub text: String,
}

impl AppProblem {
    pub fn of_all((fault, text): (Fault, String)) -> Self {
        Self { app: None, fault, text }
    }

    pub fn of_redis(app: &Name, cause: &str) -> Self {
        Self { app: Some(app.clone()), fault: Fault::Redis, text: cause.to_owned() }
    }

    pub fn concerns(&self, app: &Name) -> bool {
        self.app.as_ref().is_none_or(|own| own == app)
    }
}

/// Whether [`of_schedule`] may find anything, and needs the last sound schedule to tell.
pub fn is_suspect(schedule: &Schedule) -> bool {
    !schedule.errors.is_empty() || schedule.files.iter().any(is_empty)
}

/// The events that its errors name. `None` if a whole file may have lost its events.
pub fn invalid_events(schedule: &Schedule) -> Option<Vec<&str>> {
    let named: Option<Vec<&str>> = schedule.errors.iter().map(|error| error.event.as_deref()).collect();
    named.filter(|_| !schedule.files.iter().any(is_empty))
}

fn is_empty(file: &ScheduleFile) -> bool {
    matches!(file.content, Content::Blank | Content::EmptyFolder)
}

pub fn of_schedule(schedule: &Schedule, known: &KnownSchedule) -> Vec<AppProblem> {
    let mut problems = Vec::new();
    // A file that is cut off may have lost its `app` too.
    let app_of = |file: &ScheduleFile| {
        let earlier = known.files.iter().map(|known| &known.file).find(|earlier| earlier.path == file.path);
        earlier.unwrap_or(file).app.clone()
    };
    for errors in schedule.errors.chunk_by(|a, b| a.file == b.file) {
        let file =
            schedule.files.iter().find(|file| errors.first().is_some_and(|error| error.file == file.label));
        let app = file.and_then(app_of);
        problems.extend(errors.iter().map(|error| AppProblem {
            app: app.clone(),
            fault: Fault::InvalidSchedule,
            text: match schedule.generated.errors_with_fallback.contains(error) {
                true => format!("a generator has failed, but its last good list still runs: {error}"),
                false => format!("the schedule is invalid: {error}"),
            },
        }));
    }
    for file in schedule.files.iter().filter(|file| !has_error(schedule, file)) {
        let lost = lost_files(file, known);
        problems.extend(lost.map(|earlier| AppProblem {
            app: earlier.app.clone(),
            fault: Fault::EmptiedSchedule,
            text: emptied(file, earlier),
        }));
    }
    problems
}

pub fn is_sound(schedule: &Schedule, file: &ScheduleFile, known: &KnownSchedule) -> bool {
    !has_error(schedule, file) && lost_files(file, known).next().is_none()
}

fn has_error(schedule: &Schedule, file: &ScheduleFile) -> bool {
    schedule.errors.iter().any(|error| error.file == file.label)
}

/// The files that had events where this one is empty.
fn lost_files<'a>(
    file: &'a ScheduleFile,
    known: &'a KnownSchedule,
) -> impl Iterator<Item = &'a ScheduleFile> {
    let earlier = is_empty(file).then(|| known.before(file)).into_iter().flatten();
    earlier.map(|known| &known.file).filter(|earlier| earlier.content == Content::Events)
}

fn emptied(file: &ScheduleFile, earlier: &ScheduleFile) -> String {
    let (name, label) = (Path::new(&earlier.path).file_name().unwrap_or_default().display(), &file.label);
    let what = match file.content {
        Content::EmptyFolder => format!("the folder {label} is empty, and the events of its {name} are gone"),
        _ => format!("{label} had events, and now is blank or stops before the first"),
    };
    format!("{what}; {}", file.advice())
}

pub fn of_ticks(app: &Name, last: DateTime<Utc>, now: DateTime<Utc>) -> Option<AppProblem> {
    let silence = Some(now - last).filter(|silence| *silence > TICK_SILENCE_LIMIT)?.to_std().ok()?;
    let text = format!("no tick of {app} for {}; is cron or `sched work` running?", brief(silence));
    Some(AppProblem { app: Some(app.clone()), fault: Fault::NoTick, text })
}

pub fn of_twins(node: &Name) -> String {
    format!(
        "two executors have the name {node}, so they share one queue and get one shard of a broadcast; give each its \
         own --node"
    )
}

pub fn of_lost_keys(app: &Name) -> String {
    format!(
        "Redis has lost the keys of {app}, as by FLUSHDB or a restart without its data. Its pauses, claims and history \
         are lost: set any pauses again, and note that a slot which was served could run again"
    )
}

pub fn of_removed_output(app: &Name) -> String {
    format!(
        "Redis reached its maxmemory, so the oldest output of {app} was removed; raise it, or set `keep_output`"
    )
}
