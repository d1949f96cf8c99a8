//! Pings, healthchecks and webhooks.

use serde_json::Value;

use crate::servers::{HttpServer, MAKE_CERTIFICATE, free_port};
use crate::world::{World, event, eventually};

#[test]
fn each_ping_comes_at_its_moment() {
    for placement in ["run_in_background: false", "run_in_background: true"] {
        let server = HttpServer::start();
        let keys = ["ping_before", "then_ping", "ping_on_success", "ping_on_failure"]
            .map(|key| format!("{key}: ${{BASE}}/{key}"));
        let world = World::with_job(
            "test -e fine",
            &[&keys[0], &keys[1], &keys[2], &keys[3], "env_file: .env", placement],
        );
        world.write(".env", format!("BASE={}", server.url));
        world.tick(0);
        server.await_requests(3);
        world.write("fine", "");
        world.tick(1);
        server.await_requests(6);
        let mut targets = server.targets();
        targets.chunks_mut(3).for_each(|run| run[1..].sort());
        let expected =
            ["ping_before", "ping_on_failure", "then_ping", "ping_before", "ping_on_success", "then_ping"];
        assert_eq!(targets, expected.map(|key| format!("GET /{key}")));
    }
}

#[test]
fn a_healthcheck_gets_the_start_the_exit_code_and_the_tail() {
    for (command, key, end) in [
        ("echo tail", "retries: 0", "0"),
        ("echo tail; exit 3", "retries: 1", "3"),
        ("echo tail; exit 24", "success_codes: 24", "0"),
        ("echo tail; kill -9 $$", "retries: 0", "137"),
        ("echo tail; trap 'exit 0' TERM; sleep 999 & wait", "timeout: 1s", "fail"),
    ] {
        let server = HttpServer::start();
        World::with_job(
            command,
            &[&format!("healthcheck: {}/check/?create=1", server.url), key, "retry_delay: 0s"],
        )
        .tick(0);
        assert_eq!(
            server.targets(),
            ["GET /check/start?create=1".to_owned(), format!("POST /check/{end}?create=1")]
        );
        assert_eq!(server.requests()[1].body, "tail\n");
    }
}

#[test]
fn a_notifier_that_fails_or_hangs_costs_only_a_warning() {
    let server = HttpServer::start();
    let world = World::with_events(&[
        event("broken", "true", &[&format!("then_ping: {}/broken", server.url)]),
        event(
            "silent",
            "true",
            &[&format!("ping_before: {}/silent", server.url), "without_overlapping: true"],
        ),
        event("last", "true", &[]),
    ]);
    let mut tick = world.start_tick(0);
    world.await_outcomes(&["succeeded"; 3]);
    assert!(!world.is_locked());
    assert_eq!(tick.code(), 0);
    let warnings = world.read("run.err");
    assert!(
        warnings.contains("warning: `then_ping` was not delivered: the server answered 500"),
        "{warnings}"
    );
    assert!(warnings.contains("warning: `ping_before` was not delivered: no answer in 10s"), "{warnings}");
}

fn alerts(server: &HttpServer) -> Vec<Value> {
    server.requests().iter().map(|request| request.body.parse().unwrap()).collect()
}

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
    let alerts = alerts(&server);
    assert_eq!(crate::world::column(&alerts, "healthy"), ["false", "true"]);
    assert!(alerts[0]["text"].as_str().unwrap().contains("exit code 1"));
    assert!(server.requests()[0].headers.contains("content-type: application/json"));
}

#[test]
fn an_unserved_slot_and_a_blocking_lock_are_alerted() {
    let server = HttpServer::start();
    let hook = format!("alert_webhook: {}/hook", server.url);
    let world = World::with_job("true", &[&hook, "cron: 5 * * * *"]);
    [0, 9, 10, 65].into_iter().for_each(|number| world.tick(number).silent());
    assert_eq!(alerts(&server)[0]["reasons"][0], "its slot at 2026-01-05T10:05:00Z went unserved");
    assert_eq!(crate::world::column(&alerts(&server), "healthy"), ["false", "true"]);

    let world = World::with_job(
        "$AWAIT_GO",
        &[&hook, "cron: 0 10 * * *", "without_overlapping: 1s", "run_in_background: true"],
    );
    world.tick(0).silent();
    eventually(|| world.tick(1).code == 0 && server.requests().len() == 3, || "no alert".to_owned());
    assert!(alerts(&server)[2]["text"].as_str().unwrap().contains("is blocking"));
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
    assert_eq!(crate::world::column(&alerts(&server), "healthy"), ["false", "true"]);
}

#[test]
fn requests_go_through_the_proxy_that_the_environment_names() {
    let proxy = HttpServer::start();
    let target = format!("127.0.0.1:{}", free_port());
    World::with_job("true", &[&format!("then_ping: http://{target}/ping")])
        .set("http_proxy", &proxy.url)
        .tick(0)
        .silent();
    assert!(proxy.targets()[0].contains(&target), "{:?}", proxy.targets());
}

#[test]
#[ignore = "needs openssl"]
fn https_trusts_the_systems_certificates_and_no_others() {
    let port = free_port();
    let world = World::with_job("true", &[&format!("then_ping: https://localhost:{port}/")]);
    world.shell(MAKE_CERTIFICATE).ok();
    let arguments = format!("s_server -www -cert cert.pem -key key.pem -accept 127.0.0.1:{port}");
    let _server = world.start_as("tls", world.program("openssl").args(arguments.split(' ')));
    world.await_text("tls.out", "ACCEPT");
    world.tick(0).ok().complains("was not delivered").hides("localhost");
    world.set("SSL_CERT_FILE", "ca.pem").tick(1).silent();
}

#[test]
fn no_output_shows_a_secret() {
    let closed = format!("127.0.0.1:{}", free_port());
    let keys = [
        "env: {TOKEN: hunter2}",
        "env_file: .env",
        &format!("healthcheck: http://user:hunter2@{closed}/hunter2"),
        "then_ping: ['${TOKEN}', '${FILED}/x', 'http://${UNSET}/hunter2']",
        &format!("alert_webhook: http://{closed}/${{TOKEN}}"),
        "email_output_on_failure: ops@example.com",
    ];
    let world = World::with_events(&[
        event("job", "false", &keys),
        event("bad-file", "true", &["env_file: bad.env"]),
        event("bad-url", "true", &["then_ping: ftp://hunter2"]),
        event("bad-env", "true", &["env: [TOKEN=hunter2]"]),
    ])
    .set("SCHED_SMTP_URL", &format!("smtp://user:hunter2@{closed}"));
    world.write(".env", "FILED=hunter2");
    world.write("bad.env", "A=1\nPASSWORD='hunter2");
    world.write("schedules/syntax.yaml", "events:\n- name: x\n  env:\n    TOKEN: *hunter2\n");
    world.sched(&["run", "--dry-run"]).hides("hunter2");
    world
        .sched(&["run", "-v"])
        .complains("bad.env:2")
        .complains("UNSET in the URL is not set")
        .hides("hunter2");
    for command in [
        "test job",
        "list",
        "list --json",
        "check",
        "check --json",
        "status",
        "status --json",
        "history",
        "history --json",
        "logs job",
    ] {
        world.sched(&command.split(' ').collect::<Vec<_>>()).hides("hunter2");
    }
}

#[test]
fn one_broken_webhook_does_not_repeat_the_alert_to_the_others() {
    let server = HttpServer::start();
    let world = World::with_job("false", &[&format!("alert_webhook: [{0}/hook, {0}/broken]", server.url)]);
    (0..3).for_each(|number| drop(world.tick(number).exits(1)));
    assert_eq!(server.targets().len(), 2);
}
