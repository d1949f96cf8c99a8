//! Writing a run's record, and what follows from it for its event and its slot. cluster/lua/records.lua does the same.

use rusqlite::params;

use super::sql::{Db, EventRow, Sql};
use crate::model::record::{Attempt, Outcome, Record};

impl Db<'_> {
    /// Adds a record as running, and returns its `seq`.
    pub(super) fn insert_record(self, event: EventRow, record: &Record) -> Sql<i64> {
        let (slot, started) =
            (record.slot.map(|slot| slot.timestamp()), record.started_at.timestamp_millis());
        let Record { id, trigger, attempt, host, shared, params, kind, .. } = record;
        self.run(
            "INSERT INTO runs (id, event, slot, trigger, attempt, host, started_at, shared, params, kind, outcome)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'running')",
            (id, event, slot, trigger, attempt, host, started, shared, params, kind),
        )?;
        let seq = self.last_inserted();
        let ran = record.outcome != Outcome::Skipped;
        self.run(
            "UPDATE events SET kept = kept + 1, run_count = run_count + ?2, last_run = iif(?2, ?3, last_run),
             made_up_at = iif(?4, ?5, made_up_at) WHERE id = ?1",
            (event, ran, seq, ran && !record.trigger.is_timed(), started),
        )?;
        Ok(seq)
    }

    pub(super) fn finish_record(self, event: EventRow, record: &Record, retry: Option<&Attempt>) -> Sql<()> {
        let seq = match self.value("SELECT seq FROM runs WHERE id = ?", [record.id])? {
            Some(seq) => seq,
            None => self.insert_record(event, record)?,
        };
        if retry.is_none() && !record.shared {
            self.note_result(event, record)?;
        }
        let Record {
            pid, duration_ms, cpu_ms, peak_memory_bytes, outcome, exit_code, signal, reason, ..
        } = record;
        let finished = record.finished_at.map(|finished| finished.timestamp_millis());
        self.run(
            "UPDATE runs SET pid = ?, finished_at = ?, duration_ms = ?, outcome = ?, exit_code = ?, signal = ?, reason = ?,
             cpu_ms = ?, peak_memory_bytes = ? WHERE seq = ?",
            params![pid, finished, duration_ms, outcome, exit_code, signal, reason, cpu_ms, peak_memory_bytes, seq],
        )?;
        self.run(
            "INSERT INTO totals VALUES (?, ?, 1, ?3) ON CONFLICT DO UPDATE SET runs = runs + 1, duration_ms = duration_ms + ?3",
            (event, outcome, duration_ms.unwrap_or(0)),
        )?;
        self.note_activity(event, record)?;
        let succeeded = *outcome == Outcome::Succeeded;
        let failed = matches!(outcome, Outcome::Failed | Outcome::TimedOut | Outcome::Lost);
        let step = i8::from(succeeded) - i8::from(failed && retry.is_none());
        self.run(
            "UPDATE events SET last_result = iif(?3 OR ?4, ?2, last_result), last_success = iif(?3, ?2, last_success),
             last_failure = iif(?4, ?2, last_failure), cpu_ms = coalesce(cpu_ms, 0) + ?5,
             streak = iif(?7, min(streak, 0), iif(streak * ?6 >= 0, streak + ?6, ?6)) WHERE id = ?1",
            (event, seq, succeeded, failed, cpu_ms.unwrap_or(0), step, *outcome == Outcome::Interrupted),
        )
        .map(drop)
    }
}
