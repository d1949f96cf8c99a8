//! Pings and healthchecks, and the way that all requests take.

use std::collections::HashSet;

use crate::servers::{HttpServer, MAKE_CERTIFICATE, free_port};
use crate::world::{World, event};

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
        let targets = server.targets();
        let rid = targets[0].strip_prefix("POST /check/start?create=1&rid=").unwrap();
        assert_eq!(rid.split('-').map(str::len).collect::<Vec<_>>(), [8, 4, 4, 4, 12]);
        assert_eq!(targets[1..], [format!("POST /check/{end}?create=1&rid={rid}")]);
        assert_eq!(server.requests()[1].body, "tail\n");
    }
}

#[test]
fn a_healthcheck_that_did_not_count_is_retried_or_warned_of() {
    let server = HttpServer::start();
    let world = World::with_job("true", &[&format!("healthcheck: {}/check", server.url)]);
    server.answer_next("503", "");
    server.answer_next("301\r\nLocation: /moved/start", "");
    world.tick(0).silent();
    let paths: Vec<_> =
        server.targets().iter().map(|target| target.split('?').next().unwrap().to_owned()).collect();
    assert_eq!(paths, ["POST /check/start", "POST /check/start", "POST /moved/start", "POST /check/0"]);
    for (number, answer) in [(1, "OK (not found)"), (2, "OK (rate limited)")] {
        server.answer_next("200", answer);
        world.tick(number).ok().complains(answer);
    }
    let rids: HashSet<_> =
        server.targets().iter().filter_map(|target| Some(target.split_once("rid=")?.1.to_owned())).collect();
    assert_eq!(rids.len(), 3);
}

#[test]
fn a_healthchecks_body_fits_whatever_the_encoding_and_keeps_the_end() {
    let server = HttpServer::start();
    let command = "head -c 20000 /dev/zero | tr '\\0' '\\351'; echo; echo the end";
    World::with_job(command, &[&format!("healthcheck: {}", server.url)]).tick(0).silent();
    let body = &server.requests()[1].body;
    assert!((9990..=10_000).contains(&body.len()) && body.ends_with("the end\n"), "{}", body.len());
}

#[test]
fn check_warns_of_more_pings_than_healthchecks_takes() {
    let check = |timing| {
        World::with_job("true", &["healthcheck: https://hc-ping.com/abc", timing]).sched(&["check"]).ok()
    };
    check("frequency: everyTwentySeconds()").says("6 pings a minute");
    check("frequency: everyThirtySeconds()").says("all is well");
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
fn no_proxy_may_have_spaces_and_a_proxy_that_is_not_used_is_warned_of() {
    let (proxy, server) = (HttpServer::start(), HttpServer::start());
    let ping = format!("then_ping: {}", server.url);
    let world = World::with_job("true", &[&ping]).set("HTTPS_PROXY", &proxy.url);
    world.set("NO_PROXY", "example.com, 127.0.0.1").tick(0).silent();

    let world = World::with_job("true", &[&ping]).set("ALL_PROXY", &proxy.url.replace("http", "socks5"));
    world.tick(0).ok().complains("ALL_PROXY names a SOCKS proxy");
    world.tick(1).silent();

    let own = format!("env: {{https_proxy: '{}'}}", proxy.url);
    let world = World::with_job("true", &[&ping, &own]);
    world.sched(&["check"]).says("the job's https_proxy is not used");
    world.tick(0).ok().complains("the job's https_proxy is not used");
    World::with_job("true", &[&ping, &own, "ignore_warnings: unused_proxy"]).tick(0).silent();
    assert_eq!((proxy.requests().len(), server.requests().len()), (0, 5));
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
