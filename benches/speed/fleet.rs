//! Executors on a Redis of this machine: how promptly and how fast they run, and what Redis pays.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use chrono::Utc;

use crate::measure::Target::{AtLeast, AtMost};
use crate::measure::{Project, Table, free_port, interleaved, succeed, time_to_exit};
use crate::work::{Daemon, delay_probe_keys, median_delay};

const EVENTS: usize = 50;
const RUNS: usize = EVENTS * 60;

/// The fields are dropped in this order.
pub struct Fleet {
    executors: Vec<Daemon>,
    _redis: Daemon,
    pub port: String,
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
    pub fn start(project: Project, executors: usize) -> Self {
        let port = free_port();
        let mut redis = project.program("redis-server");
        redis.args(["--bind", "127.0.0.1", "--port", &port, "--save", "", "--appendonly", "yes"]);
        let mut fleet = Self { executors: Vec::new(), _redis: Daemon::start(redis), port, project };
        let deadline = Instant::now() + Duration::from_secs(10);
        while fleet.ask(&["ping"]).trim() != "PONG" {
            assert!(Instant::now() < deadline, "redis-server did not start on port {}", fleet.port);
            sleep(Duration::from_millis(20));
        }
        // One by one, since hundreds that start at once on one machine starve its Redis.
        for number in 0..executors {
            let (node, deadline) = (format!("node-{number}"), Instant::now() + Duration::from_secs(10));
            let executor = fleet.sched(&["work", "--executor", "--node", &node, "--state-dir", &node]);
            fleet.executors.push(Daemon::start(executor));
            while fleet.count("nodes") <= number {
                assert!(Instant::now() < deadline, "{node} did not join");
                sleep(Duration::from_millis(20));
            }
        }
        fleet
    }

    pub fn sched(&self, arguments: &[&str]) -> Command {
        let mut command = self.project.sched(arguments);
        command.env("SCHED_REDIS_URL", format!("redis://127.0.0.1:{}", self.port));
        command
    }

    pub fn ask(&self, question: &[&str]) -> String {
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
        while self.count("open") > 0 {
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
            calls: number("cmdstat_evalsha:calls=") + number("cmdstat_xread:calls="),
            commands: number("total_commands_processed:"),
            cpu_micros: (number("used_cpu_sys:") + number("used_cpu_user:")) * 1e6,
            bytes: number("used_memory:"),
        }
    }

    /// What the work costs, divided by `count`.
    fn report_load(&self, table: &Table, what: &str, count: usize, work: impl FnOnce()) -> Load {
        let before = self.load();
        work();
        let after = self.load();
        let each = |figure: fn(&Load) -> f64| (figure(&after) - figure(&before)) / count as f64;
        let load = Load {
            calls: each(|load| load.calls),
            commands: each(|load| load.commands),
            cpu_micros: each(|load| load.cpu_micros),
            bytes: each(|load| load.bytes),
        };
        table.figure(&format!("Redis, {what}"), load.calls, "calls");
        table.figure("  with those within scripts", load.commands, "commands");
        table.figure("  processor time", load.cpu_micros, "us");
        load
    }

    fn count(&self, index: &str) -> usize {
        self.ask(&["zcard", &format!("sched:{{bench}}:{index}")]).trim().parse().unwrap()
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

const ROUTE: &str = "route: round_robin";

pub fn run(table: &mut Table) {
    delay(table);
    throughput(table);
    costs(table);
    status(table);
}

fn delay(table: &mut Table) {
    let probe = Project::new(1, |_| [delay_probe_keys(), vec![ROUTE.to_owned()]].concat());
    let mut fleet = Fleet::start(probe, 4);
    sleep(Duration::from_secs(30));
    fleet.executors.clear();
    let what = "From the slot to the job's clock reading on an executor";
    table.check(what, median_delay(&fleet.project), "ms", AtMost(10.0));
}

fn throughput(table: &mut Table) {
    let fleets =
        [past_events(&[ROUTE]), past_events(&[ROUTE]).released()].map(|project| Fleet::start(project, 4));
    let time = |fleet: &Fleet| fleet.time_tick(&fleet.project.fresh_minute());
    let [ours, released, floor] =
        interleaved(7, [&|| time(&fleets[0]), &|| time(&fleets[1]), &|| floor(&fleets[0].project)]);
    for fleet in &fleets {
        assert_eq!(fleet.ask(&["hget", "sched:{bench}:event:event-0", "runs:succeeded"]).trim(), "480");
        assert_eq!((fleet.count("runs"), fleet.count("failures")), (8 * RUNS, 0));
    }
    table.check("4 executors, 3,000 runs at once", RUNS as f64 / ours, "runs/s", AtLeast(300.0));
    table.figure("  the last release", RUNS as f64 / released, "runs/s");
    table.figure("  floor (sh -c true from 4 threads)", RUNS as f64 / floor, "runs/s");
}

fn costs(table: &Table) {
    let fleet = Fleet::start(past_events(&[ROUTE]), 4);
    let minute = fleet.project.fresh_minute();
    let load = fleet.report_load(table, "for each routed run", RUNS, || _ = fleet.time_tick(&minute));
    table.figure("  memory for its record", load.bytes, "bytes");
    drop(fleet);

    // Only their names, so this is the cost of claiming and routing alone.
    for (executors, count) in [("10", 10), ("10,000", 10_000)] {
        let fleet = Fleet::start(past_events(&[ROUTE]), 0);
        let add = "for node = 1, ARGV[1] do redis.call('ZADD', KEYS[1], 1e13, 'node-' .. node) end";
        fleet.ask(&["eval", add, "1", "sched:{bench}:nodes", &count.to_string()]);
        fleet.report_load(table, &format!("to queue a run among {executors} executors"), RUNS, || {
            fleet.tick(&minute)
        });
        assert_eq!(fleet.count("open"), RUNS);
    }

    // Many, so that what Redis spends with no client at all hardly counts.
    let fleet = Fleet::start(past_events(&[ROUTE]), 100);
    sleep(Duration::from_secs(2));
    fleet.report_load(table, "for each idle executor and second", 3000, || sleep(Duration::from_secs(30)));
    drop(fleet);

    let fleet = Fleet::start(past_events(&["on_one_server: true", "without_overlapping: true"]), 0);
    fleet.report_load(table, "for each locked run on one server", RUNS, || fleet.tick(&minute));
    // As for a host that began to claim before the planners had finished.
    let leases = fleet.ask(&["keys", "*:planners:*"]);
    leases.lines().for_each(|lease| _ = fleet.ask(&["del", lease]));
    fleet.report_load(table, "for each refused claim for such a slot", RUNS, || fleet.tick(&minute));
}

fn status(table: &mut Table) {
    let keys = ["cron: '* * * * *'", "on_one_server: true", "without_overlapping: true"];
    let fleet = Fleet::start(Project::new(1000, |_| keys.map(String::from).into()), 0);
    succeed(fleet.sched(&["run"]));
    let [cost] = interleaved(9, [&|| time_to_exit(fleet.sched(&["status"]))]);
    table.check("status, 1,000 shared events", cost, "ms", AtMost(100.0));
    let before = fleet.load().calls;
    succeed(fleet.sched(&["status"]));
    table.check("  round trips", fleet.load().calls - before, "calls", AtMost(99.0));
}

/// What a minute costs Redis in which each event has one routed run, with alerts and `catch_up`.
fn report_minute(table: &Table, executors: usize, events: usize, seconds: usize) -> Load {
    let keys = |number: usize| {
        let cron = format!("cron: '{} * * * * *'", number % seconds);
        [&cron, ROUTE, "catch_up: true", "on_alert: 'true'"].map(String::from).into()
    };
    let fleet = Fleet::start(Project::new(events, keys), executors);
    // From the middle of a minute, and of a second, when the last upkeep has ended.
    let into_minute = Utc::now().timestamp_millis().rem_euclid(60_000) as u64;
    sleep(Duration::from_millis((90_500 - into_minute - 5000) % 60_000 + 5000));
    let before = fleet.count("runs");
    let what = format!("a minute on {executors} executors, {events} runs in {seconds} s");
    let load = fleet.report_load(table, &what, 1, || sleep(Duration::from_secs(60)));
    let runs = fleet.count("runs") - before;
    assert!(runs.abs_diff(events) <= events / 50 && fleet.count("failures") == 0, "{runs} runs");
    table.figure("  open", fleet.ask(&["client", "list"]).lines().count() as f64 - 1.0, "connections");
    load
}

pub fn scale(table: &mut Table) {
    for seconds in [1, 60] {
        let [few, many] = [20, 200].map(|executors| report_minute(table, executors, 1000, seconds).commands);
        table.check("  commands on 200, over those on 20", many / few, "times", AtMost(2.0));
    }
    // Each executor loads every event, and one machine has to hold them all.
    report_minute(table, 1000, 60, 60);
}
