//! The pages over executors and a Redis that goes away.

use rustix::process::Signal;
use serde_json::json;

use super::Server;
use crate::fleet::executors::routed;
use crate::fleet::{Fleet, Redis};
use crate::world::{column, event, eventually, minute, schedule_file};

#[test]
#[ignore = "needs chromium and redis-server"]
fn a_broadcast_is_judged_and_stopped_as_a_whole_and_executors_say_what_they_run() {
    let script = "echo on $HOST; case $HOST in a) true ;; b) exit 3 ;; *) sleep 600 ;; esac";
    let fleet = Fleet::new(&[routed("job", script, "broadcast", &[])]);
    let mut executors = ["a", "b", "c", "d"].map(|name| fleet.executor(name));
    let server = Server::start(&fleet);
    let browser = server.browser_at("event?id=job");
    browser.click("#trigger");
    browser.await_text("#output", "on a");
    browser.await_text("#head", "Shard 1 of 4 on b: failed");
    browser.await_text(".facts", "0 of 4, succeeded");
    assert!(browser.text("h1").contains("failed"));
    let first = browser.evaluate("location.href");
    server.ask("GET /").has("failed in shard 1 of 4 on b");
    fleet.sched(&["status"]).exits(1).says(", shard 1 of 4 on b) failed");

    server.visit(&browser, "nodes");
    browser.await_true("[...document.querySelectorAll('#nodes tbody tr')].map((row) => row.innerText.match(/job, started|idle/)).join() === 'job, started,job, started,idle,idle'");
    browser.click("#nodes .details a");
    browser.await_text("#output", "on c");
    browser.click("#parts .name a");
    browser.await_true(&format!("location.href === {first}"));
    browser.click("#kill");
    browser.await_text("dialog h2", "Stop 2 shards?");
    browser.click("#confirm-kill");
    let mut outcomes = column(&fleet.await_ends(4), "outcome");
    outcomes.sort();
    assert_eq!(outcomes, ["failed", "interrupted", "interrupted", "succeeded"]);

    server.visit(&browser, "nodes");
    executors[0].signal(Signal::TERM);
    assert_eq!(executors[0].code(), 0);
    browser.await_text("#nodes", "3 live, 1 left within a day");
    assert!(browser.texts("#nodes tbody tr")[3].starts_with("– left a shop"));
}

#[test]
#[ignore = "needs chromium and redis-server"]
fn a_lost_run_leads_to_its_retry_on_another_executor() {
    let script = "echo on $HOST; touch started; test $HOST = b || sleep 600";
    let fleet = Fleet::new(&[routed("job", script, "first", &["retries: 1"])]).with_short_lease();
    let (first, _second) = (fleet.executor("a"), fleet.executor("b"));
    let server = Server::start(&fleet);
    let browser = server.browser_at(&format!("run?id={}", server.trigger("job")));
    fleet.await_file("started");
    first.signal(Signal::KILL);
    browser.await_text("h1", "lost");
    browser.await_text("#head", "Attempt 2 on b: succeeded");
    browser.click("#head .finding a");
    browser.await_text("#output", "on b");
    assert_eq!(browser.texts("#parts .name"), ["attempt 1", "attempt 2 (this one)"]);
}

#[test]
#[ignore = "needs chromium and redis-server"]
fn while_redis_is_down_what_it_holds_is_unknown_and_open_pages_recover() {
    let events =
        [routed("job", "echo one; $AWAIT_GO; echo two", "first", &[]), routed("bad", "false", "first", &[])];
    let mut fleet = Fleet::on(Redis::start("appendonly yes\nappendfsync always"), &events);
    let _executor = fleet.executor("a");
    let server = Server::start(&fleet);
    let (failed, id) = (server.trigger("bad"), server.trigger("job"));
    let browser = server.browser_at(&format!("run?id={id}"));
    browser.await_text("#output", "one");

    fleet.redis.crash();
    browser.await_text("#notice", "cannot use Redis");
    browser.await_text("#output-notice", "The output cannot be read just now");
    let pages = [
        ("", 200, "The health of 2 of 2 events is unknown"),
        ("runs?failed=true", 200, "The runs of other hosts are unknown"),
        ("event?id=bad", 200, "Its runs on other hosts are unknown"),
        ("now", 200, "What other hosts are doing is unknown"),
        ("nodes", 200, "Which executors are live is unknown"),
        (&format!("run?id={failed}"), 503, "Unknown for now"),
        ("calendar?id=bad", 503, "Unknown for now"),
        ("day?id=bad", 503, "Unknown for now"),
        ("charts?id=bad", 503, "Unknown for now"),
        ("backfill?id=bad", 503, "Unknown for now"),
    ];
    for (page, status, text) in pages {
        let body = server.ask(&format!("GET /{page}")).is(status).has(text).has("cannot use Redis").body;
        for claim in [
            "No run",
            "pruned",
            "Nothing is running",
            "Nothing has run",
            "no runs",
            "healthy",
            "never seen a tick",
        ] {
            assert!(!body.contains(claim), "{page} says {claim}");
        }
    }
    for route in [
        "GET /api/ps",
        "GET /api/audit",
        &format!("GET /api/runs/{id}/log"),
        &format!("POST /api/runs/{id}/kill"),
    ] {
        server.ask(route).is(503);
    }
    fleet.go();
    assert!(fleet.redis.boot());
    browser.await_text("#output", "one\ntwo\n");
    browser.await_text("h1", "succeeded");
    browser.await_true("notice.hidden && document.getElementById('output-notice').hidden");

    // So does one that was opened in the outage.
    fleet.redis.crash();
    server.visit(&browser, &format!("run?id={failed}"));
    assert_eq!(browser.text("h1"), "Unknown for now");
    assert!(fleet.redis.boot());
    browser.await_text("#head", "Exit code 1");
}

#[test]
#[ignore = "needs redis-server"]
fn a_local_run_is_followed_and_stopped_while_redis_is_down() {
    let events =
        [event("job", "echo here; sleep 600", &["frequency: never"]), routed("other", "true", "first", &[])];
    let mut fleet = Fleet::new(&events);
    let server = Server::start(&fleet);
    fleet.redis.crash();
    let id = server.trigger("job");
    let log = || server.ask(&format!("GET /api/runs/{id}/log")).is(200).body;
    eventually(|| log() == "here\n", log);
    server.ask(&format!("GET /run?id={id}")).is(200).has("Stop this run");
    assert_eq!(server.ask(&format!("POST /api/runs/{id}/kill")).json(), json!({ "id": id, "ended": true }));
    server.ask(&format!("POST /api/runs/{id}/kill")).is(409);

    fleet.sched(&["kill", &server.trigger("job")]).ok().says("Stopped run").hides("Redis");
    server.trigger("job");
    fleet.sched(&["kill", "job"]).ok().says("Stopped run").hides("Redis");
}

#[test]
#[ignore = "needs redis-server"]
fn a_routed_event_is_backfilled_and_its_runs_outlast_its_removal() {
    let ends = format!("ends_at: {}", minute(2));
    let fleet = Fleet::new(&[event("job", "echo on $HOST", &["route: first", &ends])]);
    let executor = fleet.executor("a");
    let server = Server::start(&fleet);
    server.post("events/shop/job/backfill", json!({ "since": minute(0), "again": true })).is(200);
    let latest = || server.ask("GET /api/backfills").json()[0].take();
    eventually(|| latest()["state"] == "done", || latest().to_string());
    let runs = fleet.await_ends(3);
    assert_eq!(column(&runs, "requested_by"), ["the dashboard"; 3]);

    drop(executor);
    let run = format!("run?id={}", runs[0]["id"].as_str().unwrap());
    for (schedule, finding) in [
        (schedule_file("", &[event("local", "true", &[])]), "It has been removed"),
        ("[".to_owned(), "cannot be read"),
    ] {
        fleet.schedule(&schedule);
        eventually(
            || server.ask("GET /event?id=shop/job").body.contains(finding),
            || fleet.read("serve.err"),
        );
        server.ask("GET /event?id=shop/job").has(&run);
        server.ask(&format!("GET /{run}")).is(200).has("succeeded");
    }
}
