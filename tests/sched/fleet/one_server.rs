//! `on_one_server`, and the commands that work on it from any host.

use std::collections::HashSet;
use std::io::{Read, Write};

use rustix::process::Signal;

use super::redis::{Server, documented_user};
use super::{Fleet, Redis};
use crate::servers::{HttpServer, MAKE_CERTIFICATE, free_port};
use crate::world::{Ran, World, column, event, eventually, minute};

const SHARED: &str = "on_one_server: true";
const LOCKED: &str = "without_overlapping: true";
const HOLD: &str = "echo $HOST >> ran; echo working; $AWAIT_GO";

#[test]
#[ignore = "needs redis-server"]
fn eight_hosts_race_for_a_thousand_slots() {
    let command = "echo $SCHED_EVENT $SCHED_SLOT >> ran";
    let keys = |number: u32| [SHARED, if number < 25 { "run_in_background: true" } else { "retries: 0" }];
    let events: Vec<_> =
        (0..50).map(|number| event(&format!("job-{number}"), command, &keys(number))).collect();
    let fleet = Fleet::new(&events);
    std::thread::scope(|scope| {
        for host in 0..8 {
            let fleet = &fleet;
            scope.spawn(move || {
                (0..20).for_each(|number| fleet.tick_on(&format!("host-{host}"), number).silent())
            });
        }
    });
    let history = fleet.await_ends(1000);
    assert_eq!(column(&history, "outcome"), ["succeeded"; 1000]);
    let ran = fleet.lines("ran");
    assert_eq!((ran.len(), ran.iter().collect::<HashSet<_>>().len()), (1000, 1000));
}

#[test]
#[ignore = "needs redis-server"]
fn work_and_ticks_on_different_hosts_share_the_slots() {
    let fleet = Fleet::new(&[event("job", "echo $SCHED_SLOT >> ran", &[SHARED, "cron: '* * * * * *'"])]);
    let mut hosts = [("a", "work"), ("b", "work"), ("c", "run")]
        .map(|(name, command)| fleet.start_as(name, fleet.host(name).arg(command)));
    let first = fleet.lines("ran").len();
    fleet.await_lines("ran", first + 3);
    for host in &mut hosts[..2] {
        host.signal(Signal::TERM);
        assert_eq!(host.code(), 0);
    }
    let ran = fleet.lines("ran");
    assert_eq!(ran.len(), ran.iter().collect::<HashSet<_>>().len(), "{ran:?}");
}

#[test]
#[ignore = "needs redis-server"]
fn a_run_that_queued_in_the_foreground_does_not_replace_a_newer_one_on_its_mutex() {
    for sharing in ["on_one_server: false", SHARED] {
        let keys = |cron| [sharing, "mutex: db", "on_overlap: replace", cron];
        let fleet = Fleet::new(&[
            event("slow", "touch waiting; while [ -e waiting ]; do sleep 0.02; done", &["cron: '0 * * * *'"]),
            event("older", "true", &keys("cron: '0 * * * *'")),
            event("newer", "rm waiting; $AWAIT_GO", &keys("cron: '1 * * * *'")),
        ]);
        let mut first = fleet.start_tick(0);
        fleet.await_file("waiting");
        let mut second = fleet.start_tick(1);
        assert_eq!(first.code(), 0);
        fleet.go();
        assert_eq!(
            (second.code(), fleet.outcomes().join(" ")),
            (0, "succeeded succeeded skipped".to_owned())
        );
    }
}

#[test]
#[ignore = "needs redis-server"]
fn the_lock_holds_across_hosts_and_every_command_sees_it() {
    let fleet = Fleet::new(&[event("job", HOLD, &[SHARED, LOCKED, "run_in_background: true"])]);
    fleet.tick_on("a", 0).silent();
    fleet.await_lines("ran", 1);
    fleet.tick_on("b", 1).silent();
    assert_eq!(fleet.outcomes(), ["running", "skipped"]);
    assert!(fleet.is_locked());
    fleet.sched(&["list"]).ok().says("on one server").says("lock shop/job is held by");
    fleet.sched(&["run", "--dry-run", "--at", &minute(1)]).ok().says("has been served already");
    fleet.sched(&["run", "--dry-run", "--at", &minute(2)]).ok().says("the lock shop/job is held");
    fleet.sched(&["status", "--at", &minute(1)]).ok();
    eventually(|| fleet.sched(&["logs", "job"]).out == "working\n", || "no live output".to_owned());

    fleet.sched(&["kill", "job"]).ok().says("Stopped run");
    assert_eq!(fleet.outcomes(), ["interrupted", "skipped"]);
    fleet.go();
    fleet.tick_on("b", 2).silent();
    fleet.await_outcomes(&["interrupted", "skipped", "succeeded"]);
    assert_eq!(fleet.lines("ran"), ["a", "b"]);
    assert_eq!(fleet.on_host("a", &["history", "--json"]).json::<Vec<serde_json::Value>>().len(), 3);
    assert_eq!(fleet.json(&["list"])[0]["run_count"], 2);
}

#[test]
#[ignore = "needs redis-server"]
fn a_released_holder_does_not_free_its_successors_lock() {
    let command = "echo $HOST >> ran; while [ ! -e go-$SCHED_SLOT ] && [ -e schedules ]; do sleep 0.02; done";
    let fleet = Fleet::new(&[event("job", command, &[SHARED, LOCKED, "run_in_background: true"])]);
    fleet.tick_on("a", 0).silent();
    fleet.shell("cd / && $SCHED finish shop/job").ok().says("Released shop/job");
    fleet.tick_on("a", 1).silent();
    fleet.await_lines("ran", 2);
    fleet.write(&format!("go-{}", minute(0)), "");
    fleet.await_outcomes(&["succeeded", "running"]);
    fleet.tick_on("b", 2).silent();
    assert_eq!(fleet.outcomes(), ["succeeded", "running", "skipped"]);
    fleet.sched(&["clear-cache", "--force"]).ok().says("Released shop/job");
    fleet.sched(&["finish", "job"]).ok().says("is free");
}

#[test]
#[ignore = "needs redis-server"]
fn a_job_can_release_its_own_lock() {
    let fleet = Fleet::new(&[event("job", "$SCHED finish $SCHED_MUTEX > said", &[SHARED, LOCKED])]);
    Ran::of(fleet.host("a").env_remove("SCHED_REDIS_URL").args(["run", "--redis", &fleet.redis.url()]))
        .silent();
    assert!(fleet.read("said").contains("Released shop/job"));
}

#[test]
#[ignore = "needs redis-server"]
fn wait_and_replace_work_across_hosts() {
    let fleet = Fleet::new(&[event("job", HOLD, &[SHARED, "on_overlap: wait", "run_in_background: true"])]);
    [("a", 0), ("b", 1), ("c", 2)]
        .into_iter()
        .for_each(|(host, number)| fleet.tick_on(host, number).silent());
    fleet.sched(&["history"]).says("another run was already waiting");
    fleet.go();
    fleet.await_outcomes(&["succeeded", "skipped", "succeeded"]);
    assert_eq!(fleet.lines("ran"), ["a", "b"]);

    let fleet =
        Fleet::new(&[event("job", HOLD, &[SHARED, "on_overlap: replace", "run_in_background: true"])]);
    fleet.tick_on("a", 0).silent();
    fleet.tick_on("b", 1).silent();
    fleet.await_outcomes(&["interrupted", "running"]);
    assert!(column(&fleet.history(), "reason")[0].starts_with("replaced by run"));
}

#[test]
#[ignore = "needs redis-server"]
fn retries_keep_the_lock_and_have_a_record_each() {
    let command = "[ $SCHED_ATTEMPT = 2 ] && { $AWAIT_GO; }";
    let keys = [SHARED, LOCKED, "retries: 1", "retry_delay: 50ms", "run_in_background: true"];
    let fleet = Fleet::new(&[event("job", command, &keys)]);
    fleet.tick_on("a", 0).silent();
    fleet.await_outcomes(&["failed", "running"]);
    fleet.tick_on("b", 1).silent();
    fleet.go();
    fleet.await_outcomes(&["failed", "succeeded", "skipped"]);
    assert_eq!(column(&fleet.history(), "attempt"), ["1", "2", "1"]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_pause_holds_on_every_host() {
    let fleet = Fleet::new(&[event("job", "echo $HOST >> ran", &[SHARED])]);
    fleet.on_host("a", &["pause", "job"]).ok();
    fleet.tick_on("b", 0).silent();
    assert_eq!(fleet.json(&["list"])[0]["paused"], true);
    fleet.on_host("c", &["resume", "job"]).ok().says("Resumed");
    fleet.on_host("a", &["pause"]).ok();
    fleet.tick_on("b", 1).silent();
    fleet.on_host("b", &["test", "job"]).ok();
    fleet.on_host("c", &["resume"]).ok().says("Resumed");
    fleet.tick_on("a", 2).silent();
    assert_eq!(fleet.outcomes(), ["skipped", "skipped", "succeeded", "succeeded"]);
    assert_eq!(fleet.lines("ran"), ["b", "a"]);
}

#[test]
#[ignore = "needs redis-server"]
fn catch_up_serves_a_slot_that_no_host_served_and_no_other() {
    let fleet = Fleet::new(&[event(
        "job",
        "echo $SCHED_SLOT >> ran",
        &[SHARED, "catch_up: true", "cron: '*/10 * * * *'"],
    )]);
    for (host, number) in [("b", 1), ("a", 10), ("b", 11), ("a", 25), ("b", 26), ("c", 20)] {
        fleet.tick_on(host, number).silent();
    }
    assert_eq!(fleet.lines("ran"), [minute(10), minute(20)]);
    assert_eq!(column(&fleet.history(), "trigger"), ["schedule", "catch_up"]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_rehearsals_claim_blocks_only_other_rehearsals() {
    let fleet = Fleet::new(&[event("job", "echo ran >> ran", &[SHARED])]);
    fleet.on_host("a", &["run", "--at", "2099-01-01 00:00"]).silent();
    fleet.on_host("b", &["run", "--at", "2099-01-01 00:00"]).silent();
    fleet.on_host("b", &["run"]).silent();
    assert_eq!(fleet.lines("ran").len(), 2);
}

#[test]
#[ignore = "needs redis-server"]
fn a_shared_follower_of_every_hosts_own_event_runs_once() {
    let fleet = Fleet::new(&[
        event("own", "echo own >> ran", &["then_run: shared"]),
        event("shared", "echo shared >> ran", &[SHARED, "frequency: never"]),
    ]);
    fleet.schedule(&format!("keep_runs: 1\n{}", fleet.read("schedules/main.yaml")));
    [("a", 0), ("a", 1), ("b", 0), ("b", 1)]
        .into_iter()
        .for_each(|(host, number)| fleet.tick_on(host, number).silent());
    assert_eq!(fleet.lines("ran"), ["own", "shared", "own", "shared", "own", "own"]);
}

#[test]
#[ignore = "needs redis-server"]
fn one_alert_comes_for_each_change_of_health_whichever_host_sees_it() {
    let server = HttpServer::start();
    let webhook = format!("alert_webhook: {}/alert", server.url);
    let fleet = Fleet::new(&[event("job", "echo broken; test -e go", &[SHARED, &webhook])]);
    fleet.tick_on("a", 0).exits(1).complains("broken");
    fleet.tick_on("b", 1).exits(1);
    fleet.sched(&["status", "--at", &minute(1)]).exits(1).says("exit code 1");
    fleet.go();
    fleet.tick_on("c", 2).silent();
    assert_eq!(server.requests().len(), 2, "{:?}", server.requests());
    fleet.sched(&["status", "--at", &minute(2)]).ok();
}

#[test]
#[ignore = "needs redis-server"]
fn an_alert_whose_sender_is_killed_is_sent_by_another_host() {
    let server = HttpServer::start();
    let keys = [SHARED, "alert_webhook: ${HOOK}", "env_file: .env", "cron: 0 10 * * *"];
    let fleet = Fleet::new(&[event("job", "false", &keys)]).with_short_lease();
    fleet.write(".env", format!("HOOK={}/silent", server.url));
    let sender = fleet.start_tick_on("a", 0);
    server.await_requests(1);
    fleet.write(".env", format!("HOOK={}/hook", server.url));
    fleet.tick_on("b", 1).silent();
    assert_eq!(server.targets(), ["POST /silent"]);
    drop(sender);
    // Its lock expires by itself. The test does not wait that long.
    let lock = "'sched:{shop}:alerting:job'";
    assert!((1..=40).contains(&fleet.redis.ask(&format!("ttl {lock}")).trim().parse::<i32>().unwrap()));
    fleet.redis.ask(&format!("expire {lock} 0"));
    fleet.tick_on("b", 2).silent();
    fleet.tick_on("c", 3).silent();
    assert_eq!(server.targets(), ["POST /silent", "POST /hook"]);
}

#[test]
#[ignore = "needs redis-server"]
fn hosts_whose_zones_differ_need_a_timezone() {
    let fleet = Fleet::new(&[
        event("vague", "echo vague >> ran", &[SHARED]),
        event("exact", "echo exact >> ran", &[SHARED, "timezone: UTC"]),
    ]);
    fleet.tick_on("a", 0).silent();
    let mut tokyo = fleet.host("b");
    Ran::of(tokyo.env("TZ", "Asia/Tokyo").args(["run", "--at", &minute(1)]))
        .exits(1)
        .complains("give the event a `timezone`");
    assert_eq!(fleet.lines("ran"), ["vague", "exact", "exact"]);
}

#[test]
#[ignore = "needs redis-server"]
fn what_redis_keeps_is_prefixed_bounded_and_free_of_shell_text() {
    let fleet = Fleet::new(&[]);
    let job = event("job", "seq 200000 # private-text", &[SHARED, LOCKED, "env: {KEY: private-text}"]);
    fleet.schedule(&format!("app: shop\nkeep_runs: 3\nevents:\n{job}"));
    (0..8).for_each(|number| fleet.tick_on("a", number).silent());
    assert_eq!(fleet.history().len(), 3);
    let keys = fleet.redis.ask("keys '*'");
    assert!(keys.lines().all(|key| key.starts_with("sched:{shop}:")), "{keys}");
    assert_eq!(keys.lines().filter(|key| key.contains(":log:") || key.contains(":run:")).count(), 6);
    fleet.redis.ask("config set rdbcompression no");
    fleet.redis.ask("save");
    fleet.redis.folder.shell("grep -c private-text dump.rdb").exits(1);

    let log = fleet.sched(&["logs", "job"]).ok().says("bytes omitted]").out;
    assert!(log.starts_with("1\n2\n") && log.ends_with("\n200000\n") && log.len() < 66_000);
    assert!(fleet.on_host("a", &["logs", "job"]).out.len() > 1 << 20);
    // Pruning reopens no slot.
    fleet.tick_on("b", 0).silent();
    assert_eq!(fleet.json(&["list"])[0]["run_count"], 8);
}

#[test]
#[ignore = "needs redis-server"]
fn keys_of_a_newer_release_are_refused_and_left_untouched() {
    let fleet = Fleet::new(&[event("job", "touch ran", &[SHARED])]);
    fleet.redis.ask("set 'sched:{shop}:format' 2");
    fleet.tick(0).exits(1).complains("format 2, from a newer release");
    fleet.sched(&["pause", "job"]).exits(1).complains("Upgrade sched");
    assert_eq!((fleet.redis.ask("keys '*'").as_str(), fleet.has("ran")), ("sched:{shop}:format", false));
}

#[test]
#[ignore = "needs redis-server"]
fn tls_and_an_acl_login_work_and_a_wrong_password_is_not_shown() {
    let folder = World::empty();
    folder.shell(MAKE_CERTIFICATE).ok();
    let user = documented_user("s3c/ret");
    let tls = "port 0\ntls-port $PORT\ntls-cert-file cert.pem\ntls-key-file key.pem\ntls-auth-clients no";
    let redis = Redis::start_in(folder, Server::Debian, &format!("{tls}\nuser default off\n{user}"));
    let world = World::with_job("echo ran >> ran", &["route: first", LOCKED, "frequency: never"]);
    let url = |password| format!("rediss://sched:{password}@localhost:{}", redis.port);

    world
        .sched(&["trigger", "job", "--redis", &url("s3c%2Fret")])
        .exits(1)
        .complains("certificate")
        .hides("s3c");
    let world = world.set("SSL_CERT_FILE", redis.folder.path("ca.pem").to_str().unwrap());
    world
        .sched(&["trigger", "job", "--redis", &url("hunter2")])
        .exits(1)
        .complains("wrong user or password")
        .hides("hunter2");
    world.sched(&["trigger", "job", "--redis", &url("s3c/ret")]).exits(1).complains("%-escapes").hides("s3c");

    let world = world.set("SCHED_REDIS_URL", &url("s3c%2Fret"));
    let _executor = world.start(&["work", "--executor"]);
    world.await_text("work.out", "joined shop");
    world.sched(&["trigger", "job"]).ok();
    world.await_outcomes(&["succeeded"]);
    world.shell("cd / && $SCHED nodes").ok().says("shop");
    world.sched(&["run", "--help"]).hides("s3c");
}

#[test]
fn without_redis_only_the_shared_events_do_not_run() {
    let world = World::with_events(&[
        event("shared", "echo shared >> ran", &[SHARED]),
        event("detached", "echo detached >> ran", &[SHARED, "run_in_background: true"]),
        event("routed", "echo routed >> ran", &["route: first"]),
        event("own", "echo own >> ran", &[]),
    ]);
    let ran = world.sched(&["run", "-v", "--at", &minute(0)]).exits(1).hides("other hosts");
    assert_eq!(ran.err.matches("set SCHED_REDIS_URL").count(), 1, "{}", ran.err);
    assert_eq!(ran.err.matches("did not run here").count(), 3, "{}", ran.err);
    world.sched(&["trigger", "shared"]).complains("SCHED_REDIS_URL");
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (number, port) in [(1, free_port()), (2, silent.local_addr().unwrap().port())] {
        let url = format!("redis://:hunter2@127.0.0.1:{port}");
        let ran = world.sched(&["run", "--at", &minute(number), "--redis", &url]).exits(1).hides("hunter2");
        ran.complains("shop/shared did not run")
            .complains("shop/detached did not run")
            .complains("shop/routed did not run");
    }
    assert_eq!(world.lines("ran"), ["own"; 3]);
    world.sched(&["list"]).exits(1).says("own").complains("need Redis");
    world.sched(&["history"]).exits(1).says("succeeded");
    world.sched(&["history", "own"]).ok();
    world.sched(&["status", "--at", &minute(2)]).exits(1).says("need Redis");
    world.sched(&["nodes"]).exits(2).complains("needs Redis");
    world.sched(&["work", "--executor"]).exits(2).complains("needs Redis");
}

#[test]
fn a_schedule_without_shared_events_never_connects() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let world = World::with_job("true", &[LOCKED])
        .set("SCHED_REDIS_URL", &format!("redis://{}", listener.local_addr().unwrap()));
    world.shell("set -e; for command in run list status history 'logs job' 'finish job' pause; do $SCHED $command; done").ok();
    assert!(listener.accept().is_err());
}

#[test]
fn sharing_needs_an_app_and_slots() {
    World::new(&format!("events:\n{}", event("job", "true", &[SHARED])))
        .sched(&["check"])
        .exits(2)
        .says("app: shop");
    World::with_job("true", &[SHARED, "cron: '@reboot'"]).sched(&["check"]).exits(2).says("cannot be shared");
    World::with_job("true", &["route: roundrobin"])
        .sched(&["check"])
        .exits(2)
        .says("did you mean `round_robin`");
}

#[test]
fn a_signal_does_not_fail_a_call_that_is_under_way() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let world = World::with_job("true", &[]);
    let mut nodes =
        world.start(&["nodes", "--redis", &format!("redis://{}", listener.local_addr().unwrap())]);
    let (mut connection, _) = listener.accept().unwrap();
    connection.read_exact(&mut [0]).unwrap();
    // sched catches XFSZ and ignores it.
    (0..1000).for_each(|_| nodes.signal(Signal::XFSZ));
    connection.write_all(b"*2\r\n:0\r\n$2\r\n[]\r\n").unwrap();
    assert_eq!((nodes.code(), world.read("nodes.err")), (0, String::new()));
}

#[test]
#[ignore = "needs redis-server"]
fn two_names_for_one_zone_do_not_stop_catch_up() {
    let fleet = Fleet::new(&[event(
        "job",
        "echo $SCHED_SLOT >> ran",
        &[SHARED, "catch_up: true", "cron: '*/10 * * * *'"],
    )]);
    fleet.tick_on("a", 8).silent();
    Ran::of(fleet.host("b").env("TZ", "Etc/UTC").args(["run", "--at", &minute(15)])).silent();
    assert_eq!(fleet.lines("ran"), [minute(10)]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_follower_that_a_stopping_host_cannot_start_gets_a_record() {
    let fleet = Fleet::new(&[
        event("parent", "touch begun; $AWAIT_GO", &["cron: '@reboot'", "then_run: child"]),
        event("child", "true", &[SHARED, "frequency: never"]),
    ]);
    let mut work = fleet.start(&["work", "--grace", "1m"]);
    fleet.await_file("begun");
    work.signal(Signal::TERM);
    fleet.await_text("work.out", "stopping");
    fleet.go();
    assert_eq!(work.code(), 0);
    fleet.sched(&["history", "child"]).says("never started");
}

#[test]
#[ignore = "needs redis-server"]
fn no_rehearsal_and_no_earlier_slot_makes_up_for_an_abandoned_one() {
    crate::control::check_that_an_abandoned_slot_is_kept(&[SHARED], &Redis::start("").url());
}

#[test]
#[ignore = "needs redis-server"]
fn a_rehearsal_does_not_catch_up_an_abandoned_slot() {
    crate::control::check_that_a_rehearsal_leaves_an_abandoned_slot(&[SHARED], &Redis::start("").url());
}

#[test]
#[ignore = "needs redis-server"]
fn an_abandoned_slot_stays_missed_after_an_edit_of_the_timing() {
    crate::control::check_that_an_abandoned_slot_outlasts_an_edit(&[SHARED], &Redis::start("").url());
}
