//! The health of a broadcast, which is that of all its shards together.

use super::Fleet;
use super::executors::routed;
use crate::servers::HttpServer;
use crate::world::{Running, eventually, minute};

/// On each host it waits while the file `hold-HOST` exists, and fails if `fail-HOST` or `once-HOST` does.
const SHARD: &str =
    "while [ -e hold-$HOST ]; do sleep 0.02; done; [ ! -e fail-$HOST ] && ! rm once-$HOST 2>/dev/null";

fn start(keys: &[&str]) -> ([Running; 2], Fleet, HttpServer) {
    let server = HttpServer::start();
    let webhook = format!("alert_webhook: {}", server.url);
    let keys = [keys, &[&webhook, "after: echo $HOST >> ended"]].concat();
    let fleet = Fleet::new(&[routed("job", SHARD, "broadcast", &keys)]);
    (["a", "b"].map(|name| fleet.executor(name)), fleet, server)
}

fn remove(fleet: &Fleet, file: &str) {
    std::fs::remove_file(fleet.path(file)).unwrap();
}

#[test]
#[ignore = "needs redis-server"]
fn it_has_recovered_only_when_a_run_is_wholly_good() {
    let (_executors, fleet, server) = start(&[]);
    let status = |number| fleet.sched(&["status", "--at", &minute(number)]);
    fleet.write("fail-b", "");
    fleet.tick(0).silent();
    fleet.await_lines("ended", 2);
    server.await_alerts(&["unhealthy"]);
    for (number, is_good) in [(1, false), (2, true)] {
        fleet.write("hold-b", "");
        fleet.tick(number).silent();
        fleet.await_lines("ended", 2 * number as usize + 1);
        status(number).exits(1).says("exit code 1");
        fleet.tick(number).silent();
        assert_eq!(server.alerts(), ["unhealthy"]);
        if is_good {
            remove(&fleet, "fail-b");
        }
        remove(&fleet, "hold-b");
        fleet.await_lines("ended", 2 * number as usize + 2);
    }
    server.await_alerts(&["unhealthy", "healthy"]);
    status(2).ok();
}

#[test]
#[ignore = "needs redis-server"]
fn a_good_shard_of_a_failed_or_killed_run_is_no_success() {
    let (_executors, fleet, _server) = start(&["expect_success_within: 1m"]);
    fleet.write("fail-b", "");
    fleet.tick(0).silent();
    fleet.await_lines("ended", 2);
    fleet.write("hold-b", "");
    fleet.tick(1).silent();
    fleet.await_lines("ended", 3);
    fleet.sched(&["kill", "job"]).ok();
    let later = (chrono::Utc::now() + chrono::TimeDelta::minutes(2)).to_rfc3339();
    fleet.sched(&["status", "--at", &later]).exits(1).says("exit code 1").says("none has yet");
}

#[test]
#[ignore = "needs redis-server"]
fn a_shard_whose_retry_succeeds_or_that_declines_leaves_it_healthy() {
    let (_executors, fleet, server) = start(&["retries: 1", "retry_delay: 1ms", "skip: test -e skip-$HOST"]);
    ["once-a", "hold-b"].iter().for_each(|file| fleet.write(file, ""));
    fleet.tick(0).silent();
    fleet.await_lines("ended", 1);
    fleet.sched(&["status", "--at", &minute(0)]).ok();
    fleet.tick(0).silent();
    fleet.write("fail-b", "");
    remove(&fleet, "hold-b");
    server.await_alerts(&["unhealthy"]);

    fleet.write("skip-b", "");
    fleet.tick(1).silent();
    eventually(|| fleet.sched(&["status", "--at", &minute(1)]).code == 0, || fleet.sched(&["status"]).out);
    server.await_alerts(&["unhealthy", "healthy"]);
}

#[test]
#[ignore = "needs redis-server"]
fn its_last_run_has_failed_whichever_shard_has() {
    let (_executors, fleet, _server) = start(&["when: while [ -e late-$HOST ]; do sleep 0.02; done"]);
    ["fail-a", "late-b"].iter().for_each(|file| fleet.write(file, ""));
    fleet.tick(0).silent();
    fleet.await_lines("ended", 1);
    remove(&fleet, "late-b");
    fleet.await_lines("ended", 2);
    fleet.sched(&["list"]).says("failed").hides("succeeded");
    fleet.sched(&["status", "--at", &minute(0)]).exits(1).hides("succeeded");
}
