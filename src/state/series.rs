//! The claimed slots of an event, as rows of evenly spaced ones.

use rusqlite::Row;

use super::sql::{Db, EventRow, Sql};
use crate::timing::Series;

fn series(row: &Row) -> Sql<Series> {
    Ok(Series { first: row.get(0)?, last: row.get(1)?, step: row.get(2)? })
}

impl Db<'_> {
    /// The last series that starts at or before the slot.
    pub(super) fn series_at(self, event: EventRow, rehearsal: bool, slot: i64) -> Sql<Option<Series>> {
        let found = self.row(
            "SELECT first, last, step FROM claims WHERE event = ? AND rehearsal = ? AND first <= ?
             ORDER BY first DESC LIMIT 1",
            (event, rehearsal, slot),
            series,
        )?;
        Ok(found.filter(|series| series.is_valid()))
    }

    /// The real claims whose series start in this range, in order.
    pub(super) fn series_between(self, event: EventRow, from: i64, to: i64) -> Sql<Vec<Series>> {
        let query = "SELECT first, last, step FROM claims
                     WHERE event = ? AND rehearsal = 0 AND first BETWEEN ? AND ? ORDER BY first";
        let mut found = self.rows(query, (event, from, to), series)?;
        found.retain(|series| series.is_valid());
        Ok(found)
    }

    /// Gives the series that then has the slot, or the slot alone if it was claimed already.
    pub(super) fn claim_slot(self, event: EventRow, rehearsal: bool, slot: i64) -> Sql<Series> {
        let nearest = self.series_at(event, rehearsal, slot)?;
        if nearest.is_some_and(|series| series.contains(slot)) {
            return Ok(Series::of(slot));
        }
        let (own, others) = with_slot(nearest, slot);
        others
            .into_iter()
            .flatten()
            .chain([own])
            .try_for_each(|series| self.put_series(event, rehearsal, series))?;
        Ok(own)
    }

    /// Whether all its slots are claimed.
    pub(super) fn has_series(self, event: EventRow, rehearsal: bool, wanted: Series) -> Sql<bool> {
        let mut slot = wanted.first;
        while wanted.contains(slot) {
            let Some(row) = self.series_at(event, rehearsal, slot)?.filter(|row| row.contains(slot)) else {
                return Ok(false);
            };
            slot =
                wanted.step + if wanted.step % row.step == 0 { wanted.at_or_before(row.last) } else { slot };
        }
        Ok(true)
    }

    /// Claims those of its slots that are free, and says whether there were any. It takes a step for
    /// each row that it meets, not for each slot.
    pub(super) fn claim_series(self, event: EventRow, rehearsal: bool, wanted: Series) -> Sql<bool> {
        let (mut slot, mut any_free) = (wanted.first, false);
        while wanted.contains(slot) {
            let row = match self.series_at(event, rehearsal, slot)?.filter(|row| row.contains(slot)) {
                Some(row) => row,
                None => {
                    any_free = true;
                    self.claim_slot(event, rehearsal, slot)?
                }
            };
            let mut done = if wanted.step % row.step == 0 { wanted.at_or_before(row.last) } else { slot };
            if row.last == slot && (row.step == wanted.step || row.first == slot) {
                let next = "SELECT min(first) FROM claims WHERE event = ? AND rehearsal = ? AND first > ?";
                let next_row: Option<i64> = self.value(next, (event, rehearsal, slot))?;
                done = wanted.at_or_before(next_row.map_or(wanted.last, |next| wanted.last.min(next - 1)));
                if done > slot {
                    any_free = true;
                    self.put_series(
                        event,
                        rehearsal,
                        Series { first: row.first, last: done, step: wanted.step },
                    )?;
                }
            }
            slot = done + wanted.step;
        }
        Ok(any_free)
    }

    fn put_series(self, event: EventRow, rehearsal: bool, Series { first, last, step }: Series) -> Sql<()> {
        self.run("REPLACE INTO claims VALUES (?, ?, ?, ?, ?)", (event, rehearsal, first, last, step))
            .map(drop)
    }
}

/// The row that has `slot` once it is claimed, and the halves of a row that this splits, given the
/// series before or around it.
fn with_slot(nearest: Option<Series>, slot: i64) -> (Series, Option<[Series; 2]>) {
    match nearest {
        Some(Series { first, last, .. }) if first == last => {
            (Series { first, last: slot, step: slot - first }, None)
        }
        Some(series) if slot == series.last + series.step => (Series { last: slot, ..series }, None),
        Some(series) if slot < series.last => {
            let before = series.at_or_before(slot);
            (
                Series::of(slot),
                Some([Series { last: before, ..series }, Series { first: before + series.step, ..series }]),
            )
        }
        _ => (Series::of(slot), None),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rusqlite::Connection;

    use super::*;

    fn database() -> Connection {
        let connection = Connection::open_in_memory().unwrap();
        connection.execute_batch(include_str!("schema.sql")).unwrap();
        connection
    }

    #[test]
    fn slots_and_series_behave_like_a_set_in_any_order() {
        for seed in 0..100 {
            let (connection, mut random) = (database(), fastrand::Rng::with_seed(seed));
            let (db, mut model, mut first) = (Db(&connection), BTreeSet::new(), 0);
            for _ in 0..60 {
                first = if random.u8(..5) == 0 { random.i64(-200..200) } else { first + 1 + seed as i64 % 7 };
                let (step, count) =
                    (random.i64(1..7), if random.u8(..4) == 0 { random.i64(1..20) } else { 1 });
                let any_free = (0..count).filter(|index| model.insert(first + index * step)).count() > 0;
                let series = Series { first, last: first + (count - 1) * step, step };
                assert_eq!(db.has_series(1, false, series), Ok(!any_free), "seed {seed}, {series:?}");
                assert_eq!(db.claim_series(1, false, series), Ok(any_free), "seed {seed}, {series:?}");
            }
            let has =
                |slot: &i64| db.series_at(1, false, *slot).unwrap().is_some_and(|row| row.contains(*slot));
            assert_eq!((-210..800).filter(has).collect::<BTreeSet<_>>(), model, "seed {seed}");
        }
    }

    #[test]
    fn a_year_of_minutes_is_one_row() {
        let mut series = Series::of(0);
        for minute in 1..525_600 {
            series = with_slot(Some(series), minute * 60).0;
        }
        assert_eq!((series.first, series.last, series.step), (0, 525_599 * 60, 60));
    }
}
