//! A pool's places on this host. Each is a lock like any other, so it lasts exactly as long as its job.

use std::fs::File;

use super::mutex::{Probe, Purpose};
use super::{LockGuard, Released, Result, State, TryLock};
use crate::model::name::{MutexId, Name};
use crate::model::pool::Pool;
use crate::model::record::Attempt;
use crate::model::summary::Holder;

pub enum TryPlace {
    Taken(Box<LockGuard>),
    /// What is free is for the runs that are ahead.
    Reserved,
    Full,
}

/// No lock of a schedule has a `#` in its name.
fn place(pool: &Pool, number: u32) -> MutexId {
    MutexId(pool.id.sibling(&Name::stored(&format!("{}#{number}", pool.name()))))
}

impl State {
    /// Takes one if there are enough for the `ahead` runs before it too.
    pub fn take_place(&self, pool: &Pool, ahead: u32, attempt: &Attempt) -> Result<TryPlace> {
        let folder_lock = self.folder.lock_folder()?;
        // The limit may have been higher when these started.
        let mut beyond_limit = 0;
        for path in (pool.limit..).map(|number| self.lock_file(&place(pool, number))) {
            match self.probe(&path, Purpose::Show)? {
                Probe::Held(_) => beyond_limit += 1,
                Probe::Free(Some(_)) => {}
                Probe::Free(None) => break,
            }
        }
        let mut free = Vec::new();
        for path in (0..pool.limit).map(|number| self.lock_file(&place(pool, number))) {
            let Probe::Free(lock) = self.probe(&path, Purpose::Act)? else { continue };
            if lock.is_none() {
                // Each look at a missing file would cost a search for its holder.
                self.folder.create(&path, File::options().read(true))?;
            }
            free.push(path);
            if free.len() as u32 > beyond_limit + ahead {
                break;
            }
        }
        Ok(match (free.len() as u32).saturating_sub(beyond_limit) {
            0 => TryPlace::Full,
            count if count <= ahead => TryPlace::Reserved,
            _ => {
                match self.take_lock_file(&folder_lock, &free[0], Holder::new(attempt), attempt.id.tree())? {
                    TryLock::Acquired(guard) if guard.is_at_its_path() => TryPlace::Taken(guard),
                    _ => TryPlace::Full,
                }
            }
        })
    }

    pub(super) fn place_holders(&self, pool: &Pool) -> Result<Vec<(MutexId, Holder)>> {
        let mut holders = Vec::new();
        for place in (0..).map(|number| place(pool, number)).take_while(|place| self.knows_lock(place)) {
            holders.extend(self.lock_holder(&place)?.map(|holder| (place, holder)));
        }
        Ok(holders)
    }

    /// Frees the places of these holders while their jobs go on, and says how many those were.
    pub fn release_places(&self, pool: &Pool, is_wanted: impl Fn(&Holder) -> bool) -> Result<u32> {
        let mut count = 0;
        for (place, holder) in self.place_holders(pool)?.iter().filter(|(_, holder)| is_wanted(holder)) {
            count += u32::from(matches!(self.release_lock(place, holder.run)?, Released::From(_)));
        }
        Ok(count)
    }
}
