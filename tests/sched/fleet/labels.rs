//! Labels, which keep an event to some of the executors.

use rustix::process::Signal;

use super::Fleet;
use super::executors::{hosts, routed};
use crate::upgrade::RELEASED;
use crate::world::{Ran, Running, World, event, minute, schedule_file};

pub fn labelled(fleet: &Fleet, name: &str, labels: &[&str]) -> Running {
    let flags: Vec<&str> = labels.iter().flat_map(|label| ["--label", label]).collect();
    fleet.start_executor(name, &mut fleet.host(name), &flags)
}

#[test]
#[ignore = "needs redis-server"]
fn every_strategy_chooses_among_the_executors_with_all_of_the_labels() {
    let routes = [
        "first",
        "last",
        "round_robin",
        "random",
        "consistent_hash",
        "least_frequent",
        "least_recent",
        "failover",
        "busyover",
    ];
    let mut events = routes.map(|route| routed(route, "true", route, &["labels: [gpu, ssd]"])).to_vec();
    events.push(routed("all", "echo $HOST $SCHED_SHARD_TOTAL >> shards", "broadcast", &["labels: gpu"]));
    events.push(routed("any", "true", "round_robin", &[]));
    let fleet = Fleet::new(&events);
    let executors: [(_, &[_]); 4] =
        [("a", &["gpu", "ssd-x"]), ("b", &["ssd,gpu"]), ("c", &["gpu", "ssd", "big"]), ("d", &[])];
    let _executors = executors.map(|(name, labels)| labelled(&fleet, name, labels));
    (0..4).for_each(|number| fleet.tick(number).silent());
    fleet.await_ends(4 * 13);
    for route in routes {
        assert!(hosts(&fleet, route).chars().all(|host| "bc".contains(host)), "{route}");
    }
    assert_eq!([hosts(&fleet, "round_robin"), hosts(&fleet, "any")], ["bcbc", "abcd"]);
    let mut shards = fleet.lines("shards");
    shards.sort();
    shards.dedup();
    assert_eq!(shards, ["a 3", "b 3", "c 3"]);
    assert_eq!(fleet.json(&["nodes"])[1]["labels"], serde_json::json!(["gpu", "ssd"]));
    fleet.sched(&["nodes"]).says("big, gpu, ssd");
    fleet.sched(&["list"]).says("with the labels gpu and ssd");
}

#[test]
#[ignore = "needs redis-server"]
fn a_label_that_no_live_executor_has_is_named() {
    let fleet = Fleet::new(&[routed("job", "true", "first", &["labels: [gpu, ssd]"])]);
    let _a = labelled(&fleet, "a", &["ssd"]);
    let status = || fleet.sched(&["status"]);
    status().says(
        "no live executor has the label gpu; start one with `sched work --executor --label gpu --label ssd`",
    );
    let b = labelled(&fleet, "b", &["gpu"]);
    status().says("no single live executor has the labels gpu and ssd");
    fleet.tick(0).exits(1).complains("no executor is live that has its labels: gpu, ssd");

    // It comes back with other labels before it has been evicted.
    drop(b);
    let _b = labelled(&fleet, "b", &["gpu", "ssd"]);
    fleet.tick(1).silent();
    fleet.await_outcomes(&["failed", "succeeded"]);
    status().hides("executor");
}

#[test]
#[ignore = "needs redis-server"]
fn a_run_that_moves_or_is_retried_keeps_its_labels() {
    let keys = ["labels: gpu", "retries: 1"];
    let fleet =
        Fleet::new(&[routed("job", "echo $HOST >> ran; $AWAIT_GO", "first", &keys)]).with_short_lease();
    let executors =
        [("a", "gpu"), ("b", "cpu"), ("c", "gpu")].map(|(name, label)| labelled(&fleet, name, &[label]));
    fleet.tick(0).silent();
    fleet.await_lines("ran", 1);
    executors[0].signal(Signal::KILL);
    fleet.tick(1).silent();
    fleet.await_lines("ran", 3);
    assert_eq!(fleet.lines("ran"), ["a", "c", "c"]);
}

#[test]
#[ignore = "needs redis-server and git"]
fn an_executor_passes_on_what_a_host_without_the_labels_has_routed_to_it() {
    let fleet = Fleet::new(&[routed("job", "echo $HOST >> ran", "first", &["labels: gpu"])]);
    fleet.write("old.yaml", schedule_file("", &[routed("job", "true", "first", &[])]));
    let old_tick =
        |number| Ran::of(fleet.program(&RELEASED).args(["run", "-s", "old.yaml", "--at", &minute(number)]));
    let _a = labelled(&fleet, "a", &[]);
    old_tick(0).silent();
    fleet.await_outcomes(&["failed"]);
    fleet.await_text("a.out", "no executor is live that has its labels: gpu");
    let _b = labelled(&fleet, "b", &["gpu"]);
    old_tick(1).silent();
    fleet.await_outcomes(&["failed", "succeeded"]);
    assert_eq!(fleet.lines("ran"), ["b"]);
}

#[test]
fn labels_need_a_route_unless_they_are_inherited() {
    let world = World::with_job("true", &["on_one_server: true", "labels: [gpu]"]);
    world.sched(&["check"]).exits(2).says("main.yaml:6").says("also needs a `route`");
    World::with_job("true", &["route: first", "labels: [a/b]"])
        .sched(&["check"])
        .exits(2)
        .says("main.yaml:6");
    world.schedule(&schedule_file("defaults: {labels: gpu}", &[event("own", "true", &[])]));
    assert_eq!(world.json(&["list"])[0]["labels"], serde_json::json!([]));
    world.sched(&["work", "--label", "gpu"]).exits(2).complains("--executor");
}
