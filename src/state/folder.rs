//! Creating and writing the files of the state folder, whoever has been there before.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::ops::Deref;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, OnceLock};

use super::{Error, FORMAT, Result, absent_as_none, at, is_own};
use crate::model::record::RunId;
use crate::sys::account::{self, Account};

pub struct Folder {
    path: PathBuf,
    /// With its links resolved.
    real_path: OnceLock<PathBuf>,
    /// Whose it is, if root is using another account's.
    host_account: OnceLock<Option<Account>>,
    /// The incidents that this process has met, and has not reported yet.
    pub(super) unreported: Mutex<Vec<String>>,
    /// This process has found that the database may lack what it wrote to it.
    pub(super) was_replaced: AtomicBool,
    /// This process has waited in vain for the journal's lock, and has not had it since.
    pub(super) is_journal_stuck: AtomicBool,
}

impl Deref for Folder {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl Folder {
    pub fn at(path: &Path) -> Self {
        Self {
            path: std::path::absolute(path).unwrap_or_else(|_| path.to_owned()),
            real_path: OnceLock::new(),
            host_account: OnceLock::new(),
            unreported: Mutex::default(),
            was_replaced: AtomicBool::new(false),
            is_journal_stuck: AtomicBool::new(false),
        }
    }

    /// The same by whichever link the folder is reached.
    pub fn real_path(&self) -> &Path {
        let resolve = || self.canonicalize().ok().map(|real| self.real_path.get_or_init(|| real));
        self.real_path.get().or_else(resolve).unwrap_or(&self.path)
    }

    /// A run that outlives its whole project does not bring the folder back.
    pub fn is_gone_for_good(&self) -> bool {
        self.parent().is_some_and(|parent| !parent.exists())
    }

    /// Refuses a folder that a newer release has laid out, and says whether this one has.
    pub fn check_format(&self) -> Result<bool> {
        let text = absent_as_none(fs::read(self.join("format"))).map_err(at(self))?;
        match text.map(|text| String::from_utf8_lossy(&text).trim().parse()) {
            Some(Ok(found)) if found > FORMAT => Err(Error::Newer { path: self.path.clone(), found }),
            found => Ok(matches!(found, Some(Ok(_)))),
        }
    }

    /// Makes the folder ready for writing.
    pub fn prepare(&self) -> Result<()> {
        if self.check_format()? {
            return Ok(());
        }
        self.write_file(&self.join("format"), format!("{FORMAT}\n").as_bytes())
    }

    /// Opens a private file, creating it and its folders if need be.
    pub fn create(&self, path: &Path, options: &mut OpenOptions) -> Result<File> {
        self.with_room(path, || self.create_if_room(path, options))
    }

    /// The same, without making room.
    pub(super) fn create_if_room(&self, path: &Path, options: &mut OpenOptions) -> io::Result<File> {
        let options = &*options.custom_flags(libc::O_CREAT).mode(0o600);
        let open = || {
            options.open(path).or_else(|error| match (error.kind(), path.parent()) {
                (io::ErrorKind::NotFound, Some(parent)) => {
                    DirBuilder::new().recursive(true).mode(0o700).create(parent)?;
                    options.open(path)
                }
                _ => Err(error),
            })
        };
        // What root makes must belong to the folder's owner. Changing the owner afterwards would
        // hand over whatever a planted link leads to.
        match self.host_account().map_or_else(open, |account| account.run_as(open)) {
            Err(error) if error.kind() != io::ErrorKind::PermissionDenied => Err(error),
            Err(_) if account::is_root() || self.take_over(path).is_ok() => open(),
            opened => opened,
        }
    }

    /// Overwrites in place, which works on a full disk and shows a reader no empty file.
    pub fn write_file(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let file = self.create(path, File::options().write(true))?;
        self.with_room(path, || {
            std::os::unix::fs::FileExt::write_all_at(&file, bytes, 0)?;
            file.set_len(bytes.len() as u64)
        })
    }

    /// Puts a new file in the old one's place, so that a reader sees either whole.
    pub fn replace_file(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let draft = path.with_extension(format!("new-{}", RunId::random()));
        let written =
            self.write_file(&draft, bytes).and_then(|()| fs::rename(&draft, path).map_err(at(path)));
        if written.is_err() {
            // The first error is the one to report.
            let _ = fs::remove_file(&draft);
        }
        written
    }

    pub(super) fn host_account(&self) -> Option<&Account> {
        let owner = || {
            // A folder that does not exist yet is its home's, as under `sudo` with HOME kept.
            let home = || std::env::home_dir().filter(|home| self.starts_with(home))?.metadata().ok();
            let found = self.metadata().ok().or_else(home).filter(|found| found.uid() != 0)?;
            Some(Account::of_ids(found.uid(), found.gid()))
        };
        self.host_account.get_or_init(|| account::is_root().then(owner).flatten()).as_ref()
    }

    /// Replaces a file that another account has left here with one of our own, and keeps what can
    /// be read of it.
    pub(super) fn take_over(&self, path: &Path) -> io::Result<()> {
        if !is_another_accounts(path) || !is_own(&self.metadata()?) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let mut own = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(self))?;
        own.write_all(&fs::read(path).unwrap_or_default())?;
        Ok(own.persist(path).map(drop)?)
    }
}

pub(super) fn is_another_accounts(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| found.is_file() && !is_own(&found))
}
