//! `needs`

use super::setup::{Kind, Setup, for_each_kind, job};
use crate::fleet::Fleet;
use crate::servers::HttpServer;
use crate::world::{SCHED, World, column, event, eventually, minute, outcomes_of, schedule_file};

for_each_kind!(
    a_child_waits_for_all_its_parents_and_says_so,
    it_goes_by_each_parents_latest_slot,
    a_retry_counts,
    a_failed_parent_leaves_a_gap_that_a_backfill_closes,
    a_missed_parent_is_a_failure,
    a_parent_that_is_off_skips_the_child_and_leaves_it_healthy,
    a_later_slot_ends_the_wait,
    so_do_the_timeout_and_kill,
    a_waiting_child_holds_no_lock,
    a_backfill_waits_for_the_parents_backfill,
);

fn a_child_waits_for_all_its_parents_and_says_so(kind: Kind) {
    let events = [
        job("upload", &["needs: [export, index]"]),
        job("export", &["for_each: {T: [a, b]}"]),
        job("index", &[]),
    ];
    let setup = Setup::new(kind, "", &events);
    setup.create("hold-export:a hold-export:b");
    let dry_run = setup.sched(&["run", "--dry-run", "--at", &minute(0)]).ok();
    dry_run.says("# upload: would wait first: it needs `export:a` at 2026-01-05T10:00:00Z, `export:b` at");
    setup.tick(0).silent();
    setup.await_ps("export:a:running export:b:running upload:waiting");
    setup.remove("hold-export:a");
    let waits = "it needs `export:b` at 2026-01-05T10:00:00Z\n";
    eventually(|| setup.sched(&["ps"]).out.contains(waits), || setup.sched(&["ps"]).out);
    setup.sched(&["status", "--at", &minute(0)]).says(waits);
    assert_eq!((setup.problems("upload", 0), setup.lines("trace").len()), (String::new(), 3));
    setup.remove("hold-export:b");
    setup.await_history("upload", "succeeded");
}

fn it_goes_by_each_parents_latest_slot(kind: Kind) {
    let events = [job("hourly", &["cron: 0 * * * *"]), job("child", &["cron: 2,3 * * * *", "needs: hourly"])];
    let setup = Setup::new(kind, "", &events);
    setup.create("hold-hourly");
    (0..3).for_each(|number| setup.tick(number).silent());
    setup.await_ps("child:waiting hourly:running");
    setup.remove("hold-hourly");
    setup.await_history("child", "succeeded");
    setup.tick(3).silent();
    setup.await_history("child", "succeeded succeeded");
    assert_eq!(setup.trace(), "hourly child child");
}

fn a_retry_counts(kind: Kind) {
    let parent = event(
        "parent",
        "[ $SCHED_ATTEMPT = 3 ] && echo parent >> trace",
        &["retries: 2", "retry_delay: 300ms"],
    );
    let setup = Setup::new(kind, "", &[job("child", &["needs: parent"]), parent]);
    setup.tick(0).silent();
    setup.await_history("child", "succeeded");
    assert_eq!(setup.trace(), "parent child");
}

fn a_failed_parent_leaves_a_gap_that_a_backfill_closes(kind: Kind) {
    let events = [job("last", &["needs: child"]), job("child", &["needs: parent"]), job("parent", &[])];
    let setup = Setup::new(kind, "", &events);
    setup.create("fail-parent");
    setup.tick(0);
    let reasons = setup.await_history("child", "skipped");
    assert_eq!(reasons, ["a parent has not succeeded: `parent` at 2026-01-05T10:00:00Z (the run failed)"]);
    assert!(setup.await_history("last", "skipped")[0].contains("`child` at"));
    assert!(
        setup.problems("last", 0).contains("its slot at 2026-01-05T10:00:00Z was skipped, since a parent")
    );
    setup
        .sched(&["backfill", "child", "--since", &minute(0), "--until", &minute(0)])
        .exits(1)
        .says("not succeeded");
    setup.sched(&["trigger", "child", "--slot", &minute(0)]);
    setup.await_history("child", "skipped skipped skipped");

    setup.remove("fail-parent");
    setup.audit_of("child", 0).exits(1).says("1 skipped: a parent had not succeeded");
    let audit = setup.sched(&["audit", "--since", &minute(0), "--until", &minute(0)]).exits(1).out;
    for command in audit.lines().filter_map(|line| line.trim().strip_prefix("sched ")) {
        setup.shell(&format!("$SCHED {command}")).ok();
    }
    assert_eq!(setup.trace(), "parent parent child last");
    setup.sched(&["audit", "--since", &minute(0), "--until", &minute(0)]).ok();
    assert_eq!(setup.problems("last", 0), "");
}

fn a_missed_parent_is_a_failure(kind: Kind) {
    let setup = Setup::new(
        kind,
        "",
        &[job("parent", &["cron: 1 * * * *"]), job("child", &["cron: 3 * * * *", "needs: parent"])],
    );
    setup.tick(0).silent();
    setup
        .sched(&["run", "--dry-run", "--at", &minute(3)])
        .says("child: would not run: a parent has not succeeded");
    setup.tick(3).ok();
    assert!(setup.await_history("child", "skipped")[0].ends_with("(nobody served it)"));
    assert_ne!(setup.problems("child", 3), "");
}

fn a_parent_that_is_off_skips_the_child_and_leaves_it_healthy(kind: Kind) {
    let parents = [
        ("paused", "retries: 0"),
        ("disabled", "enabled: false"),
        ("declined", "when: 'false'"),
        ("new", "cron: 0 9 * * *"),
    ];
    let pair = |(name, key)| [job(name, &[key]), job(&format!("{name}-child"), &[&format!("needs: {name}")])];
    let setup = Setup::new(kind, "", &parents.map(pair).concat());
    setup.sched(&["pause", "paused"]).ok();
    setup.tick(0).silent();
    let reasons =
        ["a parent was paused: `paused`", "(it is disabled)", "declined it)", "`new` has had no slot"];
    for ((name, _), reason) in parents.into_iter().zip(reasons) {
        let child = format!("{name}-child");
        assert!(setup.await_history(&child, "skipped")[0].contains(reason), "{name}");
        assert_eq!(setup.problems(&child, 0), "");
        assert_eq!(setup.audit_of(&child, 0).ok().out.contains("sched backfill"), name == "paused");
    }
    setup.sched(&["trigger", "disabled-child"]).ok();
    setup.await_history("disabled-child", "skipped succeeded");
}

fn a_later_slot_ends_the_wait(kind: Kind) {
    let setup =
        Setup::new(kind, "", &[job("parent", &["cron: 0 * * * *"]), job("child", &["needs: parent"])]);
    setup.create("hold-parent");
    setup.tick(0).silent();
    setup.await_ps("child:waiting parent:running");
    setup.tick(1).silent();
    assert!(
        setup.await_history("child", "skipped")[0].ends_with("when its slot at 2026-01-05T10:01:00Z came")
    );
    assert_ne!(setup.problems("child", 1), "");
    setup.remove("hold-parent");
    setup.await_history("child", "skipped succeeded");
    assert_eq!(setup.problems("child", 1), "");
    setup.audit_of("child", 1).exits(1).says("1 succeeded, 1 skipped");
}

fn so_do_the_timeout_and_kill(kind: Kind) {
    let events = [
        job("parent", &[]),
        job("hasty", &["needs: parent", "needs_timeout: 200ms"]),
        job("killed", &["needs: parent"]),
    ];
    let setup = Setup::new(kind, "", &events);
    setup.create("hold-parent");
    setup.tick(0).silent();
    assert!(setup.await_history("hasty", "skipped")[0].ends_with("until its `needs_timeout` of 200ms"));
    assert_ne!(setup.problems("hasty", 0), "");
    setup.await_ps("killed:waiting parent:running");
    setup.sched(&["kill", "killed"]).ok();
    setup.await_history("killed", "interrupted");
    setup.remove("hold-parent");
    setup.await_ps("");
    assert_eq!(setup.trace(), "parent");
}

fn a_waiting_child_holds_no_lock(kind: Kind) {
    let keys = ["mutex: data", "on_overlap: wait"];
    let setup = Setup::new(
        kind,
        "",
        &[job("child", &[keys[0], keys[1], "needs: parent"]), job("parent", &keys[..1])],
    );
    setup.tick(0).silent();
    setup.await_history("child", "succeeded");
    assert_eq!(setup.trace(), "parent child");
}

fn a_backfill_waits_for_the_parents_backfill(kind: Kind) {
    let setup = Setup::new(kind, "", &[job("parent", &[]), job("child", &["needs: parent"])]);
    [0, 2].into_iter().for_each(|number| {
        setup.tick(number).silent();
        setup.await_ps("");
    });
    setup.create("hold-parent");
    let backfill = |event| {
        let arguments = ["backfill", event, "--since", &minute(0), "--until", &minute(2)];
        setup.start_as(event, setup.program(SCHED).args(arguments))
    };
    let mut parent = backfill("parent");
    setup.await_ps("parent:running");
    let mut child = backfill("child");
    setup.await_ps("child:waiting parent:running");
    setup.remove("hold-parent");
    assert_eq!((parent.code(), child.code()), (0, 0));
    setup.audit_of("child", 2).ok().says("3 succeeded");
}

#[test]
fn in_the_foreground_file_order_does_not_matter_and_no_event_is_held_up() {
    let events = [job("c", &["needs: b"]), job("b", &["needs: a"]), job("other", &[]), job("a", &[])];
    let world = World::with_events(&events);
    world.tick(0).silent();
    // A rehearsal stores no results, and must work all the same.
    world.tick_at("2090-01-01T00:00:00Z").silent();
    assert_eq!(world.lines("trace").join(" "), "other a b c other a b c");
    world.write("fail-a", "");
    world.tick_at("2090-01-01T00:01:00Z").exits(1).complains("shop/c skipped: a parent has not succeeded");
}

#[test]
fn a_parents_slot_that_is_not_rehearsed_raises_no_alarm() {
    let world = World::with_events(&[
        job("parent", &["cron: 0 2 * * *"]),
        job("child", &["cron: 0 6 * * *", "needs: parent"]),
    ]);
    world.sched(&["run", "-v", "--at", "2090-01-01T06:00:00Z"]).ok().says("that slot has not been rehearsed");
    world.sched(&["status"]).ok();
}

#[test]
fn missed_slots_are_caught_up_in_pairs() {
    let note = "echo $SCHED_EVENT $SCHED_SLOT >> trace";
    let keys = ["catch_up: true", "catch_up_all: true", "needs: parent"];
    let world = World::with_events(&[event("child", note, &keys), event("parent", note, &keys[..2])]);
    [0, 4].into_iter().for_each(|number| world.tick(number).silent());
    let place = |event: &str, number| {
        world.lines("trace").iter().position(|line| *line == format!("{event} {}", minute(number))).unwrap()
    };
    assert!((0..5).all(|number| place("parent", number) < place("child", number)));
    assert!((1..5).all(|number| place("child", number - 1) < place("child", number)));
}

#[test]
fn an_edit_of_the_parents_timing_keeps_its_last_success_but_a_time_off_does_not() {
    let with = |parent: &str| {
        schedule_file("", &[job("parent", &[parent]), job("child", &["cron: 5,9 * * * *", "needs: parent"])])
    };
    let world = World::new(&with("cron: 0 * * * *"));
    world.tick(0).silent();
    world.schedule(&with("cron: 2 * * * *"));
    world.tick(5).silent();
    world.schedule(&with("enabled: false"));
    world.tick(6).silent();
    world.schedule(&with("cron: 7 * * * *"));
    world.tick(9).silent();
    assert_eq!(outcomes_of(&world, "child"), "skipped succeeded");
}

#[test]
fn a_wait_that_is_cut_short_is_a_missed_slot_that_catch_up_serves() {
    let hourly = "cron: 0 * * * *";
    let world = World::with_events(&[
        job("parent", &[hourly, "run_in_background: true"]),
        job("child", &[hourly, "needs: parent", "catch_up: true"]),
    ]);
    world.write("hold-parent", "");
    let mut tick = world.start_tick(0);
    eventually(|| world.sched(&["ps"]).out.contains("it needs"), || world.sched(&["ps"]).out);
    world.await_file("pids-parent");
    tick.signal(rustix::process::Signal::TERM);
    assert_eq!(tick.code(), 1);
    world.sched(&["status", "--at", &minute(2)]).says("went unserved");
    std::fs::remove_file(world.path("hold-parent")).unwrap();
    world.tick(3).silent();
    assert_eq!(outcomes_of(&world, "child"), "succeeded skipped");
}

#[test]
fn the_child_alerts_and_recovers() {
    let server = HttpServer::start();
    let webhook = format!("alert_webhook: {}", server.url);
    let world = World::with_events(&[
        job("parent", &[]),
        job("child", &["needs: parent", &webhook, "alert_after: 2"]),
    ]);
    world.write("fail-parent", "");
    world.tick(0).exits(1);
    assert!(server.requests().is_empty());
    world.tick(1).exits(1);
    assert!(server.requests()[0].body.contains("a parent has not succeeded"));
    std::fs::remove_file(world.path("fail-parent")).unwrap();
    world.tick(2).silent();
    assert_eq!(column(&server.bodies(), "healthy"), ["false", "true"]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_shared_parent_that_waits_for_its_turn_is_not_missed() {
    let (first, shared) = ("cron: 0 * * * *", "on_one_server: true");
    let child = job("child", &["cron: 5 * * * *", "needs: parent"]);
    let fleet = Fleet::new(&[job("slow", &[first]), job("parent", &[first, shared]), child]);
    fleet.write("hold-slow", "");
    let mut early = fleet.start_tick_on("one", 0);
    eventually(
        || fleet.redis.ask("HEXISTS sched:{shop}:event:parent queued_slot").trim() == "1",
        String::new,
    );
    let mut late = fleet.start_tick_on("two", 5);
    eventually(|| fleet.on_host("two", &["ps"]).out.contains("it needs"), || fleet.read("two.err"));
    std::fs::remove_file(fleet.path("hold-slow")).unwrap();
    assert_eq!(
        (early.code(), late.code(), fleet.lines("trace").join(" ")),
        (0, 0, "slow parent child".to_owned())
    );
}

#[test]
fn a_mistake_stops_only_the_events_that_depend_on_it() {
    for (events, message) in [
        (
            vec![job("a", &["needs: exprot"]), job("export", &[])],
            "main.yaml:9: error: event `a`, key `needs`: this app has no event `exprot`; did you mean `export`?",
        ),
        (
            vec![job("a", &["needs: b"]), job("b", &["needs: a"]), job("export", &[])],
            "event `a`, key `needs`: a cycle: `b` leads back",
        ),
        (vec![job("a", &["needs: a"]), job("export", &[])], "a cycle: `a` leads back"),
        (
            vec![job("a", &["needs: b"]), job("b", &["retries: x"]), job("export", &[])],
            "it needs `b`, which has a mistake",
        ),
        (
            vec![job("a", &["needs: export", "on_one_server: true"]), job("export", &[])],
            "a shared event can need only shared ones",
        ),
    ] {
        let world = World::with_events(&[vec![job("last", &["needs: a"])], events].concat());
        world
            .tick(0)
            .exits(2)
            .complains(message)
            .complains("event `last`, key `needs`: it needs `a`, which has a mistake");
        assert_eq!(world.lines("trace"), ["export"]);
    }
    let events = [job("export", &["for_each: {T: [a, b]}"]), job("upload", &["needs: export"])];
    let world = World::new(&schedule_file("overrides: {'export:b': {retries: x}}", &events));
    world.tick(0).exits(2).complains("it needs `export`, which has a mistake");
    assert_eq!(world.lines("trace"), ["export:a"]);
    let world = World::with_events(&[job("a", &["needs: b"]), job("b", &["frequency: never"])]);
    world.sched(&["check"]).ok().says("every slot would be skipped, since `b` has no slots");
}
