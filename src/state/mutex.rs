//! File locks that last exactly as long as their job.
//!
//! The job inherits the lock's descriptor, so the lock survives its supervisor and dies with the
//! job. Checking a lock means taking it for an instant, which would make a run skip. So taking
//! and checking both happen under one short lock on the whole folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use fs2::FileExt;

use super::{Result, State, absent_as_none, at, file_name, remove};
use crate::model::name::{EventId, MutexId};
use crate::model::record::RunId;
use crate::model::summary::Holder;
use crate::sys::lock_unpoisoned;

/// A file lock, released on drop.
pub(super) struct FileLock(pub File);

impl FileLock {
    /// `None` if someone else has it.
    pub fn take(file: File) -> io::Result<Option<Self>> {
        match FileExt::try_lock_exclusive(&file) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            other => other.map(|()| Some(Self(file))),
        }
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough: a daemon that the job left has the same descriptor.
        let _ = FileExt::unlock(&self.0);
    }
}

/// A lock that this process has.
pub struct LockGuard {
    lock: FileLock,
    path: PathBuf,
}

impl AsFd for LockGuard {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.lock.0.as_fd()
    }
}

pub enum TryLock {
    Acquired(LockGuard),
    Busy(Holder),
}

pub enum Released {
    WasFree,
    From(Holder),
    /// It belongs to another run than the one that asked.
    Kept,
}

pub(super) struct FolderLock {
    _lock: FileLock,
    _threads: MutexGuard<'static, ()>,
}

impl State {
    pub(super) fn lock_folder(&self) -> Result<FolderLock> {
        static THREADS: Mutex<()> = Mutex::new(());
        let threads = lock_unpoisoned(&THREADS);
        // The file's name is part of format 1.
        let path = self.folder.join("locks/gate");
        // It is held for microseconds, unless its holder was suspended; that must not hang us.
        let deadline = Instant::now() + Duration::from_secs(15);
        let mut pause = Duration::from_micros(50);
        loop {
            if let Some(lock) =
                FileLock::take(self.create(&path, File::options().read(true))?).map_err(at(&path))?
            {
                return Ok(FolderLock { _lock: lock, _threads: threads });
            }
            if Instant::now() > deadline {
                return Err(at(&path)(io::Error::other("another process has held it for 15s")));
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(2));
        }
    }

    fn lock_file(&self, mutex: &MutexId) -> PathBuf {
        self.folder.join("locks").join(file_name(&mutex.to_string()) + ".lock")
    }

    pub fn take_lock(&self, mutex: &MutexId, holder: &Holder) -> Result<TryLock> {
        let path = self.lock_file(mutex);
        let _folder_lock = self.lock_folder()?;
        // Read-only, since the job gets this descriptor.
        match FileLock::take(self.create(&path, File::options().read(true))?).map_err(at(&path))? {
            Some(lock) => {
                self.write_holder(&path, holder)?;
                Ok(TryLock::Acquired(LockGuard { lock, path }))
            }
            None => Ok(TryLock::Busy(read_holder(&path))),
        }
    }

    /// Updates what the lock's file says. `false` if `finish` has taken the lock away.
    pub fn update_holder(&self, guard: &LockGuard, holder: &Holder) -> Result<bool> {
        let _folder_lock = self.lock_folder()?;
        let ours = guard.lock.0.metadata().map_err(at(&guard.path))?.nlink() > 0;
        if ours {
            self.write_holder(&guard.path, holder)?;
        }
        Ok(ours)
    }

    fn write_holder(&self, path: &Path, holder: &Holder) -> Result<()> {
        self.write_file(path, &serde_json::to_vec(holder).unwrap_or_default())
    }

    /// Held by the one run of this event that may wait for its lock. `None` if another waits already.
    pub fn take_wait_lock(&self, event: &EventId) -> Result<Option<LockGuard>> {
        self.lock_event_file(event, "wait")
    }

    /// Nothing merely checks these locks, so they need no folder lock.
    pub(super) fn lock_event_file(&self, event: &EventId, purpose: &str) -> Result<Option<LockGuard>> {
        let path = self.folder.join("locks").join(format!("{}.{purpose}", file_name(&event.to_string())));
        let lock = FileLock::take(self.create(&path, File::options().read(true))?).map_err(at(&path))?;
        Ok(lock.map(|lock| LockGuard { lock, path }))
    }

    /// Whether a lock of this name was ever taken here.
    pub fn knows_lock(&self, mutex: &MutexId) -> bool {
        self.lock_file(mutex).exists()
    }

    pub fn lock_holder(&self, mutex: &MutexId) -> Result<Option<Holder>> {
        if !self.knows_lock(mutex) {
            return Ok(None);
        }
        let _folder_lock = self.lock_folder()?;
        probe(&self.lock_file(mutex))
    }

    /// Frees a lock by replacing its file: the old holder keeps a lock on the old one, so its end
    /// cannot release a successor's. With `only`, it frees no other run's lock.
    pub fn release_lock(&self, mutex: &MutexId, only: Option<RunId>) -> Result<Released> {
        let path = self.lock_file(mutex);
        let _folder_lock = self.lock_folder()?;
        Ok(match probe(&path)? {
            None => Released::WasFree,
            Some(holder) if only.is_some() && holder.run != only => Released::Kept,
            Some(holder) => {
                remove(&path)?;
                self.create(&path, File::options().read(true))?;
                Released::From(holder)
            }
        })
    }
}

fn probe(path: &Path) -> Result<Option<Holder>> {
    let Some(file) = absent_as_none(File::open(path)).map_err(at(path))? else { return Ok(None) };
    Ok(FileLock::take(file).map_err(at(path))?.is_none().then(|| read_holder(path)))
}

fn read_holder(path: &Path) -> Holder {
    fs::read(path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}
