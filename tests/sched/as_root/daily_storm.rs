//! The fault storm for daily jobs. Day after day, things break around their slots, and each evening the jobs'
//! own trace is held against `status` and the alerts.
//!
//! `STORM_DAYS` and `STORM_SEED` make it longer or different. Most faults are over long before the evening,
//! so the work that they cost is all that is left to notice.

use std::collections::HashSet;
use std::fs;
use std::process::Command;

use chrono::{DateTime, TimeDelta, Utc};
use rustix::process::{Signal, kill_process, kill_process_group};
use serde_json::Value;

use super::long_runs::number_from_env;
use super::namespaces::{isolated, processes};
use crate::clock::with_clock;
use crate::servers::HttpServer;
use crate::upgrade::RELEASED;
use crate::world::{Ran, Running, SCHED, World, await_death, event, eventually, pid_of};

const JOB: &str = "echo begin $SCHED_EVENT $PPID $$ >> trace
    while [ -e hold-$SCHED_EVENT ]; do sleep 0.02; done
    [ ! -e fail-$SCHED_EVENT ] && [ $SCHED_EVENT$SCHED_ATTEMPT != retried1 ] && echo done $SCHED_EVENT $SCHED_SLOT >> trace";
const DETACHED: &str = "run_in_background: true";

/// The first is due at 03:00, and each further one a minute later.
const DAILY: [(&str, &[&str]); 6] = [
    ("plain", &[]),
    ("locked", &["mutex: db"]),
    ("detached", &[DETACHED]),
    ("detached-locked", &[DETACHED, "without_overlapping: true"]),
    ("detached-sharing", &[DETACHED, "mutex: db"]),
    ("retried", &["retries: 1", "retry_delay: 1ms"]),
];

/// What befalls one slot.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Fails,
    Hangs,
    TickIsStopped,
    WorkIsRestarted,
    SupervisorCrashes,
    NoTick,
    MutexIsTaken,
    Typo,
    BrokenYaml,
    BlankFile,
    FullDisk,
    ReadOnlyDisk,
    /// No fault, although the work is not done.
    Paused,
}
use Fault::*;

const FAULTS: [Fault; 13] = [
    Fails,
    Hangs,
    TickIsStopped,
    WorkIsRestarted,
    SupervisorCrashes,
    NoTick,
    MutexIsTaken,
    Typo,
    BrokenYaml,
    BlankFile,
    FullDisk,
    ReadOnlyDisk,
    Paused,
];

#[derive(Debug)]
#[expect(dead_code, reason = "they are read by whoever sees the test fail")]
enum Violation {
    /// The work was not done, and `status` was green or no alert stood.
    Silence(String),
    /// No fault touched it, and yet it alerted or was red.
    FalseAlarm(String),
}

struct DailyStorm {
    world: World,
    server: HttpServer,
    random: fastrand::Rng,
    binary: &'static str,
    defaults: &'static str,
    /// 03:00 of the present day.
    day: DateTime<Utc>,
    /// The supervisors of the jobs that are meant to go on.
    lasting: HashSet<String>,
    /// The event that began to hang yesterday, and goes on today.
    hanging: Option<&'static str>,
}

impl DailyStorm {
    fn new(seed: u64, binary: &'static str, defaults: &'static str) -> Self {
        let (world, random) = (World::empty(), fastrand::Rng::with_seed(seed));
        world.shell("mkdir state; mount -t tmpfs -o size=64m none state; touch hold-server").ok();
        let (day, server) = ("2026-01-05T03:00:00Z".parse().unwrap(), HttpServer::start());
        let mut storm =
            Self { world, server, random, binary, defaults, day, lasting: HashSet::new(), hanging: None };
        storm.write_schedule("");
        storm.set_webhook("hook");
        storm.set_clock(-1);
        Ran::of(&mut storm.sched(&["run"])).ok();
        storm.lasting.insert(storm.await_begin("server", 0).0);
        storm
    }

    /// The event named `mistyped` gets an unknown key.
    fn write_schedule(&self, mistyped: &str) {
        let daily = DAILY.iter().zip(0..).map(|((name, keys), minute)| {
            let (timing, typo) =
                (format!("cron: {minute} 3 * * *"), (*name == mistyped).then_some("timout: 1h"));
            event(name, JOB, &[keys, &[&*timing][..], typo.as_slice()].concat())
        });
        let others = [
            event("poll", JOB, &[DETACHED]),
            event("server", JOB, &["cron: '@reboot'", DETACHED]),
            event("rival", JOB, &["frequency: never", "mutex: db"]),
        ];
        let defaults =
            format!("env: {{LD_PRELOAD: ''}}, env_file: .env, alert_webhook: '${{HOOK}}', {}", self.defaults);
        let events: String = daily.chain(others).collect();
        self.world.schedule(&format!("app: storm\ndefaults: {{{defaults}}}\nevents:\n{events}"));
    }

    fn set_webhook(&self, path: &str) {
        self.world.write(".env", format!("HOOK={}/{path}", self.server.url));
    }

    fn set_clock(&self, minute: i64) {
        self.world.set_clock(&(self.day + TimeDelta::seconds(minute * 60 + 2)).to_rfc3339());
    }

    fn sched(&self, arguments: &[&str]) -> Command {
        let mut command = self.world.program(self.binary);
        with_clock(&mut command, &self.world.path("clock")).args(arguments);
        command
    }

    fn begins(&self, name: &str) -> Vec<String> {
        let prefix = format!("begin {name} ");
        self.world
            .lines("trace")
            .iter()
            .filter_map(|line| Some(line.strip_prefix(&prefix)?.to_owned()))
            .collect()
    }

    /// The pids of the supervisor and the job of the run after this many.
    fn await_begin(&self, name: &str, earlier: usize) -> (String, String) {
        eventually(|| self.begins(name).len() > earlier, || format!("{name} did not begin"));
        self.begins(name)[earlier].split_once(' ').map(|(own, job)| (own.to_owned(), job.to_owned())).unwrap()
    }

    fn settle(&self) {
        let is_quiet = || processes("__supervise").iter().all(|pid| self.lasting.contains(pid));
        eventually(is_quiet, || format!("a run is stuck: {}", self.world.sched(&["list"]).out));
    }

    fn tick(&self) {
        let ran = Ran::of(&mut self.sched(&["run"]));
        assert!(!ran.err.contains("panicked"), "{}", ran.err);
        self.settle();
    }

    fn with_file(&self, name: &str, work: impl FnOnce()) {
        self.world.write(name, "");
        work();
        fs::remove_file(self.world.path(name)).unwrap();
    }

    /// Starts the event's run beside one of `poll`, and ends both in this way.
    fn stop_during_run(&self, name: &str, minute: i64, fault: Fault) {
        let (earlier, polls) = (self.begins(name).len(), self.begins("poll").len());
        let stop = || {
            let mut parent = match fault {
                WorkIsRestarted => self.start_work(minute),
                _ => self.world.start_as("tick", &mut self.sched(&["run", "--wait"])),
            };
            let (supervisor, job) = self.await_begin(name, earlier);
            let poll = self.await_begin("poll", polls).1;
            kill_process(
                pid_of(&supervisor),
                if fault == SupervisorCrashes { Signal::KILL } else { Signal::TERM },
            )
            .unwrap();
            parent.code();
            for job in [job, poll].map(|pid| pid_of(&pid)) {
                // Only a crash leaves it alive.
                let _ = kill_process_group(job, Signal::KILL);
                await_death(job);
            }
        };
        self.with_file("hold-poll", || self.with_file(&format!("hold-{name}"), stop));
    }

    fn start_work(&self, minute: i64) -> Running {
        self.set_clock(minute - 1);
        let servers = self.begins("server").len();
        let work = self.world.start_as("work", &mut self.sched(&["work", "--grace", "0s"]));
        self.await_begin("server", servers);
        self.set_clock(minute);
        work
    }

    fn serve_slot(&mut self, name: &'static str, minute: i64, fault: Option<Fault>) {
        self.set_clock(minute);
        let tick_between = |before: &str, after: &str| {
            self.world.shell(before).ok();
            self.tick();
            self.world.shell(after).ok();
            self.write_schedule("");
        };
        match fault {
            None => self.tick(),
            Some(NoTick) => {}
            Some(Fails) => self.with_file(&format!("fail-{name}"), || self.tick()),
            Some(Hangs) => {
                let earlier = self.begins(name).len();
                self.world.write(&format!("hold-{name}"), "");
                Ran::of(&mut self.sched(&["run"]));
                // On its second day, an event with a lock does not start.
                if self.hanging.is_none() || name == "detached" {
                    self.lasting.insert(self.await_begin(name, earlier).0);
                }
            }
            Some(fault @ (TickIsStopped | WorkIsRestarted | SupervisorCrashes)) => {
                self.stop_during_run(name, minute, fault)
            }
            Some(MutexIsTaken) => {
                let earlier = self.begins("rival").len();
                self.world.write("hold-rival", "");
                Ran::of(&mut self.sched(&["trigger", "rival"])).ok();
                let (supervisor, _) = self.await_begin("rival", earlier);
                self.lasting.insert(supervisor.clone());
                self.tick();
                fs::remove_file(self.world.path("hold-rival")).unwrap();
                await_death(pid_of(&supervisor));
            }
            Some(Typo) => {
                self.write_schedule(name);
                tick_between("true", "true");
            }
            Some(BrokenYaml) => tick_between("echo '  - [' >> schedules/main.yaml", "true"),
            Some(BlankFile) => tick_between(": > schedules/main.yaml", "true"),
            Some(FullDisk) => {
                tick_between("rm -f state/logs/*; ! cat /dev/zero > state/filler", "rm state/filler")
            }
            Some(ReadOnlyDisk) => tick_between("mount --bind -o ro state state", "umount state"),
            Some(Paused) => tick_between(
                &format!("{} pause {name}", self.binary),
                &format!("{} resume {name}", self.binary),
            ),
        }
    }

    fn choose_fault(&mut self, name: &str, keys: &[&str], has_hang: bool) -> Option<Fault> {
        let fault = FAULTS[self.random.usize(..FAULTS.len())];
        let is_possible = match fault {
            Hangs => keys.contains(&DETACHED) && !keys.contains(&"mutex: db") && !has_hang,
            MutexIsTaken => keys.contains(&"mutex: db"),
            _ => true,
        };
        if self.hanging == Some(name) {
            Some(Hangs)
        } else {
            (is_possible && self.random.bool()).then_some(fault)
        }
    }

    /// Gives the day's faults, and what was wrong in the evening.
    fn live_a_day(&mut self) -> (Vec<(&'static str, Fault)>, Vec<Violation>) {
        let (mut faults, earlier_requests) = (Vec::new(), self.server.requests().len());
        for ((name, keys), minute) in DAILY.into_iter().zip(0..) {
            let has_hang = self.hanging.is_some() || faults.iter().any(|(_, fault)| *fault == Hangs);
            let fault = self.choose_fault(name, keys, has_hang);
            let webhook = if self.random.u8(..4) == 0 { "broken" } else { "hook" };
            self.set_webhook(webhook);
            self.serve_slot(name, minute, fault);
            faults.extend(fault.map(|fault| (name, fault)));
        }
        self.set_webhook("hook");
        for minute in [10, 11] {
            self.set_clock(minute);
            self.tick();
        }
        let violations = self.judge(&faults, earlier_requests);
        let hangs = faults.iter().find(|(_, fault)| *fault == Hangs).map(|(name, _)| *name);
        if let Some(name) = self.hanging {
            fs::remove_file(self.world.path(&format!("hold-{name}"))).unwrap();
            self.begins(name)
                .iter()
                .for_each(|pids| _ = self.lasting.remove(pids.split(' ').next().unwrap()));
            self.settle();
        }
        (self.hanging, self.day) = (hangs.filter(|_| self.hanging.is_none()), self.day + TimeDelta::days(1));
        (faults, violations)
    }

    fn judge(&self, faults: &[(&str, Fault)], earlier_requests: usize) -> Vec<Violation> {
        let status: Value = Ran::of(&mut self.sched(&["status", "--json"])).json();
        let bodies = self.server.bodies().into_iter().zip(self.server.targets());
        let (all, mut violations): (Vec<_>, _) = (bodies.collect(), Vec::new());
        let events =
            status["events"].as_array().unwrap().iter().map(|event| (event["name"].as_str().unwrap(), event));
        for (name, shown) in events.chain([("", &Value::Null)]) {
            let is_touched = faults.iter().any(|(victim, fault)| match fault {
                Typo | BrokenYaml | BlankFile | FullDisk | ReadOnlyDisk if name.is_empty() => true,
                SupervisorCrashes if name == "poll" => true,
                _ => *victim == name && *fault != Paused,
            });
            let about = |what: &str| format!("{}, `{name}` {what}, after {faults:?}: {shown}", self.day);
            let is_alarm = |(body, _): &&(Value, String)| body["event"] == name && body["healthy"] == false;
            if let Some((alarm, _)) = all[earlier_requests..].iter().find(is_alarm).filter(|_| !is_touched) {
                violations.push(Violation::FalseAlarm(about(&format!("alerted {}", alarm["text"]))));
            }
            let Some(minute) = DAILY.iter().position(|(daily, _)| *daily == name) else { continue };
            let slot = (self.day + TimeDelta::minutes(minute as i64)).format("%FT%TZ");
            let is_done = self.world.read("trace").contains(&format!("done {name} {slot}"));
            // A run may last a day before anything is wrong.
            let is_excused = faults.contains(&(name, Paused))
                || (faults.contains(&(name, Hangs)) && self.hanging.is_none());
            let last = all.iter().rfind(|(body, target)| body["event"] == name && target == "POST /hook");
            let (is_red, is_alerted) =
                (shown["healthy"] == false, last.is_some_and(|(body, _)| body["healthy"] == false));
            if !(is_done || is_excused || is_red && is_alerted) {
                violations
                    .push(Violation::Silence(about(&format!("was not done, and alerted is {is_alerted}"))));
            } else if is_done && !is_touched && (is_red || is_alerted) {
                violations.push(Violation::FalseAlarm(about("was done")));
            }
        }
        violations
    }

    /// It stops at the first evening on which `is_enough` accepts a violation.
    fn run(mut self, days: u64, is_enough: fn(&Violation) -> bool) -> Vec<Violation> {
        let (mut faults, mut violations) = (Vec::new(), Vec::new());
        for _ in 0..days {
            if !violations.iter().any(is_enough) {
                let (of_day, found) = self.live_a_day();
                faults.extend(of_day.into_iter().map(|(_, fault)| fault));
                violations.extend(found);
            }
        }
        let counts =
            FAULTS.map(|kind| format!("{kind:?} {}", faults.iter().filter(|fault| **fault == kind).count()));
        println!("{} faults: {}; {} requests", faults.len(), counts.join(", "), self.server.requests().len());
        self.world.shell("rm hold-*").ok();
        self.lasting.clear();
        self.settle();
        self.world.shell("umount --lazy state").ok();
        violations
    }
}

#[test]
#[ignore = "needs root"]
fn no_undone_work_is_silent_and_no_alarm_is_false() {
    isolated(|| {
        let storm = DailyStorm::new(number_from_env("STORM_SEED", 1), SCHED, "");
        let violations = storm.run(number_from_env("STORM_DAYS", 25), |_| false);
        assert!(violations.is_empty(), "{violations:#?}");
    });
}

#[test]
#[ignore = "needs root"]
fn it_notices_the_silence_of_the_last_release() {
    isolated(|| {
        let is_silence = |violation: &Violation| matches!(violation, Violation::Silence(_));
        assert!(DailyStorm::new(1, &RELEASED, "").run(25, is_silence).iter().any(is_silence));
    });
}

#[test]
#[ignore = "needs root"]
fn it_notices_the_false_alarms_of_a_rule_that_is_too_strict() {
    isolated(|| {
        let is_false = |violation: &Violation| matches!(violation, Violation::FalseAlarm(_));
        assert!(
            DailyStorm::new(1, SCHED, "expect_success_within: 1h").run(25, is_false).iter().any(is_false)
        );
    });
}
