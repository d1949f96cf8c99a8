//! The age of a run, in time that ticks have seen pass. A wrong clock then makes no run old.

use chrono::{DateTime, Utc};

use super::sql::{Counter, Db, Sql};

pub(super) const DAY_MS: i64 = 86_400_000;

/// Ticks note the clock daily, so a longer gap is a jump or a time without ticks.
const LONGEST_GAP: i64 = DAY_MS + DAY_MS / 12;

const GAPS_KEPT: i64 = 1000;

impl Db<'_> {
    pub(super) fn note_clock(self, now: DateTime<Utc>) -> Sql<()> {
        let now = now.timestamp_millis();
        let last_start = || self.value("SELECT started_at FROM runs ORDER BY seq DESC LIMIT 1", []);
        let last = match self.counter(Counter::Clock)? {
            0 => last_start()?.unwrap_or(now),
            last => last,
        };
        if now.saturating_sub(last) > LONGEST_GAP {
            self.run("REPLACE INTO clock_gaps VALUES (?, ?)", (now, last))?;
        }
        // The clock may have gone back over a gap, or into it.
        let forget = "DELETE FROM clock_gaps WHERE began >= ?
            OR ended <= (SELECT ended FROM clock_gaps ORDER BY ended DESC LIMIT 1 OFFSET ?)";
        self.run(forget, (now, GAPS_KEPT))?;
        self.run("UPDATE OR REPLACE clock_gaps SET ended = ?1 WHERE ended > ?1", [now])?;
        self.set_counter(Counter::Clock, now)
    }

    /// In Unix milliseconds. Gaps do not count towards the days.
    pub(super) fn days_before(self, now: DateTime<Utc>, days: u32) -> Sql<i64> {
        let (now, last) = (now.timestamp_millis(), self.counter(Counter::Clock)?);
        let now = if now.saturating_sub(last) > LONGEST_GAP { last } else { now };
        let mut instant = now.saturating_sub(i64::from(days) * DAY_MS);
        let query = "SELECT min(ended, ?1), began FROM clock_gaps WHERE began < ?1 ORDER BY ended DESC";
        for (ended, began) in self.rows(query, [now], |row| <(i64, i64)>::try_from(row))? {
            if ended > instant {
                instant = instant.saturating_sub(ended.saturating_sub(began));
            }
        }
        Ok(instant)
    }
}
