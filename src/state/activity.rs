//! When in the past day each event was running, in a form that costs the same however often it ran.

use std::ops::RangeInclusive;

use chrono::{DateTime, Utc};
use serde::Deserialize;

use super::sql::{Db, EventRow, Sql};
use super::{Result, Store};
use crate::model::name::EventId;
use crate::model::record::{Outcome, Record};

/// Quarters of an hour since the Unix epoch.
pub type Quarter = i64;

pub const QUARTER_SECONDS: i64 = 900;

/// cluster/lua/records.lua has these too.
const QUARTERS_IN_BLOCK: i64 = 24;
const BLOCKS_KEPT: i64 = 5;

pub fn quarter_of(instant: DateTime<Utc>) -> Quarter {
    instant.timestamp().div_euclid(QUARTER_SECONDS)
}

#[derive(Default, Deserialize)]
pub struct Activity(Vec<Block>);

/// A bit for each of its quarters.
#[derive(Deserialize)]
struct Block {
    block: i64,
    ran: i64,
    failed: i64,
}

impl Activity {
    /// Each quarter in which it ran, and whether a run of that time failed.
    pub fn quarters(&self) -> impl Iterator<Item = (Quarter, bool)> {
        self.0.iter().flat_map(|Block { block, ran, failed }| {
            let bits = (0..QUARTERS_IN_BLOCK).filter(move |bit| ran >> bit & 1 == 1);
            bits.map(move |bit| {
                (block.saturating_mul(QUARTERS_IN_BLOCK).saturating_add(bit), failed >> bit & 1 == 1)
            })
        })
    }
}

/// The latest blocks that these quarters touch, each with their bits.
fn blocks(quarters: RangeInclusive<Quarter>) -> impl Iterator<Item = (i64, i64)> {
    let last = quarters.end().div_euclid(QUARTERS_IN_BLOCK);
    let bits = move |block: i64| {
        let within =
            (0..QUARTERS_IN_BLOCK).filter(|bit| quarters.contains(&(block * QUARTERS_IN_BLOCK + bit)));
        (block, within.fold(0, |bits, bit| bits | 1 << bit))
    };
    (last - BLOCKS_KEPT + 1..=last).map(bits).filter(|(_, bits)| *bits != 0)
}

impl Db<'_> {
    pub(super) fn note_activity(self, event: EventRow, record: &Record) -> Sql<()> {
        if record.outcome == Outcome::Skipped {
            return Ok(());
        }
        let end = record.started_at + record.duration().unwrap_or_default();
        for (block, bits) in blocks(quarter_of(record.started_at)..=quarter_of(end)) {
            self.run(
                "INSERT INTO activity VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE
                 SET block = ?3, ran = ?4 | iif(block = ?3, ran, 0), failed = ?5 | iif(block = ?3, failed, 0)",
                (event, block.rem_euclid(BLOCKS_KEPT), block, bits, if record.outcome.is_failure() { bits } else { 0 }),
            )?;
        }
        Ok(())
    }
}

impl Store {
    pub fn activity(&self, event: &EventId) -> Result<Activity> {
        let query =
            "SELECT block, ran, failed FROM events JOIN activity ON event = id WHERE app = ? AND name = ?";
        let block =
            |row: &rusqlite::Row| Ok(Block { block: row.get(0)?, ran: row.get(1)?, failed: row.get(2)? });
        self.read(|db| db.rows(query, (&event.app, &event.name), block).map(Activity))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_marks_each_quarter_that_it_touches_of_the_last_five_blocks() {
        assert_eq!(blocks(25..=25).collect::<Vec<_>>(), [(1, 0b10)]);
        assert_eq!(blocks(23..=25).collect::<Vec<_>>(), [(0, 1 << 23), (1, 0b11)]);
        assert_eq!(blocks(0..=2400).map(|(block, _)| block).collect::<Vec<_>>(), [96, 97, 98, 99, 100]);
    }
}
