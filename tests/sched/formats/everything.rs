//! The fixture with all that this release stores, and the checks that nothing is stored without a fixture.

use std::collections::BTreeSet;
use std::fs;

use rusqlite::Connection;
use serde_json::{Value, json};

use super::FIXTURES;
use crate::fleet::Redis;
use crate::servers::HttpServer;
use crate::upgrade::RELEASED;
use crate::world::{Ran, World, assert_includes, column, event, minute, outcomes_of, schedule_file};

const SCHEDULE: &str = include_str!("../../fixtures/format-1-everything/schedule.yaml");

fn files_of_fixtures(name: &str) -> impl Iterator<Item = Vec<u8>> {
    fs::read_dir(FIXTURES)
        .unwrap()
        .filter_map(move |fixture| fs::read(fixture.unwrap().path().join(name)).ok())
}

#[test]
fn each_column_has_a_value_in_some_fixture() {
    let world = World::with_job("true", &[]);
    world.tick(0).silent();
    let database = world.database();
    let query = "SELECT 'SELECT 1 FROM ' || t.name || ' WHERE ' || c.name || ' NOT NULL AND '
        || c.name || ' IS NOT ' || coalesce(c.dflt_value, 'NULL')
        FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'";
    let mut statement = database.prepare(query).unwrap();
    let mut searches: Vec<String> =
        statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
    assert!(searches.iter().any(|search| search.contains("requested_by")), "{searches:#?}");
    for (number, bytes) in files_of_fixtures("state/state.db").enumerate() {
        world.write(&format!("{number}.db"), bytes);
        let fixture = Connection::open(world.path(&format!("{number}.db"))).unwrap();
        searches.retain(|search| fixture.query_row(search, [], |_| Ok(())).is_err());
    }
    assert!(searches.is_empty(), "tests/fixtures/make must write a fixture that answers {searches:#?}");
}

#[test]
fn each_kind_of_key_in_redis_is_in_some_fixture() {
    // These expire within seconds.
    let mut stored = BTreeSet::from(["recovering", "twins"].map(String::from));
    let kind =
        |key: &str| key.chars().take_while(|letter| letter.is_ascii_lowercase() || *letter == '_').collect();
    for bytes in files_of_fixtures("redis.resp") {
        stored.extend(String::from_utf8_lossy(&bytes).split("sched:{shop}:").skip(1).map(kind));
    }
    let mut used = BTreeSet::<String>::new();
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/cluster/lua")).unwrap() {
        let script = fs::read_to_string(file.unwrap().path()).unwrap();
        // As in `call('ZADD', 'results:' .. event`.
        let keys = script.split(" call('").filter_map(|call| call.split_once('\'')?.1.strip_prefix(", '"));
        used.extend(keys.map(kind).filter(|kind: &String| !kind.is_empty()));
    }
    assert!(used.contains("results") && used.contains("labels"), "{used:?}");
    assert!(used.is_subset(&stored), "no fixture has {:?}", used.difference(&stored));
}

fn restored(redis: &Redis) -> World {
    let fixture = format!("{FIXTURES}/format-1-everything");
    redis.ask(&format!("--pipe < '{fixture}/redis.resp'"));
    let world = World::new(SCHEDULE).set("FIXTURE", &fixture).set("SCHED_REDIS_URL", &redis.url());
    world.shell("cp -R \"$FIXTURE/state\" state; touch go").ok();
    world
}

/// Those that were given when the fixture was made.
fn assert_same_answers(world: &World) {
    let history = world.history();
    let records: Vec<Value> =
        serde_json::from_str(include_str!("../../fixtures/format-1-everything/history.json")).unwrap();
    for record in &records {
        assert_includes(history.iter().find(|own| own["id"] == record["id"]).unwrap(), record);
    }
    let audit = world.json(&["audit", "--since", "2026-01-05T09:00Z", "--until", "2026-01-05T12:59Z"]);
    let stored = include_str!("../../fixtures/format-1-everything/audit.json");
    // One test gives the holders a timing.
    let others = |audits: Vec<Value>| {
        audits.into_iter().filter(|audit| !audit["event"].to_string().contains("holder"))
    };
    assert_includes(&others(audit).collect(), &others(serde_json::from_str(stored).unwrap()).collect());
}

#[test]
#[ignore = "needs redis-server"]
fn all_that_this_release_stores_carries_over() {
    let (redis, server) = (Redis::start(""), HttpServer::start());
    let world = restored(&redis).set("HOOK", &server.url);
    assert_same_answers(&world);
    assert_eq!(world.sched(&["logs", "shared-renamed"]).ok().out, format!("{}\n", minute(120)));

    // The first tick closes what was open, sends the alerts that were owed, and retries the run that was cut short.
    let tick = |number| world.sched(&["run", "--wait", "--at", &minute(number)]);
    tick(166).complains("shop/holder lost").complains("shop/shared-holder lost").complains("its hooks");
    assert_eq!(outcomes_of(&world, "restarted"), "succeeded interrupted");
    let alerted = || BTreeSet::from_iter(column(&server.bodies(), "event"));
    assert_eq!(Vec::from_iter(alerted()), ["failed-twice", "shared-failed-twice"]);
    assert!(!world.is_locked() && world.json(&["ps"]).is_empty());

    // No slot runs again, not even the business day's when the calendar moves it, and pauses hold.
    world.schedule(&SCHEDULE.replace("[2026-01-01]", "[2026-01-01, 2026-01-02]"));
    let runs = world.history().len();
    [0, 120].into_iter().for_each(|number| _ = tick(number));
    assert_eq!(world.history().len(), runs);
    tick(180);
    world.sched(&["run", "--wait", "--at", "2026-01-06T10:00Z"]);
    for prefix in ["", "shared-"] {
        let named = |name: &str| format!("{prefix}{name}");
        let latest = |name| world.json(&["history", &named(name)]).remove(0);
        assert_eq!(outcomes_of(&world, &named("closing")), "skipped succeeded");
        assert_eq!(outcomes_of(&world, &named("renamed")), ["succeeded"; 3].join(" "));
        assert_eq!(latest("child")["outcome"], "succeeded");
        assert_eq!(latest("paused")["reason"], "the event is paused");
        assert_includes(&latest("holder"), &json!({"params": {"region": "us"}, "outcome": "lost"}));
        assert!(latest("holder")["requested_by"].is_string());
        assert_eq!(latest("retrying")["attempt"], 2);
        // With the failure that was stored, this one reaches `alert_after`.
        world.sched(&["test", &named("failed-once")]).exits(137);
        assert!(alerted().contains(&named("failed-once")));
    }
    let pauses = world.json(&["list"]).into_iter().filter(|event| event["paused"] == true);
    let pause = json!({"pause": {"until": "2099-01-02T00:00:00Z", "reason": "moving", "by": "root@host-a"}});
    assert_includes(&pauses.collect(), &json!([pause, pause]));
}

#[test]
fn the_stored_record_of_a_unit_leads_to_its_schedule() {
    let world = World::empty().set("SCHED_STATE_DIR", "");
    let records = fs::read_dir(format!("{FIXTURES}/format-1-everything/state/installed")).unwrap();
    for record in records.map(Result::unwrap) {
        let text = fs::read_to_string(record.path()).unwrap().replace("/srv", world.root().to_str().unwrap());
        world.write(&format!(".local/state/sched/installed/{}", record.file_name().display()), text);
    }
    world.write("shop/main.yaml", schedule_file("", &[event("found", "true", &[])]));
    assert_eq!(column(&world.json(&["list"]), "name"), ["found"]);
}

#[test]
#[ignore = "needs redis-server and git"]
fn the_last_release_uses_all_that_this_one_stores_and_loses_none_of_it() {
    let redis = Redis::start("");
    let world = restored(&redis);
    let mut events = Vec::new();
    for name in ["export", "renamed", "paused", "holder"] {
        let keys = ["cron: 0 0 10-23 5 jan ? 2026", "without_overlapping: true", "on_one_server: true"];
        events.push(event(name, "echo $SCHED_EVENT >> ran", &keys[..2]));
        events.push(event(&format!("shared-{name}"), "echo $SCHED_EVENT >> ran", &keys));
    }
    world.write("old.yaml", schedule_file("keep_days: 36500", &events));
    let released =
        |arguments: &[&str]| Ran::of(world.program(&RELEASED).args(arguments).args(["-s", "old.yaml"]));
    let ids = |records: &[Value]| BTreeSet::from_iter(column(records, "id"));
    assert_eq!(ids(&released(&["history", "--json"]).ok().json::<Vec<_>>()), ids(&world.history()));
    assert_eq!(released(&["logs", "shared-renamed"]).ok().out, format!("{}\n", minute(120)));

    // Only the holders have not served this slot, and the locks of their lost runs are free.
    let tick = |number| released(&["run", "--at", &minute(number)]).ok();
    tick(120).complains("shop/holder lost").complains("shop/shared-holder lost");
    let ran = || BTreeSet::from_iter(world.lines("ran"));
    assert_eq!(Vec::from_iter(ran()), ["holder", "shared-holder"]);
    tick(180);
    assert_eq!((world.lines("ran").len(), ran().iter().any(|name| name.ends_with("paused"))), (8, false));
    assert_same_answers(&world);
}
