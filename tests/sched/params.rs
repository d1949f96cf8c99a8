//! `params`, and the variables that tell a job about its slot.

use serde_json::json;

use crate::fleet::Fleet;
use crate::scenarios::Kind;
use crate::world::{World, column, event};

const PARAMS: &str = "params: {region: [eu, us], note: , dry-run: 'no'}";
const PRINT: &str =
    r#"printf '%s|%s|%s\n' "$SCHED_PARAM_REGION" "$SCHED_PARAM_NOTE" "$SCHED_PARAM_DRY_RUN" >> ran"#;
const HOSTILE: &str = "$(touch owned); `touch owned` 'a=b' \"é\" \\";

#[test]
fn a_value_reaches_the_job_and_its_hooks_as_text_and_stays_in_the_record() {
    let world = World::with_job(PRINT, &[PARAMS, "after: echo $SCHED_PARAM_REGION >> hooks"]);
    world.tick(0).silent();
    world.sched(&["test", "job", "--param", "region=us", "--param", &format!("note={HOSTILE}")]).ok();
    world.sched(&["trigger", "job", "--param", "dry-run="]).ok();
    world.await_lines("hooks", 3);
    assert_eq!(world.lines("ran"), ["eu||no", &format!("us|{HOSTILE}|no"), "eu||"]);
    assert_eq!(world.lines("hooks"), ["eu", "us", "eu"]);
    assert!(!world.has("owned"));
    assert_eq!(world.history()[1]["params"], json!({ "region": "us", "note": HOSTILE, "dry-run": "no" }));
    world.sched(&["history"]).says("region=us");
}

#[test]
fn anything_undeclared_is_refused_before_it_runs() {
    let world = World::with_events(&[event("job", PRINT, &[PARAMS]), event("plain", PRINT, &[])]);
    for (arguments, error) in [
        ("job --param regoin=us", "no parameter `regoin`; did you mean `region`?"),
        ("job --param region=asia", "`region` cannot be `asia`; use one of `eu`, `us`"),
        ("job --param region", "write it like region=eu"),
        ("job --param note=a --param note=b", "`note` is given twice"),
        ("job --param note=$(seq -s, 5000)", "at most 10000 bytes"),
        ("plain --param region=eu", "declare it under `params`"),
    ] {
        for command in ["test", "trigger"] {
            world.shell(&format!("$SCHED {command} {arguments}")).exits(2).complains(error);
        }
    }
    assert!(!world.has("ran"));
}

#[test]
fn a_mistake_in_params_has_its_line() {
    for (value, error) in [
        ("a: x\n      region: []", ":7: error: event `job`, key `params`: `region` allows no value"),
        ("a-b: x\n      A_B: y", "`a-b` and `A_B` would both set SCHED_PARAM_A_B"),
        ("a b: x", "a parameter's name has"),
        ("a: {default: x}", "give `a` a default, or a list"),
        ("- a", "expected `key: value` pairs"),
    ] {
        World::with_job("true", &[&format!("params:\n      {value}")]).sched(&["check"]).exits(2).says(error);
    }
}

#[test]
fn a_follower_and_a_job_that_another_job_starts_get_only_their_own_parameters() {
    let world = World::with_events(&[
        event("job", "$SCHED test inner", &[PARAMS, "then_run: follower"]),
        event("inner", PRINT, &[]),
        event("follower", PRINT, &["params: {region: asia}"]),
    ]);
    world.sched(&["test", "job", "--param", "region=us"]).ok();
    assert_eq!(world.lines("ran"), ["||", "asia||"]);
}

#[test]
#[ignore = "needs redis-server"]
fn an_executor_gets_the_values_for_each_attempt_and_refuses_what_it_does_not_declare() {
    let job = |params| {
        let keys = [params, "retries: 1", "retry_delay: 1ms"];
        Kind::Routed.event("job", &format!("{PRINT}; test $SCHED_ATTEMPT = 2"), &keys)
    };
    let fleet = Fleet::new(&[job(PARAMS)]);
    let _executor = fleet.executor("a");
    fleet.sched(&["trigger", "job", "--param", &format!("note={HOSTILE}")]).ok();
    assert_eq!(fleet.await_ends(2)[1]["params"]["note"], HOSTILE);
    assert_eq!(fleet.lines("ran"), [format!("eu|{HOSTILE}|no"), format!("eu|{HOSTILE}|no")]);

    fleet.write("newer.yaml", format!("app: shop\nevents:\n{}", job("params: {region: asia}")));
    fleet.sched(&["trigger", "job", "-s", "newer.yaml"]).ok();
    let reasons = column(&fleet.await_ends(3), "reason");
    assert!(
        reasons[2].starts_with("refused: the executor a says that `region` cannot be `asia`"),
        "{reasons:?}"
    );
    fleet.sched(&["run", "-s", "newer.yaml", "--at", "2026-01-05T10:00Z"]).ok();
    assert_eq!(fleet.await_ends(5)[4]["params"]["region"], "eu");
}

#[test]
fn the_date_of_the_slot_is_that_of_the_events_zone() {
    for background in ["run_in_background: false", "run_in_background: true"] {
        let world = World::with_job("echo $SCHED_SLOT_DATE >> ran", &["timezone: Asia/Tokyo", background]);
        for (count, time) in [(1, "2026-01-05T14:59Z"), (2, "2026-01-05T15:00Z")] {
            world.tick_at(time).silent();
            world.await_lines("ran", count);
        }
        assert_eq!(world.lines("ran"), ["2026-01-05", "2026-01-06"]);
    }
}
