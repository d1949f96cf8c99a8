//! Whether `status` and the alerts show that an event's work was not done. tests/sched/scenarios.rs runs
//! the rules against Redis too.

use chrono::{TimeDelta, Utc};
use rustix::process::Signal;
use serde_json::Value;

use crate::clock::with_clock;
use crate::servers::HttpServer;
use crate::world::{ONCE, SCHED, World, column, event, eventually, minute};

const BACKGROUND: &str = "run_in_background: true";
const ALERT: &str = "alert_webhook: ${HOOK}";

/// Each event's reasons, as `status` gives them this long from now.
fn reasons_in(world: &World, later: TimeDelta) -> Vec<String> {
    reasons_at(world, &(Utc::now() + later + TimeDelta::seconds(1)).to_rfc3339())
}

fn reasons_at(world: &World, time: &str) -> Vec<String> {
    let status: Value = world.sched(&["status", "--json", "--at", time]).json();
    column(status["events"].as_array().unwrap(), "reasons")
}

fn interrupt_tick(world: &World, number: u32, signal: Signal) {
    let started = world.lines("ran").len();
    let mut tick = world.start_tick(number);
    world.await_lines("ran", started + 1);
    tick.signal(signal);
    tick.code();
}

const HELD: &str = "echo $SCHED_ATTEMPT >> ran; $AWAIT_GO";

#[test]
fn a_run_that_is_cut_short_is_unhealthy_until_one_succeeds() {
    let server = HttpServer::start();
    let world = World::with_job(HELD, &[ONCE, ALERT]).set("HOOK", &server.url);
    interrupt_tick(&world, 0, Signal::TERM);
    world.sched(&["status"]).exits(1).says("sched was interrupted by SIGTERM; none has succeeded since");
    assert_eq!(server.alerts(), ["unhealthy"]);

    world.sched(&["trigger", "job"]).ok();
    world.sched(&["status"]).exits(1);
    world.sched(&["kill", "job"]).ok();
    world.sched(&["status"]).exits(1);
    world.go();
    world.sched(&["test", "job"]).ok();
    world.sched(&["status"]).ok();
    server.await_alerts(&["unhealthy", "healthy"]);
}

#[test]
#[ignore = "needs libfaketime"]
fn a_restart_of_work_alerts_only_for_work_that_no_slot_soon_makes_up() {
    let server = HttpServer::start();
    let world = World::with_events(&[
        event("backup", HELD, &["cron: '0 3 * * *'", ALERT, "retries: 1", "retry_interrupted: true"]),
        event("poll", HELD, &[ALERT, BACKGROUND]),
        event("soon", HELD, &["cron: '0,14 3 * * *'", ALERT, BACKGROUND]),
        event("server", HELD, &["cron: '@reboot'", ALERT, BACKGROUND]),
    ])
    .set("HOOK", &server.url);
    let start_at = |time| {
        world.set_clock(time);
        let mut work = world.program(SCHED);
        world.start_as("work", with_clock(&mut work, &world.path("clock")).args(["work", "--grace", "0s"]))
    };
    let mut work = start_at("2026-01-05T02:59:56Z");
    world.await_lines("ran", 4);
    work.signal(Signal::TERM);
    assert_eq!((work.code(), world.outcomes()), (0, vec!["interrupted".to_owned(); 4]));
    assert_eq!(column(&server.bodies(), "event"), ["backup"]);

    // It was down as the minute began, so `poll` has also missed a slot.
    world.go();
    let _work = start_at("2026-01-05T03:01:05Z");
    server.await_alerts(&["unhealthy", "healthy"]);
    assert_eq!(column(&server.bodies(), "event"), ["backup", "backup"]);
    assert_eq!(column(&world.json(&["history", "backup"]), "attempt"), ["2", "1"]);
}

#[test]
fn successes_from_before_a_run_was_cut_short_do_not_count_for_its_recovery() {
    let server = HttpServer::start();
    let world = World::with_job(HELD, &[ONCE, ALERT, "recover_after: 2"]).set("HOOK", &server.url);
    world.go();
    (0..2).for_each(|_| drop(world.sched(&["test", "job"]).ok()));
    world.shell("rm go").ok();
    interrupt_tick(&world, 0, Signal::TERM);
    world.go();
    for messages in [1, 2] {
        world.sched(&["test", "job"]).ok();
        assert_eq!(server.requests().len(), messages);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn the_retry_of_a_routed_run_waits_for_an_executor() {
    let keys = [ONCE, "route: first", "retries: 1", "retry_interrupted: true"];
    let fleet = crate::fleet::Fleet::new(&[event("job", HELD, &keys)]);
    let mut executor = fleet.executor_from("a", &mut fleet.program(SCHED));
    fleet.tick(0).silent();
    fleet.await_lines("ran", 1);
    executor.signal(Signal::TERM);
    executor.code();
    fleet.go();
    fleet.tick(1).silent();
    let _executor = fleet.executor_from("a", &mut fleet.program(SCHED));
    fleet.await_outcomes(&["interrupted", "succeeded"]);
}

#[test]
fn an_interrupted_run_is_retried_once_by_the_next_tick() {
    let world = World::with_job(HELD, &[ONCE, "retries: 2", "retryInterrupted: true"]);
    (0..3).for_each(|number| interrupt_tick(&world, number, Signal::TERM));
    world.tick(3).silent();
    assert_eq!(world.lines("ran"), ["1", "2", "3"]);
    assert_eq!(column(&world.history(), "slot"), [0, 0, 0].map(minute));

    let world = World::with_job(HELD, &[ONCE, "retries: 5", "retry_interrupted: true"]);
    interrupt_tick(&world, 0, Signal::HUP);
    world.go();
    let ticks = [1, 1, 2].map(|number| world.start_tick(number));
    assert_eq!(ticks.map(|mut tick| tick.code()), [0; 3]);
    assert_eq!(world.outcomes(), ["interrupted", "succeeded"]);
}

#[test]
fn a_retry_that_was_waiting_at_the_restart_is_not_used_up() {
    let keys = [ONCE, "retries: 1", "retry_delay: 1h", "retry_interrupted: true"];
    let world = World::with_job("test $SCHED_ATTEMPT = 2", &keys);
    let mut tick = world.start_tick(0);
    world.await_outcomes(&["failed"]);
    tick.signal(Signal::TERM);
    tick.code();
    world.tick(1).silent();
    assert_eq!(world.outcomes(), ["failed", "interrupted", "succeeded"]);
}

#[test]
fn an_interrupted_run_is_not_retried_when_that_is_not_wanted() {
    let cases: [(&str, Signal, &str, u32); 5] = [
        (ONCE, Signal::INT, "list", 1),
        (ONCE, Signal::TERM, "pause", 1),
        (ONCE, Signal::TERM, "test job", 1),
        ("cron: '0,30 10 * * *'", Signal::TERM, "list", 31),
        (ONCE, Signal::KILL, "list", 1),
    ];
    for (timing, signal, command, next) in cases {
        let world = World::with_job(HELD, &[timing, "retries: 1", "retry_interrupted: true"]);
        interrupt_tick(&world, 0, signal);
        world.go();
        world.shell(&format!("$SCHED {command}")).ok();
        world.tick(next).ok();
        assert!(!world.lines("ran").contains(&"2".to_owned()), "{timing} {signal:?} {command}");
    }
    let world = World::with_job(HELD, &[ONCE, "retries: 1", "retry_interrupted: true"]);
    interrupt_tick(&world, 0, Signal::TERM);
    world.tick_at("2026-01-06T10:01:00Z").silent();
    assert_eq!(world.lines("ran"), ["1"]);
}

#[test]
fn a_run_that_lasts_too_long_is_unhealthy_locked_or_not() {
    // The keys, and after how many hours it is unhealthy.
    let cases: [(&[&str], Option<i64>); 8] = [
        (&[ONCE], Some(24)),
        (&[ONCE, "warn_after: 2h", "timeout: 9h"], Some(2)),
        (&[ONCE, "without_overlapping: 3h"], Some(3)),
        (&[ONCE, "timeout: 30h", "without_overlapping: true"], Some(30)),
        (&[ONCE, "warn_after: 40h", "without_overlapping: true"], Some(40)),
        (&["cron: '@reboot'"], None),
        (&["cron: '@reboot'", "without_overlapping: true"], None),
        (&["cron: '@reboot'", "warn_after: 5h"], Some(5)),
    ];
    for (keys, hours) in cases {
        let world = World::with_job(HELD, &[keys, &[BACKGROUND]].concat());
        world.tick(0).silent();
        let limit = TimeDelta::hours(hours.unwrap_or(9000));
        assert_eq!(reasons_in(&world, limit - TimeDelta::minutes(5)), ["[]"], "{keys:?}");
        assert_eq!(reasons_in(&world, limit) == ["[]"], hours.is_none(), "{keys:?}");
        world.go();
        eventually(|| reasons_in(&world, limit) == ["[]"], || format!("{keys:?}"));
    }
}

#[test]
fn waiting_does_not_count_as_lasting() {
    let world = World::with_job("true", &[ONCE, BACKGROUND, "jitter: 300d", "warn_after: 1s"]);
    world.tick(0).silent();
    assert_eq!(reasons_in(&world, TimeDelta::days(2)), ["[]"]);
    world.sched(&["kill", "job"]).ok();
}

#[test]
fn file_order_decides_a_shared_mutex_and_the_loser_is_unhealthy() {
    let foreground = "run_in_background: false";
    for placements in
        [[BACKGROUND; 3], [BACKGROUND, foreground, BACKGROUND], [foreground, BACKGROUND, BACKGROUND]]
    {
        let server = HttpServer::start();
        // The first is the slowest to reach the lock.
        let keys = |place: usize, test| [ONCE, "mutex: db", ALERT, placements[place], test];
        let world = World::with_events(&[
            event("first", HELD, &keys(0, "when: sleep 0.2")),
            event("second", HELD, &keys(1, "when:")),
            event("third", HELD, &keys(2, "ignore_warnings: shared_slot")),
        ])
        .set("HOOK", &server.url);
        let mut tick = world.start_tick(0);
        world.await_outcomes(&["running", "skipped", "skipped"]);
        assert_eq!(column(&world.history(), "event"), ["first", "second", "third"]);
        server.await_alerts(&["unhealthy"; 2]);
        world.go();
        assert_eq!(tick.code(), 0);
        world.sched(&["status"]).exits(1).says("2 of 3").says("the holder was the event first");
        eventually(|| world.sched(&["test", "second"]).code == 0, || "the lock is held".to_owned());
        world.sched(&["status"]).says("1 of 3");
    }
}

#[test]
fn a_lost_slot_is_no_fault_if_the_event_runs_often_enough() {
    // The timing, a tick in which it runs, and whether losing its slot at 10:00 is a fault.
    for (timing, earlier, is_fault) in [
        ("0 0 10 4,5 jan ? 2026", "2026-01-04T10:00:00Z", true),
        ("0 0 4,10 5 jan ? 2026", "2026-01-05T04:00:00Z", false),
        ("0 0 10,11 5 jan ? 2026", "2026-01-04T10:00:00Z", false),
    ] {
        let world = World::with_events(&[
            event("first", HELD, &[ONCE, "mutex: db", BACKGROUND]),
            event("second", "true", &[&format!("cron: '{timing}'"), "mutex: db"]),
        ]);
        world.tick_at(earlier).silent();
        world.tick(0).silent();
        assert_eq!(reasons_at(&world, &minute(5))[1].contains("lost its slot"), is_fault, "{timing}");
    }
}

#[test]
fn status_and_history_tell_of_a_past_skip_in_the_past_tense() {
    let world = World::with_job("$AWAIT_GO", &["without_overlapping: true", BACKGROUND]);
    world.tick(0).ok();
    world.tick(1).ok();
    world.go();
    world.await_outcomes(&["succeeded", "skipped"]);
    let status = world.sched(&["status", "--at", &minute(1)]);
    status.says("last skipped: the lock shop/job was held by").hides("is held");
    world.sched(&["history"]).ok().says("was held by").hides("is held");
}

#[test]
fn check_warns_of_a_slot_that_would_be_lost_and_of_a_retry_that_cannot_be() {
    let check = |first: &[&str], second: &[&str]| {
        let daily = [first, &["cron: '0 3 * * *'", "mutex: db"]].concat();
        World::with_events(&[event("a", "true", &daily), event("b", "true", second)]).sched(&["check"]).ok()
    };
    let weekly = "cron: '0 3 * * sun'";
    check(&[BACKGROUND], &[weekly, "mutex: db"]).says("event `b`, key `mutex`: `a` has the same mutex, db");
    check(&[], &[weekly, "mutex: db"]).says("all is well");
    check(&[BACKGROUND], &[weekly, "mutex: db", "on_overlap: wait"]).says("all is well");
    check(&[BACKGROUND], &["cron: '1 3 * * *'", "mutex: db"]).says("all is well");
    check(&[], &["retry_interrupted: true"]).says("add `retries: 1`");
}

#[test]
fn success_is_expected_whatever_the_excuse() {
    let server = HttpServer::start();
    let schedule = |timing| {
        let keys = [timing, ALERT, "expect_success_within: 90m", "when: test -e go"];
        format!("app: shop\nevents:\n{}", event("job", "true", &keys))
    };
    let world = World::new(&schedule("cron: '0 * 10 5 jan ? 2026'")).set("HOOK", &server.url);
    world.tick(0).silent();
    // Neither a new timing nor a pause starts the wait anew.
    world.schedule(&schedule("cron: '0 * 10,11 5 jan ? 2026'"));
    world.sched(&["pause"]).ok();
    world.tick(90).silent();
    assert_eq!((reasons_at(&world, &minute(90)), server.alerts()), (vec!["[]".to_owned()], vec![]));
    world.tick(91).silent();
    assert!(reasons_at(&world, &minute(91))[0].contains("no run has succeeded within 90m"));
    world.sched(&["test", "job"]).ok();
    assert_eq!(server.alerts(), ["unhealthy", "healthy"]);
    assert_eq!(reasons_in(&world, TimeDelta::minutes(85)), ["[]"]);
    assert!(reasons_in(&world, TimeDelta::minutes(90))[0].contains("within 90m"));
}

#[test]
fn a_pause_and_a_rehearsal_alert_nobody() {
    let server = HttpServer::start();
    let keys = ["cron: '0 3 * * *'", ALERT, "expect_success_within: 2d"];
    let world = World::with_job("true", &keys).set("HOOK", &server.url);
    world.sched(&["run"]).silent();
    world.tick_at(&(Utc::now() + TimeDelta::days(30)).to_rfc3339()).silent();
    let paused = World::with_job("false", &[ALERT]).set("HOOK", &server.url);
    paused.sched(&["pause"]).ok();
    (0..3).for_each(|number| paused.tick(number).silent());
    assert_eq!(server.targets(), [""; 0]);
}
