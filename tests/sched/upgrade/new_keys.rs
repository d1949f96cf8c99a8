//! What a host of the last release does with what only this build knows, as docs/guides/upgrade.md states it.

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::Value;

use super::RELEASED;
use crate::fleet::Fleet;
use crate::scenarios::Kind;
use crate::servers::HttpServer;
use crate::world::{Ran, SCHED, World, column, event, eventually, minute, schedule_file};

const NOTE: &str = "echo $SCHED_EVENT >> ran";

fn released(world: &World, arguments: &[&str]) -> Ran {
    Ran::of(world.program(&RELEASED).args(arguments))
}

/// Those at this place of the JSON Schema, which the guide must name.
fn new_keys(place: &str) -> Vec<String> {
    let [own, old] = [SCHED, &RELEASED].map(|binary| {
        let schema: Value = Ran::of(World::empty().program(binary).arg("schema")).json();
        let keys = schema.pointer(place).unwrap().as_object().unwrap().keys();
        BTreeSet::from_iter(keys.filter(|key| !key.contains(char::is_uppercase)).cloned())
    });
    assert!(own.is_superset(&old) && own != old, "{old:?}");
    let keys = Vec::from_iter(own.difference(&old).cloned());
    let guide = include_str!("../../../docs/guides/upgrade.md");
    keys.iter().for_each(|key| assert!(guide.contains(&format!("`{key}`")), "the guide lacks `{key}`"));
    keys
}

#[test]
#[ignore = "needs git"]
fn a_new_key_or_form_of_value_holds_back_its_event_alone() {
    let forms = [
        "cron: ['0 * * * *', '5 * * * *']",
        "frequency: [hourly, daily]",
        "frequency: businessDay(3, '10:00')",
        "frequency: dailyAt('10am')",
        "frequency: hourly()->withoutOverlapping()",
        "alert_webhook: {url: '${HOOK}', format: ntfy}",
        "ignore_warnings: ampersand",
    ];
    let declare = |keys: &[&str]| {
        let events =
            keys.iter().enumerate().map(|(number, key)| event(&format!("new-{number}"), NOTE, &[key]));
        World::with_events(&Vec::from_iter(events.chain([event("plain", NOTE, &[])])))
    };
    declare(&forms).sched(&["check"]).ok();

    let keys = new_keys("/definitions/settings/properties").into_iter().map(|key| format!("{key}: null"));
    let keys = Vec::from_iter(keys);
    let keys = Vec::from_iter(keys.iter().map(String::as_str).chain(forms));
    let world = declare(&keys);
    let errors = released(&world, &["check", "--json"]).exits(2).json::<Vec<Value>>();
    assert_eq!(column(&errors, "key"), Vec::from_iter(keys.iter().map(|key| key.split(':').next().unwrap())));
    released(&world, &["run", "--at", &minute(0)]).exits(2).complains("unknown key");
    assert_eq!(world.lines("ran"), ["plain"]);
}

#[test]
#[ignore = "needs git"]
fn a_new_key_at_the_top_is_left_out_and_one_in_defaults_holds_back_its_file() {
    let head: String = new_keys("/properties").iter().map(|key| format!("{key}: null\n")).collect();
    let head = head.replace("events_from: null", "events_from: touch asked");
    let world = World::new(&schedule_file(&head, &[event("plain", NOTE, &[])]));
    world.write("schedules/other.yaml", schedule_file("defaults: {nice: 5}", &[event("other", NOTE, &[])]));
    let tick = released(&world, &["run", "--at", &minute(0)]).exits(2);
    assert_eq!(tick.err.matches("unknown key").count(), head.lines().count() + 1);
    assert_eq!((world.read("ran"), world.has("asked")), ("plain\n".to_owned(), false));
}

#[test]
#[ignore = "needs git"]
fn the_release_sends_no_alert_for_a_new_key_and_its_slots_can_be_backfilled() {
    let server = HttpServer::start();
    let keys = ["alert_webhook: ${HOOK}", "nice: 5"];
    let events = [event("new", "echo $SCHED_SLOT >> ran", &keys), event("plain", "true", &keys[..1])];
    let world = World::with_events(&events).set("HOOK", &server.url);
    world.tick(0).silent();
    released(&world, &["run", "--at", &minute(1)]).exits(2).complains("unknown key");
    released(&world, &["status", "--at", &minute(1)]).says("UNHEALTHY").says("schedule");
    assert_eq!(server.alerts(), [""; 0]);
    world.tick(2).silent();
    world.sched(&["backfill", "new", "--since", &minute(0), "--until", &minute(2)]).ok().says("1 served");
    assert_eq!(world.lines("ran"), [0, 2, 1].map(minute));
}

#[test]
#[ignore = "needs git"]
fn the_release_reads_a_default_without_a_colon_in_an_env_file_as_empty() {
    let world = World::with_job("echo $A,$B", &["env_file: .env"]);
    world.write(".env", "A=${UNSET-a}\nB=${UNSET:-b}\n");
    assert!(world.sched(&["test", "job"]).ok().out.starts_with("a,b\n"));
    assert!(released(&world, &["test", "job"]).ok().out.starts_with(",b\n"));
}

#[test]
#[ignore = "needs git"]
fn a_new_flag_stops_the_whole_tick_and_the_installed_line_has_none_of_its_own() {
    let world = World::with_job(NOTE, &[]);
    for arguments in [["run", "--laravel", "shop"], ["run", "--dialect", "cron"], ["work", "--label", "gpu"]]
    {
        released(&world, &arguments).exits(2).complains("unexpected argument");
    }
    assert!(!world.has("ran"));
    let line = |binary: &str| {
        Ran::of(world.program(binary).args(["install", "--print"])).ok().out.replace(binary, "sched")
    };
    assert_eq!(line(SCHED), line(&RELEASED));
}

#[test]
#[ignore = "needs git"]
fn a_cluster_url_holds_back_the_shared_events() {
    let world =
        World::with_events(&[event("shared", NOTE, &["on_one_server: true"]), event("plain", NOTE, &[])]);
    let url = format!("redis+cluster://127.0.0.1:{}", crate::servers::free_port());
    released(&world, &["run", "--at", &minute(0), "--redis", &url]).exits(1);
    assert_eq!(world.lines("ran"), ["plain"]);
}

#[test]
#[ignore = "needs redis-server and git"]
fn a_shared_event_with_a_new_key_is_left_to_the_new_hosts() {
    let fleet = Fleet::new(&[event("job", "echo $HOST >> ran", &["on_one_server: true", "nice: 5"])]);
    released(&fleet, &["run", "--at", &minute(0)]).exits(2);
    fleet.tick_on("new", 0).silent();
    assert_eq!(fleet.lines("ran"), ["new"]);
}

#[test]
#[ignore = "needs redis-server and git"]
fn an_old_executor_runs_its_last_good_schedule_and_after_a_restart_fails_the_run() {
    let schedule = |version: &str, keys: &[&str]| {
        let job =
            Kind::Routed.event("job", &format!("echo {version} ${{SCHED_PARAM_REGION:-none}} >> ran"), keys);
        schedule_file("", &[job, Kind::Local.event("plain", "true", &[])])
    };
    let fleet = Fleet::new(&[]);
    fleet.schedule(&schedule("before", &[]));
    let start = || fleet.executor_from("old", &mut fleet.program(&RELEASED));
    let mut executor = start();
    fleet.schedule(&schedule("after", &["params: {region: [eu, us]}"]));
    fleet.await_text("old.err", "unknown key");
    fleet.sched(&["trigger", "job", "--param", "region=us"]).ok();
    fleet.await_outcomes(&["succeeded"]);

    executor.signal(Signal::TERM);
    executor.code();
    let _executor = start();
    fleet.sched(&["trigger", "job"]);
    fleet.await_outcomes(&["succeeded", "failed"]);
    fleet.sched(&["status"]).exits(1).says("declares no valid event");
    assert_eq!(fleet.lines("ran"), ["before none"]);
}

#[test]
#[ignore = "needs redis-server and git"]
fn an_executor_that_is_rolled_back_keeps_the_labels_of_its_last_start_under_this_build() {
    let fleet = Fleet::new(&[Kind::Routed.event("job", "true", &[])]);
    for (flags, labels) in [(&["--label", "gpu"][..], r#"["gpu"]"#), (&[], "[]")] {
        for (binary, flags) in [(SCHED, flags), (&*RELEASED, &[])] {
            let mut executor = fleet.start_executor("a", &mut fleet.program(binary), flags);
            assert_eq!(column(&fleet.json(&["nodes"]), "labels"), [labels]);
            executor.signal(Signal::TERM);
            executor.code();
            eventually(|| fleet.nodes().is_empty(), || "it has not left".to_owned());
        }
    }
}

#[test]
#[ignore = "needs redis-server and git"]
fn an_old_executor_takes_a_backfill_for_a_catch_up() {
    let job = Kind::Routed.event("job", NOTE, &["then_run: follower"]);
    let fleet = Fleet::new(&[job, event("follower", NOTE, &["frequency: never"])]);
    fleet.tick_at("2026-01-04T23:59Z").silent();
    let _executor = fleet.executor_from("old", &mut fleet.program(&RELEASED));
    let backfill = || fleet.sched(&["backfill", "job", "--since", &minute(0), "--until", &minute(0)]);
    fleet.sched(&["pause", "job"]).ok();
    backfill();
    fleet.await_outcomes(&["skipped"]);
    fleet.sched(&["resume", "job"]).ok();
    backfill().ok();
    fleet.await_lines("ran", 2);
    assert_eq!(fleet.lines("ran"), ["job", "follower"]);
}
