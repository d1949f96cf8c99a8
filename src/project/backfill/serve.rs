//! Running a backfill's slots, and telling how each has ended.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Serialize;

use super::Backfill;
use crate::model::claim::{ClaimKind, Seen};
use crate::model::record::{Attempt, Record, Trigger};
use crate::model::run_kind::RunKind;
use crate::model::slot_status::SlotStatus;
use crate::run::{self, Report, Request, Supervisor};
use crate::state::Result;
use crate::sys::lock_unpoisoned;
use crate::timing::{Slot, Span};

/// How one slot's turn has ended.
#[derive(Clone)]
pub enum Turn {
    /// With the words for it.
    Served(SlotStatus, String),
    /// Another process got it first.
    Taken,
}

impl fmt::Display for Turn {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Taken => "left to the process that has taken it",
            Self::Served(SlotStatus::Running, _) => "goes on with its executor; `sched kill` stops it",
            Self::Served(_, text) => text,
        })
    }
}

/// A backfill's slots, by how their turns have ended.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    pub served: u64,
    pub declined: u64,
    pub running: u64,
    pub taken: u64,
    pub failed: u64,
    pub not_tried: u64,
}

impl Counts {
    pub fn add(&mut self, turn: &Turn) {
        self.not_tried = self.not_tried.saturating_sub(1);
        *match turn {
            Turn::Taken => &mut self.taken,
            Turn::Served(SlotStatus::Succeeded, _) => &mut self.served,
            Turn::Served(SlotStatus::Declined | SlotStatus::ServedByOther, _) => &mut self.declined,
            Turn::Served(SlotStatus::Running, _) => &mut self.running,
            Turn::Served(..) => &mut self.failed,
        } += 1;
    }

    /// Whether it got through all its slots without a failure.
    pub fn is_complete(&self) -> bool {
        self.running + self.failed + self.not_tried == 0
    }
}

/// "3 served, 1 failed"
impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let counts = [
            (self.served, "served"),
            (self.declined, "declined"),
            (self.running, "still running"),
            (self.taken, "taken by others"),
            (self.failed, "failed"),
            (self.not_tried, "not tried"),
        ];
        let counts =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}"));
        f.write_str(&counts.collect::<Vec<_>>().join(", "))
    }
}

impl Backfill {
    /// The supervisor must have no other work, and its observer must pass each report to `reports`.
    /// `on_turn` may end the backfill after any slot.
    pub fn serve_all(
        &self,
        supervisor: &Arc<Supervisor>,
        reports: &TurnReports,
        mut on_turn: impl FnMut(Slot, &Turn) -> ControlFlow<()>,
    ) -> Result<Counts> {
        let mut counts = Counts { not_tried: self.total, ..Counts::default() };
        for (slot, seen) in self.slots() {
            if supervisor.closing.requested().is_some() || (counts.failed > 0 && !self.options.keep_going) {
                break;
            }
            let Some(turn) = self.serve(supervisor, reports, slot, seen)? else { break };
            counts.add(&turn);
            if on_turn(slot, &turn).is_break() {
                break;
            }
        }
        Ok(counts)
    }

    /// Returns when its run and all that follows from it have ended. `None` if the slot could not be claimed, and an
    /// error has said why.
    fn serve(
        &self,
        supervisor: &Arc<Supervisor>,
        reports: &TurnReports,
        slot: Slot,
        seen: Seen,
    ) -> Result<Option<Turn>> {
        let Self { project, event, options, .. } = self;
        let attempt = Attempt {
            kind: if options.followers { RunKind::BackfillWithFollowers } else { RunKind::Backfill },
            params: options.params.clone(),
            requested_by: options.requested_by.clone(),
            ..Attempt::new(event.id().clone(), Some(slot), Trigger::Backfill)
        };
        let request = Request { attempt, claim: ClaimKind::PastSlot(seen) };
        run::start_requested(supervisor, &event.job, &project.schedule.linked, request);
        while !supervisor.await_idle(Duration::from_secs(1)) {
            supervisor.maintain();
            if event.job.route().is_some() {
                // Its executor may have died, with no tick to notice.
                supervisor.report_if_err(run::sweep(supervisor, &project.schedule, &event.id().app));
            }
        }
        let Reported { end, is_elsewhere, has_run, has_error } =
            std::mem::take(&mut *lock_unpoisoned(&reports.0));
        if is_elsewhere || !has_run {
            return Ok((is_elsewhere && !has_error).then_some(Turn::Taken));
        }
        let own_end = end.filter(|record| record.slot == Some(slot) && record.shard.is_none());
        if let Some(((_, status), record)) =
            own_end.and_then(|record| Some((SlotStatus::of(&record)?, record)))
        {
            return Ok(Some(Turn::Served(status, record.summary())));
        }
        let history = project.complete_history(event, Span::at(slot))?;
        let status = history.parts().next().map_or(SlotStatus::Unknown, |(_, status)| status);
        Ok(Some(Turn::Served(status, status.reason().to_owned())))
    }
}

/// What has been reported since the last slot.
#[derive(Clone, Default)]
pub struct TurnReports(Arc<Mutex<Reported>>);

#[derive(Default)]
struct Reported {
    /// `None` if the run ended on an executor.
    end: Option<Record>,
    has_run: bool,
    is_elsewhere: bool,
    has_error: bool,
}

impl TurnReports {
    pub fn note(&self, report: &Report) {
        let mut reported = lock_unpoisoned(&self.0);
        match report {
            Report::Elsewhere { attempt, .. } if attempt.trigger == Trigger::Backfill => {
                reported.is_elsewhere = true
            }
            Report::Ended { record, retry_in: None, .. } if record.trigger == Trigger::Backfill => {
                reported.end = Some(Record::clone(record));
            }
            Report::Error(_) => reported.has_error = true,
            _ => {}
        }
        reported.has_run |= report.run().is_some();
    }
}
