//! Past and present runs, whether this host or Redis has their records.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::Project;
use crate::model::event::ambiguous;
use crate::model::job::RunPolicy;
use crate::model::name::{EventId, Name};
use crate::model::reason::Reason;
use crate::model::record::{Record, RunId};
use crate::model::summary::Survivors;
use crate::run::kill_run;
use crate::state::{Backend, Filter, LogReader, Phase, Result, Store};

/// How long another host may take to notice a request to stop, and to record the end.
const ROUND_TRIP: Duration = Duration::from_secs(5);

/// How long a supervisor here may take to notice that a run which waits is to stop.
const NOTICED_WITHIN: Duration = Duration::from_secs(2);

/// A run that is running or waiting to.
pub struct ActiveRun {
    pub id: RunId,
    pub event: EventId,
    pub has_started: bool,
}

impl Project {
    /// Newest first.
    pub fn history(&self, filter: &Filter) -> Result<Vec<Record>> {
        let unsupervised = self.state.unsupervised()?;
        let (mut answered, mut shared) = (Vec::new(), Vec::new());
        for app in filter.event.as_ref().map_or_else(|| self.shared_apps(), |event| self.app_if_shared(event))
        {
            if let Some(records) = self.query_redis(|cluster| cluster.history(&app, filter)) {
                shared = merge(shared, records);
                answered.push(app);
            }
        }
        shared.iter_mut().for_each(|record| unsupervised.mark_if_lost(record));
        let own = self.state.query_store(|store| store.history(filter, &answered, &unsupervised))?;
        let mut records = merge(own, shared);
        records.truncate(filter.limit as usize);
        Ok(records)
    }

    fn app_if_shared(&self, event: &EventId) -> Vec<Name> {
        let shared = match self.schedule.get(event) {
            Some(declared) => declared.job.sharing.is_some(),
            None => self.cluster.options.url.is_some(),
        };
        shared.then(|| event.app.clone()).into_iter().collect()
    }

    pub fn record(&self, id: RunId) -> Result<Option<Record>> {
        let unsupervised = self.state.unsupervised()?;
        let mut record = self.state.query_store(|store| store.record(id))?;
        if record.as_ref().is_none_or(|record| record.shared) {
            let find = |app: &Name| self.query_redis(|cluster| cluster.record(app, id))?;
            record = self.shared_apps().iter().find_map(find).or(record);
        }
        if let Some(record) = &mut record {
            unsupervised.mark_if_lost(record);
        }
        Ok(record)
    }

    /// The latest run that was not skipped.
    pub fn last_run(&self, event: &EventId) -> Result<Option<Record>> {
        let shared = self
            .app_if_shared(event)
            .pop()
            .and_then(|_| self.query_redis(|cluster| cluster.summary(event))?.last_run);
        Ok(shared.or(self.state.summary(event)?.last_run))
    }

    /// The processes that keep a stopped run of the event from ending.
    pub fn survivors(&self, event: &EventId) -> Result<Option<Survivors>> {
        let shared = || {
            self.app_if_shared(event)
                .pop()
                .and_then(|_| self.query_redis(|cluster| cluster.summary(event))?.survivors)
        };
        Ok(self.state.survivors(event)?.or_else(shared))
    }

    /// The run's output that has come since `reader` last read. Its own host has more than Redis.
    pub fn read_log(&self, record: &Record, reader: &mut LogReader) -> Result<Vec<u8>> {
        let mut kept = self.state.kept_log(record.id)?;
        if kept.is_empty() && record.shared {
            kept = self.query_redis(|cluster| cluster.output(&record.app, record.id)).unwrap_or_default();
        }
        Ok(reader.advance(kept))
    }

    /// Only the run's own host knows.
    pub fn was_output_removed(&self, run: RunId) -> Result<bool> {
        self.state.query_store(|store| store.was_output_removed(run))
    }

    /// The event that someone means, among the schedule's or else among those with records.
    pub fn identify(&self, typed: &str) -> Result<std::result::Result<EventId, String>> {
        let error_text = match self.schedule.find(typed) {
            Ok(event) => return Ok(Ok(event.id().clone())),
            Err(error_text) if self.schedule.matching(typed).next().is_some() => return Ok(Err(error_text)),
            Err(error_text) => error_text,
        };
        if let Some(id) = EventId::parse(typed)
            && !self.history(&Filter { event: Some(id.clone()), limit: 1, ..Filter::default() })?.is_empty()
        {
            return Ok(Ok(id));
        }
        let mut known: Vec<EventId> =
            self.state.query_store(Store::events_with_runs)?.into_iter().map(|(id, _)| id).collect();
        // A bare name must not reach into another project that shares the state folder.
        let ours = |id: &EventId| self.schedule.apps.is_empty() || self.schedule.apps.contains(&id.app);
        known.retain(|id| id.name.as_str() == typed && ours(id));
        Ok(match known.len() {
            0 => Err(error_text),
            1 => Ok(known.remove(0)),
            _ => Err(ambiguous(typed, known.iter())),
        })
    }

    pub fn open_runs(&self) -> Result<Vec<ActiveRun>> {
        self.open_runs_among(|_| true)
    }

    fn open_runs_among(&self, is_wanted: impl Fn(RunId) -> bool) -> Result<Vec<ActiveRun>> {
        let (runs, listed) = (self.state.query_store(|store| store.open_runs())?, Instant::now());
        let wanted = runs.into_iter().filter(|run| is_wanted(run.attempt.id));
        let alive =
            wanted.filter(|run| self.state.is_alive(run.owner) || self.state.has_processes(run, listed));
        let mut runs: Vec<_> = alive
            .map(|run| ActiveRun {
                id: run.attempt.id,
                event: run.attempt.event,
                has_started: run.phase != Phase::Queued,
            })
            .collect();
        let here: HashSet<RunId> = runs.iter().map(|run| run.id).collect();
        for app in self.shared_apps() {
            let shared = self.query_redis(|cluster| cluster.open_runs(&app)).unwrap_or_default();
            let remote = shared.into_iter().filter(|run| is_wanted(run.id) && !here.contains(&run.id));
            runs.extend(remote.map(|run| ActiveRun {
                id: run.id,
                event: run.attempt(&app).event,
                has_started: run.outcome.is_some(),
            }));
        }
        Ok(runs)
    }

    pub fn open_run(&self, id: RunId) -> Result<Option<ActiveRun>> {
        Ok(self.open_runs_among(|other| other == id)?.pop())
    }

    /// Stops these runs side by side, and waits for their ends. Returns those that have not ended.
    pub fn kill(&self, runs: &[ActiveRun], by: &'static str) -> Result<Vec<RunId>> {
        let reason = Reason::KilledBy(by);
        let mut deadline = Instant::now() + NOTICED_WITHIN;
        for ActiveRun { id, event, .. } in
            runs.iter().filter(|run| !self.app_if_shared(&run.event).is_empty())
        {
            self.query_redis(|cluster| cluster.stop(&event.app, *id, &reason));
            let kill_after = self
                .schedule
                .get(event)
                .map_or(RunPolicy::default().kill_after, |event| event.job.policy.kill_after);
            deadline = deadline.max(Instant::now() + kill_after + ROUND_TRIP);
        }
        let store = self.state.existing_store()?;
        if let Some(store) = store {
            runs.iter().try_for_each(|run| store.request_stop(run.id, &reason))?;
        }
        let (wanted, mut signalled) = (runs.iter().map(|run| run.id).collect::<HashSet<_>>(), HashSet::new());
        loop {
            let left = self.open_runs_among(|id| wanted.contains(&id))?;
            // One that was waiting may have started all the same.
            let started =
                left.iter().filter(|run| store.is_some() && run.has_started && signalled.insert(run.id));
            let started: Vec<RunId> = started.map(|run| run.id).collect();
            if !started.is_empty() {
                self.kill_side_by_side(&started, &reason)?;
            } else if left.is_empty() || Instant::now() >= deadline {
                return Ok(left.iter().map(|run| run.id).collect());
            } else {
                std::thread::sleep(Duration::from_millis(50));
            }
        }
    }

    /// Where no thread can be had, one after another.
    fn kill_side_by_side(&self, runs: &[RunId], reason: &Reason) -> Result<()> {
        std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for id in runs {
                let kill = || kill_run(&self.state, *id, reason);
                match std::thread::Builder::new().spawn_scoped(scope, kill) {
                    Ok(thread) => threads.push(thread),
                    Err(_) => kill()?,
                }
            }
            threads.into_iter().filter_map(|thread| thread.join().ok()).collect()
        })
    }
}

/// Each list keeps its own order, which is right even where a clock was not.
fn merge(one: Vec<Record>, other: Vec<Record>) -> Vec<Record> {
    let (mut merged, mut other) = (Vec::new(), other.into_iter().peekable());
    for record in one {
        merged.extend(std::iter::from_fn(|| other.next_if(|newer| newer.started_at > record.started_at)));
        merged.push(record);
    }
    merged.extend(other);
    merged
}
