//! Once a destination has limited the rate, this process sends to it one message at a time.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::model::alerting::AddressId;
use crate::sys::lock_unpoisoned;

#[derive(Default)]
pub struct Throttle {
    /// For each such destination, whether someone is sending.
    is_taken: Mutex<BTreeMap<AddressId, bool>>,
    freed: Condvar,
}

pub struct Turn<'a>(&'a Throttle, AddressId);

impl Throttle {
    pub fn turn_if_limited(&self, destination: AddressId) -> Option<Turn<'_>> {
        let is_limited = lock_unpoisoned(&self.is_taken).contains_key(&destination);
        is_limited.then(|| self.turn(destination))
    }

    /// Notes that the destination has limited the rate, and waits until nobody else is sending to it.
    pub fn turn(&self, destination: AddressId) -> Turn<'_> {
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
