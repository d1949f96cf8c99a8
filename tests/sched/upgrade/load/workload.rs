//! The schedule that is served during the switches, and the trace that its jobs write.

use std::fs::File;
use std::io::Write;

use super::{Caller, Version};
use crate::world::{World, event, schedule_file, unix_seconds};

/// While the file `hold/EVENT` exists, one run of a job that `holds` stays on each host, and a job that `fails` does so.
const JOB: &str = r#"
note() { echo "$1 $SCHED_RUN_ID $2" >> trace; }
trap 'note end stopped; exit 1' TERM
[ /proc/$PPID/exe -ef release ] && version=release || version=build
note begin "$SCHED_EVENT $SCHED_SLOT $SCHED_ATTEMPT ${SCHED_SHARD_INDEX:-0} $HOST $version ${SCHED_MUTEX:--}"
hold=hold/$SCHED_EVENT
if [ "$1" = fails ] && [ -e $hold ]; then
    note end failed
    exit 1
elif [ "$1" = holds ] && mkdir $hold/$HOST 2>/dev/null; then
    note holds -
    while [ -e $hold ]; do sleep 0.1; done
fi
note end succeeded
"#;

pub struct Task {
    pub name: &'static str,
    pub behaviour: &'static str,
    /// The key that shares it in a fleet.
    sharing: Option<&'static str>,
    keys: &'static [&'static str],
}

const fn task(
    name: &'static str,
    behaviour: &'static str,
    sharing: Option<&'static str>,
    keys: &'static [&'static str],
) -> Task {
    Task { name, behaviour, sharing, keys }
}

const ONE_SERVER: Option<&str> = Some("on_one_server: true");
const ROUTED: Option<&str> = Some("route: round_robin");
const FOREGROUND: &[&str] = &["run_in_background: false"];
const RETRIED: &[&str] = &["without_overlapping: true", "retries: 12", "retry_delay: 50ms"];

pub const TASKS: &[Task] = &[
    task("first", "ends", None, FOREGROUND),
    task("foreground", "holds", None, FOREGROUND),
    task("background", "holds", None, &[]),
    task("retried", "fails", None, RETRIED),
    task("locked", "holds", ONE_SERVER, &["mutex: pair"]),
    task("queued", "ends", ROUTED, &["mutex: pair", "on_overlap: wait"]),
    task("triggered", "holds", ONE_SERVER, &["mutex: pair", "on_overlap: wait", "frequency: never"]),
    task("caught-up", "ends", ONE_SERVER, &["catch_up: true"]),
    task("routed", "fails", ROUTED, RETRIED),
    task("shards", "holds", Some("route: broadcast"), &[]),
    task("paused", "ends", ROUTED, &[]),
    task("paused-with-app", "ends", ONE_SERVER, &["even_when_paused: false"]),
    task("paused-throughout", "ends", ONE_SERVER, &[]),
];

pub fn write_schedule(world: &World, caller: Caller) {
    let declare = |task: &Task| {
        let step = if task.name == "caught-up" { "*/3" } else { "*" };
        let cron = format!("cron: '{step} * * * *{}'", if caller == Caller::Cron { "" } else { " *" });
        let mut keys = task.keys.to_vec();
        keys.extend(task.sharing.filter(|_| caller == Caller::Executor));
        keys.extend((task.name != "triggered").then_some(&*cron));
        event(task.name, &format!("exec sh job {}", task.behaviour), &keys)
    };
    let head = "keep_runs: 100000\n\
        defaults: {run_in_background: true, even_when_paused: true, timezone: UTC, alert_webhook: '${HOOK}'}";
    world.schedule(&schedule_file(head, &TASKS.iter().map(declare).collect::<Vec<_>>()));
    world.write("job", JOB);
}

/// One attempt. Its times are the numbers of lines in the trace, so no clock has a say.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub id: String,
    pub event: String,
    pub slot: i64,
    pub number: u32,
    pub shard: u32,
    pub host: String,
    /// That of its supervisor.
    pub version: Version,
    pub mutex: Option<String>,
    pub began: usize,
    pub is_held: bool,
    pub ended: Option<(usize, String)>,
}

impl Attempt {
    pub fn ended_as(&self, word: &str) -> bool {
        self.ended.as_ref().is_some_and(|(_, own)| own == word)
    }

    pub fn is_holding(&self) -> bool {
        self.is_held && self.ended.is_none()
    }

    pub fn outlasts(&self, line: usize) -> bool {
        self.ended.as_ref().is_some_and(|(end, _)| *end > line)
    }

    /// The host whose slots and locks are meant, unless the hosts share them.
    pub fn scope(&self, caller: Caller) -> Option<&str> {
        let has_key = TASKS.iter().any(|task| task.name == self.event && task.sharing.is_some());
        (!has_key || caller != Caller::Executor).then_some(&*self.host)
    }
}

/// In the order in which they began.
pub fn read_trace(world: &World) -> Vec<Attempt> {
    let (mut attempts, text) = (Vec::<Attempt>::new(), world.read("trace"));
    for (line, entry) in text.split_inclusive('\n').filter_map(|entry| entry.strip_suffix('\n')).enumerate() {
        match entry.split(' ').collect::<Vec<_>>()[..] {
            ["begin", id, event, slot, number, shard, host, version, mutex] => attempts.push(Attempt {
                id: id.to_owned(),
                event: event.to_owned(),
                slot: unix_seconds(slot),
                number: number.parse().unwrap(),
                shard: shard.parse().unwrap(),
                host: host.to_owned(),
                version: if version == "release" { Version::Release } else { Version::Build },
                mutex: (mutex != "-").then(|| mutex.to_owned()),
                began: line,
                is_held: false,
                ended: None,
            }),
            // A job can be stopped before it has noted its beginning.
            [kind @ ("holds" | "end"), id, word] => match attempts.iter_mut().rfind(|run| run.id == id) {
                Some(attempt) if kind == "holds" => attempt.is_held = true,
                Some(attempt) => attempt.ended = Some((line, word.to_owned())),
                None => {}
            },
            ["mark"] => {}
            _ => panic!("the trace has the line {entry:?}"),
        }
    }
    attempts
}

/// Adds a line to the trace, and gives its number.
pub fn mark(world: &World) -> usize {
    File::options().append(true).open(world.path("trace")).unwrap().write_all(b"mark\n").unwrap();
    world.lines("trace").iter().rposition(|line| line == "mark").unwrap()
}
