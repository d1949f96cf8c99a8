//! A lock that only a supervisor holds. When it is free, the runs of that supervisor are lost.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use fs2::FileExt;

use super::file_lock::FileLock;
use super::{Result, State, at, remove};
use crate::model::record::RunId;

/// Names the process that is responsible for an open run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Owner(pub(super) RunId);

/// Dropping it leaves its file behind, so that the next tick looks for lost runs.
pub struct OwnerLock {
    pub owner: Owner,
    _lock: FileLock,
}

impl State {
    fn owner_file(&self, owner: Owner) -> PathBuf {
        self.folder.join("live").join(owner.0.to_string())
    }

    pub fn register_owner(&self) -> Result<OwnerLock> {
        let owner = Owner(RunId::random());
        let path = self.owner_file(owner);
        // The folder lock keeps `forget_owner` from removing the file before it is locked.
        let _folder_lock = self.folder.lock_folder()?;
        let file = self.folder.create(&path, File::options().read(true))?;
        FileExt::lock_exclusive(&file).map_err(at(&path))?;
        Ok(OwnerLock { owner, _lock: FileLock(file) })
    }

    /// For a supervisor that has closed all its runs.
    pub fn unregister_owner(&self, owner_lock: &OwnerLock) -> Result<()> {
        remove(&self.owner_file(owner_lock.owner)).map(drop)
    }

    /// Notes that a run started although its start could not be recorded, so that nobody serves
    /// it again. A file's length can be set on a full disk.
    pub fn mark_unreliable(&self, owner: Owner) {
        let _ = File::options().write(true).open(self.owner_file(owner)).and_then(|file| file.set_len(1));
    }

    /// Whether the runs that this supervisor left queued truly never started.
    pub fn was_reliable(&self, owner: Owner) -> bool {
        !fs::metadata(self.owner_file(owner)).is_ok_and(|metadata| metadata.len() > 0)
    }

    pub fn is_alive(&self, owner: Owner) -> bool {
        // A shared lock, so that two processes that check at once do not mistake each other for the owner.
        let look = File::open(self.owner_file(owner)).and_then(|file| FileExt::try_lock_shared(&file));
        look.is_err_and(|error| error.kind() != io::ErrorKind::NotFound)
    }

    /// The supervisors that ended without unregistering.
    pub fn dead_owners(&self) -> Vec<Owner> {
        let entries = fs::read_dir(self.folder.join("live")).into_iter().flatten().flatten();
        let owners = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Owner);
        owners.filter(|owner| !self.is_alive(*owner)).collect()
    }

    /// Removes a dead supervisor's file, unless it still has runs to be closed.
    pub fn forget_owner(&self, owner: Owner) -> Result<()> {
        let store = self.store()?;
        let _folder_lock = self.folder.lock_folder()?;
        if !self.is_alive(owner) && !store.has_open_runs(owner)? {
            remove(&self.owner_file(owner))?;
        }
        Ok(())
    }
}
