//! The state folder: locks, run records and logs. docs/reference/state.md describes its layout.

mod activity;
mod answers;
mod app_alerts;
mod apps;
mod backend;
mod boots;
mod claims;
mod clock;
mod compaction;
mod database;
mod error;
mod examine;
mod file_lock;
mod finalizing;
mod folder;
mod history;
mod incident;
mod installs;
mod journal;
mod local_backend;
mod log;
mod messages;
mod mutex;
mod occurrences;
mod open_runs;
mod outbox;
mod output_limit;
mod owner;
mod pauses;
mod places;
mod pool_queue;
mod problems;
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

use std::fmt::Write as _;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;

pub use activity::Activity;
#[cfg(feature = "web")]
pub use activity::{QUARTER_SECONDS, Quarter, quarter_of};
pub use apps::Stamp;
pub use backend::{AlertLock, Backend};
pub use error::Error;
pub use examine::Defect;
pub use file_lock::FileLock;
pub use history::{Filter, Totals};
pub use incident::REMEMBERED;
pub use installs::Install;
#[cfg(any(test, fuzzing))]
pub use journal::readable_in_journal;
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
use crate::sys::account;
use folder::Folder;
use journal::Journal;

/// The version of the folder's layout and of the database in it.
const FORMAT: u32 = 1;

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

    /// Asks the run records, without creating them.
    pub fn query_store<T: Default>(&self, question: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
        self.existing_store()?.map_or_else(|| Ok(T::default()), question)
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

/// What cannot be read is left out.
fn entries_in(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// `None` if the file is missing or damaged.
fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// Whether it belongs to the account of this process.
fn is_own(file: &fs::Metadata) -> bool {
    file.uid() == account::own_id()
}
