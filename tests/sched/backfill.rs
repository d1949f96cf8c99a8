//! `backfill` and `--slot`. What holds alike for local and shared events is in `scenarios`.

use std::collections::BTreeSet;

use rustix::process::Signal;

use crate::fleet::Fleet;
use crate::scenarios::{JOB, Kind};
use crate::world::{Ran, Running, World, column, crash, event, eventually, minute, pid_of};

fn arguments(last: u32) -> Vec<String> {
    ["backfill", "job", "--since", &minute(0), "--until", &minute(last)].map(String::from).into()
}

fn backfill(world: &World, last: u32, flags: &str) -> Ran {
    world.shell(&format!("$SCHED {} {flags}", arguments(last).join(" ")))
}

fn start_backfill(world: &World, last: u32) -> Running {
    world.start(&arguments(last).iter().map(String::as_str).collect::<Vec<_>>())
}

/// Its first slot has been served, and the rest missed.
fn after_outage(keys: &[&str]) -> World {
    let world = World::with_job(JOB, keys);
    world.tick(0).ok();
    world
}

#[test]
fn a_wrong_range_or_slot_is_a_clear_error() {
    let world = after_outage(&[]);
    for (command, error) in [
        ("backfill job", "--since <TIME>"),
        ("backfill job --since 2099-01-01", "--since 2099-01-01 00:00:00 is in the future"),
        ("backfill job --since 1h --until 2099-01-01", "--until 2099-01-01 00:00:00 is in the future"),
        ("backfill job --since 2026-01-06 --until 2026-01-05", "the range is reversed"),
        ("backfill job --since yesterday", "write it like 2027-03-14"),
        ("backfill jbo --since 1h", "did you mean `job`?"),
        ("backfill job --since 1h --param a=b", "no parameter `a`"),
        (
            "backfill job --since 2026-01-05 --until '2026-01-12 08:41'",
            "that is 10001 slots; narrow the range, or add --yes",
        ),
        ("audit --since 2099-01-01", "is in the future"),
        ("audit --since 2026-01-06 --until 2026-01-05", "the range is reversed"),
        ("test job --slot 2099-01-01", "is in the future"),
        ("test job --slot '2026-01-05 10:01:30'", "the one before is 2026-01-05T10:01:00Z"),
        ("trigger job --slot 2026-01-05", "several slots on that day"),
        ("trigger job --slot '2026-01-05 10:00'", "is no gap: the run succeeded; add --again"),
        ("trigger job --slot '2026-01-05 09:00'", "is no gap"),
        ("trigger job --again", "--slot <TIME>"),
    ] {
        world.shell(&format!("$SCHED {command}")).exits(2).complains(error);
    }
    world.schedule(&format!("app: shop\nevents:\n{}", event("job", JOB, &["enabled: false"])));
    backfill(&world, 1, "").exits(2).complains("cannot be backfilled: it is disabled");
    assert_eq!(world.lines("ran"), [minute(0)]);
}

#[test]
fn yes_allows_a_long_range_and_a_dry_run_needs_none() {
    let world = after_outage(&[]);
    let long = "$SCHED backfill job --since 2026-01-05 --until '2026-01-12 08:41'";
    assert_eq!(world.shell(&format!("{long} --dry-run")).ok().out.lines().count(), 10_001);
    world.write("fail", "");
    world.shell(&format!("{long} --yes")).exits(1).says("1 failed, 10000 not tried");
}

#[test]
fn a_date_names_the_only_slot_of_its_day() {
    let world = World::with_job("echo $SCHED_SLOT $SCHED_SLOT_DATE", &["cron: 0 10 * * *"]);
    world.tick(0).silent();
    world.sched(&["test", "job", "--slot", "2026-01-06"]).ok().says("2026-01-06T10:00:00Z 2026-01-06");
}

#[test]
fn it_passes_parameters_and_the_tests_and_starts_followers_only_on_request() {
    let keys = [
        "params: {region: [eu, us]}",
        "then_run: next",
        "when: test $SCHED_SLOT != 2026-01-05T10:02:00Z",
        "jitter: 1h",
    ];
    let world = World::with_events(&[
        event(
            "job",
            "echo job $SCHED_SLOT $SCHED_PARAM_REGION >> ran",
            &[&keys[..], &["days: [mon]"]].concat(),
        ),
        event("next", "sleep 0.1; echo next $SCHED_SLOT >> ran", &["frequency: never"]),
    ]);
    world.tick_at("2026-01-04T23:59Z").silent();
    backfill(&world, 0, "--param region=us").ok().complains("`when` and `skip` are asked now");
    backfill(&world, 3, "--followers")
        .ok()
        .says("10:02  skipped: the `when` test")
        .says("2 served, 1 declined");
    let expected =
        [("job", 0, " us"), ("job", 1, " eu"), ("next", 1, ""), ("job", 3, " eu"), ("next", 3, "")];
    assert_eq!(
        world.lines("ran"),
        expected.map(|(name, number, rest)| format!("{name} {}{rest}", minute(number)))
    );
    assert_eq!(world.results(0..4), ["succeeded", "succeeded", "declined", "succeeded"]);
}

#[test]
fn ctrl_c_stops_it_and_the_same_command_goes_on() {
    let world = after_outage(&[]);
    world.write("hold", "");
    let mut running = start_backfill(&world, 3);
    world.await_lines("ran", 2);
    running.signal(Signal::INT);
    assert_eq!(running.code(), 1);
    assert!(world.read("backfill.out").contains("1 failed, 2 not tried. The same command goes on"));
    world.shell("rm hold").ok();
    backfill(&world, 3, "").ok().says("3 served");
    assert_eq!(world.lines("ran"), [0, 1, 1, 2, 3].map(minute));
}

#[test]
fn one_that_ends_before_its_run_starts_leaves_the_slot_as_it_was() {
    for (signal, flags) in [(Signal::TERM, ""), (Signal::KILL, ""), (Signal::KILL, "--again")] {
        let world = World::with_job(JOB, &["without_overlapping: true", "run_in_background: true"]);
        let (file, result) = if flags.is_empty() { ("fail-once", "failed") } else { ("other", "succeeded") };
        world.write(file, "");
        world.tick(0).ok();
        world.await_outcomes(&[result]);
        world.write("hold", "");
        world.tick(1).ok();
        let mut command = world.program(crate::world::SCHED);
        let mut running =
            world.start_as("backfill", command.args(arguments(0)).args(flags.split_whitespace()));
        world.await_text("backfill.out", "waiting: the lock");
        assert_eq!(world.results(0..1), ["open"]);
        running.signal(signal);
        running.code();
        assert_eq!(world.results(0..1), [result]);
        world.sched(&["clear-cache"]).ok();
        assert_eq!(world.results(0..1), [result]);
        world.shell("rm hold").ok();
        backfill(&world, 0, "").ok();
        assert_eq!(world.lines("ran").len(), if flags.is_empty() { 3 } else { 2 });
    }
}

#[test]
fn a_slot_that_fails_is_not_run_by_a_second_backfill_that_had_it_on_its_list() {
    let job = "echo $SCHED_SLOT >> ran; [ $SCHED_SLOT != 2026-01-05T10:00:00Z ] || [ ! -e armed ] || $AWAIT_GO; false";
    let world = World::with_job(job, &[]);
    (0..2).for_each(|number| drop(world.tick(number).exits(1)));
    world.write("armed", "");
    let mut slow =
        world.start_as("slow", world.program(crate::world::SCHED).args(arguments(1)).arg("--keep-going"));
    world.await_lines("ran", 3);
    backfill(&world, 1, "").exits(1).says("[1/1] 2026-01-05 10:01");
    world.go();
    assert_eq!(slow.code(), 1);
    assert!(world.read("slow.out").contains("1 taken by others, 1 failed"), "{}", world.read("slow.out"));
    assert_eq!(world.lines("ran"), [0, 1, 0, 1].map(minute));
}

#[test]
fn the_command_that_audit_prints_can_be_pasted() {
    let world = World::empty();
    world.write(
        "my jobs.yaml",
        format!("app: shop\nevents:\n{}", event("send mail", JOB, &["environments: qa"])),
    );
    let flags = "-s 'my jobs.yaml' --env qa --state-dir other --redis redis://:secret@localhost:1";
    world.shell(&format!("$SCHED run {flags} --at {}", minute(0))).silent();
    let audit = format!("$SCHED audit {flags} --until {}", minute(2));
    let printed = world
        .shell(&audit)
        .exits(1)
        .hides("secret")
        .says("10:01 to 2026-01-05 10:02  2 missed: nobody served it");
    let pasted = printed.out.lines().last().unwrap();
    world.shell(&format!("sched() {{ $SCHED \"$@\"; }}; {pasted}")).ok();
    assert!(world.shell(&audit).ok().out.ends_with("\nsend mail  3 slots: 3 succeeded\n"));
}

const RACED: u32 = 40;

/// Four backfills and the ticks of the same slots start at once. The job of one backfill's slot kills it.
fn race(kind: Kind, hosts: [&str; 4], lock: &str) {
    let job = "echo $SCHED_SLOT >> ran; mkdir inside || echo >> overlapped; rmdir inside; \
               if [ -n \"$DOOMED\" ]; then echo $SCHED_SLOT > doomed; echo $PPID > pid; $AWAIT_GO; fi";
    let fleet = Fleet::new(&[kind.event("job", job, &[lock])]).with_short_lease();
    fleet.on_host(hosts[0], &["run", "--at", "2026-01-04T23:59Z"]).ok();
    let _executors = (kind == Kind::Routed).then(|| ["x", "y"].map(|name| fleet.executor(name)));
    let start = |(place, host): (usize, &&str)| {
        let mut command = fleet.host(host);
        command.args(arguments(RACED - 1)).envs((place == 0).then_some(("DOOMED", "yes")));
        fleet.start_as(&format!("backfill-{place}"), &mut command)
    };
    let doomed = start((0, &hosts[0]));
    fleet.await_lines("ran", 1);
    let mut others: Vec<Running> = hosts.iter().enumerate().skip(1).map(start).collect();
    if kind == Kind::Routed {
        doomed.signal(Signal::KILL);
    } else {
        fleet.await_lines("pid", 1);
        crash(pid_of(&fleet.read("pid")));
        fleet.go();
    }
    (0..RACED).rev().step_by(3).for_each(|number| drop(fleet.tick_on(hosts[number as usize % 4], number)));
    for (place, other) in others.iter_mut().enumerate() {
        assert_eq!(other.code(), 0, "{}", fleet.read(&format!("backfill-{}.err", place + 1)));
    }
    let audit = || {
        fleet.on_host(hosts[0], &["audit", "--json", "--since", &minute(0), "--until", &minute(RACED - 1)])
    };
    let audit = || audit().json::<Vec<serde_json::Value>>().remove(0);
    eventually(|| audit()["open"] == 0, || format!("{:#}", audit()));
    // A tick that found the lock held has left a gap.
    Ran::of(fleet.host(hosts[1]).args(arguments(RACED - 1))).ok();
    let ran = fleet.lines("ran");
    assert_eq!(BTreeSet::from_iter(ran.clone()), (0..RACED).map(minute).collect());
    assert_eq!(ran.len(), RACED as usize);
    let (audit, lost) = (audit(), fleet.lines("doomed"));
    assert_eq!(column(audit["unknowns"].as_array().unwrap(), "from"), lost);
    assert_eq!(audit["succeeded"], RACED as usize - lost.len(), "{audit:#}");
    assert!(lock.ends_with("false") || !fleet.has("overlapped"));
}

#[test]
#[ignore = "needs redis-server"]
fn racing_backfills_on_one_host_serve_each_gap_once_though_one_is_killed() {
    race(Kind::Local, ["a"; 4], "without_overlapping: false");
    race(Kind::Local, ["a"; 4], "without_overlapping: true");
}

#[test]
#[ignore = "needs redis-server"]
fn racing_backfills_on_several_hosts_serve_each_gap_once_though_one_is_killed() {
    race(Kind::OneServer, ["a", "b", "c", "d"], "without_overlapping: false");
    race(Kind::OneServer, ["a", "b", "c", "d"], "without_overlapping: true");
}

#[test]
#[ignore = "needs redis-server"]
fn racing_backfills_of_a_routed_event_serve_each_gap_once_though_one_is_killed() {
    race(Kind::Routed, ["a", "b", "c", "d"], "without_overlapping: false");
    race(Kind::Routed, ["a", "b", "c", "d"], "without_overlapping: true");
}

#[test]
#[ignore = "needs redis-server"]
fn nothing_is_run_for_a_shared_event_while_redis_is_away() {
    let fleet = Fleet::new(&[Kind::OneServer.event("job", JOB, &[])]);
    fleet.tick_at("2026-01-04T23:59Z").ok();
    let away = "SCHED_REDIS_URL=unix:///nonexistent/redis $SCHED";
    fleet.shell(&format!("{away} {}", arguments(1).join(" "))).exits(1).complains("Redis");
    fleet.shell(&format!("{away} audit --until {}", minute(1))).exits(1).says("602 unknown");
    assert!(!fleet.has("ran"));
}

#[test]
fn catch_up_all_goes_before_the_present_slot_and_through_a_pause() {
    let world = after_outage(&["catch_up: true", "catch_up_all: true"]);
    world
        .sched(&["run", "--dry-run", "--at", &minute(3)])
        .says("3 times, to catch up from 2026-01-05T10:01:00Z");
    world.tick(3).silent();
    world.sched(&["pause"]).ok();
    world.tick(5).silent();
    world.sched(&["resume"]).ok();
    world.tick(6).silent();
    assert_eq!(world.lines("ran"), [0, 1, 2, 3, 6].map(minute));
    assert_eq!(world.results(4..6), ["paused"; 2]);
    World::with_job("true", &["catch_up_all: true"])
        .sched(&["check"])
        .exits(2)
        .says(":5: error: event `job`, key `catch_up_all`");
}

#[test]
fn the_next_tick_goes_on_with_a_backlog_whose_tick_has_died() {
    let world = after_outage(&["cron: '*/10 * * * *'", "catch_up: true", "catch_up_all: true"]);
    world.write("hold", "");
    let _tick = world.start_tick(35);
    let (supervisor, job) = world.pids(1);
    world.tick(36).silent();
    [supervisor, job].into_iter().for_each(crash);
    world.shell("rm hold").ok();
    world.tick(37).ok().complains("lost");
    assert_eq!(world.lines("ran"), [0, 10, 20, 30].map(minute));
}

#[test]
#[ignore = "needs redis-server"]
fn hosts_that_tick_together_catch_up_on_each_slot_once_and_in_order() {
    for kind in [Kind::OneServer, Kind::Routed] {
        let job = "echo $SCHED_SLOT >> ran; mkdir inside || echo >> overlapped; rmdir inside";
        let keys = ["catch_up: 2h", "catch_up_all: true", "cron: '0 */2 * 5 jan ? 2026'"];
        let fleet = Fleet::new(&[kind.event("job", job, &keys)]);
        fleet.tick_on("a", 1).ok();
        let _executors = (kind == Kind::Routed).then(|| ["x", "y"].map(|name| fleet.executor(name)));
        let mut ticks = ["a", "b", "c"].map(|host| fleet.start_tick_on(host, 41));
        assert_eq!(ticks.each_mut().map(Running::code), [0; 3]);
        fleet.await_ends(20);
        assert_eq!(fleet.lines("ran"), (1..=20).map(|count| minute(2 * count)).collect::<Vec<_>>());
        assert!(!fleet.has("overlapped"));
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_shared_follower_runs_once_for_all_hosts_that_catch_up_and_again_on_request() {
    let fleet = Fleet::new(&[
        event(
            "job",
            "true",
            &["cron: '*/2 * * * *'", "catch_up: true", "catch_up_all: true", "then_run: next"],
        ),
        event("next", "echo $SCHED_SLOT >> ran", &["frequency: never", "on_one_server: true"]),
    ]);
    for (host, number) in [("a", 1), ("b", 1), ("a", 3), ("b", 3)] {
        fleet.tick_on(host, number).ok();
    }
    assert_eq!(fleet.lines("ran"), [minute(2)]);
    fleet.on_host("a", &["test", "job", "--slot", &minute(2), "--again"]).ok();
    assert_eq!(fleet.lines("ran").len(), 2);
}

#[test]
fn both_passes_of_a_repeated_hour_can_be_told_apart() {
    let world = World::with_job("true", &["cron: 30 * * * *"]).set("TZ", "Europe/Berlin");
    let range = "--since 2025-10-26T00:00Z --until 2025-10-26T02:00Z";
    world
        .shell(&format!("$SCHED backfill job --again {range}"))
        .ok()
        .says("02:30  succ")
        .says("02:30+01:00  succ");
}

#[test]
#[ignore = "needs redis-server"]
fn ctrl_c_leaves_a_routed_run_to_its_executor_and_says_so() {
    let fleet = Fleet::new(&[Kind::Routed.event("job", JOB, &[])]);
    fleet.tick_at("2026-01-04T23:59Z").ok();
    let _executor = fleet.executor("a");
    fleet.write("hold", "");
    let mut running = start_backfill(&fleet, 1);
    fleet.await_lines("ran", 1);
    running.signal(Signal::INT);
    assert_eq!(running.code(), 1);
    assert!(
        fleet.read("backfill.out").contains("1 still running, 1 not tried"),
        "{}",
        fleet.read("backfill.out")
    );
}
