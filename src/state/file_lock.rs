//! The locks that `sched` itself holds on files of the state folder.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use fs2::FileExt;

use super::folder::Folder;
use super::{Result, State, at, file_name};
use crate::model::name::EventId;
use crate::sys::lock_unpoisoned;

/// Released on drop.
pub struct FileLock(pub(super) File);

impl FileLock {
    /// `None` if someone else has it.
    pub(super) fn take(file: File) -> io::Result<Option<Self>> {
        match FileExt::try_lock_exclusive(&file) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            other => other.map(|()| Some(Self(file))),
        }
    }

    /// For a lock that is held only briefly, unless its holder was suspended. That must not hang us.
    pub(super) fn take_within(
        path: &Path,
        limit: Duration,
        open: impl Fn() -> Result<File>,
    ) -> Result<Option<Self>> {
        let (deadline, mut pause) = (Instant::now() + limit, Duration::from_micros(50));
        loop {
            let lock = Self::take(open()?).map_err(at(path))?;
            if lock.is_some() || Instant::now() > deadline {
                return Ok(lock);
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(2));
        }
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough: a daemon that the job left has the same descriptor.
        let _ = FileExt::unlock(&self.0);
    }
}

pub(super) struct FolderLock {
    _lock: FileLock,
    _threads: MutexGuard<'static, ()>,
}

impl Folder {
    pub(super) fn lock_folder(&self) -> Result<FolderLock> {
        static THREADS: Mutex<()> = Mutex::new(());
        let threads = lock_unpoisoned(&THREADS);
        // The file's name is part of format 1.
        let path = self.join("locks/gate");
        let open = || self.create(&path, File::options().read(true));
        let lock = FileLock::take_within(&path, Duration::from_secs(15), open)?;
        let lock = lock.ok_or_else(|| at(&path)(io::Error::other("another process has held it for 15s")))?;
        Ok(FolderLock { _lock: lock, _threads: threads })
    }
}

impl State {
    /// Held by the one run of this event that may wait for its lock. `None` if another waits already.
    pub fn take_wait_lock(&self, event: &EventId) -> Result<Option<FileLock>> {
        self.lock_event_file(event, "wait")
    }

    /// Nobody takes these locks only to test them, so they need no folder lock.
    pub(super) fn lock_event_file(&self, event: &EventId, purpose: &str) -> Result<Option<FileLock>> {
        let path = self.folder.join("locks").join(format!("{}.{purpose}", file_name(&event.to_string())));
        FileLock::take(self.folder.create(&path, File::options().read(true))?).map_err(at(&path))
    }
}
