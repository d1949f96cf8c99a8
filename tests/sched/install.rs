//! init, install and uninstall. `crontab` is a stand-in that keeps its table in the test's folder.

use crate::world::{Ran, SCHED, World, column, event, schedule_file};

pub const CRONTAB: &str = r#"#!/bin/sh
[ -e "$HOME/denied" ] && { echo "You are not allowed to use this program" >&2; exit 1; }
[ "$1" = -l ] || exec cat > "$HOME/table"
[ -e "$HOME/table" ] || { echo "no crontab for you" >&2; exit 1; }
cat "$HOME/table""#;

const AWKWARD: &str = "my 100% \"shop\" it's $HOME \\\\ \\%";

fn with_crontab() -> World {
    let world = World::with_job("true", &[]);
    world.write_program("bin/crontab", CRONTAB);
    let path = format!("{}:/usr/bin:/bin", world.path("bin").display());
    world.set("PATH", &path)
}

/// A project and a link to the binary, both under an awkward name.
fn awkward_install(world: &World, flags: &[&str]) -> Ran {
    world.write(
        &format!("{AWKWARD}/schedules/a.yaml"),
        format!("events:\n{}", event("job", "touch ran", &["environments: staging"])),
    );
    let link = world.path(AWKWARD).join("sched");
    std::os::unix::fs::symlink(SCHED, &link).unwrap();
    let mut command = world.program(link.to_str().unwrap());
    Ran::of(
        command
            .current_dir(world.path(AWKWARD))
            .args(["install", "--env", "staging", "--state-dir", "state"])
            .args(flags),
    )
    .ok()
}

#[test]
fn init_writes_a_working_schedule_and_never_overwrites() {
    let world = World::empty();
    world.sched(&["init"]).ok();
    world.sched(&["check"]).ok().says("all is well");
    world.sched(&["test", "hello"]).ok().says("Hello");
    assert!(world.read("schedules/schedule.yaml").contains("\napp: "));
    world.write("schedules/schedule.yaml", "mine");
    world.sched(&["init"]).exits(1).complains("exists already");
    assert_eq!(world.read("schedules/schedule.yaml"), "mine");
}

#[test]
fn install_is_idempotent_and_keeps_every_other_byte() {
    let world = with_crontab();
    let others = b"# caf\xe9\r\n\nMAILTO=me\n* * * * * sched run # by hand\n";
    world.write("table", others);
    let printed = world.sched(&["install", "--print"]).ok().out;
    let table = || std::fs::read(world.path("table")).unwrap();
    assert_eq!(table(), others);
    world.sched(&["install"]).ok().says("Now in");
    world.sched(&["install", "-s", "./schedules"]).ok().says("Already in");
    assert_eq!(table(), [others, printed.as_bytes()].concat());

    world.write("blog/a.yaml", "");
    world.sched(&["install", "-s", "blog"]).ok();
    world.sched(&["install", "--env", "staging"]).ok();
    assert_eq!(String::from_utf8_lossy(&table()).matches("--state-dir").count(), 2);
    world.shell("rm -r schedules; $SCHED uninstall -s schedules/").ok().says("Removed");
    world.sched(&["uninstall", "-s", "blog"]).ok().says("Removed");
    world.sched(&["uninstall", "-s", "blog"]).ok().says("no line");
    assert_eq!(table(), others);
}

#[test]
fn install_changes_nothing_if_the_crontab_is_unreadable_or_the_schedule_invalid() {
    let world = with_crontab();
    world.write("denied", "");
    world.sched(&["install"]).exits(1).complains("not allowed");
    world.shell("rm denied; echo 'events: [' > schedules/main.yaml; $SCHED install").exits(2);
    assert!(!world.has("table"));
}

#[test]
fn awkward_paths_and_links_survive_the_crontab() {
    let world = with_crontab();
    awkward_install(&world, &[]);
    // The line as cron would read it.
    let events = world.json(&["list", "--crontab", "table"]);
    assert!(!column(&events, "command")[0].contains(SCHED));
    world.sched(&["test", "--crontab", "table", &column(&events, "name")[0]]).silent();
    assert!(world.has(&format!("{AWKWARD}/ran")) && world.has(&format!("{AWKWARD}/state/state.db")));
}

#[test]
#[ignore = "needs systemd-analyze"]
fn the_unit_passes_systemds_own_check() {
    let world = World::with_job("true", &[]);
    let units = world.path("units");
    let flags = ["--systemd", "--unit-dir", units.to_str().unwrap()];
    awkward_install(&world, &flags);
    world.sched(&[&["install"], &flags[..]].concat()).ok().says("Wrote");
    world.sched(&[&["install"], &flags[..]].concat()).ok().says("Unchanged");
    world.shell("systemd-analyze verify units/*").ok().hides("sched");
    let is_root = rustix::process::geteuid().is_root();
    let unit = world.shell("cat units/*").says("\nOOMPolicy=continue\n").out;
    for line in ["\nUser=root\n", "\nWants=network-online.target\nAfter=network-online.target "] {
        assert_eq!(unit.contains(line), is_root, "{unit}");
    }
    world.sched(&[&["uninstall"], &flags[..]].concat()).ok().says("Removed");
    assert_eq!(std::fs::read_dir(units).unwrap().count(), 1);
}

fn with_releases() -> World {
    let world = with_crontab();
    for file in ["20270101/schedules/a", "20270202/schedules/a", "20270202/other/b"] {
        world.write(&format!("shop/releases/{file}.yaml"), schedule_file("", &[event("job", "true", &[])]));
    }
    world.shell("rm -r schedules; ln -s releases/20270101 shop/current").ok();
    world
}

#[test]
fn the_same_schedule_in_another_release_folder_replaces_its_line() {
    let world = with_releases();
    world.shell("cd shop/current; $SCHED install").ok().hides("release folder");
    world.shell("cd shop/releases/20270202; $SCHED install -s other").ok().hides("replaces");
    let ran = world.shell("cd shop/releases/20270202; $SCHED install").ok();
    ran.complains("replaces what was installed for").complains("shop/current/schedules");
    let table = world.lines("table");
    assert!(
        table.len() == 2 && table[0].contains("20270202/schedules ") && table[1].contains("/other "),
        "{table:?}"
    );
    world
        .shell("rm -r shop/releases/20270202/schedules; cd shop/current; $SCHED uninstall")
        .ok()
        .says("Removed");
    assert_eq!(world.lines("table"), table[1..]);
}

#[test]
fn the_same_schedule_in_another_release_folder_keeps_its_unit() {
    let world = with_releases();
    let in_release = |release: &str, command| {
        world.shell(&format!("cd shop/{release}; $SCHED {command} --systemd --unit-dir ~/units")).ok()
    };
    in_release("current", "install");
    in_release("releases/20270202", "install").complains("replaces");
    assert_eq!(world.shell("grep -h ExecStart units/*").out.matches("releases/").count(), 1);
    assert_eq!(world.shell("ls units").out.lines().count(), 1);
    in_release("current", "uninstall").says("Removed");
}

#[test]
fn init_in_a_release_folder_writes_a_lasting_app() {
    let world = World::empty();
    let apps = ["1", "2"].map(|release| {
        let script = format!("mkdir -p shop/releases/{release}; cd shop/releases/{release}; $SCHED init >&2; $SCHED check --strict >&2");
        column(&world.shell(&format!("{script} && $SCHED list --json")).ok().json::<Vec<_>>(), "app").remove(0)
    });
    assert!(apps[0].starts_with("shop-") && apps[0] == apps[1], "{apps:?}");
}

#[test]
fn a_long_path_is_cut_to_what_cron_takes_and_keeps_what_the_schedule_needs() {
    let world = with_crontab();
    world.schedule(&schedule_file("", &[event("job", "nice mine", &[])]));
    world.write_program("last/mine", "#!/bin/sh\ntouch ran");
    let folders: Vec<String> = (0..20).map(|number| format!("$PWD/{}{number}", "long".repeat(12))).collect();
    let path = format!("{}:$PATH:$PWD/last", folders.join(":"));
    let install = format!("mkdir {}; PATH={path} $SCHED install", folders.join(" "));
    world.shell(&install).ok().complains("too long for a crontab line").complains("long19");
    let command = world.lines("table")[0].replacen("* * * * * ", "", 1);
    assert!((900..999).contains(&command.len()), "{command}");
    world.shell(&command).silent();
    assert!(world.has("ran"));
}

#[test]
fn install_says_when_nobody_would_hear_of_a_failure() {
    let world = with_crontab();
    world.write_program("bin/sendmail", "#!/bin/sh");
    world.sched(&["install"]).ok().hides("nobody");
    world
        .sched(&["install", "--systemd", "--unit-dir", "units"])
        .ok()
        .complains("nobody would hear of a failure of `job`");
    world.write("table", "MAILTO=\"\"\n");
    world.sched(&["install"]).ok().complains("since MAILTO is empty");
    world.schedule(&schedule_file("", &[event("job", "true", &["alert_email: ops@example.com"])]));
    world.sched(&["install"]).ok().hides("nobody");
}

#[test]
fn commands_that_only_look_use_the_one_installed_schedule() {
    let world = with_releases().set("SCHED_STATE_DIR", "");
    world
        .shell(
            "cd shop/current; $SCHED install --state-dir ~/kept --env staging; $SCHED run --state-dir ~/kept",
        )
        .ok();
    for command in [
        &["list"][..],
        &["check"],
        &["status"],
        &["history"],
        &["logs", "job"],
        &["next"],
        &["run", "--dry-run"],
    ] {
        world
            .sched(command)
            .ok()
            .complains("using the installed one: --schedule ")
            .complains("/kept --env staging");
    }
    assert_eq!(world.outcomes(), ["succeeded"]);
    world.sched(&["next", "@daily"]).ok().hides("installed");
    world.sched(&["list", "--state-dir", "another"]).exits(2);
    for command in [&["run"][..], &["test", "job"], &["trigger", "job"]] {
        world.sched(command).exits(2).complains("one is installed with `--schedule ");
    }
    world.sched(&["install", "-s", "shop/releases/20270202/other"]).ok();
    world.sched(&["list"]).exits(2).complains("/other ").complains("current/schedules ");
    world.sched(&["uninstall", "-s", "shop/current/schedules"]).ok();
    world.sched(&["list"]).ok().complains("/other ");
}

#[test]
fn a_stored_install_is_still_read() {
    let world = World::empty().set("SCHED_STATE_DIR", "");
    let stored = include_str!("../fixtures/format-1-install.json");
    world.write(
        ".local/state/sched/installed/sched-shop-1f0e8c2a.cron",
        stored.replace("/srv", world.root().to_str().unwrap()),
    );
    world.write("shop/tab", "*/5 * * * * * * true\n");
    assert_eq!(column(&world.json(&["list"]), "expression"), ["*/5 * * * * *"]);
}

#[test]
fn a_supercronic_crontab_keeps_its_folder_and_dialect_when_installed() {
    let world = with_crontab();
    world.write("app/tab", "* * * * * echo 100% > ran\n");
    world.shell("cd app; $SCHED install --crontab tab --dialect supercronic").ok();
    world.shell(world.lines("table")[0].trim_start_matches(['*', ' '])).silent();
    world.await_text("app/ran", "100%");
}

#[test]
fn projects_that_only_lie_side_by_side_keep_their_lines() {
    let world = with_crontab();
    let folders = ["releases/shop", "releases/blog", "20240101", "20250505"];
    for folder in folders {
        world
            .shell(&format!("mkdir -p {folder}; cd {folder}; $SCHED init && $SCHED install"))
            .ok()
            .hides("replaces");
    }
    world.shell("cd releases/blog; $SCHED uninstall").ok();
    assert_eq!(world.lines("table").len(), folders.len() - 1);
}

#[test]
fn lines_that_were_imported_and_left_in_the_crontab_are_named() {
    let world = with_crontab();
    let old = "MAILTO=\"\"\n0 * * * * KEY=hunter2 echo 100\\% # hourly\n30 3 * * * cat%input\n";
    world.write("table", old);
    world.shell("cp table old; $SCHED import crontab old > schedules/main.yaml").ok();
    for flags in [&[][..], &["--crontab", "old"]] {
        let ran = world.sched(&[&["install"], flags].concat()).ok().hides("hunter2");
        let ran =
            ran.complains("line 2 of your crontab has the command of `echo").complains("would run twice");
        let ran = ran.complains("line 3 of your crontab has the command of `cat");
        assert_eq!(ran.err.contains("make a schedule file with `sched import crontab`"), !flags.is_empty());
        world
            .sched(&[&["doctor"], flags].concat())
            .says("line 2 of your crontab has the command")
            .hides("hunter2");
    }
    world.shell("sed -i '2,3s/^/#/' table; $SCHED install").ok().hides("has the command");
    world.sched(&["doctor"]).hides("has the command");
}

#[test]
fn a_line_that_does_other_work_with_an_events_command_is_not_named() {
    let world = with_crontab();
    world.write_program("shop/clean", "#!/bin/sh");
    let events = [
        event("off", "echo off", &["enabled: false"]),
        event("staged", "echo staged", &["environments: staging"]),
        event("longer", "echo a b", &[]),
        event("fed", "cat", &["stdin: other"]),
        event("tenant", "echo $TENANT", &["env: {TENANT: north}"]),
        event("local", "./clean", &["cwd: shop"]),
    ];
    world.schedule(&schedule_file("", &events));
    let lines = ["echo off", "echo staged", "echo a", "cat%input", "echo $TENANT", "./clean"];
    let table = format!("TENANT=south\n{}", lines.map(|line| format!("* * * * * {line}\n")).concat());
    world.write("table", &table);
    world.sched(&["install"]).ok().hides("has the command");
    world.write("table", table + "@daily echo a b\n");
    world.sched(&["install"]).ok().complains("`longer`, so cron would run that job too").hides("twice");
}
