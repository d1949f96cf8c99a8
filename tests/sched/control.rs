//! Timeouts, retries, overlap, jitter, catch-up, hooks and followers.

use chrono::{DateTime, TimeDelta, Utc};
use rustix::process::Signal;

use crate::world::{
    World, await_death, column, crash, event, eventually, is_alive, minute, pid_of, schedule_file,
};

/// Runs the event `job` in each way that there is, until a hook writes `ended`.
fn in_every_way(command: &str, keys: &[&str], check: impl Fn(&World) + Sync) {
    let ways: [(&[&str], &str); 4] = [
        (&["run"], "false"),
        (&["run"], "true"),
        (&["test", "job"], "false"),
        (&["trigger", "job"], "false"),
    ];
    std::thread::scope(|scope| {
        for (arguments, background) in ways {
            let check = &check;
            scope.spawn(move || {
                let placement = format!("run_in_background: {background}");
                let world = World::with_job(command, &[keys, &[&placement, "after: touch ended"]].concat());
                world.sched(arguments);
                world.await_file("ended");
                check(&world);
            });
        }
    });
}

#[test]
fn a_timeout_ends_the_whole_group() {
    let keys = [
        "timeout: 1s",
        "kill_after: 1s",
        "without_overlapping: true",
        "on_failure: echo $SCHED_OUTCOME >> hook",
    ];
    for command in [
        "trap '' TERM; sleep 999 & echo $! > child; wait",
        "(trap '' TERM; exec sleep 999) & echo $! > child; wait",
    ] {
        in_every_way(command, &keys, |world| {
            assert!(!is_alive(pid_of(&world.read("child"))) && !world.is_locked());
            assert_eq!(world.outcomes(), ["timed_out"]);
            assert_eq!(world.lines("hook"), ["timed_out"]);
        });
    }
}

#[test]
fn retries_are_records_of_their_own_and_hooks_come_once() {
    let keys = [
        "retries: 5",
        "retry_delay: 100ms",
        "before: echo before >> hook",
        "on_failure: echo no >> hook",
        "on_success: echo yes >> hook",
    ];
    in_every_way("test $SCHED_ATTEMPT = 3", &keys, |world| {
        let history = world.history();
        assert_eq!(column(&history, "outcome"), ["failed", "failed", "succeeded"]);
        assert_eq!(column(&history, "attempt"), ["1", "2", "3"]);
        assert_eq!(world.lines("hook"), ["before", "yes"]);
        let time =
            |run: usize, key| DateTime::parse_from_rfc3339(history[run][key].as_str().unwrap()).unwrap();
        assert!((time(2, "started_at") - time(1, "finished_at")).num_milliseconds() >= 199);
    });
    World::with_job("exit 5", &["retries: 1", "retry_delay: 0s"]).tick(0).exits(1).complains("exit code 5");
    World::with_job("test $SCHED_ATTEMPT = 2", &["retries: 1", "retry_delay: 0s"]).tick(0).silent();
}

#[test]
fn waiting_holds_up_no_other_event_and_a_retry_keeps_the_lock() {
    let world = World::with_events(&[
        event("retrying", "false", &["retries: 1", "retry_delay: 1h", "mutex: db", "cron: 0 10 * * *"]),
        event("jittered", "true", &["jitter: 3650d", "cron: 0 10 * * *"]),
        event("waiting", "touch waited", &["mutex: db", "on_overlap: wait", "cron: 0 10 * * *"]),
        event("last", "touch last", &["cron: 0 10 * * *"]),
    ]);
    let mut tick = world.start_tick(0);
    world.await_file("last");
    assert!(world.is_locked() && !world.has("waited"));
    world.sched(&["kill", "retrying"]).ok();
    world.await_file("waited");
    world.sched(&["kill", "jittered"]).ok();
    assert_eq!(tick.code(), 1);
    assert_eq!(column(&world.json(&["history", "retrying"]), "outcome"), ["interrupted", "failed"]);
}

#[test]
fn jitter_is_stable_for_an_event_and_differs_between_events() {
    let keys = ["jitter: 3650d", "run_in_background: true"];
    let world = World::with_events(&[event("a", "true", &keys), event("b", "true", &keys)]);
    let offsets = |number| {
        let report = world.sched(&["run", "-v", "--at", &minute(number)]).out;
        let mut lines: Vec<String> = report.lines().map(|line| line[20..].to_owned()).collect();
        lines.sort();
        lines
    };
    let (first, second) = (offsets(0), offsets(1));
    ["a", "b"].into_iter().for_each(|name| drop(world.sched(&["kill", name]).ok()));
    assert_eq!(first, second);
    assert_ne!(first[0][1..], first[1][1..]);
    World::with_job("true", &["jitter: 200ms"]).tick(0).silent();
}

#[test]
fn success_codes_decide_the_outcome() {
    in_every_way("exit 24", &["success_codes: [0, 24]"], |world| assert_eq!(world.outcomes(), ["succeeded"]));
    World::with_job("true", &["success_codes: 1"]).tick(0).exits(1).complains("exit code 0");
}

#[test]
fn one_run_waits_for_a_shared_mutex() {
    let world = World::with_events(&[
        event(
            "backup",
            "$AWAIT_GO; echo backup >> order",
            &["mutex: db", "run_in_background: true", "frequency: hourly"],
        ),
        event(
            "prune",
            "echo prune >> order",
            &["mutex: db", "run_in_background: true", "on_overlap: wait", "cron: 1,2 * * * *"],
        ),
    ]);
    (0..3).for_each(|number| world.tick(number).silent());
    world.go();
    world.await_outcomes(&["succeeded", "skipped", "succeeded"]);
    assert_eq!(world.lines("order"), ["backup", "prune"]);
    assert!(column(&world.history(), "reason")[1].contains("already waiting"));
}

#[test]
fn a_run_that_its_own_event_replaces_gives_cron_nothing_to_mail() {
    for placement in ["run_in_background: false", "run_in_background: true"] {
        let world =
            World::with_job("if mkdir first; then $AWAIT_GO; fi", &["on_overlap: replace", placement]);
        let mut first = world.start(&["run", "--wait", "--at", &minute(0)]);
        world.await_file("first");
        world.sched(&["run", "--wait", "--at", &minute(1)]).silent();
        assert_eq!((first.code(), world.read("run.err")), (0, String::new()));
        assert_eq!(world.outcomes(), ["interrupted", "succeeded"]);
    }
}

#[test]
fn replace_ends_the_old_run_before_the_new_one_starts() {
    let command = "if mkdir first; then (trap '' TERM; echo ready > ready; exec sleep 999) & echo $! > child; wait; \
        else ! grep -s 'State:.[^Z]' /proc/$(cat child)/status; fi";
    let world = World::with_job(
        command,
        &["on_overlap: replace", "kill_after: 300ms", "retries: 3", "run_in_background: true"],
    );
    world.tick(0).silent();
    world.await_file("ready");
    world.await_lines("child", 1);
    world.tick(1).ok();
    world.await_outcomes(&["interrupted", "succeeded"]);
    assert!(column(&world.history(), "reason")[0].starts_with("replaced by run"));
    world.tick(2).silent();
}

#[test]
fn catch_up_serves_the_latest_missed_slot_once() {
    for year in [2025, 2999] {
        let job = |name: &str, keys: &[&str]| event(name, "echo $SCHED_EVENT $SCHED_SLOT >> ran", keys);
        let old = [
            job("daily", &["frequency: dailyAt(3)", "catch_up: true"]),
            job("young", &["frequency: dailyAt(3)", "catch_up: 1h"]),
            job("plain", &["frequency: dailyAt(3)"]),
            job("edited", &["frequency: dailyAt(4)", "catch_up: true"]),
        ];
        let world = World::with_events(&old);
        world.tick_at(&format!("{year}-03-01 02:59")).silent();
        let new = job("new", &["frequency: dailyAt(3)", "catch_up: true"]);
        world.schedule(&format!(
            "app: shop\nevents:\n{}{new}",
            old.concat().replace("dailyAt(4)", "dailyAt(5)")
        ));
        world.tick_at(&format!("{year}-03-05 09:00")).silent();
        world.tick_at(&format!("{year}-03-05 09:01")).silent();
        assert_eq!(world.lines("ran"), [format!("daily {year}-03-05T03:00:00Z")]);
        assert_eq!(column(&world.history(), "trigger"), ["catch_up"]);
    }
}

#[test]
fn after_a_years_gap_an_event_that_is_due_runs_once() {
    let world = World::with_job("true", &["catch_up: true"]);
    world.tick_at("2025-01-01 00:00").silent();
    world.tick_at("2026-01-01 00:00").silent();
    assert_eq!(column(&world.history(), "trigger"), ["schedule"; 2]);
}

#[test]
fn hooks_see_the_result_after_the_lock_is_free_and_change_nothing() {
    let hook = "on_failure: ['echo $SCHED_OUTCOME $SCHED_EXIT_CODE $(cat $SCHED_LOG) > hook', '$SCHED finish job >> hook']";
    in_every_way("echo boom; exit 3", &[hook, "without_overlapping: true"], |world| {
        assert_eq!(world.lines("hook"), ["failed 3 boom", "The lock shop/job is free."]);
    });
    let world = World::with_job("true", &["on_success: echo oops; exit 9"]);
    world.tick(0).ok().complains("warning: the `on_success` hook").complains("oops");
    assert_eq!(world.outcomes(), ["succeeded"]);
}

#[test]
fn a_failing_before_hook_fails_the_run() {
    in_every_way("touch ran", &["before: echo not mounted; false", "on_failure: touch told"], |world| {
        assert!(!world.has("ran") && world.has("told"));
        assert_eq!(world.outcomes(), ["failed"]);
        world.sched(&["logs", "job"]).says("not mounted");
    });
}

#[test]
fn followers_start_only_after_a_success() {
    for placement in ["run_in_background: false", "run_in_background: true"] {
        let world = World::with_events(&[
            event("parent", "test -e fine", &["then_run: child", placement]),
            event("child", "true", &["frequency: never", "then_run: [grandchild]"]),
            event("grandchild", "true", &["frequency: never", "run_in_background: true"]),
        ]);
        world.tick(0);
        world.await_outcomes(&["failed"]);
        world.write("fine", "");
        world.tick(1).ok();
        world.await_outcomes(&["failed", "succeeded", "succeeded", "succeeded"]);
        assert_eq!(column(&world.history(), "trigger")[2..], ["parent"; 2]);
    }
}

#[test]
fn every_event_on_a_cycle_is_refused_and_no_other() {
    let link = |name: &str, next: &str| event(name, "true", &[&format!("then_run: [{next}]")]);
    let world = World::with_events(&[
        link("before", "a"),
        link("a", "b"),
        link("b", "a, beyond"),
        link("beyond", ""),
    ]);
    assert_eq!(column(&world.json(&["check"]), "event"), ["a", "b"]);
}

#[test]
fn a_lost_run_is_reported_once_like_any_failure() {
    let keys = ["run_in_background: true", "cron: 0 10 * * *", "on_failure: echo $SCHED_OUTCOME >> hook"];
    let world = World::with_job("echo half done; $NOTE_PIDS; $AWAIT_GO", &keys);
    world.tick(0).silent();
    eventually(|| world.sched(&["logs", "job"]).out.contains("half"), || "no output".to_owned());
    crash(world.pids(0).0);
    let reports: Vec<String> = std::thread::scope(|scope| {
        let ticks: Vec<_> = (0..8).map(|_| scope.spawn(|| world.tick(1).ok().err)).collect();
        ticks.into_iter().map(|tick| tick.join().unwrap()).filter(|report| !report.is_empty()).collect()
    });
    assert!(
        reports.len() == 1 && reports[0].contains("shop/job lost") && reports[0].contains("| half done"),
        "{reports:?}"
    );
    assert_eq!(world.lines("hook"), ["lost"]);
    world.sched(&["status"]).exits(1).says("its supervisor died");
}

#[test]
fn an_orphan_is_stopped_at_its_timeout() {
    let keys = ["run_in_background: true", "cron: 0 10 * * *", "timeout: 3s", "kill_after: 200ms"];
    let world = World::with_job("trap '' TERM; $NOTE_PIDS; $AWAIT_GO", &keys);
    world.tick(0).silent();
    let (supervisor, job) = world.pids(0);
    crash(supervisor);
    eventually(|| world.tick(1).ok().err.contains("past its timeout"), || "never stopped".to_owned());
    await_death(job);
    world.tick(1).silent();
    assert_eq!(world.outcomes(), ["lost"]);
    assert_eq!(std::fs::read_dir(world.path("state/live")).unwrap().count(), 0);
}

#[test]
fn a_reused_pid_is_never_signalled() {
    let world = World::with_job(
        "$NOTE_PIDS; $AWAIT_GO",
        &["run_in_background: true", "cron: 0 10 * * *", "timeout: 1h"],
    );
    world.tick(0).silent();
    crash(world.pids(0).0);
    let store = world.database();
    let started: i64 = store.query_row("SELECT pid_started FROM open_runs", [], |row| row.get(0)).unwrap();
    // An innocent group leader now has the recorded pid, and the run is long overdue.
    let mut bystander = world.start_as("bystander", world.program("sleep").arg("999"));
    store
        .execute(
            "UPDATE open_runs SET pid = ?, pid_started = ?, deadline = 1",
            (bystander.0.id(), started - 1),
        )
        .unwrap();
    world.sched(&["kill", "job"]).ok();
    world.tick(1).ok().complains("lost").hides("past its timeout");
    assert!(bystander.0.try_wait().unwrap().is_none());
}

#[test]
fn a_supervisor_that_dies_in_a_hook_is_reported() {
    let world = World::with_job("true", &["on_success: 'touch ready; $AWAIT_GO'", "cron: 0 10 * * *"]);
    let tick = world.start_tick(0);
    world.await_file("ready");
    crash(rustix::process::Pid::from_child(&tick.0));
    world.tick(1).ok().complains("may not all have run");
    world.tick(2).silent();
}

#[test]
fn a_timeout_holds_when_nobody_reads_the_output() {
    let world = World::with_job("$NOTE_PIDS; yes", &["timeout: 1s", "kill_after: 0s"]);
    let script = format!("$SCHED test job | {{ {}; cat >/dev/null; }}", crate::world::AWAIT_GO);
    let _pager = world.start_as("pager", world.program("/bin/sh").args(["-c", &script]));
    await_death(world.pids(0).1);
    world.go();
    world.await_outcomes(&["timed_out"]);
    World::with_job("true", &["send_output_to: fifo"])
        .shell("mkfifo fifo; $SCHED run")
        .exits(1)
        .complains("cannot open");
}

#[test]
fn an_event_between_two_cycles_is_not_refused() {
    let link = |name: &str, next: &str| event(name, "touch $SCHED_EVENT", &[&format!("then_run: [{next}]")]);
    let world = World::with_events(&[
        link("a", "b"),
        link("b", "a, between"),
        link("between", "c"),
        link("c", "d"),
        link("d", "c, alone"),
        link("alone", "alone"),
    ]);
    let errors = world.json(&["check"]);
    assert_eq!(column(&errors, "event"), ["a", "b", "c", "d", "alone"]);
    assert!(column(&errors, "message").iter().all(|message| !message.contains("between")));
    world.tick(0).exits(2);
    assert!(world.has("between") && !world.has("a"));
}

#[test]
fn a_cycle_through_twenty_thousand_events_is_found() {
    let link = |number: usize| {
        event(&format!("e{number}"), "true", &[&format!("then_run: e{}", (number + 1) % 20_000)])
    };
    let world = World::with_events(&(0..20_000).map(link).collect::<Vec<_>>());
    assert_eq!(world.json(&["check"]).len(), 20_000);
}

#[test]
fn a_slot_that_was_queued_when_its_tick_was_stopped_is_caught_up_after_a_rehearsal() {
    let world = World::with_events(&[
        event("first", "touch begun; $AWAIT_GO", &["cron: 0 10 * * *"]),
        event("second", "echo $SCHED_SLOT >> ran", &["cron: 0 10 * * *", "catch_up: true"]),
    ]);
    stop_tick_once_begun(&world, &minute(0));
    world.go();
    world.tick_at("2099-01-01T10:00Z").silent();
    world.sched(&["status", "--at", &minute(1)]).exits(1).says("went unserved");
    world.tick(1).silent();
    assert_eq!(world.lines("ran"), ["2099-01-01T10:00:00Z".to_owned(), minute(0)]);
}

fn stop_tick_once_begun(world: &World, time: &str) {
    let mut tick = world.start(&["run", "--at", time]);
    world.await_file("begun");
    tick.signal(Signal::TERM);
    tick.code();
    std::fs::remove_file(world.path("begun")).unwrap();
}

/// Only a real run of the same or a later slot makes up for a slot that was claimed and never started.
pub fn check_that_an_abandoned_slot_is_kept(keys: &[&str], redis_url: &str) {
    let keys = [keys, &["cron: 0 10 * * *", "catch_up: true", "when: touch begun; $AWAIT_GO"]].concat();
    let world = World::with_job("echo $SCHED_SLOT >> ran", &keys).set("SCHED_REDIS_URL", redis_url);
    let (rehearsed, earlier) = ("2099-01-02T10:00:00Z", "2026-01-04T10:00:00Z");
    stop_tick_once_begun(&world, &minute(0));
    stop_tick_once_begun(&world, "2099-01-01T10:00Z");
    world.go();
    world.tick_at(rehearsed).silent();
    world.tick_at(earlier).silent();
    world.tick(1).silent();
    world.tick(2).silent();
    assert_eq!(world.lines("ran"), [rehearsed, earlier, &minute(0)]);
}

#[test]
fn no_rehearsal_and_no_earlier_slot_makes_up_for_an_abandoned_one() {
    check_that_an_abandoned_slot_is_kept(&[], "");
}

/// Here the abandoned slot is still the latest at the time of the rehearsal.
pub fn check_that_a_rehearsal_leaves_an_abandoned_slot(keys: &[&str], redis_url: &str) {
    let now = Utc::now();
    let [slot, later, rehearsed] =
        [-60, -30, 60].map(|minutes| (now + TimeDelta::minutes(minutes)).format("%FT%R:00Z").to_string());
    let cron = (now - TimeDelta::hours(1)).format("cron: %-M %-H * * *").to_string();
    let keys = [keys, &[&cron, "catch_up: true", "when: touch begun; $AWAIT_GO"]].concat();
    let world = World::with_job("echo $SCHED_SLOT >> ran", &keys).set("SCHED_REDIS_URL", redis_url);
    stop_tick_once_begun(&world, &slot);
    world.go();
    world.sched(&["run", "--dry-run", "--at", &rehearsed]).ok().hides(">> ran");
    world.tick_at(&rehearsed).silent();
    assert!(!world.has("ran"));
    assert_eq!(world.audit(&slot, &slot)["missed"], 1);
    world.tick_at(&later).silent();
    assert_eq!(world.lines("ran"), [slot.as_str()]);
    assert_eq!(world.audit(&slot, &slot)["succeeded"], 1);
}

#[test]
fn a_rehearsal_does_not_catch_up_an_abandoned_slot() {
    check_that_a_rehearsal_leaves_an_abandoned_slot(&[], "");
}

fn assert_missed_without_its_record(world: &World) {
    world.sched(&["pause"]).ok();
    world.tick(10).ok();
    world.tick(11).ok();
    assert!(!column(&world.history(), "slot").contains(&minute(0)));
    assert_eq!(world.results(0..1), ["missed"]);
}

fn keeping_one_run(keys: &[&str]) -> String {
    let keys = [keys, &["when: touch begun; $AWAIT_GO"]].concat();
    schedule_file("keep_runs: 1", &[event("job", "true", &keys)])
}

pub fn check_that_an_abandoned_slot_outlasts_an_edit(keys: &[&str], redis_url: &str) {
    let world = World::new(&keeping_one_run(keys)).set("SCHED_REDIS_URL", redis_url);
    stop_tick_once_begun(&world, &minute(0));
    world.go();
    world.schedule(&keeping_one_run(&[keys, &["cron: 1-20 * * * *"]].concat()));
    assert_missed_without_its_record(&world);
}

#[test]
fn an_abandoned_slot_stays_missed_after_an_edit_of_the_timing() {
    check_that_an_abandoned_slot_outlasts_an_edit(&[], "");
}

#[test]
fn an_abandoned_slot_stays_missed_after_a_run_that_the_database_could_not_note() {
    let world = World::new(&keeping_one_run(&[]));
    stop_tick_once_begun(&world, &minute(0));
    world.go();
    let foreign = world.database();
    foreign.execute_batch("BEGIN IMMEDIATE").unwrap();
    world.tick(1).exits(1).complains("write lock");
    drop(foreign);
    assert_missed_without_its_record(&world);
}
