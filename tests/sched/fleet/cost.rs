//! How often hosts call Redis. benches/speed/fleet.rs has the times.

use std::collections::{HashMap, HashSet};

use super::executors::routed;
use super::{Fleet, Redis};
use crate::clock::with_clock;
use crate::world::{PAST, Ran, event, eventually, minute, schedule_file, unix_seconds};

fn many(count: usize, command: &str, keys: &[&str]) -> Vec<String> {
    (0..count).map(|number| event(&format!("job-{number}"), command, keys)).collect()
}

#[test]
#[ignore = "needs redis-server"]
fn commands_and_the_upkeep_ask_about_many_events_at_once() {
    let keys = [
        "on_one_server: true",
        "cron: '0 0 1 1 *'",
        "without_overlapping: true",
        "catch_up: 1h",
        "retry_interrupted: true",
        "retries: 1",
        "on_alert: 'true'",
    ];
    let mut events = many(600, "true", &keys);
    events.insert(300, event("fails", "false", &["on_one_server: true"]));
    events.insert(100, event("own", "true", &[]));
    let fleet = Fleet::new(&events);
    fleet.tick(0).exits(1);
    let (now, later) = (minute(0), minute(1));
    let commands: [&[&str]; 4] =
        [&["status", "--at", &now], &["list"], &["audit", "--since", &now], &["run", "--at", &later]];
    for command in commands {
        let before = fleet.redis.calls();
        fleet.sched(command).hides("cannot use");
        let calls = fleet.redis.calls() - before;
        assert!(calls < 40, "{command:?} makes {calls} calls");
    }
    let before = fleet.redis.calls();
    let forecast = fleet.sched(&["run", "--dry-run", "--at", "2027-01-01T00:00:00Z"]).ok().out;
    let calls = fleet.redis.calls() - before;
    assert_eq!(forecast.matches(": would run").count(), 602, "{forecast}");
    assert!(calls < 40, "a dry run makes {calls} calls");
    let status: serde_json::Value = fleet.sched(&["status", "--json", "--at", &later]).json();
    let events = status["events"].as_array().unwrap().iter();
    let with_runs = events.filter(|event| !event["last_run"].is_null());
    let verdicts: Vec<_> = with_runs.map(|event| format!("{} {}", event["name"], event["healthy"])).collect();
    assert_eq!(verdicts, ["\"own\" true", "\"fails\" false"]);
}

#[test]
#[ignore = "needs redis-server"]
fn looking_for_a_run_scans_the_keys_only_if_a_file_may_have_lost_its_app() {
    let job = event("job", "echo done", &["on_one_server: true"]);
    let fleet = Fleet::new(std::slice::from_ref(&job));
    fleet.tick_on("a", 0).silent();
    let id = fleet.history()[0]["id"].as_str().unwrap().to_owned();
    let scans = || fleet.redis.figure("cmdstat_scan:calls=");
    fleet.schedule(&schedule_file("", &[job, event("wrong", "true", &["timeout: soon"])]));
    fleet.on_host("b", &["logs", &"0".repeat(id.len())]).exits(2).complains("is on record");
    fleet.schedule("events: [");
    fleet.on_host("a", &["logs", &id]).ok().says("done");
    assert_eq!(scans(), 0);
    fleet.on_host("b", &["logs", &id]).ok().says("done");
}

/// The calls of one operation, for a Redis that logs every command.
fn calls_of(fleet: &Fleet, operation: &str) -> usize {
    fleet.redis.ask("slowlog get 100000").matches(&format!(":absent\n{operation}\n")).count()
}

const LOG_ALL: &str = "slowlog-log-slower-than 0\nslowlog-max-len 100000";

fn race(fleet: &Fleet, hosts: usize) {
    let ticks: Vec<_> = (0..hosts).map(|host| fleet.start_tick_on(&format!("host-{host}"), 0)).collect();
    ticks.into_iter().for_each(|mut tick| assert_eq!(tick.code(), 0));
}

#[test]
#[ignore = "needs redis-server"]
fn a_host_that_comes_after_the_planner_claims_nothing() {
    let routed = (0..20).map(|number| routed(&format!("routed-{number}"), "true", "first", &[]));
    let events: Vec<_> = many(20, "true", &["on_one_server: true", PAST]).into_iter().chain(routed).collect();
    let fleet = Fleet::on(Redis::start(LOG_ALL), &events);
    let _executor = fleet.executor("a");
    fleet.tick_on("first", 0).silent();
    fleet.await_ends(40);
    let claims = calls_of(&fleet, "claim");
    race(&fleet, 12);
    assert_eq!((calls_of(&fleet, "claim"), fleet.history().len()), (claims, 40));
}

#[test]
#[ignore = "needs redis-server"]
fn more_hosts_join_while_the_planners_are_busy() {
    let fleet = Fleet::new(&many(12, "echo $HOST >> ran; $AWAIT_GO", &["on_one_server: true"]));
    std::thread::scope(|scope| {
        scope.spawn(|| race(&fleet, 12));
        fleet.await_lines("ran", 12);
        fleet.go();
    });
    assert_eq!(HashSet::<String>::from_iter(fleet.lines("ran")).len(), 12);
    assert_eq!(fleet.outcomes(), ["succeeded"; 12]);
}

#[test]
#[ignore = "needs redis-server"]
fn the_slots_of_a_planner_that_dies_with_its_lease_are_claimed_by_a_host_that_stood_by() {
    for sharing in ["route: first", "on_one_server: true"] {
        let fleet = Fleet::new(&[event("job", "echo $HOST >> ran", &[sharing, PAST])]);
        let _executor = fleet.executor("a");
        fleet.tick_on("dies", 0).silent();
        fleet.await_ends(1);
        // As if it had got no further than its lease.
        let lease = fleet.redis.ask("keys '*:planners:*'");
        fleet.redis.ask("del 'sched:{shop}:claims:job'");
        fleet.redis.ask(&format!("set '{lease}' 1"));
        let mut tick = fleet.start_as("b", fleet.host("b").args(["run", "-v", "--at", &minute(0)]));
        fleet.await_text("b.out", "another host is claiming its slot");
        assert_eq!(fleet.lines("ran").len(), 1);
        fleet.redis.ask(&format!("del '{lease}'"));
        assert_eq!((tick.code(), fleet.await_ends(2).len()), (0, 2));
    }
}

#[test]
#[ignore = "needs redis-server"]
fn daemons_that_stand_by_ask_seldom_and_miss_no_slot_when_the_planner_is_killed() {
    let job = event("job", "echo $HOST $SCHED_SLOT >> ran", &["on_one_server: true", "cron: '* * * * * *'"]);
    let fleet = Fleet::on(Redis::start(LOG_ALL), &[job]);
    let start = |host: &str| (host.to_owned(), fleet.start_as(host, fleet.host(host).arg("work")));
    let mut daemons: HashMap<_, _> = ["a", "b", "c", "d", "e", "f"].map(start).into();
    fleet.await_lines("ran", 3);
    fleet.redis.ask("slowlog reset");
    let first = fleet.lines("ran").len();
    fleet.await_lines("ran", first + 8);
    let (asked, claims) = (calls_of(&fleet, "lease_planner"), calls_of(&fleet, "claim"));
    let slots = fleet.lines("ran").len() + 1 - first;
    assert!(asked < 5 * slots && claims < 2 * slots, "{asked} leases and {claims} claims for {slots} slots");

    let seen = fleet.lines("ran").len();
    fleet.await_lines("ran", seen + 1);
    daemons.remove(&fleet.lines("ran")[seen][..1]);
    fleet.await_lines("ran", seen + 8);
    let has_no_gap = || {
        let mut slots: Vec<_> = fleet.lines("ran").iter().map(|line| unix_seconds(&line[2..])).collect();
        slots.sort_unstable();
        slots.windows(2).all(|pair| pair[1] == pair[0] + 1)
    };
    eventually(has_no_gap, || fleet.read("ran"));
}

#[test]
#[ignore = "needs redis-server"]
fn three_hosts_do_a_minutes_upkeep_and_so_does_one_with_other_events() {
    let fleet = Fleet::on(Redis::start(LOG_ALL), &[routed("job", "true", "first", &[])]);
    fleet.write("other.yaml", schedule_file("", &[routed("other", "true", "first", &[])]));
    fleet.set_clock("2026-03-01T10:00:00Z");
    let tick = |host: &str, schedule| {
        let mut command = fleet.host(host);
        Ran::of(with_clock(&mut command, &fleet.path("clock")).args(["run", "-s", schedule])).silent();
        calls_of(&fleet, "tick")
    };
    assert_eq!(["a", "b", "c", "d", "e", "a"].map(|host| tick(host, "schedules")), [1, 2, 3, 3, 3, 4]);
    assert_eq!(tick("f", "other.yaml"), 5);
    fleet.set_clock("2026-03-01T10:01:00Z");
    assert_eq!(tick("e", "schedules"), 6);
}

#[test]
#[ignore = "needs redis-server"]
fn a_run_learns_its_last_success_with_its_start_even_under_a_former_name() {
    let command = "echo ${SCHED_LAST_SUCCESS:-none} >> learnt";
    let fleet = Fleet::on(Redis::start(LOG_ALL), &[event("old", command, &["on_one_server: true"])]);
    fleet.tick(0).silent();
    fleet.schedule(&schedule_file(
        "",
        &[event("new", command, &["on_one_server: true", "renamed_from: old"])],
    ));
    fleet.tick(1).silent();
    fleet.tick(2).silent();
    assert_eq!(fleet.lines("learnt"), ["none", "2026-01-05T10:00:00Z", "2026-01-05T10:01:00Z"]);
    assert_eq!((calls_of(&fleet, "begin"), calls_of(&fleet, "last_success")), (3, 0));
}

#[test]
#[ignore = "needs redis-server"]
fn a_host_does_not_stand_by_for_an_event_that_it_alone_has() {
    let common = event("common", "true", &["on_one_server: true"]);
    let own = event("own", "true", &["on_one_server: true", "cron: '3 * * * * *'"]);
    let fleet = Fleet::new(&[common.clone(), own]);
    fleet.write("other.yaml", schedule_file("", &[common]));
    let tick = |host, schedule| {
        fleet.set_clock("2026-03-01T10:00:01Z");
        Ran::of(with_clock(&mut fleet.host(host), &fleet.path("clock")).args(["run", "-v", "-s", schedule]))
    };
    tick("a", "other.yaml").says("common succeeded");
    tick("b", "schedules").says("own succeeded").hides("another host is claiming");
}
