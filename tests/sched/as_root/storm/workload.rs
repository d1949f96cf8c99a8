//! What the storm serves: a schedule file, and the generator that it names.

use fastrand::Rng;

use super::graph::Graph;
use super::trace::{BEGIN, END};
use crate::world::event;

const FAST: &str = "cron: '*/5 * * * * *'";
const LOCKED: &str = "without_overlapping: true";
const DETACHED: &str = "run_in_background: true";

/// A name, what the job does between its two lines of the trace, and its keys. Release 92f9112 knows them all.
const USUAL: [(&str, &str, &[&str]); 17] = [
    ("plain", "true", &["cron: '*/2 * * * * *'"]),
    ("chatty", "echo some output", &[FAST, DETACHED]),
    ("locked", "sleep 0.01", &[FAST, LOCKED]),
    ("detached", "sleep 0.02", &[FAST, LOCKED, DETACHED]),
    ("left", "sleep 0.01", &[FAST, "mutex: pair"]),
    ("right", "echo output; sleep 0.01", &[FAST, "mutex: pair", DETACHED]),
    ("waits", "sleep 0.03", &["cron: '*/20 * * * * *'", "on_overlap: wait", DETACHED]),
    ("replaces", "sleep 0.3", &["on_overlap: replace", DETACHED]),
    (
        "retries",
        "test $SCHED_ATTEMPT = 2 || exit",
        &["cron: '*/20 * * * * *'", LOCKED, "retries: 1", "retry_delay: 10ms"],
    ),
    ("overdue", "sleep 1", &[LOCKED, DETACHED, "timeout: 100ms"]),
    ("catches-up", "true", &["cron: '*/3 * * * *'", "catch_up: true"]),
    ("catches-up-locked", "sleep 0.05", &["cron: '*/2 * * * *'", "catch_up: true", LOCKED, DETACHED]),
    ("hooked", "sleep 0.01", &[LOCKED, "before: 'true'", "after: 'true'"]),
    (DECLARED_TWIN, "true", &["when: 'true'"]),
    ("own-group", "timeout 9 sh escaped $SCHED_RUN_ID", &[LOCKED, DETACHED, "timeout: 100ms"]),
    ("own-session", "setsid sh escaped $SCHED_RUN_ID & wait", &["on_overlap: replace", DETACHED]),
    (
        "daemon",
        "(env -i setsid sh escaped $SCHED_RUN_ID >/dev/null 2>&1 &); sleep 1",
        &[LOCKED, DETACHED, "timeout: 100ms"],
    ),
];

/// These two have the same slots. One is in the file, and the other is in each good answer of the generator.
pub const DECLARED_TWIN: &str = "tested";
pub const GENERATED_TWIN: &str = "steady";

/// It is only in answers that must not count.
pub const UNWANTED: &str = "unwanted";

/// A protection that a test takes away, to show that the verdict notices.
#[derive(Clone, Copy, PartialEq)]
pub enum Disabled {
    /// The database forgets each claim at once.
    Claims,
    /// Each job releases its own lock.
    Locks,
    /// The binary is the last release, which stops only a job's process group.
    Tree,
    /// The schedule lacks `needs` and `pool`.
    Gates,
    /// Each backfill has `--again`.
    Gaps,
    /// A generator that fails gives no sign of it.
    LastGoodAnswer,
    /// The database stores a timeout as a success.
    Results,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    File,
    /// It is in each good answer.
    Generator,
    /// It comes and goes, and changes its timing.
    Tenant,
}

pub struct Task {
    pub name: String,
    pub work: String,
    pub keys: Vec<String>,
    pub origin: Origin,
}

impl Task {
    fn new(origin: Origin, (name, work, keys): (&str, &str, &[&str])) -> Self {
        let keys = keys.iter().map(ToString::to_string).collect();
        Self { name: name.to_owned(), work: work.to_owned(), keys, origin }
    }

    fn tenant(number: usize) -> Self {
        let keys: [&[&str]; 4] = [&[], &[LOCKED, DETACHED], &["for_each: {REGION: [eu, us]}"], &[DETACHED]];
        let work = "[ $(($$ % 40)) != 0 ] || exit";
        Self::new(Origin::Tenant, (&format!("tenant-{number}"), work, keys[number % keys.len()]))
    }
}

/// How much an edit takes away.
#[derive(Clone, Copy, PartialEq)]
pub enum Edit {
    Whole,
    Partial,
    Broken,
}

pub struct Workload {
    pub graph: Graph,
    tasks: Vec<Task>,
    is_shared: bool,
    disabled: &'static [Disabled],
}

impl Workload {
    pub fn local(seed: u64, tenants: usize, disabled: &'static [Disabled]) -> Self {
        let mut tasks = Vec::from(USUAL.map(|task| Task::new(Origin::File, task)));
        if disabled.contains(&Disabled::Tree) {
            return Self { graph: Graph::default(), tasks, is_shared: false, disabled };
        }
        let graph = Graph::random(seed, 11 + tenants, false);
        tasks.extend(graph.tasks(!disabled.contains(&Disabled::Gates)));
        tasks.push(Task::new(Origin::Generator, (GENERATED_TWIN, "true", &[])));
        tasks.extend((0..tenants).map(Task::tenant));
        Self { graph, tasks, is_shared: false, disabled }
    }

    pub fn shared(seed: u64) -> Self {
        let graph = Graph::random(seed, 14, true);
        let plain = Task::new(Origin::File, ("plain", "true", &[LOCKED, "on_one_server: true"]));
        Self { tasks: graph.tasks(true).chain([plain]).collect(), graph, is_shared: true, disabled: &[] }
    }

    pub fn lacks(&self, protection: Disabled) -> bool {
        self.disabled.contains(&protection)
    }

    pub fn is_for_release(&self) -> bool {
        self.lacks(Disabled::Tree)
    }

    /// It takes a while, so a storm that is to show another violation does without it. The fleet storm judges the
    /// audit of shared events.
    pub fn is_audited(&self) -> bool {
        !self.is_shared && (self.disabled.is_empty() || self.lacks(Disabled::Results))
    }

    pub fn any_name(&self, random: &mut Rng) -> &str {
        &self.tasks[random.usize(..self.tasks.len())].name
    }

    /// Each time in another order and with other commands.
    fn events(&self, random: &mut Rng, is_wanted: impl Fn(Origin) -> bool) -> Vec<(Origin, String)> {
        let edition = random.u16(..);
        let unlock = match self.lacks(Disabled::Locks) {
            true => "[ -z $SCHED_MUTEX ] || $SCHED finish $SCHED_MUTEX; ",
            false => "",
        };
        let text_of = |Task { name, work, keys, origin }: &Task| {
            let mut keys: Vec<&str> = keys.iter().map(String::as_str).collect();
            if *origin == Origin::Tenant {
                keys.push(if random.bool() { "cron: '*/2 * * * * *'" } else { "cron: '*/3 * * * * *'" });
            }
            keys.extend((!self.is_for_release()).then_some("params: {by: [tick, backfill]}"));
            (*origin, event(name, &format!("{BEGIN}; {unlock}{work}; {END} # {edition}"), &keys))
        };
        let mut events = Vec::from_iter(self.tasks.iter().filter(|task| is_wanted(task.origin)).map(text_of));
        random.shuffle(&mut events);
        events
    }

    pub fn schedule(&self, random: &mut Rng, edit: Edit) -> String {
        let events = self.events(random, |origin| origin == Origin::File);
        let kept = events.into_iter().skip((edit != Edit::Whole).into()).map(|(_, text)| text);
        let mut text = "app: storm\nkeep_runs: 100000000\nkeep_days: 36500\n".to_owned();
        text += "defaults: {env: {LD_PRELOAD: ''}, kill_after: 1s}\n";
        if !self.is_for_release() {
            let watch = if random.bool() { ", watch: generator" } else { "" };
            text += &format!("{}\nevents_from: {{command: . ./generator{watch}}}\n", self.graph.pools());
        }
        text += if edit == Edit::Broken { "events:\n  - [\n" } else { "events:\n" };
        text + &String::from_iter(kept)
    }

    /// A script.
    pub fn generator(&self, random: &mut Rng, edit: Edit) -> String {
        let print = |events: &str| format!("cat <<'END'\nevents:\n{events}END\n");
        if edit != Edit::Whole && self.lacks(Disabled::LastGoodAnswer) {
            return "echo '[]'".to_owned();
        } else if edit == Edit::Broken {
            let unwanted = print(&event(UNWANTED, &format!("{BEGIN}; {END}"), &[]));
            let failures =
                [unwanted.clone() + "exit 1", unwanted + "kill -9 $$", String::new(), print("- [\n")];
            return random.choice(failures).unwrap();
        }
        let mut events = self.events(random, |origin| origin != Origin::File);
        events.retain(|(origin, _)| *origin != Origin::Tenant || edit == Edit::Whole || random.u8(..4) > 0);
        print(&String::from_iter(events.into_iter().map(|(_, text)| text)))
    }
}
