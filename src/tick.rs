//! One tick: plan the minute, claim its slots, launch them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};

use crate::event::Schedule;
use crate::job::Placement;
use crate::plan::{self, Due, Minute, SECOND};
use crate::record::Ticket;
use crate::run::{Lane, Run, Supervisor};
use crate::state::Mode;
use crate::upkeep::{self, Span};

/// The minute to serve, and how it was chosen.
#[derive(Clone, Copy)]
pub struct Tick {
    pub minute: Minute,
    pub mode: Mode,
    /// The one reading of the clock, and when it was taken.
    clock: (DateTime<Utc>, Instant),
}

impl Tick {
    pub fn new(at: Option<DateTime<Utc>>) -> Self {
        let now = Utc::now();
        let minute = Minute::of(at.unwrap_or(now));
        let mode = match at {
            None => Mode::Live,
            Some(_) if minute.start() > now => Mode::Rehearsal,
            Some(_) => Mode::Backdated,
        };
        Self { minute, mode, clock: (now, Instant::now()) }
    }

    pub fn span(self) -> Span {
        Span { from: self.minute.start(), until: self.minute.last_second(), mode: self.mode }
    }

    /// Starts everything that is due. The caller then waits for the supervisor.
    pub fn serve(self, supervisor: &Arc<Supervisor>, schedule: &Schedule) {
        let state = &supervisor.state;
        let interruptions: BTreeMap<_, _> =
            schedule.apps.iter().map(|app| (app, state.interruption(app))).collect();
        let mut now = plan::due(schedule, &supervisor.environment, self.minute);
        now.extend(upkeep::before(supervisor, schedule, self.span()));
        let mut later: BTreeMap<_, Vec<Due>> = BTreeMap::new();
        for due in now.extract_if(.., |due| !self.time_until(due.slot).is_zero()) {
            later.entry(due.slot).or_default().push(due);
        }
        launch(supervisor, schedule, now, self.mode);
        upkeep::after(supervisor, schedule, self.span());

        while let Some(slot) = later.keys().next().copied() {
            if supervisor.closing.interrupts(self.time_until(slot).min(Duration::from_millis(250))) {
                return;
            }
            for (app, _) in interruptions.iter().filter(|(app, before)| state.interruption(app) != **before) {
                later.values_mut().for_each(|dues| dues.retain(|due| due.event.id().app != **app));
                later.retain(|_, dues| !dues.is_empty());
            }
            if self.time_until(slot).is_zero() {
                launch(supervisor, schedule, later.remove(&slot).unwrap_or_default(), self.mode);
            }
        }
    }

    fn time_until(self, slot: DateTime<Utc>) -> Duration {
        if self.mode != Mode::Live || slot < self.minute.start() + SECOND {
            return Duration::ZERO;
        }
        (slot - self.clock.0).to_std().unwrap_or_default().saturating_sub(self.clock.1.elapsed())
    }
}

/// Claims these slots and starts those that it wins.
///
/// Foreground events share one lane, in file order. Background and sub-minute events each have
/// their own, so that nothing else delays them.
pub fn launch(supervisor: &Arc<Supervisor>, schedule: &Schedule, mut dues: Vec<Due>, mode: Mode) {
    dues.sort_by_key(|due| (due.position, due.slot));
    let wanted = dues.into_iter().map(|due| {
        let Due { event, position, .. } = due;
        let ticket = Ticket::new(event.id().clone(), Some(due.slot), due.trigger);
        let own_lane = event.job.placement == Placement::Background || event.rule.is_sub_minute();
        (Run::new(ticket, &event.job, &schedule.followers), due.claim, own_lane.then_some(position))
    });
    let mut lanes: BTreeMap<Option<usize>, Lane> = BTreeMap::new();
    for (run, lane) in supervisor.admit(wanted.collect(), mode) {
        lanes.entry(lane).or_default().push_back(run);
    }
    supervisor.launch(lanes.into_values().collect());
}
