//! `renamed_from`, for a local event and for both kinds of shared one.

use crate::fleet::Fleet;
use crate::scenarios::{JOB, Kind};
use crate::servers::HttpServer;
use crate::upgrade::RELEASED;
use crate::world::{Ran, SCHED, World, column, event, eventually, minute, outcomes_of};

const RENAMED: &str = "renamed_from: old";

fn schedule(kind: Kind, name: &str, keys: &[&str]) -> String {
    format!("app: shop\nevents:\n{}", kind.event(name, JOB, keys))
}

#[track_caller]
fn await_outcomes_of(world: &World, event: &str, expected: &str) {
    eventually(|| outcomes_of(world, event) == expected, || outcomes_of(world, event));
}

#[test]
#[ignore = "needs redis-server"]
fn history_results_health_and_the_pause_outlast_the_rename_and_its_key() {
    for kind in [Kind::Local, Kind::OneServer] {
        let server = HttpServer::start();
        let fleet = Fleet::new(&[]);
        let edit = |name, more: &[&str]| {
            let alert = format!("alert_webhook: {}", server.url);
            let keys = [&[alert.as_str(), "cron: '0 0-9 10 5 jan ? 2026'"], more].concat();
            fleet.schedule(&schedule(kind, name, &keys));
        };
        edit("old", &[]);
        fleet.write("fail", "");
        fleet.tick(0).ok();
        server.await_requests(1);
        fleet.sched(&["pause", "old", "--reason", "broken"]).ok();
        let is_as_before = |name| {
            assert!(outcomes_of(&fleet, name).ends_with("failed"));
            fleet.sched(&["status"]).exits(1).says("failed").says("broken");
            assert_eq!(fleet.results(0..2), ["failed", "missed"]);
            assert_eq!(fleet.json(&["list"])[0]["run_count"], 1);
        };

        edit("new", &[RENAMED]);
        is_as_before("new");
        fleet.tick(2).ok();
        await_outcomes_of(&fleet, "new", "skipped failed");
        assert_eq!(column(&fleet.history(), "event"), ["new", "new"]);
        edit("newer", &["renamed_from: new"]);
        fleet.tick(2).ok();
        edit("newer", &[]);
        fleet.tick(0).ok();
        is_as_before("newer");

        fleet.shell("rm fail; $SCHED resume newer").ok();
        fleet.sched(&["backfill", "newer", "--since", &minute(0)]).ok().says("10 served");
        assert_eq!(fleet.results(0..3), ["succeeded"; 3]);
        assert_eq!(server.alerts(), ["unhealthy", "healthy"], "{kind:?}");
    }
}

#[test]
#[ignore = "needs redis-server and git"]
fn both_names_share_claims_lock_and_pause_also_with_the_release() {
    for (kind, binary) in [Kind::Local, Kind::OneServer, Kind::Routed]
        .into_iter()
        .flat_map(|kind| [(kind, SCHED), (kind, &RELEASED)])
    {
        println!("{kind:?}, with {binary}");
        let fleet = Fleet::new(&[kind.event("new", JOB, &[RENAMED, "without_overlapping: true"])]);
        fleet.write(
            "old.yaml",
            schedule(kind, "old", &["without_overlapping: true"]).replace("$NOTE_PIDS; ", ""),
        );
        let old =
            |arguments: &[&str]| Ran::of(fleet.program(binary).args(["-s", "old.yaml"]).args(arguments)).ok();
        let old_tick = |number| drop(old(&["run", "--at", &minute(number)]));
        old(&["run", "--at", "2026-01-04T23:59Z"]);
        let _executor = (kind == Kind::Routed)
            .then(|| fleet.executor_from("a", fleet.program(binary).args(["-s", "old.yaml"])));

        old_tick(0);
        await_outcomes_of(&fleet, "new", "succeeded");
        fleet.write("hold", "");
        [0, 1].into_iter().for_each(|number| drop(fleet.tick(number).ok()));
        fleet.await_lines("ran", 2);
        [1, 2].into_iter().for_each(old_tick);
        await_outcomes_of(&fleet, "new", "skipped running succeeded");
        fleet.sched(&["kill", "new"]).ok().says("Stopped");
        fleet.sched(&["pause", "new"]).ok();
        old_tick(3);
        await_outcomes_of(&fleet, "new", "skipped skipped interrupted succeeded");
        assert_eq!(fleet.results(0..5), ["succeeded", "failed", "locked", "paused", "missed"]);
        assert_eq!(fleet.lines("ran"), [0, 1].map(minute));
    }
}

#[test]
#[ignore = "needs redis-server"]
fn catch_up_goes_across_a_rename_and_repeats_nothing() {
    for kind in [Kind::Local, Kind::OneServer] {
        for (all, expected) in
            [("catch_up_all: false", &[0, 20, 30][..]), ("catch_up_all: true", &[0, 10, 20, 30])]
        {
            let fleet = Fleet::new(&[]);
            let tick = |name, more: &[&str], number| {
                let keys = [&["catch_up: true", all, "cron: '0 */10 * 5 jan ? 2026'"], more].concat();
                fleet.schedule(&schedule(kind, name, &keys));
                fleet.sched(&["run", "--wait", "--at", &minute(number)]).ok();
            };
            tick("old", &[], 0);
            tick("new", &[RENAMED], 25);
            tick("old", &[], 30);
            tick("new", &[RENAMED], 31);
            tick("new", &[], 32);
            assert_eq!(
                fleet.lines("ran"),
                expected.iter().copied().map(minute).collect::<Vec<_>>(),
                "{kind:?}"
            );
        }
    }
}

#[test]
fn a_mutex_that_names_the_renamed_event_still_shares_its_lock() {
    let world = World::with_events(&[
        event("new", "true", &[RENAMED, "without_overlapping: true"]),
        event("other", "true", &["mutex: new"]),
    ]);
    assert_eq!(column(&world.json(&["list"]), "mutex"), ["shop/old"; 2]);
    world.sched(&["test", "old"]).exits(2).complains("has been renamed to `new`");
}

#[test]
fn a_former_name_that_is_in_use_is_an_error() {
    for (other, error) in [
        (
            event("old", "true", &[]),
            ":8: error: event `new`, key `renamed_from`: `old` is still the name of an event",
        ),
        (
            event("twin", "true", &[RENAMED]),
            ":9: error: event `new`, key `renamed_from`: another event is renamed from `old`",
        ),
    ] {
        World::with_events(&[other, event("new", "true", &[RENAMED])]).sched(&["check"]).exits(2).says(error);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_gap_that_is_closed_under_one_name_is_closed_under_the_other() {
    for kind in [Kind::Local, Kind::OneServer] {
        let fleet = Fleet::new(&[kind.event("new", JOB, &[RENAMED])]);
        fleet.write("old.yaml", schedule(kind, "old", &[]).replace("$NOTE_PIDS; ", ""));
        let backfill = |subject: &str| {
            fleet.shell(&format!("$SCHED backfill {subject} --since {0} --until {0}", minute(0)))
        };
        fleet.write("fail", "");
        fleet.sched(&["run", "--wait", "-s", "old.yaml", "--at", &minute(0)]).exits(1);
        fleet.tick(0).ok();
        backfill("new").exits(1);
        backfill("old -s old.yaml").exits(1);
        fleet.shell("rm fail").ok();
        backfill("new").ok().says("1 served");
        backfill("old -s old.yaml").ok().says("no gap");
    }
}
