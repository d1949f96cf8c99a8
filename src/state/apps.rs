//! Small files for each app. They are not in the database so that an idle tick need not open it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use chrono::{DateTime, Utc};

use super::folder::Folder;
use super::{Result, State, absent_as_none, at, file_name, remove};
use crate::model::name::{EventId, Name, stable_hash};
use crate::model::record::RunId;
use crate::model::secret::Secret;
use crate::sys::host_name;

/// Written by each tick.
#[derive(Clone, Copy)]
pub struct Heartbeat {
    pub at: DateTime<Utc>,
    /// A hash of the events that the tick registered in the database.
    pub fingerprint: u64,
}

fn read_stamp(path: PathBuf) -> Option<Heartbeat> {
    let text = fs::read_to_string(path).ok()?;
    let (millis, fingerprint) = text.trim().split_once(' ')?;
    let at = DateTime::from_timestamp_millis(millis.parse().ok()?)?;
    Some(Heartbeat { at, fingerprint: u64::from_str_radix(fingerprint, 16).ok()? })
}

/// It leaves out the passwords, which could be guessed from it.
fn server_hash(url: Option<&Secret>) -> u64 {
    let after_login = url.and_then(|url| url.reveal().split('?').next()?.rsplit('@').next());
    stable_hash(after_login.unwrap_or_default())
}

impl Folder {
    fn write_stamp(&self, path: PathBuf, stamp: Heartbeat) -> Result<()> {
        self.write_file(
            &path,
            format!("{} {:016x}\n", stamp.at.timestamp_millis(), stamp.fingerprint).as_bytes(),
        )
    }

    /// Makes the next tick of each app register its events in the database again.
    pub(super) fn forget_registrations(&self) {
        for app in fs::read_dir(self.join("apps")).into_iter().flatten().flatten() {
            let path = app.path().join("tick");
            if let Some(last) = read_stamp(path.clone()) {
                // If this fails, they are registered within a day.
                let _ = self.write_stamp(path, Heartbeat { fingerprint: 0, ..last });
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

    pub fn last_tick(&self, app: &Name) -> Option<Heartbeat> {
        read_stamp(self.app_file(app, "tick"))
    }

    pub fn note_tick(&self, app: &Name, heartbeat: Heartbeat) -> Result<()> {
        self.folder.write_stamp(self.app_file(app, "tick"), heartbeat)
    }

    /// When the app's keys in the Redis at this URL were created, as of this host's last tick.
    pub fn keys_created_at(&self, app: &Name, url: Option<&Secret>) -> Option<DateTime<Utc>> {
        let stamp = read_stamp(self.app_file(app, "redis"))?;
        (stamp.fingerprint == server_hash(url)).then_some(stamp.at)
    }

    pub fn note_keys_created_at(&self, app: &Name, url: Option<&Secret>, at: DateTime<Utc>) -> Result<()> {
        self.folder.write_stamp(self.app_file(app, "redis"), Heartbeat { at, fingerprint: server_hash(url) })
    }

    /// For `test --cron-env`.
    pub fn note_path(&self, app: &Name, path: &OsStr) -> Result<()> {
        self.folder.write_file(&self.app_file(app, "path"), path.as_encoded_bytes())
    }

    /// The last tick's `PATH`. Root must not look for programs where another account says.
    pub fn path_of_ticks(&self, app: &Name) -> Option<String> {
        let file = File::open(self.app_file(app, "path")).ok()?;
        let is_own = file.metadata().ok()?.uid() == rustix::process::geteuid().as_raw();
        std::io::read_to_string(file).ok().filter(|path| is_own && !path.is_empty())
    }

    /// Ends the sub-minute repeats of every tick that is running now.
    pub fn interrupt(&self, app: &Name) -> Result<()> {
        self.folder.write_stamp(
            self.app_file(app, "interrupt"),
            Heartbeat { at: Utc::now(), fingerprint: fastrand::u64(..) },
        )
    }

    /// Changes with each [`State::interrupt`], whatever the clock does.
    pub fn interruption(&self, app: &Name) -> Option<u64> {
        read_stamp(self.app_file(app, "interrupt")).map(|stamp| stamp.fingerprint)
    }

    /// Has the app's generators asked again, since an answer has proved to be stale.
    pub fn outdate_answers(&self, app: &Name) -> Result<()> {
        self.folder.write_stamp(self.app_file(app, "outdated"), Heartbeat { at: Utc::now(), fingerprint: 0 })
    }

    pub fn answers_outdated_at(&self, app: &Name) -> Option<DateTime<Utc>> {
        read_stamp(self.app_file(app, "outdated")).map(|stamp| stamp.at)
    }

    fn complaint_file(&self, schedule: &str) -> PathBuf {
        self.folder.join("complaints").join(file_name(schedule))
    }

    pub fn has_printed_errors(&self, schedule: &str) -> bool {
        self.complaint_file(schedule).exists()
    }

    /// Whether these errors of a schedule are new, or were last printed an hour ago or more.
    pub fn should_print_errors(&self, schedule: &str, errors: Option<u64>, now: DateTime<Utc>) -> bool {
        let path = self.complaint_file(schedule);
        let Some(fingerprint) = errors else {
            let _ = remove(&path);
            return false;
        };
        let last = read_stamp(path.clone()).filter(|last| last.fingerprint == fingerprint);
        let due = last.is_none_or(|last| (now - last.at).abs().num_hours() >= 1);
        if due {
            // If this fails the errors are only printed more often.
            let _ = self.folder.write_stamp(path, Heartbeat { at: now, fingerprint });
        }
        due
    }

    /// Leaves a message for the next tick to print, from a supervisor that has no output.
    pub fn leave_message(&self, app: &Name, message: &str) -> Result<()> {
        const MAX: u64 = 1 << 20;
        let path = self.app_file(app, "untold");
        let mut file = self.folder.create(&path, File::options().append(true))?;
        if file.metadata().is_ok_and(|metadata| metadata.len() > MAX) {
            return Ok(());
        }
        file.write_all(format!("{message}\n").as_bytes()).map_err(at(&path))
    }

    /// The messages left since the last call. Of several callers only one gets them.
    pub fn take_messages(&self, app: &Name) -> Option<String> {
        let taken = self.app_file(app, &format!("untold-{}", RunId::random()));
        absent_as_none(fs::rename(self.app_file(app, "untold"), &taken)).ok()??;
        let bytes = fs::read(&taken).ok()?;
        let _ = remove(&taken);
        Some(String::from_utf8_lossy(&bytes).trim_end().to_owned()).filter(|text| !text.is_empty())
    }
}
