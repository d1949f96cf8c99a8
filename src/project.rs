//! A schedule together with its state: what the commands that look or operate work on.

use std::sync::Arc;

use chrono::{DateTime, FixedOffset, Utc};
use serde::Serialize;

use crate::event::{Event, Schedule, ambiguous};
use crate::health::{self, Problem};
use crate::name::{EventId, Name};
use crate::record::{Outcome, Record, RunId};
use crate::run::halt;
use crate::state::{Filter, Holder, LogReader, Mode, Pause, Result, State, Summary, Unattended};
use crate::text::{brief, quoted};
use crate::timing::Zone;

pub struct Project {
    pub schedule: Arc<Schedule>,
    pub state: Arc<State>,
    pub environment: String,
}

/// An event as it stands.
pub struct Standing<'a> {
    pub event: &'a Event,
    pub next_run: Option<DateTime<FixedOffset>>,
    pub summary: Summary,
    pub holder: Option<Holder>,
    pub pause: Option<Pause>,
}

/// What `status` says.
pub struct Status<'a> {
    /// What is wrong with the ticks or the schedule.
    pub problems: Vec<String>,
    pub last_tick: Option<DateTime<Utc>>,
    pub events: Vec<Judged<'a>>,
}

pub struct Judged<'a> {
    pub standing: Standing<'a>,
    pub problems: Vec<Problem>,
    /// Why it is not running, or did not last time.
    pub note: Option<String>,
}

impl Status<'_> {
    pub fn is_healthy(&self) -> bool {
        self.problems.is_empty() && self.events.iter().all(|judged| judged.problems.is_empty())
    }
}

impl Project {
    /// Next runs are given in `zone`, or else in each event's own.
    pub fn standings(&self, now: DateTime<Utc>, zone: Option<&Zone>) -> Result<Vec<Standing<'_>>> {
        let unattended = self.state.unattended()?;
        self.schedule.events.iter().map(|event| self.standing(event, now, zone, &unattended)).collect()
    }

    fn standing<'a>(
        &self,
        event: &'a Event,
        now: DateTime<Utc>,
        zone: Option<&Zone>,
        unattended: &Unattended,
    ) -> Result<Standing<'a>> {
        let mut summary = self
            .state
            .existing_store()?
            .map(|store| store.summary(event.id()))
            .transpose()?
            .unwrap_or_default();
        if let Some(last_run) = &mut summary.last_run {
            unattended.amend(last_run);
            if last_run.outcome == Outcome::Lost && last_run.finished_at.is_none() {
                summary.last_result = Some(last_run.clone());
            }
        }
        Ok(Standing {
            event,
            next_run: event
                .next_after(now, &self.environment)
                .map(|slot| zone.unwrap_or(event.rule.zone()).local(slot)),
            summary,
            holder: event.job.mutex().map(|mutex| self.state.lock_holder(&mutex)).transpose()?.flatten(),
            pause: self.state.pause_of(&event.job),
        })
    }

    pub fn status(&self, now: DateTime<Utc>) -> Result<Status<'_>> {
        let mut problems: Vec<String> =
            self.schedule.errors.iter().map(|error| format!("the schedule is invalid: {error}")).collect();
        let mut last_tick = None;
        for app in &self.schedule.apps {
            let tick = self.state.last_tick(app).map(|heartbeat| heartbeat.at);
            last_tick = last_tick.max(tick);
            match tick.map(|tick| now - tick) {
                None => problems.push(self.never_ticked(app)),
                Some(silence) if silence > health::TICK_PATIENCE => {
                    let silence = brief(silence.to_std().unwrap_or_default());
                    problems
                        .push(format!("no tick of {app} for {silence}; is cron or `sched work` running?"));
                }
                Some(_) => {}
            }
        }
        let events = self.standings(now, None)?.into_iter().map(|standing| self.judge(standing, now));
        Ok(Status { problems, last_tick, events: events.collect::<Result<_>>()? })
    }

    fn judge<'a>(&self, standing: Standing<'a>, now: DateTime<Utc>) -> Result<Judged<'a>> {
        let event = standing.event;
        if let Some(reason) = event.job.standby(&self.environment) {
            return Ok(Judged { standing, problems: Vec::new(), note: Some(reason) });
        }
        let unserved = health::unserved(&self.state, event, now - health::SLOT_PATIENCE, now, Mode::Live)?;
        let problems =
            health::problems(&event.job, &standing.summary, standing.holder.as_ref(), unserved, now);
        let note = match (standing.pause, &standing.summary.waiting) {
            (Some(pause), _) => Some(pause.reason().to_owned()),
            _ if problems.iter().any(|problem| matches!(problem, Problem::HeldUp(..))) => None,
            (_, Some(waiting)) => Some(waiting.describe(now)),
            _ => {
                let latest = self
                    .recorded(&Filter { event: Some(event.id().clone()), limit: 1, ..Filter::default() })?
                    .pop();
                latest
                    .filter(|record| record.outcome == Outcome::Skipped)
                    .map(|record| format!("last {}", record.summary()))
            }
        };
        Ok(Judged { standing, problems, note })
    }

    pub fn never_ticked(&self, app: &Name) -> String {
        format!(
            "the state folder {} has never seen a tick of {app}; cron may not be set up, or may use another account's",
            self.state.folder().display()
        )
    }

    fn recorded(&self, filter: &Filter) -> Result<Vec<Record>> {
        self.state.existing_store()?.map_or(Ok(Vec::new()), |store| store.history(filter))
    }

    /// Newest first.
    pub fn history(&self, filter: &Filter) -> Result<Vec<Record>> {
        let unattended = self.state.unattended()?;
        let mut records = self.recorded(filter)?;
        records.iter_mut().for_each(|record| unattended.amend(record));
        Ok(records)
    }

    pub fn record(&self, id: RunId) -> Result<Option<Record>> {
        let unattended = self.state.unattended()?;
        let mut record = self.state.existing_store()?.map(|store| store.record(id)).transpose()?.flatten();
        record.iter_mut().for_each(|record| unattended.amend(record));
        Ok(record)
    }

    /// The latest run that was not skipped.
    pub fn last_run(&self, event: &EventId) -> Result<Option<Record>> {
        Ok(self
            .state
            .existing_store()?
            .map(|store| store.summary(event))
            .transpose()?
            .and_then(|summary| summary.last_run))
    }

    /// The output that has come since `reader` last read.
    pub fn read_log(&self, reader: &mut LogReader) -> Result<Vec<u8>> {
        reader.read(&self.state)
    }

    /// The event that someone means, among the schedule's or else among those with records.
    pub fn identify(&self, typed: &str) -> Result<std::result::Result<EventId, String>> {
        let complaint = match self.schedule.find(typed) {
            Ok(event) => return Ok(Ok(event.id().clone())),
            Err(complaint) if self.schedule.matching(typed).next().is_some() => return Ok(Err(complaint)),
            Err(complaint) => complaint,
        };
        let mut known = self
            .state
            .existing_store()?
            .map(|store| store.events_with_runs())
            .transpose()?
            .unwrap_or_default();
        // A bare name must not reach into another project that shares the state folder.
        let ours = |id: &EventId| self.schedule.apps.is_empty() || self.schedule.apps.contains(&id.app);
        known.retain(|id| id.to_string() == typed || (id.name.as_str() == typed && ours(id)));
        Ok(match known.len() {
            0 => Err(complaint),
            1 => Ok(known.remove(0)),
            _ => Err(ambiguous(typed, known.iter())),
        })
    }

    /// Pauses one event, or the whole app.
    pub fn pause(&self, app: &Name, event: Option<&Name>) -> Result<()> {
        self.state.prepare()?;
        self.state.pause(app, event)
    }

    /// Says whether it was paused.
    pub fn resume(&self, app: &Name, event: Option<&Name>) -> Result<bool> {
        self.state.check_format()?;
        self.state.resume(app, event)
    }

    /// The runs that are running or waiting to.
    pub fn open_runs(&self) -> Result<Vec<(RunId, EventId)>> {
        let runs =
            self.state.existing_store()?.map(|store| store.open_runs()).transpose()?.unwrap_or_default();
        let alive = runs.into_iter().filter(|run| self.state.is_alive(run.owner) || run.group().is_some());
        Ok(alive.map(|run| (run.ticket.id, run.ticket.event)).collect())
    }

    /// Stops these runs side by side, and waits for their ends.
    pub fn kill(&self, runs: &[RunId], by: &str) -> Result<()> {
        let reason = format!("stopped by {}", quoted(by));
        std::thread::scope(|scope| {
            let halts: Vec<_> =
                runs.iter().map(|run| scope.spawn(|| halt(&self.state, *run, &reason))).collect();
            halts.into_iter().filter_map(|halt| halt.join().ok()).collect()
        })
    }
}

/// An event in the form that `list --json` prints.
#[derive(Serialize)]
pub struct Listing<'a> {
    app: &'a Name,
    name: &'a Name,
    description: Option<&'a str>,
    command: String,
    expression: &'a str,
    timezone: &'a str,
    next_run: Option<String>,
    enabled: bool,
    paused: bool,
    mutex: Option<String>,
    locked: bool,
    lock_holder: Option<&'a Holder>,
    run_count: i64,
    last_run: Option<&'a Record>,
}

impl Standing<'_> {
    pub fn listing(&self) -> Listing<'_> {
        let job = &self.event.job;
        Listing {
            app: &job.id.app,
            name: &job.id.name,
            description: job.description.as_deref(),
            command: job.script().into_owned(),
            expression: self.event.rule.text(),
            timezone: self.event.rule.zone().name(),
            next_run: self.next_run.map(|next| next.to_rfc3339()),
            enabled: job.enabled,
            paused: self.pause.is_some(),
            mutex: job.mutex().map(|mutex| mutex.to_string()),
            locked: self.holder.is_some(),
            lock_holder: self.holder.as_ref(),
            run_count: self.summary.run_count,
            last_run: self.summary.last_run.as_ref(),
        }
    }
}
