//! One tick: plan the minute, claim its slots, launch them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};

use crate::model::claim::{Due, TickMode};
use crate::model::event::Schedule;
use crate::run::{self, AlertHold, Supervisor};
use crate::scheduler::plan::{self, Minute, SECOND};
use crate::scheduler::upkeep::{self, TickSpan};

/// The minute to serve, and how it was chosen.
#[derive(Clone, Copy)]
pub struct Tick {
    pub minute: Minute,
    pub mode: TickMode,
    /// The one reading of the clock, and when it was taken.
    clock: (DateTime<Utc>, Instant),
}

impl Tick {
    pub fn new(at: Option<DateTime<Utc>>) -> Self {
        let now = Utc::now();
        let minute = Minute::of(at.unwrap_or(now));
        let mode = match at {
            None => TickMode::Live,
            Some(_) if minute.start() > now => TickMode::Rehearsal,
            Some(_) => TickMode::Backdated,
        };
        Self { minute, mode, clock: (now, Instant::now()) }
    }

    pub fn span(self) -> TickSpan {
        TickSpan {
            from: self.minute.start(),
            until: self.minute.last_second(),
            mode: self.mode,
            began: self.clock.0,
        }
    }

    /// Starts everything that is due. The caller then waits for the supervisor.
    pub fn run(self, supervisor: &Arc<Supervisor>, schedule: &Arc<Schedule>) {
        let state = &supervisor.state;
        let interruptions: BTreeMap<_, _> =
            schedule.apps.iter().map(|app| (app, state.interruption(app))).collect();
        let alert_hold = AlertHold::begin(supervisor);
        let mut now = plan::due(schedule, &supervisor.environment, self.minute);
        now.extend(upkeep::before(supervisor, schedule, self.span()));
        let mut later: BTreeMap<_, Vec<Due>> = BTreeMap::new();
        for due in now.extract_if(.., |due| !self.time_until(due.slot).is_zero()) {
            later.entry(due.slot).or_default().push(due);
        }
        run::start_due(supervisor, schedule, now, self.mode);
        upkeep::after(supervisor, schedule, Some(schedule), self.span());
        drop(alert_hold);

        while let Some(slot) = later.keys().next().copied() {
            if supervisor
                .closing
                .sleep_unless_requested(self.time_until(slot).min(Duration::from_millis(250)))
            {
                return;
            }
            for (app, _) in interruptions.iter().filter(|(app, before)| state.interruption(app) != **before) {
                later.values_mut().for_each(|dues| dues.retain(|due| due.event.id().app != **app));
                later.retain(|_, dues| !dues.is_empty());
            }
            if self.time_until(slot).is_zero() {
                run::start_due(supervisor, schedule, later.remove(&slot).unwrap_or_default(), self.mode);
            }
        }
    }

    fn time_until(self, slot: DateTime<Utc>) -> Duration {
        if self.mode != TickMode::Live || slot < self.minute.start() + SECOND {
            return Duration::ZERO;
        }
        (slot - self.clock.0).to_std().unwrap_or_default().saturating_sub(self.clock.1.elapsed())
    }
}
