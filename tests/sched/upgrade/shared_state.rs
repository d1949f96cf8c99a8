//! What only one of the two keeps or knows, while both use the same state.

use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use super::RELEASED;
use crate::fleet::Fleet;
use crate::scenarios::Kind;
use crate::servers::HttpServer;
use crate::world::{
    ONCE, PAST, Ran, SCHED, World, column, event, eventually, minute, outcomes_of, schedule_file,
};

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
    tick.signal(Signal::TERM);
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

#[test]
#[ignore = "needs redis-server and git"]
fn a_failure_that_the_release_has_made_good_raises_no_alert_while_a_retry_is_pending() {
    for kind in [Kind::Local, Kind::OneServer] {
        for retrying in [RELEASED.as_str(), SCHED] {
            let (fleet, server) = (Fleet::new(&[]), HttpServer::start());
            let tick = |binary: &str, number, retries: &str| {
                let keys =
                    ["alert_webhook: ${HOOK}", "without_overlapping: true", "retry_delay: 1h", retries];
                fleet.schedule(&schedule_file("", &[kind.event("job", "test ! -e fail", &keys)]));
                let mut tick = fleet.program(binary);
                tick.env("HOOK", &server.url).args(["run", "--wait", "--at", &minute(number)]);
                fleet.start_as("tick", &mut tick)
            };
            fleet.write("fail", "");
            assert_eq!(tick(SCHED, 0, "retries: 0").code(), 1);
            fs::remove_file(fleet.path("fail")).unwrap();
            assert_eq!(tick(&RELEASED, 1, "retries: 0").code(), 0);
            fleet.write("fail", "");
            let _waiting = tick(retrying, 2, "retries: 1");
            fleet.await_outcomes(&["failed", "succeeded", "failed"]);
            assert_eq!(tick(SCHED, 3, "retries: 1").code(), 0);
            assert_eq!(server.alerts(), ["unhealthy", "healthy"], "{kind:?}, with {retrying}");
        }
    }
}

#[test]
#[ignore = "needs redis-server and git"]
fn a_run_of_the_release_ends_the_runs_in_a_row_that_alerts_count() {
    for kind in [Kind::Local, Kind::OneServer] {
        let (fleet, server) = (Fleet::new(&[]), HttpServer::start());
        let mut minutes = 0..;
        let mut serve = |binary: &str, command: &str| {
            let keys = ["alert_webhook: ${HOOK}", "alert_after: 2", "recover_after: 2"];
            let keys = if binary == SCHED { &keys[..] } else { &[] };
            fleet.schedule(&schedule_file("", &[kind.event("job", command, keys)]));
            let at = minute(minutes.next().unwrap());
            Ran::of(fleet.program(binary).env("HOOK", &server.url).args(["run", "--wait", "--at", &at]));
            server.alerts().len()
        };
        let steps = [
            (SCHED, "false", 0),
            (&*RELEASED, "true", 0),
            (SCHED, "false", 0),
            (SCHED, "false", 1),
            (SCHED, "true", 1),
            (&*RELEASED, "false", 1),
            (SCHED, "true", 1),
            (SCHED, "true", 2),
        ];
        for (step, (binary, command, alerts)) in steps.into_iter().enumerate() {
            assert_eq!(serve(binary, command), alerts, "{kind:?}, step {step}");
        }
    }
}

#[test]
#[ignore = "needs git and libfaketime"]
fn a_lost_rehearsal_of_the_release_gives_its_slot_no_result() {
    let world = World::with_job("$NOTE_PIDS; $AWAIT_GO", &["cron: 0 0 10 5 jan ? 2099"]);
    world.tick(0).silent();
    let slot = "2099-01-05T10:00:00Z";
    let _rehearsal = world.start_as("tick", world.program(&RELEASED).args(["run", "--at", slot]));
    world.crash_first_run();
    world.sched(&["clear-cache"]);
    assert_eq!(world.outcomes(), ["lost"]);
    world.set_clock("2099-01-05T11:00:00Z");
    let audit = world.run_with_clock(SCHED, &["audit", "--json", "--since", slot]);
    assert_eq!(audit.json::<Vec<Value>>()[0]["missed"], 1, "{}", audit.out);
}

#[test]
#[ignore = "needs redis-server and git"]
fn the_audit_has_the_real_result_that_the_release_brings_for_a_run_taken_for_lost() {
    for (end, result) in [("true", "succeeded"), ("false", "failed")] {
        let job = Kind::OneServer.event("job", &format!("touch began; $AWAIT_GO; {end}"), &[ONCE]);
        let fleet = Fleet::new(&[job]).with_short_lease();
        let released_tick = |number| {
            let mut tick = fleet.program(&RELEASED);
            tick.env("SCHED_STATE_DIR", fleet.path("old")).args(["run", "--wait", "--at", &minute(number)]);
            fleet.start_as("old", &mut tick)
        };
        let mut supervisor = released_tick(0);
        fleet.await_file("began");
        supervisor.signal(Signal::STOP);
        fleet.await_outcomes(&["lost"]);
        fleet.tick(1).complains("shop/job lost");
        assert_eq!(fleet.results(0..1), ["lost"]);
        fleet.go();
        supervisor.signal(Signal::CONT);
        supervisor.code();
        fleet.await_outcomes(&[result]);
        assert_eq!(fleet.results(0..1), [result]);
    }
}

#[test]
#[ignore = "needs redis-server and git"]
fn a_broadcast_has_failed_if_either_version_fails_its_shard_first_or_last() {
    let job = "while [ ! -e go-$HOST ] && [ -e schedules ]; do sleep 0.02; done; [ ! -e fail-$HOST ]";
    let fleet = Fleet::new(&[event("job", job, &[PAST, "timezone: UTC", "route: broadcast"])]);
    fleet.tick_at("2026-01-04T23:59Z").silent();
    let mut released = fleet.program(&RELEASED);
    released.env("SCHED_STATE_DIR", fleet.path("state-old")).env("HOST", "old");
    let _executors = [fleet.executor_from("old", &mut released), fleet.executor("new")];
    let orders = [["old", "new"], ["new", "old"]];
    let cases = ["old", "new", "none"].into_iter().flat_map(|failing| orders.map(|order| (failing, order)));
    for (number, (failing, order)) in (0..).zip(cases) {
        fleet.shell(&format!("rm -f go-* fail-*; touch fail-{failing}")).ok();
        fleet.tick(number).silent();
        for (earlier, host) in (2 * number as usize..).zip(order) {
            fleet.write(&format!("go-{host}"), "");
            let ended = || fleet.outcomes().iter().filter(|outcome| *outcome != "running").count();
            eventually(|| ended() > earlier, || format!("{:#?}", fleet.history()));
        }
        let expected = if failing == "none" { "succeeded" } else { "failed" };
        assert_eq!(fleet.results(number..number + 1), [expected], "{failing} failed, of {order:?}");
        for binary in [SCHED, &RELEASED] {
            let status = Ran::of(fleet.program(binary).args(["status", "--json", "--at", &minute(number)]));
            let is_healthy = &status.json::<Value>()["events"][0]["healthy"];
            assert_eq!(*is_healthy, failing == "none", "{failing} failed, of {order:?}: {}", status.out);
        }
    }
}

#[test]
#[ignore = "needs git"]
fn a_run_that_the_release_has_cut_short_alerts_after_the_upgrade_unless_someone_asked_for_that() {
    for (stop, alerts) in [("\"$RELEASED\" kill job", 0), ("kill $(cut -d ' ' -f 1 pids)", 1)] {
        let server = HttpServer::start();
        let world = World::with_job("$NOTE_PIDS; $AWAIT_GO", &[ONCE, "alert_webhook: ${HOOK}"]);
        let world = world.set("HOOK", &server.url).set("RELEASED", &RELEASED);
        let mut tick = world.start_as("tick", world.program(&RELEASED).args(["run", "--at", &minute(0)]));
        world.pids(0);
        world.shell(stop).ok();
        tick.code();
        assert_eq!((world.outcomes(), server.alerts().len()), (vec!["interrupted".to_owned()], 0));
        world.tick(1).silent();
        assert_eq!(server.alerts().len(), alerts, "{stop}");
    }
}
