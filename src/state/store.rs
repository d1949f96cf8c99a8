//! The run records, and what is done when the database that holds them is busy, full, damaged or replaced.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use chrono::{DateTime, Utc};

use super::database::{Database, ErrorClass, Trust};
use super::folder::Folder;
use super::sql::{Counter, Db, Sql};
use super::{Error, Result, repair};
use crate::sys::lock_unpoisoned;

/// How long a daemon, or `status`, waits for another process's write lock.
pub const SHORT_BUSY_LIMIT: Duration = Duration::from_secs(3);
const BUSY_LIMIT: Duration = Duration::from_secs(10);

/// The wait begins anew each time that another process has written, but only for this long.
const TURN_LIMIT: Duration = Duration::from_secs(30);

/// Between two looks at whether the database's files are still the ones that are open.
const IDENTITY_INTERVAL: Duration = Duration::from_millis(50);

/// Between two searches for damage that find none, or cannot mend it.
const SEARCH_INTERVAL: Duration = Duration::from_secs(30);

pub struct Store {
    pub(super) folder: Arc<Folder>,
    pub(super) busy_limit: Duration,
    session: Mutex<Session>,
}

#[derive(Default)]
struct Session {
    /// Opened on first use: an idle tick should not pay for it.
    database: Option<Database>,
    identity_checked: Option<Instant>,
    /// Shared by all writers, so that a lasting lock delays the first of them and not each.
    busy: Option<BusySpell>,
    searched_in_vain: Option<Instant>,
}

#[derive(Clone, Copy)]
struct BusySpell {
    first_try: Instant,
    /// Since when nobody has written.
    since: Instant,
    written_at: Option<SystemTime>,
    last_try: Instant,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    Write,
}

impl Store {
    pub(super) fn new(folder: Arc<Folder>) -> Self {
        Self { folder, busy_limit: BUSY_LIMIT, session: Mutex::default() }
    }

    pub fn is_open(&self) -> bool {
        lock_unpoisoned(&self.session).database.is_some()
    }

    pub fn open(&self) -> Result<()> {
        self.read(|_| Ok(()))
    }

    /// Leaves no write-ahead log behind, if no other process has the database open.
    pub fn disconnect(&self) {
        lock_unpoisoned(&self.session).database = None;
    }

    pub(super) fn read<T>(&self, mut query: impl FnMut(Db) -> Sql<T>) -> Result<T> {
        self.with_database(Access::Read, |database| query(database.db()).map_err(self.folder.records_error()))
    }

    /// One transaction. It survives a crash of the process, but perhaps not a power cut.
    pub(super) fn write<T>(&self, mut change: impl FnMut(Db) -> Sql<T>) -> Result<T> {
        self.with_database(Access::Write, |database| {
            database.db().transaction(&mut change).map_err(self.folder.records_error())
        })
    }

    /// Whether the database has been replaced or restored since the last call, so that it may lack
    /// what this process has written.
    pub fn take_replaced(&self) -> bool {
        if self.is_open() {
            // If it cannot be opened again, the next use says so.
            let _ = self.open();
        }
        self.folder.was_replaced.swap(false, Ordering::Relaxed)
    }

    /// For a daemon, which would not notice a copy that was written over its open database.
    pub fn notice_overwriting(&self) -> Result<()> {
        self.with_database(Access::Read, |database| database.replay_if_overwritten(&self.folder))
    }

    /// Once a day, looks for damage that no query has met yet, and mends it.
    pub fn search_daily(&self, now: DateTime<Utc>) -> Result<()> {
        let today = now.timestamp().div_euclid(86_400);
        let last = self.read(|db| db.counter(Counter::SearchDay))?;
        if last == today {
            return Ok(());
        }
        self.write(|db| db.set_counter(Counter::SearchDay, today))?;
        if last != 0 && self.folder.is_quick_to_search() && repair::is_damaged(&self.folder)? {
            let mut session = lock_unpoisoned(&self.session);
            session.discard(&self.folder);
            session.database(&self.folder, Trust::Suspect)?;
        }
        Ok(())
    }

    /// Why no record could be written now, if none could.
    pub(super) fn write_error(&self) -> Option<Error> {
        let try_lock = |database: &mut Database| {
            database
                .db()
                .transaction(|db| db.run("DELETE FROM counters WHERE FALSE", []))
                .map_err(self.folder.records_error())
        };
        self.retrying(Access::Write, SHORT_BUSY_LIMIT, try_lock).err()
    }

    /// `work` is repeated after each fault that can be mended or waited out.
    pub(super) fn with_database<T>(
        &self,
        access: Access,
        work: impl FnMut(&mut Database) -> Result<T>,
    ) -> Result<T> {
        self.retrying(access, self.busy_limit, work)
    }

    fn retrying<T>(
        &self,
        access: Access,
        busy_limit: Duration,
        mut work: impl FnMut(&mut Database) -> Result<T>,
    ) -> Result<T> {
        let (began, mut trust, mut has_checkpointed) = (Instant::now(), Trust::Trusted, false);
        let busy = || Error::Busy(self.folder.database());
        loop {
            let mut session = lock_unpoisoned(&self.session);
            // One that cannot even be opened keeps readers waiting too.
            let access = if session.database.is_none() { Access::Write } else { access };
            if access == Access::Write
                && session.busy.is_some_and(|spell| spell.has_just_outlasted(busy_limit))
            {
                return Err(busy());
            }
            let error = match session.database(&self.folder, trust).and_then(&mut work) {
                Ok(value) => {
                    session.busy.take_if(|_| access == Access::Write);
                    return Ok(value);
                }
                Err(error) => error,
            };
            match ErrorClass::of(&error, &self.folder) {
                ErrorClass::Busy => {
                    let since = if access == Access::Write { session.note_busy(&self.folder) } else { began };
                    if since.elapsed() > busy_limit {
                        return Err(busy());
                    }
                    drop(session);
                    std::thread::sleep(Duration::from_millis(1));
                }
                ErrorClass::Full if !std::mem::replace(&mut has_checkpointed, true) => {
                    session.database.iter().for_each(|database| database.empty_large_log(&self.folder));
                }
                ErrorClass::Full if self.folder.make_room() => {}
                ErrorClass::Full => return Err(Error::Full(self.folder.to_path_buf())),
                ErrorClass::MaybeDamaged if trust == Trust::Trusted && session.may_search() => {
                    trust = Trust::Suspect;
                    session.discard(&self.folder);
                }
                ErrorClass::MaybeDamaged | ErrorClass::Other => {
                    if trust == Trust::Suspect {
                        session.searched_in_vain = Some(Instant::now());
                    }
                    return Err(error);
                }
            }
        }
    }
}

impl Session {
    fn database(&mut self, folder: &Folder, trust: Trust) -> Result<&mut Database> {
        if self.identity_checked.is_none_or(|checked| checked.elapsed() > IDENTITY_INTERVAL) {
            self.identity_checked = Some(Instant::now());
            if let Some(replaced) = self.database.take_if(|database| database.is_replaced(folder)) {
                replaced.close_replaced(folder);
                folder.was_replaced.store(true, Ordering::Relaxed);
            }
        }
        Ok(match &mut self.database {
            Some(database) => database,
            none => none.insert(Database::open(folder, trust)?),
        })
    }

    fn discard(&mut self, folder: &Folder) {
        if let Some(database) = self.database.take() {
            database.discard();
            folder.was_replaced.store(true, Ordering::Relaxed);
        }
    }

    /// Gives the time since which no write has succeeded. A database that others keep writing to is not stuck.
    fn note_busy(&mut self, folder: &Folder) -> Instant {
        let (now, written_at) = (Instant::now(), folder.written_at());
        self.busy.take_if(|spell| now - spell.last_try >= Duration::from_secs(2));
        let spell =
            self.busy.get_or_insert(BusySpell { first_try: now, since: now, written_at, last_try: now });
        if spell.written_at != written_at && now - spell.first_try < TURN_LIMIT {
            spell.since = now;
        }
        (spell.written_at, spell.last_try) = (written_at, now);
        spell.since
    }

    fn may_search(&self) -> bool {
        self.searched_in_vain.is_none_or(|searched| searched.elapsed() > SEARCH_INTERVAL)
    }
}

impl BusySpell {
    /// Then another try is not worth its time yet.
    fn has_just_outlasted(self, limit: Duration) -> bool {
        self.last_try - self.since > limit && self.last_try.elapsed() < Duration::from_millis(100)
    }
}
