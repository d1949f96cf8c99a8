//! Where the alerts of a schedule's apps are logged. They must be sent when the state folder takes no
//! writes, and only once, so the log has two more places to go.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::{FileLock, ScheduleKey, State, file_name, is_own, read_json};
use crate::model::app_alerts::AppAlerts;
use crate::sys::account;

pub struct AppAlertFiles<'a> {
    state: &'a State,
    in_state: PathBuf,
    spare: [PathBuf; 2],
}

impl State {
    pub fn app_alerts(&self, key: &ScheduleKey) -> AppAlertFiles<'_> {
        let name = file_name(&format!("{} {}", self.folder.display(), key.0));
        let own = format!("sched-{}", account::own_id());
        let spare = [std::env::temp_dir(), "/dev/shm".into()].map(|folder| folder.join(&own).join(&name));
        AppAlertFiles { state: self, in_state: self.folder.join("alerts").join(&key.0), spare }
    }
}

impl AppAlertFiles<'_> {
    pub fn read(&self) -> AppAlerts {
        let files = self.spare.iter().filter(|path| is_in_own_folder(path)).chain([&self.in_state]);
        let copies = files.filter_map(|path| read_json::<AppAlerts>(path));
        copies.max_by_key(|copy| copy.revision).unwrap_or_default()
    }

    /// An error if no place can have a lock, and `None` if someone else has it.
    pub fn lock(&self) -> io::Result<Option<FileLock>> {
        let lock_of = |path: &Path| path.with_extension("lock");
        let in_state = self
            .state
            .prepare()
            .and_then(|()| self.state.folder.create(&lock_of(&self.in_state), File::options().read(true)));
        let spare = || self.spare.iter().find_map(|path| create_spare(&lock_of(path)).ok());
        FileLock::take(in_state.ok().or_else(spare).ok_or(io::ErrorKind::ReadOnlyFilesystem)?)
    }

    /// Says whether any place took it.
    pub fn write(&self, alerts: &mut AppAlerts) -> bool {
        alerts.revision = alerts.revision.saturating_add(1);
        let json = serde_json::to_vec(alerts).unwrap_or_default();
        if self.state.prepare().and_then(|()| self.state.folder.replace_file(&self.in_state, &json)).is_ok() {
            for path in self.spare.iter().filter(|path| is_in_own_folder(path)) {
                // One that stays has a lower revision.
                let _ = fs::remove_file(path);
            }
            return true;
        }
        self.spare.iter().any(|path| create_spare(path).and_then(|mut file| file.write_all(&json)).is_ok())
    }
}

fn create_spare(path: &Path) -> io::Result<File> {
    // It may exist. What matters is whose it is.
    let _ = path.parent().map(|folder| DirBuilder::new().mode(0o700).create(folder));
    if is_in_own_folder(path) { File::create(path) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

/// Anyone can make a folder of that name first.
fn is_in_own_folder(path: &Path) -> bool {
    let folder = path.parent().and_then(|folder| fs::symlink_metadata(folder).ok());
    folder.is_some_and(|folder| folder.is_dir() && is_own(&folder) && folder.mode() & 0o022 == 0)
}
