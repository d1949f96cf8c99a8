//! What a release has stored opens, whole, in this one. `tests/fixtures/make` made the fixtures.

mod everything;

use serde_json::Value;

use crate::fleet::Redis;
use crate::laravel::Shop;
use crate::servers::HttpServer;
use crate::world::{World, assert_includes, column, outcomes_of};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// With the events whose lines pass the test.
fn restored(wanted: fn(&str) -> bool) -> World {
    let schedule = include_str!("../../fixtures/format-1/schedule.yaml")
        .lines()
        .filter(|line| !line.contains("name:") || wanted(line));
    let world =
        World::new(&schedule.collect::<Vec<_>>().join("\n")).set("FIXTURE", &format!("{FIXTURES}/format-1"));
    world.shell("cp -R \"$FIXTURE/state\" state").ok();
    world
}

/// Newest first.
/// The claims, the time of registration and the pauses still hold, for the events with this prefix.
fn assert_claims_and_pauses_hold(world: &World, prefix: &str) {
    let [good, held] = ["good", "held"].map(|name| format!("{prefix}{name}"));
    assert_eq!(world.sched(&["logs", &good]).ok().out, "fine\n");
    assert_eq!(world.sched(&["logs", &format!("{prefix}bad")]).ok().out, "broken\n");
    world.tick_at("2026-01-05T10:00Z");
    world.tick_at("2026-01-05T11:00Z");
    assert_eq!(
        [&good, &held].map(|event| outcomes_of(world, event)),
        ["succeeded succeeded", "skipped skipped"]
    );
    world.tick_at("2026-01-05T12:30Z");
    assert_eq!(column(&world.json(&["history", &good]), "trigger"), ["catch_up", "schedule", "schedule"]);
    let listed = world.json(&["list"]);
    assert_eq!(column(&listed, "paused")[..3], ["false", "false", "true"]);
    assert_eq!(column(&listed, "run_count")[0], "3");
    assert!(!world.is_locked());
}

#[test]
fn a_state_folder_of_format_1_opens() {
    let world = restored(|line| !line.contains("shared"));
    assert_eq!(outcomes_of(&world, "bad"), "failed failed failed failed");
    world.tick_at("2026-01-05T11:01Z").ok().complains("shop/crash lost").complains("last words");
    let run = &world.json(&["history", "bad"])[0];
    assert_eq!(
        ["slot", "attempt", "exit_code", "host"].map(|key| run[key].to_string()),
        ["\"2026-01-05T11:00:00Z\"", "2", "3", "\"host-a\""]
    );
    assert_claims_and_pauses_hold(&world, "");
}

#[test]
#[ignore = "needs redis-server"]
fn redis_keys_of_format_1_open_and_so_does_a_result_that_waits_for_them() {
    let redis = Redis::start("");
    redis.ask(&format!("--pipe < '{FIXTURES}/format-1/redis.resp'"));
    let world = restored(|line| line.contains("shared")).set("SCHED_REDIS_URL", &redis.url());
    assert_eq!(column(&world.json(&["history", "shared-bad"]), "host"), ["node-a"; 2]);
    world.tick_at("2026-01-05T11:01Z").ok().complains("shop/shared-crash lost");
    assert_eq!(
        ["shared-crash", "shared-late"].map(|event| outcomes_of(&world, event)),
        ["lost", "succeeded"]
    );
    // From here on, only Redis knows.
    world.shell("rm -r state").ok();
    assert_eq!(world.sched(&["logs", "shared-late"]).out, "late\n");
    assert_claims_and_pauses_hold(&world, "shared-");
}

#[test]
#[ignore = "needs redis-server"]
fn limits_pauses_retries_alerts_and_lost_runs_of_format_1_carry_over() {
    let fixture = format!("{FIXTURES}/format-1-full");
    let (redis, server) = (Redis::start(""), HttpServer::start());
    redis.ask(&format!("--pipe < '{fixture}/redis.resp'"));
    let world = World::new(include_str!("../../fixtures/format-1-full/schedule.yaml"))
        .set("FIXTURE", &fixture)
        .set("SCHED_REDIS_URL", &redis.url())
        .set("HOOK", &server.url);
    world.shell("cp -R \"$FIXTURE/state\" state").ok();

    let released: Vec<Value> =
        serde_json::from_str(include_str!("../../fixtures/format-1-full/history.json")).unwrap();
    let history = world.history();
    for record in &released {
        assert_includes(history.iter().find(|own| own["id"] == record["id"]).unwrap(), record);
    }
    assert_eq!(world.sched(&["logs", "routed-retried"]).ok().out, "attempt 2\n");

    // The slots that the release claimed stay claimed, and the first tick closes what it left open.
    world.tick_at("2026-01-05T11:00Z").ok().complains("shop/lost lost").complains("shop/shared-lost lost");
    let alerts = || {
        let bodies = server.requests().into_iter().map(|request| request.body.parse::<Value>().unwrap());
        let mut alerts: Vec<_> =
            bodies.map(|body| format!("{} {}", body["event"], body["healthy"])).collect();
        alerts.sort();
        alerts
    };
    assert_eq!(alerts(), [r#""alert-pending" false"#, r#""shared-alert-pending" false"#]);
    assert_eq!(outcomes_of(&world, "shared-late"), "succeeded");
    assert_eq!(outcomes_of(&world, "routed-shards"), ["succeeded"; 4].join(" "));
    for prefix in ["", "shared-"] {
        assert_eq!(outcomes_of(&world, &format!("{prefix}lost")), "lost");
        assert_eq!(outcomes_of(&world, &format!("{prefix}lost-retry")), "lost failed");
        assert_eq!(outcomes_of(&world, &format!("{prefix}retried")), "succeeded failed succeeded failed");
    }

    // A missed slot is found only if the timing has the signature that the release gave it.
    world.tick_at("2026-01-05T12:30Z").silent();
    for event in ["window", "night", "chain", "shared-window", "shared-night", "shared-host-zone"] {
        let triggers = column(&world.json(&["history", event]), "trigger");
        assert_eq!(triggers, ["catch_up", "schedule", "schedule"], "{event}");
    }
    let mut listed = world.json(&["list"]);
    listed.retain(|event| event["paused"] == true);
    assert_eq!(column(&listed, "name"), ["paused", "shared-paused", "routed-paused"]);
    assert!(!world.is_locked());

    world.go();
    world.sched(&["test", "alert-sent"]).ok();
    world.sched(&["test", "shared-alert-sent"]).ok();
    assert_eq!([&alerts()[1], &alerts()[3]], [r#""alert-sent" true"#, r#""shared-alert-sent" true"#]);
}

#[test]
fn a_timing_is_stored_as_the_text_of_format_1() {
    const WINDOW: &str = "Window { start: TimeOfDay(32400), end: TimeOfDay(63015) }";
    let (days, between) = ("days: [mon, fri]", "between: ['09:00', '17:30:15']");
    let (berlin, shared) = ("timezone: Europe/Berlin", "on_one_server: true");
    let cases: [(&[&str], String); 7] = [
        (&[berlin], "* * * * *|Europe/Berlin|[]".to_owned()),
        (&["enabled: false"], String::new()),
        (&[berlin, between, days], format!("* * * * *|Europe/Berlin|[Days(Bits(34)), Between({WINDOW})]")),
        (
            &[berlin, "unless_between: ['09:00', '17:30:15']"],
            format!("* * * * *|Europe/Berlin|[UnlessBetween({WINDOW})]"),
        ),
        (
            &[berlin, "frequency: hourly()->between('9:00', '17:30:15')"],
            format!("hourly()->between('9:00', '17:30:15')|Europe/Berlin|[Between({WINDOW})]"),
        ),
        (&[berlin, shared, days], "* * * * *|Europe/Berlin|[Days(Bits(34))] shared".to_owned()),
        (&[shared, days], "* * * * *|[Days(Bits(34))] shared".to_owned()),
    ];
    for (keys, expected) in cases {
        let world = World::with_job("true", keys);
        world.tick(0);
        let database = world.database();
        let stored: String = database.query_row("SELECT timing FROM events", [], |row| row.get(0)).unwrap();
        assert_eq!(stored, expected);
    }
}

#[test]
fn a_journal_of_format_1_gives_its_claims_and_records_with_or_without_its_database() {
    for (fault, good, bad) in
        [("true", "succeeded succeeded", "failed failed"), ("rm state/state.db", "succeeded", "failed")]
    {
        let world = World::new(include_str!("../../fixtures/format-1-journal/schedule.yaml"))
            .set("FIXTURE", &format!("{FIXTURES}/format-1-journal"));
        world.shell(&format!("cp -R \"$FIXTURE/state\" state; {fault}")).ok();
        world.tick_at("2026-01-05T10:00Z").ok();
        world.tick_at("2026-01-05T11:00Z").ok();
        assert_eq!(["good", "bad"].map(|event| outcomes_of(&world, event)), [good, bad]);
        assert_eq!(world.sched(&["logs", "bad"]).ok().out, "broken\n");
    }
}

#[test]
fn alerts_that_were_stored_undelivered_reach_the_addresses_that_were_stored() {
    let server = HttpServer::start();
    let world = World::new(include_str!("../../fixtures/format-1-alerts/schedule.yaml"))
        .set("FIXTURE", &format!("{FIXTURES}/format-1-alerts"))
        .set("HOOK", &server.url);
    world.shell("cp -R \"$FIXTURE/state\" state").ok();
    world.sched(&["run", "-s", "/srv/sched-fixture/main.yaml"]).exits(2);
    world.tick_at("2026-01-05T10:02Z").ok();
    assert_eq!(column(&server.bodies(), "said"), [" on host-a: false, ", "bad on host-a: false, broken"]);
    assert!(server.requests()[0].headers.contains("x-team: ops"));
}

#[test]
#[ignore = "needs redis-server"]
fn results_timings_renames_and_a_pause_with_a_reason_of_format_1_carry_over() {
    let (fixture, redis) = (format!("{FIXTURES}/format-1-results"), Redis::start(""));
    redis.ask(&format!("--pipe < '{fixture}/redis.resp'"));
    let schedule = include_str!("../../fixtures/format-1-results/schedule.yaml");
    let world = World::new(&schedule.replace("renamed_from", "description"))
        .set("FIXTURE", &fixture)
        .set("SCHED_REDIS_URL", &redis.url());
    world.shell("cp -R \"$FIXTURE/state\" state").ok();
    for (event, listed) in ["own", "shared"].into_iter().zip(world.json(&["list"])) {
        let audit =
            world.json(&["audit", event, "--since", "2026-01-05", "--until", "2026-01-05 10:06"]).remove(0);
        assert_includes(&audit, &serde_json::json!({ "expected": 6, "succeeded": 3, "unknown": 0 }));
        assert_eq!(column(audit["gaps"].as_array().unwrap(), "result"), ["missed", "failed", "skipped"]);
        assert_eq!(outcomes_of(&world, event), "skipped succeeded failed succeeded");
        assert_eq!(listed["pause"]["reason"], "moving");
    }
}

/// Two ticks wrote it, the second with the generator failing. `list` had the event `printed`.
#[test]
#[ignore = "needs php-laravel-framework"]
fn the_kept_answers_of_format_1_serve_and_their_tasks_keep_their_names_and_ids() {
    let shop = Shop::new(
        "$schedule->command('say a')->dailyAt('17:00'); $schedule->command('say a')->dailyAt('09:00');",
    );
    shop.schedule(include_str!("../../fixtures/format-1-generators/schedule.yaml"));
    shop.shell(&format!("cp -R '{FIXTURES}/format-1-generators/state' state")).ok();
    shop.sched(&["status"]).exits(1).says("cat: list: No such file");
    assert_eq!(column(&shop.json(&["list"]), "name"), ["printed", "say:2", "say"]);

    // An imported schedule holds such ids.
    shop.schedule(
        "events: [{name: a, frequency: never, laravel_task: {path: shop, id: artisan.dc01c6b7-c748d946-1}}]",
    );
    shop.sched(&["test", "a"]).ok().says("a");
}
