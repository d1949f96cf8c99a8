//! Running a backfill's slots one at a time, and printing its progress.

use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::Arguments;
use crate::cli::exit::CommandError;
use crate::cli::output::{DIM, GREEN, RED, YELLOW, paint, print_error, print_line};
use crate::cli::request::complete_history;
use crate::cli::time::{self, Span};
use crate::model::claim::{ClaimKind, Seen};
use crate::model::event::Event;
use crate::model::params::Params;
use crate::model::record::{Attempt, Record, Trigger};
use crate::model::run_kind::RunKind;
use crate::model::slot_status::SlotStatus;
use crate::project::Project;
use crate::run::{self, Observer, Report, Request, Supervisor};
use crate::sys::lock_unpoisoned;
use crate::text::counted;
use crate::timing::Slot;

pub(super) struct Backfill<'a> {
    pub project: &'a Project,
    pub event: &'a Event,
    pub arguments: &'a Arguments,
    pub params: Params,
    pub supervisor: Arc<Supervisor>,
    pub progress: Progress,
}

/// How one slot's turn ended.
enum Turn {
    /// With the words for it.
    Served(SlotStatus, String),
    /// Another process got it first.
    Taken,
    /// It could not be claimed, and an error has said why.
    Refused,
}

impl Backfill<'_> {
    /// Says whether it got through them all without a failure.
    pub fn serve_all(
        &self,
        slots: impl Iterator<Item = (Slot, Seen)>,
        total: u64,
    ) -> Result<bool, CommandError> {
        // A closed pipe must not stop the jobs.
        let say = |line: String| drop(print_line(line));
        say(format!("Backfilling {} of {}, oldest first.", counted(total, "slot"), self.event.id()));
        let (mut served, mut declined, mut running, mut failed, mut taken) = (0, 0, 0, 0, 0);
        for ((slot, seen), place) in slots.zip(1..) {
            if self.supervisor.closing.requested().is_some() || (failed > 0 && !self.arguments.keep_going) {
                break;
            }
            let line = |text| say(format!("[{place}/{total}] {}  {text}", time::show_slot(slot.timestamp())));
            match self.serve(slot, seen)? {
                Turn::Refused => break,
                Turn::Taken => {
                    taken += 1;
                    line(paint(DIM, "left to the process that has taken it"));
                }
                Turn::Served(SlotStatus::Succeeded, text) => {
                    served += 1;
                    line(paint(GREEN, text));
                }
                Turn::Served(SlotStatus::Declined | SlotStatus::ServedByOther, text) => {
                    declined += 1;
                    line(paint(YELLOW, text));
                }
                Turn::Served(SlotStatus::Running, _) => {
                    running += 1;
                    line(paint(YELLOW, "goes on with its executor; `sched kill` stops it"));
                }
                Turn::Served(_, text) => {
                    failed += 1;
                    line(paint(RED, text));
                }
            }
        }
        let left = total - served - declined - running - failed - taken;
        let counts = [
            (served, "served"),
            (declined, "declined"),
            (running, "still running"),
            (taken, "taken by others"),
            (failed, "failed"),
            (left, "not tried"),
        ];
        let counts: Vec<_> = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{count} {what}"))
            .collect();
        let advice = match (failed + left, self.arguments.again) {
            (0, _) => "",
            (_, false) => " The same command goes on from here.",
            (_, true) => " With --again it would start over; give a later --since to go on.",
        };
        say(format!("{}.{advice}", counts.join(", ")));
        Ok(running + failed + left == 0)
    }

    /// Returns when its run and all that follows from it have ended.
    fn serve(&self, slot: Slot, seen: Seen) -> Result<Turn, CommandError> {
        let Self { supervisor, event, project, .. } = self;
        let attempt = Attempt {
            kind: if self.arguments.followers { RunKind::BackfillWithFollowers } else { RunKind::Backfill },
            params: self.params.clone(),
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
            std::mem::take(&mut *lock_unpoisoned(&self.progress.0));
        if is_elsewhere || !has_run {
            return Ok(if is_elsewhere && !has_error { Turn::Taken } else { Turn::Refused });
        }
        let own_end = end.filter(|record| record.slot == Some(slot) && record.shard.is_none());
        if let Some(((_, status), record)) =
            own_end.and_then(|record| Some((SlotStatus::of(&record)?, record)))
        {
            return Ok(Turn::Served(status, record.summary()));
        }
        let history = complete_history(project, event, Span { first: slot, last: slot })?;
        let status = history.parts().next().map_or(SlotStatus::Unknown, |(_, status)| status);
        Ok(Turn::Served(status, status.reason().to_owned()))
    }
}

/// What has been reported since the last slot.
#[derive(Default)]
struct Reported {
    /// `None` if the run ended on an executor.
    end: Option<Record>,
    has_run: bool,
    is_elsewhere: bool,
    has_error: bool,
}

#[derive(Clone, Default)]
pub(super) struct Progress(Arc<Mutex<Reported>>);

impl Observer for Progress {
    fn report(&self, report: &Report) {
        let mut reported = lock_unpoisoned(&self.0);
        match report {
            Report::Elsewhere { attempt, .. } if attempt.trigger == Trigger::Backfill => {
                reported.is_elsewhere = true
            }
            Report::Ended { record, retry_in: None, .. } if record.trigger == Trigger::Backfill => {
                reported.end = Some(Record::clone(record));
            }
            Report::Started { .. } if !io::stdout().is_terminal() => {}
            Report::Started { .. } | Report::Waiting { .. } | Report::Ended { retry_in: Some(_), .. } => {
                let _ = print_line(paint(DIM, format!("  {}", report.headline())));
            }
            Report::Error(_) => reported.has_error = true,
            _ => {}
        }
        reported.has_run |= report.run().is_some();
        if report.is_trouble() {
            print_error(report.message_for_cron());
        }
    }
}
