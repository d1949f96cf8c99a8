//! init, install and uninstall. `crontab` is a stand-in that keeps its table in the test's folder.

use crate::world::{Ran, SCHED, World, column, event};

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
    world.sched(&[&["uninstall"], &flags[..]].concat()).ok().says("Removed");
    assert_eq!(std::fs::read_dir(units).unwrap().count(), 1);
}
