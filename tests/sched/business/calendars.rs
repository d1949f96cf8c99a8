//! `calendars`, `on_holiday` and `businessDay`. In 2026, 1 January is a Thursday.

use serde_json::json;

use super::slots;
use crate::fleet::Redis;
use crate::servers::HttpServer;
use crate::world::{World, assert_includes, column, event, schedule_file};

const NOTE_DATE: &str = "echo $SCHED_SLOT_DATE >> ran";

fn schedule(calendar: &str, keys: &[&str]) -> String {
    let job = event("job", NOTE_DATE, &[keys, &["calendar: office"]].concat());
    schedule_file(&format!("calendars:\n  office: {calendar}"), &[job])
}

fn tick_days(world: &World, year: u32, days: std::ops::RangeInclusive<u32>) {
    days.for_each(|day| world.tick_at(&format!("{year}-01-{day:02}T09:00:00Z")).silent());
}

#[test]
fn a_slot_on_a_closed_day_is_dropped_or_moved() {
    for (on_holiday, expected) in [
        ("skip", "2026-03-06T09:00 2026-04-06T09:00 2026-05-06T09:00"),
        ("previous", "2026-01-02T09:00 2026-02-05T09:00 2026-03-06T09:00"),
        ("next", "2026-01-07T09:00 2026-02-09T09:00 2026-03-06T09:00"),
    ] {
        let keys = ["cron: 0 9 6 * *", &format!("on_holiday: {on_holiday}")];
        let world = World::new(&schedule("{dates: [2026-01-05..2026-01-06, 02-06]}", &keys));
        assert_eq!(slots(&world, "job", "2026-01-01", 3), expected);
    }
}

#[test]
fn moved_slots_merge_even_from_the_day_of_a_clock_change() {
    let world =
        World::new(&schedule("{}", &["cron: 30 2 * * *", "timezone: Europe/Berlin", "on_holiday: next"]));
    assert_eq!(slots(&world, "job", "2026-03-27", 3), "2026-03-27T02:30 2026-03-30T02:30 2026-03-31T02:30");
    world.sched(&["check"]).ok().says("all is well");
    world.sched(&["list"]).says("moved forward from the closed days of `office`");

    let world = World::new(&schedule("{}", &["cron: ['0 9 * * *', '0 7 * * sun']", "on_holiday: next"]));
    assert_eq!(slots(&world, "job", "2026-01-03", 3), "2026-01-05T07:00 2026-01-05T09:00 2026-01-06T09:00");
}

#[test]
fn business_days_count_the_open_days() {
    let calendar = "{dates: [01-01, 2026-01-29], weekend: [fri, sat]}";
    for (frequency, expected) in [
        ("businessDay(3, '09:00')", "2026-01-06T09:00 2026-02-03T09:00"),
        ("businessDay(-1, '17:30')", "2026-01-28T17:30 2026-02-26T17:30"),
        ("business_day([1, -2])->at(6)", "2026-01-04T06:00 2026-01-27T06:00"),
        ("quarterly()->businessDay(1, '9:00')", "2026-01-04T09:00 2026-04-01T09:00"),
    ] {
        let world = World::new(&schedule(calendar, &[&format!("frequency: {frequency}")]));
        assert_eq!(slots(&world, "job", "2026-01-01", 2), expected, "{frequency}");
    }
    assert_eq!(slots(&World::empty(), "businessDay(3, '09:00')", "2026-01-01", 1), "2026-01-05T09:00");
    World::empty().sched(&["next", "businessDay(0)"]).exits(2).complains("`0` is no business day");
    World::empty().sched(&["next", "businessDay(1)->mondays()"]).exits(2).complains("both say which day");
}

#[test]
fn the_audit_goes_by_the_calendar_that_held_at_the_time() {
    let keys = ["cron: 0 9 * * *"];
    let world = World::new(&schedule("{dates: 2026-01-06}", &keys));
    tick_days(&world, 2026, 5..=7);
    world.schedule(&schedule("{dates: [2026-01-05, 2026-01-13]}", &keys));
    tick_days(&world, 2026, 8..=8);
    assert_eq!(world.lines("ran"), ["2026-01-05", "2026-01-07", "2026-01-08"]);
    let audit = world.audit("2026-01-05", "2026-01-14");
    assert_includes(&audit, &json!({"expected": 6, "succeeded": 3, "missed": 3}));
}

/// Each case runs on its first day, and then the holidays are edited so that the same work falls on a later one.
fn check_edits(place: &str, variable: &str) {
    let cases = [
        (["frequency: businessDay(3, '09:00')", "on_holiday: skip"], "", "01-02", 5),
        (["cron: 0 9 6 * *", "on_holiday: previous"], "01-06", "", 5),
        (["cron: 0 9 5 * *", "on_holiday: next"], "", "01-05", 5),
        (["cron: 0 9 7 * *", "on_holiday: previous"], "01-06..01-07", "01-07", 5),
    ];
    // The same weekdays, in the past and as a rehearsal.
    for (number, (year, (keys, before, after, day))) in
        [2026, 2082].into_iter().flat_map(|year| cases.map(|case| (year, case))).enumerate()
    {
        let with = |dates| {
            let text = schedule(&format!("{{dates: [{dates}]}}"), &[&keys[..], &[place]].concat());
            text.replace("app: shop", &format!("app: shop{number}"))
        };
        let world = World::new(&with(before)).set("SCHED_REDIS_URL", variable);
        tick_days(&world, year, 4..=day);
        world.schedule(&with(after));
        tick_days(&world, year, day + 1..=8);
        assert_eq!(world.lines("ran"), [format!("{year}-01-05")], "{keys:?}");
        let history = world.history();
        assert_eq!(column(&history, "outcome"), ["succeeded", "skipped"]);
        assert!(
            column(&history, "reason")[1].ends_with(&format!("fell to the slot at {year}-01-05T09:00:00Z"))
        );
        if year == 2026 {
            assert_includes(
                &world.audit("2026-01-01", "2026-01-31"),
                &json!({"succeeded": 1, "skipped": 1, "gaps": []}),
            );
        }
    }
}

#[test]
fn editing_a_calendar_never_runs_work_twice() {
    check_edits("on_one_server: false", "");
}

#[test]
#[ignore = "needs redis-server"]
fn editing_a_calendar_never_runs_shared_work_twice() {
    check_edits("on_one_server: true", &Redis::start("").url());
}

/// For each place where claims are kept, and each kind of slot that can move. Each has an app of its own.
fn for_each_movable(timings: [[&str; 2]; 2], check: impl Fn(&dyn Fn(&[&str]) -> World)) {
    let (redis, apps) = (Redis::start(""), std::cell::Cell::new(0));
    for (place, url) in [("on_one_server: false", String::new()), ("on_one_server: true", redis.url())] {
        for timing in timings {
            let new_world = |keys: &[&str]| {
                let keys = [&timing[..], keys, &[place, "calendar: office"]].concat();
                let child = event("child", "echo >> child", &["cron: 0 12 8 * *", "needs: job", place]);
                let text = schedule_file(
                    "calendars: {office: {file: days}}",
                    &[event("job", NOTE_DATE, &keys), child],
                );
                let app = format!("app: shop{}", apps.replace(apps.get() + 1));
                let world = World::new(&text.replace("app: shop", &app)).set("SCHED_REDIS_URL", &url);
                world.write("days", "2030-01-01");
                world.tick_at("2026-01-01T12:00:00Z").silent();
                world
            };
            check(&new_world);
        }
    }
}

/// Both are on 5 January, and on the 6th once the 5th is closed.
const MOVE_LATER: [[&str; 2]; 2] =
    [["frequency: businessDay(3, '09:00')", "on_holiday: skip"], ["cron: 0 9 5 * *", "on_holiday: next"]];

fn january(world: &World) -> serde_json::Value {
    world.json(&["audit", "job", "--since", "2026-01-01", "--until", "2026-01-31"]).remove(0)
}

#[test]
#[ignore = "needs redis-server"]
fn a_slot_that_is_served_late_and_the_one_that_an_edit_has_made_of_it_are_one_piece_of_work() {
    for_each_movable(MOVE_LATER, |new_world| {
        let world = new_world(&["catch_up: 5d", "catch_up_all: true"]);
        world.write("days", "2026-01-05");
        world.tick_at("2026-01-05T12:00:00Z").silent();
        let dry_run = world.sched(&["run", "--dry-run", "--at", "2026-01-06T09:00:00Z"]).ok();
        dry_run.says("job: would not run").says("fell to the slot at 2026-01-05T09:00:00Z");
        tick_days(&world, 2026, 6..=6);
        assert_eq!(world.lines("ran"), ["2026-01-05"]);

        // The first is missed, so the second does the work.
        let world = new_world(&[]);
        world.tick_at("2026-01-05T12:00:00Z").silent();
        world.write("days", "2026-01-05");
        tick_days(&world, 2026, 6..=6);
        assert_includes(&january(&world), &json!({"succeeded": 1, "skipped": 1, "gaps": []}));
        for again in [&[][..], &["--again"]] {
            let range = ["--since", "2026-01-05", "--until", "2026-01-05T23:00"];
            world.sched(&[&["backfill", "job"], &range[..], again].concat());
        }
        assert_eq!(world.lines("ran"), ["2026-01-06"]);
    });
}

#[test]
#[ignore = "needs redis-server"]
fn a_slot_that_has_no_work_left_cannot_be_missed() {
    for_each_movable(MOVE_LATER, |new_world| {
        let world = new_world(&["catch_up: true"]);
        tick_days(&world, 2026, 5..=5);
        world.write("days", "2026-01-05");
        world.tick_at("2026-01-05T12:00:00Z").silent();
        world.tick_at("2026-01-08T12:00:00Z").silent();
        assert_eq!((world.lines("ran").len(), world.lines("child").len()), (1, 1));
        assert_includes(&january(&world), &json!({"succeeded": 1, "skipped": 1, "gaps": []}));
        world.sched(&["status", "--at", "2026-01-08T12:00:00Z"]).ok();
    });
}

#[test]
#[ignore = "needs redis-server"]
fn work_that_an_edit_moves_into_the_past_is_missed() {
    // Both move from 7 January to the 6th.
    let timings = [
        ["frequency: businessDay(-18, '09:00')", "on_holiday: skip"],
        ["cron: 0 9 7 * *", "on_holiday: previous"],
    ];
    for_each_movable(timings, |new_world| {
        let [plain, catching_up] = [&[][..], &["catch_up: 5d"]].map(|keys| {
            let world = new_world(keys);
            world.tick_at("2026-01-06T12:00:00Z").silent();
            world.write("days", "2026-01-07");
            world.tick_at("2026-01-06T12:01:00Z").silent();
            world.tick_at("2026-01-08T12:00:00Z");
            world
        });
        assert_eq!(
            (catching_up.lines("ran"), catching_up.has("child")),
            (vec!["2026-01-06".to_owned()], true)
        );
        assert!(!plain.has("ran") && !plain.has("child"));
        plain.sched(&["status", "--at", "2026-01-08T12:00:00Z"]).exits(1).says("2026-01-06T09:00");
        assert_includes(&january(&plain), &json!({"expected": 1, "missed": 1}));
        plain.sched(&["backfill", "job", "--since", "2026-01-01", "--until", "2026-01-31"]).ok();
        assert_eq!(plain.lines("ran"), ["2026-01-06"]);
        assert_includes(&january(&plain), &json!({"succeeded": 1, "gaps": []}));
    });
}

#[test]
fn a_slot_that_also_stands_for_new_work_runs() {
    let keys = ["cron: 0 9 * * *", "on_holiday: next"];
    let world = World::new(&schedule("{}", &keys));
    tick_days(&world, 2026, 6..=6);
    world.schedule(&schedule("{dates: 01-06}", &keys));
    tick_days(&world, 2026, 7..=7);
    assert_eq!(world.lines("ran"), ["2026-01-06", "2026-01-07"]);
}

#[test]
fn a_missing_calendar_stops_only_its_events_and_alerts() {
    let server = HttpServer::start();
    let head = format!(
        "defaults: {{alert_webhook: '{}'}}\ncalendars:\n  office:\n    file: holidays.txt",
        server.url
    );
    let events = [event("bill", NOTE_DATE, &["calendar: office"]), event("other", "echo >> other", &[])];
    let world = World::new(&schedule_file(&head, &events));
    world.write("holidays.txt", "12-25\n");
    world.tick(0).silent();
    std::fs::remove_file(world.path("holidays.txt")).unwrap();
    let tick =
        world.tick(1).exits(2).complains("main.yaml:5: error: key `calendars`: `office`: cannot read ");
    tick.complains("main.yaml:9: error: event `bill`, key `calendar`: `office` has a mistake");
    assert_eq!((world.lines("ran").len(), world.lines("other").len()), (1, 2));
    world.sched(&["status"]).exits(1);
    assert!(server.requests().iter().any(|request| request.body.contains("holidays.txt")));
}

#[test]
fn any_file_of_the_app_may_declare_it() {
    let world = World::with_job("true", &["cron: 0 9 * * *", "calendar: office"]);
    world
        .sched(&["check"])
        .exits(2)
        .says("main.yaml:6: error: event `job`, key `calendar`: this app has no `office`");
    world.write("schedules/z.yaml", "app: shop\ncalendars: {office: {dates: 01-01}}\nevents: []");
    assert_eq!(slots(&world, "job", "2026-01-01", 1), "2026-01-02T09:00");
    world.write("schedules/y.yaml", "app: shop\ncalendars: {office: {dates: 01-01}}\nevents: []");
    world.sched(&["check"]).ok();
    world.write("schedules/y.yaml", "app: shop\ncalendars: {office: {dates: 01-02}}\nevents: []");
    world.sched(&["check"]).exits(2).says("y.yaml:2 declares it differently").says("0 valid events");
}

#[test]
fn mistakes_in_a_calendar_are_named() {
    for (calendar, message) in [
        ("holidays.ics", "write it like {file: holidays.ics}"),
        ("{files: a.ics}", "unknown key `files`; did you mean `file`?"),
        ("{file: }", "`file` names no file"),
        ("{file: schedules}", "it is not a file"),
        ("{dates: [2027-02-30]}", "`2027-02-30` is not a date"),
        ("{dates: [31-12]}", "`31-12` is not a month and a day"),
        ("{weekend: sun-sat}", "no day would be open"),
    ] {
        World::new(&schedule(calendar, &[]))
            .sched(&["check"])
            .exits(2)
            .says("main.yaml:3: error")
            .says(message);
    }
    World::with_job("true", &["on_holiday: next"])
        .sched(&["check"])
        .exits(2)
        .says("say which days are closed");
}

#[test]
fn check_warns_of_a_calendar_that_is_about_to_go_stale() {
    let in_days = |days| (chrono::Utc::now() + chrono::TimeDelta::days(days)).format("%F").to_string();
    let world = World::new(&schedule("{file: holidays.txt, dates: 12-31}", &[]));
    for (last, warning) in [(20, "its last holiday is"), (-20, "its last holiday was"), (200, "all is well")]
    {
        world.write("holidays.txt", format!("2020-01-01\n{}\n", in_days(last)));
        world.sched(&["check"]).ok().says(warning);
    }
    World::new(&schedule("{dates: [2020-01-01, 12-25]}", &[])).sched(&["check"]).says("all is well");
    World::new(&schedule("{dates: 2020-01-01}", &["ignore_warnings: stale_calendar"]))
        .sched(&["check"])
        .says("all is well");
    let forgetful =
        schedule_file("calendars: {office: {}}", &[event("job", "true", &["frequency: businessDay(1)"])]);
    World::new(&forgetful).sched(&["check"]).ok().says("counts holidays as business days");
}

#[test]
fn work_follows_an_edit_of_the_file() {
    let world = World::new(&schedule("{file: holidays.txt, weekend: []}", &["cron: '* * * * * *'"]));
    world.write("holidays.txt", "01-01..12-31\n");
    let _work = world.start(&["work"]);
    world.await_text("work.out", "working: 1 event");
    assert!(!world.has("ran"));
    world.write("holidays.txt", "2020-01-01\n");
    world.await_file("ran");
}
