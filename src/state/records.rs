//! Writing a run's record, and what follows from it for its event and its slot. cluster/lua/records.lua does the same.

use chrono::Utc;
use rusqlite::params;

use super::sql::{Db, EventRow, Sql};
use crate::model::reason::Cause;
use crate::model::record::{Attempt, Outcome, Record};

impl Db<'_> {
    /// Adds a record as running, and returns its `seq`.
    pub(super) fn insert_record(self, event: EventRow, record: &Record) -> Sql<i64> {
        let (slot, started) =
            (record.slot.map(|slot| slot.timestamp()), record.started_at.timestamp_millis());
        let Record { id, trigger, attempt, host, shared, params, kind, first_id, requested_by, .. } = record;
        self.run(
            "INSERT INTO runs (id, event, slot, trigger, attempt, host, started_at, shared, params, kind, first_id,
             requested_by, outcome) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'running')",
            (id, event, slot, trigger, attempt, host, started, shared, params, kind, first_id, requested_by),
        )?;
        let seq = self.last_inserted();
        let (ran, is_behind) = (record.outcome != Outcome::Skipped, self.is_behind(event, record, seq)?);
        let counts_for_health =
            !is_behind && (ran || matches!(record.cause(), Cause::LockOfOtherEvent | Cause::ParentFailed));
        let makes_up = ran && !record.trigger.is_timed() && !kind.is_for_past_slot();
        // A slot in the future, from a rehearsal or a wrong clock, would put every backfill behind.
        self.run(
            "UPDATE events SET kept = kept + 1, run_count = run_count + ?2, last_run = coalesce(?3, last_run),
             made_up_at = coalesce(?4, made_up_at),
             health_slot = iif(?5 <= ?6 AND coalesce(health_slot NOT BETWEEN ?5 AND ?6, 1), ?5, health_slot) WHERE id = ?1",
            (
                event,
                ran,
                (ran && !is_behind).then_some(seq),
                makes_up.then_some(started),
                slot.filter(|_| counts_for_health),
                Utc::now().timestamp(),
            ),
        )?;
        Ok(seq)
    }

    pub(super) fn finish_record(self, event: EventRow, record: &Record, retry: Option<&Attempt>) -> Sql<()> {
        if !record.kind.keeps_record() {
            return Ok(());
        }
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
        if self.is_behind(event, record, seq)? {
            let add = "UPDATE events SET cpu_ms = coalesce(cpu_ms, 0) + ?2 WHERE id = ?1";
            return self.run(add, (event, cpu_ms.unwrap_or(0))).map(drop);
        }
        let succeeded = *outcome == Outcome::Succeeded;
        let failed = matches!(outcome, Outcome::Failed | Outcome::TimedOut | Outcome::Lost);
        let step = i8::from(succeeded) - i8::from(failed && retry.is_none());
        self.run(
            "UPDATE events SET last_result = iif(?3 OR ?4, ?2, last_result), last_success = iif(?3, ?2, last_success),
             last_failure = iif(?4, ?2, last_failure), cpu_ms = coalesce(cpu_ms, 0) + ?5,
             streak = iif(streak_until = last_result AND streak * ?6 >= 0, iif(?7, min(streak, 0), streak + ?6), ?6),
             streak_until = iif(?3 OR ?4, ?2, last_result) WHERE id = ?1",
            (event, seq, succeeded, failed, cpu_ms.unwrap_or(0), step, *outcome == Outcome::Interrupted),
        )
        .map(drop)
    }

    /// Whether it is a run for a past slot, and a later slot already counts for health. If so, it marks its row.
    fn is_behind(self, event: EventRow, record: &Record, seq: i64) -> Sql<bool> {
        let Some(slot) = record.slot.filter(|_| record.kind.is_for_past_slot()) else { return Ok(false) };
        // Release 92f9112 notes only the last run.
        self.run(
            "UPDATE runs SET is_behind = 1 WHERE seq = ?1 AND (is_behind OR EXISTS (
                SELECT 1 FROM events e LEFT JOIN runs r ON r.seq = last_run
                WHERE e.id = ?2 AND (health_slot BETWEEN ?3 AND ?4 OR r.slot BETWEEN ?3 AND ?4)))",
            (seq, event, slot.timestamp() + 1, Utc::now().timestamp()),
        )
    }
}
