//! What all the queries share.

use chrono::{DateTime, Utc};
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Row, ToSql};

use super::{Owner, Phase};
use crate::model::name::{EventId, Name, stable_hash};
use crate::model::params::Params as RunParams;
use crate::model::record::{Outcome, RunId, Trigger};
use crate::model::run_kind::RunKind;

pub(super) type Sql<T> = rusqlite::Result<T>;

/// A row of the table `counters`.
#[derive(Clone, Copy)]
pub(super) enum Counter {
    /// The last batch of the journal that the database has.
    Journal,
    /// Not zero if slots have been claimed since that batch.
    Unjournaled,
    /// The time when events were last registered, which is at least daily.
    Clock,
    /// The day on which the database was last searched for damage.
    SearchDay,
}

impl Counter {
    fn name(self) -> &'static str {
        match self {
            Self::Journal => "journal",
            Self::Unjournaled => "unjournaled",
            Self::Clock => "clock",
            Self::SearchDay => "search_day",
        }
    }
}

/// A connection whose statements are prepared once.
#[derive(Clone, Copy)]
pub(super) struct Db<'a>(pub &'a Connection);

/// An event's row.
pub(super) type EventRow = i64;

impl Db<'_> {
    pub fn transaction<T>(self, change: impl FnOnce(Db) -> Sql<T>) -> Sql<T> {
        self.within("BEGIN IMMEDIATE", change)
    }

    /// Queries that see no change between them.
    pub fn snapshot<T>(self, queries: impl FnOnce(Db) -> Sql<T>) -> Sql<T> {
        self.within("BEGIN", queries)
    }

    fn within<T>(self, begin: &str, change: impl FnOnce(Db) -> Sql<T>) -> Sql<T> {
        self.run(begin, [])?;
        let result = change(self).and_then(|value| self.run("COMMIT", []).map(|_| value));
        if !self.0.is_autocommit() {
            self.run("ROLLBACK", [])?;
        }
        result
    }

    /// One that is on the disk when this returns.
    pub fn durable_transaction<T>(self, change: impl FnOnce(Db) -> Sql<T>) -> Sql<T> {
        self.0.execute_batch("PRAGMA synchronous = FULL")?;
        let result = self.transaction(change);
        self.0.execute_batch("PRAGMA synchronous = NORMAL")?;
        result
    }

    pub fn counter(self, counter: Counter) -> Sql<i64> {
        Ok(self.value("SELECT value FROM counters WHERE name = ?", [counter.name()])?.unwrap_or(0))
    }

    pub fn set_counter(self, counter: Counter, value: i64) -> Sql<()> {
        self.run("REPLACE INTO counters VALUES (?, ?)", (counter.name(), value)).map(drop)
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
        // A repair may mix the rows of two databases, so an event has the same number in each if that is free.
        let number = (stable_hash(id.to_string()) % (1 << 31)) as i64;
        let insert = "INSERT INTO events (id, app, name) VALUES (nullif(?1, (SELECT id FROM events WHERE id = ?1)), ?2, ?3)";
        self.run(insert, (number, &id.app, &id.name))?;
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
    Trigger: |trigger: &Trigger| trigger.stored().word(), Trigger::from_word;
    Phase: |phase: &Phase| phase.word(), Phase::from_word;
}

/// The default is NULL. Text that cannot be read gives the default too, since the rest of its row matters more.
macro_rules! stored_as_json {
    ($($type:ty),*) => {$(
        impl ToSql for $type {
            fn to_sql(&self, parameter: Assign) -> Sql<()> {
                (*self != Self::default()).then(|| serde_json::to_string(self).ok()).flatten().to_sql(parameter)
            }
        }

        impl FromSql for $type {
            fn column_result(value: ValueRef) -> FromSqlResult<Self> {
                Ok(value.as_str().ok().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default())
            }
        }
    )*};
}

stored_as_json!(RunParams, RunKind);
