//! What is pruned, and what no accident may prune.

use crate::fleet::Fleet;
use crate::world::{SCHED, World, column, event, minute, schedule_file};

const SHARED: &str = "on_one_server: true";

fn count(world: &World, event: &str, outcome: &str) -> usize {
    world.json(&["history", event, "--limit", "1000"]).iter().filter(|run| run["outcome"] == outcome).count()
}

fn tick_days_ahead(world: &World, days: i64, number: u32) {
    world.write("clock", format!("{:+}", days * 86_400));
    world.run_with_clock(SCHED, &["run", "--at", &minute(number)]).silent();
}

/// Runs the test with the keys of a local event, and then with those of a shared one.
fn locally_and_in_redis(test: fn(&World, &[&str])) {
    test(&World::empty(), &[]);
    test(&Fleet::new(&[]), &[SHARED]);
}

#[test]
#[ignore = "needs redis-server"]
fn skips_push_out_no_real_run() {
    locally_and_in_redis(|world, keys| {
        world.schedule(&schedule_file("keep_runs: 20", &[event("job", "true", keys)]));
        let counts = || ["succeeded", "skipped"].map(|outcome| count(world, "job", outcome));
        (0..6).for_each(|number| world.tick(number).silent());
        world.sched(&["pause"]).ok();
        (6..36).for_each(|number| world.tick(number).silent());
        assert_eq!(counts(), [6, 14]);
        world.sched(&["resume"]).ok();
        (36..52).for_each(|number| world.tick(number).silent());
        assert_eq!(counts(), [20, 2]);
        assert_eq!(column(&world.history(), "slot")[3..7], [5, 34, 35, 36].map(minute));
    });
}

#[test]
#[ignore = "needs redis-server"]
fn a_missing_file_or_a_mistyped_key_prunes_nothing() {
    locally_and_in_redis(|world, keys| {
        let b = schedule_file("keep_runs: 5", &[event("b", "true", keys)]);
        world.schedule(&schedule_file("keep_runs: 1", &[event("a", "true", keys)]));
        world.write("schedules/b.yaml", &b);
        (0..7).for_each(|number| world.tick(number).silent());
        world.sched(&["run", "-s", "schedules/main.yaml", "--at", &minute(7)]).silent();
        for (number, text) in [(8, ""), (9, "app: shop\nkeep_runs: 1\nevents:\n")] {
            world.write("schedules/b.yaml", text);
            world.tick(number).ok();
        }
        assert_eq!([count(world, "a", "succeeded"), count(world, "shop/b", "succeeded")], [1, 5]);
        world.write("schedules/b.yaml", b.replace("keep_runs: 5", "keep_runs: 1\nkeep_run: 50"));
        world.tick(10).exits(2);
        assert_eq!(count(world, "b", "succeeded"), 6);
    });
}

#[test]
#[ignore = "needs libfaketime"]
fn a_wrong_clock_prunes_nothing_and_the_days_that_ticks_see_still_count() {
    let world =
        World::new(&schedule_file("keep_days: 3", &[event("job", "true", &[]), event("gone", "true", &[])]));
    (0..4).for_each(|number| world.tick(number).silent());
    world.schedule(&schedule_file("keep_days: 3", &[event("job", "true", &[])]));
    let counts = || ["job", "shop/gone"].map(|event| count(&world, event, "succeeded"));
    world.write("clock", "+31536000");
    world.run_with_clock(SCHED, &["test", "job"]).ok();
    for (number, days) in [(4, 365), (5, 180), (6, 0), (7, -365), (8, 0)] {
        tick_days_ahead(&world, days, number);
    }
    assert_eq!(counts(), [10, 4]);
    (1..=4).for_each(|days| tick_days_ahead(&world, days, 10 + days as u32));
    let slots = column(&world.json(&["history", "job"]), "slot");
    assert!(
        slots.contains(&minute(12)) && !slots.contains(&minute(0)) && !slots.contains(&minute(8)),
        "{slots:?}"
    );
    assert_eq!(counts()[1], 1, "a removed event ages by its own retention");
}

#[test]
#[ignore = "needs redis-server"]
fn a_jump_of_the_clock_of_redis_prunes_nothing() {
    let fleet = Fleet::new(&[event("job", "true", &[SHARED])]);
    (0..4).for_each(|number| fleet.tick(number).silent());
    // As it looks to Redis once its clock has gone this far ahead.
    let age_runs = |days: i64| {
        for run in column(&fleet.history(), "id") {
            fleet.redis.ask(&format!("zincrby 'sched:{{shop}}:runs:job' {} {run}", -days * 86_400_000_000));
        }
    };
    age_runs(365);
    fleet.redis.ask(&format!("hincrby 'sched:{{shop}}:app' tick {}", -365 * 86_400_000_i64));
    (4..6).for_each(|number| fleet.tick(number).silent());
    assert_eq!(fleet.history().len(), 6);
    age_runs(31);
    fleet.tick(6).silent();
    assert_eq!(column(&fleet.history(), "slot"), [4, 5, 6].map(minute));
}

#[test]
#[ignore = "needs redis-server"]
fn keep_output_removes_the_oldest_output_of_its_own_file_and_keeps_the_records() {
    locally_and_in_redis(|world, keys| {
        let chatty = |name| event(name, "head -c 10000 /dev/zero", keys);
        world.schedule(&schedule_file("keep_output: 35K", &[chatty("a"), chatty("b")]));
        world.write("schedules/other.yaml", schedule_file("", &[chatty("other")]));
        (0..4).for_each(|number| world.tick(number).silent());
        let kept = |event| {
            let runs = column(&world.json(&["history", event]), "id");
            runs.iter().map(|run| world.sched(&["logs", run]).ok().bytes.len()).collect::<Vec<_>>()
        };
        assert_eq!(["a", "b", "other"].map(kept), [[10_000, 0, 0, 0], [10_000, 10_000, 0, 0], [10_000; 4]]);
        world.sched(&["logs", world.history()[0]["id"].as_str().unwrap()]).complains("`keep_output`");
    });
}

#[test]
fn keep_output_counts_earlier_logs_and_leaves_a_hook_its_own() {
    let job = [event("job", "head -c 10000 /dev/zero", &["after: wc -c < $SCHED_LOG >> seen"])];
    let world = World::new(&schedule_file("", &job));
    let logs = || std::fs::read_dir(world.path("state/logs")).unwrap().count();
    (0..5).for_each(|number| world.tick(number).silent());
    world.schedule(&schedule_file("keep_output: 25K\nkeep_runs: 4", &job));
    (5..12).for_each(|number| world.tick(number).silent());
    assert_eq!((logs(), world.history().len()), (2, 4));
    world.schedule(&schedule_file("keep_output: 0", &job));
    world.tick(12).silent();
    assert_eq!((logs(), world.lines("seen")), (0, vec!["10000".to_owned(); 13]));
    world.schedule(&schedule_file("keep_output: 100", &job));
    world.sched(&["check"]).exits(2).says("has no unit");
}

#[test]
fn logs_whose_records_were_lost_are_removed_when_they_are_old() {
    let world = World::with_job("echo output", &[]);
    world.tick(0).silent();
    world.shell("touch -d '31 days ago' state/logs/*").ok();
    world.tick(1).silent();
    world.shell("rm state/state.db").ok();
    (2..4).for_each(|number| drop(world.tick(number).ok()));
    assert_eq!(std::fs::read_dir(world.path("state/logs")).unwrap().count(), 3);
}
