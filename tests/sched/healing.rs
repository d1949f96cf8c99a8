//! A state folder that is damaged, deleted, restored or locked by someone else.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use crate::clock::with_clock;
use crate::world::{
    Ran, Running, SCHED, World, column, event, eventually, minute, rfc3339, unix_seconds, within,
};

const NOTE_SLOT: &str = "echo $SCHED_SLOT | tee -a ran";
const LOCKED: &str = "without_overlapping: true";
const EVERY_SECOND: &str = "frequency: everySecond";

/// A locked event that catches up, and that has run at the even minutes up to 8.
fn served_until_8() -> World {
    let world = World::with_job(NOTE_SLOT, &[LOCKED, "catch_up: true", "cron: '*/2 * * * *'"]);
    (0..=4).for_each(|number| world.tick(number).silent());
    world.shell("cp -r state backup").ok();
    (5..=8).for_each(|number| world.tick(number).silent());
    world
}

/// Neither `catch_up` nor a second tick repeats a slot, and the next one runs.
#[track_caller]
fn assert_goes_on_at_10(world: &World, what: &str) -> String {
    let printed: String = [9, 8, 6, 10, 10].map(|number| world.tick(number).ok().err).concat();
    assert_eq!(world.lines("ran"), [0, 2, 4, 6, 8, 10].map(minute), "{what}");
    let check = world.database().pragma_query_value(None, "integrity_check", |row| row.get(0));
    assert_eq!(check, Ok("ok".to_owned()), "{what}");
    printed
}

fn status(world: &World) -> Ran {
    world.sched(&["status", "--at", &minute(10)])
}

fn notes(world: &World) -> String {
    world.sched(&["status", "--json"]).json::<Value>()["notes"].to_string()
}

fn assert_no_slot_twice(world: &World, file: &str) {
    let slots = world.lines(file);
    assert_eq!(slots.iter().collect::<HashSet<_>>().len(), slots.len(), "{slots:?}");
}

/// As in a database whose pages are of different ages. SQLite's integrity check can pass such a one.
#[test]
fn no_slot_is_served_again_for_a_database_that_is_wrong_unnoticed() {
    let offers_6 = format!("UPDATE events SET abandoned_slot = {}", unix_seconds(&minute(6)));
    let forgets = "DELETE FROM claims; DELETE FROM slot_results; DELETE FROM runs;
        CREATE TRIGGER forget AFTER INSERT ON claims BEGIN DELETE FROM claims; END";
    for (damage, has_backfill) in [(&*offers_6, false), (forgets, false), (forgets, true)] {
        let world = served_until_8();
        // The journal is rewritten, and then knows only of the latest start.
        world.shell("echo >> state/claims; $SCHED history").ok();
        world.database().execute_batch(damage).unwrap();
        match has_backfill {
            true => world.sched(&["backfill", "job", "--since", &minute(0), "--until", &minute(8)]).ok(),
            false => world.tick(7).ok(),
        };
        assert_eq!(world.lines("ran"), [0, 2, 4, 6, 8].map(minute), "{damage}");
    }
}

#[test]
fn a_damaged_database_is_set_aside_and_what_can_be_read_is_kept() {
    let zero =
        |bytes, at| format!("dd if=/dev/zero of=state/state.db bs={bytes} seek={at} count=1 conv=notrunc");
    // With the least number of the five records that survive.
    let damages = [
        (zero(100, 0), 5),
        (zero(4096, 0), 5),
        (zero(4096, 1), 0),
        ("truncate -s -4096 state/state.db".to_owned(), 5),
        ("truncate -s 32768 state/state.db".to_owned(), 5),
        ("printf '\\377' | dd of=state/state.db bs=1 seek=62 conv=notrunc".to_owned(), 5),
        ("truncate -s 10000 state/state.db".to_owned(), 0),
        ("truncate -s 0 state/state.db".to_owned(), 0),
        ("echo 'not a database' > state/state.db".to_owned(), 0),
    ];
    for (damage, kept) in damages {
        let world = served_until_8();
        world.shell(&format!("{damage}; cp state/state.db found")).ok();
        let printed = assert_goes_on_at_10(&world, &damage);
        assert_eq!(printed.matches("state.db was damaged").count(), 1, "{damage}: {printed}");
        assert!(world.history().len() > kept, "{damage}");
        world.shell("cmp found state/state.db.damaged-*Z").ok();
        let advice = status(&world).exits(1).says("damaged").out;
        world.shell(advice.lines().find_map(|line| line.split_once("damaged copy: ")).unwrap().1).ok();
        status(&world).ok();
    }
}

#[test]
fn several_processes_make_one_repair_even_while_the_locks_are_being_deleted() {
    for _ in 0..5 {
        let world = served_until_8();
        let script = "dd if=/dev/zero of=state/state.db bs=100 count=1 conv=notrunc
            while [ ! -e done ]; do rm -rf state/locks; done &
            (for n in 1 2 3 4 5 6; do $SCHED history & done; wait); touch done; wait";
        world.shell(script).ok();
        assert_eq!(world.history().len(), 5);
        assert_eq!(world.shell("ls state/state.db.damaged-*Z").out.lines().count(), 1);
        assert!(!world.read("state/incidents").contains("deleted"));
    }
}

#[test]
fn no_damaged_page_stops_a_job_or_repeats_a_slot() {
    let pages = fs::read(served_until_8().path("state/state.db")).unwrap().len() as u64 / 4096;
    for page in 0..pages {
        let (world, mut random) = (served_until_8(), fastrand::Rng::with_seed(page));
        let mut bytes = fs::read(world.path("state/state.db")).unwrap();
        random.fill(&mut bytes[page as usize * 4096..][..4096]);
        fs::write(world.path("state/state.db"), bytes).unwrap();
        [9, 8, 10].into_iter().for_each(|number| drop(world.tick(number).ok()));
        assert_eq!(world.lines("ran"), [0, 2, 4, 6, 8, 10].map(minute), "page {page}");
        assert_eq!(world.outcomes().last().unwrap(), "succeeded", "page {page}");
    }
}

#[test]
fn a_record_that_cannot_be_read_costs_only_itself() {
    let world = served_until_8();
    world.database().execute("UPDATE runs SET outcome = 'succ?eded' WHERE seq = 2", []).unwrap();
    assert_eq!(column(&world.history(), "slot"), [0, 4, 6, 8].map(minute));
    assert_goes_on_at_10(&world, "a changed byte");
    status(&world).exits(1).says("damaged");
}

#[test]
fn a_deleted_or_restored_database_repeats_no_slot() {
    for (fault, note) in [
        ("rm state/state.db*", "was deleted"),
        ("cp backup/state.db state", "older copy"),
        ("mv backup/state.db state", "older copy"),
        ("rm state/claims", ""),
        ("cp backup/claims state", ""),
        ("echo garbage >> state/claims", ""),
    ] {
        let world = served_until_8();
        world.shell(fault).ok();
        assert!(assert_goes_on_at_10(&world, fault).contains(note), "{fault}");
        assert_eq!((notes(&world).contains(note), notes(&world) == "[]"), (true, note.is_empty()), "{fault}");
        status(&world).ok();
        // The copy of the claims is whole again.
        world.shell("rm state/state.db*").ok();
        assert_goes_on_at_10(&world, fault);
        // And so is the search for missed slots.
        world.tick(13).ok();
        assert_eq!(world.lines("ran").pop(), Some(minute(12)), "{fault}");
    }
}

#[test]
fn a_copy_restored_beside_a_stale_log_repeats_no_slot() {
    let world = served_until_8();
    // While it is open, the ticks leave their log behind.
    let reader = world.database();
    reader.query_row("SELECT count(*) FROM runs", [], |_| Ok(())).unwrap();
    world.tick(10).silent();
    world.shell("cp state/state.db-wal stale").ok();
    drop(reader);
    world.shell("mv stale state/state.db-wal; touch -d '1 minute ago' state/state.db-wal; cp backup/state.db state").ok();
    assert_goes_on_at_10(&world, "a stale log");
    world.tick(12).ok();
    assert_eq!(world.history().last().unwrap()["slot"], minute(12));
}

#[test]
fn a_restored_folder_catches_up_nothing_that_may_have_run() {
    for restore in
        ["rm -r state; cp -a backup state", "cp -a backup/. state", "tar -c -C backup . | tar -x -C state"]
    {
        let world = served_until_8();
        world.shell(restore).ok();
        world.tick(9).ok().complains("the state folder is a copy");
        world.tick(10).silent();
        assert_eq!(world.lines("ran"), [0, 2, 4, 6, 8, 10].map(minute), "{restore}");
    }
}

#[test]
fn a_folder_that_is_renamed_or_given_new_modes_still_catches_up() {
    let world = served_until_8();
    world.shell("mv state moved; chmod -R u+w moved; ln -s moved state").ok();
    world.tick(11).silent();
    assert_eq!(world.lines("ran").pop(), Some(minute(10)));
}

#[test]
fn a_run_that_was_open_in_a_restored_copy_is_not_reported_lost() {
    let world =
        World::with_job("mkdir backup && cp state/state.db* backup; true", &["on_failure: touch alarm"]);
    (0..2).for_each(|number| world.tick(number).silent());
    world.shell("cp backup/* state").ok();
    world.tick(2).ok().hides("lost");
    world.tick(3).silent();
    assert_eq!((world.outcomes(), world.has("alarm")), (vec!["succeeded".to_owned(); 2], false));
}

#[test]
fn work_rebuilds_what_is_deleted_and_starts_no_second_copy() {
    let faults = [
        "rm state/state.db*",
        "rm state/state.db-wal state/state.db-shm",
        "rm -r state/locks",
        "rm -r state/live",
        "mv state gone",
        "cp -a state copy; mv state gone; mv -T copy state || true",
        "echo garbage > new; mv new state/state.db; rm state/state.db-*",
    ];
    let check = |fault: &str| {
        let world = World::with_events(&[
            event("long", "echo $SCHED_RUN_ID >> long; $AWAIT_GO", &[EVERY_SECOND, LOCKED]),
            event("quick", NOTE_SLOT, &[EVERY_SECOND]),
        ]);
        let mut work = world.start(&["work"]);
        world.await_lines("long", 1);
        world.await_lines("ran", 2);
        world.shell(fault).ok();
        world.await_lines("ran", world.lines("ran").len() + 3);
        let has = |event: &str, key: &str, value: &str| {
            let found = || world.json(&["history", event]).iter().any(|run| run[key] == value);
            eventually(found, || {
                format!("{fault}: no {value}: {:#?} {}", world.history(), world.read("work.err"))
            });
        };
        has("quick", "slot", &world.lines("ran").pop().unwrap());
        has("long", "outcome", "running");
        assert_eq!(world.lines("long").len(), 1, "{fault}");
        assert!(world.is_locked() && !world.sched(&["status"]).out.contains("tick of"), "{fault}");
        world.sched(&["kill", "long"]).ok();
        has("long", "outcome", "interrupted");
        world.await_lines("long", 2);
        world.go();
        work.signal(Signal::TERM);
        assert_eq!(work.code(), 0);
        assert_no_slot_twice(&world, "ran");
        assert!(!world.outcomes().iter().any(|outcome| outcome == "running" || outcome == "lost"), "{fault}");
    };
    std::thread::scope(|scope| faults.map(|fault| scope.spawn(move || check(fault))).len());
}

#[test]
fn a_background_run_outlives_its_whole_folder_with_its_lock_and_its_record() {
    let world = World::with_job("echo >> ran; $AWAIT_GO", &[LOCKED, "run_in_background: true"]);
    world.tick(0).silent();
    world.await_file("ran");
    world.shell("mv state gone").ok();
    world.tick(1).ok();
    let outcomes = || world.outcomes().into_iter().collect::<HashSet<_>>();
    eventually(
        || outcomes() == ["running", "skipped"].map(String::from).into(),
        || format!("{:?}", outcomes()),
    );
    world.go();
    eventually(|| outcomes().contains("succeeded"), || format!("{:?}", outcomes()));
    assert_eq!(world.lines("ran").len(), 1);
}

#[test]
fn under_a_foreign_write_lock_jobs_go_on_and_are_recorded_afterwards() {
    let world = World::with_events(&[
        event("plain", NOTE_SLOT, &[EVERY_SECOND]),
        event("locked", "echo $SCHED_SLOT >> locked", &[EVERY_SECOND, LOCKED]),
    ]);
    let mut work = world.start(&["work"]);
    world.await_lines("ran", 1);
    let foreign = world.database();
    foreign.execute_batch("BEGIN IMMEDIATE").unwrap();
    world.await_lines("ran", world.lines("ran").len() + 10);
    world.await_lines("locked", world.lines("locked").len() + 2);
    world.sched(&["status"]).exits(1).says("another process holds its write lock").hides("damaged");
    let ran = world.lines("ran");
    foreign.execute_batch("COMMIT").unwrap();
    let recorded = || column(&world.json(&["history", "plain", "--limit", "1000"]), "slot");
    eventually(|| ran.iter().all(|slot| recorded().contains(slot)), || format!("{ran:?}, {:?}", recorded()));
    work.signal(Signal::TERM);
    assert_eq!(work.code(), 0);
    assert_no_slot_twice(&world, "ran");
    assert_no_slot_twice(&world, "locked");
    world.sched(&["status"]).ok();
    let unrecorded =
        world.json(&["history", "plain", "--limit", "1000"]).into_iter().find(|run| run["slot"] == ran[5]);
    world.sched(&["logs", unrecorded.unwrap()["id"].as_str().unwrap()]).says(&ran[5]);
}

#[test]
fn ticks_under_a_foreign_write_lock_run_a_slot_once_and_leave_its_record() {
    let world = served_until_8();
    let foreign = world.database();
    foreign.execute_batch("BEGIN IMMEDIATE").unwrap();
    let ticks = ["one", "two"]
        .map(|name| world.start_as(name, world.program(SCHED).args(["run", "--at", &minute(10)])));
    assert_eq!(ticks.map(|mut tick| tick.code()), [1, 1]);
    assert!(world.read("one.err").contains("write lock"), "{}", world.read("one.err"));
    world.tick(11).silent();
    drop(foreign);
    assert_goes_on_at_10(&world, "a write lock");
    assert_eq!(world.outcomes(), ["succeeded"; 6]);
    status(&world).ok();
}

#[test]
fn a_run_that_dies_with_its_supervisor_under_a_foreign_write_lock_is_recorded_as_lost() {
    let world =
        World::with_job("$NOTE_PIDS; test $SCHED_SLOT = 2026-01-05T10:00:00Z || $AWAIT_GO", &[LOCKED]);
    world.tick(0).silent();
    let foreign = world.database();
    foreign.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut tick = world.start_tick(1);
    world.await_lines("pids", 2);
    tick.signal(Signal::KILL);
    tick.code();
    world.go();
    drop(foreign);
    world.tick(1).complains("lost");
    assert_eq!(world.outcomes(), ["succeeded", "lost"]);
    assert_eq!(world.results(0..2), ["succeeded", "lost"]);
}

#[test]
#[ignore = "needs libfaketime"]
fn a_run_that_ends_before_its_claim_has_reached_the_database_gives_its_slot_a_result() {
    let world = World::with_job("touch began; $AWAIT_GO", &["cron: 59 1 10 * * *"]);
    world.tick(0).silent();
    let foreign = world.database();
    foreign.execute_batch("BEGIN IMMEDIATE").unwrap();
    // With `--at`, a tick does not wait for the later seconds of its minute.
    world.set_clock("2026-01-05T10:01:02Z");
    let mut tick = world.program(SCHED);
    let mut tick = world.start_as(
        "tick",
        with_clock(&mut tick, &world.path("clock")).args(["run", "--at", "2026-01-05T10:01:00Z"]),
    );
    world.await_file("began");
    drop(foreign);
    world.go();
    tick.code();
    assert_eq!(world.audit(&minute(1), &minute(2))["succeeded"], 1);
}

#[test]
fn a_database_that_others_keep_writing_to_is_waited_for() {
    let world = World::with_job(NOTE_SLOT, &[EVERY_SECOND]);
    let _work = world.start(&["work"]);
    world.await_lines("ran", 1);
    let other = world.database();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    // For longer than `work` waits for a holder that writes nothing.
    for number in 0..10 {
        std::thread::sleep(Duration::from_millis(500));
        other
            .execute_batch(&format!(
                "REPLACE INTO counters VALUES ('other', {number}); COMMIT; BEGIN IMMEDIATE"
            ))
            .unwrap();
    }
    drop(other);
    world.await_lines("ran", world.lines("ran").len() + 2);
    assert!(!world.read("work.err").contains("write lock"), "{}", world.read("work.err"));
}

/// As another `sched` does while it writes a claim or replays the journal.
fn hold_journal(world: &World, script: &str) -> Running {
    let script = format!("touch held; {script}");
    let holder = world.start_as("holder", world.program("flock").args(["state", "sh", "-c", &script]));
    world.await_file("held");
    holder
}

#[test]
fn a_slow_writer_of_the_journal_is_waited_for_and_no_slot_runs_twice() {
    let world = World::with_job(NOTE_SLOT, &[]);
    world.tick(0).silent();
    let _holder = hold_journal(&world, "sleep 16");
    world.tick(1);
    world.tick(1);
    assert_eq!(world.lines("ran"), [minute(0), minute(1)]);
}

#[test]
fn a_suspended_writer_of_the_journal_holds_up_jobs_only_once() {
    let world = World::with_job(NOTE_SLOT, &[EVERY_SECOND]);
    world.sched(&["test", "job"]).ok();
    let _holder = hold_journal(&world, "while [ -e held ]; do sleep 0.1; done");
    let _work = world.start(&["work"]);
    within(Duration::from_secs(90), || world.lines("ran").len() > 1, || world.read("work.err"));
    // A second wait as long as the first would pass this deadline.
    let now = chrono::Utc::now().format("%FT%TZ").to_string();
    let has_gone_on = || world.lines("ran").iter().any(|slot| *slot > now);
    within(Duration::from_secs(25), has_gone_on, || world.read("work.err"));
    assert_no_slot_twice(&world, "ran");
}

#[test]
#[ignore = "needs libfaketime"]
fn damage_that_no_query_meets_is_found_the_next_day() {
    let world = served_until_8();
    let query = "SELECT rootpage FROM sqlite_schema WHERE name = 'boots'";
    let page: i64 = world.database().query_row(query, [], |row| row.get(0)).unwrap();
    world
        .shell(&format!("dd if=/dev/zero of=state/state.db bs=4096 seek={} count=1 conv=notrunc", page - 1))
        .ok();
    world.write("clock", "+86400");
    world.run_with_clock(SCHED, &["run", "--at", &minute(9)]).ok().complains("was damaged");
    assert_goes_on_at_10(&world, "a page that is not in use");
    assert_eq!(world.history().len(), 6);
}

#[test]
fn a_claim_that_the_database_has_lost_unnoticed_still_holds() {
    let world = served_until_8();
    world.database().execute("UPDATE claims SET last = first", []).unwrap();
    assert_goes_on_at_10(&world, "an old page of claims");
}

#[test]
fn the_journal_of_a_long_past_is_found_to_have_each_of_its_slots() {
    let world = World::with_job(NOTE_SLOT, &[]);
    world.tick(0).silent();
    // Pairs of minutes, as an uneven timing leaves them, over the 3,000 hours before.
    let past = format!(
        "WITH RECURSIVE hours(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM hours WHERE n < 3000)
         INSERT INTO claims SELECT id, 0, {start} - n * 3600, {start} - n * 3600 + 60, 60 FROM hours, events",
        start = unix_seconds(&minute(0))
    );
    world.database().execute_batch(&past).unwrap();
    world.tick(1).silent();
    for hours in [1, 99, 100, 101, 200, 1500, 3000] {
        let slot = unix_seconds(&minute(1)) - hours * 3600;
        world.database().execute("DELETE FROM claims WHERE last = ?", [slot]).unwrap();
        world.tick_at(&rfc3339(slot)).ok();
    }
    assert_eq!(world.lines("ran"), [minute(0), minute(1)]);
}

#[test]
fn a_slot_that_started_is_not_caught_up_when_the_database_says_that_it_did_not() {
    let world = served_until_8();
    world.database().execute("UPDATE events SET abandoned_slot = (SELECT last FROM claims)", []).unwrap();
    assert_goes_on_at_10(&world, "an old page of events");
}
