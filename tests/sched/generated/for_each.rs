//! Copies of an event, and the name that means them all.

use crate::world::{World, column, event, minute, outcomes_of, schedule_file};

const TENANTS: &str = "for_each: {TENANT: [north, south]}";

#[test]
fn each_combination_is_an_event_with_its_variables() {
    let keys = ["forEach: {TENANT: [north, \"o'hara/east\"], YEAR: [07, 2.10]}", "env: {TENANT: none}"];
    let world = World::with_job("echo $SCHED_EVENT $TENANT $YEAR >> trace", &keys);
    world.tick(0).silent();
    let expected = [
        "job:north:07 north 07",
        "job:north:2.10 north 2.10",
        "job:o-hara-east:07 o'hara/east 07",
        "job:o-hara-east:2.10 o'hara/east 2.10",
    ];
    assert_eq!(world.lines("trace"), expected);
}

#[test]
fn the_bare_name_means_every_copy_in_each_command() {
    let command = "echo $TENANT | tee -a trace; test $TENANT != north";
    let world = World::with_events(&[event("job", command, &[TENANTS]), event("job:other", "true", &[])]);
    assert_eq!(world.sched(&["test", "job"]).exits(1).out, "north\nsouth\n");
    assert_eq!(column(&world.json(&["history", "shop/job"]), "event"), ["job:south", "job:north"]);
    assert_eq!(world.sched(&["logs", "job"]).ok().out, "south\n");
    assert_eq!(
        column(&world.json(&["next", "job", "-n", "3"]), "event"),
        ["job:north", "job:south", "job:north"]
    );

    world.sched(&["pause", "job"]).ok();
    assert_eq!(column(&world.json(&["list"]), "paused"), ["true", "true", "false"]);
    world.tick(0).silent();
    world.sched(&["resume", "job"]).ok();
    let range = ["--since", &minute(0), "--until", &minute(0)];
    assert_eq!(column(&world.json(&[&["audit", "job"], &range[..]].concat()), "skipped"), ["1", "1"]);
    world.sched(&[&["backfill", "job"], &range[..]].concat()).exits(1);
    assert_eq!(world.lines("trace")[2..], ["north"]);
    world.sched(&[&["backfill", "job", "--keep-going"], &range[..]].concat()).exits(1);
    assert_eq!(world.lines("trace")[3..], ["north", "south"]);
}

#[test]
fn copies_have_locks_of_their_own_and_are_started_and_stopped_together() {
    let world = World::with_job("echo $TENANT >> trace; $AWAIT_GO", &[TENANTS, "without_overlapping: true"]);
    world.sched(&["trigger", "job"]).ok();
    world.await_lines("trace", 2);
    world.sched(&["finish", "job"]).ok().says("Released shop/job:north").says("Released shop/job:south");
    world.sched(&["kill", "job"]).ok();
    world.await_outcomes(&["interrupted", "interrupted"]);
}

#[test]
fn then_run_starts_every_copy_and_a_rename_carries_each_history() {
    let copies = |name, more| event(name, "echo $TENANT >> trace", &[TENANTS, "frequency: never", more]);
    let world = World::with_events(&[event("first", "true", &["then_run: old"]), copies("old", "")]);
    world.sched(&["run", "--wait", "--at", &minute(0)]).silent();
    assert_eq!(world.lines("trace").len(), 2);
    world.schedule(&schedule_file("", &[copies("new", "renamed_from: old")]));
    assert_eq!(outcomes_of(&world, "new:south"), "succeeded");

    world.schedule(&schedule_file("", &[copies("job", "then_run: job")]));
    world.sched(&["check"]).exits(2).says("a cycle");
}

#[test]
fn an_override_reaches_a_copy_but_no_event_that_the_file_spells_out() {
    let overrides = "overrides:\n  job:south: {enabled: false}\n  plain: {enabled: false}";
    let world = World::new(&schedule_file(
        overrides,
        &[event("job", "true", &[TENANTS]), event("plain", "true", &[])],
    ));
    assert_eq!(column(&world.json(&["list"]), "enabled"), ["true", "false", "true"]);
    world
        .sched(&["check"])
        .ok()
        .says("main.yaml:4: warning: key `overrides`: `plain` matches no generated event");
}

#[test]
fn a_mistake_names_its_line_and_costs_only_that_event() {
    let long = format!("{{A: [{}]}}", "x".repeat(98));
    for (value, message) in [
        ("[north, south]", "give a variable and its values"),
        ("{TENANT: []}", "has no value"),
        ("{TENANT: 'north, south'}", "write several values as a list"),
        ("{TENANT: [a/b, a-b]}", "would both be called `a-b`"),
        ("{TENANT: ['']}", "no letter or digit"),
        ("{TENANT: [[a]]}", "expected text"),
        ("{$TENANT: [a]}", "not a variable's name"),
        (&long, "more than 100 characters"),
    ] {
        let world = World::with_events(&[
            event("job", "true", &[&format!("for_each: {value}")]),
            event("other", "true", &[]),
        ]);
        world
            .sched(&["check"])
            .exits(2)
            .says("main.yaml:5: error: event `job`, key `for_each`")
            .says(message);
        assert_eq!(column(&world.json(&["list"]), "name"), ["other"]);
    }
}

#[test]
fn copies_count_towards_the_limit_before_any_is_made() {
    let variables: Vec<String> = (0..40).map(|number| format!("V{number}: [a, b, c, d]")).collect();
    let world = World::with_job("true", &[&format!("for_each: {{{}}}", variables.join(", "))]);
    world.sched(&["check"]).exits(2).says("more than 100,000 events");
}

#[test]
fn the_slots_of_copies_that_a_mistake_holds_back_are_missed() {
    let world = World::with_job("true", &[TENANTS]);
    world.tick(0).silent();
    world.schedule(&schedule_file("", &[event("job", "true", &[TENANTS, "timeout: soon"])]));
    world.tick(1).exits(2);
    world.schedule(&schedule_file("", &[event("job", "true", &[TENANTS])]));
    world.tick(2).silent();
    assert_eq!(world.results(0..3), ["succeeded", "missed", "succeeded"]);
}
