//! The SQLite database: opening it, and what all its queries share.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use chrono::{DateTime, Utc};
use rusqlite::config::DbConfig;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Row, ToSql};

use super::open_runs::Phase;
use super::{Error, FORMAT, Owner, Result, State};
use crate::model::name::{EventId, Name};
use crate::model::record::{Outcome, RunId, Trigger};
use crate::sys::lock_unpoisoned;

pub(super) type Sql<T> = rusqlite::Result<T>;

pub struct Store {
    path: PathBuf,
    connection: Mutex<Connection>,
}

impl Store {
    pub(super) fn open(state: &State) -> Result<Self> {
        let path = state.database();
        if !path.exists() {
            // SQLite would make it readable by everyone. The folder lock keeps this from closing a
            // descriptor of a database that another thread has opened, which would drop its locks.
            let _folder_lock = state.folder.lock_folder()?;
            if !path.exists() {
                state.folder.create(&path, File::options().read(true))?;
            }
        }
        let failed = |source| Error::Records { path: path.clone(), source };
        let mut connection = Connection::open(&path).map_err(failed)?;
        connection.busy_handler(Some(wait_for_writer)).map_err(failed)?;
        connection.set_prepared_statement_cache_capacity(64);
        // Without it a statement with `LIMIT ?` is compiled anew each time that it runs.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).map_err(failed)?;
        let version = || {
            connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)).map_err(failed)
        };
        if version()? == 0 {
            // Switching to WAL fails at once beside another process, whatever the busy handler does.
            let _folder_lock = state.folder.lock_folder()?;
            if version()? == 0 {
                let schema = include_str!("schema.sql");
                let script = format!(
                    "PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; {schema} PRAGMA user_version = {FORMAT}; COMMIT;"
                );
                connection.execute_batch(&script).map_err(failed)?;
            }
        }
        if let found @ 2.. = version()? {
            return Err(Error::Newer { path, found });
        }
        let query = "SELECT 1 FROM sqlite_schema WHERE name = 'counters'";
        let has_additions = || Db(&connection).value::<bool>(query, []).map(|found| found.is_some());
        if !has_additions().map_err(failed)? {
            let add = |_: Db| match has_additions()? {
                true => Ok(()),
                false => connection.execute_batch(include_str!("additions.sql")),
            };
            Db(&connection).transaction(add).map_err(failed)?;
        }
        connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -1024").map_err(failed)?;
        Ok(Self { path, connection: Mutex::new(connection) })
    }

    pub(super) fn read<T>(&self, query: impl FnOnce(Db) -> Sql<T>) -> Result<T> {
        query(Db(&lock_unpoisoned(&self.connection)))
            .map_err(|source| Error::Records { path: self.path.clone(), source })
    }

    /// One transaction. It survives a crash of the process, but perhaps not a power cut.
    pub(super) fn write<T>(&self, change: impl FnOnce(Db) -> Sql<T>) -> Result<T> {
        self.read(|db| db.transaction(change))
    }

    /// One transaction that is on the disk when this returns.
    pub(super) fn write_durably<T>(&self, change: impl FnOnce(Db) -> Sql<T>) -> Result<T> {
        self.read(|db| {
            db.0.execute_batch("PRAGMA synchronous = FULL")?;
            let result = db.transaction(change);
            db.0.execute_batch("PRAGMA synchronous = NORMAL")?;
            result
        })
    }
}

/// Waits some 30 s in all. SQLite's own handler soon sleeps 100 ms at a time, and so can lose to
/// a busy supervisor for ever.
fn wait_for_writer(attempts: i32) -> bool {
    std::thread::sleep(Duration::from_micros(if attempts < 20 { 100 } else { 1000 }));
    attempts < 30_000
}

/// A connection whose statements are prepared once.
#[derive(Clone, Copy)]
pub(super) struct Db<'a>(&'a Connection);

/// An event's row.
pub(super) type EventRow = i64;

impl Db<'_> {
    fn transaction<T>(self, change: impl FnOnce(Db) -> Sql<T>) -> Sql<T> {
        self.run("BEGIN IMMEDIATE", [])?;
        let result = change(self).and_then(|value| self.run("COMMIT", []).map(|_| value));
        if !self.0.is_autocommit() {
            self.run("ROLLBACK", [])?;
        }
        result
    }

    /// Says whether any row changed.
    pub fn run(self, sql: &str, params: impl Params) -> Sql<bool> {
        Ok(self.0.prepare_cached(sql)?.execute(params)? > 0)
    }

    pub fn row<T>(self, sql: &str, params: impl Params, read: impl FnOnce(&Row) -> Sql<T>) -> Sql<Option<T>> {
        self.0.prepare_cached(sql)?.query_row(params, read).optional()
    }

    pub fn value<T: FromSql>(self, sql: &str, params: impl Params) -> Sql<Option<T>> {
        Ok(self.row(sql, params, |row| row.get(0))?.flatten())
    }

    pub fn rows<T>(self, sql: &str, params: impl Params, read: impl FnMut(&Row) -> Sql<T>) -> Sql<Vec<T>> {
        self.0.prepare_cached(sql)?.query_map(params, read)?.collect()
    }

    pub fn last_inserted(self) -> i64 {
        self.0.last_insert_rowid()
    }

    pub fn find_event(self, id: &EventId) -> Sql<Option<EventRow>> {
        self.value("SELECT id FROM events WHERE app = ? AND name = ?", (&id.app, &id.name))
    }

    pub fn event(self, id: &EventId) -> Sql<EventRow> {
        if let Some(row) = self.find_event(id)? {
            return Ok(row);
        }
        self.run("INSERT INTO events (app, name) VALUES (?, ?)", (&id.app, &id.name))?;
        Ok(self.last_inserted())
    }
}

pub(super) fn from_seconds(seconds: Option<i64>) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp_secs(seconds?)
}

pub(super) fn from_millis(millis: Option<i64>) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp_millis(millis?)
}

macro_rules! stored_as_text {
    ($($type:ty: $write:expr, $read:expr;)*) => {$(
        impl ToSql for $type {
            fn to_sql(&self, parameter: Assign) -> Sql<()> {
                $write(self).to_sql(parameter)
            }
        }

        impl FromSql for $type {
            fn column_result(value: ValueRef) -> FromSqlResult<Self> {
                $read(value.as_str()?).ok_or(FromSqlError::InvalidType)
            }
        }
    )*};
}

stored_as_text! {
    Name: Name::as_str, |text| Some(Name::stored(text));
    RunId: RunId::to_string, |text: &str| text.parse().ok();
    Owner: |owner: &Owner| owner.0.to_string(), |text: &str| text.parse().ok().map(Owner);
    Outcome: |outcome: &Outcome| outcome.word(), Outcome::from_word;
    Trigger: |trigger: &Trigger| trigger.word(), Trigger::from_word;
    Phase: |phase: &Phase| phase.word(), Phase::from_word;
}
