//! Why the state folder or Redis could not be used, and what to do about it.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::FORMAT;
use crate::model::record::RunId;
use crate::sys::account;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the state at {}: {source}{}", path.display(), advice_on(path, source))]
    File { path: PathBuf, source: io::Error },
    #[error(
        "cannot use the state at {}: No space left on its volume, and no old output to remove. Free some; \
         until then jobs with a lock do not run, and the others run unrecorded",
        _0.display()
    )]
    Full(PathBuf),
    #[error(
        "cannot write to {path}: another process holds its write lock. Jobs go on, and are recorded once it \
         lets go; `fuser -v {path}` names it",
        path = _0.display()
    )]
    Busy(PathBuf),
    #[error("cannot use the run records in {}: {source}{}", path.display(), if_read_only(path))]
    Records { path: PathBuf, source: rusqlite::Error },
    #[error(
        "the state at {} has format {found}, from a newer release; this one reads format {FORMAT}. \
         Upgrade sched, or use another --state-dir",
        path.display()
    )]
    Newer { path: PathBuf, found: u32 },
    #[error("{0}")]
    Redis(String),
}

impl Error {
    /// Then the rest of the folder is sound, locks included.
    pub fn is_busy(&self) -> bool {
        matches!(self, Self::Busy(_))
    }

    /// The same for two errors that say the same, or that differ only in which run's file they name.
    pub fn identity(&self) -> String {
        let is_of_run = |path: &Path| {
            path.file_stem().and_then(OsStr::to_str).is_some_and(|stem| stem.parse::<RunId>().is_ok())
        };
        match self {
            Self::File { path, source } if is_of_run(path) => {
                format!("{}: {source}", path.with_file_name("").display())
            }
            _ => self.to_string(),
        }
    }
}

/// For a file or folder that another account has left, which only that account or root can mend.
fn advice_on(path: &Path, error: &io::Error) -> String {
    let owner = || path.ancestors().find_map(|path| Some((path, fs::symlink_metadata(path).ok()?.uid())));
    let own = account::own_id();
    match (error.kind() == io::ErrorKind::PermissionDenied).then(owner).flatten() {
        Some((path, owner)) if owner != own => format!(
            "; {} belongs to another account. If the state is meant to be yours, have root `chown -R {own}` its folder",
            path.display()
        ),
        _ => String::new(),
    }
}

/// SQLite does not say so.
fn if_read_only(database: &Path) -> &'static str {
    let volume = database.parent().and_then(|folder| rustix::fs::statvfs(folder).ok());
    let is_read_only =
        volume.is_some_and(|volume| volume.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY));
    if is_read_only { " (Read-only file system)" } else { "" }
}
