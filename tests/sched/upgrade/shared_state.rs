//! What only one of the two keeps or knows, while both use the same state.

use std::fs;

use serde_json::Value;

use super::RELEASED;
use crate::fleet::Fleet;
use crate::servers::HttpServer;
use crate::world::{Ran, SCHED, World, column, event, eventually, minute, outcomes_of, schedule_file};

#[test]
#[ignore = "needs git"]
fn errors_that_the_release_has_printed_are_not_printed_again_within_the_hour() {
    let world = World::with_job("true", &["timeout: soon"]);
    Ran::of(world.program(&RELEASED).args(["run", "--at", &minute(0)])).exits(2).complains("not a duration");
    world.tick(1).exits(2).hides("not a duration");
}

#[test]
#[ignore = "needs git"]
fn the_release_does_not_end_an_alert_for_a_problem_that_it_cannot_see() {
    let server = HttpServer::start();
    let keys = ["cron: 0 10 * * *", "alert_webhook: ${HOOK}"];
    let world = World::with_job("$NOTE_PIDS; $AWAIT_GO", &keys).set("HOOK", &server.url);
    let mut tick = world.start_tick(0);
    world.pids(0);
    tick.signal(rustix::process::Signal::TERM);
    tick.code();
    for (binary, number) in [RELEASED.as_str(), SCHED].repeat(2).into_iter().zip(1..) {
        Ran::of(world.program(binary).args(["run", "--at", &minute(number)])).silent();
    }
    assert_eq!(server.alerts(), ["unhealthy"]);
    world.go();
    Ran::of(world.program(&RELEASED).args(["test", "job"])).ok();
    world.tick(5).silent();
    assert_eq!(server.alerts(), ["unhealthy", "healthy"]);
}

#[test]
#[ignore = "needs redis-server and git"]
fn the_release_leaves_waiting_runs_alone_and_reads_their_records() {
    for is_shared in [false, true] {
        let events = [
            event("holder", "$AWAIT_GO", &["pool: db", "cron: 0 * * * *"]),
            event("queued", "true", &["pool: db", "calendar: office"]),
            event("child", "true", &["needs: holder", "frequency: businessDay(3, '10:00')"]),
            event("plain", "true", &[]),
        ];
        let head = format!(
            "pools: {{db: 1}}\ncalendars: {{office: {{dates: [12-25]}}}}\n\
             defaults: {{run_in_background: true, on_one_server: {is_shared}}}"
        );
        let fleet = Fleet::new(&[]);
        fleet.schedule(&schedule_file(&head, &events));
        (0..2).for_each(|number| fleet.tick(number).silent());
        let released = |arguments: &[&str]| Ran::of(fleet.program(&RELEASED).args(arguments));
        released(&["run", "--at", &minute(2)]).exits(2).complains("unknown key");
        eventually(|| fleet.json(&["ps"]).len() == 3, || fleet.sched(&["ps"]).out);
        fleet.go();
        eventually(|| fleet.json(&["ps"]).is_empty(), || fleet.sched(&["ps"]).out);
        let outcomes = ["holder", "queued", "child", "plain"].map(|event| outcomes_of(&fleet, event));
        assert_eq!(outcomes.join(" ").matches("succeeded").count(), 6, "{outcomes:?}");
        assert_eq!(
            column(&released(&["history", "--json"]).json::<Vec<Value>>(), "id"),
            column(&fleet.json(&["history"]), "id")
        );
    }
}

#[test]
#[ignore = "needs git"]
fn reboot_runs_once_whichever_release_ticks_first() {
    for binaries in [[RELEASED.as_str(), SCHED], [SCHED, RELEASED.as_str()]] {
        let world = World::with_job("echo >> ran", &["cron: '@reboot'"]);
        binaries.repeat(2).iter().for_each(|binary| Ran::of(world.program(binary).arg("run")).silent());
        assert_eq!(world.lines("ran").len(), 1, "{binaries:?}");
    }
}

#[test]
#[ignore = "needs git"]
fn a_damaged_database_of_the_release_is_rebuilt_into_one_that_the_release_can_use() {
    let world = World::with_job("echo $SCHED_SLOT >> ran", &["without_overlapping: true"]);
    let released_tick =
        |number| Ran::of(world.program(&RELEASED).args(["run", "--at", &minute(number)])).silent();
    (0..3).for_each(released_tick);
    // The release may leave its log behind, with a sound copy of the header.
    world.database().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    world.shell("dd if=/dev/zero of=state/state.db bs=100 count=1 conv=notrunc").ok();
    world.tick(2).ok().complains("was damaged");
    (0..5).for_each(released_tick);
    (0..6).for_each(|number| world.tick(number).silent());
    assert_eq!(world.lines("ran"), [0, 1, 2, 3, 4, 5].map(minute));
    assert_eq!(world.outcomes(), ["succeeded"; 6]);
}

#[test]
#[ignore = "needs git"]
fn a_slot_that_the_release_has_served_stays_served_when_the_database_is_restored() {
    let world = World::with_job("echo $SCHED_SLOT >> ran", &["cron: '*/10 * * * *'", "catch_up: true"]);
    world.tick(0).silent();
    world.shell("cp state/state.db backup").ok();
    Ran::of(world.program(&RELEASED).args(["run", "--at", &minute(10)])).silent();
    world.tick(11).silent();
    world.shell("cp backup state/state.db").ok();
    world.tick(12).ok().complains("older copy");
    assert_eq!(world.lines("ran"), [0, 10].map(minute));
}

#[test]
#[ignore = "needs git"]
fn keep_output_stays_right_when_the_release_adds_and_prunes_runs() {
    let schedule =
        |head| format!("app: shop\n{head}\nevents:\n{}", event("job", "head -c 1000 /dev/zero", &[]));
    let world = World::new(&schedule("keep_output: 3K"));
    (0..3).for_each(|number| world.tick(number).silent());
    world.write("old.yaml", schedule("keep_runs: 2"));
    for number in 3..6 {
        Ran::of(world.program(&RELEASED).args(["run", "-s", "old.yaml", "--at", &minute(number)])).silent();
    }
    (6..9).for_each(|number| world.tick(number).silent());
    assert_eq!((world.history().len(), fs::read_dir(world.path("state/logs")).unwrap().count()), (5, 3));
}

#[test]
#[ignore = "needs git"]
fn a_slot_of_the_release_is_unknown_once_its_record_is_pruned_or_its_timing_is_in_doubt() {
    let world = World::empty();
    let tick = |binary: &str, cron: &str, number| {
        world.schedule(&format!("app: shop\nkeep_runs: 2\nevents:\n{}", event("job", "true", &[cron])));
        Ran::of(world.program(binary).args(["run", "--at", &minute(number)])).silent();
    };
    let (each, even) = ("cron: '* * * * *'", "cron: '*/2 * * * *'");
    tick(&RELEASED, each, 0);
    assert_eq!(world.results(0..2), ["succeeded", "missed"]);
    tick(SCHED, each, 2);
    tick(&RELEASED, even, 4);
    tick(&RELEASED, each, 7);
    tick(SCHED, each, 9);
    let expected = "unknown missed succeeded unknown unknown unknown unknown succeeded missed succeeded";
    assert_eq!(world.results(0..10).join(" "), expected);
}
