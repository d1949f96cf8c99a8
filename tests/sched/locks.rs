//! Locks last exactly as long as their job.

use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Signal, kill_process_group};

use crate::world::{World, await_death, column, crash, event, eventually, is_alive, pid_of};

const LOCKED: [&str; 2] = ["without_overlapping: true", "run_in_background: true"];

fn world_with_waiting_job() -> World {
    let world = World::with_job("$NOTE_PIDS; exec 3>&- 4>&- 5>&- 9>&-; $AWAIT_GO", &LOCKED);
    world.tick(0).silent();
    world
}

#[test]
fn a_lock_dies_with_its_job() {
    let world = world_with_waiting_job();
    let (supervisor, job) = world.pids(0);
    crash(supervisor);
    kill_process_group(job, Signal::KILL).unwrap();
    eventually(|| !world.is_locked(), || "still locked".to_owned());
    assert_eq!(world.outcomes(), ["lost"]);
    world.tick(1).ok().complains("lost");
    world.go();
    world.await_outcomes(&["lost", "succeeded"]);
}

#[test]
fn a_lock_outlives_its_supervisor() {
    let world = world_with_waiting_job();
    let (supervisor, job) = world.pids(0);
    crash(supervisor);
    world.tick(1).ok();
    assert_eq!(world.outcomes(), ["lost", "skipped"]);
    world.go();
    await_death(job);
    world.tick(2).silent();
    world.await_outcomes(&["lost", "skipped", "succeeded"]);
}

#[test]
fn a_daemon_that_the_job_leaves_keeps_neither_the_tick_nor_the_lock() {
    let world = World::with_job(
        "($AWAIT_GO; echo late; touch survived) & echo started",
        &["without_overlapping: true", "append_output_to: out"],
    );
    world.tick(0).silent();
    assert_eq!(world.sched(&["logs", "job"]).out, "started\n");
    world.tick(1).silent();
    assert_eq!(world.outcomes(), ["succeeded"; 2]);
    world.go();
    world.await_file("survived");
    world.await_text("out", "late\nlate\n");
}

#[test]
fn an_event_can_be_edited_and_deleted_while_it_runs() {
    let world = world_with_waiting_job();
    world.schedule(&format!(
        "app: shop\nevents:\n{}",
        event("job", "touch second", &[LOCKED[0], "frequency: everyTwoMinutes"])
    ));
    world.tick(2).silent();
    assert!(!world.has("second") && world.is_locked());
    std::fs::remove_file(world.path("schedules/main.yaml")).unwrap();
    world.go();
    world.await_outcomes(&["succeeded", "skipped"]);
    eventually(
        || world.sched(&["finish", "shop/job"]).ok().out.contains("is free"),
        || "never freed".to_owned(),
    );
}

#[test]
fn looking_at_a_lock_never_makes_a_run_skip() {
    let world = World::with_job("true", &["without_overlapping: true"]);
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    world.sched(&["list"]).ok();
                }
            });
        }
        let codes: Vec<i32> = (0..60).map(|number| world.tick(number).code).collect();
        done.store(true, Ordering::Relaxed);
        assert_eq!(codes, [0; 60]);
    });
    assert_eq!(world.outcomes(), ["succeeded"; 60]);
}

#[test]
fn list_shows_the_locks_name_pid_and_age() {
    let world = world_with_waiting_job();
    let expected = format!("lock shop/job is held by pid {} for ", world.pids(0).1.as_raw_pid());
    eventually(|| world.sched(&["list"]).out.contains(&expected), || world.sched(&["list"]).out);
}

#[test]
fn a_job_inherits_only_its_own_lock() {
    let events: Vec<_> =
        (0..12).map(|number| event(&format!("e{number}"), "ls -l /proc/$$/fd/", &LOCKED)).collect();
    let world = World::with_events(&events);
    world.tick(0).silent();
    world.await_outcomes(&["succeeded"; 12]);
    for number in 0..12 {
        let listing = world.sched(&["logs", &format!("e{number}")]).out;
        let ours: Vec<_> = listing.lines().filter(|line| line.contains("/state/")).collect();
        assert!(ours.len() == 1 && ours[0].contains(&format!("shop_e{number}-")), "{listing}");
    }
}

#[test]
fn events_that_share_a_mutex_exclude_each_other() {
    let world = World::with_events(&[
        event("backup", "$AWAIT_GO", &["mutex: db", "run_in_background: true", "cron: 0 10 * * *"]),
        event("prune", "true", &["mutex: db", "cron: 1 10 * * *"]),
    ]);
    world.tick(0).silent();
    world.tick(1).silent();
    assert!(column(&world.history(), "reason")[1].starts_with("the lock shop/db is held by pid"));
    world.sched(&["finish", "prune"]).ok().says("Released shop/db");
}

#[test]
fn a_finished_job_does_not_release_its_successors_lock() {
    let world = World::with_job("$NOTE_PIDS; $AWAIT_GO", &LOCKED);
    world.tick(0).silent();
    let (_, first) = world.pids(0);
    world.sched(&["schedule:finish", "job"]).ok().says("still running");
    assert!(is_alive(first));
    world.tick(1).silent();
    kill_process_group(first, Signal::KILL).unwrap();
    world.await_outcomes(&["failed", "running"]);
    await_death(world.pids(0).0);
    assert!(world.is_locked());
}

#[test]
fn finish_closes_a_dead_supervisors_run_with_its_code() {
    for (code, outcome) in [(&["0"][..], "succeeded"), (&["3"], "failed"), (&[], "lost")] {
        let world = World::with_job(
            "$NOTE_PIDS; $AWAIT_GO",
            &[LOCKED[0], LOCKED[1], "after: echo $SCHED_OUTCOME >> hook"],
        );
        world.tick(0).silent();
        crash(world.pids(0).0);
        world.sched(&[&["finish", "shop/job"], code].concat()).ok().says(outcome);
        assert_eq!(world.outcomes(), [outcome]);
        assert_eq!(world.lines("hook"), [outcome]);
        assert!(!world.is_locked());
    }
}

#[test]
fn inside_a_job_finish_releases_only_its_own_hold() {
    let command = "$NOTE_PIDS; if mkdir first; then $SCHED finish $SCHED_MUTEX >> said; \
        while [ ! -e again ] && [ -e schedules ]; do sleep 0.02; done; $SCHED finish $SCHED_MUTEX >> said; else $AWAIT_GO; fi";
    let world = World::with_job(command, &LOCKED);
    world.tick(0).silent();
    world.await_text("said", "Released");
    world.tick(1).silent();
    world.write("again", "");
    world.await_text("said", "stays held");
    assert!(world.is_locked() && is_alive(pid_of(world.lines("pids")[1].split(' ').nth(1).unwrap())));
}

#[test]
fn finishing_a_free_lock_is_fine_and_an_unknown_one_is_not() {
    let world = World::with_job("true", &LOCKED);
    world.sched(&["finish", "job"]).ok().says("is free");
    world.sched(&["finish", "jbo"]).exits(2).complains("did you mean `job`?");
    world.sched(&["finish", "shop/other"]).exits(2);
}
