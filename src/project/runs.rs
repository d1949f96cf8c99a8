//! The records of runs, whether this host or Redis has them.

use std::collections::{BTreeSet, HashMap};

use super::Project;
use crate::cluster::Cluster;
use crate::model::event::Event;
use crate::model::name::{EventId, Name};
use crate::model::record::{Attempt, Outcome, Record, RunId};
use crate::model::summary::Survivors;
use crate::state::{Backend, Filter, LogReader, Result};

impl Project {
    /// Newest first. The runs of an event's former names are shown as its own.
    pub fn history(&self, filter: &Filter) -> Result<Vec<Record>> {
        let Some(event) = &filter.event else {
            let jobs = self.schedule.events.iter().map(|event| &event.job);
            let renamed: HashMap<_, _> =
                jobs.filter_map(|job| Some((job.former_id()?, &job.id.name))).collect();
            let mut records = self.stored_history(filter, self.shared_apps())?;
            for record in &mut records {
                record.event = renamed.get(&record.event_id()).map_or(&record.event, |name| name).clone();
            }
            return Ok(records);
        };
        let declared = self.schedule.get(event);
        let apps = Vec::from_iter(self.is_shared(event).then(|| event.app.clone()));
        let names_in = |backend: &dyn Backend| backend.names_of(&self.schedule, event, declared);
        let in_redis = self.query_redis_about(event, |cluster| names_in(cluster)).unwrap_or_default();
        let names: BTreeSet<EventId> = names_in(&*self.state)?.into_iter().chain(in_redis).collect();
        let mut records = Vec::new();
        for name in names {
            records = merge(
                records,
                self.stored_history(&Filter { event: Some(name), ..filter.clone() }, apps.clone())?,
            );
        }
        records.truncate(filter.limit as usize);
        records.iter_mut().for_each(|record| record.event = event.name.clone());
        Ok(records)
    }

    /// The same for these events, in place of the filter's.
    pub fn history_of(&self, events: &[EventId], filter: &Filter) -> Result<Vec<Record>> {
        events.iter().try_fold(Vec::new(), |records, event| {
            let mut records =
                merge(records, self.history(&Filter { event: Some(event.clone()), ..filter.clone() })?);
            records.truncate(filter.limit as usize);
            Ok(records)
        })
    }

    fn stored_history(&self, filter: &Filter, shared_apps: Vec<Name>) -> Result<Vec<Record>> {
        let unsupervised = self.state.unsupervised()?;
        let (mut answered, mut shared) = (Vec::new(), Vec::new());
        for app in shared_apps {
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

    pub fn record(&self, id: RunId) -> Result<Option<Record>> {
        let unsupervised = self.state.unsupervised()?;
        let mut record = match self.state.query_store(|store| store.record(id))? {
            Some(own) if !own.shared => Some(own),
            copy => self.record_in_redis(id, copy.as_ref().map(|copy| &copy.app)).or(copy),
        };
        if let Some(record) = &mut record {
            unsupervised.mark_if_lost(record);
        }
        Ok(record)
    }

    /// `app` is the run's, if that is known.
    fn record_in_redis(&self, id: RunId, app: Option<&Name>) -> Option<Record> {
        let find = |app: &Name| self.query_redis(|cluster| cluster.record(app, id))?;
        if let Some(app) = app.filter(|_| self.has_redis()) {
            return find(app);
        }
        let apps = self.apps_in_redis();
        // A file that cannot be read may have lost its `app`. Only then are Redis's keys scanned for other apps.
        let may_lack_app = self.has_redis() && self.schedule.errors.iter().any(|error| error.event.is_none());
        let others = || may_lack_app.then(|| self.query_redis(Cluster::apps))?;
        apps.iter()
            .find_map(find)
            .or_else(|| others()?.iter().filter(|app| !apps.contains(app)).find_map(find))
    }

    /// The records of all the attempts and shards of the run that this one belongs to, oldest first.
    pub fn attempts(&self, attempt: &Attempt) -> Result<Vec<Record>> {
        let unsupervised = self.state.unsupervised()?;
        let in_redis =
            attempt.shared.then(|| self.query_redis(|cluster| cluster.attempts(attempt))).flatten();
        let mut records = match in_redis.filter(|records| !records.is_empty()) {
            Some(records) => records,
            None => self.state.query_store(|store| store.attempts(&attempt.event, attempt.first_id()))?,
        };
        records.iter_mut().for_each(|record| unsupervised.mark_if_lost(record));
        Ok(records)
    }

    /// The latest few of each of these events, with few calls to Redis.
    pub fn latest_runs(&self, events: &[&Event], limit: u32) -> Result<Vec<Vec<Record>>> {
        let unsupervised = self.state.unsupervised()?;
        let read = |backend: &dyn Backend, event: &Event| {
            let mut records = Vec::new();
            for name in backend.names_of(&self.schedule, event.id(), Some(event))? {
                records = merge(records, backend.latest_runs(&name, limit)?);
            }
            records.truncate(limit as usize);
            records.iter_mut().for_each(|record| unsupervised.mark_if_lost(record));
            Ok(records)
        };
        self.query_each(events, read)
    }

    /// The latest run that was not skipped.
    pub fn last_run(&self, events: &[EventId]) -> Result<Option<Record>> {
        let outcomes = Outcome::ALL.iter().copied().filter(|outcome| *outcome != Outcome::Skipped).collect();
        Ok(self.history_of(events, &Filter { outcomes, limit: 1, ..Filter::default() })?.pop())
    }

    /// The processes that keep a stopped run of the event from ending.
    pub fn survivors(&self, event: &EventId) -> Result<Option<Survivors>> {
        let shared = || self.query_redis_about(event, |cluster| cluster.summary(event))?.survivors;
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
