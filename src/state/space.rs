//! Making room on a full volume, at the cost of the oldest output.

use std::fs::{self, DirEntry, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::file_lock::FileLock;
use super::folder::Folder;
use super::incident::Incident;
use super::{Error, Result, at, entries_in};
use crate::sys::account;

/// What a tick may need: the database's shared memory, and a few pages of its log.
const NEEDED: u64 = 128 << 10;

/// What is freed at a time, unless that is more than a quarter of the volume.
const FREED: u64 = 8 << 20;

impl Folder {
    /// Tries again for as long as the volume is full and there is output to remove.
    pub(super) fn with_room<T>(&self, path: &Path, mut write: impl FnMut() -> io::Result<T>) -> Result<T> {
        loop {
            match write() {
                Err(error) if !is_out_of_space(&error) => return Err(at(path)(error)),
                Err(_) if self.make_room() => {}
                result => return result.map_err(|_| Error::Full(self.to_path_buf())),
            }
        }
    }

    /// Removes the oldest logs of runs that have ended, and says whether there were any. Their records stay.
    pub(super) fn make_room(&self) -> bool {
        let mut logs: Vec<_> =
            self.logs().filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
        logs.sort_by_key(|(log, _)| (log.mtime(), log.mtime_nsec()));
        let volume = rustix::fs::statvfs(&**self).map_or(0, |volume| volume.f_blocks * volume.f_frsize);
        let (wanted, mut freed, mut removed_any) = ((volume / 4).clamp(NEEDED, FREED), 0, false);
        for (log, path) in logs {
            if freed < wanted && !is_being_written(&path) && fs::remove_file(path).is_ok() {
                (freed, removed_any) = (freed + log.blocks() * 512, true);
            }
        }
        if removed_any {
            self.note_incident(Incident::OutputRemoved);
        }
        removed_any
    }

    /// Finds out by trying, since a quota does not show in the volume's figures.
    pub(super) fn refuses_writes_for_space(&self) -> bool {
        let written =
            tempfile::tempfile_in(&**self).and_then(|mut file| file.write_all(&vec![1; NEEDED as usize]));
        written.is_err_and(|error| is_out_of_space(&error))
    }

    /// Whether the volume is full, with no output left that could make way.
    pub(super) fn is_full(&self) -> bool {
        let (bytes, files) = self.free_space();
        (bytes < NEEDED / 4 || files == 0) && self.logs().all(|log| is_being_written(&log.path()))
    }

    pub(super) fn could_make_room_for(&self, bytes: u64) -> bool {
        let logs = || self.logs().filter_map(|log| Some(log.metadata().ok()?.len())).sum::<u64>();
        let lacking = bytes.saturating_add(NEEDED).saturating_sub(self.free_space().0);
        lacking == 0 || lacking <= logs()
    }

    /// In bytes and in files. Some file systems count neither.
    fn free_space(&self) -> (u64, u64) {
        let Ok(volume) = rustix::fs::statvfs(&**self) else { return (u64::MAX, u64::MAX) };
        let (blocks, files) = match account::is_root() {
            true => (volume.f_bfree, volume.f_ffree),
            false => (volume.f_bavail, volume.f_favail),
        };
        let if_counted = |total, free| if total > 0 { free } else { u64::MAX };
        (
            if_counted(volume.f_blocks, blocks.saturating_mul(volume.f_frsize)),
            if_counted(volume.f_files, files),
        )
    }

    pub(super) fn logs(&self) -> impl Iterator<Item = DirEntry> {
        entries_in(&self.join("logs"))
    }
}

fn is_out_of_space(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// A run's writer locks the first of its two files.
fn is_being_written(path: &Path) -> bool {
    File::open(path.with_extension("log")).and_then(FileLock::take).is_ok_and(|lock| lock.is_none())
}
