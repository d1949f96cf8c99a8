//! The manual's examples, as they are printed.

use crate::world::{World, column, eventually};

/// The first block in this language after the heading.
fn block<'a>(page: &'a str, heading: &str, language: &str) -> &'a str {
    let rest = page.split_once(heading).unwrap().1.split_once(&format!("```{language}\n")).unwrap().1;
    rest.split_once("```").unwrap().0
}

fn month_end() -> &'static str {
    block(include_str!("../../../docs/guides/recipes.md"), "## A month-end close", "yaml")
}

/// It fails if two others are at work.
const EXPORT: &str = r#"#!/bin/sh
touch busy-$1; sleep 0.1; at_work=$(ls busy-* | wc -l); rm busy-$1
[ $at_work -le 2 ] && [ ! -e broken-$1 ] && echo export $2 >> trace"#;

#[test]
#[ignore = "needs libfaketime"]
fn the_month_end_close_keeps_to_business_days_and_recovers_from_a_failed_export() {
    let world = World::new(month_end());
    world.write_program("bin/export", EXPORT);
    for name in ["close", "statements"] {
        world.write_program(&format!("bin/{name}"), &format!("#!/bin/sh\necho {name} $1 >> trace"));
    }
    let sched = |arguments: &str| world.run_with_clock("sh", &["-c", &format!("$SCHED {arguments}")]);
    let tick = |time: &str| {
        world.set_clock(&format!("{time}:05Z"));
        sched("run");
        eventually(|| world.json(&["ps"]).is_empty(), || world.sched(&["ps"]).out);
    };
    let month = |close: &str, statements: &str| {
        let days = [("export", close); 3].into_iter().chain([("close", close), ("statements", statements)]);
        days.map(|(job, day)| format!("{job} 2027-{day}")).collect::<Vec<_>>()
    };

    // New Year's Day is a Friday. Nothing runs before `starts_at`.
    ["2026-12-02T05:00", "2027-01-04T05:00", "2027-01-05T05:00", "2027-01-05T13:00"]
        .into_iter()
        .for_each(tick);
    assert_eq!(world.lines("trace"), month("01-05", "01-05"), "{}", world.sched(&["history"]).out);
    sched("status").ok();

    world.write("broken-us", "");
    ["2027-02-02T05:00", "2027-02-05T13:00"].into_iter().for_each(tick);
    let status: serde_json::Value = sched("status --json").exits(1).json();
    assert_eq!(
        column(status["events"].as_array().unwrap(), "healthy"),
        ["true", "false", "true", "false", "false"]
    );
    std::fs::remove_file(world.path("broken-us")).unwrap();
    let audit = sched("audit").exits(1).out;
    audit
        .lines()
        .filter_map(|line| line.trim().strip_prefix("sched "))
        .for_each(|command| _ = sched(command).ok());
    assert_eq!(world.lines("trace")[5..], month("02-02", "02-05"));
    sched("audit --since 2027-01-01").ok();
    sched("status").ok();

    // The host is down at the slot, and catches up.
    ["2027-03-02T09:17", "2027-03-05T13:00"].into_iter().for_each(tick);
    assert_eq!(world.lines("trace")[10..], month("03-02", "03-05"));

    // The 5th of June is a Saturday.
    sched("next statements --from 2027-06-01 --count 1").ok().says("2027-06-07");
    world.write("proposed/schedules/main.yaml", month_end().replace("2027-03-29", "2027-03-29, 2027-04-02"));
    let diff = sched("diff schedules proposed/schedules --days 60").exits(1);
    diff.says("it loses 1 slot: 2027-04-02 06:00 (Europe/Berlin)\n  it gains 1 slot: 2027-04-05 06:00");
}

#[test]
#[ignore = "needs git"]
fn the_step_for_ci_prints_a_change_and_fails_on_a_mistake() {
    let world = World::empty();
    let step = block(include_str!("../../../docs/guides/diff.md"), "## In CI", "sh");
    world.write("step", format!("sched() {{ $SCHED \"$@\"; }}\n{step}"));
    world.write("repository/schedules/main.yaml", month_end());
    let commit =
        "git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm start";
    world.shell(&format!("cd repository && {commit}")).ok();
    let run_with = |old, new| {
        world.write("repository/schedules/main.yaml", month_end().replace(old, new));
        world.shell("rm -rf base; cd repository; git worktree prune; BASE=HEAD sh -e ../step")
    };
    run_with("db: 2", "db: 3").ok().says("from `db (2 at once)` to `db (3 at once)`");
    run_with("needs: close", "needs: closing").exits(2).says("no event `closing`");
}
