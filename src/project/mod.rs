//! A schedule together with its state and its Redis: what commands and pages look at and operate on.

mod active;
mod alerts;
mod audit;
pub mod backfill;
mod identify;
mod kill;
mod listing;
mod pauses;
mod request;
mod runs;
mod slots;
mod status;

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use chrono::{DateTime, Utc};

use crate::cluster::{Cluster, ExecutorInfo};
use crate::model::event::{Event, Schedule};
use crate::model::job::Job;
use crate::model::name::{EventId, MutexId, Name};
use crate::model::pool::{Pool, PoolUse};
use crate::state::{Backend, Error, Result, State};
pub use active::ActiveRun;
pub use audit::Audit;
pub use identify::KnownEvent;
pub use request::{Refusal, SlotChoice, Wording};
pub use status::{EventHealth, EventStatus, Note, Status, Verdict, schedule_problems};

#[derive(Clone)]
pub struct Project {
    pub schedule: Arc<Schedule>,
    pub state: Arc<State>,
    pub cluster: Arc<Cluster>,
    pub environment: String,
    /// Why Redis could not be read, in which case the answers hold only what this host knows.
    pub outage: Arc<OnceLock<String>>,
}

impl Project {
    /// Queries Redis for a shared job, else the local state.
    pub fn query<T: Default>(
        &self,
        job: &Job,
        question: impl FnOnce(&dyn Backend) -> Result<T>,
    ) -> Result<T> {
        match job.sharing {
            Some(_) => Ok(self.query_redis(|cluster| question(cluster)).unwrap_or_default()),
            None => question(&*self.state),
        }
    }

    /// The same for each of these events, with few calls to Redis.
    pub fn query_each<T: Default>(
        &self,
        events: &[&Event],
        question: impl Fn(&dyn Backend, &Event) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.query_each_item(events, |event| &event.job, |backend, event| question(backend, event))
    }

    /// The same for other things that each belong to a job.
    pub fn query_each_item<I, T: Default>(
        &self,
        items: &[I],
        job_of: impl Fn(&I) -> &Job,
        question: impl Fn(&dyn Backend, &I) -> Result<T>,
    ) -> Result<Vec<T>> {
        let shared: Vec<_> = items.iter().filter(|item| job_of(item).sharing.is_some()).collect();
        let answers =
            self.query_redis(|cluster| cluster.ask_each(&shared, |cluster, item| question(cluster, item)));
        let mut answers = answers.into_iter().flatten();
        let answer = |item| match job_of(item).sharing {
            Some(_) => Ok(answers.next().unwrap_or_default()),
            None => question(&*self.state, item),
        };
        items.iter().map(answer).collect()
    }

    /// `None` in an outage. After the first failure, Redis is not tried again.
    fn query_redis<T>(&self, question: impl FnOnce(&Cluster) -> Result<T>) -> Option<T> {
        if self.has_outage() {
            return None;
        }
        let answer = question(&self.cluster);
        if let Err(error) = &answer {
            self.outage.get_or_init(|| error.to_string());
        }
        answer.ok()
    }

    /// The same, but also `None` for an event that is not shared.
    fn query_redis_about<T>(
        &self,
        event: &EventId,
        question: impl FnOnce(&Cluster) -> Result<T>,
    ) -> Option<T> {
        self.is_shared(event).then(|| self.query_redis(question))?
    }

    pub fn has_redis(&self) -> bool {
        self.cluster.options.url.is_some()
    }

    /// Whether Redis has been asked in vain.
    pub fn has_outage(&self) -> bool {
        self.outage.get().is_some()
    }

    /// For what must not go by this host's knowledge alone.
    pub fn refuse_outage(&self) -> Result<()> {
        self.outage.get().map_or(Ok(()), |outage| Err(Error::Redis(outage.clone())))
    }

    /// One that the schedule no longer has may have been shared, if there is a Redis.
    pub fn is_shared(&self, event: &EventId) -> bool {
        self.schedule.successor(event).map_or(self.has_redis(), |declared| declared.job.sharing.is_some())
    }

    /// The apps to ask Redis about: all that it has, if there is no schedule to name them.
    fn shared_apps(&self) -> Vec<Name> {
        if self.schedule.apps.is_empty() && self.has_redis() {
            return self.query_redis(Cluster::apps).unwrap_or_default();
        }
        self.schedule.shared_apps().into_iter().cloned().collect()
    }

    /// The apps whose runs Redis may have. One with no shared event may have had some before.
    fn apps_in_redis(&self) -> Vec<Name> {
        if self.has_redis() && !self.schedule.apps.is_empty() {
            self.schedule.apps.clone()
        } else {
            self.shared_apps()
        }
    }

    /// The last tick here or, for an app whose events are all shared, on any host.
    pub fn last_tick(&self, app: &Name) -> Option<DateTime<Utc>> {
        let here = self.state.last_tick(app).map(|heartbeat| heartbeat.at);
        let anywhere = self.is_all_shared(app).then(|| self.query_redis(|cluster| cluster.last_tick(app)));
        here.max(anywhere.flatten().flatten())
    }

    fn is_all_shared(&self, app: &Name) -> bool {
        let mut events = self.schedule.events.iter().filter(|event| event.id().app == *app).peekable();
        events.peek().is_some() && events.all(|event| event.job.sharing.is_some())
    }

    pub fn never_ticked(&self, app: &Name) -> String {
        format!(
            "the state folder {} has never seen a tick of {app}; cron may not be set up, or may use another account's",
            self.state.folder().display()
        )
    }

    /// Each pool that has events, with what it is doing. A shared one is left out in an outage.
    pub fn pools(&self) -> Result<Vec<(&Pool, PoolUse)>> {
        let mut seen = HashSet::new();
        let (pools, events): (Vec<&Pool>, Vec<&Event>) = (self.schedule.events.iter())
            .filter_map(|event| {
                Some((event.job.pool.as_deref().filter(|pool| seen.insert(&pool.id))?, event))
            })
            .unzip();
        let uses = self.query_each(&events, |backend, event| {
            event.job.pool.as_ref().map(|pool| backend.pool_use(pool)).transpose()
        })?;
        Ok(pools.into_iter().zip(uses).filter_map(|(pool, usage)| Some((pool, usage?))).collect())
    }

    /// Whether what is known of this job is in a Redis that could not be read.
    pub fn is_unknown(&self, job: &Job) -> bool {
        job.sharing.is_some() && self.has_outage()
    }

    /// Whether this lock was ever taken here, or is of an event that ran among hosts.
    pub fn knows_lock(&self, mutex: &MutexId) -> bool {
        let in_redis = |cluster: &Cluster| {
            Ok(cluster.holder(mutex)?.is_some() || cluster.summary(&mutex.0)?.run_count > 0)
        };
        self.state.knows_lock(mutex) || (self.has_redis() && self.query_redis(in_redis).unwrap_or(false))
    }

    /// The live executors of the schedule's apps.
    pub fn nodes(&self) -> Vec<ExecutorInfo> {
        self.recent_nodes().into_iter().filter(|node| node.live).collect()
    }

    /// Also those that have left within a day.
    pub fn recent_nodes(&self) -> Vec<ExecutorInfo> {
        if !self.has_redis() {
            return Vec::new();
        }
        self.apps_in_redis()
            .iter()
            .flat_map(|app| self.query_redis(|cluster| cluster.nodes(app)).unwrap_or_default())
            .collect()
    }
}
