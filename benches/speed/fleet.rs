//! Executors on a Redis of this machine: how promptly and how fast they run, and what Redis pays.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::measure::Target::{AtLeast, AtMost};
use crate::measure::{Project, Table, free_port, interleaved, succeed, time_to_exit};
use crate::work::{Daemon, delay_probe_keys, median_delay};

const EVENTS: usize = 50;
const RUNS: usize = EVENTS * 60;

/// The fields are dropped in this order.
struct Fleet {
    executors: Vec<Daemon>,
    _redis: Daemon,
    port: String,
    project: Project,
}

/// What Redis has done so far.
struct Load {
    /// Scripts and reads of a queue. The commands within a script are not counted.
    calls: f64,
    commands: f64,
    cpu_micros: f64,
    bytes: f64,
}

impl Fleet {
    fn start(project: Project, executors: usize) -> Self {
        let port = free_port();
        let mut redis = project.program("redis-server");
        redis.args(["--bind", "127.0.0.1", "--port", &port, "--save", "", "--appendonly", "yes"]);
        let mut fleet = Self { executors: Vec::new(), _redis: Daemon::start(redis), port, project };
        let deadline = Instant::now() + Duration::from_secs(10);
        while fleet.ask(&["ping"]).trim() != "PONG" {
            assert!(Instant::now() < deadline, "redis-server did not start on port {}", fleet.port);
            sleep(Duration::from_millis(20));
        }
        for node in (0..executors).map(|number| format!("node-{number}")) {
            let executor = fleet.sched(&["work", "--executor", "--node", &node, "--state-dir", &node]);
            fleet.executors.push(Daemon::start(executor));
        }
        sleep(Duration::from_secs(1));
        fleet
    }

    fn sched(&self, arguments: &[&str]) -> Command {
        let mut command = self.project.sched(arguments);
        command.env("SCHED_REDIS_URL", format!("redis://127.0.0.1:{}", self.port));
        command
    }

    fn ask(&self, question: &[&str]) -> String {
        String::from_utf8(
            Command::new("redis-cli").args(["-p", &self.port]).args(question).output().unwrap().stdout,
        )
        .unwrap()
    }

    fn tick(&self, minute: &str) {
        succeed(self.sched(&["run", "--at", minute]));
    }

    /// Seconds from the start of a tick until Redis has the result of its last run.
    fn time_tick(&self, minute: &str) -> f64 {
        let start = Instant::now();
        self.tick(minute);
        while self.ask(&["zcard", "sched:{bench}:open"]).trim() != "0" {
            sleep(Duration::from_millis(100));
        }
        start.elapsed().as_secs_f64()
    }

    fn load(&self) -> Load {
        let info = self.ask(&["info", "all"]);
        let number = |label: &str| {
            let value = info.lines().find_map(|line| line.strip_prefix(label));
            value.map_or(0.0, |value| value.split(',').next().unwrap().trim().parse::<f64>().unwrap())
        };
        Load {
            calls: number("cmdstat_evalsha:calls=") + number("cmdstat_xreadgroup:calls="),
            commands: number("total_commands_processed:"),
            cpu_micros: (number("used_cpu_sys:") + number("used_cpu_user:")) * 1e6,
            bytes: number("used_memory:"),
        }
    }

    fn report_load(&self, table: &Table, what: &str, count: usize, work: impl FnOnce()) -> f64 {
        let before = self.load();
        work();
        let (after, count) = (self.load(), count as f64);
        table.figure(&format!("Redis, {what}"), (after.calls - before.calls) / count, "calls");
        table.figure("  with those within scripts", (after.commands - before.commands) / count, "commands");
        table.figure("  processor time", (after.cpu_micros - before.cpu_micros) / count, "us");
        (after.bytes - before.bytes) / count
    }
}

/// Seconds to start the same commands from four threads.
fn floor(project: &Project) -> f64 {
    let start = Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            let mut command = project.program("/bin/sh");
            command.args(["-c", "true"]);
            scope.spawn(move || (0..RUNS / 4).for_each(|_| assert!(command.status().unwrap().success())));
        }
    });
    start.elapsed().as_secs_f64()
}

/// Events that are due each second of a past day, so that only `--at` ticks serve them.
fn past_events(keys: &[&str]) -> Project {
    let keys = ["cron: '* * * 1 jan ? 2026'", "timezone: UTC"].iter().chain(keys);
    Project::new(EVENTS, |_| keys.clone().map(|key| key.to_string()).collect())
}

pub fn run(table: &mut Table) {
    let route = "route: round_robin";
    let mut fleet =
        Fleet::start(Project::new(1, |_| [delay_probe_keys(), vec![route.to_owned()]].concat()), 4);
    sleep(Duration::from_secs(30));
    fleet.executors.clear();
    table.check(
        "From the slot to the job's clock reading on an executor",
        median_delay(&fleet.project),
        "ms",
        AtMost(20.0),
    );
    drop(fleet);

    let fleet = Fleet::start(past_events(&[route]), 4);
    let [ours, floor] =
        interleaved(5, [&|| fleet.time_tick(&fleet.project.fresh_minute()), &|| floor(&fleet.project)]);
    assert_eq!(fleet.ask(&["hget", "sched:{bench}:event:event-0", "runs:succeeded"]).trim(), "360");
    assert_eq!(fleet.ask(&["zcard", "sched:{bench}:failures"]).trim(), "0");
    table.check("4 executors, 3,000 runs at once", RUNS as f64 / ours, "runs/s", AtLeast(300.0));
    table.figure("  floor (sh -c true from 4 threads)", RUNS as f64 / floor, "runs/s");

    let minute = fleet.project.fresh_minute();
    let bytes = fleet.report_load(table, "for each routed run", RUNS, || _ = fleet.time_tick(&minute));
    table.figure("  memory for its record", bytes, "bytes");
    fleet.report_load(table, "for each refused claim for a routed slot", RUNS, || fleet.tick(&minute));
    drop(fleet);

    // Many, so that what Redis spends with no client at all hardly counts.
    let fleet = Fleet::start(past_events(&[route]), 100);
    sleep(Duration::from_secs(2));
    fleet.report_load(table, "for each idle executor and second", 1000, || sleep(Duration::from_secs(10)));
    drop(fleet);

    let fleet = Fleet::start(past_events(&["on_one_server: true", "without_overlapping: true"]), 0);
    fleet.report_load(table, "for each locked run on one server", RUNS, || fleet.tick(&minute));
    fleet.report_load(table, "for each refused claim for such a slot", RUNS, || fleet.tick(&minute));

    let keys = ["cron: '* * * * *'", "on_one_server: true", "without_overlapping: true"];
    let fleet = Fleet::start(Project::new(1000, |_| keys.map(String::from).into()), 0);
    succeed(fleet.sched(&["run"]));
    let [cost] = interleaved(5, [&|| time_to_exit(fleet.sched(&["status"]))]);
    table.figure("status, 1,000 shared events", cost, "ms");
}
