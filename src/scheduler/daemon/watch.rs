//! A schedule that follows its files and its generators.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};

use super::generate::{Generating, Loaded};
use crate::config::{
    self, Files,
    source::{self, Source},
};
use crate::model::diagnostic::Diagnostic;
use crate::model::event::Schedule;
use crate::run::GeneratorRunner;
use crate::sys::lock_unpoisoned;
use crate::timing::Zone;

/// An edit must stay unchanged this long, so that a file is not read half-written.
pub const SETTLE: Duration = Duration::from_millis(200);

/// Files are looked at no more often than this.
const INTERVAL: Duration = Duration::from_millis(700);

pub enum Change {
    None,
    Applied,
    Refused(Vec<Diagnostic>),
}

/// What becomes of an edit that has errors.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnError {
    KeepLastGood,
    /// Its valid events count, as they do for a tick.
    TakeWhatIsValid,
}

pub struct WatchedSchedule {
    on_error: OnError,
    /// `None` if one is a pipe, which cannot be read twice.
    sources: Option<Vec<Source>>,
    current: Mutex<Arc<Schedule>>,
    /// The files as they are now, if those were refused.
    refused: Mutex<Option<Arc<Schedule>>>,
    checks: Mutex<FileChecks>,
}

struct FileChecks {
    /// The files as they were when they were last read.
    read: Vec<Stamp>,
    /// The calendars' files that those named.
    calendars: Vec<PathBuf>,
    /// The files at the last check, if they differed from those.
    changed: Option<Vec<Stamp>>,
    last: Instant,
    /// Someone has asked for them to be read again.
    is_forced: bool,
    generating: Generating,
}

/// A file's path, where that leads, and its inode, size and change time.
type Stamp = (PathBuf, Option<PathBuf>, Option<(u64, u64, i64, i64)>);

impl WatchedSchedule {
    /// Each check resolves the paths again, so a link that a deploy moves is followed.
    pub fn new(sources: Vec<Source>, generators: GeneratorRunner, on_error: OnError) -> Self {
        let is_pipe = |Source { path, .. }: &Source| {
            path.as_os_str() == source::STDIN || (path.exists() && !path.is_file() && !path.is_dir())
        };
        let (files, read) = read_with_stamps(&sources);
        let calendars = files.calendar_files().to_owned();
        let (generating, schedule) = Generating::start(generators, files);
        let checks =
            FileChecks { read, calendars, changed: None, last: Instant::now(), is_forced: false, generating };
        let current = Mutex::new(Arc::new(schedule));
        Self {
            sources: Some(sources).filter(|sources| !sources.iter().any(is_pipe)),
            on_error,
            current,
            refused: Mutex::default(),
            checks: Mutex::new(checks),
        }
    }

    pub fn current(&self) -> Arc<Schedule> {
        lock_unpoisoned(&self.current).clone()
    }

    pub fn refused(&self) -> Option<Arc<Schedule>> {
        lock_unpoisoned(&self.refused).clone()
    }

    pub fn in_files(&self) -> Arc<Schedule> {
        self.refused().unwrap_or_else(|| self.current())
    }

    /// Whether [`WatchedSchedule::refresh`] is soon to have news.
    pub fn is_settling(&self) -> bool {
        let checks = lock_unpoisoned(&self.checks);
        checks.changed.is_some() || checks.generating.is_under_way()
    }

    /// Whether the slots from this time on must wait for a generator.
    pub fn is_behind(&self, now: DateTime<Utc>) -> bool {
        lock_unpoisoned(&self.checks).generating.is_behind(now)
    }

    /// Reads the schedule again if it has changed, or if `forced`.
    pub fn refresh(&self, forced: bool) -> Change {
        let checks = &mut *lock_unpoisoned(&self.checks);
        checks.is_forced |= forced;
        let pause = if checks.changed.is_some() { SETTLE } else { INTERVAL };
        let loaded = if checks.generating.is_under_way() {
            checks.generating.finished()
        } else if checks.is_forced || checks.last.elapsed() >= pause {
            checks.last = Instant::now();
            match self.read_if_changed(checks) {
                Some(files) => checks.generating.load(files, true),
                None => checks.generating.renew(&self.current()),
            }
        } else {
            None
        };
        loaded.map_or(Change::None, |loaded| self.apply(loaded, &mut checks.generating))
    }

    fn read_if_changed(&self, checks: &mut FileChecks) -> Option<Files> {
        let is_forced = std::mem::take(&mut checks.is_forced);
        let sources = self.sources.as_ref()?;
        let now = [stamps(sources), checks.calendars.iter().cloned().map(stamp).collect()].concat();
        if !is_forced && checks.changed.take().as_ref() != Some(&now) {
            checks.changed = Some(now).filter(|now| *now != checks.read);
            return None;
        }
        Zone::forget_all();
        let (files, read) = read_with_stamps(sources);
        (checks.read, checks.calendars, checks.changed) = (read, files.calendar_files().to_owned(), None);
        Some(files)
    }

    fn apply(&self, mut loaded: Loaded, generating: &mut Generating) -> Change {
        let (mut current, new) = (lock_unpoisoned(&self.current), &loaded.schedule);
        // A generator that fails keeps its last good events anyway.
        let is_invalid = loaded.is_edit && new.has_errors_in_files();
        if self.on_error == OnError::KeepLastGood && is_invalid && !is_no_worse(new, &current) {
            let errors = new.errors.clone();
            *lock_unpoisoned(&self.refused) = Some(Arc::new(loaded.schedule));
            return Change::Refused(errors);
        }
        generating.accept(&mut loaded);
        if loaded.is_edit {
            *lock_unpoisoned(&self.refused) = None;
        } else if loaded.schedule.generated.hash == current.generated.hash {
            return Change::None;
        }
        *current = Arc::new(loaded.schedule);
        Change::Applied
    }
}

/// A schedule that had errors from the start may be replaced by one that loses none of its events.
fn is_no_worse(new: &Schedule, old: &Schedule) -> bool {
    let kept: HashSet<_> = new.events.iter().map(|event| event.id()).collect();
    old.has_errors_in_files() && old.events.iter().all(|event| kept.contains(event.id()))
}

/// A stamp is from before its file was read, so that an edit in between is noticed. A calendar's file is not
/// known before that, so one that has only just changed gets a stamp that no later one equals.
fn read_with_stamps(sources: &[Source]) -> (Files, Vec<Stamp>) {
    let (mut read, began) = (stamps(sources), Utc::now() - SETTLE / 4);
    let files = config::read(sources);
    for (file, base, metadata) in files.calendar_files().iter().cloned().map(stamp) {
        let changed =
            metadata.and_then(|(.., seconds, nanos)| DateTime::from_timestamp(seconds, nanos as u32));
        let is_fresh = changed.is_some_and(|changed| (began..=Utc::now()).contains(&changed));
        read.push((file, base, metadata.filter(|_| !is_fresh)));
    }
    (files, read)
}

fn stamps(sources: &[Source]) -> Vec<Stamp> {
    let in_files = sources.iter().filter(|source| source.format.is_text());
    let files = in_files.flat_map(|source| source.files().unwrap_or_else(|_| vec![source.path.clone()]));
    files.map(stamp).collect()
}

fn stamp(file: PathBuf) -> Stamp {
    let metadata =
        file.metadata().ok().map(|found| (found.ino(), found.size(), found.ctime(), found.ctime_nsec()));
    let base = source::base(&file).ok();
    (file, base, metadata)
}
