//! `Schedule::call` and `Schedule::main`, through the program in tests/programs/shop.rs.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::json;

use crate::fleet::Fleet;
use crate::world::{Ran, SCHED, World, assert_includes, column, eventually, minute};

static SHOP: LazyLock<String> = LazyLock::new(|| build_example("shop"));

/// Gives its path.
pub fn build_example(name: &str) -> String {
    // `cargo test --test sched` alone builds no example. ring would be built again if it saw Cargo's variables.
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--locked", "--example", name]).current_dir(env!("CARGO_MANIFEST_DIR"));
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG") || name.starts_with("CARGO_MANIFEST"))
    {
        cargo.env_remove(name);
    }
    Ran::of(cargo.args(if cfg!(debug_assertions) { None } else { Some("--release") })).ok();
    Path::new(SCHED).with_file_name("examples").join(name).to_str().unwrap().to_owned()
}

fn world_with(keys: &str) -> World {
    let world = World::empty();
    world.write("keys", keys);
    world
}

fn shop(world: &World, arguments: &[&str]) -> Ran {
    Ran::of(world.program(&SHOP).args(arguments))
}

#[test]
fn functions_run_once_for_each_slot_and_fail_alone() {
    let due = ["export", "errs", "panics", "shell"].map(|name| format!("{name} cron * * * * *\n")).concat();
    let world = world_with(&(due + "errs retries 1\nerrs retry_delay 0s"));
    shop(&world, &["run", "--at", &minute(5)])
        .exits(1)
        .complains("no disk in attempt 2")
        .complains("out of ink");
    shop(&world, &["run", "--at", &minute(5)]).silent();
    let mut trace = world.lines("trace");
    trace.sort();
    assert_eq!(trace, ["export 10:05 eu \"\" None", "shell"]);
    assert_eq!(shop(&world, &["logs", "export"]).ok().out, "exporting eu\n");
    assert_includes(
        &shop(&world, &["history", "panics", "--json"]).json(),
        &json!([{"outcome": "failed", "exit_code": 101}]),
    );
    shop(&world, &["status", "--at", &minute(5)]).exits(1).says("errs");
    shop(&world, &["list"]).ok().says("the function export");
    shop(&world, &["run", "--dry-run", "--at", &minute(6)]).ok().says("# export: the function export");
    // The state is the command's own.
    assert_eq!(column(&world.json(&["history", "shop/export"]), "outcome"), ["succeeded"]);
}

#[test]
fn a_function_gets_its_parameters() {
    let world = world_with("");
    shop(&world, &["test", "export", "--param", "region=us", "--param", "note=it's $HOME"])
        .ok()
        .says("exporting us");
    assert!(world.read("trace").contains("us \"it's $HOME\""));
    shop(&world, &["test", "export", "--param", "region=mars"]).exits(2).complains("use one of");
}

#[test]
fn a_function_is_detached_locked_and_stopped_like_a_command() {
    let world =
        world_with("waits cron * * * * *\nwaits without_overlapping true\nwaits run_in_background true");
    world.write("banner", "");
    (0..2).for_each(|number| _ = shop(&world, &["run", "--at", &minute(number)]).ok().hides("no answer"));
    world.await_text("trace", "waiting");
    shop(&world, &["kill", "waits"]).ok();
    world.await_outcomes(&["interrupted", "skipped"]);

    world.write("keys", "waits timeout 200ms");
    shop(&world, &["test", "waits"]).exits(124);
}

#[test]
fn install_writes_a_line_that_calls_the_program() {
    let world = world_with("shell cron * * * * *");
    let line =
        shop(&world, &["install", "--print"]).ok().hides("--schedule").says(&format!("{} run", *SHOP)).out;
    world.shell(line.trim_start_matches(['*', ' '])).silent();
    assert_eq!(world.lines("trace"), ["shell"]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_function_is_routed_to_the_programs_executors() {
    let fleet = Fleet::new(&[]);
    fleet.write("keys", "export route broadcast");
    let _executors = ["a", "b"].map(|name| {
        fleet.executor_from(
            name,
            fleet.program(&SHOP).env("SCHED_STATE_DIR", fleet.path(&format!("state-{name}"))),
        )
    });
    shop(&fleet, &["trigger", "export", "--param", "region=us"]).ok();
    let has_both = || {
        ["us \"\" Some((0, 2))", "us \"\" Some((1, 2))"]
            .iter()
            .all(|shard| fleet.read("trace").contains(shard))
    };
    eventually(has_both, || fleet.read("trace"));
}

#[test]
fn without_main_a_function_is_refused() {
    let state = tempfile::tempdir().unwrap();
    let mut schedule = sched::Schedule::new("shop").state_dir(&state);
    schedule.call("sweep", |_| Ok(())).every_minute();
    schedule.check().unwrap();
    for error in [schedule.tick().unwrap_err(), schedule.run_now("sweep").unwrap_err()] {
        assert_eq!(error.to_string(), "the function `sweep` can run only under `Schedule::main`");
    }
    fn keeps_its_traits(_: impl Clone + Send + Sync + std::panic::UnwindSafe + std::panic::RefUnwindSafe) {}
    keeps_its_traits(schedule);
}
