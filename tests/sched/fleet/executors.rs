//! Executors, and the ten ways to choose one.

use std::collections::{BTreeMap, HashSet};

use rustix::process::Signal;

use super::Fleet;
use crate::servers::HttpServer;
use crate::world::{PAST, column, event, eventually, minute};

pub fn routed(name: &str, command: &str, route: &str, keys: &[&str]) -> String {
    event(name, command, &[&[PAST, "timezone: UTC", &format!("route: {route}")], keys].concat())
}

/// The executors of this event's runs, in the order of their slots.
pub fn hosts(fleet: &Fleet, event: &str) -> String {
    let mut runs = fleet.json(&["history", event]);
    runs.sort_by_key(|run| run["slot"].to_string());
    column(&runs, "host").concat()
}

#[test]
#[ignore = "needs redis-server"]
fn each_strategy_chooses_as_it_says_whichever_host_dispatches() {
    let routes =
        ["first", "last", "round_robin", "least_frequent", "least_recent", "failover", "consistent_hash"];
    let fleet = Fleet::new(&routes.map(|route| routed(route, "true", route, &[])));
    let _executors = [fleet.executor("c"), fleet.executor("b")];
    (0..4).for_each(|number| fleet.tick_on(["x", "y"][number as usize % 2], number).silent());
    let _newcomer = fleet.executor("a");
    (4..10).for_each(|number| fleet.tick_on(["x", "y"][number as usize % 2], number).silent());
    fleet.await_ends(70);
    assert_eq!(hosts(&fleet, "first"), "bbbbaaaaaa");
    assert_eq!(hosts(&fleet, "last"), "cccccccccc");
    assert_eq!(hosts(&fleet, "round_robin"), "bcbcbcabca");
    assert_eq!(hosts(&fleet, "least_frequent"), "bcbcaabcab");
    assert_eq!(hosts(&fleet, "least_recent"), "bcbcabcabc");
    assert_eq!(hosts(&fleet, "failover"), "bbbbaaaaaa");
    assert_eq!(hosts(&fleet, "consistent_hash")[4..].chars().collect::<HashSet<_>>().len(), 1);
}

#[test]
#[ignore = "needs redis-server"]
fn random_uses_every_executor_in_no_fixed_order() {
    let fleet = Fleet::new(&[event("job", "true", &["route: random", "cron: '* * * 5 jan ? 2026'"])]);
    let _executors = ["a", "b", "c"].map(|name| fleet.executor(name));
    fleet.tick(0).silent();
    fleet.await_ends(60);
    let hosts = hosts(&fleet, "job");
    assert!(["a", "b", "c"].iter().all(|host| hosts.contains(host)), "{hosts}");
    assert!(["aa", "bb", "cc"].iter().any(|repeat| hosts.contains(repeat)), "{hosts}");
}

#[test]
#[ignore = "needs redis-server"]
fn busyover_takes_the_first_idle_executor() {
    let fleet = Fleet::new(&[routed("job", "$AWAIT_GO", "busyover", &[])]);
    let _executors = ["a", "b"].map(|name| fleet.executor(name));
    (0..3).for_each(|number| fleet.tick(number).silent());
    assert_eq!(column(&fleet.json(&["nodes"]), "running"), ["2", "1"]);
    fleet.go();
    fleet.await_ends(3);
    fleet.tick(3).silent();
    fleet.await_ends(4);
    assert_eq!(hosts(&fleet, "job"), "abaa");
}

#[test]
#[ignore = "needs redis-server"]
fn failover_avoids_a_silent_executor_before_its_eviction_moves_the_rest() {
    let fleet = Fleet::new(&["failover", "first"].map(|route| routed(route, "true", route, &[])));
    let executors = ["a", "b"].map(|name| fleet.executor(name));
    executors[0].signal(Signal::STOP);
    let silence = || {
        let seen = column(&fleet.json(&["nodes"]), "last_seen");
        chrono::Utc::now() - seen[0].parse::<chrono::DateTime<chrono::Utc>>().unwrap()
    };
    eventually(|| silence().num_milliseconds() > 3100, || "it is not silent".to_owned());
    fleet
        .sched(&["run", "-v", "--at", &minute(0)])
        .ok()
        .says("failover waiting: queued for the executor b")
        .says("first waiting: queued for the executor a");
    fleet.await_outcomes(&["succeeded"; 2]);
    assert_eq!((fleet.nodes(), hosts(&fleet, "first")), (vec!["b".to_owned()], "b".to_owned()));
    // Back again, it finds that the run is no longer its own.
    executors[0].signal(Signal::CONT);
    eventually(|| fleet.nodes() == ["a", "b"], || "it did not join again".to_owned());
    fleet.tick(1).silent();
    fleet.await_outcomes(&["succeeded"; 4]);
    assert_eq!(hosts(&fleet, "first"), "ba");
}

#[test]
#[ignore = "needs redis-server"]
fn consistent_hashing_moves_only_the_share_of_a_host_that_joins_or_leaves() {
    let events: Vec<_> =
        (0..120).map(|number| routed(&format!("job-{number}"), "true", "consistent_hash", &[])).collect();
    let fleet = Fleet::new(&events);
    let placement = |number: u32| {
        fleet.tick(number).silent();
        let runs = fleet.await_ends(120 * (number as usize + 1)).split_off(120 * number as usize);
        column(&runs, "event").into_iter().zip(column(&runs, "host")).collect::<BTreeMap<_, _>>()
    };
    let mut executors = ["a", "b", "c"].map(|name| fleet.executor(name));
    let three = placement(0);
    let _newcomer = fleet.executor("d");
    let four = placement(1);
    let moved: Vec<_> = four.iter().filter(|(event, host)| three[*event] != **host).collect();
    assert!(moved.iter().all(|(_, host)| *host == "d") && (15..45).contains(&moved.len()), "{moved:?}");
    executors[1].signal(Signal::TERM);
    assert_eq!(executors[1].code(), 0);
    assert!(placement(2).iter().all(|(event, host)| (four[event] != *host) == (four[event] == "b")));
}

#[test]
#[ignore = "needs redis-server"]
fn a_broadcast_gives_each_executor_a_shard_and_its_follower_runs_once_after_all() {
    let command = "echo $HOST $SCHED_SHARD_INDEX/$SCHED_SHARD_TOTAL >> ran; [ $HOST != c ] || { $AWAIT_GO; ! test -e fail; }";
    let fleet = Fleet::new(&[
        routed("job", command, "broadcast", &["then_run: sum", "without_overlapping: true"]),
        event("sum", "echo sum >> sums", &["frequency: never", "route: first"]),
    ]);
    let _executors = ["a", "b", "c"].map(|name| fleet.executor(name));
    fleet.tick(0).silent();
    let succeeded = || fleet.outcomes().iter().filter(|outcome| *outcome == "succeeded").count();
    eventually(
        || succeeded() == 2 && fleet.has("ran") && fleet.lines("ran").len() == 3,
        || fleet.read("ran"),
    );
    assert_eq!(
        fleet.lines("ran").into_iter().collect::<HashSet<_>>(),
        ["a 0/3", "b 1/3", "c 2/3"].map(String::from).into()
    );
    // One shard that still runs holds the lock against all of the next.
    fleet.tick(1).silent();
    eventually(|| fleet.history().len() == 6, || format!("{:?}", fleet.outcomes()));
    assert_eq!((&fleet.outcomes()[3..], fleet.has("sums")), (&["skipped"; 3].map(String::from)[..], false));
    fleet.go();
    fleet.await_ends(7);
    fleet.write("fail", "");
    fleet.tick(2).silent();
    assert_eq!(fleet.await_ends(10).len(), 10);
    assert_eq!(fleet.lines("sums"), ["sum"]);
    fleet.sched(&["status", "--at", &minute(2)]).exits(1).says("exit code 1");
    fleet.on_host("x", &["test", "job"]).ok();
    assert_eq!(fleet.lines("ran").last().unwrap(), "x 0/1");
}

#[test]
#[ignore = "needs redis-server"]
fn an_executor_runs_its_own_text_and_refuses_a_name_that_it_lacks() {
    let fleet =
        Fleet::new(&["known", "unknown"].map(|name| routed(name, "echo theirs >> ran", "first", &[])));
    fleet.write(
        "own.yaml",
        format!("app: shop\nevents:\n{}", routed("known", "echo own | tee -a ran", "first", &[])),
    );
    let _executor = fleet.executor_from("a", fleet.host("a").args(["-s", "own.yaml"]));
    fleet.tick(0).silent();
    fleet.await_ends(2);
    assert_eq!(fleet.lines("ran"), ["own"]);
    fleet
        .sched(&["history", "unknown", "--failed"])
        .says("the executor a declares no valid event of this name");
    assert_eq!(fleet.sched(&["logs", "known"]).out, "own\n");
}

#[test]
#[ignore = "needs redis-server"]
fn no_live_executor_is_a_recorded_and_alerted_failure() {
    let server = HttpServer::start();
    let webhook = format!("alert_webhook: {}/alert", server.url);
    let fleet = Fleet::new(&[routed("job", "true", "broadcast", &[&webhook, "on_failure: touch hook"])]);
    fleet.tick(0).exits(1).complains("no executor is live");
    assert_eq!((fleet.outcomes(), fleet.has("hook")), (vec!["failed".to_owned()], true));
    assert!(server.await_requests(1)[0].body.contains("no executor is live"));
    fleet.sched(&["nodes"]).ok().says("No executor is live");
}

#[test]
#[ignore = "needs redis-server"]
fn an_executor_leaves_at_once_on_term_and_finishes_what_it_has_started() {
    let fleet = Fleet::new(&[routed("job", "echo $HOST >> ran; $AWAIT_GO", "first", &["on_overlap: wait"])]);
    let mut executors = ["a", "b"].map(|name| fleet.executor(name));
    let node = &fleet.json(&["nodes"])[0];
    assert_eq!(
        node.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["app", "labels", "last_seen", "live", "node", "running", "runs"]
    );
    fleet.sched(&["trigger", "job"]).ok().says("queued for the executor a");
    fleet.await_lines("ran", 1);
    fleet.tick(0).silent();
    fleet.await_text("a.out", "waiting: the lock");
    executors[0].signal(Signal::TERM);
    fleet.await_text("b.out", "waiting: the lock");
    eventually(|| fleet.nodes() == ["b"], || "it has not left".to_owned());
    fleet.go();
    assert_eq!(executors[0].code(), 0);
    fleet.await_outcomes(&["succeeded"; 2]);
    assert_eq!(fleet.lines("ran"), ["a", "b"]);
}

#[test]
#[ignore = "needs redis-server"]
fn timeouts_and_kill_work_on_an_executor() {
    let fleet = Fleet::new(&[
        routed("slow", "$AWAIT_GO", "first", &["timeout: 200ms"]),
        event(
            "stuck",
            "trap '' TERM; echo begun; $AWAIT_GO",
            &["route: first", "frequency: never", "kill_after: 200ms"],
        ),
    ]);
    let _executor = fleet.executor("a");
    fleet.tick(0).silent();
    fleet.await_outcomes(&["timed_out"]);
    fleet.sched(&["trigger", "stuck"]).ok();
    let mut follower = fleet.start(&["logs", "stuck", "--follow"]);
    fleet.await_text("logs.out", "begun");
    fleet.sched(&["kill", "stuck"]).ok().says("Stopped run");
    assert_eq!(
        (fleet.outcomes(), follower.code()),
        (vec!["timed_out".to_owned(), "interrupted".to_owned()], 0)
    );
}

#[test]
#[ignore = "needs redis-server"]
fn an_executor_of_another_environment_records_its_refusal() {
    let fleet = Fleet::new(&[routed("job", "true", "first", &["environments: production"])]);
    let _executor = fleet.executor_from("a", fleet.host("a").args(["--env", "staging"]));
    fleet.tick(0).silent();
    fleet.await_outcomes(&["failed"]);
    fleet.sched(&["history"]).says("it runs only in production, not in staging");
}

#[test]
#[ignore = "needs redis-server"]
fn a_process_that_leaves_does_not_evict_its_successor() {
    let fleet = Fleet::new(&[]);
    let mut old = fleet.executor("a");
    let new = fleet.start(&["work", "--executor", "--node", "a"]);
    fleet.await_text("work.out", "joined shop");
    // Frozen, it cannot make up for an eviction by joining again.
    new.signal(Signal::STOP);
    old.signal(Signal::TERM);
    assert_eq!((old.code(), fleet.nodes()), (0, vec!["a".to_owned()]));
}

#[test]
#[ignore = "needs redis-server"]
fn a_shard_respects_the_hosts_own_lock_and_waits_once_another_shard_has_run() {
    let hold = "echo $SCHED_EVENT >> ran; $AWAIT_GO";
    let fleet = Fleet::new(&[
        routed("job", "echo $HOST >> ran", "broadcast", &["mutex: db"]),
        event("shared", hold, &["mutex: db", "on_one_server: true", "frequency: never"]),
        event("own", hold, &["mutex: db", "frequency: never"]),
    ]);
    let executors = ["a", "b"].map(|name| fleet.executor(name));
    executors[1].signal(Signal::STOP);
    fleet.tick(0).silent();
    fleet.await_outcomes(&["succeeded"]);
    fleet.sched(&["trigger", "shared"]).ok();
    fleet.await_lines("ran", 2);
    executors[1].signal(Signal::CONT);
    fleet.await_text("b.out", "waiting: the lock");
    fleet.go();
    fleet.await_outcomes(&["succeeded"; 3]);

    std::fs::remove_file(fleet.path("go")).unwrap();
    fleet.on_host("a", &["trigger", "own"]).ok();
    fleet.await_lines("ran", 4);
    fleet.tick(1).silent();
    fleet.await_ends(5);
    assert_eq!(fleet.lines("ran"), ["a", "shared", "b", "own", "b"]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_run_that_was_held_up_does_not_replace_a_later_one() {
    let fleet = Fleet::new(&[routed("job", "$AWAIT_GO", "round_robin", &["on_overlap: replace"])]);
    let executors = ["a", "b"].map(|name| fleet.executor(name));
    executors[0].signal(Signal::STOP);
    (0..2).for_each(|number| fleet.tick(number).silent());
    fleet.await_outcomes(&["running"]);
    executors[0].signal(Signal::CONT);
    fleet.await_outcomes(&["running", "skipped"]);
}
