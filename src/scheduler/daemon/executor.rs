//! `sched work --executor`: taking the runs that are queued for this node.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::WatchedSchedule;
use crate::cluster::{Cluster, QueueEntry, Twin};
use crate::health::app;
use crate::model::name::{EventId, Name};
use crate::model::sharing::Node;
use crate::run::{self, Report, Supervisor};
use crate::state::Result;
use crate::sys::lock_unpoisoned;

/// Less than the 3 s after which every release's `failover` avoids an executor.
const HEARTBEAT: Duration = Duration::from_secs(2);

const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// How soon the executor joins an app that a reload has brought.
const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

/// How long a read of the queue blocks. If its connection dies unnoticed, the heartbeats bring the entries.
const READ_WAIT: Duration = Duration::from_secs(15);

/// Joins each of the schedule's apps, as reloads bring them, until the supervisor closes.
pub fn start_executor(supervisor: &Arc<Supervisor>, watched: &Arc<WatchedSchedule>, node: Node) {
    let watched = watched.clone();
    supervisor.spawn(move |supervisor| {
        let joined = Arc::new(Mutex::new(HashSet::new()));
        loop {
            for app in
                watched.current().apps.iter().filter(|app| lock_unpoisoned(&joined).insert((*app).clone()))
            {
                let executor = Arc::new(Executor {
                    supervisor: supervisor.clone(),
                    watched: watched.clone(),
                    cluster: Cluster::new(&supervisor.cluster.options),
                    app: app.clone(),
                    node: node.clone(),
                    has_left: Mutex::default(),
                });
                let joined = joined.clone();
                supervisor.spawn(move |_| {
                    executor.run();
                    lock_unpoisoned(&joined).remove(&executor.app);
                });
            }
            if supervisor.closing.sleep_unless_requested(RELOAD_INTERVAL) {
                return;
            }
        }
    });
}

struct Executor {
    supervisor: Arc<Supervisor>,
    watched: Arc<WatchedSchedule>,
    /// A connection that no run's own calls can hold up.
    cluster: Cluster,
    app: Name,
    node: Node,
    /// It is locked while runs are taken, so that none is taken after the executor has left.
    has_left: Mutex<bool>,
}

impl Executor {
    fn run(self: &Arc<Self>) {
        let (supervisor, app, reader) = (&self.supervisor, &self.app, self.clone());
        // Not `Supervisor::spawn`, since the process must not wait for a read that blocks.
        if let Err(error) = std::thread::Builder::new().spawn(move || reader.read_queue()) {
            supervisor.report(Report::Error(format!("cannot start a thread: {error}")));
        }
        let (mut is_joined, mut twin) = (false, None);
        while supervisor.closing.requested().is_none() && self.watched.current().apps.contains(app) {
            let began = Instant::now();
            is_joined = supervisor.report_if_err(self.heartbeat(is_joined, &mut twin)).is_some();
            let pause = if is_joined { HEARTBEAT.saturating_sub(began.elapsed()) } else { RETRY_INTERVAL };
            supervisor.closing.sleep_unless_requested(pause);
        }
        *lock_unpoisoned(&self.has_left) = true;
        if let Some(ended) = supervisor.report_if_err(self.cluster.leave(app, &self.node.name)) {
            run::finalize_swept(supervisor, &self.watched.current(), app, ended);
        }
    }

    /// `twin` is what the last heartbeat has found, and since when there has been one.
    fn heartbeat(&self, was_joined: bool, twin: &mut Option<(Twin, Instant)>) -> Result<()> {
        let (supervisor, app, schedule) = (&self.supervisor, &self.app, self.watched.current());
        run::flush_outbox(supervisor, &schedule, app)?;
        let reply = self.cluster.heartbeat(app, &self.node, twin.map(|(_, since)| since))?;
        run::finalize_swept(supervisor, &schedule, app, reply.ended);
        if !was_joined {
            supervisor.report(Report::Notice(format!("joined {app} as the executor {}", self.node.name)));
        }
        let (before, since) = twin.unwrap_or_else(|| (Twin::None, Instant::now()));
        *twin = (reply.twin != Twin::None).then_some((reply.twin, since));
        if reply.twin == Twin::Lasting && before != Twin::Lasting {
            let event = EventId::whole_app(app.clone());
            supervisor.report(Report::Warning { event, message: app::of_twins(&self.node.name) });
        }
        self.take(&reply.queued)
    }

    fn read_queue(&self) {
        let blocking = Cluster::new(&self.cluster.options);
        while self.supervisor.closing.requested().is_none() && !*lock_unpoisoned(&self.has_left) {
            let entries = blocking.read_queue(&self.app, &self.node.name, READ_WAIT);
            // The heartbeat reports an outage.
            if entries.and_then(|entries| self.take(&entries)).is_err() {
                std::thread::sleep(RETRY_INTERVAL);
            }
        }
    }

    fn take(&self, entries: &[QueueEntry]) -> Result<()> {
        let (supervisor, has_left) = (&self.supervisor, lock_unpoisoned(&self.has_left));
        if entries.is_empty() || *has_left || supervisor.closing.requested().is_some() {
            return Ok(());
        }
        let schedule = self.watched.current();
        for run in self.cluster.take(&self.app, &self.node.name, entries)? {
            supervisor.report_if_err(run::start_taken(supervisor, &schedule, &self.app, &run));
        }
        Ok(())
    }
}
