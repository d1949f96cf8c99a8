//! The commands that look, and what all commands share.

use unicode_width::UnicodeWidthStr;

use crate::world::{World, column, event};

fn shop() -> World {
    World::with_events(&[
        event(
            "日次バックアップ",
            "pg_dump shop",
            &["frequency: dailyAt('02:30')", "mutex: db", "description: \"Dumps\\nit \\e[2J\""],
        ),
        event("report", "exit 3", &["cron: '*/5 * * * *'", "timezone: Asia/Tokyo"]),
    ])
}

#[test]
fn list_is_an_aligned_table() {
    let table = shop()
        .sched(&["schedule:list", "--at", "2027-01-01 02:26"])
        .ok()
        .says("in 4 minutes")
        .hides("\x1b")
        .out;
    let offset = |text| table.lines().find_map(|line| Some(line[..line.find(text)?].width())).unwrap();
    assert_eq!([offset("dailyAt"), offset("*/5")], [offset("TIMING"); 2]);
    assert_eq!([offset("2027-01-01 02:30"), offset("2027-01-01 11:30")], [offset("NEXT RUN"); 2]);
}

#[test]
#[ignore = "needs script(1)"]
fn on_a_terminal_list_fits_and_has_colour_and_run_reports() {
    let world = shop();
    let on_terminal =
        |command: &str| world.shell(&format!("script -qec 'stty cols 60; {command}' /dev/null")).out;
    assert!(on_terminal("$SCHED list").contains("\x1b[1m"));
    let plain = on_terminal("NO_COLOR=1 $SCHED list");
    assert!(!plain.contains('\x1b') && plain.contains('…'));
    assert!(plain.lines().all(|line| line.width() <= 60), "{plain}");
    assert!(on_terminal("$SCHED run --at 2026-01-01T00:05Z").contains("started (pid"));
    assert!(on_terminal("$SCHED next \"30 2 * * 1-5\"").contains("at 02:30 on Monday to Friday"));
}

#[test]
#[ignore = "needs script(1)"]
fn a_job_that_prompts_on_the_terminal_fails_as_under_cron() {
    let world = World::with_job("read password < /dev/tty", &["timeout: 20s"]);
    for command in ["test job", "run"] {
        world.shell(&format!("script -qec '$SCHED {command}' /dev/null")).says("No such device or address");
    }
    assert_eq!(world.outcomes(), ["failed"; 2]);
}

#[test]
fn json_has_the_documented_keys() {
    let world = shop();
    world.tick(0).exits(1);
    let listed = world.json(&["list", "--next", "--at", "2027-01-01", "--timezone", "UTC"]);
    let mut last_run = listed[0]["last_run"].clone();
    assert_eq!(last_run, world.history()[0]);
    assert_eq!(listed[0]["next_run"], "2027-01-01T00:05:00+00:00");
    assert_eq!(column(&listed, "mutex"), ["null", "shop/db"]);
    assert_eq!(column(&listed, "expression"), ["*/5 * * * *", "dailyAt('02:30')"]);
    assert_eq!(column(&listed, "timezone"), ["Asia/Tokyo", "UTC"]);
    assert_eq!(column(&listed, "run_count"), ["1", "0"]);
    for key in
        ["id", "host", "pid", "started_at", "finished_at", "duration_ms", "cpu_ms", "peak_memory_bytes"]
    {
        assert!(!last_run.as_object_mut().unwrap().remove(key).unwrap().is_null(), "{key}");
    }
    let rest = r#"{"app":"shop","attempt":1,"event":"report","exit_code":3,"outcome":"failed","reason":null,
        "params":{},"shard":null,"signal":null,"slot":"2026-01-05T10:00:00Z","trigger":"schedule"}"#;
    assert_eq!(last_run, rest.parse::<serde_json::Value>().unwrap());
}

#[test]
fn history_filters_and_outlives_the_schedule() {
    let world = World::with_events(&[event("good", "echo fine", &[]), event("bad", "false", &[])]);
    (0..3).for_each(|number| drop(world.tick(number).exits(1)));
    assert_eq!(column(&world.json(&["history", "--failed", "--limit", "2"]), "event"), ["bad"; 2]);
    assert_eq!(world.json(&["history", "shop/good"]).len(), 3);
    world.sched(&["history", "god"]).exits(2).complains("did you mean `good`?");
    world.schedule("not: [valid");
    world.sched(&["history", "good"]).ok().says("succeeded");
    world.sched(&["logs", "good"]).ok().says("fine");
}

#[test]
fn a_name_in_two_apps_is_ambiguous() {
    let world = World::with_job("echo shop", &[]);
    world.write("schedules/blog.yaml", format!("app: blog\nevents:\n{}", event("job", "echo blog", &[])));
    world.sched(&["test", "job"]).exits(2).complains("blog/job, shop/job");
    assert_eq!(world.sched(&["test", "blog/job"]).ok().out, "blog\n");
}

#[test]
fn test_runs_now_with_live_output_under_the_lock() {
    let keys = ["frequency: yearly", "run_in_background: true", "without_overlapping: true", "when: 'false'"];
    let world = World::with_job("echo early; $AWAIT_GO; exit 7", &keys);
    let mut test = world.start(&["schedule:test", "--name=job"]);
    world.await_text("schedule:test.out", "early");
    world.sched(&["test", "job"]).exits(1).complains("is held");
    world.go();
    assert_eq!(test.code(), 7);
    assert_eq!(column(&world.history(), "trigger"), ["manual"; 2]);
}

#[test]
fn verbose_reports_runs_off_a_terminal() {
    let world = World::with_job("echo hello", &["cron: 0 10 * * *"]);
    world
        .sched(&["schedule:run", "-v", "--at", "2026-01-05 10:00"])
        .ok()
        .says("job succeeded in")
        .says("| hello");
    world.sched(&["run", "-v", "--at", "2026-01-05 10:01"]).ok().says("Nothing to run");
    world.sched(&["run", "-v", "--whisper", "--at", "2026-01-05 10:01"]).silent();
}

#[test]
fn every_command_has_an_example() {
    let world = World::empty();
    let help = world.sched(&["--help"]).ok().says("Example:").out;
    let listed = help.lines().skip_while(|line| *line != "Set up:").take_while(|line| *line != "Options:");
    let commands: Vec<_> = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(commands.len() > 8);
    for command in commands.into_iter().filter(|command| !["help", ""].contains(command)) {
        world.sched(&[command, "--help"]).ok().says("Example:\n").says(&format!("sched {command}"));
    }
}

#[test]
fn the_help_and_the_manual_group_the_commands_alike() {
    let world = World::empty();
    let help = world.sched(&["--help"]).ok().says("Usage: sched [OPTIONS] <COMMAND>\n").hides("\x1b").out;
    assert_eq!(world.sched(&["help"]).ok().out, help);
    assert_eq!(world.sched(&[]).exits(2).err, help);
    let manual = include_str!("../../docs/reference/commands.md");
    let groups = help[help.find("Set up:").unwrap()..help.find("\n\nOptions:").unwrap()].split("\n\n");
    for (title, lines) in groups.map(|group| group.split_once(":\n").unwrap()) {
        let section = manual.split("\n## ").find(|section| section.starts_with(title)).expect(title);
        for command in lines.lines().filter_map(|line| line.split_whitespace().next()) {
            assert!(section.contains(&format!("\n| `{command}")), "no `{command}` under {title}");
        }
    }
}

#[test]
fn a_closed_pipe_ends_output_quietly() {
    let events: Vec<_> = (0..3000).map(|number| event(&format!("e{number}"), "seq 100000", &[])).collect();
    let world = World::with_events(&events);
    for command in ["list", "list --json", "next -n 9000", "run --dry-run", "test e1"] {
        let ran = world.shell(&format!("{{ $SCHED {command}; echo $? >&2; }} | head -c 1"));
        assert_eq!(ran.err, "0\n", "{command}");
    }
}

#[test]
fn wrong_usage_exits_2() {
    let world = shop();
    world.sched(&["run", "--at", "tomorrow"]).exits(2).complains("2027-03-14 02:30");
    world.sched(&["run", "--at", "+262142-12-31 23:59"]).exits(2);
    world.sched(&["list", "--timezone", "Tokio"]).exits(2);
    world.sched(&["next", "reprot"]).exits(2).complains("did you mean `report`?");
}

#[test]
fn a_state_from_a_newer_release_is_refused_and_left_untouched() {
    for make_newer in [(|world| world.write("state/format", "99\n")) as fn(&World), |world| {
        world.database().pragma_update(None, "user_version", 99).unwrap()
    }] {
        let world = World::with_job("echo ran >> ran", &[]);
        world.tick(0).silent();
        make_newer(&world);
        let before = std::fs::read(world.path("state/state.db")).unwrap();
        world.tick(1).exits(1).complains("from a newer release");
        world.sched(&["history"]).exits(1).complains("from a newer release");
        assert!(std::fs::read(world.path("state/state.db")).unwrap() == before);
        assert_eq!(world.lines("ran").len(), 1);
    }
}

#[test]
fn a_dry_run_shows_the_followers_of_what_would_run() {
    let world = World::with_events(&[
        event("verify", "echo verify", &["frequency: never"]),
        event("dump", "echo dump", &["then_run: [upload, off]"]),
        event("upload", "echo upload", &["frequency: never", "then_run: verify"]),
        event("off", "echo off", &["frequency: never", "enabled: false"]),
        event("yearly", "echo yearly", &["cron: '@yearly'", "then_run: idle"]),
        event("idle", "echo idle", &["frequency: never"]),
    ]);
    let ran = world.sched(&["run", "--dry-run", "--at", "2027-03-01 10:00"]).ok();
    let ran =
        ran.says("upload: would run after `dump` has succeeded").says("verify: would run after `upload`");
    ran.says("'echo upload'").says("off: would not run").says("idle: would not run");
}
