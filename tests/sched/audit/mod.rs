//! `audit`, and what the results of slots outlast. What holds alike for local and shared events is in `scenarios`.

mod property;

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::fleet::Fleet;
use crate::scenarios::{JOB, Kind};
use crate::upgrade::RELEASED;
use crate::world::{
    ONCE, PAST, Ran, SCHED, World, assert_includes, event, eventually, minute, schedule_file,
};

fn at_time(world: &World, time: &str, arguments: &[&str]) -> Ran {
    world.set_clock(time);
    world.run_with_clock(SCHED, arguments)
}

#[test]
fn a_whole_event_has_one_line_and_gaps_come_as_ranges() {
    let world = World::with_events(&[
        event("hourly", "true", &["cron: 0 * * * *"]),
        event("job", "test $SCHED_SLOT != 2026-01-05T10:01:00Z", &[]),
        event("manual", "true", &["frequency: never"]),
        event("boot", "false", &["cron: '@reboot'"]),
    ]);
    [0, 1, 5].into_iter().for_each(|number| drop(world.tick(number)));
    let printed = world.sched(&["audit", "--until", &minute(5)]).exits(1).out;
    let expected = "\
Slots from 2025-12-29 10:05:01 to 2026-01-05 10:05:00
hourly  1 slot: 1 succeeded
job     6 slots: 2 succeeded, 1 failed, 3 missed
  2026-01-05 10:01  1 failed: the run failed
  2026-01-05 10:02 to 2026-01-05 10:04  3 missed: nobody served it
  sched backfill job --since 2026-01-05T10:01:00Z --until 2026-01-05T10:04:00Z
manual  no slots
boot    no slots
";
    assert_eq!(printed, expected);
    let gap = |from, until, slots, result, reason| json!({ "from": minute(from), "until": minute(until), "slots": slots, "result": result, "reason": reason });
    let expected = json!([{
        "app": "shop", "event": "job", "expected": 6,
        "succeeded": 2, "failed": 1, "skipped": 0, "missed": 3, "open": 0, "unknown": 0,
        "gaps": [gap(1, 1, 1, "failed", "the run failed"), gap(2, 4, 3, "missed", "nobody served it")],
        "unknowns": [],
        "backfill": "sched backfill job --since 2026-01-05T10:01:00Z --until 2026-01-05T10:04:00Z",
    }]);
    assert_eq!(json!(world.json(&["audit", "job", "--until", &minute(5)])), expected);
    world
        .sched(&["audit", "hourly", "--until", "2026-01-05"])
        .exits(1)
        .says("14 slots: 1 succeeded, 13 missed");
    world.sched(&["audit", "hourly", "--until", &minute(59)]).ok();
}

#[test]
fn a_rehearsal_a_follower_and_a_manual_run_give_no_slot_a_result() {
    let world = World::with_events(&[
        event("job", "true", &[]),
        event("first", "true", &["then_run: job", "cron: 1 * * * *"]),
    ]);
    world.sched(&["audit"]).ok().says("no slots").complains("never seen a tick");
    world.tick(0).silent();
    world.sched(&["test", "first", "--slot", &minute(1)]).ok();
    assert_eq!(world.results(0..2), ["succeeded", "missed"]);
    world.tick_at("2099-01-01T00:00Z").silent();
    assert_eq!(
        world.database().query_row("SELECT max(last) FROM slot_results", [], |row| row.get(0)),
        Ok(1_767_607_260)
    );
}

#[test]
fn slots_are_missed_while_an_event_has_a_mistake_but_not_while_it_is_removed() {
    let world = World::empty();
    let other = event("other", "true", &["timeout: soon"]);
    let (sound, broken) = (event("job", "true", &[]), event("job", "true", &["timeout: soon"]));
    for (number, job) in [&sound, &broken, "", "", &sound].into_iter().enumerate() {
        world.schedule(&schedule_file("", &[job.to_owned(), other.clone()]));
        world.tick(number as u32);
        if number == 3 {
            world
                .sched(&["audit", "job", "--until", &minute(9)])
                .exits(1)
                .says("2 slots: 1 succeeded, 1 missed")
                .hides("backfill");
        }
    }
    assert_eq!(world.results(0..5), ["succeeded", "missed", "-", "-", "succeeded"]);
}

#[test]
#[ignore = "needs redis-server"]
fn results_go_with_an_event_that_is_shared_for_a_while() {
    let fleet = Fleet::new(&[]);
    for (number, kind) in [(0, Kind::Local), (2, Kind::OneServer), (4, Kind::Local), (6, Kind::OneServer)] {
        fleet.schedule(&schedule_file("keep_runs: 1", &[kind.event("job", JOB, &[])]));
        fleet.sched(&["run", "--wait", "--at", &minute(number)]).ok();
        assert_eq!(fleet.results(0..number + 1), ["succeeded", "missed"].repeat(4)[..=number as usize]);
    }
    let backfill = ["backfill", "job", "--since", &minute(0), "--until", &minute(6)];
    fleet.sched(&backfill).ok().says("3 served");
    fleet.sched(&backfill).ok().says("no gap");
}

#[test]
#[ignore = "needs libfaketime"]
fn results_are_kept_for_400_days_of_ticks_and_are_then_unknown() {
    let world = World::new(&schedule_file("keep_days: 1", &[event("job", "false", &["cron: 0 10 5 1 *"])]));
    at_time(&world, "2026-01-05T10:00:01Z", &["run"]).exits(1);
    let result_after = |time| {
        // As if a tick had come on each day before.
        world.set_clock(time);
        let millis = chrono::DateTime::parse_from_rfc3339(time).unwrap().timestamp_millis();
        world.database().execute("UPDATE counters SET value = ? WHERE name = 'clock'", [millis]).unwrap();
        at_time(&world, time, &["run"]).silent();
        world.database().execute("DELETE FROM runs", []).unwrap();
        world.results(0..1)
    };
    assert_eq!(result_after("2027-02-08T12:00:00Z"), ["failed"]);
    at_time(&world, "2031-01-01T12:00:00Z", &["run"]).silent();
    assert_eq!(world.results(0..1), ["failed"]);
    world.database().execute("DELETE FROM clock_gaps", []).unwrap();
    assert_eq!(result_after("2027-02-10T12:00:00Z"), ["unknown"]);
}

#[test]
#[ignore = "needs libfaketime"]
fn a_clock_that_was_far_off_for_a_while_invents_no_missed_slots() {
    for (wrong, between) in [("2001-01-01T00:00:01Z", "missed"), ("2040-01-01T00:00:01Z", "unknown")] {
        let world = World::with_job("true", &[]);
        for time in ["2026-01-05T10:00:01Z", wrong, "2026-01-05T10:02:01Z"] {
            at_time(&world, time, &["run"]).silent();
        }
        assert_eq!(world.audit("2025-12-01", &minute(2))["expected"], 3);
        assert_eq!(world.results(0..3), ["succeeded", between, "succeeded"]);
    }
    let world = World::with_job("true", &[]);
    for time in ["2001-01-01T00:00:01Z", "2026-01-05T10:00:01Z"] {
        at_time(&world, time, &["run"]).silent();
    }
    assert_includes(&world.audit("2025-12-01", &minute(0)), &json!({ "succeeded": 1, "missed": 0 }));
}

#[test]
#[ignore = "needs libfaketime"]
fn a_retry_that_was_lost_stays_lost_when_the_clock_was_set_back() {
    let world = World::with_job("false", &[ONCE, "retries: 1", "retry_delay: 1h"]);
    let mut tick = world.start_tick(0);
    world.await_outcomes(&["failed"]);
    tick.signal(Signal::KILL);
    tick.code();
    world.set_clock("2026-01-05T09:30:00Z");
    world.run_with_clock(SCHED, &["clear-cache"]);
    assert_eq!(world.outcomes(), ["failed", "lost"]);
    assert_eq!(world.results(0..1), ["lost"]);
}

#[test]
fn what_a_lost_or_copied_database_cannot_know_is_unknown() {
    for (fault, expected) in [
        ("rm state/state.db*", ["unknown", "-", "unknown", "succeeded"]),
        ("cp backup/state.db state/", ["succeeded", "missed", "unknown", "succeeded"]),
        ("rm -r state; cp -R backup state", ["succeeded", "unknown", "unknown", "succeeded"]),
    ] {
        let world = World::with_job("true", &[]);
        world.tick(0).silent();
        world.shell("cp -R state backup").ok();
        world.tick(2).silent();
        world.shell(fault).ok();
        world.tick(3).ok();
        assert_eq!(world.results(0..4), expected, "{fault}");
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_broadcast_has_the_result_of_its_worst_shard() {
    let keys = ["route: broadcast", "timezone: UTC", PAST];
    let job = "[ $SCHED_SHARD_INDEX = 0 ] && { $AWAIT_GO; exit; }; test ! -e fail";
    let fleet = Fleet::new(&[event("job", job, &keys)]);
    let _executors = ["a", "b"].map(|name| fleet.executor(name));
    fleet.write("fail", "");
    fleet.tick(0).ok();
    eventually(|| fleet.outcomes().contains(&"failed".to_owned()), || format!("{:#?}", fleet.history()));
    assert_eq!(fleet.results(0..1), ["open"]);
    fleet.go();
    fleet.await_ends(2);
    assert_eq!(fleet.results(0..1), ["failed"]);
    let backfill = ["backfill", "job", "--since", &minute(0), "--until", &minute(0)];
    fleet.sched(&backfill).exits(1).says("the run failed");
    fs::remove_file(fleet.path("fail")).unwrap();
    fleet.sched(&backfill).ok();
    assert_eq!(fleet.results(0..1), ["succeeded"]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_broadcast_that_a_pause_cuts_short_is_not_shown_as_skipped() {
    let keys = ["route: broadcast", "timezone: UTC", "when: test $HOST = a || { $AWAIT_GO; }"];
    let fleet = Fleet::new(&[event("job", "true", &keys)]);
    let _executors = ["a", "b"].map(|name| fleet.executor(name));
    fleet.tick(0).ok();
    fleet.await_ends(1);
    fleet.sched(&["pause"]).ok();
    fleet.go();
    fleet.await_ends(2);
    fleet.tick(1).ok();
    assert_eq!(fleet.results(0..2), ["failed", "paused"]);
    fleet.sched(&["audit", "--since", &minute(0), "--until", &minute(0)]).exits(1).says("interrupted");
}

/// Redis keeps 2,000 claims. A pause makes the runs cheap, since Redis skips them itself.
#[test]
#[ignore = "needs redis-server and git"]
fn a_slot_whose_claim_redis_has_dropped_keeps_its_result_unless_the_release_dropped_it() {
    let keys = ["route: first", "timezone: UTC", "cron: '* * * 5 jan ? 2026'"];
    let fleet = Fleet::new(&[]);
    fleet.schedule(&schedule_file("keep_runs: 10", &[event("job", "true", &keys)]));
    fleet.sched(&["pause"]).ok();
    (0..40).filter(|number| ![1, 7].contains(number)).for_each(|number| drop(fleet.tick(number).ok()));
    assert_eq!(fleet.redis.ask("zcard 'sched:{shop}:claims:job'").trim(), "2000");
    assert_eq!(fleet.redis.ask("zcard 'sched:{shop}:results:job'").trim(), "1");
    let counts = || fleet.audit(&minute(0), "2026-01-05T10:59:59Z");
    assert_includes(&counts(), &json!({ "skipped": 2280, "missed": 1320, "unknown": 0 }));

    for number in [40, 41] {
        Ran::of(fleet.program(&RELEASED).args(["run", "--at", &minute(number)])).ok();
    }
    fleet.tick(42).ok();
    // Ten of the release's slots still have a record.
    assert_includes(&counts(), &json!({ "skipped": 2350, "missed": 1080, "unknown": 170 }));
    assert_eq!([1, 7].map(|number| fleet.results(number..number + 1).concat()), ["missed", "unknown"]);
    let _executor = fleet.executor("a");
    let backfill = ["backfill", "job", "--since", "2026-01-05T10:00:59Z", "--until", &minute(1)];
    fleet.sched(&backfill).ok().says("2 served");
    fleet.sched(&backfill).ok().says("no gap");
}

#[test]
#[ignore = "needs redis-server"]
fn redis_and_the_database_write_the_same_rows() {
    let job = "test $(( $(date -d $SCHED_SLOT +%s) / 60 * 7 % 11 % 3 )) = 0";
    let keys = ["cron: '0 1-4,9,20-59 * 5 jan ? 2026'"];
    let fleet = Fleet::new(&[Kind::Local.event("own", job, &keys), Kind::OneServer.event("job", job, &keys)]);
    for name in ["own", "job"] {
        for (first, last, flag) in [(30, 100, "--again"), (0, 45, "--again"), (20, 70, "--yes")] {
            fleet.sched(&[
                "backfill",
                name,
                "--since",
                &minute(first),
                "--until",
                &minute(last),
                "--keep-going",
                flag,
            ]);
        }
    }
    let rows =
        "SELECT count(*), group_concat(first || ' ' || last || ' ' || results, char(10)) FROM slot_results";
    let (count, own): (i64, String) = fleet.database().query_row(rows, [], |row| row.try_into()).unwrap();
    let members = fleet.redis.ask("zrange 'sched:{shop}:results:job' 0 -1 | cut -d' ' -f1,2,4-");
    assert!(count > 2, "{own}");
    assert_eq!(members.trim(), own);
}

#[test]
#[ignore = "needs libfaketime"]
fn a_clock_that_is_set_back_over_an_edit_for_a_moment_gives_the_past_no_new_slots() {
    let world = World::empty();
    for (cron, time) in [
        ("0 0", "04T00:00"),
        ("0 0", "05T00:00"),
        ("0 *", "05T05:00"),
        ("0 *", "04T21:05"),
        ("0 *", "05T05:06"),
    ] {
        let keys = [&format!("cron: {cron} * * *"), "catch_up: 2d", "catch_up_all: true"];
        world.schedule(&schedule_file("", &[event("job", "true", &keys)]));
        at_time(&world, &format!("2026-01-{time}:01Z"), &["run"]).silent();
    }
    assert_includes(
        &world.audit("2026-01-01", "2026-01-05 05:06"),
        &json!({ "expected": 3, "succeeded": 3 }),
    );
}

#[test]
#[ignore = "needs redis-server"]
fn a_new_host_knows_that_the_last_shared_event_was_gone_or_local_for_a_while() {
    for meanwhile in [Kind::Local.event("job", JOB, &[]), event("other", "true", &[])] {
        let (fleet, shared) = (Fleet::new(&[]), Kind::OneServer.event("job", JOB, &[]));
        for (number, event) in [(0, &shared), (1, &meanwhile), (3, &shared)] {
            fleet.schedule(&schedule_file("", std::slice::from_ref(event)));
            fleet.on_host("a", &["run", "--wait", "--at", &minute(number)]).ok();
        }
        assert_eq!(fleet.results(0..4), ["succeeded", "-", "-", "succeeded"]);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_gap_that_is_closed_while_an_event_is_shared_or_local_stays_closed_when_it_changes_back() {
    for (kind, other) in [(Kind::Local, Kind::OneServer), (Kind::OneServer, Kind::Local)] {
        let fleet = Fleet::new(&[]);
        let tick = |kind: Kind, keys: &[&str], number| {
            fleet.schedule(&schedule_file("", &[kind.event("job", JOB, keys)]));
            fleet.sched(&["run", "--wait", "--at", &minute(number)]);
        };
        fleet.write("fail-once", "");
        tick(kind, &[], 0);
        tick(other, &[], 2);
        fleet.sched(&["backfill", "job", "--since", &minute(0), "--until", &minute(2)]).ok().says("2 served");
        tick(kind, &["catch_up: true", "catch_up_all: true"], 3);
        assert_eq!(fleet.results(0..4), ["succeeded"; 4]);
        assert_eq!(fleet.lines("ran"), [0, 2, 0, 1, 3].map(minute));
    }
}

#[test]
#[ignore = "needs redis-server and git"]
fn among_many_claims_in_redis_one_of_the_release_is_not_taken_for_missed() {
    let fleet = Fleet::new(&[Kind::OneServer.event("job", "true", &[PAST])]);
    (0..30).filter(|number| ![10, 20].contains(number)).for_each(|number| fleet.tick(number).silent());
    assert_includes(&fleet.audit(&minute(0), &minute(29)), &json!({ "succeeded": 28, "missed": 2 }));
    Ran::of(fleet.program(&RELEASED).args(["run", "--at", &minute(10)])).ok();
    assert_includes(&fleet.audit(&minute(0), &minute(29)), &json!({ "succeeded": 29, "missed": 1 }));
}
