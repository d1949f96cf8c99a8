//! What `nodes` and `status` say of executors.

use chrono::{DateTime, TimeDelta, Utc};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::Fleet;
use super::labels::labelled;
use crate::servers::HttpServer;
use crate::world::{assert_includes, column, event, eventually};

fn health_at(fleet: &Fleet, at: DateTime<Utc>) -> Value {
    fleet.sched(&["status", "--json", "--at", &at.to_rfc3339()]).json::<Value>()["events"][0].clone()
}

#[test]
#[ignore = "needs redis-server"]
fn an_event_without_an_executor_has_a_note_and_is_unhealthy_shortly_before_its_slot() {
    let slot = Utc::now() + TimeDelta::minutes(30);
    let once = slot.format("cron: '0 %M %H %d %m ? %Y'").to_string();
    let fleet = Fleet::new(&[event("job", "true", &["route: first", &once])]);
    let mut executor = fleet.executor("a");
    fleet.sched(&["run"]).silent();
    let before = |minutes| health_at(&fleet, slot - TimeDelta::minutes(minutes));
    assert_includes(&before(3), &json!({ "healthy": true, "note": null }));

    executor.signal(Signal::TERM);
    executor.code();
    let note = "no executor is live; start one with `sched work --executor`";
    assert_includes(&before(7), &json!({ "healthy": true, "note": note }));
    assert_includes(&before(3), &json!({ "healthy": false, "note": null }));
    assert!(before(3)["reasons"][0].as_str().unwrap().ends_with(note));
    fleet.sched(&["pause", "job"]).ok();
    assert_eq!(before(3)["healthy"], true);
}

#[test]
#[ignore = "needs redis-server"]
fn an_executor_may_be_away_for_five_minutes_before_anyone_is_alerted() {
    let server = HttpServer::start();
    let webhook = format!("alert_webhook: {}", server.url);
    let fleet =
        Fleet::new(&[event("job", "true", &["route: first", "labels: gpu", "cron: '0 12 * * *'", &webhook])]);
    let tick = |time: &str| {
        fleet.set_clock(time);
        fleet.run_with_clock(crate::world::SCHED, &["run"]).ok();
    };
    let left_at = |time: &str| {
        let millis = time.parse::<DateTime<Utc>>().unwrap().timestamp_millis();
        fleet.redis.ask(&format!("zadd 'sched:{{shop}}:recent_nodes' {millis} a"));
        fleet.redis.ask("hset 'sched:{shop}:labels' a /gpu/");
    };
    let today = |time: &str| format!("{}T{time}:00Z", (Utc::now() + TimeDelta::days(2)).date_naive());
    tick(&today("11:40"));
    left_at(&today("11:53"));
    tick(&today("11:56"));
    assert_eq!(server.alerts().len(), 0);
    tick(&today("11:59"));
    server.await_alerts(&["unhealthy"]);
    assert!(server.requests()[0].body.contains("no live executor has the label gpu"));
}

#[test]
#[ignore = "needs redis-server"]
fn nodes_lists_each_ones_runs_and_with_all_those_that_left_within_a_day() {
    let fleet = Fleet::new(&[event("job", "touch began; $AWAIT_GO", &["route: last", "frequency: never"])]);
    let (mut gone, _live) = (labelled(&fleet, "a", &["gpu"]), fleet.executor("b"));
    gone.signal(Signal::TERM);
    gone.code();
    fleet.sched(&["trigger", "job"]).ok();
    fleet.await_file("began");
    let run = json!({ "id": fleet.history()[0]["id"], "event": "job", "slot": null });
    let live = json!({ "node": "b", "live": true, "labels": [], "running": 1, "runs": [run] });
    assert_includes(&fleet.json(&["nodes"]).into(), &json!([live]));
    let left = json!({ "node": "a", "live": false, "labels": ["gpu"], "runs": [] });
    assert_includes(&fleet.json(&["nodes", "--all"]).into(), &json!([left, live]));
    fleet.sched(&["nodes", "--all"]).says("(left)").says("runs job");

    fleet.redis.ask("zincrby 'sched:{shop}:recent_nodes' -86400000 a");
    assert_eq!(column(&fleet.json(&["nodes", "--all"]), "node"), ["b"]);
    fleet.tick(0).silent();
    assert_eq!(fleet.redis.ask("exists 'sched:{shop}:labels'"), "0");
}

#[test]
#[ignore = "needs redis-server"]
fn a_run_that_an_executor_claims_for_itself_is_recorded_under_its_name_and_makes_it_busy() {
    let keys = ["on_one_server: true", "cron: '* * * * * *'", "without_overlapping: true"];
    let fleet = Fleet::new(&[event("job", "touch began; $AWAIT_GO", &keys)]);
    let _executor = fleet.executor("web-c");
    fleet.await_file("began");
    let is_busy = || column(&fleet.json(&["nodes"]), "running") == ["1"];
    eventually(is_busy, || fleet.sched(&["nodes"]).out);
    assert!(column(&fleet.history(), "host").iter().all(|host| host == "web-c"), "{:#?}", fleet.history());
    fleet.sched(&["pause", "job"]).ok();
    fleet.go();
    eventually(|| column(&fleet.json(&["nodes"]), "running") == ["0"], || fleet.sched(&["nodes"]).out);
}

#[test]
#[ignore = "needs redis-server"]
fn two_executors_of_one_name_are_warned_of_but_a_restart_after_a_crash_is_not() {
    const WARNING: &str = "two executors have the name a";
    let fleet = Fleet::new(&[event("job", "true", &["route: first", "frequency: never"])]);
    drop(fleet.executor("b"));
    let _executors = [fleet.executor("b"), fleet.executor("a")];
    let mut twin = fleet.start(&["work", "--executor", "--node", "a"]);
    ["a.err", "work.err"].iter().for_each(|log| fleet.await_text(log, WARNING));
    fleet.sched(&["status"]).says(WARNING).hides("name b");
    assert_eq!((fleet.read("a.err").matches(WARNING).count(), fleet.read("b.err")), (1, String::new()));
    twin.signal(Signal::TERM);
    twin.code();
    eventually(|| !fleet.sched(&["status"]).out.contains(WARNING), || fleet.sched(&["status"]).out);
}

#[test]
#[ignore = "needs redis-server"]
fn a_label_may_be_away_as_long_when_its_executor_comes_back_without_it() {
    let slot = Utc::now() + TimeDelta::minutes(4);
    let once = slot.format("cron: '0 %M %H %d %m ? %Y'").to_string();
    let fleet = Fleet::new(&[event("job", "true", &["route: first", "labels: gpu", &once])]);
    fleet.set_clock(&(Utc::now() - TimeDelta::minutes(10)).to_rfc3339());
    fleet.run_with_clock(crate::world::SCHED, &["run"]);
    assert_eq!(health_at(&fleet, Utc::now())["healthy"], false);
    let mut executor = labelled(&fleet, "a", &["gpu"]);
    executor.signal(Signal::TERM);
    executor.code();
    let _executor = labelled(&fleet, "a", &[]);
    let note = "no live executor has the label gpu; start one with `sched work --executor --label gpu`";
    assert_includes(&health_at(&fleet, Utc::now()), &json!({ "healthy": true, "note": note }));
}
