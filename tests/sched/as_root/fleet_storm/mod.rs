//! The fleet storm: four executors and three servers under Sentinel, each in a network namespace, serve a schedule
//! while things break.
//!
//! `FLEET_ROUNDS` and `FLEET_SEED` make it longer or different. A round has each fault once, in an order that the
//! seed fixes. An even seed runs on Valkey.

mod network;
mod servers;
mod verdict;
mod workload;

use std::env;
use std::time::Duration;

use chrono::{DateTime, Utc};
use rustix::process::Signal;
use serde_json::Value;

use crate::clock::with_clock;
use crate::fleet::Server;
use crate::upgrade::RELEASED;
use crate::world::{Ran, Running, SCHED, World, eventually, within};
use network::{Network, Side};
use servers::{SERVERS, Servers};
use verdict::{Evidence, Excuses, Violation};
use workload::{Task, Trace, uptime, write_schedule};

const HOSTS: [&str; 4] = ["a", "b", "c", "d"];
const LABELLED: [&str; 2] = ["b", "c"];
const LEASE: u64 = 6;

/// The seconds before an outage in which a slot may still be waiting for a takeover, and those after it in which
/// hosts find their way back.
const AROUND_OUTAGE: i64 = 8;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Partition,
    ShortFreeze,
    LongFreeze,
    KillExecutor,
    KillPlanner,
    SkewClock,
    KillMaster,
    /// A host and a Sentinel stay on its side, so it goes on taking writes.
    IsolateMaster,
    FillMemory,
}

use Fault::*;

const FAULTS: [Fault; 9] = [
    Partition,
    ShortFreeze,
    LongFreeze,
    KillExecutor,
    KillPlanner,
    SkewClock,
    KillMaster,
    IsolateMaster,
    FillMemory,
];

/// What sets the last host apart.
#[derive(Clone, Copy, PartialEq)]
enum LastHost {
    Usual,
    Released,
    /// It uses another database, so its claims and locks bind nobody else.
    Apart,
}

struct Storm<'a> {
    world: &'a World,
    network: &'a Network,
    hosts: [Option<Running>; HOSTS.len()],
    servers: Servers<'a>,
    last_host: LastHost,
    random: fastrand::Rng,
    excuses: Excuses,
}

/// A fault lasts for a time by its nature.
fn last_for(seconds: u64) {
    std::thread::sleep(Duration::from_secs(seconds));
}

fn now() -> i64 {
    Utc::now().timestamp()
}

impl Storm<'_> {
    fn start_host(&mut self, host: usize) {
        let (name, kind) =
            (HOSTS[host], if host + 1 == HOSTS.len() { self.last_host } else { LastHost::Usual });
        let binary = if kind == LastHost::Released { RELEASED.as_str() } else { SCHED };
        let mut work = self.network.members[SERVERS + host].program(self.world, binary);
        work.args([
            "work",
            "--executor",
            "--node",
            name,
            "--grace",
            "20s",
            "--state-dir",
            &format!("state-{name}"),
        ]);
        work.args(LABELLED.contains(&name).then_some("--label=gpu")).env("HOST", name);
        if kind == LastHost::Apart {
            work.env("SCHED_REDIS_URL", Servers::url() + "/1");
        }
        let clock = self.world.path(&format!("{name}.clock"));
        self.hosts[host] = Some(self.world.start_as(name, with_clock(&mut work, &clock)));
    }

    fn set_clock(&self, host: usize, seconds: i64) {
        self.world.write(&format!("{}.clock", HOSTS[host]), format!("{seconds:+}"));
    }

    fn sched(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.network.switch.program(self.world, SCHED).args(arguments))
    }

    /// A slot without a claim counts as missed only after a minute.
    fn sched_later(&self, arguments: &[&str]) -> Ran {
        self.world.write("later.clock", "+120");
        let mut command = self.network.switch.program(self.world, SCHED);
        Ran::of(with_clock(&mut command, &self.world.path("later.clock")).args(arguments))
    }

    /// Until every host has joined, and has then run a job.
    fn await_calm(&self) {
        let since = uptime();
        let has_run = |host: &&str| {
            let trace = Trace::read(self.world);
            trace
                .starts
                .iter()
                .rev()
                .take_while(|start| start.at > since)
                .any(|start| start.run.host == *host)
        };
        let logs = || HOSTS.map(|host| self.world.read(&format!("{host}.err"))).concat();
        within(Duration::from_secs(90), || HOSTS.iter().all(has_run), logs);
    }

    /// One that has a long locked job, where there is one, since a fault then has most to break.
    fn busy_host(&mut self) -> usize {
        let trace = Trace::read(self.world);
        let is_busy = |start: &&workload::Start| {
            start.event.starts_with("long") && start.ended_at.is_none() && start.at > uptime() - 9.0
        };
        let busy = self.random.choice(trace.starts.iter().filter(is_busy).collect::<Vec<_>>());
        let host = busy.and_then(|start| HOSTS.iter().position(|host| *host == start.run.host));
        host.unwrap_or_else(|| self.random.usize(..HOSTS.len()))
    }

    /// The host that has last queued a run.
    fn planner(&self) -> usize {
        let last_queued = |host: &usize| {
            let log = self.world.read(&format!("{}.out", HOSTS[*host]));
            log.lines().rfind(|line| line.contains("queued for the executor")).map(String::from)
        };
        (0..HOSTS.len()).max_by_key(last_queued).unwrap()
    }

    fn apply(&mut self, fault: Fault) {
        let (world, network, began) = (self.world, self.network, now());
        let host = if matches!(fault, KillPlanner) { self.planner() } else { self.busy_host() };
        let member = SERVERS + host;
        println!("{began} {:.2}: {fault:?}, {}", uptime(), HOSTS[host]);
        match fault {
            Partition => {
                network.connect(world, member, Side::Island);
                last_for(self.random.u64(LEASE..=2 * LEASE));
                network.connect(world, member, Side::Main);
            }
            ShortFreeze | LongFreeze => {
                let frozen_at = uptime();
                network.members[member].signal(Signal::STOP);
                last_for(if matches!(fault, LongFreeze) {
                    self.random.u64(LEASE + 3..=2 * LEASE)
                } else {
                    1
                });
                network.members[member].signal(Signal::CONT);
                if uptime() - frozen_at > LEASE as f64 {
                    self.excuses.freezes.push((HOSTS[host].to_owned(), frozen_at..=uptime()));
                }
            }
            KillExecutor | KillPlanner => {
                // The daemon alone, or the whole host.
                if self.random.bool() {
                    network.members[member].signal(Signal::KILL);
                }
                self.hosts[host] = None;
                last_for(self.random.u64(..5));
                self.start_host(host);
            }
            SkewClock => {
                let seconds = self.random.i64(3..90) * if self.random.bool() { 1 } else { -1 };
                self.set_clock(host, seconds);
                last_for(5);
                self.set_clock(host, 0);
            }
            KillMaster | IsolateMaster => self.fail_over(matches!(fault, IsolateMaster).then_some(member)),
            FillMemory => {
                let master = self.servers.await_ready();
                let info = self.servers.ask(master, "info memory");
                let used = info.lines().find_map(|line| line.strip_prefix("used_memory:")).unwrap().trim();
                for limit in [used, "1"] {
                    self.servers.ask(master, &format!("config set maxmemory {limit}"));
                    last_for(3);
                }
                self.servers.ask(master, "config set maxmemory 0");
            }
        }
        if matches!(fault, KillMaster | IsolateMaster | FillMemory) {
            self.excuses.outages.push(began - AROUND_OUTAGE..=now() + AROUND_OUTAGE);
        }
        self.await_calm();
    }

    fn fail_over(&mut self, isolated_host: Option<usize>) {
        let (world, network, old) = (self.world, self.network, self.servers.await_ready());
        // The replicas then have writes in common with it, even if they have only just been filled.
        self.await_calm();
        let island = Vec::from_iter(isolated_host.into_iter().flat_map(|host| [old, host]));
        island.iter().for_each(|member| network.connect(world, *member, Side::Island));
        if island.is_empty() {
            self.servers.crash(old);
        }
        let new = self.servers.await_master(Some(old));
        last_for(if island.is_empty() { 0 } else { LEASE });
        self.servers.crash(old);
        self.excuses.lost_writes.extend(self.servers.runs_with_lost_writes(old, new));
        self.servers.boot(old, new);
        island.iter().for_each(|member| network.connect(world, *member, Side::Main));
    }

    fn audit(&self, first: i64, last: i64) -> Vec<Value> {
        self.sched_later(&["audit", "--json", "--since", &rfc3339(first), "--until", &rfc3339(last)]).json()
    }

    /// Lets the runs end, and gathers what there is to judge by.
    fn settle(&mut self, tasks: Vec<&'static Task>, first: i64) -> Evidence {
        // Hosts that stand by may claim a slot a few seconds late.
        let last = now();
        last_for(5);
        self.sched(&["pause"]).ok();
        let outboxes = || self.world.shell("find state-* -path '*/outbox/*'").out;
        let is_open = |run: &Value| run["finished_at"].is_null();
        let history = || self.sched(&["history", "--json", "--limit", "10000000"]).json::<Vec<Value>>();
        let is_idle = || self.sched(&["ps", "--json"]).out.trim() == "[]" && outboxes().is_empty();
        within(
            Duration::from_secs(90),
            || is_idle() && !history().iter().any(is_open),
            || self.sched(&["ps"]).out + &outboxes(),
        );
        Evidence {
            tasks,
            slots: first..=last,
            trace: Trace::read(self.world),
            history: history(),
            audits: self.audit(first, last),
            labelled_hosts: LABELLED.map(String::from).into(),
            excuses: std::mem::take(&mut self.excuses),
        }
    }

    fn backfill(&self, evidence: &Evidence) {
        let (first, last) = (*evidence.slots.start(), *evidence.slots.end());
        let (since, until) = (rfc3339(first), rfc3339(last));
        self.sched_later(&["backfill", "plain", "--since", &since, "--until", &until, "--yes"]).ok();
        assert_eq!(self.audit(first, last)[0]["gaps"], Value::Array(Vec::new()));
    }
}

fn rfc3339(slot: i64) -> String {
    DateTime::from_timestamp_secs(slot).unwrap().to_rfc3339()
}

fn run_storm(seed: u64, last_host: LastHost, faults: impl IntoIterator<Item = Fault>) -> Evidence {
    let world =
        World::empty().set("SCHED_REDIS_URL", &Servers::url()).set("SCHED_REDIS_LEASE", &format!("{LEASE}s"));
    let tasks = write_schedule(&world, last_host == LastHost::Released);
    let network = Network::new(&world, SERVERS + HOSTS.len());
    let mut storm = Storm {
        world: &world,
        network: &network,
        hosts: Default::default(),
        servers: Servers::start(
            &world,
            &network,
            if seed.is_multiple_of(2) { Server::Valkey } else { Server::Debian },
        ),
        last_host,
        random: fastrand::Rng::with_seed(seed),
        excuses: Excuses::default(),
    };
    for host in 0..HOSTS.len() {
        storm.set_clock(host, 0);
        storm.start_host(host);
    }
    storm.await_calm();
    let first = now() + 1;
    eventually(|| now() > first, String::new);
    faults.into_iter().for_each(|fault| storm.apply(fault));
    let evidence = storm.settle(tasks, first);
    if last_host == LastHost::Usual {
        storm.backfill(&evidence);
    }
    if let Some(folder) = env::var_os("FLEET_KEEP") {
        Ran::of(world.program("cp").arg("-r").arg(world.root()).arg(folder)).ok();
    }
    evidence
}

fn assert_promise_holds(default_seed: u64, last_host: LastHost) {
    let number = |name, default| env::var(name).map_or(default, |value| value.parse().unwrap());
    let (seed, rounds) = (number("FLEET_SEED", default_seed), number("FLEET_ROUNDS", 1));
    let mut random = fastrand::Rng::with_seed(seed);
    let round = |_| {
        let mut faults = FAULTS;
        random.shuffle(&mut faults);
        faults
    };
    let evidence = run_storm(seed, last_host, (0..rounds).flat_map(round));
    let verdict = evidence.verdict();
    let count = |key: &str| evidence.audits.iter().map(|audit| audit[key].as_u64().unwrap()).sum::<u64>();
    let results =
        ["expected", "succeeded", "skipped", "missed", "failed", "unknown"].map(|key| (key, count(key)));
    let starts = &evidence.trace.starts;
    let unfinished = starts.iter().filter(|start| start.ended_at.is_none()).count();
    println!(
        "seed {seed}: slots {results:?}; {} starts, {unfinished} unfinished; {} runs had a lost write, which excuses {:?}; \
         freezes excuse {} overlaps",
        starts.len(),
        evidence.excuses.lost_writes.len(),
        Vec::from_iter(verdict.by_lost_write.iter().map(|(kind, cases)| (kind, cases.len()))),
        verdict.by_freeze,
    );
    println!("{:#?}", verdict.by_lost_write);
    assert!(verdict.violations.is_empty(), "{:#?}", verdict.violations);
    assert!(unfinished > 0 && count("succeeded") > 100, "the storm has broken nothing, or everything");
}

#[test]
#[ignore = "needs root, iproute2, redis-server and micromamba"]
fn the_promise_holds_across_hosts() {
    assert_promise_holds(1, LastHost::Usual);
}

#[test]
#[ignore = "needs root, iproute2, redis-server, micromamba and git"]
fn the_promise_holds_with_a_host_of_the_release_among_them() {
    assert_promise_holds(2, LastHost::Released);
}

#[test]
#[ignore = "needs root, iproute2 and redis-server"]
fn the_storm_notices_a_host_that_shares_no_claims_and_work_that_was_not_done() {
    let mut evidence = run_storm(1, LastHost::Apart, [ShortFreeze]);
    let kinds = |evidence: &Evidence| Vec::from_iter(evidence.verdict().violations.into_keys());
    for expected in [Violation::RanTwice, Violation::Overlapped, Violation::Silent] {
        assert!(kinds(&evidence).contains(&expected), "{:#?}", evidence.verdict());
    }

    evidence.trace.starts.retain(|start| start.run.host != "d");
    evidence.trace.overlaps.clear();
    assert_eq!(kinds(&evidence), []);
    let start = evidence.trace.starts.iter_mut().rfind(|start| start.event == "plain").unwrap();
    start.ended_at = None;
    evidence.audits[1]["expected"] = 0.into();
    let slot = rfc3339(*evidence.slots.end()).replace("+00:00", "Z");
    evidence.history.retain(|run| run["slot"] != slot);
    assert_eq!(kinds(&evidence), [Violation::Unaccounted, Violation::Silent, Violation::Unplanned]);
}
