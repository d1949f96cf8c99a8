//! A state folder that root visits, or whose volume fills up.

use super::{AS_NOBODY, on_small_volume};
use crate::servers::HttpServer;
use crate::upgrade::RELEASED;
use crate::world::{Ran, SCHED, World, event};

/// A project whose state belongs to an ordinary account. `user` runs `sched` as that account.
fn users_project() -> (World, impl Fn(&World, &str) -> Ran) {
    let old = event("old", "echo $SCHED_SLOT | tee -a ran/old", &["without_overlapping: true"]);
    let world = World::with_events(std::slice::from_ref(&old));
    world
        .shell(&format!("chmod 755 .; mkdir -m 777 ran; install -d -o 65534 -m 700 state; cp {SCHED} sched"))
        .ok();
    let user = |world: &World, arguments: &str| world.shell(&format!("{AS_NOBODY} ./sched {arguments}"));
    user(&world, "run --at 2026-01-05T10:00Z").silent();
    world.schedule(&format!("app: shop\nevents:\n{old}{}", event("new", "echo output", &["mutex: other"])));
    (world, user)
}

#[test]
#[ignore = "needs root"]
fn all_that_root_makes_in_a_users_state_folder_is_that_users() {
    for before in ["true", "rm -r state/*"] {
        let (world, user) = users_project();
        let visit =
            "$SCHED test new && $SCHED pause new && $SCHED resume new && $SCHED run --at 2026-01-05T10:01Z";
        world.shell(&format!("{before}; {visit}")).ok();
        world.shell("find state ! -uid 65534").silent();
        user(&world, "run --at 2026-01-05T10:02Z").silent();
        user(&world, "status --at 2026-01-05T10:02Z").ok();
        user(&world, "logs new").says("output");
        assert_eq!(world.lines("ran/old").len(), 3);
    }
}

#[test]
#[ignore = "needs root"]
fn a_lock_file_that_the_release_left_as_root_is_taken_over() {
    let (world, user) = users_project();
    Ran::of(world.program(&RELEASED).args(["test", "new"])).ok();
    world.shell("find state/locks -uid 0").says("shop_other");
    user(&world, "status --at 2026-01-05T10:00Z").ok();
    user(&world, "run --at 2026-01-05T10:01Z").silent();
    user(&world, "logs new").says("output");
}

#[test]
#[ignore = "needs root"]
fn what_only_root_can_mend_comes_with_the_command() {
    for path in ["state/state.db", "state/locks"] {
        let (world, user) = users_project();
        world.shell(&format!("chown root {path}")).ok();
        user(&world, "run --at 2026-01-05T10:01Z").exits(1).complains("chown -R 65534");
        world.shell("chown -R 65534 state").ok();
        user(&world, "run --at 2026-01-05T10:02Z").ok();
        user(&world, "status --at 2026-01-05T10:02Z").ok();
    }
}

#[test]
#[ignore = "needs root"]
fn on_a_full_volume_the_oldest_output_makes_way() {
    let world = World::with_events(&[
        event("chatty", "seq 300000", &[]),
        event("backup", "echo $SCHED_SLOT | tee -a backups", &["without_overlapping: true"]),
    ]);
    let script = "for n in 0 1 2 3 4 5 6 7; do tick $n; done
        cat /dev/zero 2>/dev/null > state/filler; tick 8
        $SCHED history --json > history; $SCHED logs backup > log; $SCHED status --json > status";
    on_small_volume(&world, "4m", script);
    assert_eq!(world.lines("codes"), ["0"; 9]);
    assert_eq!(world.lines("backups").len(), 9);
    assert_eq!(world.read("history").matches("\"succeeded\"").count(), 18);
    assert!(world.read("log").contains("10:08"));
    assert!(world.read("status").contains("the oldest output was removed"));
}

#[test]
#[ignore = "needs root"]
fn a_slot_that_ran_on_a_full_volume_does_not_run_again() {
    let keys = ["cron: 0,2 * * * *", "catch_up: true"];
    let world = World::with_job("echo $SCHED_SLOT >> ran; test ! -e state/filler", &keys);
    let script =
        "tick 0; cat /dev/zero 2>/dev/null > state/filler; tick 2; tick 2; $SCHED status 2>&1 | cat > status
        rm state/filler; tick 3; tick 2; $SCHED history --json > history; ls state > files";
    on_small_volume(&world, "4m", script).complains("No space left");
    assert_eq!(world.lines("ran"), ["2026-01-05T10:00:00Z", "2026-01-05T10:02:00Z"]);
    assert!(world.read("status").contains("Free some"), "{}", world.read("status"));
    assert!(world.read("history").contains("\"failed\""), "its failure is recorded late");
    assert!(!world.read("files").contains("damaged"));
}

#[test]
#[ignore = "needs root"]
fn neither_many_slots_nor_many_failures_use_up_the_room_for_claims_on_a_full_volume() {
    let job = |number| {
        event(
            &format!("job-{number}"),
            "echo $SCHED_EVENT $SCHED_SLOT >> ran; test ! -e state/filler",
            &["frequency: everyTwoSeconds"],
        )
    };
    let world = World::with_events(&Vec::from_iter((0..10).map(job)));
    let script = "tick 0; cat /dev/zero 2>/dev/null > state/filler; for n in 1 2 3 1 2 3; do tick $n; done";
    on_small_volume(&world, "8m", script).complains("No space left");
    let ran = world.lines("ran");
    assert_eq!((ran.len(), ran.iter().collect::<std::collections::HashSet<_>>().len()), (1200, 1200));
}

/// Each tick's claims take a sixth of the journal's reserve.
#[test]
#[ignore = "needs root"]
fn no_slot_repeats_however_long_the_volume_stays_full() {
    let name = |number| format!("job-{number}-{}", "x".repeat(90));
    let job =
        |number| event(&name(number), &format!("echo {number} $SCHED_SLOT >> ran"), &["catch_up: true"]);
    // A journal that is longer than the part that is compacted, and one that is not.
    for copies in [40, 0] {
        let world = World::with_events(&Vec::from_iter((0..50).map(job)));
        let script = format!(
            "tick 0; cp state/claims batch; for n in $(seq {copies}); do cat batch >> state/claims; done
            cat /dev/zero 2>/dev/null > state/filler; for n in $(seq 12) 12 11 8 1 0; do tick $n; done
            rm state/filler; for n in 12 11 13; do tick $n; done"
        );
        on_small_volume(&world, "8m", &script).complains("No space left");
        let ran = world.lines("ran");
        assert_eq!((ran.len(), ran.iter().collect::<std::collections::HashSet<_>>().len()), (700, 700));
    }
}

#[test]
#[ignore = "needs root"]
fn a_damaged_database_that_is_too_large_to_copy_is_still_replaced() {
    let world = World::with_job("echo $SCHED_SLOT | tee -a ran", &["without_overlapping: true"]);
    let script = "tick 0; tick 1; head -c 2500000 /dev/zero >> state/state.db
        dd if=/dev/zero of=state/state.db bs=100 count=1 conv=notrunc; tick 1; tick 2; ls state/logs > logs";
    on_small_volume(&world, "4m", script).complains("was damaged");
    assert_eq!(world.lines("codes"), ["0"; 4]);
    assert_eq!((world.lines("ran").len(), world.lines("logs").len()), (3, 3));
}

#[test]
#[ignore = "needs root"]
fn a_database_that_root_has_restored_is_taken_over_and_a_read_only_one_is_reported() {
    let (world, user) = users_project();
    world.shell("install -m 644 state/state.db copy; mv copy state/state.db").ok();
    user(&world, "run --at 2026-01-05T10:01Z").silent();
    assert_eq!(world.json(&["history", "old"]).len(), 2);
    world.shell("chmod 400 state/state.db").ok();
    user(&world, "status --at 2026-01-05T10:01Z").exits(1).says("readonly");
}

#[test]
#[ignore = "needs root"]
fn a_full_or_read_only_disk_alerts_at_once_and_at_most_hourly() {
    for (harm, mend, reason) in [
        ("cat /dev/zero 2>/dev/null > state/filler", "rm state/filler", "No space left"),
        ("mount -o remount,ro state", "mount -o remount,rw state", "Read-only"),
    ] {
        let server = HttpServer::start();
        let world = World::with_job("true", &["cron: 0 10 * * *", &format!("alert_webhook: {}", server.url)]);
        let script = format!(
            "tick 0; {harm}; tick 1; tick 2; $SCHED status > status 2>&1; {mend}; tick 3; tick 4; {harm}; tick 5; tick 6
            $SCHED run --at 2026-01-05T11:01Z; $SCHED run --at 2026-01-05T11:02Z"
        );
        on_small_volume(&world, "2m", &script);
        assert_eq!(server.alerts(), ["unhealthy", "healthy", "unhealthy"], "{harm}");
        assert!(server.requests()[0].body.contains(reason), "{:?}", server.requests());
        assert!(world.read("status").contains(reason), "{}", world.read("status"));
    }
}

#[test]
#[ignore = "needs root"]
fn with_nowhere_to_write_an_alert_comes_on_the_hour() {
    let server = HttpServer::start();
    let world =
        World::with_job("false", &[&format!("alert_webhook: {}", server.url)]).set("TMPDIR", "/dev/shm");
    let script =
        "mount -o remount,ro state; mount -t tmpfs -o ro none /dev/shm; for n in 1 2 0 3; do tick $n; done";
    on_small_volume(&world, "2m", script);
    assert_eq!(server.alerts(), ["unhealthy"]);
}

#[test]
#[ignore = "needs root"]
fn root_runs_no_hook_that_another_account_could_have_written_or_was_meant_for() {
    let hook = "on_alert: id -un >> ran/hook";
    let (world, user) = users_project();
    world.schedule(&format!("app: shop\nevents:\n{}", event("job", "true", &[hook])));
    user(&world, "run --at 2026-01-05T10:01Z").ok();
    world.shell("grep -r ran/hook state/schedules").ok();
    world.schedule("[");
    world.tick(2).exits(2);
    assert!(!world.has("ran/hook"));

    for key in ["usr: nobody", "user: no-such-account", "user: 'nobody"] {
        let world = World::with_job("true", &["on_alert: touch ran", key]);
        world.tick(0).exits(2);
        assert!(!world.has("ran"), "{key}");
    }
}
