//! The schedule that the storm serves, and the trace that its jobs write.

use std::fs;

use crate::world::{World, event, schedule_file, unix_seconds};

/// Its arguments are what it must have to itself, or `-`, and how long it works. A kill can cut a write short, so
/// each entry is marked at both ends.
const JOB: &str = r#"
note() { read -r now _ < /proc/uptime; echo "@ $now $* ." >> trace; }
note begin "$SCHED_RUN_ID $HOST $SCHED_EVENT $SCHED_SLOT $SCHED_ATTEMPT ${SCHED_SHARD_INDEX:-0} ${SCHED_SHARD_TOTAL:-1}"
if [ "$1" != - ]; then
    exec 9>> "busy-$1"
    if flock -n 9; then echo "$SCHED_RUN_ID $HOST" > "holder-$1"; else note overlap "$SCHED_RUN_ID $HOST $(cat "holder-$1")"; fi
fi
[ "$SCHED_EVENT" != chatty ] || head -c 45000 /dev/zero | base64 -w 0
sleep "$2"
note end "$SCHED_RUN_ID $HOST"
"#;

pub struct Task {
    pub name: &'static str,
    /// The seconds between its slots.
    pub interval: i64,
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
    task("parent", 4, "- 0.5", &["route: consistent_hash"]),
    task("child", 4, "- 0.1", &[ONE_SERVER, "needs: parent"]),
    task("pooled", 3, "pool 1", &["route: round_robin", "pool: one"]),
    task("pooled-own", 4, "pool 1", &[ONE_SERVER, "pool: one"]),
];

pub fn write_schedule(world: &World, is_for_release: bool) -> Vec<&'static Task> {
    let tasks: Vec<_> = TASKS.iter().chain(NEWER_TASKS.iter().filter(|_| !is_for_release)).collect();
    let declare = |Task { name, interval, arguments, keys }: &&Task| {
        let cron = format!("cron: '*/{interval} * * * * *'");
        event(name, &format!("exec sh job {arguments}"), &[keys, &[&cron, "timezone: UTC"][..]].concat())
    };
    let head = format!("keep_runs: 1000000\n{}", if is_for_release { "" } else { "pools: {one: 1}" });
    world.schedule(&schedule_file(&head, &tasks.iter().map(declare).collect::<Vec<_>>()));
    world.write("job", JOB);
    tasks
}

/// In seconds. No host's clock has a say in it.
pub fn uptime() -> f64 {
    fs::read_to_string("/proc/uptime").unwrap().split(' ').next().unwrap().parse().unwrap()
}

/// A run on a host. After a lost write, one id can be on two.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Placed {
    pub id: String,
    pub host: String,
}

#[derive(Clone, Debug)]
pub struct Start {
    pub run: Placed,
    pub event: String,
    pub slot: i64,
    pub attempt: u32,
    pub shard: u32,
    pub shards: u32,
    pub at: f64,
    pub ended_at: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Overlap {
    pub runs: [Placed; 2],
    pub at: f64,
}

#[derive(Clone, Default)]
pub struct Trace {
    pub starts: Vec<Start>,
    pub overlaps: Vec<Overlap>,
}

impl Trace {
    pub fn read(world: &World) -> Self {
        let (mut trace, text) = (Self::default(), world.read("trace"));
        let placed = |id: &str, host: &str| Placed { id: id.to_owned(), host: host.to_owned() };
        for entry in text.split('@').filter_map(|entry| entry.trim().strip_suffix(" .")) {
            let words: Vec<&str> = entry.split(' ').collect();
            let at = words[0].parse().unwrap();
            match words[1..] {
                ["begin", id, host, event, slot, attempt, shard, shards] => trace.starts.push(Start {
                    run: placed(id, host),
                    event: event.to_owned(),
                    slot: unix_seconds(slot),
                    attempt: attempt.parse().unwrap(),
                    shard: shard.parse().unwrap(),
                    shards: shards.parse().unwrap(),
                    at,
                    ended_at: None,
                }),
                ["end", id, host] => {
                    let start = trace.starts.iter_mut().rfind(|start| start.run == placed(id, host));
                    start.unwrap().ended_at = Some(at);
                }
                // The holder may not have written its name yet.
                ["overlap", id, host, ref holder @ ..] => {
                    let holder = placed(holder[0], holder.get(1).unwrap_or(&""));
                    trace.overlaps.push(Overlap { runs: [placed(id, host), holder], at });
                }
                _ => panic!("the trace has {entry:?}"),
            }
        }
        trace
    }
}
