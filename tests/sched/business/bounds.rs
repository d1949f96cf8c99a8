//! `once`, `starts_at`, `ends_at` and lists of timings.

use serde_json::json;

use super::slots;
use crate::world::{World, assert_includes, minute};

#[test]
fn a_list_joins_the_slots_of_its_timings_and_runs_a_common_one_once() {
    let world = World::with_job("echo $SCHED_SLOT >> ran", &["cron: ['*/2 * * * *', '*/3 * * * *']"]);
    (0..7).for_each(|number| world.tick(number).silent());
    assert_eq!(world.lines("ran"), [0, 2, 3, 4, 6].map(minute));
    assert_includes(
        &world.audit(&minute(0), &minute(10)),
        &json!({"expected": 8, "succeeded": 5, "missed": 3}),
    );

    let keys = [
        r#"frequency: ["weekdays()->dailyAt('09:00')", "hourly()->between('11:30', '12:30')"]"#,
        "days: [fri, sat]",
    ];
    let world = World::with_job("true", &keys);
    assert_eq!(
        slots(&world, "job", "2027-01-01", 4),
        "2027-01-01T09:00 2027-01-01T12:00 2027-01-02T12:00 2027-01-08T09:00"
    );
}

#[test]
fn bounds_are_in_the_events_zone_and_include_both_ends() {
    let keys =
        ["cron: 0 */12 * * *", "timezone: Asia/Tokyo", "starts_at: 2027-03-01 12:00", "ends_at: 2027-03-02"];
    let world = World::with_job("true", &keys);
    assert_eq!(slots(&world, "job", "2026-01-01", 9), "2027-03-01T12:00 2027-03-02T00:00 2027-03-02T12:00");
    world
        .sched(&["list", "--at", "2026-01-01"])
        .ok()
        .says("from 2027-03-01 12:00; until 2027-03-02 23:59:59");
    world.sched(&["list", "--at", "2027-03-03"]).ok().says("done");
}

#[test]
fn slots_outside_the_bounds_are_not_missed_and_no_success_is_expected_there() {
    let bounds = [format!("starts_at: {}", minute(2)), format!("ends_at: {}", minute(3))];
    let world =
        World::with_job("true", &[&bounds[0], &bounds[1], "expect_success_within: 10m", "catch_up: true"]);
    (0..6).for_each(|number| world.tick(number).silent());
    assert_eq!(world.results(0..6), ["-", "-", "succeeded", "succeeded", "-", "-"]);
    let healthy_at = |world: &World, time: &str| {
        world.sched(&["status", "--json", "--at", time]).json::<serde_json::Value>()["events"][0]["healthy"]
            .clone()
    };
    assert_eq!(healthy_at(&world, "2090-01-01"), true);

    let world = World::with_job("true", &["starts_at: 2090-01-01", "expect_success_within: 10m"]);
    world.tick(0).silent();
    assert_eq!(healthy_at(&world, "2089-12-31"), true);
    world.sched(&["status", "--at", "2090-01-02"]).exits(1).says("no run has succeeded within 10m");
}

#[test]
fn once_runs_once_and_is_then_listed_as_done() {
    let world = World::new(
        "{defaults: {cron: '@daily'}, events: [{name: job, command: echo >> ran, once: 2026-01-05 10:01}]}",
    );
    assert_includes(&world.json(&["list", "--at", &minute(0)])[0], &json!({"done": false}));
    [0, 1, 1, 2].into_iter().for_each(|number| world.tick(number).silent());
    assert_eq!(world.lines("ran").len(), 1);
    assert_includes(&world.json(&["list"])[0], &json!({"done": true, "next_run": null}));
    world.sched(&["list"]).ok().says("done");
    world.sched(&["check"]).ok().says("all is well");
    world.sched(&["status"]).ok();
}

#[test]
fn a_once_that_was_missed_is_unhealthy_until_it_is_made_up() {
    let world = World::new("events: [{name: job, command: echo >> ran, once: 2026-01-05 10:01}]");
    [0, 5].into_iter().for_each(|number| world.tick(number).silent());
    world.sched(&["status"]).exits(1).says("went unserved");
    world.sched(&["backfill", "job", "--since", &minute(0)]).ok();
    world.sched(&["status"]).ok();
    assert_eq!(world.lines("ran").len(), 1);
}

#[test]
fn mistakes_name_their_line() {
    for (keys, message) in [
        ("once: tomorrow", "4: error: event `job`, key `once`: `tomorrow` is not a time"),
        (
            "once: 2027-01-01\n  cron: '@daily'",
            "5: error: event `job`, key `cron`: give either `once` or `cron`",
        ),
        (
            "cron: '@daily'\n  starts_at: 2027-02-01\n  ends_at: 2027-01-31",
            "6: error: event `job`, key `ends_at`: it is earlier",
        ),
        (
            "cron: '@reboot'\n  ends_at: 2027-01-31",
            "5: error: event `job`, key `ends_at`: the timing has no slots",
        ),
        ("cron: []", "4: error: event `job`, key `cron`: the list is empty"),
        ("cron:\n  - 0 9 * * *\n  - 0 25 * * *", "6: error: event `job`, key `cron`: hour `25`"),
        ("cron: [0 9,17 * * *]", "a timing with a comma needs quotes"),
        ("cron: ['@reboot', '@daily']", "@reboot cannot be in a list"),
        ("cron: ['TZ=Asia/Tokyo @daily', '@daily']", "the timings of a list share one zone"),
    ] {
        World::new(&format!("events:\n- name: job\n  command: 'true'\n  {keys}\n"))
            .sched(&["check"])
            .exits(2)
            .says(message);
    }
}
