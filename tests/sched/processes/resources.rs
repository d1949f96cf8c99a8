//! `memory_limit`, `nice`, and what a run has used.

use crate::world::{World, column, event};

/// Holds this many MiB until the file `go` exists.
fn hold(mebibytes: u32) -> String {
    format!("(head -c {mebibytes}M /dev/zero; $AWAIT_GO) | tail >/dev/null")
}

fn figure(world: &World, key: &str) -> i64 {
    world.history()[0][key].as_i64().unwrap()
}

#[test]
fn the_memory_limit_is_for_all_processes_together() {
    let world = World::with_job(&format!("{0} & {0} & {0} & wait", hold(40)), &["memoryLimit: 100m"]);
    world.tick(0).exits(1).complains("failed after").complains("it used more than its memory_limit of 100M");
    assert!((100 << 20..200 << 20).contains(&figure(&world, "peak_memory_bytes")), "{:?}", world.history());
}

#[test]
fn memory_that_processes_share_is_counted_once() {
    let forks = "perl -e '$x = q(a); $x x= 60e6; fork for 1..3; sleep 3'";
    let world = World::with_job(forks, &["memory_limit: 200M"]);
    world.tick(0).silent();
    assert!((60_000_000..100 << 20).contains(&figure(&world, "peak_memory_bytes")), "{:?}", world.history());
}

#[test]
fn a_run_past_its_memory_limit_is_retried_like_any_failure() {
    let command = format!("[ $SCHED_ATTEMPT = 2 ] || {}", hold(40));
    let world = World::with_job(&command, &["memory_limit: 20M", "retries: 1", "retry_delay: 1ms"]);
    world.tick(0).ok();
    assert_eq!(world.outcomes(), ["failed", "succeeded"]);
}

#[test]
fn every_run_records_its_processor_time_and_its_largest_process() {
    let world = World::with_job(&format!("{}; perl -e '1 until (times)[0] > 0.5'; true", hold(50)), &[]);
    world.go();
    world.tick(0).silent();
    assert!((500..5000).contains(&figure(&world, "cpu_ms")), "{:?}", world.history());
    assert!((50 << 20..100 << 20).contains(&figure(&world, "peak_memory_bytes")), "{:?}", world.history());
    world.sched(&["history"]).ok().says("CPU").says("MEMORY");
}

#[test]
fn a_run_that_is_stopped_counts_the_children_that_nobody_waited_for() {
    let burn = "setsid perl -e '$x = q(a); $x x= 60e6; 1 until (times)[0] > 0.5; open F, q(>burnt); sleep 30' & $AWAIT_GO";
    let world = World::with_job(burn, &["run_in_background: true"]);
    world.tick(0).silent();
    world.await_file("burnt");
    world.sched(&["kill", "job"]).ok();
    assert!(figure(&world, "cpu_ms") >= 500 && figure(&world, "peak_memory_bytes") > 60_000_000);
}

#[test]
fn a_skipped_run_has_no_figures() {
    let world = World::with_job("true", &["when: 'false'"]);
    world.tick(0).silent();
    assert_eq!(
        [column(&world.history(), "cpu_ms"), column(&world.history(), "peak_memory_bytes")],
        [["null"]; 2]
    );
}

#[test]
fn nice_is_for_that_event_alone() {
    let note = "echo $SCHED_EVENT $(nice) >> priorities";
    let world = World::with_events(&[event("low", note, &["nice: 19"]), event("plain", note, &[])]);
    world.tick(0).silent();
    assert_eq!(
        world.lines("priorities"),
        ["low 19".to_owned(), format!("plain {}", world.shell("nice").out.trim())]
    );
}

#[test]
fn a_bad_size_or_priority_names_its_line() {
    for (key, message) in [
        ("memory_limit: 512", "has no unit; write 512K, 512M or 512G"),
        ("memory_limit: lots", "is not a size"),
        ("memory_limit: -1", "is not a size"),
        ("memory_limit: 1,5G", "is not a size"),
        ("memory_limit: 0", "must be more than 0"),
        ("memory_limit: 99999T", "is more than 64T"),
        ("nice: 20", "from -20 to 19"),
        ("nice: true", "from -20 to 19"),
    ] {
        let ran = World::with_job("true", &[key]).sched(&["check"]).exits(2);
        assert!(format!("{}{}", ran.out, ran.err).contains("main.yaml:5"), "{ran:?}");
        assert!(format!("{}{}", ran.out, ran.err).contains(message), "{ran:?}");
    }
    for size in ["512M", "512MB", "512 MiB", "512Mi", "0.5g"] {
        World::with_job("true", &[&format!("memory_limit: {size}")]).sched(&["check"]).ok();
    }
}
