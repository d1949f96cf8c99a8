//! The runs of this host that wait for a pool. The queue gives only their order: the places keep the limit.

use super::open_runs::{SELECT_OPEN, open_run};
use super::{Owner, Result, State};
use crate::model::pool::{Pool, Rank};
use crate::model::record::{Attempt, RunId};

/// The runs before one, as many as the pool has places.
#[derive(Default)]
pub struct Ahead {
    pub count: u32,
    pub first: Option<(RunId, Owner)>,
}

impl State {
    /// It drops from the queue those whose supervisor has died.
    pub fn ahead_in_queue(&self, pool: &Pool, rank: Rank, run: RunId) -> Result<Ahead> {
        let query = "SELECT id, owner FROM open_runs WHERE pool = ? AND (pool_rank, id) < (?, ?)
                     ORDER BY pool_rank, id LIMIT ?";
        loop {
            let key = (pool.id.to_string(), rank.0, run, pool.limit);
            let runs: Vec<(RunId, Owner)> =
                self.store().read(|db| db.rows(query, key.clone(), |row| Ok((row.get(0)?, row.get(1)?))))?;
            let mut owners = runs.chunk_by(|(_, one), (_, next)| one == next).map(|runs| runs[0].1);
            match owners.find(|owner| !self.is_alive(*owner)) {
                Some(dead) => self.drop_from_queues(dead)?,
                None => return Ok(Ahead { count: runs.len() as u32, first: runs.first().copied() }),
            }
        }
    }

    /// `false` if another run of the event waits already. A backfill waits beside that one.
    pub fn join_queue(&self, pool: &Pool, rank: Rank, attempt: &Attempt) -> Result<bool> {
        let of_event = format!("{SELECT_OPEN} WHERE app = ? AND name = ? AND pool IS NOT NULL");
        let join = "UPDATE open_runs SET pool = ?, pool_rank = ? WHERE id = ?";
        self.store().write(|db| {
            let waiting = db.rows(&of_event, (&attempt.event.app, &attempt.event.name), open_run)?;
            if waiting.iter().any(|run| run.attempt.id == attempt.id) {
                return Ok(true);
            }
            let mut others =
                waiting.iter().filter(|run| !run.attempt.fills_gap() && self.is_alive(run.owner));
            let may_wait = attempt.fills_gap() || others.next().is_none();
            if may_wait {
                db.run(join, (pool.id.to_string(), rank.0, attempt.id))?;
            }
            Ok(may_wait)
        })
    }

    pub fn leave_queue(&self, run: RunId) -> Result<()> {
        let leave = "UPDATE open_runs SET pool = NULL WHERE id = ? AND pool IS NOT NULL";
        self.store().write(|db| db.run(leave, [run]).map(drop))
    }

    /// If the owner lives, each joins again when it next asks for a place.
    pub fn drop_from_queues(&self, owner: Owner) -> Result<()> {
        let leave = "UPDATE open_runs SET pool = NULL WHERE owner = ? AND pool IS NOT NULL";
        self.store().write(|db| db.run(leave, [owner]).map(drop))
    }

    pub(super) fn queue_length(&self, pool: &Pool) -> Result<u32> {
        let query = "SELECT owner, count(*) FROM open_runs WHERE pool = ? GROUP BY owner";
        let counts: Vec<(Owner, u32)> = self.query_store(|store| {
            store.read(|db| db.rows(query, [pool.id.to_string()], |row| Ok((row.get(0)?, row.get(1)?))))
        })?;
        Ok(counts.iter().filter(|(owner, _)| self.is_alive(*owner)).map(|(_, count)| count).sum())
    }
}
