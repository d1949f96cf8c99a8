//! `sched work`, and sub-minute events under `sched run`.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Timelike, Utc};
use rustix::process::Signal;
use serde_json::Value;

use crate::world::{Running, SCHED, World, column, event, eventually, is_alive, within};

const EVERY_SECOND: &str = "frequency: everySecond";
const AT_START: &str = "cron: '@reboot'";
const NOTE_SLOT: &str = "echo $SCHED_SLOT >> slots";

fn stop(mut work: Running) {
    work.signal(Signal::TERM);
    assert_eq!(work.code(), 0);
}

fn assert_no_slot_twice(world: &World) {
    let mut slots = world.lines("slots");
    slots.sort();
    assert!(slots.windows(2).all(|pair| pair[0] != pair[1]), "{slots:?}");
}

/// Waits until a tick that starts now would have at least this long left of its minute.
fn await_room_in_the_minute(seconds: u32) {
    eventually(|| Utc::now().second() + seconds < 60, || "the clock stands still".to_owned());
}

#[test]
fn two_late_ticks_serve_twelve_slots_once_each() {
    let world = World::with_job(NOTE_SLOT, &["frequency: everyTenSeconds", "without_overlapping: true"]);
    for time in ["10:00:00.8", "10:01:00.3", "10:01:07"] {
        world.tick_at(&format!("2026-01-05T{time}Z")).silent();
    }
    let expected: Vec<_> =
        (0..12).map(|step| format!("2026-01-05T10:{:02}:{}0Z", step / 6, step % 6)).collect();
    assert_eq!(world.lines("slots"), expected);
}

#[test]
fn a_tick_stays_for_sub_minute_slots_whatever_else_is_slow() {
    let world = World::with_events(&[
        event("slow", "$AWAIT_GO", &[]),
        event("quick", "echo $SCHED_SLOT $(date +%s) >> slots", &["frequency: everyTenSeconds"]),
    ]);
    let mut tick = world.start(&["run"]);
    within(Duration::from_secs(90), || world.lines("slots").len() == 6, || world.read("slots"));
    world.go();
    assert_eq!(tick.code(), 0);
    for line in world.lines("slots") {
        let (slot, ran) = line.split_once(' ').unwrap();
        assert!(
            ran.parse::<i64>().unwrap() >= DateTime::parse_from_rfc3339(slot).unwrap().timestamp(),
            "early: {line}"
        );
    }
}

#[test]
fn interrupt_ends_the_current_ticks_repeats_only() {
    let world = World::with_events(&[
        event("first", "touch first", &[]),
        event("last", "touch last", &["cron: 59 * * * * *"]),
    ]);
    await_room_in_the_minute(15);
    let mut tick = world.start(&["run"]);
    world.await_file("first");
    world.sched(&["schedule:interrupt"]).ok();
    assert_eq!(tick.code(), 0);
    assert!(!world.has("last"));
    world.tick(0).silent();
    assert!(world.has("last"));
}

#[test]
fn reboot_runs_once_a_boot_under_run_and_at_each_start_of_work() {
    let world = World::with_job("echo up >> ran", &[AT_START]);
    (0..3).for_each(|number| world.tick(number).silent());
    assert_eq!(world.lines("ran").len(), 1);
    let work = world.start(&["schedule:work"]);
    world.await_lines("ran", 2);
    stop(work);
    world.tick(3).silent();
    assert_eq!(world.lines("ran").len(), 2);
    let store = world.database();
    store.execute("UPDATE events SET last_boot = 'an earlier boot'", []).unwrap();
    world.tick(4).silent();
    assert_eq!(world.lines("ran").len(), 3);
}

#[test]
fn work_and_ticks_together_run_no_slot_twice() {
    let world = World::with_job(NOTE_SLOT, &[EVERY_SECOND]);
    let daemons = [world.start(&["work"]), world.start(&["work"])];
    world.await_lines("slots", 2);
    let tick = world.start(&["run"]);
    world.await_lines("slots", world.lines("slots").len() + 3);
    daemons.into_iter().for_each(stop);
    drop(tick);
    assert_no_slot_twice(&world);
}

#[test]
fn foreground_events_keep_their_order_and_delay_no_later_slot() {
    let world = World::with_events(&[
        event("long", "$AWAIT_GO; echo long >> order", &[AT_START]),
        event("second", "echo second >> order", &[AT_START]),
        event("quick", NOTE_SLOT, &[EVERY_SECOND]),
    ]);
    let work = world.start(&["work"]);
    world.await_lines("slots", 2);
    world.go();
    world.await_lines("order", 2);
    stop(work);
    assert_eq!(world.lines("order"), ["long", "second"]);
}

#[test]
fn a_broken_schedule_is_refused_and_a_good_one_applied_beside_a_running_job() {
    let long = event("long", "$NOTE_PIDS; $AWAIT_GO", &[AT_START]);
    let world = World::with_events(&[long, event("beat", NOTE_SLOT, &[EVERY_SECOND])]);
    let work = world.start(&["work"]);
    let (_, job) = world.pids(0);
    world.schedule("app: shop\nevents:\n  - name: beat\n    cron: */5 * * * *\n");
    world.await_text("work.err", "main.yaml:4: error");
    world.await_lines("slots", world.lines("slots").len() + 2);
    world.schedule(&format!(
        "app: shop\nevents:\n{}",
        event("beat", &format!("{NOTE_SLOT}; touch new"), &[EVERY_SECOND])
    ));
    world.await_file("new");
    assert!(is_alive(job));
    world.go();
    world.await_text("work.out", "long: succeeded");
    work.signal(Signal::HUP);
    eventually(|| world.read("work.out").matches("reloaded").count() == 2, || world.read("work.out"));
    stop(work);
    assert_no_slot_twice(&world);
    assert_eq!(world.read("work.err").matches("the last good one goes on").count(), 1);
}

#[test]
fn work_follows_a_link_that_a_deploy_moves() {
    let world = World::empty();
    for release in ["1", "2"] {
        world.write(
            &format!("releases/{release}/schedules/a.yaml"),
            format!("app: shop\nevents:\n{}", event("job", "touch ran", &[EVERY_SECOND])),
        );
    }
    let script = "ln -s releases/1 current; cd current; exec $SCHED work";
    let work = world.start_as("work", world.program("/bin/sh").args(["-c", script]));
    world.await_file("releases/1/ran");
    world.shell("ln -s releases/2 next; mv -T next current").ok();
    world.await_file("releases/2/ran");
    stop(work);
}

#[test]
fn the_log_names_each_start_end_skip_and_line_of_output() {
    let world = World::with_events(&[
        event("talker", "echo one; printf 'two\\377'; exit 3", &[AT_START]),
        event("shy", "true", &[AT_START, "when: 'false'"]),
    ]);
    let log = |format| {
        let work = world.start(&["work", "--log-format", format]);
        world.await_text("work.out", "skipped");
        stop(work);
        world.lines("work.out")
    };
    let text: Vec<String> =
        log("text").iter().map(|line| line.split_once(' ').unwrap().1.to_owned()).collect();
    let starts = [
        "sched: working: 2 events",
        "talker: started",
        "talker | one",
        "talker | two\u{fffd}",
        "talker: failed",
        "shy: skipped",
    ];
    assert!(starts.iter().zip(&text).all(|(start, line)| line.starts_with(start)), "{text:#?}");

    let objects: Vec<Value> = log("json").iter().map(|line| line.parse().unwrap()).collect();
    assert_eq!(
        column(&objects, "type"),
        ["notice", "start", "output", "output", "end", "skip", "notice", "notice"]
    );
    assert_eq!(column(&objects[1..5], "event"), ["talker"; 4]);
    assert_eq!(objects[2]["message"], "one");
    assert_eq!(objects[4]["exit_code"], 3);
}

#[test]
fn a_log_that_nobody_reads_stops_no_job() {
    let world = World::with_job("seq 200000; touch done", &[AT_START]);
    let work =
        Running(world.program(SCHED).arg("work").stdout(std::process::Stdio::piped()).spawn().unwrap());
    world.await_file("done");
    stop(work);
}

#[test]
fn on_term_jobs_get_their_grace_and_are_then_stopped() {
    let keys = [AT_START, "run_in_background: true"];
    for (grace, signal, outcome) in [("1h", Signal::TERM, "succeeded"), ("100ms", Signal::INT, "interrupted")]
    {
        let world = World::with_events(&[
            event("job", "touch ready; $AWAIT_GO", &keys),
            event("beat", NOTE_SLOT, &[EVERY_SECOND]),
        ]);
        let mut work = world.start(&["work", "--grace", grace]);
        world.await_file("ready");
        work.signal(signal);
        world.await_text("work.out", "stopping");
        let closed = Utc::now();
        if outcome == "succeeded" {
            eventually(|| Utc::now() > closed + TimeDelta::seconds(2), String::new);
            world.go();
        }
        assert_eq!(work.code(), 0);
        assert_eq!(column(&world.json(&["history", "job"]), "outcome"), [outcome]);
        assert!(world.lines("slots").iter().all(|slot| DateTime::parse_from_rfc3339(slot).unwrap() < closed));
    }
}

#[test]
fn after_downtime_only_catch_up_runs_a_missed_slot() {
    let missed = "cron: 0 0 3 1-5 3 ? 2025";
    let world = World::with_events(&[
        event("plain", NOTE_SLOT, &[missed]),
        event("caught", NOTE_SLOT, &[missed, "catch_up: true"]),
    ]);
    world.tick_at("2025-03-01 00:00").silent();
    let work = world.start(&["work"]);
    world.await_outcomes(&["succeeded"]);
    stop(work);
    assert_eq!(world.lines("slots"), ["2025-03-05T03:00:00Z"]);
    world.sched(&["status"]).exits(1).says("1 of 2 events").hides("tick of shop");
}

#[test]
fn work_with_no_valid_event_exits_2() {
    World::new("events: [").sched(&["work"]).exits(2).complains("main.yaml");
}
