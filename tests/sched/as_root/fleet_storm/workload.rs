//! What the storm serves: a schedule file, and the generator that it names.

use fastrand::Rng;

use super::trace::JOB;
use crate::world::{World, event, schedule_file};

struct Task {
    name: &'static str,
    /// The seconds between its slots.
    interval: i64,
    arguments: &'static str,
    keys: &'static [&'static str],
}

const fn task(
    name: &'static str,
    interval: i64,
    arguments: &'static str,
    keys: &'static [&'static str],
) -> Task {
    Task { name, interval, arguments, keys }
}

const ONE_SERVER: &str = "on_one_server: true";
const LOCKED: &str = "without_overlapping: true";

/// Release 92f9112 knows the keys of these.
const TASKS: &[Task] = &[
    task("plain", 1, "- 0.05", &["route: round_robin"]),
    task("own", 2, "- 0.5", &[ONE_SERVER]),
    task("chatty", 2, "- 0", &["route: failover"]),
    task("long", 2, "long 12", &["route: random", LOCKED]),
    task("long-own", 2, "long-own 12", &[ONE_SERVER, LOCKED]),
    task("left", 3, "pair 1.5", &[ONE_SERVER, "mutex: pair"]),
    task("right", 4, "pair 1", &["route: busyover", "mutex: pair", "retries: 1"]),
    task("shards", 5, "- 1", &["route: broadcast", "retries: 1"]),
];

const NEWER_TASKS: &[Task] = &[
    task("labelled", 3, "- 0.2", &["route: least_recent", "labels: gpu"]),
    task("child", 4, "- 0.1", &[ONE_SERVER, "needs: parent"]),
    task("pooled", 3, "pool 1", &["route: round_robin", "pool: one"]),
];

/// These are in each good answer of the generator, and so are the families.
const GENERATED_TASKS: &[Task] = &[
    task("parent", 4, "- 0.5 5", &["route: consistent_hash"]),
    task("pooled-own", 4, "pool 1", &[ONE_SERVER, "pool: one"]),
];

/// Each has a copy for each tenant.
const FAMILIES: &[Task] =
    &[task("export", 1, "- 0 10", &["route: random"]), task("report", 1, "- 0 10", &[ONE_SERVER])];

/// It is in some answers only, so it has no slots that the audit must show.
const GUEST: Task = task("guest", 1, "- 0 10", &["route: round_robin"]);

/// It is only in answers that must not count.
pub const UNWANTED: &str = "unwanted";

pub struct Workload {
    /// `None` for a fleet with a host of the release, which knows no generators.
    tenants: Option<usize>,
}

impl Workload {
    pub fn for_release() -> Self {
        Self { tenants: None }
    }

    pub fn with_tenants(tenants: usize) -> Self {
        Self { tenants: Some(tenants) }
    }

    fn declared(&self) -> impl Iterator<Item = &Task> {
        TASKS.iter().chain(NEWER_TASKS.iter().filter(|_| self.tenants.is_some()))
    }

    /// The events that are there throughout, each with the seconds between its slots.
    pub fn events(&self) -> Vec<(String, i64)> {
        let single = self.declared().chain(GENERATED_TASKS.iter().filter(|_| self.tenants.is_some()));
        let copies = FAMILIES.iter().flat_map(|Task { name, interval, .. }| {
            (0..self.tenants.unwrap_or(0)).map(move |tenant| (format!("{name}:t{tenant}"), *interval))
        });
        single.map(|task| (task.name.to_owned(), task.interval)).chain(copies).collect()
    }

    /// The long jobs would take too long. A broadcast runs again as a whole if one shard has failed.
    pub fn any_to_backfill(&self, random: &mut Rng) -> &'static str {
        let all = [TASKS, NEWER_TASKS, GENERATED_TASKS, FAMILIES, FAMILIES, &[GUEST]].into_iter().flatten();
        let names = all.map(|task| task.name).filter(|name| !name.starts_with("long") && *name != "shards");
        random.choice(Vec::from_iter(names)).unwrap()
    }

    fn declare(&self, Task { name, interval, arguments, keys }: &Task, more: Option<&str>) -> String {
        let cron = format!("cron: '*/{interval} * * * * *'");
        let params = self.tenants.map(|_| "params: {by: [tick, backfill]}");
        let keys = keys.iter().copied().chain([&cron, "timezone: UTC"]).chain(params).chain(more);
        event(name, &format!("exec sh job {arguments}"), &Vec::from_iter(keys))
    }

    pub fn write_schedule(&self, world: &World) {
        // The jobs go by no clock.
        let mut head = "keep_runs: 1000000\ndefaults: {env: {LD_PRELOAD: ''}}".to_owned();
        if self.tenants.is_some() {
            head += "\npools: {one: 1}\nevents_from: {command: . ./generator, watch: generator}";
        }
        let events = Vec::from_iter(self.declared().map(|task| self.declare(task, None)));
        world.schedule(&schedule_file(&head, &events));
        world.write("job", JOB);
        self.write_generator(world, true);
    }

    pub fn write_generator(&self, world: &World, has_guest: bool) {
        let tenants = Vec::from_iter((0..self.tenants.unwrap_or(0)).map(|tenant| format!("t{tenant}")));
        let copies = format!("for_each: {{TENANT: {tenants:?}}}");
        let single = GENERATED_TASKS.iter().chain(has_guest.then_some(&GUEST));
        let events = single.map(|task| self.declare(task, None));
        let events = events.chain(FAMILIES.iter().map(|task| self.declare(task, Some(&copies))));
        world.write("generator", print(&String::from_iter(events)));
    }

    pub fn break_generator(&self, world: &World, random: &mut Rng) {
        let unwanted = print(&self.declare(&Task { name: UNWANTED, ..GUEST }, None));
        let failures = [unwanted.clone() + "exit 1", unwanted + "kill -9 $$", String::new(), print("- [\n")];
        world.write("generator", random.choice(failures).unwrap());
    }
}

fn print(events: &str) -> String {
    format!("cat <<'END'\nevents:\n{events}END\n")
}
