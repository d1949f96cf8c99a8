//! Whatever breaks, no slot runs twice, no locked jobs overlap and no run is missing from the records.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use rustix::process::Signal;

use super::executors::routed;
use super::redis::Proxy;
use super::{Fleet, Redis};
use crate::clock::with_clock;
use crate::world::{World, await_death, column, event, eventually, is_alive, minute};

pub const LOCKED: &str = "without_overlapping: true";

/// Notes if the job before it still lives. It ignores TERM, so that only KILL ends it.
pub const EXCLUSIVE: &str =
    "trap '' TERM; exec 9> busy; flock -n 9 || touch overlap; $NOTE_PIDS; echo $HOST >> ran; $AWAIT_GO";

#[test]
#[ignore = "needs redis-server"]
fn a_killed_executors_runs_are_lost_moved_or_retried() {
    let fleet = Fleet::new(&[
        routed("retried", EXCLUSIVE, "first", &["retries: 1"]),
        routed(
            "lost",
            "echo $HOST >> once; $AWAIT_GO",
            "first",
            &["on_failure: echo $SCHED_OUTCOME >> hooks"],
        ),
        event("queued", "echo $HOST >> moved", &["route: first", "frequency: never"]),
    ])
    .with_short_lease();
    let executors = ["a", "b"].map(|name| fleet.executor(name));
    fleet.tick(0).silent();
    let (_, job) = fleet.pids(0);
    fleet.await_lines("once", 1);
    executors[0].signal(Signal::KILL);
    fleet.sched(&["trigger", "queued"]).ok().says("queued for the executor a");

    fleet.await_lines("ran", 2);
    assert!(!is_alive(job) && !fleet.has("overlap"));
    fleet.go();
    fleet.await_ends(4);
    let story = |event| column(&fleet.json(&["history", event]), "outcome").join(" ");
    assert_eq!(["retried", "lost", "queued"].map(story), ["succeeded lost", "lost", "succeeded"]);
    assert_eq!(
        ["ran", "once", "moved", "hooks"].map(|file| fleet.read(file)),
        ["a\nb\n", "a\n", "b\n", "lost\n"]
    );
    assert_eq!(fleet.nodes(), ["b"]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_killed_or_frozen_supervisors_job_is_gone_before_its_lock_passes_on() {
    for signal in [Signal::KILL, Signal::STOP] {
        let keys = ["on_one_server: true", "on_overlap: wait"];
        let fleet = Fleet::new(&[event("job", EXCLUSIVE, &keys)]).with_short_lease();
        let first = fleet.start_tick_on("a", 0);
        let (_, job) = fleet.pids(0);
        first.signal(signal);
        let mut second = fleet.start_tick_on("b", 1);
        fleet.await_lines("ran", 2);
        assert!(!is_alive(job) && !fleet.has("overlap"));
        fleet.go();
        assert_eq!(second.code(), 0);
        fleet.tick_on("c", 1).ok().complains("lost: its host fell silent");
        fleet.tick_on("b", 1).silent();
        assert_eq!(fleet.outcomes(), ["lost", "succeeded"]);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_host_that_is_cut_off_stops_its_locked_job_before_another_starts_it() {
    let fleet = Fleet::new(&[event("job", EXCLUSIVE, &["on_one_server: true", "on_overlap: wait"])])
        .with_short_lease();
    let proxy = Proxy::to(&fleet.redis);
    let mut first =
        fleet.start_as("a", fleet.host("a").args(["run", "--at", &minute(0), "--redis", &proxy.url]));
    let (_, job) = fleet.pids(0);
    proxy.set_cut(true);
    let mut second = fleet.start_tick_on("b", 1);
    fleet.await_lines("ran", 2);
    assert!(!is_alive(job) && !fleet.has("overlap"));
    assert_eq!(first.code(), 1);
    assert!(fleet.read("a.err").contains("will be sent later"), "{}", fleet.read("a.err"));
    fleet.go();
    assert_eq!(second.code(), 0);
    fleet.tick_on("a", 0).ok();
    assert_eq!(fleet.outcomes(), ["lost", "succeeded"]);
    fleet.sched(&["history"]).says("could not renew its lease");
    assert_eq!(fleet.lines("ran"), ["a", "b"]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_result_that_could_not_be_delivered_is_sent_later() {
    let fleet = Fleet::new(&[
        routed("job", "$NOTE_PIDS; $AWAIT_GO; echo done", "first", &["then_run: next"]),
        event("next", "echo next >> ran", &["frequency: never"]),
    ])
    .with_short_lease();
    let proxy = Proxy::to(&fleet.redis);
    let _executor = fleet.executor_from("a", fleet.host("a").args(["--redis", &proxy.url]));
    fleet.tick(0).silent();
    let (_, job) = fleet.pids(0);
    proxy.set_cut(true);
    fleet.await_outcomes(&["lost"]);
    fleet.sched(&["clear-cache"]).says("Closed 1 lost run");
    assert!(is_alive(job));
    fleet.go();
    await_death(job);
    fleet.await_text("a.err", "will be sent later");
    proxy.set_cut(false);
    fleet.await_outcomes(&["succeeded"]);
    assert_eq!(fleet.sched(&["logs", "job"]).out, "done\n");
    fleet.await_lines("ran", 1);
    assert_eq!(fleet.json(&["history", "--failed"]).len(), 0);
}

#[test]
#[ignore = "needs redis-server"]
fn a_restart_with_the_append_only_file_loses_nothing() {
    let redis = Redis::start("appendonly yes\nappendfsync always");
    let mut fleet = Fleet::on(redis, &[routed("job", EXCLUSIVE, "round_robin", &[LOCKED])]);
    let _executors = ["a", "b"].map(|name| fleet.executor(name));
    fleet.tick(0).silent();
    fleet.pids(0);
    fleet.redis.crash();
    fleet.tick(1).exits(1).complains("cannot use Redis");
    assert!(fleet.redis.boot());
    fleet.tick(0).silent();
    fleet.tick(2).silent();
    fleet.await_outcomes(&["running", "skipped"]);
    fleet.go();
    fleet.await_outcomes(&["succeeded", "skipped"]);
    fleet.tick(3).silent();
    fleet.await_outcomes(&["succeeded", "skipped", "succeeded"]);
    assert_eq!((fleet.lines("ran").len(), fleet.has("overlap")), (2, false));
}

#[test]
#[ignore = "needs redis-server"]
fn a_job_whose_lease_redis_has_forgotten_is_stopped_and_still_recorded() {
    let fleet = Fleet::new(&[event("job", EXCLUSIVE, &["on_one_server: true", LOCKED])]).with_short_lease();
    let mut tick = fleet.start_tick_on("a", 0);
    let (_, job) = fleet.pids(0);
    fleet.redis.ask("flushall");
    await_death(job);
    tick.code();
    assert_eq!(fleet.outcomes(), ["lost"]);
}

#[test]
#[ignore = "needs redis-server"]
fn clocks_that_are_two_minutes_off_repeat_no_slot_and_evict_nobody() {
    let command = "exec 9> busy; flock -n 9 || touch overlap; echo $SCHED_SLOT >> ran";
    let keys = ["route: round_robin", "cron: '* * * * * *'", LOCKED, "catch_up: true"];
    let fleet = Fleet::new(&[event("job", command, &keys)]);
    let hosts = [("ahead", 120), ("exact", 0), ("next", 2), ("behind", -120)];
    let mut executors = hosts.map(|(name, seconds)| {
        fleet.write(&format!("{name}.clock"), format!("{seconds:+}"));
        fleet.executor_from(name, with_clock(&mut fleet.host(name), &fleet.path(&format!("{name}.clock"))))
    });
    eventually(|| fleet.history().len() > 20, || format!("{:#?}", fleet.history()));
    assert_eq!(fleet.nodes(), ["ahead", "behind", "exact", "next"]);
    // The host that was ahead is corrected, and comes to slots that the others have served.
    fleet.write("ahead.clock", "-3");
    let before = fleet.history().len();
    eventually(|| fleet.history().len() > before + 6, || format!("{:#?}", fleet.history()));
    executors.iter().for_each(|executor| executor.signal(Signal::TERM));
    assert_eq!(executors.each_mut().map(|executor| executor.code()), [0; 4]);

    let (history, ran) = (fleet.history(), fleet.lines("ran"));
    let slots: HashSet<DateTime<Utc>> =
        column(&history, "slot").iter().map(|slot| slot.parse().unwrap()).collect();
    assert_eq!(slots.len(), history.len());
    assert!((*slots.iter().max().unwrap() - *slots.iter().min().unwrap()).num_seconds() > 230);
    assert_eq!(ran.len(), ran.iter().collect::<HashSet<_>>().len());
    assert_eq!(ran.len(), history.iter().filter(|run| run["outcome"] == "succeeded").count());
    assert!(!fleet.has("overlap") && !fleet.outcomes().contains(&"lost".to_owned()));
}

#[test]
#[ignore = "needs redis-server"]
fn a_sentinel_failover_is_followed_without_a_restart() {
    let mut master = Redis::start("");
    let replica = Redis::replica_of(&master, "");
    let sentinel = Redis::sentinel_of(&master, "sentinel down-after-milliseconds main 1000");
    sentinel.await_answer("sentinel replicas main", "master-link-status\nok");
    // The first Sentinel is down.
    let url = format!(
        "redis+sentinel://127.0.0.1:{},127.0.0.1:{}/main",
        crate::servers::free_port(),
        sentinel.port
    );
    let world = World::with_events(&[routed("job", EXCLUSIVE, "first", &[LOCKED])]);
    let world = world.set("SCHED_REDIS_URL", &url).set("SCHED_REDIS_LEASE", "45s");
    let _executor = world.start(&["work", "--executor", "--state-dir", "executor"]);
    world.await_text("work.out", "joined shop");
    world.tick(0).silent();
    world.pids(0);
    let replicated = || replica.ask("hget 'sched:{shop}:event:job' run_count") == "1";
    eventually(replicated, || replica.ask("info replication"));

    master.crash();
    // A promotion disconnects the replica's clients, so it is asked only afterwards.
    sentinel.folder.await_text("redis.out", "+switch-master");
    eventually(|| replica.ask("role").starts_with("master"), || sentinel.folder.read("redis.out"));
    eventually(|| world.read("work.out").matches("joined shop").count() > 1, || world.read("work.err"));
    world.tick(0).silent();
    world.tick(1).silent();
    world.await_outcomes(&["running", "skipped"]);
    world.go();
    world.await_outcomes(&["succeeded", "skipped"]);
    world.tick(2).silent();
    world.await_outcomes(&["succeeded", "skipped", "succeeded"]);
}

#[test]
#[ignore = "needs redis-server"]
fn an_outage_longer_than_the_lease_repeats_no_job_that_ended_in_it() {
    let command = "echo $HOST >> ran; $AWAIT_GO";
    let events = [
        routed("job", command, "broadcast", &["retries: 1", "then_run: next"]),
        event("next", "touch next", &["frequency: never"]),
    ];
    let mut fleet = Fleet::on(Redis::start("appendonly yes\nappendfsync always"), &events).with_short_lease();
    let _executors = ["a", "b"].map(|name| fleet.executor(name));
    fleet.tick(0).silent();
    fleet.await_lines("ran", 2);
    fleet.redis.crash();
    let over = Utc::now() + chrono::TimeDelta::milliseconds(4100);
    fleet.go();
    eventually(|| Utc::now() > over, String::new);
    assert!(fleet.redis.boot());
    fleet.await_file("next");
    assert_eq!((fleet.outcomes(), fleet.lines("ran").len()), (vec!["succeeded".to_owned(); 2], 2));
}

#[test]
#[ignore = "needs redis-server"]
fn a_lost_shard_that_turns_out_to_have_succeeded_completes_its_broadcast() {
    let events = [
        routed("job", "echo $HOST >> ran; $AWAIT_GO", "broadcast", &["then_run: next"]),
        event("next", "echo next >> next", &["frequency: never"]),
    ];
    let fleet = Fleet::new(&events).with_short_lease();
    let executors = ["a", "b"].map(|name| fleet.executor(name));
    fleet.tick(0).silent();
    fleet.await_lines("ran", 2);
    executors[0].signal(Signal::STOP);
    fleet.go();
    fleet.await_text("b.out", "lost");
    executors[0].signal(Signal::CONT);
    fleet.await_lines("next", 1);
    assert_eq!(fleet.outcomes(), ["succeeded"; 2]);
    fleet.sched(&["status", "--at", &minute(0)]).ok();
}

#[test]
#[ignore = "needs redis-server"]
fn the_retry_of_a_lost_run_waits_for_its_lock() {
    let fleet = Fleet::new(&[
        routed("job", "echo $HOST >> ran; $AWAIT_GO", "first", &["mutex: db", "retries: 1"]),
        event(
            "other",
            "$AWAIT_GO",
            &["mutex: db", "on_overlap: wait", "on_one_server: true", "frequency: never"],
        ),
    ])
    .with_short_lease();
    let executors = ["a", "b"].map(|name| fleet.executor(name));
    fleet.tick(0).silent();
    fleet.await_lines("ran", 1);
    fleet.sched(&["trigger", "other"]).ok().says("waiting");
    executors[0].signal(Signal::KILL);
    // Without a sweep, the waiter is sure to get the lock first.
    executors[1].signal(Signal::STOP);
    fleet.await_outcomes(&["lost", "running"]);
    executors[1].signal(Signal::CONT);
    fleet.await_text("b.out", "waiting: the lock");
    fleet.go();
    fleet.await_outcomes(&["lost", "succeeded", "succeeded"]);
}
