//! `pools` and `pool`

use rustix::process::Signal;

use super::setup::{Kind, Setup, for_each_kind, job};
use crate::world::{
    SCHED, World, column, event, eventually, is_alive, minute, outcomes_of, pid_of, schedule_file,
};

for_each_kind!(
    the_limit_holds_and_a_free_place_is_taken_at_once,
    runs_wait_by_slot_and_then_file_order,
    one_run_of_an_event_waits_and_further_ones_leave_a_gap,
    a_run_that_waits_for_a_place_holds_no_lock,
    a_run_that_waits_for_its_lock_holds_no_place,
    a_held_lock_skips_at_once_although_the_pool_is_full,
    a_child_holds_no_place_while_it_waits_for_its_parent,
    a_run_keeps_its_place_through_its_retries,
    kill_and_pause_reach_a_run_that_waits,
    finish_frees_a_place,
    a_backfill_waits_beside_the_scheduled_run,
);

const ONE: &str = "pools: {db: 1}";

/// It is due only at this minute.
fn pooled_at(name: &str, number: u32, keys: &[&str]) -> String {
    job(name, &[&["pool: db", &format!("cron: {number} * * * *")], keys].concat())
}

/// The supervisor and the job.
fn pids(world: &World, event: &str) -> Vec<String> {
    let pids =
        || world.read(&format!("pids-{event}")).split_whitespace().map(String::from).collect::<Vec<_>>();
    eventually(|| pids().len() == 2, || format!("{event} has not started"));
    pids()
}

fn the_limit_holds_and_a_free_place_is_taken_at_once(kind: Kind) {
    let setup = Setup::new(
        kind,
        "pools: {db: 2}",
        &[pooled_at("a", 0, &["for_each: {N: [1, 2, 3, 4]}"]), job("other", &[])],
    );
    let dry_run = setup.sched(&["run", "--dry-run", "--at", &minute(0)]).ok().out;
    let waits: Vec<_> = dry_run.lines().filter(|line| line.contains("would wait")).collect();
    assert_eq!(
        waits,
        [3, 4].map(|copy| format!("# a:{copy}: would wait first: the pool db (2 at once) is full"))
    );
    setup.create("hold-a:1 hold-a:2 hold-a:3 hold-a:4");
    let began = chrono::Utc::now() - chrono::TimeDelta::seconds(1);
    setup.tick(0).silent();
    let in_state = |state: &str| {
        let runs =
            setup.json(&["ps"]).into_iter().filter(|run| run["state"] == state && run["event"] != "other");
        runs.map(|run| run["event"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    setup.await_history("other", "succeeded");
    for waiting in [2, 1, 0] {
        let is_settled = || {
            (
                in_state("running").len(),
                setup.sched(&["ps"]).out.matches("the pool db (2 at once) is full").count(),
            ) == (2, waiting)
        };
        eventually(is_settled, || setup.sched(&["ps"]).out);
        for run in setup.json(&["ps"]) {
            let since: chrono::DateTime<chrono::Utc> = run["since"].as_str().unwrap().parse().unwrap();
            assert!(since >= began && run["host"] != "", "{run}");
        }
        let status = setup.sched(&["status", "--at", &minute(0)]).out;
        assert_eq!(status.matches("the pool db (2 at once) is full").count(), waiting);
        let first = in_state("running").remove(0);
        setup.remove(&format!("hold-{first}"));
        setup.await_history(&first, "succeeded");
    }
    in_state("running").iter().for_each(|last| setup.remove(&format!("hold-{last}")));
    setup.await_ps("");
    assert_eq!(setup.lines("trace").len(), 5);
}

fn runs_wait_by_slot_and_then_file_order(kind: Kind) {
    let events = [("late", 2), ("first", 1), ("second", 1), ("third", 1), ("holder", 0)];
    let setup = Setup::new(kind, ONE, &events.map(|(name, number)| pooled_at(name, number, &[])));
    setup.create("hold-holder");
    setup.tick(0).silent();
    setup.await_ps("holder:running");
    [2, 1].into_iter().for_each(|number| setup.tick(number).silent());
    setup.await_ps("first:waiting holder:running late:waiting second:waiting third:waiting");
    setup.remove("hold-holder");
    setup.await_ps("");
    assert_eq!(setup.trace(), "holder first second third late");
}

fn one_run_of_an_event_waits_and_further_ones_leave_a_gap(kind: Kind) {
    let setup = Setup::new(kind, ONE, &[job("a", &["pool: db"])]);
    setup.create("hold-a");
    for (number, expected) in [(0, "a:running"), (1, "a:running a:waiting")] {
        setup.tick(number).silent();
        setup.await_ps(expected);
    }
    let reason = "the pool db (1 at once) is full, and another run of this event is already waiting";
    setup.sched(&["run", "--dry-run", "--at", &minute(2)]).says(&format!("would not run: {reason}"));
    setup.tick(2).silent();
    assert_eq!(setup.await_history("a", "running skipped")[1], reason);
    setup.remove("hold-a");
    setup.await_ps("");
    let audit = setup.audit_of("a", 2).ok().says("2 succeeded, 1 skipped").says("the pool was full");
    audit.says("sched backfill");
}

fn a_run_that_waits_for_a_place_holds_no_lock(kind: Kind) {
    // Long enough for the waiting run to be asked again meanwhile, which must not cost it its slot.
    let unpooled = event("unpooled", "sleep 1.2", &["cron: 2 * * * *", "mutex: data"]);
    let setup =
        Setup::new(kind, ONE, &[pooled_at("holder", 0, &[]), pooled_at("a", 1, &["mutex: data"]), unpooled]);
    setup.create("hold-holder");
    for (number, expected) in [(0, "holder:running"), (1, "a:waiting holder:running")] {
        setup.tick(number).silent();
        setup.await_ps(expected);
    }
    setup.tick(2).silent();
    setup.await_history("unpooled", "succeeded");
    setup.remove("hold-holder");
    setup.await_history("a", "succeeded");
}

fn a_run_that_waits_for_its_lock_holds_no_place(kind: Kind) {
    let events = [
        pooled_at("holder", 0, &[]),
        pooled_at("a", 1, &["mutex: data", "on_overlap: wait"]),
        pooled_at("b", 1, &[]),
        job("unpooled", &["cron: 2 * * * *", "mutex: data"]),
    ];
    let setup = Setup::new(kind, ONE, &events);
    setup.create("hold-holder hold-unpooled hold-b");
    for (number, expected) in [
        (0, "holder:running"),
        (1, "a:waiting b:waiting holder:running"),
        (2, "a:waiting b:waiting holder:running unpooled:running"),
    ] {
        setup.tick(number).silent();
        setup.await_ps(expected);
    }
    setup.remove("hold-holder");
    setup.await_ps("a:waiting b:running unpooled:running");
    setup.sched(&["ps"]).says("the lock ");
    setup.remove("hold-unpooled");
    eventually(|| setup.sched(&["ps"]).out.contains("the pool db"), || setup.sched(&["ps"]).out);
    setup.remove("hold-b");
    setup.await_ps("");
    assert_eq!(setup.trace(), "holder unpooled b a");
}

fn a_held_lock_skips_at_once_although_the_pool_is_full(kind: Kind) {
    let setup = Setup::new(kind, ONE, &[job("a", &["pool: db", "without_overlapping: true"])]);
    setup.create("hold-a");
    setup.tick(0).silent();
    setup.await_ps("a:running");
    setup.tick(1).silent();
    assert!(setup.await_history("a", "running skipped")[1].starts_with("the lock shop/a is held"));
    setup.remove("hold-a");
}

fn a_child_holds_no_place_while_it_waits_for_its_parent(kind: Kind) {
    let events = [pooled_at("c", 0, &["needs: b"]), pooled_at("b", 0, &["needs: a"]), pooled_at("a", 0, &[])];
    let setup = Setup::new(kind, ONE, &events);
    setup.tick(0).silent();
    setup.await_history("c", "succeeded");
    assert_eq!(setup.trace(), "a b c");
}

fn a_run_keeps_its_place_through_its_retries(kind: Kind) {
    let setup = Setup::new(
        kind,
        ONE,
        &[pooled_at("a", 0, &["retries: 2", "retry_delay: 200ms"]), pooled_at("b", 1, &[])],
    );
    setup.create("hold-a fail-a");
    for (number, expected) in [(0, "a:running"), (1, "a:running b:waiting")] {
        setup.tick(number).silent();
        setup.await_ps(expected);
    }
    setup.remove("hold-a");
    setup.await_history("b", "succeeded");
    assert_eq!(setup.trace(), "a a a b");
}

fn kill_and_pause_reach_a_run_that_waits(kind: Kind) {
    let events = [("holder", 0), ("paused", 1), ("killed", 1), ("last", 1)];
    let setup = Setup::new(kind, ONE, &events.map(|(name, number)| pooled_at(name, number, &[])));
    setup.create("hold-holder");
    for (number, expected) in
        [(0, "holder:running"), (1, "holder:running killed:waiting last:waiting paused:waiting")]
    {
        setup.tick(number).silent();
        setup.await_ps(expected);
    }
    setup.sched(&["pause", "paused"]).ok();
    for event in ["killed", "holder"] {
        setup.sched(&["kill", event]).ok();
        setup.await_history(event, "interrupted");
    }
    setup.await_history("last", "succeeded");
    assert_eq!(setup.await_history("paused", "skipped"), ["the event is paused"]);
    assert_eq!(setup.trace(), "holder last");
}

fn finish_frees_a_place(kind: Kind) {
    let setup = Setup::new(kind, ONE, &[pooled_at("holder", 0, &[]), pooled_at("a", 1, &[])]);
    setup.create("hold-holder");
    for (number, expected) in [(0, "holder:running"), (1, "a:waiting holder:running")] {
        setup.tick(number).silent();
        setup.await_ps(expected);
    }
    setup.sched(&["finish", "holder"]).ok().says("Freed its place in the pool db.");
    setup.await_history("a", "succeeded");
    setup.remove("hold-holder");
    setup.await_history("holder", "succeeded");
}

fn a_backfill_waits_beside_the_scheduled_run(kind: Kind) {
    let setup =
        Setup::new(kind, ONE, &[pooled_at("holder", 0, &[]), job("a", &["pool: db", "cron: 1,2 * * * *"])]);
    setup.create("hold-holder");
    for (number, expected) in [(0, "holder:running"), (2, "a:waiting holder:running")] {
        setup.tick(number).silent();
        setup.await_ps(expected);
    }
    let arguments = ["backfill", "a", "--since", &minute(1), "--until", &minute(1)];
    let mut backfill = setup.start_as("backfill", setup.program(SCHED).args(arguments));
    setup.await_ps("a:waiting a:waiting holder:running");
    setup.remove("hold-holder");
    assert_eq!(backfill.code(), 0);
    setup.await_history("a", "succeeded succeeded");
}

fn with_holder(kind: Kind) -> Setup {
    let setup =
        Setup::new(kind, ONE, &[pooled_at("holder", 0, &[]), pooled_at("a", 1, &[]), pooled_at("b", 2, &[])]);
    setup.create("hold-holder");
    (0..3).for_each(|number| setup.tick(number).silent());
    setup.await_ps("a:waiting b:waiting holder:running");
    setup
}

#[test]
fn a_place_outlives_its_supervisor_and_dies_with_its_job() {
    let setup = with_holder(Kind::Local);
    let [supervisor, job] = &pids(&setup, "holder")[..] else { unreachable!() };
    setup.shell(&format!("kill -KILL {supervisor}")).ok();
    std::fs::remove_dir_all(setup.path("state/locks")).unwrap();
    let mut test = setup.start_as("test", setup.program(SCHED).args(["test", "holder"]));
    eventually(|| setup.sched(&["ps"]).out.matches("the pool db").count() == 3, || setup.sched(&["ps"]).out);
    assert_eq!(setup.trace(), "holder");
    setup.shell(&format!("kill -KILL {job}")).ok();
    setup.await_history("b", "succeeded");
    setup.remove("hold-holder");
    assert_eq!((test.code(), setup.trace().as_str()), (0, "holder a b holder"));
}

#[test]
#[ignore = "needs redis-server"]
fn a_shared_place_is_freed_when_its_lease_ends_and_its_job_is_gone_by_then() {
    let setup = with_holder(Kind::OneServer);
    let [supervisor, job] = &pids(&setup, "holder")[..] else { unreachable!() };
    setup.shell(&format!("kill -STOP {supervisor}")).ok();
    setup.await_history("b", "succeeded");
    let has_overlapped = is_alive(pid_of(job));
    setup.shell(&format!("kill -CONT {supervisor}")).ok();
    assert!(!has_overlapped);
}

#[test]
fn status_knows_before_the_next_tick_that_a_waiter_has_died() {
    let setup = Setup::new(
        Kind::Local,
        ONE,
        &[pooled_at("holder", 0, &[]), pooled_at("a", 1, &["run_in_background: false"])],
    );
    setup.create("hold-holder");
    setup.tick(0).silent();
    let mut tick = setup.start_tick(1);
    setup.await_ps("a:waiting holder:running");
    tick.0.kill().unwrap();
    tick.0.wait().unwrap();
    setup.sched(&["status", "--at", &minute(1)]).exits(1).hides("has been waiting");
    let before = setup.problems("a", 1);
    setup.remove("hold-holder");
    setup.await_history("holder", "succeeded");
    setup.tick(2);
    assert!(before.contains(&minute(1)) && before == setup.problems("a", 2), "{before}");
}

#[test]
fn a_waiter_that_has_died_or_is_suspended_holds_up_no_other() {
    for signal in [Signal::KILL, Signal::STOP] {
        let events = [
            pooled_at("holder", 0, &[]),
            pooled_at("a", 1, &["run_in_background: false"]),
            pooled_at("b", 2, &[]),
        ];
        let setup = Setup::new(Kind::Local, ONE, &events);
        setup.create("hold-holder");
        setup.tick(0).silent();
        let mut tick = setup.start_tick(1);
        setup.tick(2).silent();
        setup.await_ps("a:waiting b:waiting holder:running");
        // Not while it has the folder or the database locked.
        let stop = format!("flock state/locks/gate kill -{} {}", signal.as_raw(), tick.0.id());
        setup.shell(&stop).ok();
        setup.remove("hold-holder");
        setup.await_history("b", "succeeded");
        if signal == Signal::STOP {
            tick.signal(Signal::CONT);
            assert_eq!((tick.code(), setup.trace().as_str()), (0, "holder b a"));
        }
    }
}

#[test]
#[ignore = "needs libfaketime"]
fn a_wait_of_more_than_a_day_is_unhealthy() {
    let setup = with_holder(Kind::Local);
    for (hours, complaints) in [(23, 0), (25, 2)] {
        setup.write("clock", format!("+{}", hours * 3600));
        let status: serde_json::Value = setup.run_with_clock(SCHED, &["status", "--json"]).json();
        let reasons = column(status["events"].as_array().unwrap(), "reasons");
        assert_eq!(reasons.iter().filter(|reasons| reasons.contains("the pool db")).count(), complaints);
    }
    setup.remove("hold-holder");
}

#[test]
fn a_lowered_limit_counts_the_runs_that_started_under_the_higher_one() {
    let events = [pooled_at("a", 0, &["for_each: {N: [1, 2, 3]}"]), pooled_at("b", 1, &[])];
    let setup = Setup::new(Kind::Local, "pools: {db: 3}", &events);
    setup.create("hold-a:1 hold-a:2 hold-a:3");
    setup.tick(0).silent();
    setup.remove("hold-a:1");
    setup.await_ps("a:2:running a:3:running");
    setup.declare("pools: {db: 2}", &events);
    setup.tick(1).silent();
    setup.await_ps("a:2:running a:3:running b:waiting");
    setup.remove("hold-a:2");
    setup.await_history("b", "succeeded");
    setup.remove("hold-a:3");
}

#[test]
fn a_foreground_run_that_waits_holds_up_no_other_and_its_tick_waits_for_it() {
    let events = [
        pooled_at("holder", 0, &["run_in_background: true"]),
        pooled_at("a", 1, &[]),
        job("other", &["cron: 1 * * * *"]),
    ];
    let world = World::new(&schedule_file(ONE, &events));
    world.write("hold-holder", "");
    world.tick(0).silent();
    let mut tick = world.start_tick(1);
    world.await_file("pids-other");
    world.write("fail-a", "");
    std::fs::remove_file(world.path("hold-holder")).unwrap();
    assert_eq!((tick.code(), outcomes_of(&world, "a").as_str()), (1, "failed"));
}

#[test]
fn many_runs_wait_without_a_thread_or_a_process_each() {
    let copies = format!("for_each: {{N: {:?}}}", Vec::from_iter(0..300));
    let events = [pooled_at("holder", 0, &[]), event("a", "echo $N >> order", &["pool: db", &copies])];
    let setup = Setup::new(Kind::Local, ONE, &events);
    setup.create("hold-holder");
    setup.tick(0).silent();
    assert_eq!(setup.sched(&["ps"]).out.matches("the pool db").count(), 300);
    let threads = std::fs::read_dir(format!("/proc/{}/task", pids(&setup, "holder")[0])).unwrap().count();
    assert!(threads < 8, "{threads}");
    setup.remove("hold-holder");
    setup.await_history("a:299", "succeeded");
    assert_eq!(setup.lines("order"), Vec::from_iter((0..300).map(|number| number.to_string())));
}

#[test]
fn a_mistake_stops_only_the_events_of_that_pool() {
    for (head, keys, message) in [
        (
            "pools: {db: 1, mail: 1}",
            "pool: bd",
            "event `a`, key `pool`: this app has no `bd` under `pools`; did you mean `db`?",
        ),
        (
            "pools: {db: 0, mail: 1}",
            "pool: db",
            "main.yaml:2: error: key `pools`: `db`: give the most runs that may go on at once",
        ),
        ("pools: {db: 1001, mail: 1}", "pool: db", "from 1 to 1,000"),
        ("pools: {db: many, mail: 1}", "pool: db", "`db` has a mistake under `pools`"),
        ("pools: {db: 1, db: 2, mail: 1}", "pool: db", "duplicate key"),
        (
            "pools: {mail: 1}",
            "pool: mail\n    on_one_server: true",
            "all local or all shared, and `b`, the first in `mail`, is local",
        ),
    ] {
        let world = World::new(&schedule_file(head, &[job("b", &["pool: mail"]), job("a", &[keys])]));
        world.tick(0).exits(2).complains(message);
        assert_eq!(world.lines("trace"), ["b"]);
    }
}
