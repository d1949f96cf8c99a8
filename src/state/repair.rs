//! Finding damage in the database, and replacing it with one that has all that could be read.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use chrono::Utc;
use rusqlite::types::{FromSql, Value, ValueRef};
use rusqlite::{Connection, Row, params_from_iter};
use tempfile::TempPath;

use super::database::{
    ADDITIONS, Draft, ErrorClass, NEWER_FORMATS, leave_log_alone, open_existing, side_file,
};
use super::folder::Folder;
use super::incident::Incident;
use super::sql::{Db, Sql};
use super::{Phase, Result, absent_as_none, at, entries_in, remove};
use crate::model::record::{Outcome, RunId, Trigger};

const KEPT_AS: &str = "state.db.damaged-";
const HEADER_BYTES: usize = 100;
const PAGE_BYTES: usize = 4096;

/// An error that says nothing of damage, such as a full disk, stays an error.
pub(super) fn is_damaged(folder: &Folder) -> Result<bool> {
    match is_whole(&folder.database()).map_err(folder.records_error()) {
        Ok(is_whole) => Ok(!is_whole),
        Err(error) if ErrorClass::of(&error, folder) == ErrorClass::MaybeDamaged => Ok(true),
        Err(error) => Err(error),
    }
}

fn is_whole(path: &Path) -> Sql<bool> {
    let (connection, model) = (open_existing(path)?, Connection::open_in_memory()?);
    leave_log_alone(&connection)?;
    let db = Db(&connection);
    if db.value::<String>("PRAGMA integrity_check(1)", [])?.as_deref() != Some("ok") {
        return Ok(false);
    }
    match db.value("PRAGMA user_version", [])? {
        Some(0) => return Ok(tables(db)?.is_empty()),
        Some(1) => model.execute_batch(include_str!("schema.sql"))?,
        // A newer release's is not ours to judge.
        found => return Ok(found.is_some_and(|found| NEWER_FORMATS.contains(&found))),
    }
    ADDITIONS[..db.additions()?].iter().try_for_each(|(_, script)| model.execute_batch(script))?;
    for table in tables(Db(&model))? {
        let columns = columns(Db(&model), &table)?;
        let mut select = connection.prepare(&format!("SELECT {} FROM {table}", names(&columns)))?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            if readable_values(row, &columns).is_none() {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// Sets the database aside, and puts in its place one with all that could be read of it.
pub(super) fn replace(folder: &Folder) -> Result<()> {
    let (path, draft) = (folder.database(), Draft::new(folder)?);
    let log = side_file(&path, "wal");
    let length = |path: &Path| fs::metadata(path).map_or(0, |file| file.len());
    // Without room for the copy and the new one, it matters more that jobs go on.
    if folder.could_make_room_for(2 * (length(&path) + length(&log))) {
        let first_page = sound_first_page(folder)?;
        // First with its log, which has the latest rows, and then without, in case the log is the damage.
        for log in [log.exists().then_some(Some(&*log)), Some(None)].into_iter().flatten() {
            if !salvage(folder, &draft, log, &first_page[..HEADER_BYTES])? {
                salvage(folder, &draft, log, &first_page)?;
            }
        }
    }
    let db = Db(&draft.connection);
    let mended = draft.connection.execute_batch(include_str!("salvaged.sql"));
    mended.and_then(|()| db.discard_ended_elsewhere(folder)).map_err(folder.records_error())?;
    draft.finish(folder)?;

    let kept = folder.join(format!("{KEPT_AS}{}", Utc::now().format("%Y%m%dT%H%M%S%.3fZ")));
    fs::rename(&path, &kept).map_err(at(&path))?;
    absent_as_none(fs::rename(&log, side_file(&kept, "wal"))).map_err(at(&log))?;
    draft.put_in_place(folder)?;
    folder.note_incident(Incident::Damaged);
    Ok(())
}

impl Folder {
    /// The damaged databases that have been set aside.
    pub(super) fn damaged_copies(&self) -> Vec<PathBuf> {
        let is_copy = |name: &str| name.starts_with(KEPT_AS) && name.ends_with('Z');
        let entries = entries_in(self);
        entries
            .filter(|entry| entry.file_name().to_str().is_some_and(is_copy))
            .map(|entry| entry.path())
            .collect()
    }
}

/// A header, and the schema of format 1, whose tables begin at the same pages in every database.
fn sound_first_page(folder: &Folder) -> Result<[u8; PAGE_BYTES]> {
    let (path, mut page) = (folder.join("state.db.salvage"), [0; PAGE_BYTES]);
    folder.write_file(&path, b"")?;
    let script =
        format!("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {}", include_str!("schema.sql"));
    open_existing(&path).and_then(|model| model.execute_batch(&script)).map_err(folder.records_error())?;
    File::open(&path).and_then(|file| file.read_exact_at(&mut page, 0)).map_err(at(&path))?;
    // With a page count of zero, SQLite goes by the file's length.
    page[28..32].fill(0);
    Ok(page)
}

/// Reads from a copy that begins with `start`, so that the damaged file stays as it was found. Says
/// whether the copy's schema could be read.
fn salvage(folder: &Folder, draft: &Draft, log: Option<&Path>, start: &[u8]) -> Result<bool> {
    let path = folder.join("state.db.salvage");
    let files = [side_file(&path, "shm"), side_file(&path, "wal"), path.clone()];
    files.iter().try_for_each(|file| remove(file).map(drop))?;
    let _removed_on_drop = files.map(TempPath::try_from_path);
    let copy = copy_file(folder, &folder.database(), &path)?;
    if let Some(log) = log {
        copy_file(folder, log, &side_file(&path, "wal"))?;
    }
    folder.with_room(&path, || copy.write_all_at(start, 0))?;
    drop(copy);

    let (target, mut has_schema) = (Db(&draft.connection), false);
    let mut copy_tables = || {
        let source = open_existing(&path)?;
        // It makes SQLite overlook a file that is too short, and a schema that it cannot parse.
        source.execute_batch("PRAGMA writable_schema = ON")?;
        leave_log_alone(&source)?;
        has_schema = !columns(Db(&source), "totals")?.is_empty();
        let copy = |table: &String| unless_damaged(folder, copy_table(folder, Db(&source), target, table));
        tables(target)?.iter().try_for_each(copy)
    };
    target.transaction(|_| unless_damaged(folder, copy_tables())).map_err(folder.records_error())?;
    Ok(has_schema)
}

fn copy_file(folder: &Folder, from: &Path, to: &Path) -> Result<File> {
    let source = folder.create(from, File::options().read(true))?;
    let copy = folder.create(to, File::options().write(true))?;
    folder.with_room(to, || io::copy(&mut &source, &mut &copy))?;
    Ok(copy)
}

/// A scan ends at the first damaged page, so the table is read from both ends.
fn copy_table(folder: &Folder, source: Db, target: Db, table: &str) -> Sql<()> {
    let mut wanted = columns(target, table)?;
    let present = columns(source, table)?;
    wanted.retain(|column| present.iter().any(|other| other.name == column.name));
    let (names, places) = (names(&wanted), vec!["?"; wanted.len()].join(", "));
    for direction in ["ASC", "DESC"] {
        let key = wanted.iter().filter(|column| column.is_key);
        let order: Vec<_> = key.map(|column| format!("{} {direction}", column.name)).collect();
        let scan = || {
            let mut select =
                source.0.prepare(&format!("SELECT {names} FROM {table} ORDER BY {}", order.join(", ")))?;
            let (mut rows, insert) =
                (select.query([])?, format!("INSERT OR IGNORE INTO {table} ({names}) VALUES ({places})"));
            while let Some(row) = rows.next()? {
                if let Some(values) = readable_values(row, &wanted) {
                    target.run(&insert, params_from_iter(values))?;
                }
            }
            Ok(())
        };
        match scan() {
            Ok(()) => break,
            failed => unless_damaged(folder, failed)?,
        }
    }
    Ok(())
}

/// Damage is expected here. Any other error must end the repair, or it would lose what it could keep.
fn unless_damaged(folder: &Folder, result: Sql<()>) -> Sql<()> {
    result.or_else(|error| {
        if ErrorClass::of_sql(&error, folder) == ErrorClass::MaybeDamaged { Ok(()) } else { Err(error) }
    })
}

struct Column {
    name: String,
    is_text: bool,
    is_key: bool,
}

fn tables(db: Db) -> Sql<Vec<String>> {
    db.rows("SELECT name FROM sqlite_schema WHERE type = 'table'", [], |row| row.get(0))
}

fn columns(db: Db, table: &str) -> Sql<Vec<Column>> {
    db.rows("SELECT name, type = 'TEXT', pk > 0 FROM pragma_table_info(?)", [table], |row| {
        Ok(Column { name: row.get(0)?, is_text: row.get(1)?, is_key: row.get(2)? })
    })
}

fn names(columns: &[Column]) -> String {
    columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(", ")
}

/// `None` if a query would fail on this row. SQLite keeps no checksums, so it does not notice a changed value.
fn readable_values(row: &Row, columns: &[Column]) -> Option<Vec<Value>> {
    fn reads<T: FromSql>(value: ValueRef) -> bool {
        Option::<T>::column_result(value).is_ok()
    }
    let value = |(index, column): (usize, &Column)| {
        let value = row.get_ref(index).ok()?;
        let is_readable = match (column.name.as_str(), column.is_text) {
            ("id" | "owner", true) => reads::<RunId>(value),
            ("outcome", _) => reads::<Outcome>(value),
            ("trigger", _) => reads::<Trigger>(value),
            ("phase", _) => reads::<Phase>(value),
            ("attempt", _) => reads::<u32>(value),
            ("pid" | "exit_code" | "signal", _) => reads::<i32>(value),
            (_, true) => reads::<String>(value),
            (_, false) => reads::<i64>(value),
        };
        is_readable.then(|| value.try_into().ok())?
    };
    columns.iter().enumerate().map(value).collect()
}
