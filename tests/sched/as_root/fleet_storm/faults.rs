//! The storm's course: starting the fleet, causing its faults, and letting it settle.

use std::process::Command;
use std::time::Duration;

use chrono::Utc;
use rustix::process::Signal;
use serde_json::Value;

use super::super::long_runs::{binary, keep_if_failing};
use super::network::{Network, Side};
use super::servers::{SERVERS, Servers};
use super::trace::{Start, Trace, uptime};
use super::verdict::{Evidence, Excuses};
use super::workload::Workload;
use crate::clock::with_clock;
use crate::fleet::Server;
use crate::upgrade::RELEASED;
use crate::world::{Ran, Running, World, eventually, rfc3339, within};

const HOSTS: [&str; 4] = ["a", "b", "c", "d"];
const LABELLED: [&str; 2] = ["b", "c"];
const LEASE: u64 = 6;

/// The seconds before an outage in which a slot may still be waiting for a takeover, and those after it in which
/// hosts find their way back.
const AROUND_OUTAGE: i64 = 8;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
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

pub const FAULTS: [Fault; 9] = [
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
pub enum LastHost {
    Usual,
    Released,
    /// It uses another database, so its claims and locks bind nobody else.
    Apart,
}

pub struct Storm<'a> {
    pub world: &'a World,
    network: &'a Network,
    hosts: [Option<Running>; HOSTS.len()],
    servers: Servers<'a>,
    last_host: LastHost,
    workload: Workload,
    backfills: Vec<Running>,
    pub trace: Trace,
    random: fastrand::Rng,
    pub faults: usize,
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
    /// `sched` on this host.
    fn command(&self, host: usize, arguments: &[&str]) -> Command {
        let (name, kind) =
            (HOSTS[host], if host + 1 == HOSTS.len() { self.last_host } else { LastHost::Usual });
        let binary = if kind == LastHost::Released { RELEASED.clone() } else { binary() };
        let mut command = self.network.members[SERVERS + host].program(self.world, &binary);
        command.args(arguments).args(["--state-dir", &format!("state-{name}")]).env("HOST", name);
        if kind == LastHost::Apart {
            command.env("SCHED_REDIS_URL", Servers::url() + "/1");
        }
        with_clock(&mut command, &self.world.path(&format!("{name}.clock")));
        command
    }

    fn start_host(&mut self, host: usize) {
        let name = HOSTS[host];
        let mut work = self.command(host, &["work", "--executor", "--node", name, "--grace", "20s"]);
        work.args(LABELLED.contains(&name).then_some("--label=gpu"));
        self.hosts[host] = Some(self.world.start_as(name, &mut work));
    }

    /// They go on through the next fault, which may hit their hosts. Some come in pairs, and some are killed.
    fn start_backfills(&mut self) {
        self.backfills.retain_mut(|backfill| backfill.0.try_wait().unwrap().is_none());
        if !self.backfills.is_empty() {
            drop(self.backfills.remove(0));
            self.faults += 1;
        }
        while self.backfills.len() < 4 {
            let (event, since) = (self.workload.any_to_backfill(&mut self.random), rfc3339(now() - 120));
            for _ in 0..self.random.usize(1..=2) {
                let host = self.random.usize(..HOSTS.len());
                let mut backfill =
                    self.command(host, &["backfill", event, "--since", &since, "--keep-going"]);
                let name = format!("backfills/{}-{}", self.faults, self.backfills.len());
                self.backfills.push(self.world.start_as(&name, backfill.arg("--param=by=backfill")));
            }
        }
    }

    fn edit_generator(&mut self) {
        match self.random.u8(..3) {
            0 => self.workload.break_generator(self.world, &mut self.random),
            choice => self.workload.write_generator(self.world, choice == 1),
        }
        self.faults += 1;
    }

    fn set_clock(&self, host: usize, seconds: i64) {
        self.world.write(&format!("{}.clock", HOSTS[host]), format!("{seconds:+}"));
    }

    fn sched(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.network.switch.program(self.world, &binary()).args(arguments))
    }

    /// A slot without a claim counts as missed only after a minute.
    fn sched_later(&self, arguments: &[&str]) -> Ran {
        self.world.write("later.clock", "+120");
        let mut command = self.network.switch.program(self.world, &binary());
        Ran::of(with_clock(&mut command, &self.world.path("later.clock")).args(arguments))
    }

    /// Until every host has joined, and has then run a job.
    fn await_calm(&mut self) {
        let (world, since) = (self.world, uptime());
        let have_all_run = || {
            self.trace.read_on(world);
            let has_run = |host: &&str| {
                self.trace.starts_since(since).any(|start| start.run.host == *host && !start.is_backfill)
            };
            HOSTS.iter().all(has_run)
        };
        let logs = || HOSTS.map(|host| world.read(&format!("{host}.err"))).concat();
        within(Duration::from_secs(90), have_all_run, logs);
    }

    /// One that has a long locked job, where there is one, since a fault then has most to break.
    fn busy_host(&mut self) -> usize {
        let is_busy = |start: &&Start| start.event.starts_with("long") && start.ended_at.is_none();
        let busy =
            self.random.choice(Vec::from_iter(self.trace.starts_since(uptime() - 9.0).filter(is_busy)));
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

    pub fn apply(&mut self, fault: Fault) {
        let (world, network, began) = (self.world, self.network, now());
        let host = if matches!(fault, KillPlanner) { self.planner() } else { self.busy_host() };
        let member = SERVERS + host;
        if self.last_host == LastHost::Usual {
            self.edit_generator();
            self.start_backfills();
        }
        self.faults += 1;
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
    fn settle(&mut self, first: i64) -> Evidence {
        self.workload.write_generator(self.world, true);
        // Hosts that stand by may claim a slot a few seconds late.
        let last = now();
        self.backfills.iter().for_each(|backfill| backfill.signal(Signal::TERM));
        last_for(5);
        self.sched(&["pause"]).ok();
        self.backfills.iter_mut().for_each(|backfill| _ = backfill.code());
        let outboxes = || self.world.shell("find state-* -path '*/outbox/*'").out;
        let is_open = |run: &Value| run["finished_at"].is_null();
        let history = || self.sched(&["history", "--json", "--limit", "10000000"]).json::<Vec<Value>>();
        let is_idle = || self.sched(&["ps", "--json"]).out.trim() == "[]" && outboxes().is_empty();
        within(
            Duration::from_secs(90),
            || is_idle() && !history().iter().any(is_open),
            || self.sched(&["ps"]).out + &outboxes(),
        );
        let history = history();
        self.trace.read_on(self.world);
        Evidence {
            events: self.workload.events(),
            slots: first..=last,
            trace: std::mem::take(&mut self.trace),
            history,
            audits: self.audit(first, last),
            labelled_hosts: LABELLED.map(String::from).into(),
            excuses: std::mem::take(&mut self.excuses),
        }
    }

    pub fn backfill(&self, evidence: &Evidence) {
        let (first, last) = (*evidence.slots.start(), *evidence.slots.end());
        let (since, until) = (rfc3339(first), rfc3339(last));
        self.sched_later(&["backfill", "plain", "--since", &since, "--until", &until, "--yes"]).ok();
        let audit = self.audit(first, last).into_iter().find(|audit| audit["event"] == "plain");
        assert_eq!(audit.unwrap()["gaps"], Value::Array(Vec::new()));
    }
}

impl Drop for Storm<'_> {
    fn drop(&mut self) {
        keep_if_failing(self.world);
    }
}

/// `rage` causes the faults, and `judge` then gets the evidence.
pub fn run_storm(
    seed: u64,
    last_host: LastHost,
    workload: Workload,
    rage: impl FnOnce(&mut Storm),
    judge: impl FnOnce(&Storm, Evidence),
) {
    let world =
        World::empty().set("SCHED_REDIS_URL", &Servers::url()).set("SCHED_REDIS_LEASE", &format!("{LEASE}s"));
    workload.write_schedule(&world);
    std::fs::create_dir(world.path("backfills")).unwrap();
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
        workload,
        backfills: Vec::new(),
        trace: Trace::default(),
        random: fastrand::Rng::with_seed(seed),
        faults: 0,
        excuses: Excuses::default(),
    };
    for host in 0..HOSTS.len() {
        storm.set_clock(host, 0);
        storm.start_host(host);
    }
    storm.await_calm();
    let first = now() + 1;
    eventually(|| now() > first, String::new);
    rage(&mut storm);
    let evidence = storm.settle(first);
    judge(&storm, evidence);
}
