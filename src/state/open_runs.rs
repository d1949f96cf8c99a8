//! A run's way from its claim to its record. Each step is conditional on the one before, so a
//! supervisor and a tick that takes it for dead cannot both act.

use std::time::Duration;

use chrono::{DateTime, Utc};
use rusqlite::Row;

use super::sql::{Db, EventRow, Sql, from_millis, from_seconds};
use super::{Owner, Result, State, Store};
use crate::model::job::RunPolicy;
use crate::model::name::{EventId, MutexId, Name};
use crate::model::reason::{LostJob, Reason};
use crate::model::record::{Attempt, Record, RunId};
use crate::model::run_kind::RunKind;
use crate::sys::linux;
use crate::sys::procfs::ProcessId;
use crate::sys::tree::TreeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Waiting for its turn, its jitter, its lock or its retry. It has no record yet.
    Queued,
    Running,
    /// Recorded as lost, but its processes live and may need stopping.
    Orphaned,
}

impl Phase {
    pub(super) fn word(self) -> &'static str {
        ["queued", "running", "orphaned"][self as usize]
    }

    pub(super) fn from_word(word: &str) -> Option<Self> {
        [Self::Queued, Self::Running, Self::Orphaned].into_iter().find(|phase| phase.word() == word)
    }
}

/// What another process needs to stop a job.
#[derive(Clone, Debug)]
pub struct ProcessInfo {
    pub pid: i32,
    pub tree: TreeId,
    pub deadline: Option<DateTime<Utc>>,
    pub kill_after: Duration,
}

#[derive(Clone, Debug)]
pub struct OpenRun {
    pub attempt: Attempt,
    pub owner: Owner,
    pub boot: String,
    pub phase: Phase,
    pub queued_at: DateTime<Utc>,
    /// `None` for a run that waits for its turn, or for its retry.
    pub waits_for: Option<String>,
    /// It has been told to stop.
    pub is_stopping: bool,
    pub mutex: Option<MutexId>,
    pub process: Option<ProcessInfo>,
}

impl OpenRun {
    pub fn kill_after(&self) -> Duration {
        self.process.as_ref().map_or(RunPolicy::default().kill_after, |process| process.kill_after)
    }
}

pub(super) const SELECT_OPEN: &str =
    "SELECT o.id, app, name, slot, trigger, attempt, owner, boot, phase, mutex, pid, pid_started,
    deadline, kill_after_ms, shared, queued_at, tree, waits_for, params, kind, first_id, requested_by, stop_reason IS NOT NULL
    FROM open_runs o JOIN events e ON e.id = o.event";

pub(super) fn open_run(row: &Row) -> Sql<OpenRun> {
    let kind: RunKind = row.get(19)?;
    let event = EventId { app: row.get(1)?, name: row.get(2)? };
    let process = match row.get(10)? {
        Some(pid) => Some(ProcessInfo {
            pid,
            tree: match row.get::<_, Option<String>>(16)?.and_then(|text| serde_json::from_str(&text).ok()) {
                Some(tree) => tree,
                // The last release notes only the leader.
                None => {
                    let leader = Some(ProcessId { started: row.get(11)?, pid });
                    TreeId { leader, ..row.get::<_, RunId>(0)?.tree() }
                }
            },
            deadline: from_millis(row.get(12)?),
            kill_after: Duration::from_millis(row.get::<_, i64>(13)?.unsigned_abs()),
        }),
        None => None,
    };
    Ok(OpenRun {
        mutex: row.get::<_, Option<Name>>(9)?.map(|name| MutexId(event.sibling(&name))),
        attempt: Attempt {
            id: row.get(0)?,
            kind,
            number: row.get(5)?,
            params: row.get(18)?,
            first_id: row.get(20)?,
            requested_by: row.get(21)?,
            shared: row.get(14)?,
            ..Attempt::new(event, from_seconds(row.get(3)?), kind.trigger_from(row.get(4)?))
        },
        owner: row.get(6)?,
        boot: row.get(7)?,
        phase: row.get(8)?,
        queued_at: from_millis(row.get(15)?).unwrap_or_default(),
        waits_for: row.get(17)?,
        is_stopping: row.get(22)?,
        process,
    })
}

impl State {
    /// For a run whose supervisor has died. After a power cut, the record of a start may be missing
    /// although the job did start.
    pub fn never_started(&self, run: &OpenRun) -> bool {
        run.phase == Phase::Queued
            && run.attempt.number == 1
            && run.boot == linux::boot_id()
            && self.was_reliable(run.owner)
    }
}

impl Store {
    pub fn open_runs(&self) -> Result<Vec<OpenRun>> {
        self.read(|db| db.rows(SELECT_OPEN, [], open_run))
    }

    pub fn open_run(&self, id: RunId) -> Result<Option<OpenRun>> {
        self.read(|db| db.row(&format!("{SELECT_OPEN} WHERE o.id = ?"), [id], open_run))
    }

    /// The event's runs that may have processes here.
    pub(super) fn started_runs(&self, event: &EventId) -> Result<Vec<RunId>> {
        let query = "SELECT o.id FROM events e CROSS JOIN open_runs o ON o.event = e.id
                     WHERE app = ? AND name = ? AND phase != 'queued' AND boot = ?";
        self.read(|db| db.rows(query, (&event.app, &event.name, linux::boot_id()), |row| row.get(0)))
    }

    pub fn has_open_runs(&self, owner: Owner) -> Result<bool> {
        let query =
            "SELECT 1 FROM open_runs WHERE owner = ?1 UNION ALL SELECT 1 FROM concluding WHERE owner = ?1";
        self.read(|db| Ok(db.value::<bool>(query, [owner])?.is_some()))
    }

    pub fn stop_reason(&self, id: RunId) -> Result<Option<String>> {
        self.read(|db| db.value("SELECT stop_reason FROM open_runs WHERE id = ?", [id]))
    }

    /// Queues a run without claiming anything.
    pub fn enqueue(&self, attempt: &Attempt, owner: Owner) -> Result<()> {
        self.write(|db| db.queue(db.event(&attempt.event)?, attempt, owner))
    }

    /// Forgets a queued run that has passed to another host.
    pub fn dequeue(&self, id: RunId) -> Result<()> {
        self.write(|db| db.run("DELETE FROM open_runs WHERE id = ? AND phase = 'queued'", [id]).map(drop))
    }

    /// Makes a detached supervisor the owner of the runs that a tick queued for it.
    pub fn adopt(&self, runs: &[RunId], owner: Owner) -> Result<()> {
        self.write(|db| {
            for id in runs {
                db.run("UPDATE open_runs SET owner = ? WHERE id = ? AND phase = 'queued'", (owner, id))?;
            }
            Ok(())
        })
    }

    /// Records the start, before the job exists. `false` if someone else has closed the run.
    pub fn begin(
        &self,
        attempt: &Attempt,
        record: &Record,
        mutex: Option<&MutexId>,
        owner: Owner,
    ) -> Result<bool> {
        self.write(|db| db.begin(attempt, record, mutex, owner))
    }

    pub fn note_wait(&self, id: RunId, reason: &Reason) -> Result<()> {
        let reason = reason.to_string();
        self.write(|db| db.run("UPDATE open_runs SET waits_for = ? WHERE id = ?", (&reason, id)).map(drop))
    }

    pub fn record_process(&self, id: RunId, process: &ProcessInfo) -> Result<()> {
        self.write(|db| db.record_process(id, process))
    }

    /// Tells the run's supervisor that its end was asked for.
    pub fn request_stop(&self, id: RunId, reason: &Reason) -> Result<()> {
        let reason = reason.to_string();
        self.write(|db| {
            db.run("UPDATE open_runs SET stop_reason = ? WHERE id = ? AND stop_reason IS NULL", (&reason, id))
                .map(drop)
        })
    }

    /// Records the end and, in the same step, queues the retry if there is to be one. `false` if
    /// someone else has closed the run.
    pub fn close(&self, record: &Record, retry: Option<(&Attempt, Owner)>) -> Result<bool> {
        self.write(|db| db.close(record, retry))
    }

    /// Closes a run whose supervisor stopped or died before it started, so that `catch_up` may serve it.
    pub fn abandon(&self, record: &Record) -> Result<bool> {
        self.write(|db| {
            let queued = "DELETE FROM open_runs WHERE id = ? AND phase = 'queued' RETURNING event";
            let Some(event) = db.value(queued, [record.id])? else { return Ok(false) };
            if let Some(slot) = record.slot.filter(|_| record.kind.is_for_latest_slot(record.trigger)) {
                // Only the latest real claim counts, so neither a rehearsal nor an old slot displaces it.
                let note = "UPDATE events SET abandoned_slot = ?2 WHERE id = ?1 AND ?2 =
                    (SELECT last FROM claims WHERE event = ?1 AND rehearsal = 0 ORDER BY first DESC LIMIT 1)";
                db.run(note, (event, slot.timestamp()))?;
            }
            db.finish_record(event, record, None).map(|()| true)
        })
    }

    /// Records the end of a run whose processes go on, and keeps what is needed to stop them.
    pub fn orphan(&self, record: &Record) -> Result<bool> {
        self.write(|db| {
            let running =
                "UPDATE open_runs SET phase = 'orphaned' WHERE id = ? AND phase = 'running' RETURNING event";
            db.value(running, [record.id])?
                .map_or(Ok(false), |event| db.finish_record(event, record, None).map(|()| true))
        })
    }

    /// Once its last process has ended. The record of a lost run then says how that came about.
    pub fn forget_orphan(&self, id: RunId) -> Result<()> {
        self.write(|db| {
            let delete = "DELETE FROM open_runs WHERE id = ? AND phase = 'orphaned' RETURNING stop_reason";
            let Some(stopped) = db.row(delete, [id], |row| row.get::<_, Option<String>>(0))? else {
                return Ok(());
            };
            let reason =
                Reason::SupervisorDiedAnd(stopped.map_or(LostJob::EndedLater, LostJob::StoppedLater));
            // If the job itself had ended, it was only what it left that ended now.
            let job_had_ended = Reason::SupervisorDiedAnd(LostJob::Ended).to_string();
            let amend = "UPDATE runs SET reason = ? WHERE id = ? AND outcome = 'lost' AND reason != ?";
            db.run(amend, (reason.to_string(), id, job_had_ended)).map(drop)
        })
    }
}

impl Db<'_> {
    pub(super) fn queue(self, event: EventRow, attempt: &Attempt, owner: Owner) -> Sql<()> {
        let slot = attempt.slot.map(|slot| slot.timestamp());
        // A shared run can come back to the executor that had it before a crash.
        self.run(
            "REPLACE INTO open_runs (id, event, slot, trigger, attempt, owner, boot, queued_at, shared, params, kind,
             first_id, requested_by, phase) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'queued')",
            (
                attempt.id,
                event,
                slot,
                attempt.trigger,
                attempt.number,
                owner,
                linux::boot_id(),
                Utc::now().timestamp_millis(),
                attempt.shared,
                &attempt.params,
                attempt.kind,
                attempt.first_id,
                &attempt.requested_by,
            ),
        )
        .map(drop)
    }

    pub(super) fn begin(
        self,
        attempt: &Attempt,
        record: &Record,
        mutex: Option<&MutexId>,
        owner: Owner,
    ) -> Sql<bool> {
        // Here and in `close`, two statements cost half as much as one with RETURNING.
        let mut event =
            self.value("SELECT event FROM open_runs WHERE id = ? AND phase = 'queued'", [record.id])?;
        if event.is_none() && self.is_unknown(record.id)? {
            self.queue(*event.insert(self.event(&attempt.event)?), attempt, owner)?;
        }
        self.run(
            "UPDATE open_runs SET phase = 'running', mutex = ?, owner = ? WHERE id = ? AND phase = 'queued'",
            (mutex.map(|mutex| &mutex.0.name), owner, record.id),
        )?;
        if let Some(event) = event.filter(|_| record.kind.keeps_record()) {
            self.insert_record(event, record)?;
        }
        Ok(event.is_some())
    }

    pub(super) fn record_process(self, id: RunId, process: &ProcessInfo) -> Sql<()> {
        let deadline = process.deadline.map(|deadline| deadline.timestamp_millis());
        let started = process.tree.leader.map_or(0, |leader| leader.started);
        let tree = serde_json::to_string(&process.tree).ok();
        self.run(
            "UPDATE open_runs SET pid = ?, pid_started = ?, tree = ?, deadline = ?, kill_after_ms = ? WHERE id = ?",
            (process.pid, started, tree, deadline, process.kill_after.as_millis() as i64, id),
        )?;
        self.run("UPDATE runs SET pid = ? WHERE id = ?", (process.pid, id)).map(drop)
    }

    pub(super) fn close(self, record: &Record, retry: Option<(&Attempt, Owner)>) -> Sql<bool> {
        let open = "SELECT event FROM open_runs WHERE id = ? AND phase != 'orphaned'";
        let event = match self.value(open, [record.id])? {
            Some(event) => event,
            None if self.is_unknown(record.id)? => self.event(&record.event_id())?,
            None => return Ok(false),
        };
        self.run("DELETE FROM open_runs WHERE id = ?", [record.id])?;
        self.finish_record(event, record, retry.map(|(attempt, _)| attempt))?;
        if let Some((attempt, owner)) = retry {
            self.queue(event, attempt, owner)?;
        }
        Ok(true)
    }

    /// Whoever closes a run leaves a record. So one that is not open either was never written to this database.
    pub(super) fn is_unknown(self, id: RunId) -> Sql<bool> {
        let query = "SELECT 1 FROM runs WHERE id = ?1 UNION ALL SELECT 1 FROM open_runs WHERE id = ?1";
        Ok(self.value::<bool>(query, [id])?.is_none())
    }
}
