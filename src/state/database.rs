//! Opening the SQLite database, whatever has become of its files.

use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, ffi};
use rustix::fs::Access;
use rustix::io::Errno;

use super::file_lock::FileLock;
use super::folder::Folder;
use super::incident::Incident;
use super::journal::Journal;
use super::replay::{Replay, is_behind_journal, reconcile};
use super::sql::{Db, Sql};
use super::{Error, FORMAT, Result, absent_as_none, at, remove, repair};

/// A larger database is searched for damage only after an error, since the search reads all of it.
const SEARCHED_AS_PRECAUTION: u64 = 32 << 20;

const DRAFT: &str = "state.db.new";

/// Any other version but ours is damage.
pub(super) const NEWER_FORMATS: std::ops::Range<i64> = FORMAT as i64 + 1..256;

/// What has been added to schema.sql, in order. Each has a word that the schema holds once it is applied.
pub(super) const ADDITIONS: [(&str, &str); 6] = [
    ("counters", include_str!("additions.sql")),
    ("streak", include_str!("health.sql")),
    ("params", include_str!("slots.sql")),
    ("occurrences", include_str!("business.sql")),
    ("first_id", include_str!("dashboard.sql")),
    ("streak_until", include_str!("streak.sql")),
];

impl Db<'_> {
    /// How many of [`ADDITIONS`] it has.
    pub(super) fn additions(self) -> Sql<usize> {
        for (place, (word, _)) in ADDITIONS.iter().enumerate().rev() {
            if self.value::<bool>("SELECT 1 FROM sqlite_schema WHERE instr(sql, ?)", [word])?.is_some() {
                return Ok(place + 1);
            }
        }
        Ok(0)
    }
}

pub(super) struct Database {
    connection: Connection,
    /// The inodes of the database and of its write-ahead log.
    inodes: [Option<u64>; 2],
    /// When the database's own file had last changed, as of the last look.
    changed_at: Option<(i64, i64)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trust {
    Trusted,
    /// An error has suggested damage.
    Suspect,
}

/// What an error says about the database.
#[derive(PartialEq)]
pub(super) enum ErrorClass {
    Busy,
    Full,
    /// Only a search can tell.
    MaybeDamaged,
    Other,
}

impl ErrorClass {
    pub fn of(error: &Error, folder: &Folder) -> Self {
        match error {
            Error::Busy(_) => Self::Busy,
            Error::Records { source, .. } => Self::of_sql(source, folder),
            _ => Self::Other,
        }
    }

    pub fn of_sql(source: &rusqlite::Error, folder: &Folder) -> Self {
        let Some(&ffi::Error { code, extended_code }) = source.sqlite_error() else {
            // A value of the wrong kind, or a missing column.
            return Self::MaybeDamaged;
        };
        match code {
            ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked | ErrorCode::FileLockingProtocolFailed => {
                Self::Busy
            }
            ErrorCode::DiskFull => Self::Full,
            ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase => Self::MaybeDamaged,
            // A missing table, a key that an index has lost, or a length that is garbage.
            ErrorCode::Unknown | ErrorCode::ConstraintViolation | ErrorCode::TooBig => Self::MaybeDamaged,
            _ if extended_code.get() == ffi::SQLITE_IOERR_SHORT_READ => Self::MaybeDamaged,
            ErrorCode::SystemIoFailure | ErrorCode::CannotOpen if folder.refuses_writes_for_space() => {
                Self::Full
            }
            _ => Self::Other,
        }
    }
}

impl Folder {
    pub(super) fn database(&self) -> PathBuf {
        self.join("state.db")
    }

    /// When anyone last wrote to the database, or to one that is being rebuilt to replace it.
    pub(super) fn written_at(&self) -> Option<SystemTime> {
        let files = [side_file(&self.database(), "wal"), self.join(DRAFT)];
        files.iter().filter_map(|file| fs::metadata(file).ok()?.modified().ok()).max()
    }

    pub(super) fn is_quick_to_search(&self) -> bool {
        fs::metadata(self.database()).is_ok_and(|file| file.len() < SEARCHED_AS_PRECAUTION)
    }

    pub(super) fn records_error(&self) -> impl Fn(rusqlite::Error) -> Error {
        |source| Error::Records { path: self.database(), source }
    }
}

/// The file that SQLite keeps beside a database: `wal` or `shm`.
pub(super) fn side_file(database: &Path, kind: &str) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push(format!("-{kind}"));
    path.into()
}

impl Database {
    pub fn open(folder: &Folder, trust: Trust) -> Result<Self> {
        folder.prepare()?;
        // Nobody may pair the old database with the new one's log while it is being replaced, or repair it
        // too. The lock is not in locks/, which people clear out when something is wrong.
        let lock_file = folder.create(&folder.join("format"), File::options().read(true))?;
        let path = folder.database();
        let lock = FileLock::take(lock_file).map_err(at(&path))?.ok_or_else(|| Error::Busy(path.clone()))?;
        // SQLite would not say why it cannot open it.
        absent_as_none(rustix::fs::access(&path, Access::READ_OK).map_err(Into::into)).map_err(at(&path))?;
        if rustix::fs::access(&path, Access::WRITE_OK) == Err(Errno::ACCESS) {
            // As when root has restored a copy. If this fails, so will each write.
            let _ = folder.take_over(&path);
        }
        let mut replay = Replay::IfBehind;
        match absent_as_none(fs::metadata(&path)).map_err(at(&path))? {
            None => create(folder)?,
            // SQLite would take it for a new one.
            Some(file) if file.len() == 0 && Journal::exists(folder) => repair::replace(folder)?,
            Some(file) if trust == Trust::Suspect || may_have_stale_log(folder, &file) => {
                replay = Replay::Always;
                if repair::is_damaged(folder)? {
                    repair::replace(folder)?;
                }
            }
            Some(_) => {}
        }
        let database =
            Self { connection: connect(folder)?, inodes: inodes(&path), changed_at: changed_at(&path) };
        drop(lock);
        if replay == Replay::Always
            && is_behind_journal(database.db(), folder).is_ok_and(|is_behind| !is_behind)
        {
            replay = Replay::IfBehind;
        }
        match Journal::lock(folder, Duration::ZERO)
            .and_then(|mut journal| reconcile(database.db(), &mut journal, replay))
        {
            Err(error) if ErrorClass::of(&error, folder) == ErrorClass::MaybeDamaged => {
                database.discard();
                Err(error)
            }
            // It can still be read, and the next claim tries again.
            _ => Ok(database),
        }
    }

    pub fn db(&self) -> Db<'_> {
        Db(&self.connection)
    }

    pub fn is_replaced(&self, folder: &Folder) -> bool {
        inodes(&folder.database()) != self.inodes && !folder.is_gone_for_good()
    }

    /// Its log is copied into it, unless another process has begun a new log.
    pub fn close_replaced(self, folder: &Folder) {
        if side_file(&folder.database(), "wal").exists() {
            self.discard();
        }
    }

    /// Closes it without writing to it.
    pub fn discard(self) {
        let _ = leave_log_alone(&self.connection);
    }

    /// The log grows to 4 MB before it is reused, so it may be what fills a small volume.
    pub fn empty_large_log(&self, folder: &Folder) {
        if fs::metadata(side_file(&folder.database(), "wal")).is_ok_and(|log| log.len() > 256 << 10) {
            // If this fails, the write that follows says why.
            let _ = self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        }
    }

    /// A checkpoint changes the file too, and then it lacks nothing.
    pub fn replay_if_overwritten(&mut self, folder: &Folder) -> Result<()> {
        let changed_at = changed_at(&folder.database());
        if changed_at != self.changed_at {
            // Its cache would hide what the file lacks.
            self.connection.execute_batch("PRAGMA shrink_memory").map_err(folder.records_error())?;
            if is_behind_journal(self.db(), folder)? {
                reconcile(self.db(), &mut Journal::lock(folder, Duration::ZERO)?, Replay::Always)?;
            }
            self.changed_at = changed_at;
        }
        Ok(())
    }
}

pub(super) fn leave_log_alone(connection: &Connection) -> Sql<()> {
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).map(drop)
}

fn inodes(database: &Path) -> [Option<u64>; 2] {
    [database, &side_file(database, "wal")].map(|path| Some(fs::metadata(path).ok()?.ino()))
}

fn changed_at(path: &Path) -> Option<(i64, i64)> {
    fs::metadata(path).ok().map(|file| (file.ctime(), file.ctime_nsec()))
}

/// SQLite applies any log that it finds, even to a copy that was restored after the log was written.
fn may_have_stale_log(folder: &Folder, file: &Metadata) -> bool {
    let is_older =
        |log: Metadata| log.len() > 0 && (log.mtime(), log.mtime_nsec()) < (file.ctime(), file.ctime_nsec());
    fs::metadata(side_file(&folder.database(), "wal")).is_ok_and(is_older) && folder.is_quick_to_search()
}

fn create(folder: &Folder) -> Result<()> {
    let (path, draft) = (folder.database(), Draft::new(folder)?);
    let was_deleted = Journal::exists(folder) || folder.was_replaced.load(Ordering::Relaxed);
    // The last release creates it under this lock.
    let _folder_lock = folder.lock_folder()?;
    if !path.exists() {
        draft.put_in_place(folder)?;
        if was_deleted {
            folder.note_incident(Incident::Deleted);
        }
    }
    Ok(())
}

/// A new database under another name, so that `state.db` is never half made.
pub(super) struct Draft {
    pub connection: Connection,
    path: tempfile::TempPath,
}

impl Draft {
    pub fn new(folder: &Folder) -> Result<Self> {
        let path = folder.join(DRAFT);
        // SQLite would make it readable by everyone.
        folder.write_file(&path, b"")?;
        let path = tempfile::TempPath::try_from_path(&path).map_err(at(&path))?;
        let connection = open_existing(&path).map_err(folder.records_error())?;
        let script = format!(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN; {} {} PRAGMA user_version = {FORMAT}; COMMIT;",
            include_str!("schema.sql"),
            ADDITIONS.map(|(_, script)| script).concat()
        );
        connection.execute_batch(&script).map_err(folder.records_error())?;
        Ok(Self { connection, path })
    }

    /// Makes it ready for other processes, and puts it on the disk.
    pub fn finish(&self, folder: &Folder) -> Result<()> {
        let script = "PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL";
        self.connection.execute_batch(script).map_err(folder.records_error())
    }

    pub fn put_in_place(self, folder: &Folder) -> Result<()> {
        self.finish(folder)?;
        drop(self.connection);
        let path = folder.database();
        remove(&side_file(&path, "wal"))?;
        remove(&side_file(&path, "shm"))?;
        self.path.persist(&path).map_err(|error| at(&path)(error.error))?;
        folder.forget_registrations();
        Ok(())
    }
}

pub(super) fn open_existing(path: &Path) -> Sql<Connection> {
    Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)
}

fn connect(folder: &Folder) -> Result<Connection> {
    let (path, failed) = (folder.database(), folder.records_error());
    let mut connection = open_existing(&path).map_err(&failed)?;
    connection.busy_handler(Some(wait_for_writer)).map_err(&failed)?;
    connection.set_prepared_statement_cache_capacity(64);
    // Without it a statement with `LIMIT ?` is compiled anew each time that it runs.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).map_err(&failed)?;
    let db = Db(&connection);
    let version =
        || db.value::<i64>("PRAGMA user_version", []).map(Option::unwrap_or_default).map_err(&failed);
    if version()? == 0 {
        // The last release makes an empty file, and fills it under this lock if it gets that far.
        let _folder_lock = folder.lock_folder()?;
        if version()? == 0 {
            let schema = include_str!("schema.sql");
            let script = format!(
                "PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; {schema} PRAGMA user_version = {FORMAT}; COMMIT;"
            );
            connection.execute_batch(&script).map_err(&failed)?;
        }
    }
    match version()? {
        1 => {}
        found if NEWER_FORMATS.contains(&found) => return Err(Error::Newer { path, found: found as u32 }),
        garbage => return Err(failed(rusqlite::Error::IntegralValueOutOfRange(0, garbage))),
    }
    if db.additions().map_err(&failed)? < ADDITIONS.len() {
        let add = |db: Db| {
            ADDITIONS[db.additions()?..].iter().try_for_each(|(_, script)| connection.execute_batch(script))
        };
        db.transaction(add).map_err(&failed)?;
    }
    connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -1024").map_err(&failed)?;
    Ok(connection)
}

/// Waits some 25 ms in all, after which other threads get their turn. SQLite's own handler soon
/// sleeps 100 ms at a time, and so can lose to a busy supervisor for ever.
fn wait_for_writer(attempts: i32) -> bool {
    std::thread::sleep(Duration::from_micros(if attempts < 20 { 100 } else { 1000 }));
    attempts < 40
}
