//! The backfills that this server runs, and how far each has come. Their slots' results are stored, but their
//! progress is kept only in memory.

use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::request::WORDING;
use super::{HttpError, Site, WebResult};
use crate::model::name::EventId;
use crate::model::params::Params;
use crate::model::record::{RunId, Trigger};
use crate::project::backfill::{Backfill, Counts, Turn, TurnReports};
use crate::run::{Observer, Report, Supervisor};
use crate::scheduler::daemon::WatchedSchedule;
use crate::sys::lock_unpoisoned;
use crate::timing::Slot;

const TURNS_KEPT: usize = 20;
const NOTES_KEPT: usize = 10;

/// The latest of each event.
#[derive(Default)]
pub struct Backfills(Mutex<BTreeMap<EventId, Arc<Mutex<Progress>>>>);

#[derive(Clone)]
pub struct Progress {
    pub event: EventId,
    pub total: u64,
    pub counts: Counts,
    pub started_at: DateTime<Utc>,
    pub finished_at: Option<DateTime<Utc>>,
    pub params: Params,
    /// The run of the slot whose turn it is.
    pub current: Option<RunId>,
    /// Newest first.
    pub turns: VecDeque<(Slot, Turn, Option<RunId>)>,
    /// Warnings and errors.
    pub notes: Vec<String>,
    /// It is to start no further slot.
    is_stopping: bool,
}

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BackfillState {
    Running,
    Stopping,
    Done,
    Stopped,
    Failed,
}

impl Progress {
    pub fn state(&self) -> BackfillState {
        match (self.finished_at, self.is_stopping) {
            (None, false) => BackfillState::Running,
            (None, true) => BackfillState::Stopping,
            _ if self.counts.is_complete() => BackfillState::Done,
            (_, true) => BackfillState::Stopped,
            _ => BackfillState::Failed,
        }
    }

    pub fn is_under_way(&self) -> bool {
        self.finished_at.is_none()
    }

    /// How many slots have had their turn.
    pub fn tried(&self) -> u64 {
        self.total - self.counts.not_tried
    }

    pub fn to_json(&self) -> Value {
        json!({
            "app": self.event.app,
            "event": self.event.name,
            "state": self.state(),
            "total": self.total,
            "counts": self.counts,
            "run": self.current,
            "started_at": self.started_at,
            "finished_at": self.finished_at,
            "notes": self.notes,
        })
    }

    fn add_note(&mut self, note: String) {
        if self.notes.len() < NOTES_KEPT && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

impl Backfills {
    pub fn of(&self, event: &EventId) -> Option<Progress> {
        lock_unpoisoned(&self.0).get(event).map(|progress| lock_unpoisoned(progress).clone())
    }

    pub fn all(&self) -> Vec<Progress> {
        lock_unpoisoned(&self.0).values().map(|progress| lock_unpoisoned(progress).clone()).collect()
    }

    /// `None` unless one is under way.
    pub fn stop(&self, event: &EventId) -> Option<Progress> {
        let all = lock_unpoisoned(&self.0);
        let mut progress =
            Some(lock_unpoisoned(all.get(event)?)).filter(|progress| progress.is_under_way())?;
        progress.is_stopping = true;
        Some(progress.clone())
    }

    /// The supervisor waits for it when the process ends.
    pub fn start(
        &self,
        Site { supervisor, watched, .. }: &Site,
        event: &EventId,
        backfill: Backfill,
    ) -> WebResult<Progress> {
        let (now, mut all) = (Utc::now(), lock_unpoisoned(&self.0));
        if supervisor.closing.requested().is_some() {
            return Err(HttpError::unavailable("sched is stopping"));
        } else if all.get(event).is_some_and(|other| lock_unpoisoned(other).is_under_way()) {
            return Err(HttpError::conflict(format_args!("a backfill of {event} is under way")));
        }
        let first = Progress {
            event: event.clone(),
            total: backfill.total,
            counts: Counts { not_tried: backfill.total, ..Counts::default() },
            started_at: now,
            finished_at: (backfill.total == 0).then_some(now),
            params: backfill.options.params.clone(),
            current: None,
            turns: VecDeque::new(),
            notes: backfill.warnings(&WORDING),
            is_stopping: false,
        };
        if backfill.total > 0 {
            let task =
                Task { backfill, watched: watched.clone(), progress: Arc::new(Mutex::new(first.clone())) };
            all.insert(event.clone(), task.progress.clone());
            supervisor.spawn(move |supervisor| task.serve(supervisor));
        }
        Ok(first)
    }
}

/// It is finished when it is dropped, also if no thread could be had.
struct Task {
    backfill: Backfill,
    watched: Arc<WatchedSchedule>,
    progress: Arc<Mutex<Progress>>,
}

impl Task {
    fn serve(self, server: &Arc<Supervisor>) {
        let reports = TurnReports::default();
        let supervisor = server.nested(ProgressObserver(reports.clone(), self.progress.clone()));
        let served = self.backfill.serve_all(&supervisor, &reports, |slot, turn| {
            let mut progress = lock_unpoisoned(&self.progress);
            let run = progress.current.take();
            progress.counts.add(turn);
            progress.turns.truncate(TURNS_KEPT - 1);
            progress.turns.push_front((slot, turn.clone(), run));
            let is_wanted = self
                .watched
                .current()
                .get(&progress.event)
                .is_some_and(|event| event.is_active(&server.environment));
            if !is_wanted && progress.counts.not_tried > 0 {
                progress.is_stopping = true;
                progress
                    .add_note("it has stopped, since its event was removed, broken or disabled".to_owned());
            }
            if progress.is_stopping { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        supervisor.join();
        let notes = served
            .and_then(|_| self.backfill.notes_on_new_gaps())
            .unwrap_or_else(|error| vec![error.to_string()]);
        notes.into_iter().for_each(|note| lock_unpoisoned(&self.progress).add_note(note));
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        let mut progress = lock_unpoisoned(&self.progress);
        (progress.finished_at, progress.current) = (Some(Utc::now()), None);
    }
}

struct ProgressObserver(TurnReports, Arc<Mutex<Progress>>);

impl Observer for ProgressObserver {
    fn report(&self, report: &Report) {
        self.0.note(report);
        let mut progress = lock_unpoisoned(&self.1);
        let trigger = match report {
            Report::Started { attempt, .. } | Report::Waiting { attempt, .. } => attempt.trigger,
            Report::Ended { record, .. } => record.trigger,
            Report::Error(error) => return progress.add_note(error.clone()),
            _ => return,
        };
        if trigger == Trigger::Backfill && report.event().as_ref() == Some(&progress.event) {
            progress.current = report.run();
        } else if report.is_trouble() {
            progress.add_note(format!("{} {}", report.event().unwrap_or_default(), report.headline()));
        }
    }
}
