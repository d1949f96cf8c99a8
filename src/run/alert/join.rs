//! Holding alerts back for a moment, so that those of one tick make one message.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::event::{Locked, send_and_unlock};
use crate::run::Supervisor;
use crate::sys::{lock_unpoisoned, spawn};

/// The longest that an alert waits for others.
pub(super) const WINDOW: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct HeldAlerts {
    waiting: Mutex<Vec<Locked>>,
    holds: AtomicUsize,
}

/// While one lives, alerts are held back, since more may be on their way.
pub struct AlertHold(Arc<Supervisor>);

impl AlertHold {
    pub fn begin(supervisor: &Arc<Supervisor>) -> Self {
        supervisor.held_alerts.holds.fetch_add(1, Ordering::SeqCst);
        Self(supervisor.clone())
    }
}

impl Drop for AlertHold {
    fn drop(&mut self) {
        self.0.held_alerts.holds.fetch_sub(1, Ordering::SeqCst);
    }
}

pub(super) fn send_with_others(supervisor: &Arc<Supervisor>, events: Vec<Locked>) {
    if events.is_empty() {
        return;
    }
    let mut waiting = lock_unpoisoned(&supervisor.held_alerts.waiting);
    // Each holds a lock open, which must not use up the descriptors that jobs need.
    spawn::allow_descriptors(256 + waiting.len() + events.len());
    if !waiting.is_empty() {
        return waiting.extend(events);
    }
    // With no thread to be had they are unlocked, and left to the next tick.
    if supervisor.spawn_with((), |supervisor, ()| await_others_and_send(supervisor)).is_none() {
        *waiting = events;
    }
}

fn await_others_and_send(supervisor: &Arc<Supervisor>) {
    let deadline = Instant::now() + WINDOW;
    while supervisor.held_alerts.holds.load(Ordering::SeqCst) > 0 && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(20));
    }
    let events = std::mem::take(&mut *lock_unpoisoned(&supervisor.held_alerts.waiting));
    send_and_unlock(supervisor, events);
}
