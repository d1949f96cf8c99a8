//! The last release and this build take turns on one state folder and one Redis, as they do during
//! an upgrade and a rollback. Whatever is stored gets a step here.

use std::collections::HashSet;
use std::fs;
use std::process::Command;

use serde_json::Value;

use super::RELEASED;
use crate::fleet::Fleet;
use crate::scenarios::{JOB, Kind};
use crate::servers::HttpServer;
use crate::world::{Ran, Running, SCHED, assert_includes, column, eventually, minute};

/// The keys of the event, and what is done with it.
type Step = (&'static [&'static str], fn(&mut Upgrade));

/// Each step gets a new folder and Redis, and runs with the release first and then with it second.
const STEPS: &[Step] = &[
    (&[], no_slot_runs_twice),
    (&["without_overlapping: true"], a_lock_holds_against_the_other_which_can_kill_its_run),
    (&["on_overlap: replace"], a_run_is_replaced_by_the_other),
    (&["without_overlapping: true"], a_lost_run_is_closed_by_the_other),
    (&[], a_pause_holds_for_the_other),
    (&[], a_pause_with_an_end_holds_for_both_until_this_build_sees_it_end),
    (&["retries: 1", "retry_delay: 1ms"], the_audit_stays_true_and_a_backfill_closes_the_gaps_of_both),
    (&["retries: 1", "retry_delay: 1ms", "alert_webhook: ${HOOK}"], an_alert_is_not_repeated_by_the_other),
    (
        &["catch_up: 1h", "cron: '0 */10 * 5 jan ? 2026'", "days: [mon]", "between: ['09:00', '12:00']"],
        a_missed_slot_is_caught_up_by_the_other,
    ),
];

fn take_turns(kind: Kind) {
    for (keys, step) in STEPS {
        for (first, second) in [(RELEASED.as_str(), SCHED), (SCHED, RELEASED.as_str())] {
            println!("{keys:?}, with {first} first");
            let server = HttpServer::start();
            let keys = [keys, &["after: echo $SCHED_OUTCOME | tee -a hooks"][..]].concat();
            let fleet = Fleet::new(&[kind.event("job", &format!("echo output; {JOB}"), &keys)]);
            let fleet = fleet.with_short_lease();
            let mut upgrade = Upgrade { kind, first, second, executors: Vec::new(), fleet, server };
            step(&mut upgrade);
            upgrade.each_reads_what_the_other_wrote();
        }
    }
}

#[test]
#[ignore = "needs redis-server and git"]
fn the_release_and_this_build_take_turns_on_a_local_event() {
    take_turns(Kind::Local);
}

#[test]
#[ignore = "needs redis-server and git"]
fn the_release_and_this_build_take_turns_on_an_on_one_server_event() {
    take_turns(Kind::OneServer);
}

#[test]
#[ignore = "needs redis-server and git"]
fn the_release_and_this_build_take_turns_on_a_routed_event() {
    take_turns(Kind::Routed);
}

fn no_slot_runs_twice(upgrade: &mut Upgrade) {
    let (first, second) = upgrade.start();
    for number in 0..10 {
        let ticks = [first, second].map(|binary| upgrade.start_tick(binary, number));
        assert_eq!(ticks.map(|mut tick| tick.code()), [0, 0]);
        upgrade.tick(second, number + 10);
        upgrade.tick(first, number + 10);
    }
    upgrade.fleet.await_outcomes(&["succeeded"; 20]);
    let slots = upgrade.fleet.lines("ran");
    assert_eq!((slots.len(), slots.iter().collect::<HashSet<_>>().len()), (20, 20));
}

fn a_lock_holds_against_the_other_which_can_kill_its_run(upgrade: &mut Upgrade) {
    let (first, second) = upgrade.start();
    upgrade.start_held_run(first);
    upgrade.tick(second, 1);
    upgrade.fleet.await_outcomes(&["running", "skipped"]);
    upgrade.sched(second, &["list"]).ok().says("lock shop/job is held by");
    upgrade.sched(second, &["kill", "job"]).ok();
    upgrade.fleet.await_outcomes(&["interrupted", "skipped"]);
    assert_eq!(upgrade.fleet.lines("ran"), [minute(0)]);
}

fn a_run_is_replaced_by_the_other(upgrade: &mut Upgrade) {
    let (first, second) = upgrade.start();
    upgrade.start_held_run(first);
    upgrade.tick(second, 1);
    upgrade.fleet.await_outcomes(&["interrupted", "running"]);
    fs::remove_file(upgrade.fleet.path("hold")).unwrap();
    upgrade.fleet.await_outcomes(&["interrupted", "succeeded"]);
}

fn a_lost_run_is_closed_by_the_other(upgrade: &mut Upgrade) {
    let (first, second) = upgrade.start();
    upgrade.start_held_run(first);
    let fleet = &upgrade.fleet;
    fleet.crash_first_run();
    fleet.await_outcomes(&["lost"]);
    eventually(|| !fleet.is_locked(), || "the lock is held".to_owned());
    upgrade.tick(second, 0);
    upgrade.tick(first, 0);
    fleet.await_lines("hooks", 1);
    assert_eq!(fleet.lines("hooks"), ["lost"]);
}

fn a_pause_holds_for_the_other(upgrade: &mut Upgrade) {
    let (first, second) = upgrade.start();
    for (number, subject) in [&["job"][..], &[]].into_iter().enumerate() {
        upgrade.sched(first, &[&["pause"], subject].concat()).ok();
        upgrade.tick(second, number as u32);
        upgrade.sched(second, &[&["resume"], subject].concat()).ok().says("Resumed");
    }
    upgrade.tick(first, 2);
    upgrade.fleet.await_outcomes(&["skipped", "skipped", "succeeded"]);
    assert_eq!(column(&upgrade.fleet.history(), "reason")[..2], ["the event is paused", "the app is paused"]);
}

fn a_pause_with_an_end_holds_for_both_until_this_build_sees_it_end(upgrade: &mut Upgrade) {
    let (first, second) = upgrade.start();
    upgrade.sched(SCHED, &["pause", "job", "--for", "1h", "--reason", "upgrade"]).ok();
    upgrade.tick(first, 0);
    upgrade.fleet.await_outcomes(&["skipped"]);
    upgrade.sched(SCHED, &["pause", "job", "--for", "1s"]).ok();
    eventually(|| upgrade.fleet.json(&["list"])[0]["paused"] == false, || "it is still paused".to_owned());
    upgrade.tick(second, 1);
    upgrade.fleet.await_outcomes(&["skipped", "succeeded"]);
}

fn an_alert_is_not_repeated_by_the_other(upgrade: &mut Upgrade) {
    let (first, second) = upgrade.start();
    upgrade.fleet.write("fail", "");
    upgrade.tick(first, 0);
    upgrade.server.await_requests(1);
    upgrade.tick(second, 1);
    upgrade.fleet.await_lines("hooks", 2);
    fs::remove_file(upgrade.fleet.path("fail")).unwrap();
    upgrade.tick(second, 2);
    upgrade.server.await_requests(2);
    assert_eq!(upgrade.server.alerts(), ["unhealthy", "healthy"]);
    assert_eq!(column(&upgrade.fleet.history(), "attempt"), ["1", "2", "1", "2", "1"]);
}

fn a_missed_slot_is_caught_up_by_the_other(upgrade: &mut Upgrade) {
    // Before any executor, whose real clock would register the event later than these slots.
    upgrade.tick(upgrade.first, 1);
    let (first, second) = upgrade.start();
    upgrade.tick(second, 15);
    upgrade.tick(first, 16);
    upgrade.fleet.await_outcomes(&["succeeded"]);
    assert_eq!(upgrade.fleet.lines("ran"), [minute(10)]);
}

fn the_audit_stays_true_and_a_backfill_closes_the_gaps_of_both(upgrade: &mut Upgrade) {
    upgrade.sched(upgrade.first, &["run", "--at", "2026-01-04T23:59Z"]).ok();
    let (first, second) = upgrade.start();
    let (fleet, mut runs) = (&upgrade.fleet, 0);
    for (number, file, attempts) in [(0, "fail-once", 2), (3, "fail", 2), (6, "other", 1)] {
        for (binary, number) in [(first, number), (second, number + 1)] {
            fleet.write(file, "");
            upgrade.tick(binary, number);
            runs += attempts;
            fleet.await_ends(runs);
        }
        fleet.shell("rm -f fail").ok();
    }
    let expected =
        ["succeeded", "succeeded", "missed", "failed", "failed", "missed", "succeeded", "succeeded"];
    assert_eq!(fleet.results(0..8), expected);
    upgrade
        .sched(SCHED, &["backfill", "job", "--since", &minute(0), "--until", &minute(7)])
        .ok()
        .says("4 served");
    upgrade.tick(&RELEASED, 2);
    assert_eq!(fleet.results(0..8), ["succeeded"; 8]);
    assert_eq!(fleet.lines("ran")[runs..], [2, 3, 4, 5].map(minute));
}

struct Upgrade {
    kind: Kind,
    first: &'static str,
    second: &'static str,
    executors: Vec<Running>,
    fleet: Fleet,
    server: HttpServer,
}

impl Upgrade {
    fn command(&self, binary: &str, arguments: &[&str]) -> Command {
        let mut command = self.fleet.program(binary);
        command.env("HOOK", &self.server.url).args(arguments);
        command
    }

    fn sched(&self, binary: &str, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(binary, arguments))
    }

    fn tick(&self, binary: &str, number: u32) {
        self.sched(binary, &["run", "--at", &minute(number)]).ok();
    }

    fn start_tick(&self, binary: &str, number: u32) -> Running {
        self.fleet.start_as("tick", &mut self.command(binary, &["run", "--at", &minute(number)]))
    }

    /// Gives the two binaries. A routed event gets an executor of each, and its runs go to them in turn.
    fn start(&mut self) -> (&'static str, &'static str) {
        if self.kind == Kind::Routed {
            for (node, binary) in [("a", self.first), ("b", self.second)] {
                self.executors.push(self.fleet.executor_from(node, &mut self.command(binary, &[])));
            }
        }
        (self.first, self.second)
    }

    fn start_held_run(&self, binary: &str) {
        self.fleet.write("hold", "");
        self.tick(binary, 0);
        self.fleet.pids(0);
    }

    fn each_reads_what_the_other_wrote(&self) {
        let ended = || self.fleet.history().iter().all(|run| !run["finished_at"].is_null());
        eventually(|| ended() && !self.fleet.is_locked(), || format!("{:#?}", self.fleet.history()));
        let ask = |arguments: &[&str]| [SCHED, &RELEASED].map(|binary| self.sched(binary, arguments));
        for arguments in [["history", "--json"], ["list", "--json"]] {
            // The release has no word for it.
            let read = |answer: Ran| {
                answer.ok().out.replace("\"backfill\"", "\"catch_up\"").parse::<Value>().unwrap()
            };
            let [own, released] = ask(&arguments).map(read);
            assert_includes(&own, &released);
        }
        for run in self.fleet.history().iter().filter(|run| run["outcome"] != "skipped") {
            for log in ask(&["logs", run["id"].as_str().unwrap()]) {
                log.ok().says("output");
            }
        }
    }
}
