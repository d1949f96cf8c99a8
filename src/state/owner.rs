//! A lock that only a supervisor holds. When it is free, the runs of that supervisor are lost.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;

use fs2::FileExt;
use serde::{Deserialize, Serialize};

use super::file_lock::FileLock;
use super::folder::Folder;
use super::{Result, State, at, entries_in, remove};
use crate::model::record::RunId;
use crate::sys::lock_unpoisoned;

/// Names the process that is responsible for an open run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Owner(pub(super) RunId);

/// Dropping it leaves its file behind, so that the next tick looks for lost runs.
pub struct OwnerLock {
    pub owner: Owner,
    lock: Mutex<FileLock>,
}

impl Folder {
    pub(super) fn owner_file(&self, owner: Owner) -> PathBuf {
        self.join("live").join(owner.0.to_string())
    }

    /// The mark is the file's length, which can be set on a full disk.
    pub(super) fn mark_unreliable(&self, owner: Owner) {
        let _ = File::options().write(true).open(self.owner_file(owner)).and_then(|file| file.set_len(1));
    }
}

impl State {
    pub fn register_owner(&self) -> Result<OwnerLock> {
        self.prepare()?;
        let owner = Owner(RunId::random());
        Ok(OwnerLock { owner, lock: Mutex::new(self.lock_owner_file(owner)?) })
    }

    fn lock_owner_file(&self, owner: Owner) -> Result<FileLock> {
        let path = self.folder.owner_file(owner);
        // The folder lock keeps `forget_owner` from removing the file before it is locked.
        let _folder_lock = self.folder.lock_folder()?;
        let file = self.folder.create(&path, File::options().read(true))?;
        FileExt::lock_exclusive(&file).map_err(at(&path))?;
        Ok(FileLock(file))
    }

    /// If its file has been deleted, or replaced by a copy, its runs would be taken for lost.
    pub fn renew_owner(&self, OwnerLock { owner, lock }: &OwnerLock) -> Result<()> {
        let mut lock = lock_unpoisoned(lock);
        if !self.is_alive(*owner) && !self.folder.is_gone_for_good() {
            *lock = self.lock_owner_file(*owner)?;
            self.mark_unreliable(*owner);
        }
        Ok(())
    }

    /// For a supervisor that has closed all its runs.
    pub fn unregister_owner(&self, owner_lock: &OwnerLock) -> Result<()> {
        remove(&self.folder.owner_file(owner_lock.owner)).map(drop)
    }

    /// Notes that a run started although its start could not be recorded, so that nobody serves
    /// it again.
    pub fn mark_unreliable(&self, owner: Owner) {
        self.folder.mark_unreliable(owner);
    }

    /// Whether the runs that this supervisor left queued truly never started.
    pub fn was_reliable(&self, owner: Owner) -> bool {
        fs::metadata(self.folder.owner_file(owner)).is_ok_and(|metadata| metadata.len() == 0)
    }

    pub fn is_alive(&self, owner: Owner) -> bool {
        // A shared lock, so that two processes that check at once do not mistake each other for the owner.
        let look = File::open(self.folder.owner_file(owner)).and_then(|file| FileExt::try_lock_shared(&file));
        look.is_err_and(|error| error.kind() != io::ErrorKind::NotFound)
    }

    /// The supervisors that ended without unregistering.
    pub fn dead_owners(&self) -> Vec<Owner> {
        let entries = entries_in(&self.folder.join("live"));
        let owners = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Owner);
        owners.filter(|owner| !self.is_alive(*owner)).collect()
    }

    /// Removes a dead supervisor's file, unless it still has runs to be closed.
    pub fn forget_owner(&self, owner: Owner) -> Result<()> {
        // Asked before the folder is locked, since rebuilding the database takes that lock too.
        if self.is_alive(owner) || self.store().has_open_runs(owner)? {
            return Ok(());
        }
        let _folder_lock = self.folder.lock_folder()?;
        if !self.is_alive(owner) {
            remove(&self.folder.owner_file(owner))?;
        }
        Ok(())
    }
}
