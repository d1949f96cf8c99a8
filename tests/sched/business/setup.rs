//! One test for local, `on_one_server` and routed events.

use std::ops::Deref;

use crate::fleet::Redis;
use crate::world::{Ran, Running, SCHED, World, column, event, eventually, minute, schedule_file};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Local,
    OneServer,
    Routed,
}

/// Declares each function as three tests.
macro_rules! for_each_kind {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use crate::business::setup::Kind;

            #[test]
            fn local() {
                super::$name(Kind::Local);
            }

            #[test]
            #[ignore = "needs redis-server"]
            fn on_one_server() {
                super::$name(Kind::OneServer);
            }

            #[test]
            #[ignore = "needs redis-server"]
            fn routed() {
                super::$name(Kind::Routed);
            }
        }
    )*};
}
pub(super) use for_each_kind;

/// It notes its start in `trace`, lasts while `hold-NAME` exists, and fails if `fail-NAME` does.
const JOB: &str = "echo $SCHED_EVENT >> trace; echo $PPID $$ > pids-$SCHED_EVENT; \
    while [ -e hold-$SCHED_EVENT ]; do sleep 0.02; done; ! [ -e fail-$SCHED_EVENT ]";

pub fn job(name: &str, keys: &[&str]) -> String {
    event(name, JOB, keys)
}

pub struct Setup {
    // In the order in which they are to end.
    executors: Vec<Running>,
    world: World,
    _redis: Option<Redis>,
    pub kind: Kind,
}

impl Deref for Setup {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Setup {
    /// The events run in the background unless they say otherwise.
    pub fn new(kind: Kind, head: &str, events: &[String]) -> Self {
        let redis = (kind != Kind::Local).then(|| Redis::start(""));
        let url = redis.as_ref().map(Redis::url).unwrap_or_default();
        let world = World::empty().set("SCHED_REDIS_URL", &url).set("SCHED_REDIS_LEASE", "6s");
        let mut setup = Self { executors: Vec::new(), world, _redis: redis, kind };
        setup.declare(head, events);
        // The events are first seen now, and not when an executor starts.
        setup.tick_at("2026-01-05T09:59:00Z").silent();
        for node in ["one", "two"].into_iter().filter(|_| kind == Kind::Routed) {
            let mut command = setup.program(SCHED);
            command.env("SCHED_STATE_DIR", setup.path(node)).args(["work", "--executor", "--node", node]);
            let executor = setup.start_as(node, &mut command);
            setup.executors.push(executor);
            setup.await_text(&format!("{node}.out"), "joined shop");
        }
        setup
    }

    /// `ends_at` keeps the executors from serving the present minute.
    pub fn declare(&self, head: &str, events: &[String]) {
        let sharing = ["", ", on_one_server: true", ", route: round_robin"][self.kind as usize];
        let bounds = "starts_at: 2026-01-05 10:00, ends_at: 2026-01-05 23:00";
        let head = format!("{head}\ndefaults: {{run_in_background: true, {bounds}{sharing}}}");
        self.schedule(&schedule_file(&head, events));
    }

    /// Shared events are ticked by two hosts in turn.
    pub fn tick(&self, number: u32) -> Ran {
        let state = if self.kind == Kind::Local || number.is_multiple_of(2) { "state" } else { "state-odd" };
        self.sched(&["run", "--at", &minute(number), "--state-dir", state])
    }

    pub fn create(&self, files: &str) {
        files.split(' ').for_each(|file| self.write(file, ""));
    }

    pub fn remove(&self, files: &str) {
        files.split(' ').for_each(|file| std::fs::remove_file(self.path(file)).unwrap());
    }

    /// The events that have started, in order.
    pub fn trace(&self) -> String {
        self.lines("trace").join(" ")
    }

    /// Each run's event and state, by name, once those are these.
    #[track_caller]
    pub fn await_ps(&self, expected: &str) {
        let ps = || {
            let runs = self.json(&["ps"]);
            let is_settled = |run: &&serde_json::Value| {
                let waits_for = run["waits_for"].as_str();
                waits_for.is_none_or(|reason| {
                    ["it needs", "the pool", "the lock", "the delay"]
                        .iter()
                        .any(|start| reason.starts_with(start))
                })
            };
            let word = |run: &serde_json::Value| {
                format!("{}:{}", run["event"].as_str().unwrap(), run["state"].as_str().unwrap())
            };
            let mut words: Vec<String> =
                runs.iter().map(|run| if is_settled(&run) { word(run) } else { "?".to_owned() }).collect();
            words.sort();
            words.join(" ")
        };
        eventually(|| ps() == expected, || format!("not {expected:?}: {:#?}", self.json(&["ps"])));
    }

    /// Oldest first.
    #[track_caller]
    pub fn await_history(&self, event: &str, expected: &str) -> Vec<String> {
        let history = || self.json(&["history", event]).into_iter().rev().collect::<Vec<_>>();
        eventually(
            || column(&history(), "outcome").join(" ") == expected,
            || format!("not {expected:?}: {:#?}", history()),
        );
        column(&history(), "reason")
    }

    /// What is wrong with the event as of a minute.
    pub fn problems(&self, event: &str, number: u32) -> String {
        let status: serde_json::Value = self.sched(&["status", "--json", "--at", &minute(number)]).json();
        let own = status["events"].as_array().unwrap().iter().find(|own| own["name"] == event).unwrap();
        own["reasons"].as_array().unwrap().iter().map(|reason| reason.as_str().unwrap()).collect()
    }

    pub fn audit_of(&self, event: &str, last: u32) -> Ran {
        self.sched(&["audit", event, "--since", &minute(0), "--until", &minute(last)])
    }
}
