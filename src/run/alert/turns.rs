//! Once a destination has limited the rate, this process sends to it one message at a time.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::model::alerting::AddressId;
use crate::sys::lock_unpoisoned;

#[derive(Default)]
pub struct Turns {
    /// For each such destination, whether someone is sending.
    is_taken: Mutex<BTreeMap<AddressId, bool>>,
    freed: Condvar,
}

pub struct Turn<'a>(&'a Turns, AddressId);

impl Turns {
    /// Waits for a turn, if the destination has them.
    pub fn join(&self, destination: AddressId) -> Option<Turn<'_>> {
        let has_turns = lock_unpoisoned(&self.is_taken).contains_key(&destination);
        has_turns.then(|| self.begin(destination))
    }

    /// Gives the destination turns, and waits for one.
    pub fn begin(&self, destination: AddressId) -> Turn<'_> {
        let all = lock_unpoisoned(&self.is_taken);
        let waited = self.freed.wait_while(all, |all| all.get(&destination) == Some(&true));
        waited.unwrap_or_else(PoisonError::into_inner).insert(destination, true);
        Turn(self, destination)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        lock_unpoisoned(&self.0.is_taken).insert(self.1, false);
        self.0.freed.notify_all();
    }
}
