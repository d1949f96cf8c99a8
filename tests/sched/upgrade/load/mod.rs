//! An upgrade and a rollback while jobs run. Each host has one path to its binary, which is replaced as a package does it.

mod verdict;
mod workload;

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use chrono::{DateTime, SecondsFormat, Utc};
use rustix::process::Signal;
use serde_json::Value;

use super::RELEASED;
use crate::fleet::Redis;
use crate::servers::HttpServer;
use crate::world::{Ran, Running, SCHED, World, eventually, minute, unix_seconds};
use verdict::{Evidence, Switch};
use workload::{Attempt, TASKS, mark, read_trace};

#[test]
#[ignore = "needs git"]
fn under_cron() {
    let mut site = Site::start(World::empty(), Caller::Cron, &["a"]);
    [Version::Build, Version::Release, Version::Build].into_iter().for_each(|to| site.switch(0, to));
    site.judge();
}

#[test]
#[ignore = "needs git"]
fn under_work() {
    let mut site = Site::start(World::empty(), Caller::Work, &["a"]);
    [Version::Build, Version::Release, Version::Build].into_iter().for_each(|to| site.switch(0, to));
    site.judge();
}

#[test]
#[ignore = "needs redis-server and git"]
fn host_by_host_in_a_fleet() {
    let redis = Redis::start("");
    // So that a busy machine loses no lease.
    let world = World::empty().set("SCHED_REDIS_URL", &redis.url()).set("SCHED_REDIS_LEASE", "90s");
    let mut site = Site::start(world, Caller::Executor, &["a", "b", "c"]);
    for to in [Version::Build, Version::Release] {
        (0..3).for_each(|host| site.switch(host, to));
    }
    site.judge();
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Version {
    Release,
    Build,
}

impl Version {
    /// The copy of its binary in the test's folder.
    fn file(self) -> &'static str {
        match self {
            Self::Release => "release",
            Self::Build => "build",
        }
    }
}

/// What calls `sched` on each host.
#[derive(Clone, Copy, PartialEq)]
enum Caller {
    /// Several ticks for each minute, and a new minute as soon as the last has begun.
    Cron,
    /// On the real clock, with a slot each second.
    Work,
    Executor,
}

struct Host {
    name: &'static str,
    /// Its daemon, or the ticks that have not ended.
    processes: Vec<Running>,
}

struct Site {
    caller: Caller,
    hosts: Vec<Host>,
    /// The latest that cron has called for.
    minute: i64,
    switches: Vec<Switch>,
    server: HttpServer,
    world: World,
}

impl Site {
    fn start(world: World, caller: Caller, names: &[&'static str]) -> Self {
        let server = HttpServer::start();
        let world = world.set("HOOK", &server.url).set("RELEASED", &RELEASED).set("BUILD", SCHED);
        world.shell("cp \"$RELEASED\" release && cp \"$BUILD\" build && mkdir hold && touch trace").ok();
        workload::write_schedule(&world, caller);
        let hosts = names.iter().map(|name| Host { name, processes: Vec::new() }).collect();
        let minute = unix_seconds(&minute(0));
        let mut site = Self { caller, hosts, minute, switches: Vec::new(), server, world };
        (0..names.len()).for_each(|host| site.install(host, Version::Release));
        site.sched(0, &["pause", "paused-throughout"]).ok();
        for (host, name) in names.iter().enumerate() {
            site.call(host);
            site.await_trace("a first run", |run| run.event == "first" && run.host == *name);
        }
        site
    }

    fn install(&self, host: usize, version: Version) {
        let folder = self.world.path(self.hosts[host].name);
        fs::create_dir_all(&folder).unwrap();
        fs::hard_link(self.world.path(version.file()), folder.join("sched.new")).unwrap();
        fs::rename(folder.join("sched.new"), folder.join("sched")).unwrap();
    }

    fn command(&self, host: usize, binary: &str) -> Command {
        let name = self.hosts[host].name;
        let mut command = self.world.program(self.world.path(binary).to_str().unwrap());
        command.env("HOST", name).env("SCHED_STATE_DIR", self.world.path(name).join("state"));
        command
    }

    fn installed(&self, host: usize) -> Command {
        self.command(host, &format!("{}/sched", self.hosts[host].name))
    }

    fn sched(&self, host: usize, arguments: &[&str]) -> Ran {
        Ran::of(self.installed(host).args(arguments))
    }

    /// Starts a tick or the daemon. What they print on stderr is what cron would mail.
    fn call(&mut self, host: usize) {
        let (mut command, name) = (self.installed(host), self.hosts[host].name);
        match self.caller {
            Caller::Cron => command.args(["run", "--at", &rfc3339(self.minute)]),
            Caller::Work => command.args(["work", "--grace", "500ms"]),
            Caller::Executor => command.args(["work", "--grace", "500ms", "--executor", "--node", name]),
        };
        let file = |name| fs::File::options().append(true).create(true).open(self.world.path(name)).unwrap();

        let child = command.process_group(0).stdout(file("log")).stderr(file("errors")).spawn().unwrap();
        self.hosts[host].processes.push(Running(child));
    }

    /// As systemd does with `KillMode=mixed`. Ticks are left to end.
    fn signal_stop(&self, host: usize) {
        if self.caller != Caller::Cron {
            self.hosts[host].processes.iter().for_each(|daemon| daemon.signal(Signal::TERM));
        }
    }

    fn await_exits(&mut self, host: usize) {
        for mut process in std::mem::take(&mut self.hosts[host].processes) {
            assert_eq!(process.code(), 0, "{}", self.world.read("errors"));
        }
    }

    /// No later slot can have been claimed yet.
    fn now(&self) -> i64 {
        if self.caller == Caller::Cron { self.minute } else { Utc::now().timestamp() }
    }

    /// Cron goes on meanwhile.
    #[track_caller]
    fn await_that(&mut self, what: &str, condition: impl Fn(&Self, &[Attempt]) -> bool) {
        let root = self.world.root().to_owned();
        let is_met = || {
            let trace = read_trace(&self.world);
            let has_begun = trace.iter().any(|run| run.event == "first" && run.slot == self.minute);
            if self.caller == Caller::Cron && has_begun {
                self.hosts[0]
                    .processes
                    .retain_mut(|tick| !tick.0.try_wait().unwrap().is_some_and(|end| end.success()));
                // One that is late, and two that race.
                self.call(0);
                self.minute += 60;
                (0..2).for_each(|_| self.call(0));
            }
            condition(self, &trace)
        };
        eventually(is_met, || {
            let read = |name| fs::read_to_string(root.join(name)).unwrap();
            format!("waited for {what}\n{}\n{}", read("trace"), read("errors"))
        });
    }

    #[track_caller]
    fn await_trace(&mut self, what: &str, is_wanted: impl Fn(&Attempt) -> bool) {
        self.await_that(what, |_, trace| trace.iter().any(&is_wanted));
    }

    #[track_caller]
    fn await_skip(&mut self, host: usize, event: &str, after: i64, reason: &str) {
        let is_wanted = |run: &Value| {
            run["slot"].as_str().map(unix_seconds) > Some(after)
                && run["reason"].as_str().is_some_and(|own| own.contains(reason))
        };
        self.await_that(&format!("a skip of {event}"), |site, _| {
            site.sched(host, &["history", event, "--json", "--limit", "5"])
                .json::<Vec<_>>()
                .iter()
                .any(is_wanted)
        });
    }

    fn release_holds(&self, is_wanted: impl Fn(&str) -> bool) {
        for task in TASKS.iter().filter(|task| is_wanted(task.name)) {
            // In one step, since a job may be making its folder in there.
            let aside = self.world.path(&format!("hold/{}.{}", task.name, self.switches.len()));
            let _ = fs::rename(self.world.path("hold").join(task.name), aside);
        }
    }

    /// Brings runs of every kind under way, replaces the binary, and lets them end once the other version is at work.
    fn switch(&mut self, host: usize, to: Version) {
        let (name, start) = (self.hosts[host].name, mark(&self.world));
        println!("{name} to {to:?}, from line {start}");
        self.sched(host, &["pause", "paused"]).ok();
        self.sched(host, &["pause"]).ok();
        let paused_after = self.now();
        TASKS.iter().for_each(|task| fs::create_dir(self.world.path("hold").join(task.name)).unwrap());
        self.await_trace("the lock", |run| run.event == "locked" && run.is_holding());
        self.sched(host, &["trigger", "triggered"]).ok();
        for event in ["foreground", "background", "shards"] {
            self.await_trace(event, |run| run.event == event && run.host == name && run.is_holding());
        }
        let has_failed = |run: &Attempt| run.began > start && run.ended_as("failed");
        self.await_trace("a retry", |run| run.event == "retried" && run.host == name && has_failed(run));
        self.await_trace("a routed retry", |run| run.event == "routed" && has_failed(run));

        self.install(host, to);
        let replaced = mark(&self.world);
        if self.caller != Caller::Cron {
            self.signal_stop(host);
            // This one can end within the grace.
            self.release_holds(|event| event == "background");
            self.await_exits(host);
        }
        let stopped_until = self.now();
        self.call(host);
        self.await_trace("the other version", |run| {
            run.began > replaced && run.host == name && run.version == to
        });
        self.release_holds(|event| ["retried", "routed"].contains(&event));
        self.await_skip(host, "paused", stopped_until, "the event is paused");
        self.await_skip(host, "paused-with-app", stopped_until, "the app is paused");
        self.await_skip(host, "locked", stopped_until, "the lock shop/pair is held");

        self.release_holds(|_| true);
        let resumed = mark(&self.world);
        self.sched(host, &["resume", "paused"]).ok().says("Resumed");
        self.sched(host, &["resume"]).ok().says("Resumed");
        for event in ["triggered", "paused", "paused-with-app", "routed"] {
            self.await_trace(event, |run| {
                run.event == event && run.outlasts(replaced) && run.ended_as("succeeded")
            });
        }
        let names: Vec<_> = self.hosts.iter().map(|host| host.name).collect();
        for name in names {
            self.await_trace("a retry's success", |run| {
                run.event == "retried"
                    && run.host == name
                    && run.outlasts(replaced)
                    && run.ended_as("succeeded")
            });
        }
        self.await_that("the held runs", |_, trace| !trace.iter().any(Attempt::is_holding));
        self.switches.push(Switch { host: name, to, start, replaced, paused_after, resumed });
    }

    fn ask(&self, host: usize, version: Version, arguments: &[&str]) -> Value {
        Ran::of(self.command(host, version.file()).args(arguments).arg("--json")).json()
    }

    fn judge(mut self) {
        let (hosts, both) = (0..self.hosts.len(), [Version::Release, Version::Build]);
        for (host, version) in hosts.clone().flat_map(|host| both.map(|version| (host, version))) {
            self.await_that(&format!("the health of host {host} by {version:?}"), |site, _| {
                site.ask(host, version, &["status", "--at", &rfc3339(site.now())])["healthy"] == true
            });
        }
        // A routed run fails once the last executor has left.
        let (alerts, errors) = (self.server.bodies(), self.world.lines("errors"));
        hosts.clone().for_each(|host| self.signal_stop(host));
        hosts.clone().for_each(|host| self.await_exits(host));
        let open = |host| self.ask(host, Version::Build, &["ps"]);
        for host in hosts.clone() {
            eventually(|| open(host) == serde_json::json!([]), || open(host).to_string());
        }

        let trace = read_trace(&self.world);
        let span = [trace[0].slot, self.now()].map(rfc3339);
        let of_host = |host: usize| verdict::Answers {
            host: self.hosts[host].name,
            histories: both.map(|version| self.ask(host, version, &["history", "--limit", "100000"])),
            audits: self.ask(host, Version::Build, &["audit", "--since", &span[0], "--until", &span[1]]),
        };
        let answers = hosts.map(of_host).collect();
        Evidence { caller: self.caller, trace, switches: self.switches, answers, alerts, errors }.judge();
    }
}

fn rfc3339(slot: i64) -> String {
    DateTime::from_timestamp_secs(slot).unwrap().to_rfc3339_opts(SecondsFormat::Secs, true)
}
