//! The state folder: locks, run records and logs. docs/reference/state.md describes its layout.

mod activity;
mod answers;
mod app_alerts;
mod apps;
mod backend;
mod boots;
mod claims;
mod clock;
mod database;
mod examine;
mod file_lock;
mod finalizing;
mod folder;
mod history;
mod incident;
mod installs;
mod journal;
mod log;
mod mutex;
mod occurrences;
mod open_runs;
mod outbox;
mod output_limit;
mod owner;
mod pauses;
mod places;
mod pool_queue;
mod prune;
mod rate_limits;
mod records;
mod registration;
mod repair;
mod replay;
mod restore;
mod schedules;
mod series;
mod slot_results;
mod space;
mod sql;
mod stopping;
mod store;
mod summary;
mod unsupervised;
mod waiting;

use std::ffi::OsStr;
use std::fmt::Write as _;
use std::fs;
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use activity::Activity;
#[cfg(feature = "web")]
pub use activity::{QUARTER_SECONDS, Quarter, quarter_of};
pub use apps::Heartbeat;
pub use backend::{AlertLock, Backend};
pub use examine::Defect;
pub use file_lock::FileLock;
pub use history::{Filter, Totals};
pub use incident::REMEMBERED;
pub use installs::Install;
pub use log::{KeptOutput, LogReader, LogWriter};
pub use mutex::{LockGuard, Released, TryLock};
pub use open_runs::{OpenRun, Phase, ProcessInfo};
pub use owner::{Owner, OwnerLock};
pub use places::TryPlace;
pub use restore::StartedRun;
pub use schedules::ScheduleKey;
pub use store::Store;
pub use unsupervised::UnsupervisedRuns;
pub use waiting::{Ends, SlotRuns};

use crate::model::name::stable_hash;
use crate::model::record::RunId;
use crate::sys::account;
use folder::Folder;
use journal::Journal;

/// The version of the folder's layout and of the database in it.
const FORMAT: u32 = 1;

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
    let own = rustix::process::geteuid().as_raw();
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

pub type Result<T> = std::result::Result<T, Error>;

pub struct State {
    folder: Arc<Folder>,
    store: Store,
}

impl State {
    /// Touches nothing yet.
    pub fn at(folder: &Path) -> Self {
        let folder = Arc::new(Folder::at(folder));
        Self { store: Store::new(folder.clone()), folder }
    }

    /// For a daemon, whose coming slots must not wait long for someone else's write lock.
    pub fn with_short_busy_limit(mut self) -> Self {
        self.store.busy_limit = store::SHORT_BUSY_LIMIT;
        self
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Refuses a folder that a newer release has laid out, and says whether this one has.
    pub fn check_format(&self) -> Result<bool> {
        self.folder.check_format()
    }

    /// Makes the folder ready for writing.
    pub fn prepare(&self) -> Result<()> {
        self.folder.prepare()
    }

    /// The run records, which their first use creates if need be.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The run records, for a command that must not create them. It does rebuild them.
    pub fn existing_store(&self) -> Result<Option<&Store>> {
        // Opening it checks the format.
        let exists = self.store.is_open() || self.folder.database().exists() || {
            self.check_format()?;
            self.folder.database().try_exists().map_err(at(&self.folder))? || Journal::exists(&self.folder)
        };
        Ok(exists.then_some(&self.store))
    }

    /// The dashboard's token. Of several callers who each bring a new one, the first one's is kept.
    pub fn token(&self, new: &str) -> Result<String> {
        let path = self.folder.join("token");
        self.prepare()?;
        let _folder_lock = self.folder.lock_folder()?;
        let kept = absent_as_none(fs::read_to_string(&path)).map_err(at(&path))?.unwrap_or_default();
        if !kept.trim().is_empty() {
            return Ok(kept.trim().to_owned());
        }
        self.folder.write_file(&path, format!("{new}\n").as_bytes()).map(|()| new.to_owned())
    }
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::File { path: path.to_owned(), source }
}

fn absent_as_none<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Whether there was a file to remove.
fn remove(path: &Path) -> Result<bool> {
    Ok(absent_as_none(fs::remove_file(path)).map_err(at(path))?.is_some())
}

/// A file name for any text: a readable start, then a hash, since a name can be too long for one.
fn file_name(text: &str) -> String {
    let readable = text.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' });
    // Each run needs several, so it is sized once.
    let mut name = String::with_capacity(96);
    name.extend(readable.take(60));
    _ = write!(name, "-{:016x}", stable_hash(text));
    name
}

/// Where the state is kept unless someone says otherwise.
pub fn default_folder() -> Option<PathBuf> {
    let folder = user_folder("XDG_STATE_HOME", ".local/state");
    // What an account without a home has for one. A home that is only missing may come back, with its state.
    let is_homeless = |folder: &PathBuf| {
        let is_under = |home| folder.starts_with(Path::new(home).join(".local"));
        (is_under("/") || is_under("/nonexistent")) && !account::is_root() && !folder.exists()
    };
    if folder.as_ref().is_none_or(is_homeless) { temporary_folder() } else { folder }
}

/// `None` if another account has made it first.
fn temporary_folder() -> Option<PathBuf> {
    let folder = std::env::temp_dir().join(format!("sched-{}", account::own_id()));
    // If it cannot be made, it is not found below.
    let _ = fs::DirBuilder::new().mode(0o700).create(&folder);
    let found = fs::symlink_metadata(&folder).ok()?;
    (found.is_dir() && found.uid() == account::own_id()).then_some(folder)
}

/// Our folder under an XDG base directory.
pub fn user_folder(variable: &str, under_home: &str) -> Option<PathBuf> {
    let base = std::env::var_os(variable).map(PathBuf::from).filter(|base| base.is_absolute());
    Some(base.or_else(|| Some(std::env::home_dir()?.join(under_home)))?.join("sched"))
}
