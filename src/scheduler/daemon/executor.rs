//! `sched work --executor`: taking the runs that are queued for this node.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::WatchedSchedule;
use crate::cluster::Cluster;
use crate::model::name::Name;
use crate::run::{self, Report, Supervisor};
use crate::state::Result;
use crate::sys::lock_unpoisoned;

const HEARTBEAT: Duration = Duration::from_secs(1);

/// How long a read of the queue blocks, and so how soon the executor notices that it is to leave.
const WAIT: Duration = Duration::from_millis(250);

/// Joins each of the schedule's apps, as reloads bring them, until the supervisor closes.
pub fn start_executor(supervisor: &Arc<Supervisor>, watched: &Arc<WatchedSchedule>, node: Name) {
    let watched = watched.clone();
    supervisor.spawn(move |supervisor| {
        let joined = Arc::new(Mutex::new(HashSet::new()));
        loop {
            for app in
                watched.current().apps.iter().filter(|app| lock_unpoisoned(&joined).insert((*app).clone()))
            {
                let (watched, app, node, joined) =
                    (watched.clone(), app.clone(), node.clone(), joined.clone());
                supervisor.spawn(move |supervisor| {
                    let cluster = Cluster::new(&supervisor.cluster.options);
                    Executor {
                        supervisor,
                        watched: &watched,
                        cluster,
                        app: &app,
                        node,
                        last_heartbeat: None,
                    }
                    .run();
                    lock_unpoisoned(&joined).remove(&app);
                });
            }
            if supervisor.closing.sleep_unless_requested(HEARTBEAT) {
                return;
            }
        }
    });
}

struct Executor<'a> {
    supervisor: &'a Arc<Supervisor>,
    watched: &'a WatchedSchedule,
    /// A connection of its own, since its reads block.
    cluster: Cluster,
    app: &'a Name,
    node: Name,
    /// `None` while Redis cannot be reached.
    last_heartbeat: Option<Instant>,
}

impl Executor<'_> {
    fn run(&mut self) {
        let (supervisor, app) = (self.supervisor, self.app);
        while supervisor.closing.requested().is_none() && self.watched.current().apps.contains(app) {
            if supervisor.report_if_err(self.step()).is_none() {
                self.last_heartbeat = None;
                supervisor.closing.sleep_unless_requested(WAIT);
            }
        }
        if let Some(ended) = supervisor.report_if_err(self.cluster.leave(app, &self.node)) {
            run::finalize_swept(supervisor, &self.watched.current(), app, ended);
        }
    }

    fn step(&mut self) -> Result<()> {
        if self.last_heartbeat.is_none_or(|last| last.elapsed() >= HEARTBEAT) {
            self.heartbeat()?;
        }
        let began = Instant::now();
        if !self.take(Some(WAIT))? {
            // A queue that has been removed answers at once.
            self.supervisor.closing.sleep_unless_requested((WAIT / 2).saturating_sub(began.elapsed()));
        }
        Ok(())
    }

    fn heartbeat(&mut self) -> Result<()> {
        let (supervisor, app, schedule) = (self.supervisor, self.app, self.watched.current());
        run::flush_outbox(supervisor, &schedule, app)?;
        run::finalize_swept(supervisor, &schedule, app, self.cluster.heartbeat(app, &self.node)?);
        if self.last_heartbeat.replace(Instant::now()).is_none() {
            supervisor.report(Report::Notice(format!("joined {app} as the executor {}", self.node)));
        }
        // An answer that was lost with its connection leaves entries read but not taken.
        while self.take(None)? {}
        Ok(())
    }

    /// Says whether the queue had entries.
    fn take(&self, wait: Option<Duration>) -> Result<bool> {
        let entries = self.cluster.read_queue(self.app, &self.node, wait)?;
        if entries.is_empty() || self.supervisor.closing.requested().is_some() {
            return Ok(false);
        }
        let schedule = self.watched.current();
        for run in self.cluster.take(self.app, &self.node, &entries)? {
            self.supervisor.report_if_err(run::start_taken(self.supervisor, &schedule, self.app, &run));
        }
        Ok(true)
    }
}
