//! Runs that wait for the end of others. They have no thread of their own: one watches for all those of an app,
//! and puts each in a lane when it is to go on.

use std::cell::OnceCell;
use std::collections::hash_map::{Entry, HashMap};
use std::collections::{BTreeMap, HashSet};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::coordinator::ClaimState;
use super::gate::{self, Awaited, News};
use super::lane::{Lane, Order};
use super::{QueuedRun, Run, Supervisor};
use crate::model::job::Job;
use crate::model::name::Name;
use crate::model::pool::Rank;
use crate::model::record::RunId;
use crate::state::Backend;
use crate::sys::lock_unpoisoned;

/// How often it looks for ends that other processes have announced.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// How often it looks for what nobody announces: a `kill`, a death, a timeout or a later slot.
const FULL_INTERVAL: Duration = Duration::from_millis(500);

/// The runs that one thread watches. Those that depend on Redis have their own, so that an outage holds up
/// no other.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Group {
    app: Name,
    uses_redis: bool,
}

#[derive(Default)]
pub(super) struct WaitingRuns(Mutex<HashMap<Group, Sender<Message>>>);

enum Message {
    Suspended(Waiter, Awaited),
    /// This process has announced an end.
    Ended,
}

struct Waiter {
    run: Box<Run>,
    /// The later slots of an event that is catching up.
    backlog: Vec<QueuedRun>,
}

pub(super) fn suspend(mut run: Run, awaited: Awaited, lane: &mut Lane) {
    // Its `env_file` and its folder may change during the wait.
    run.context = OnceCell::new();
    let (supervisor, job) = (run.supervisor.clone(), &run.job);
    let is_shared =
        |name: &Name| run.linked.get(&job.id.sibling(name)).is_some_and(|parent| parent.sharing.is_some());
    let uses_redis = job.sharing.is_some()
        || (matches!(awaited, Awaited::Parents) && job.policy.needs.iter().any(is_shared));
    let group = Group { app: job.id.app.clone(), uses_redis };
    let waiter = Waiter { backlog: lane.take_backlog(&run), run: run.into() };
    let mut groups = lock_unpoisoned(&supervisor.waiting.0);
    let sender = match groups.entry(group.clone()) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => {
            let (sender, messages) = mpsc::channel();
            if let Some((_, error)) = supervisor.spawn_with((group, messages), watch) {
                drop(groups);
                return lane_of(vec![waiter]).fail(&supervisor, &error);
            }
            entry.insert(sender)
        }
    };
    // Its thread ends only after it has removed the sender.
    let _ = sender.send(Message::Suspended(waiter, awaited));
}

/// For a run whose record is written and whose lock is free.
pub(super) fn announce_end(supervisor: &Supervisor, job: &Job) {
    if job.is_awaited() {
        // Without it they notice the end a little later, and what kept it from being written has been reported.
        let _ = supervisor.backend(job).announce_end(&job.id);
        let groups = lock_unpoisoned(&supervisor.waiting.0);
        groups
            .iter()
            .filter(|(group, _)| group.app == job.id.app)
            .for_each(|(_, sender)| _ = sender.send(Message::Ended));
    }
}

fn watch(supervisor: &Arc<Supervisor>, (group, messages): (Group, Receiver<Message>)) {
    let (mut waiters, mut cursors) = (Waiters::new(), [None; 2]);
    loop {
        let mut received = Vec::from_iter(messages.recv_timeout(POLL_INTERVAL));
        received.extend(messages.try_iter());
        let backends: [&dyn Backend; 2] = [&supervisor.state, &supervisor.cluster];
        let mut ended = HashSet::new();
        for (backend, cursor) in
            backends.into_iter().zip(&mut cursors).take(1 + usize::from(group.uses_redis))
        {
            // A gate reports the error when it is next asked.
            if let Ok(ends) = backend.ends_after(&group.app, *cursor) {
                *cursor = Some(ends.last);
                ended.extend(ends.events);
            }
        }
        waiters.update(supervisor, received, &ended);
        if waiters.is_empty() {
            let mut groups = lock_unpoisoned(&supervisor.waiting.0);
            let late: Vec<_> =
                messages.try_iter().filter(|message| !matches!(message, Message::Ended)).collect();
            if late.is_empty() {
                groups.remove(&group);
                return;
            }
            drop(groups);
            waiters.update(supervisor, late, &HashSet::new());
        }
    }
}

struct Waiters {
    for_parents: Vec<Waiter>,
    /// By pool. Only the first of each is asked.
    for_places: HashMap<Name, BTreeMap<(Rank, RunId), Waiter>>,
    next_look_for_stops: Instant,
    next_full_look: Instant,
}

impl Waiters {
    fn new() -> Self {
        let next = Instant::now() + FULL_INTERVAL;
        Self {
            for_parents: Vec::new(),
            for_places: HashMap::new(),
            next_look_for_stops: next,
            next_full_look: next,
        }
    }

    fn is_empty(&self) -> bool {
        self.for_parents.is_empty() && self.for_places.is_empty()
    }

    /// Starts those that are to go on.
    fn update(&mut self, supervisor: &Arc<Supervisor>, messages: Vec<Message>, ended: &HashSet<Name>) {
        let resume = |waiters| lane_of(waiters).start(supervisor);
        if !ended.is_empty() {
            resume(self.take_children(News::Ended(ended)));
        }
        let (mut ready, mut has_new_first) = (Vec::new(), false);
        for message in messages {
            let Message::Suspended(mut waiter, awaited) = message else { continue };
            match awaited {
                // A parent may have ended while the run was on its way here.
                Awaited::Parents if gate::ask_again(&mut waiter.run, News::Unknown) => ready.push(waiter),
                Awaited::Parents => self.for_parents.push(waiter),
                Awaited::Place(pool, rank) => {
                    let (queue, key) =
                        (self.for_places.entry(pool).or_default(), (rank, waiter.run.attempt.id));
                    has_new_first |= queue.first_key_value().is_none_or(|(first, _)| key < *first);
                    queue.insert(key, waiter);
                }
            }
        }
        resume(ready);
        let now = Instant::now();
        if has_new_first || !ended.is_empty() || now >= self.next_look_for_stops {
            self.take_firsts(resume);
        }
        if supervisor.closing.requested().is_some() {
            resume(self.take_if(|_| true));
        } else if now >= self.next_look_for_stops {
            let stopped =
                supervisor.state.query_store(|store| store.stopped_waiting_runs()).unwrap_or_default();
            resume(
                self.take_if(|run| {
                    stopped.contains(&run.attempt.id) || run.coordinator.is_stopped_remotely()
                }),
            );
            self.next_look_for_stops = now + FULL_INTERVAL;
        }
        if now >= self.next_full_look {
            resume(self.take_children(News::Unknown));
            // However many wait, this takes a small share of a core.
            self.next_full_look = Instant::now() + FULL_INTERVAL.max(now.elapsed() * 20);
        }
    }

    fn take_children(&mut self, news: News) -> Vec<Waiter> {
        self.for_parents.extract_if(.., |waiter| gate::ask_again(&mut waiter.run, news)).collect()
    }

    /// Asks the first run in each pool's queue. One that may go on does so at once, since it may hold a place.
    fn take_firsts(&mut self, resume: impl Fn(Vec<Waiter>)) {
        self.for_places.retain(|_, queue| {
            while let Some(mut first) = queue.first_entry()
                && gate::ask_again(&mut first.get_mut().run, News::Unknown)
            {
                resume(vec![first.remove()]);
            }
            !queue.is_empty()
        });
    }

    /// For runs that are to end. Their gates find the reason when they are asked again.
    fn take_if(&mut self, is_wanted: impl Fn(&Run) -> bool) -> Vec<Waiter> {
        let mut taken: Vec<_> = self.for_parents.extract_if(.., |waiter| is_wanted(&waiter.run)).collect();
        self.for_places.retain(|_, queue| {
            taken.extend(queue.extract_if(.., |_, waiter| is_wanted(&waiter.run)).map(|(_, waiter)| waiter));
            !queue.is_empty()
        });
        taken
    }
}

fn lane_of(waiters: Vec<Waiter>) -> Lane {
    let mut lane = Lane { order: Order::SideBySide, ..Lane::default() };
    for Waiter { run, backlog } in waiters {
        let (attempt, job, linked) = (run.attempt.clone(), run.job.clone(), run.linked.clone());
        lane.runs.push_back(QueuedRun { attempt, job, linked, claim: ClaimState::Resumed(run) });
        lane.runs.extend(backlog);
    }
    lane
}
