//! The open runs of a database that has lost some of what was written to it.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use super::folder::Folder;
use super::journal::{Entry, Journal};
use super::sql::{Db, Sql};
use super::{Owner, ProcessInfo, Result, State, Store};
use crate::model::name::MutexId;
use crate::model::record::{Attempt, Record, RunId};

/// All that the database says of a run while it is running.
pub struct StartedRun {
    pub attempt: Attempt,
    pub record: Record,
    pub mutex: Option<MutexId>,
    pub process: Option<ProcessInfo>,
}

impl Store {
    /// Enters those of a supervisor's running runs that the database lacks.
    pub fn restore(&self, owner: Owner, runs: &[&StartedRun]) -> Result<()> {
        self.write(|db| {
            for StartedRun { attempt, record, mutex, process } in runs {
                db.begin(attempt, record, mutex.as_ref(), owner)?;
                process.iter().try_for_each(|process| db.record_process(attempt.id, process))?;
            }
            Ok(())
        })
    }

    /// Forgets the runs that a restored copy shows as open under this supervisor, but for these. One
    /// that is in fact queued is entered again when it starts.
    pub fn discard_other_runs(&self, owner: Owner, kept: &HashSet<RunId>) -> Result<()> {
        self.write(|db| {
            let open = db.rows("SELECT id FROM open_runs WHERE owner = ?", [owner], |row| row.get(0))?;
            for id in open.iter().filter(|id| !kept.contains(id)) {
                db.run("DELETE FROM open_runs WHERE id = ?", [id])?;
            }
            db.run("DELETE FROM concluding WHERE owner = ?", [owner])?;
            db.recount()
        })
    }
}

impl State {
    /// Leaves in the journal the runs that go ahead without the database, so that they count as lost if their
    /// supervisor dies. On a full volume, the journal's reserve is for claims.
    pub fn enqueue_later(&self, attempts: &[&Attempt], owner: Owner) -> Result<()> {
        if self.is_full() || self.folder.is_journal_stuck.load(Ordering::Relaxed) {
            return Ok(());
        }
        // The database will show them as queued, whether or not they have started.
        self.mark_unreliable(owner);
        let entry = |attempt: &&Attempt| Entry::Queued { attempt: (*attempt).clone().into(), owner };
        Journal::wait_for(&self.folder)?.append_durably(&attempts.iter().map(entry).collect::<Vec<_>>())
    }

    /// Leaves in the journal the ends that the database would not take.
    pub fn record_later(&self, records: impl Iterator<Item = Record>) -> Result<()> {
        let mut entries: Vec<_> = records
            .map(|record| Entry::Ended { shared: record.shared, kind: record.kind, record: record.into() })
            .collect();
        if entries.is_empty() {
            return Ok(());
        }
        let mut journal = Journal::wait_for(&self.folder)?;
        if self.is_full() {
            journal.fit_into_reserve(&mut entries);
        }
        if entries.is_empty() { Ok(()) } else { journal.append_durably(&entries) }
    }
}

impl Db<'_> {
    /// Forgets the open runs of supervisors that have since closed them all and left. They were not lost.
    pub(super) fn discard_ended_elsewhere(self, folder: &Folder) -> Sql<()> {
        let owners =
            self.rows("SELECT owner FROM open_runs UNION SELECT owner FROM concluding", [], |row| {
                row.get(0)
            })?;
        for owner in owners {
            if folder.owner_file(owner).exists() {
                // A run that shows as queued may have started.
                folder.mark_unreliable(owner);
                continue;
            }
            self.run("DELETE FROM open_runs WHERE owner = ?", [owner])?;
            self.run("DELETE FROM concluding WHERE owner = ?", [owner])?;
        }
        self.recount()
    }

    fn recount(self) -> Sql<()> {
        self.0.execute_batch(include_str!("recount.sql"))
    }
}
