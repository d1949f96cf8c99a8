//! The last sound version of each schedule that has ticked here.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Result, State, entries_in, file_name, is_own, remove};
use crate::model::event::Schedule;
use crate::model::known_schedule::KnownSchedule;
use crate::model::name::{Name, stable_hash};

/// Beyond this many, those whose files are gone are forgotten.
const KEPT: usize = 50;

/// Tells one crontab line from another in the same state folder.
pub struct ScheduleKey(pub(super) String);

impl ScheduleKey {
    /// The apps count only for a schedule that has no files.
    pub fn new(sources: &[String], apps: &[Name], environment: &str) -> Self {
        let apps = apps.iter().filter(|_| sources.is_empty()).map(Name::as_str);
        let parts: Vec<&str> = sources.iter().map(String::as_str).chain(apps).chain([environment]).collect();
        Self(file_name(&parts.join("\n")))
    }

    pub fn of(schedule: &Schedule, environment: &str) -> Self {
        let mut apps: Vec<Name> =
            schedule.salvaged.iter().map(|job| &job.id.app).chain(&schedule.apps).cloned().collect();
        apps.sort();
        apps.dedup();
        Self::new(&schedule.sources, &apps, environment)
    }

    pub fn hash(&self) -> String {
        format!("{:016x}", stable_hash(&self.0))
    }
}

impl State {
    fn schedule_file(&self, key: &ScheduleKey) -> PathBuf {
        self.folder.join("schedules").join(&key.0)
    }

    pub fn knows_schedule(&self, key: &ScheduleKey) -> bool {
        self.schedule_file(key).exists()
    }

    fn encode(&self, schedule: &KnownSchedule) -> Vec<u8> {
        // Root's addresses are not for the folder's owner to read.
        let is_secret = schedule.contacts().next().is_some() && self.folder.host_account().is_some();
        let public = is_secret.then(|| schedule.without_contacts());
        serde_json::to_vec(public.as_ref().unwrap_or(schedule)).unwrap_or_default()
    }

    pub fn has_kept(&self, key: &ScheduleKey, schedule: &KnownSchedule) -> bool {
        fs::read(self.schedule_file(key)).is_ok_and(|kept| kept == self.encode(schedule))
    }

    pub fn keep_schedule(&self, key: &ScheduleKey, schedule: &KnownSchedule) -> Result<()> {
        if self.has_kept(key, schedule) {
            return Ok(());
        }
        self.prepare()?;
        self.folder.replace_file(&self.schedule_file(key), &self.encode(schedule))?;
        for old in self.schedule_files().into_iter().skip(KEPT) {
            if read(&old)
                .is_none_or(|old| old.files.iter().all(|known| !Path::new(&known.file.path).exists()))
            {
                remove(&old)?;
            }
        }
        Ok(())
    }

    /// The one with this key or, since a person may name the same files otherwise than cron does, the
    /// latest that had any of them.
    pub fn known_schedule(&self, key: &ScheduleKey, schedule: &Schedule) -> KnownSchedule {
        let shares_a_file =
            |known: &KnownSchedule| schedule.files.iter().any(|file| known.before(file).next().is_some());
        let other = || self.schedule_files().iter().filter_map(|path| read(path)).find(shares_a_file);
        read(&self.schedule_file(key)).or_else(other).unwrap_or_default()
    }

    /// The latest first.
    fn schedule_files(&self) -> Vec<PathBuf> {
        let mut files: Vec<_> = entries_in(&self.folder.join("schedules")).collect();
        files.sort_by_cached_key(|file| {
            std::cmp::Reverse(file.metadata().and_then(|found| found.modified()).ok())
        });
        files.iter().map(fs::DirEntry::path).collect()
    }
}

fn read(path: &Path) -> Option<KnownSchedule> {
    let (mut file, mut json) = (File::open(path).ok()?, Vec::new());
    file.read_to_end(&mut json).ok()?;
    let known: KnownSchedule = serde_json::from_slice(&json).ok()?;
    // Whoever wrote it could have put any hook in it.
    Some(if is_own(&file.metadata().ok()?) { known } else { known.without_contacts() })
}
