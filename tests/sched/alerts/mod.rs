//! When an event alerts, and when it does not.

mod apps;
mod delivery;
mod formats;

use crate::servers::HttpServer;
use crate::world::{World, column, event, eventually};

const ALERT: &str = "alert_webhook: ${HOOK}";
const DAILY: &str = "cron: 0 10 * * *";

#[test]
fn each_change_of_health_is_alerted_once() {
    let server = HttpServer::start();
    let keys = [&*format!("alert_webhook: {}/hook", server.url), "retries: 1", "retry_delay: 0s"];
    let world = World::with_job("test ! -e broken && test $SCHED_ATTEMPT = 2", &keys);
    world.tick(0).silent();
    world.write("broken", "");
    (1..3).for_each(|number| drop(world.tick(number).exits(1)));
    std::fs::remove_file(world.path("broken")).unwrap();
    (3..5).for_each(|number| world.tick(number).silent());
    let alerts = server.bodies();
    assert_eq!(column(&alerts, "healthy"), ["false", "true"]);
    assert!(alerts[0]["text"].as_str().unwrap().contains("exit code 1"));
    assert!(server.requests()[0].headers.contains("content-type: application/json"));
}

#[test]
fn an_unserved_slot_and_a_blocking_lock_are_alerted() {
    let server = HttpServer::start();
    let hook = format!("alert_webhook: {}/hook", server.url);
    let world = World::with_job("true", &[&hook, "cron: 5 * * * *"]);
    [0, 9, 10, 65].into_iter().for_each(|number| world.tick(number).silent());
    assert_eq!(server.bodies()[0]["reasons"][0], "its slot at 2026-01-05T10:05:00Z went unserved");
    assert_eq!(column(&server.bodies(), "healthy"), ["false", "true"]);

    let world = World::with_job(
        "$AWAIT_GO",
        &[&hook, "cron: 0 10 * * *", "without_overlapping: 1s", "run_in_background: true"],
    );
    world.tick(0).silent();
    eventually(|| world.tick(1).code == 0 && server.requests().len() == 3, || "no alert".to_owned());
    assert!(server.bodies()[2]["text"].as_str().unwrap().contains("is blocking"));
    world.go();
    server.await_requests(4);
}

#[test]
fn an_alert_that_was_not_delivered_is_sent_by_the_next_tick() {
    let server = HttpServer::start();
    let world = World::with_job("false", &["alert_webhook: ${HOOK}", "env_file: .env", "cron: 0 10 * * *"]);
    world.write(".env", format!("HOOK={}/broken", server.url));
    world.tick(0).exits(1).complains("`alert_webhook` was not delivered");
    world.write(".env", format!("HOOK={}/hook", server.url));
    (1..3).for_each(|number| world.tick(number).silent());
    assert_eq!(server.targets().iter().filter(|target| *target == "POST /hook").count(), 1);
}

#[test]
fn an_alert_whose_sender_is_killed_is_sent_by_the_next_tick() {
    let server = HttpServer::start();
    let world = World::with_job("false", &["alert_webhook: ${HOOK}", "env_file: .env", "cron: 0 10 * * *"]);
    world.write(".env", format!("HOOK={}/silent", server.url));
    let sender = world.start_tick(0);
    server.await_requests(1);
    world.write(".env", format!("HOOK={}/hook", server.url));
    // While the sender lives, no other process sends the alert.
    world.tick(1).silent();
    assert_eq!(server.targets(), ["POST /silent"]);
    drop(sender);
    (2..4).for_each(|number| drop(world.tick(number).ok()));
    assert_eq!(server.targets(), ["POST /silent", "POST /hook"]);
}

#[test]
fn a_recovery_during_an_alert_is_sent_after_it() {
    let server = HttpServer::start();
    let world = World::with_job("test -e go", &[&format!("alert_webhook: {}/held", server.url)]);
    let mut sender = world.start_tick(0);
    server.await_requests(1);
    world.go();
    world.tick(1).silent();
    assert_eq!(server.requests().len(), 1);
    server.release();
    assert_eq!(sender.code(), 1);
    assert_eq!(column(&server.bodies(), "healthy"), ["false", "true"]);
}

#[test]
fn thresholds_delay_the_messages_and_not_the_status() {
    let server = HttpServer::start();
    let keys = [ALERT, "alert_after: 3", "recover_after: 2", "retries: 1", "retry_delay: 0s"];
    let world = World::with_job("exit $(cat code)", &keys).set("HOOK", &server.url);
    // The exit code of each run, and how many messages have come after it.
    let runs =
        [(1, 0), (1, 0), (0, 0), (1, 0), (1, 0), (1, 1), (1, 1), (0, 1), (1, 1), (0, 1), (0, 2), (0, 2)];
    for ((code, messages), number) in runs.into_iter().zip(0..) {
        world.write("code", code.to_string());
        world.tick(number).exits(code);
        world.sched(&["status", "--at", &crate::world::minute(number)]).exits(code);
        assert_eq!(server.requests().len(), messages, "run {number}");
    }
    assert_eq!(server.alerts(), ["unhealthy", "healthy"]);
}

#[test]
fn a_reminder_comes_while_the_alert_lasts() {
    let server = HttpServer::start();
    let world =
        World::with_job("echo why; test -e go", &[ALERT, DAILY, "remind_every: 1h"]).set("HOOK", &server.url);
    for (number, messages) in [(0, 1), (59, 1), (60, 2), (61, 2), (125, 3)] {
        world.tick(number);
        assert_eq!(server.requests().len(), messages, "minute {number}");
    }
    world.go();
    world.sched(&["test", "job"]).ok();
    world.tick(300).silent();
    assert_eq!(column(&server.bodies(), "reminder"), ["false", "true", "true", "false"]);
    assert_eq!(column(&server.bodies(), "output"), ["why", "why", "why", ""]);
}

#[test]
fn a_slot_that_was_missed_is_not_over_until_the_next_run_has_succeeded() {
    let server = HttpServer::start();
    let keys = [ALERT, "cron: 5 * * * *", "run_in_background: true"];
    let world = World::with_job("$AWAIT_GO; false", &keys).set("HOOK", &server.url);
    [0, 9, 65, 66].into_iter().for_each(|number| world.tick(number).silent());
    world.go();
    world.await_outcomes(&["failed"]);
    server.await_alerts(&["unhealthy"; 2]);
    assert!(server.requests()[1].body.contains("exit code 1"));
}

#[test]
fn a_pause_holds_back_reminders_and_the_alert_for_a_slot_that_it_would_have_skipped() {
    let server = HttpServer::start();
    let events = [
        event("a", "false", &[ALERT, DAILY, "remind_every: 1m"]),
        event("b", "true", &[ALERT, "cron: 5 10 * * *"]),
    ];
    let world = World::with_events(&events).set("HOOK", &server.url);
    world.tick(0).exits(1);
    world.sched(&["pause"]).ok();
    world.tick(9).silent();
    assert_eq!(column(&server.bodies(), "event"), ["a"]);
}

#[test]
fn a_run_that_has_failed_for_good_alerts_while_another_waits_to_be_retried() {
    let server = HttpServer::start();
    let world = World::with_job("false", &[ALERT, "retries: 1", "retry_delay: 1h"]).set("HOOK", &server.url);
    let _waiting = world.start_tick(0);
    world.await_outcomes(&["failed"]);
    world.schedule(&format!("app: shop\nevents:\n{}", event("job", "false", &[ALERT])));
    world.tick(1).exits(1);
    assert_eq!(server.alerts(), ["unhealthy"]);
}

#[test]
fn the_hook_gets_the_json_and_is_repeated_until_it_succeeds() {
    let hook = "on_alert: 'test -e ready || { echo not ready; exit 3; }; echo $SCHED_HEALTHY $SCHED_EVENT >> heard; cat >> json'";
    let world =
        World::with_job("echo $TOKEN; test -e go", &[hook, DAILY, "env: {TOKEN: hunter2}", "secrets: TOKEN"]);
    world.tick(0).exits(1).complains("`on_alert` was not delivered: it failed: exit code 3: not ready");
    world.go();
    world.sched(&["test", "job"]).ok();
    world.write("ready", "");
    (1..3).for_each(|number| world.tick(number).silent());
    assert_eq!(world.lines("heard"), ["false job", "true job"]);
    let bodies: Vec<_> = world.lines("json").iter().map(|line| line.parse().unwrap()).collect();
    assert_eq!(column(&bodies, "output"), ["***", ""]);
    world.shell("grep -r hunter2 state").exits(1);
}

#[test]
fn notify_test_tries_each_address_once_and_changes_no_health() {
    let server = HttpServer::start();
    let event = |name, key| event(name, "false", &[key]);
    let events = [
        event("a", "retries: 0"),
        event("b", "on_alert: cat > json"),
        event("c", "alert_webhook: ${HOOK}/broken"),
    ];
    let world = World::new(&format!("app: shop\ndefaults:\n  {ALERT}/hunter2\nevents:\n{}", events.concat()));
    let world = world.set("HOOK", &server.url);
    let all = world.sched(&["notify-test"]).exits(1).hides("hunter2").says("the server answered 500");
    assert_eq!(
        all.out.lines().map(|line| line.split(' ').next().unwrap()).collect::<Vec<_>>(),
        ["ok", "ok", "failed"]
    );
    world.sched(&["notify-test", "a"]).ok().says("the server answered 200").says(&server.url[7..]);
    assert_eq!(column(&server.bodies(), "test"), ["true"; 3]);
    assert!(world.read("json").contains("This is a test") && !world.has("state"));
    world.sched(&["notify-test", "d"]).exits(2);
    World::with_job("true", &[]).sched(&["notify-test"]).exits(1).complains("no address");
}

#[test]
fn a_bad_setting_is_an_error_with_its_line() {
    // The event's own keys begin in line 5.
    for (key, line, message) in [
        ("alert_webhook:\n    - https://example.com\n    - hunter2", 7, "not a valid URL"),
        ("alert_webhook:\n      url: ${A}\n      format: discrod", 7, "did you mean `discord`?"),
        ("alert_webhook:\n      url: ${A}\n      header: {A: b}", 7, "did you mean `headers`?"),
        ("alert_webhook:\n      format: ntfy", 6, "it has no `url`"),
        ("alert_webhook:\n      url: ${A}\n      format: ntfy\n      body: {a: b}", 8, "not both"),
        ("alert_webhook:\n      url: ${A}\n      body: '{hunter2'", 7, "not valid JSON"),
        ("alert_webhook:\n      url: ${A}\n      body: {a: '{txet}'}", 7, "did you mean `text`?"),
        ("alert_webhook:\n      url: ${A}\n      body: {a: {text}}", 7, "put it in quotes"),
        ("alert_webhook:\n      url: ${A}\n      headers: {A: \"hunter2\\nB: c\"}", 7, "a line break"),
        ("alert_webhook: http://example.com:99999/hunter2", 5, "not a valid URL"),
        ("alert_email: ops at example", 5, "not a mail address"),
        ("alert_after: 0", 5, "from 1 up"),
        ("recover_after: 5m", 5, "not a number of runs"),
        ("remind_every: 5", 5, "has no unit"),
        ("warn_after: 0s", 5, "longer than 0"),
    ] {
        let check = World::with_job("true", &[key]).sched(&["check"]).exits(2);
        check.says(&format!("main.yaml:{line}: error")).says(message).hides("hunter2");
    }
}
