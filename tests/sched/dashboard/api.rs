//! The JSON API.

use rustix::process::Signal;
use serde_json::json;

use super::{Server, TOKEN};
use crate::fleet::Fleet;
use crate::fleet::executors::routed;
use crate::world::{PAST, SCHED, World, column, event, eventually};

#[test]
fn the_lists_are_those_of_the_commands_and_come_in_pages() {
    let world = World::with_events(&[
        event("good", "echo fine", &["frequency: daily"]),
        event("bad", "false", &[PAST]),
    ]);
    (0..5).for_each(|number| drop(world.tick(number).exits(1)));
    world.sched(&["test", "good"]).ok();
    let server = Server::start(&world);
    assert_eq!(server.ask("GET /api/events").json(), json!(world.json(&["list"])));
    assert_eq!(server.ask("GET /api/runs").json(), json!(world.json(&["history"])));
    assert_eq!(server.ask("GET /api/runs?event=good").json(), json!(world.json(&["history", "good"])));
    assert_eq!(server.ask("GET /api/nodes").json(), json!([]));
    let audit = world.json(&["audit", "--since", "2026-01-05", "--until", "2026-01-06"]);
    assert_eq!(
        (&audit[1]["failed"], server.ask("GET /api/audit?since=2026-01-05&until=2026-01-06").json()),
        (&json!(5), json!(audit))
    );
    assert_eq!(server.ask("GET /api/audit?event=good&since=1h").json()[0]["event"], "good");
    server.ask("GET /api/audit?event=god").is(404).has("did you mean `good`");
    server.ask("GET /api/audit?since=soon").is(400).has("`since`: write it like");
    server.ask("GET /api/audit?since=2026-01-06&until=2026-01-05").is(400).has("the range is reversed");

    for (first, pages, whole) in
        [("runs?failed=true&limit=2", 3, &["history", "--failed"][..]), ("events?limit=1", 2, &["list"])]
    {
        let (mut next, mut seen) = (Some(first.to_owned()), Vec::new());
        while let Some(target) = next {
            let reply = server.ask(&format!("GET /api/{target}"));
            next = reply.header("link").split(['<', '>']).nth(1).map(String::from);
            seen.push(reply.json().as_array().unwrap().clone());
        }
        assert_eq!((seen.len(), seen.concat()), (pages, world.json(whole)));
    }
    server.ask("GET /api/runs?event=god").is(404).has("did you mean `good`");
    server.ask("GET /api/runs?limit=-1").is(400);
    assert_eq!(server.ask("GET /api/events?offset=18446744073709551615").json(), json!([]));
}

#[test]
fn a_run_is_triggered_followed_and_stopped() {
    let world = World::with_events(&[event(
        "día:1 a",
        "echo one; $AWAIT_GO; echo two; sleep 600",
        &["frequency: never"],
    )]);
    let mut server = Server::start(&world);
    let route = "/api/events/shop/d%C3%ADa:1%20a";
    assert_eq!(server.ask(&format!("POST {route}/pause")).json(), json!({ "paused": true }));
    assert_eq!(world.json(&["list"])[0]["paused"], true);
    assert_eq!(server.ask(&format!("POST {route}/resume")).json(), json!({ "paused": false }));

    let id = server.ask(&format!("POST {route}/trigger")).json()["id"].as_str().unwrap().to_owned();
    let log = |from: u32| server.ask(&format!("GET /api/runs/{id}/log?from={from}")).is(200);
    eventually(|| log(0).body == "one\n", || log(0).body);
    assert_eq!((log(0).header("x-log-position"), log(4).body.as_str()), ("4", ""));
    world.go();
    eventually(|| log(4).body == "two\n", || log(4).body);
    server.ask("GET /metrics").has("sched_running{app=\"shop\",event=\"día:1 a\"} 1\n");
    let [served, printed] =
        [server.ask("GET /api/ps").json()[0].take(), world.json(&["ps"]).remove(0)].map(|mut run| {
            run["duration_ms"].take();
            run
        });
    assert_eq!((&served["requested_by"], &served), (&json!("the dashboard"), &printed));

    // The run outlives the server that started it.
    server.process.signal(Signal::TERM);
    assert_eq!((server.process.code(), world.outcomes()), (0, vec!["running".to_owned()]));
    let server = Server::start(&world);
    assert_eq!(server.ask(&format!("POST /api/runs/{id}/kill")).json()["ended"], true);
    assert_eq!(column(&world.history(), "reason"), ["stopped by the dashboard"]);
    server.ask(&format!("POST /api/runs/{id}/kill")).is(409);
    server.ask("POST /api/runs/0123456789abcdef/kill").is(404);
    server.ask("POST /api/events/shop/other/trigger").is(404);
}

#[test]
fn work_listens_too_and_follows_edits() {
    let world = World::with_job("echo token=$SCHED_TOKEN.", &["frequency: never"]);
    let server = Server::work(&world);
    server.ask("POST /api/events/shop/job/trigger").is(200);
    world.await_text("serve.out", "job | token=.");
    eventually(|| server.ask("GET /").body.contains("All is well"), || server.ask("GET /").body);
    world.schedule("events: [");
    eventually(|| server.ask("GET /").body.contains("The schedule is invalid"), || server.ask("GET /").body);
    server.ask("GET /metrics").has("sched_schedule_errors 1\n").has("sched_app_healthy{app=\"shop\"} 0\n");
    world.schedule(&format!("app: shop\nevents:\n{}", event("new", "true", &["frequency: never"])));
    eventually(|| server.ask("GET /api/events").json()[0]["name"] == "new", || world.read("serve.err"));
    server.ask("GET /").has("All is well");
    server.ask("GET /metrics").has("sched_app_healthy{app=\"shop\"} 1\n");
}

#[test]
fn the_timeline_shows_what_ran_and_what_piles_up() {
    let hour = (chrono::Utc::now() + chrono::TimeDelta::hours(6)).format("%H");
    let together = |name| event(name, "true", &[&format!("cron: '0 {hour} * * *'")]);
    let world = World::with_events(&[
        together("a"),
        together("b"),
        together("c"),
        event("bad", "false", &["frequency: never"]),
    ]);
    world.sched(&["test", "bad"]).exits(1);
    let server = Server::start(&world);
    server
        .ask("GET /")
        .has("Busiest ahead: <b>3 events</b>")
        .has(&format!("T{hour}:00:00Z"))
        .has(", 1 failed (");
    assert!(!server.ask("GET /?q=BAD").has("1 event, 1 failed (bad)").body.contains("Busiest"));
}

#[test]
#[ignore = "needs redis-server"]
fn it_serves_a_fleet_and_says_when_redis_is_down() {
    let mut fleet = Fleet::new(&[routed("job", "echo on $HOST; false", "first", &[])]);
    let _executor = fleet.executor("a");
    let server = Server::start(&fleet);
    assert_eq!(server.ask("GET /api/nodes").json()[0]["node"], "a");
    server.ask("GET /nodes").has("idle");
    let id = server.ask("POST /api/events/shop/job/trigger").json()["id"].as_str().unwrap().to_owned();
    fleet.await_outcomes(&["failed"]);
    server.ask(&format!("GET /api/runs/{id}/log")).has("on a\n");
    server.ask("GET /").has("1 of 1 event needs attention").has("1 event, 1 failed (job)");
    server.ask("GET /event?id=shop/job").has("On an executor, by first");
    server.ask("GET /metrics").has("outcome=\"failed\"} 1\n").has("sched_redis_up 1\n");

    fleet.redis.crash();
    server.ask("GET /").is(200).has("cannot use Redis");
    server.ask("GET /api/events").is(503);
    server.ask("POST /api/events/shop/job/trigger").is(503).has("cannot use Redis");
    assert!(!server.ask("GET /metrics").has("sched_redis_up 0\n").body.contains("sched_runs_total{"));
}

#[test]
fn serve_shows_and_runs_what_cron_would_after_an_edit_with_errors() {
    let world = World::with_job("echo old > ran", &["frequency: never"]);
    let server = Server::start(&world);
    world.schedule(&format!("app: shop\nevents:\n{}  - name: broken\n", event("job", "echo new > ran", &[])));
    eventually(|| server.ask("GET /").body.contains("The schedule is invalid"), || server.ask("GET /").body);
    server.ask("POST /api/events/shop/job/trigger").is(200);
    world.await_text("ran", "new");
}

#[test]
fn a_waiting_retry_can_be_found_and_a_stopping_daemon_starts_nothing() {
    let world = World::with_events(&[
        event("job", "false", &["frequency: never", "retries: 1", "retry_delay: 1h"]),
        event("slow", "$AWAIT_GO", &["frequency: never"]),
    ]);
    let server =
        Server::from(&world, world.program(SCHED).env("SCHED_TOKEN", TOKEN).args(["work", "--grace", "1m"]));
    let id = server.ask("POST /api/events/shop/job/trigger").json()["id"].as_str().unwrap().to_owned();
    world.await_outcomes(&["failed"]);
    server.ask(&format!("GET /run?id={id}")).has("is waiting to start");
    server.ask("GET /event?id=job").has("is waiting to start: the delay before its retry");
    server.ask("POST /api/events/shop/slow/trigger").is(200);
    server.process.signal(Signal::TERM);
    world.await_text("serve.out", "stopping");
    server.ask("POST /api/events/shop/job/trigger").is(503).has("sched is stopping");
    world.go();
}

#[test]
fn the_next_page_outlasts_the_pruning_of_the_run_that_it_starts_from() {
    let world = World::new(&format!(
        "app: shop\nkeep_runs: 1\nevents:\n{}",
        event("rare", "true", &["frequency: never"]) + &event("job", "true", &[])
    ));
    world.sched(&["test", "rare"]).ok();
    world.tick(0).silent();
    let server = Server::start(&world);
    let next =
        server.ask("GET /api/runs?limit=1").header("link").split(['<', '>']).nth(1).unwrap().to_owned();
    world.tick(1).silent();
    assert_eq!(server.ask(&format!("GET /api/{next}")).json()[0]["event"], "rare");
    server.ask("GET /api/runs?failed=no").is(400);
}
