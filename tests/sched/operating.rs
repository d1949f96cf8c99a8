//! status, history, ps, pause, resume, trigger, kill and clear-cache.

use chrono::{TimeDelta, Utc};

use crate::servers::HttpServer;
use crate::world::{World, column, crash, event, eventually, is_alive, minute, pid_of};

#[test]
fn status_follows_the_ticks_the_schedule_and_the_last_run() {
    let world = World::with_job("test -e fine", &["frequency: never"]);
    world.sched(&["status"]).exits(1).says("never seen a tick");
    world.sched(&["run"]).silent();
    world.sched(&["status"]).ok().says("OK");
    world
        .sched(&["status", "--at", &(Utc::now() + TimeDelta::minutes(4)).to_rfc3339()])
        .exits(1)
        .says("no tick of shop for 4m");
    world.sched(&["test", "job"]).exits(1);
    let status: serde_json::Value = world.sched(&["status", "--json"]).exits(1).json();
    assert!(status["events"][0]["reasons"][0].as_str().unwrap().contains("exit code 1"));
    world.write("fine", "");
    world.sched(&["test", "job"]).ok();
    world.sched(&["status"]).ok();
    world.write("schedules/broken.yaml", "a: [");
    world.sched(&["status"]).exits(1).says("the schedule is invalid");
}

#[test]
fn an_unserved_slot_is_unhealthy_until_a_run_makes_up_for_it() {
    let world = World::with_job("true", &["cron: 0 0 3 1 3 ? 2025"]);
    world.tick_at("2025-03-01 02:59").silent();
    world.sched(&["run"]).silent();
    world.sched(&["status"]).exits(1).says("its slot at 2025-03-01T03:00:00Z went unserved");
    world.sched(&["test", "job"]).ok();
    world.sched(&["status"]).ok();
}

#[test]
fn status_says_why_a_job_did_not_run_and_when_a_lock_is_blocking() {
    let world = World::with_events(&[
        event("job", "$AWAIT_GO", &["without_overlapping: 10", "run_in_background: true"]),
        event("guarded", "true", &["skip: test -d schedules"]),
        event("off", "true", &["enabled: false"]),
    ]);
    world.sched(&["run"]).silent();
    world
        .sched(&["status"])
        .ok()
        .says("the `skip` test `test -d schedules` gave exit code 0")
        .says("it is disabled");
    let at = |minutes| (Utc::now() + TimeDelta::minutes(minutes)).to_rfc3339();
    world.sched(&["status", "--at", &at(9)]).hides("blocking");
    world.sched(&["status", "--at", &at(11)]).exits(1).says("its lock shop/job is blocking");
}

#[test]
fn a_pause_skips_slots_and_none_is_caught_up_later() {
    let note = "echo $SCHED_EVENT >> ran";
    let world = World::with_events(&[
        event("plain", note, &["cron: 0-2 10 * * *", "catch_up: true"]),
        event("vital", note, &["cron: 0-2 10 * * *", "even_when_paused: true"]),
    ]);
    world.sched(&["schedule:pause"]).ok().complains("never seen a tick");
    world.tick(0).silent();
    assert_eq!(column(&world.json(&["list"]), "paused"), ["true", "false"]);
    world.sched(&["list"]).says("paused");
    assert_eq!(world.sched(&["pause", "vital"]).ok().err, "");
    world.tick(2).silent();
    world.sched(&["resume"]).ok().says("shop/vital still has a pause");
    world.sched(&["resume", "vital"]).ok();
    world.tick(3).silent();
    assert_eq!(world.lines("ran"), ["vital"]);
    world.tick(1).silent();
    assert_eq!(world.lines("ran"), ["vital", "plain", "vital"]);
    assert_eq!(world.history()[0]["reason"], "the app is paused");
}

#[test]
fn trigger_starts_in_the_background_and_kill_stops_it_for_good() {
    let keys = ["frequency: never", "retries: 3", "kill_after: 200ms", "without_overlapping: true"];
    let world = World::with_job("trap '' TERM; $NOTE_PIDS; $AWAIT_GO", &keys);
    world.sched(&["trigger", "job"]).ok().says("started");
    world.sched(&["trigger", "job"]).ok().says("skipped");
    let (_, job) = world.pids(0);
    world.sched(&["kill", &column(&world.history(), "id")[0]]).ok().says("Stopped");
    assert!(!is_alive(job));
    assert_eq!(world.outcomes(), ["interrupted", "skipped"]);
    world.sched(&["kill", "job"]).ok().says("not running");
    world.sched(&["kill", "other"]).exits(2);
}

#[test]
fn clear_cache_closes_lost_runs_and_only_by_force_frees_live_locks() {
    let world =
        World::with_job("$NOTE_PIDS; $AWAIT_GO", &["without_overlapping: true", "run_in_background: true"]);
    world.tick(0).silent();
    let (supervisor, job) = world.pids(0);
    crash(supervisor);
    world.sched(&["schedule:clear-cache"]).ok().says("Closed 1 lost run.").says("--force");
    assert!(world.is_locked());
    world.sched(&["clear-cache", "--force"]).ok().says("Released");
    assert!(!world.is_locked() && is_alive(job));
    world.sched(&["kill", "job"]).ok();
    eventually(|| !is_alive(job), || "the orphan lives".to_owned());
}

#[test]
fn an_unchanged_schedule_error_is_printed_once_an_hour() {
    let world = World::with_job("true", &["colour: red"]);
    let printed = |number| !world.tick(number).exits(2).err.is_empty();
    assert_eq!([0, 1, 59, 60, 61].map(printed), [true, false, false, true, false]);
    world.schedule("size: large");
    assert_eq!([62, 63].map(printed), [true, false]);
    world.schedule("");
    world.tick(64).silent();
    world.schedule("size: large");
    assert!(printed(65));
}

#[test]
fn a_run_behind_a_hung_one_shows_as_waiting_and_then_as_unhealthy() {
    let world = World::with_events(&[
        event("hung", "touch ready; $AWAIT_GO", &[]),
        event("behind", "true", &["cron: 0 0 10 5 1 ? 2026"]),
    ]);
    let _tick = world.start_tick(0);
    world.await_file("ready");
    let judged = |minutes| {
        let at = (Utc::now() + TimeDelta::minutes(minutes)).to_rfc3339();
        world.sched(&["status", "--json", "--at", &at]).json::<serde_json::Value>()["events"][1].clone()
    };
    assert!(
        judged(1)["healthy"] == true
            && judged(1)["note"].as_str().unwrap().contains("a foreground event before it")
    );
    assert_eq!(judged(61)["healthy"], false);
}

#[test]
fn a_kill_or_a_pause_during_a_test_keeps_the_job_from_starting() {
    for (command, outcome) in [("kill", "interrupted"), ("pause", "skipped")] {
        let world = World::with_job("touch ran", &["when: 'touch ready; $AWAIT_GO'"]);
        let mut tick = world.start_tick(0);
        world.await_file("ready");
        world.sched(&[command, "job"]);
        world.go();
        tick.code();
        assert_eq!((world.outcomes(), world.has("ran")), (vec![outcome.to_owned()], false));
    }
}

#[test]
fn an_interrupted_rehearsal_is_no_unserved_slot() {
    let keys = ["frequency: yearly"];
    let world = World::with_events(&[
        event("first", "touch ready; $AWAIT_GO", &keys),
        event("second", "true", &keys),
    ]);
    let mut tick = world.start(&["run", "--at", "2999-01-01"]);
    world.await_file("ready");
    tick.signal(rustix::process::Signal::TERM);
    assert_eq!(tick.code(), 1);
    world.sched(&["status"]).ok();
}

#[test]
fn the_filters_of_history_include_both_ends_and_refuse_mistakes() {
    let world = World::with_job("true", &[]);
    world.tick(0).silent();
    let run = world.history().remove(0);
    let (start, host) = (run["started_at"].as_str().unwrap(), run["host"].as_str().unwrap());
    let (day, second) = (&start[..10], &start[..19]);
    for range in [day, second] {
        assert_eq!(world.json(&["history", "--since", range, "--until", range, "--host", host]).len(), 1);
    }
    world.sched(&["history", "--outcome", "failed"]).ok().says("No run on record matches.");
    world.sched(&["history", "--outcome", "faild"]).exits(2).complains("timed_out");
    world.sched(&["history", "--since", "3"]).exits(2).complains("has no unit");
    world.sched(&["history", "--since", "yesterday"]).exits(2).complains("a duration such as 3d");
    world.sched(&["history", "--since", "1h", "--until", "2026-01-01"]).exits(2).complains("reversed");
}

#[test]
fn a_pause_until_a_date_includes_that_day() {
    let world = World::with_job("echo $SCHED_SLOT >> ran", &[]).set("SUDO_USER", "deploy");
    world.tick(0).silent();
    world
        .sched(&["pause", "--until", "2090-03-01", "--reason", "line\none"])
        .ok()
        .says("until 2090-03-02 00:00");
    let pause = world.json(&["list"]).remove(0)["pause"].take();
    assert_eq!([&pause["scope"], &pause["until"]], ["app", "2090-03-02T00:00:00Z"]);
    world.sched(&["status"]).says("the app is paused by deploy@").says("2090-03-02T00:00:00Z: line one");
    assert_eq!(world.json(&["list", "--at", "2090-03-02"])[0]["paused"], false);
    world.tick_at("2090-03-01 23:59").silent();
    world.tick_at("2090-03-02 00:00").silent();
    world.tick(1).silent();
    assert_eq!(world.outcomes(), ["succeeded", "skipped", "succeeded", "skipped"]);
    world.sched(&["pause", "--until", "2026-01-01"]).exits(2).complains("has passed");
    world.sched(&["pause", "--for", "1h", "--until", "2090-01-01"]).exits(2);
    world.sched(&["pause", "--reason", &"x".repeat(1001)]).exits(2).complains("at most 1000 bytes");
}

#[test]
fn ps_shows_a_job_whose_supervisor_has_died_and_a_run_that_waits_for_its_turn() {
    let world =
        World::with_events(&[event("slow", "$NOTE_PIDS; $AWAIT_GO", &[]), event("next", "true", &[])]);
    let _tick = world.start_tick(0);
    let (supervisor, job) = world.pids(0);
    let runs = world.json(&["ps"]);
    assert_eq!(column(&runs, "waits_for"), ["null", "a foreground event before it has not ended"]);
    assert_eq!([&runs[0]["pid"], &runs[0]["host"]], [&job.as_raw_pid().into(), &world.history()[0]["host"]]);
    crash(supervisor);
    assert_eq!(column(&world.json(&["ps"]), "state"), ["lost"]);
}

#[test]
fn a_test_without_a_record_holds_the_lock_and_leaves_nothing_even_if_it_is_lost() {
    let server = HttpServer::start();
    let keys = [
        "mutex: db",
        "on_overlap: replace",
        "then_run: next",
        "healthcheck: ${HOOK}",
        "after: cat $SCHED_LOG >> seen",
    ];
    let world = World::with_events(&[
        event("job", "echo said; echo $PPID $$ > pids; $AWAIT_GO", &keys),
        event("next", "touch followed", &["frequency: never"]),
    ])
    .set("HOOK", &server.url);
    let _lost = world.start(&["test", "job", "--no-record"]);
    world.await_lines("pids", 1);
    world.sched(&["ps"]).says("no record");
    world.sched(&["test", "job", "--no-record"]).exits(1).complains("the lock shop/db is held");
    world.read("pids").split(' ').map(pid_of).for_each(crash);
    world.sched(&["clear-cache"]).ok().hides("lost:");
    world.go();
    world.sched(&["test", "job", "--no-record"]).ok().says("said");
    assert_eq!((world.history().len(), server.requests().len(), world.has("followed")), (0, 0, false));
    assert_eq!(world.lines("seen"), ["said"]);
    assert_eq!(world.shell("find state -name '*.log*'").out, "");
}

#[test]
fn cron_env_gives_a_job_and_its_follower_only_what_cron_would() {
    let print = "echo $SCHED_EVENT $PATH ${MINE-unset} $FROM_FILE$OWN $HOME";
    let keys = ["cron: 0 3 * * *", "env: {OWN: own}", "env_file: vars", "then_run: next"];
    let world =
        World::with_events(&[event("job", print, &keys), event("next", print, &["frequency: never"])]);
    world.write("vars", "FROM_FILE=${MINE}");
    let test = |flag| world.shell(&format!("MINE=mine PATH=/shell:$PATH $SCHED test job {flag}")).ok();
    test("").says("job /shell:/usr/bin:/bin mine mineown");
    test("--cron-env").says("job /usr/bin:/bin unset own").complains("no tick of shop has noted its PATH");
    for path in ["/first:/bin", "/second:/bin"] {
        world.shell(&format!("PATH={path} $SCHED run --at {}", minute(0))).silent();
        let home = world.root().display();
        assert_eq!(
            test("--cron-env").out,
            format!("job {path} unset own {home}\nnext {path} unset {home}\n")
        );
    }
}
