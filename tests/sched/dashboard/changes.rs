//! The routes that change something, as a program uses them.

use rustix::process::Signal;
use serde_json::json;

use super::{Server, TOKEN};
use crate::world::{World, assert_includes, column, eventually, minute};

const TRIGGER: &str = "events/shop/job/trigger";
const BACKFILL: &str = "events/shop/job/backfill";

/// Its slots 1 to 3 were missed.
fn world_with_gaps(command: &str) -> World {
    let script = format!("test ! -e gaps-made || {{ echo $SCHED_SLOT >> ran; {command}; }}");
    let world = World::with_job(
        &script,
        &[&format!("ends_at: {}", minute(4)), "params: {size: '1', region: [eu, us]}"],
    );
    [0, 4].into_iter().for_each(|number| drop(world.tick(number).ok()));
    world.write("gaps-made", "");
    world
}

#[track_caller]
fn await_backfill(server: &Server, state: &str) -> serde_json::Value {
    let latest = || server.ask("GET /api/backfills").json()[0].take();
    eventually(|| latest()["state"] == state, || latest().to_string());
    latest()
}

#[test]
fn a_trigger_takes_parameters_and_a_slot_and_refuses_what_the_command_does() {
    let world = world_with_gaps("true");
    let server = Server::start(&world);
    for (body, status, message) in [
        (json!({ "params": { "region": "asia" } }), 400, "use one of `eu`, `us`"),
        (json!({ "params": { "sise": "2" } }), 400, "did you mean `size`"),
        (json!({ "params": { "size": [] } }), 400, "must be text"),
        (json!({ "params": "size=2" }), 400, "the JSON body is invalid"),
        (json!({ "param": { "size": "2" } }), 400, "did you mean `params`"),
        (json!({ "slot": "soon" }), 400, "`slot`: write it like"),
        (json!({ "slot": "2099-01-01" }), 400, "is in the future"),
        (json!({ "slot": "2026-01-05" }), 400, "several slots on that day"),
        (json!({ "slot": minute(0) }), 409, "add `again`"),
    ] {
        server.post(TRIGGER, body).is(status).has(message);
    }
    assert!(!world.has("ran"));
    server.post(TRIGGER, json!({ "slot": minute(2), "params": { "size": 5 } })).is(200);
    eventually(
        || world.results(1..4) == ["missed", "succeeded", "missed"],
        || format!("{:?}", world.history()),
    );
    assert_includes(
        &world.history()[2],
        &json!({ "slot": minute(2), "params": { "size": "5", "region": "eu" }, "requested_by": "the dashboard" }),
    );
    assert_eq!(world.history()[0].get("requested_by"), None);
}

#[test]
fn a_body_that_the_release_ignored_is_still_ignored_unless_it_is_meant_for_a_field() {
    let world = World::with_job("true", &["frequency: never"]);
    let server = Server::start(&world);
    let post = |action: &str, body: &str| {
        server.send(
            &format!("POST /api/events/shop/job/{action}"),
            &[("authorization", &format!("Bearer {TOKEN}"))],
            body,
        )
    };
    for body in ["", "x", "payload=1", "[]", r#"{"ref": "main", "commits": []}"#] {
        ["trigger", "pause", "resume"].into_iter().for_each(|action| drop(post(action, body).is(200)));
    }
    for (body, message) in [
        ("for=2h", "send `for` in a JSON object"),
        (r#"{"for": "2h""#, "the JSON body is invalid"),
        (r#"{"for": "0s"}"#, "which has passed"),
        (r#"{"for": "2h", "until": "2099-01-01"}"#, "not both"),
        (r#"{"Reason": "x"}"#, "did you mean `reason`"),
        (&json!({ "reason": "x".repeat(1001) }).to_string(), "at most 1000 bytes"),
    ] {
        post("pause", body).is(400).has(message);
    }
    assert_eq!(world.json(&["list"])[0]["paused"], false);
    post("pause", r#"{"until": "2099-01-01", "reason": "disk swap"}"#).is(200);
    let pause = json!({ "by": "the dashboard", "until": "2099-01-02T00:00:00Z", "reason": "disk swap" });
    assert_includes(&world.json(&["list"])[0]["pause"], &pause);
}

#[test]
fn requests_with_one_idempotency_key_are_one_action() {
    let world = World::with_job("true", &["frequency: never"]);
    let server = Server::start(&world);
    let bearer = format!("Bearer {TOKEN}");
    let post = |key| {
        server
            .send(
                &format!("POST /api/{TRIGGER}"),
                &[("authorization", &bearer), ("idempotency-key", key)],
                "",
            )
            .json()
    };
    let mut answers = std::thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(|| post("one"))).map(|thread| thread.join().unwrap()).to_vec()
    });
    answers.extend([post("one"), post("two")]);
    answers.dedup();
    world.await_outcomes(&["succeeded"; 2]);
    assert_eq!(column(&answers, "id"), column(&world.history(), "id"));
}

#[test]
fn a_backfill_stops_at_a_failure_goes_on_when_repeated_and_is_one_at_a_time() {
    let world = world_with_gaps("$AWAIT_GO; test -e mended");
    let server = Server::work(&world);
    for (body, message) in [
        (json!({}), "give `since`"),
        (json!({ "since": "1d", "keepgoing": true }), "unknown field `keepgoing`"),
        (json!({ "since": "2026-01-06", "until": "2026-01-05" }), "the range is reversed"),
        (json!({ "since": "2025-01-01", "again": true }), "add `yes` to run more than 10,000"),
    ] {
        server.post(BACKFILL, body).is(400).has(message);
    }
    let preview = server.post(BACKFILL, json!({ "since": "2026-01-05", "dry_run": true })).json();
    assert_eq!(
        (&preview["total"], &preview["slots"][0], world.has("ran")),
        (&json!(3), &json!({ "slot": minute(1), "result": "missed" }), false)
    );

    let range = json!({ "since": "2026-01-05" });
    assert_includes(&server.post(BACKFILL, range.clone()).json(), &json!({ "state": "running", "total": 3 }));
    server.post(BACKFILL, range.clone()).is(409).has("is under way");
    world.go();
    assert_includes(
        &await_backfill(&server, "failed"),
        &json!({ "counts": { "failed": 1, "not_tried": 2 } }),
    );
    server.post(&format!("{BACKFILL}/stop"), json!({})).is(409);
    world.write("mended", "");
    server.post(BACKFILL, range.clone()).is(200);
    await_backfill(&server, "done");
    assert_eq!(world.lines("ran"), [1, 1, 2, 3].map(minute));
    assert_includes(&server.post(BACKFILL, range).json(), &json!({ "state": "done", "total": 0 }));
    // `work` logs its runs as it does all others.
    world.await_text("serve.out", "job: succeeded");
}

#[test]
fn a_server_that_is_stopped_ends_its_backfill_and_leaves_the_gaps() {
    let world = world_with_gaps("sleep 600");
    let mut server = Server::start(&world);
    server.post(BACKFILL, json!({ "since": "2026-01-05", "keep_going": true })).is(200);
    world.await_lines("ran", 1);
    server.process.signal(Signal::TERM);
    assert_eq!(server.process.code(), 0);
    assert_eq!(world.results(1..4), ["failed", "missed", "missed"]);
}

#[test]
fn a_backfill_starts_no_slot_once_it_is_stopped_or_its_event_is_gone() {
    let keys = ["without_overlapping: true", &format!("ends_at: {}", minute(4))];
    let world = World::with_job("echo $SCHED_SLOT >> ran; $AWAIT_GO", &keys);
    let server = Server::start(&world);
    let range = json!({ "since": minute(0), "again": true });
    server.trigger("job");
    server.post(BACKFILL, range.clone()).is(200);
    eventually(|| server.ask("GET /api/backfills").json()[0]["run"].is_string(), || world.read("serve.err"));
    server.ask("GET /backfill?id=job").has("It is waiting to start: the lock");
    server.post(&format!("{BACKFILL}/stop"), json!({})).is(200);
    await_backfill(&server, "stopped");
    world.sched(&["kill", "job"]).ok();

    server.post(BACKFILL, range).is(200);
    world.await_lines("ran", 2);
    world.schedule("app: shop\nevents: []");
    eventually(|| server.ask("GET /api/events").json() == json!([]), || world.read("serve.err"));
    world.go();
    assert!(await_backfill(&server, "stopped")["notes"].to_string().contains("its event was removed"));
    assert_eq!(world.lines("ran")[1..], [minute(0)]);
}
