//! File locks that last exactly as long as their job.
//!
//! The job inherits the lock's descriptor, so the lock survives its supervisor and dies with the
//! job. Checking a lock means taking it for an instant, which would make a run skip. So taking
//! and checking both happen under one short lock on the whole folder.
//!
//! A file that is not locked still counts as held in two cases, which its [`LockNote`] reveals: the
//! supervisor has died and the job has closed the descriptor, or the file that the job holds has been
//! deleted or replaced by a copy.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{DirEntryExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use super::file_lock::{FileLock, FolderLock};
use super::folder::{Folder, is_another_accounts};
use super::{Result, State, absent_as_none, at, file_name, remove};
use crate::model::name::{MutexId, stable_hash};
use crate::model::record::RunId;
use crate::model::summary::Holder;
use crate::sys::tree::TreeId;
use crate::sys::{linux, lock_unpoisoned, procfs};

/// What a lock's file says.
#[derive(Default, Serialize, Deserialize)]
struct LockNote {
    #[serde(flatten)]
    holder: Holder,
    /// The file in which this was written. The last release does not note it.
    file: Option<LockFile>,
    /// The holder's processes. `None` once its supervisor has released the lock.
    tree: Option<TreeId>,
}

#[derive(Serialize, Deserialize)]
struct LockFile {
    /// A hash of its real path.
    path: u64,
    inode: u64,
    boot: String,
}

impl LockNote {
    fn parse(bytes: &[u8]) -> Self {
        serde_json::from_slice(bytes).unwrap_or_default()
    }

    fn is_copy_in(&self, inode: u64) -> bool {
        self.file.as_ref().is_some_and(|file| file.inode != inode)
    }

    fn is_of_this_boot(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.boot == linux::boot_id())
    }
}

/// A job's lock, which this process has.
pub struct LockGuard {
    /// Read-only, since the job gets this descriptor.
    lock: FileLock,
    /// It leads to the same file, whatever becomes of the path.
    writer: File,
    folder: Arc<Folder>,
    path: PathBuf,
    note: LockNote,
    length: usize,
}

impl LockGuard {
    /// Updates what the lock's file says. `false` if `finish` has taken the lock away.
    pub fn update(&mut self, run: RunId, pid: Option<i32>, tree: TreeId) -> Result<bool> {
        (self.note.holder.run, self.note.holder.pid, self.note.tree) = (Some(run), pid, Some(tree));
        self.write()?;
        let found = absent_as_none(fs::metadata(&self.path)).map_err(at(&self.path))?;
        let other = found.map(|found| found.ino()).filter(|inode| self.note.is_copy_in(*inode));
        Ok(other.is_none_or(|inode| read_note(&self.path).is_copy_in(inode)))
    }

    pub(super) fn is_at_its_path(&self) -> bool {
        match absent_as_none(fs::metadata(&self.path)) {
            Ok(found) => found.is_some_and(|found| !self.note.is_copy_in(found.ino())),
            Err(_) => true,
        }
    }

    /// In one write, which works on a full disk and shows a reader no half of it.
    fn write(&mut self) -> Result<()> {
        let mut bytes = serde_json::to_vec(&self.note).unwrap_or_default();
        self.length = self.length.max(bytes.len());
        bytes.resize(self.length, b' ');
        self.folder.with_room(&self.path, || self.writer.write_all_at(&bytes, 0))
    }
}

impl Drop for LockGuard {
    fn drop(&mut self) {
        self.note.tree = None;
        // If this fails, a daemon that the job left keeps the lock, and `status` shows that.
        let _ = self.write();
    }
}

impl AsFd for LockGuard {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.lock.0.as_fd()
    }
}

pub enum TryLock {
    Acquired(Box<LockGuard>),
    Busy(Holder),
}

pub enum Released {
    WasFree,
    From(Holder),
    /// It belongs to another run than the one that asked.
    Kept,
}

pub(super) enum Probe {
    /// With the lock, if its file exists.
    Free(Option<FileLock>),
    Held(Holder),
}

/// How fresh the search for displaced holders must be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Show,
    Act,
}

/// The holders of lock files, by the hash of the path at which each took its lock. Searching every
/// process takes a while, so one search serves many locks for a second.
struct Search {
    ended: Instant,
    /// When the folder of locks was created, and its files' inodes, as they were before the search.
    folder_birth: Option<SystemTime>,
    files: HashMap<PathBuf, u64>,
    holders: HashMap<u64, Holder>,
    acted_on: HashSet<u64>,
}

impl Search {
    fn make(folder: &Path) -> Self {
        let folder_birth = birth_of(folder);
        let files = super::entries_in(folder).map(|file| (file.path(), file.ino())).collect();
        let notes = procfs::all_descriptors().filter_map(|descriptor| descriptor.held_lock());
        let notes = notes.map(|(inode, text)| (inode, LockNote::parse(text.as_bytes())));
        // A copy is locked only by whoever is checking it.
        let notes = notes.filter(|(inode, note)| note.is_of_this_boot() && !note.is_copy_in(*inode));
        let holders = notes.filter_map(|(_, note)| Some((note.file?.path, note.holder))).collect();
        Self { ended: Instant::now(), folder_birth, files, holders, acted_on: HashSet::new() }
    }

    /// A file that has gone since may have been taken before it went.
    fn is_outdated_for(&self, folder: &Path, file: &Path) -> bool {
        self.ended.elapsed() > Duration::from_secs(1)
            || birth_of(folder) != self.folder_birth
            || fs::metadata(file).ok().map(|file| file.ino()) != self.files.get(file).copied()
    }
}

fn birth_of(folder: &Path) -> Option<SystemTime> {
    fs::metadata(folder).and_then(|folder| folder.created()).ok()
}

impl State {
    pub(super) fn lock_file(&self, mutex: &MutexId) -> PathBuf {
        self.folder.join("locks").join(file_name(&mutex.to_string()) + ".lock")
    }

    pub fn take_lock(&self, mutex: &MutexId, holder: Holder, tree: TreeId) -> Result<TryLock> {
        let path = self.lock_file(mutex);
        loop {
            match self.take_lock_file(&self.folder.lock_folder()?, &path, holder.clone(), tree.clone())? {
                // It was deleted before it had its note, by which alone others would have found it.
                TryLock::Acquired(guard) if !guard.is_at_its_path() => {}
                result => return Ok(result),
            }
        }
    }

    pub(super) fn take_lock_file(
        &self,
        _: &FolderLock,
        path: &Path,
        holder: Holder,
        tree: TreeId,
    ) -> Result<TryLock> {
        let path = path.to_owned();
        let lock = match self.probe(&path, Purpose::Act)? {
            Probe::Held(holder) => return Ok(TryLock::Busy(holder)),
            Probe::Free(Some(lock)) => Some(lock),
            Probe::Free(None) => {
                FileLock::take(self.folder.create(&path, File::options().read(true))?).map_err(at(&path))?
            }
        };
        let Some(lock) = lock else { return Ok(TryLock::Busy(read_note(&path).holder)) };
        let writer = self.folder.create(&path, File::options().write(true))?;
        let found = lock.0.metadata().map_err(at(&path))?;
        let file =
            LockFile { path: self.path_hash(&path), inode: found.ino(), boot: linux::boot_id().to_owned() };
        let note = LockNote { holder, file: Some(file), tree: Some(tree) };
        let (folder, length) = (self.folder.clone(), found.len().min(1 << 16) as usize);
        let mut guard = Box::new(LockGuard { lock, writer, folder, path, note, length });
        guard.write()?;
        Ok(TryLock::Acquired(guard))
    }

    /// Whether a lock of this name was ever taken here.
    pub fn knows_lock(&self, mutex: &MutexId) -> bool {
        let path = self.lock_file(mutex);
        path.exists() || self.displaced_holder(&path, Purpose::Show).is_some()
    }

    pub fn lock_holder(&self, mutex: &MutexId) -> Result<Option<Holder>> {
        let path = self.lock_file(mutex);
        if !path.exists() {
            return Ok(self.displaced_holder(&path, Purpose::Show));
        }
        let _folder_lock = self.folder.lock_folder()?;
        Ok(match self.probe(&path, Purpose::Show)? {
            Probe::Held(holder) => Some(holder),
            Probe::Free(_) => None,
        })
    }

    /// Frees a lock by replacing its file: the old holder keeps a lock on the old one, so its end
    /// cannot release a successor's. With `only`, it frees no other run's lock.
    pub fn release_lock(&self, mutex: &MutexId, only: Option<RunId>) -> Result<Released> {
        let path = self.lock_file(mutex);
        let _folder_lock = self.folder.lock_folder()?;
        Ok(match self.probe(&path, Purpose::Act)? {
            Probe::Free(_) => Released::WasFree,
            Probe::Held(holder) if only.is_some() && holder.run != only => Released::Kept,
            Probe::Held(holder) => {
                remove(&path)?;
                self.folder.create(&path, File::options().read(true))?;
                Released::From(holder)
            }
        })
    }

    pub(super) fn probe(&self, path: &Path, purpose: Purpose) -> Result<Probe> {
        let displaced_or = |lock| self.displaced_holder(path, purpose).map_or(Probe::Free(lock), Probe::Held);
        let file = match absent_as_none(File::open(path)) {
            Ok(Some(file)) => file,
            Ok(None) => return Ok(displaced_or(None)),
            // The last release, run by root, leaves a file that only root can open.
            Err(_) if is_another_accounts(path) && procfs::is_locked(path) => {
                return Ok(Probe::Held(Holder::default()));
            }
            Err(_) if is_another_accounts(path) => return Ok(Probe::Free(None)),
            Err(error) => return Err(at(path)(error)),
        };
        let Some(lock) = FileLock::take(file).map_err(at(path))? else {
            return Ok(Probe::Held(read_note(path).holder));
        };
        let note = read_open(&lock.0).map_err(at(path))?;
        if note.is_copy_in(lock.0.metadata().map_err(at(path))?.ino()) {
            return Ok(displaced_or(Some(lock)));
        }
        let lost = note.holder.run.zip(note.tree.clone()).filter(|_| note.is_of_this_boot());
        Ok(match lost.is_some_and(|(run, tree)| self.tree(run, tree).was_just_alive()) {
            true => Probe::Held(note.holder),
            false => Probe::Free(Some(lock)),
        })
    }

    /// The run that holds a file which was once at this path.
    fn displaced_holder(&self, path: &Path, purpose: Purpose) -> Option<Holder> {
        static LATEST: Mutex<Option<Search>> = Mutex::new(None);
        let (hash, mut latest) = (self.path_hash(path), lock_unpoisoned(&LATEST));
        let folder = self.folder.join("locks");
        latest.take_if(|search| {
            search.acted_on.contains(&hash)
                || search.holders.contains_key(&hash)
                || search.is_outdated_for(&folder, path)
        });
        let search = latest.get_or_insert_with(|| Search::make(&folder));
        if purpose == Purpose::Act {
            search.acted_on.insert(hash);
        }
        search.holders.get(&hash).cloned()
    }

    fn path_hash(&self, lock_file: &Path) -> u64 {
        let name = lock_file.file_name().unwrap_or_default();
        stable_hash(self.folder.real_path().join(name).to_string_lossy().as_bytes())
    }
}

fn read_note(path: &Path) -> LockNote {
    File::open(path).and_then(|file| read_open(&file)).unwrap_or_default()
}

fn read_open(file: &File) -> io::Result<LockNote> {
    let mut buffer = [MaybeUninit::uninit(); 4096];
    Ok(LockNote::parse(rustix::io::read(file, &mut buffer)?.0))
}
