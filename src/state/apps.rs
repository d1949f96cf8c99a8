//! Small files for each app. They are not in the database so that an idle tick need not open it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::PathBuf;

use chrono::{DateTime, Utc};

use super::folder::Folder;
use super::{Result, State, entries_in, file_name, is_own};
use crate::model::name::{EventId, Name, stable_hash};
use crate::model::secret::Secret;
use crate::sys::host_name;

/// A file of one line, with a time and a number.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub at: DateTime<Utc>,
    /// Of what the time is about. In a heartbeat, the events that the tick registered in the database.
    pub fingerprint: u64,
}

pub(super) fn read_stamp(path: PathBuf) -> Option<Stamp> {
    let text = fs::read_to_string(path).ok()?;
    let (millis, fingerprint) = text.trim().split_once(' ')?;
    let at = DateTime::from_timestamp_millis(millis.parse().ok()?)?;
    Some(Stamp { at, fingerprint: u64::from_str_radix(fingerprint, 16).ok()? })
}

/// It leaves out the passwords, which could be guessed from it.
fn server_hash(url: Option<&Secret>) -> u64 {
    let after_login = url.and_then(|url| url.reveal().split('?').next()?.rsplit('@').next());
    stable_hash(after_login.unwrap_or_default())
}

impl Folder {
    pub(super) fn write_stamp(&self, path: PathBuf, stamp: Stamp) -> Result<()> {
        self.write_file(
            &path,
            format!("{} {:016x}\n", stamp.at.timestamp_millis(), stamp.fingerprint).as_bytes(),
        )
    }

    /// Makes the next tick of each app register its events in the database again.
    pub(super) fn forget_registrations(&self) {
        for app in entries_in(&self.join("apps")) {
            let path = app.path().join("tick");
            if let Some(last) = read_stamp(path.clone()) {
                // If this fails, they are registered within a day.
                let _ = self.write_stamp(path, Stamp { fingerprint: 0, ..last });
            }
        }
    }
}

impl State {
    pub(super) fn app_file(&self, app: &Name, name: &str) -> PathBuf {
        self.folder.join(["apps", &file_name(app.as_str()), name].join("/"))
    }

    pub(super) fn event_file(&self, event: &EventId, purpose: &str) -> PathBuf {
        self.app_file(&event.app, &format!("{purpose}-{}", file_name(event.name.as_str())))
    }

    /// Tells this host's scheduler from the others of a fleet, and from another account's.
    pub fn host_id(&self) -> String {
        format!("{:016x}", stable_hash(format!("{} {}", host_name(), self.folder.display())))
    }

    pub fn last_tick(&self, app: &Name) -> Option<Stamp> {
        read_stamp(self.app_file(app, "tick"))
    }

    pub fn note_tick(&self, app: &Name, heartbeat: Stamp) -> Result<()> {
        self.folder.write_stamp(self.app_file(app, "tick"), heartbeat)
    }

    /// When the app's keys in the Redis at this URL were created, as of this host's last tick.
    pub fn keys_created_at(&self, app: &Name, url: Option<&Secret>) -> Option<DateTime<Utc>> {
        let stamp = read_stamp(self.app_file(app, "redis"))?;
        (stamp.fingerprint == server_hash(url)).then_some(stamp.at)
    }

    pub fn note_keys_created_at(&self, app: &Name, url: Option<&Secret>, at: DateTime<Utc>) -> Result<()> {
        self.folder.write_stamp(self.app_file(app, "redis"), Stamp { at, fingerprint: server_hash(url) })
    }

    /// For `test --cron-env`.
    pub fn note_path(&self, app: &Name, path: &OsStr) -> Result<()> {
        self.folder.write_file(&self.app_file(app, "path"), path.as_encoded_bytes())
    }

    /// The last tick's `PATH`. Root must not look for programs where another account says.
    pub fn path_of_ticks(&self, app: &Name) -> Option<String> {
        let file = File::open(self.app_file(app, "path")).ok()?;
        file.metadata().ok().filter(is_own)?;
        std::io::read_to_string(file).ok().filter(|path| !path.is_empty())
    }

    /// Ends the sub-minute repeats of every tick that is running now.
    pub fn interrupt(&self, app: &Name) -> Result<()> {
        self.folder.write_stamp(
            self.app_file(app, "interrupt"),
            Stamp { at: Utc::now(), fingerprint: fastrand::u64(..) },
        )
    }

    /// Changes with each [`State::interrupt`], whatever the clock does.
    pub fn interruption(&self, app: &Name) -> Option<u64> {
        read_stamp(self.app_file(app, "interrupt")).map(|stamp| stamp.fingerprint)
    }

    /// Has the app's generators asked again, since an answer has proved to be stale.
    pub fn outdate_answers(&self, app: &Name) -> Result<()> {
        self.folder.write_stamp(self.app_file(app, "outdated"), Stamp { at: Utc::now(), fingerprint: 0 })
    }

    pub fn answers_outdated_at(&self, app: &Name) -> Option<DateTime<Utc>> {
        read_stamp(self.app_file(app, "outdated")).map(|stamp| stamp.at)
    }
}
