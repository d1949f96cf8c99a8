//! Whose rules a crontab follows. `as_root/real_crons.rs` compares with the real daemons.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::world::{AWAIT_GO, Ran, World, assert_includes, column, minute};

fn with_crontab(text: impl AsRef<[u8]>) -> World {
    let world = World::empty();
    world.write("tab", text);
    world
}

fn under(world: &World, dialect: &str, arguments: &[&str]) -> Ran {
    world.sched(&[&["--crontab", "tab", "--dialect", dialect], arguments].concat())
}

#[test]
fn supercronics_own_table_holds() {
    let rows = include_str!("../vectors/supercronic.tsv").lines().filter(|line| !line.starts_with('#'));
    let rows: Vec<Vec<&str>> = rows.map(|row| row.split('\t').collect()).collect();
    assert_eq!(rows.len(), 63);
    for row in rows {
        let world = with_crontab(format!("{} true\n", row[0]));
        let slots: Vec<Value> =
            under(&world, "supercronic", &["next", "--json", "-n1", "--from", row[1]]).ok().json();
        assert_eq!(column(&slots, "at"), [row[2]], "{row:?}");
    }
}

#[test]
fn each_dialect_has_its_own_reading() {
    for (dialect, lines, expected, warning) in [
        (
            "supercronic",
            "*/10 * * * * * * /bin/echo tick",
            json!({"cron": "*/10 * * * * *", "command": "/bin/echo tick"}),
            "",
        ),
        (
            "supercronic",
            "*/10 * * * * * true",
            json!({"cron": "*/10 * * * *"}),
            "runs every 10 minutes; for seconds, write seven",
        ),
        (
            "supercronic",
            "0 9 ? * 1-5,0#2 2027-2099 true",
            json!({"cron": "0 0 9 * * mon,tue,wed,thu,fri,sun#2 2027-2099"}),
            "",
        ),
        (
            "supercronic",
            "5/15 ? L * * date +%F",
            json!({"cron": "5/15 * L * *", "command": "date +%F", "stdin": null}),
            "",
        ),
        ("supercronic", "0 0 */2 * 1 true", json!({"cron": "0 0 */2 * 1", "days": null}), "either matches"),
        ("supercronic", "0 0 1,* * 0-7 true", json!({"cron": "0 0 * * 0"}), "Sunday alone"),
        (
            "supercronic",
            "A=1\n@daily true\nCRON_TZ=Asia/Tokyo\nA = 'two'\nSHELL=/bin/bash\nB=\"",
            json!({"timezone": "Asia/Tokyo", "shell": "/bin/bash", "env": {"A": "two", "B": "\""}, "without_overlapping": true, "cwd": null}),
            "",
        ),
        (
            "supercronic",
            "MAILTO=a@example.com\n@daily true",
            json!({"email_output_to": null}),
            "sends no mail",
        ),
        (
            "busybox",
            "0 9 * * sat-sun date +%F",
            json!({"cron": "0 9 * * sat-sun", "command": "date +%F", "without_overlapping": true}),
            "",
        ),
        ("busybox", "0 0 */10 * 0-6 true", json!({"cron": "0 0 10,20,30 * *"}), ""),
        ("busybox", "5/15 * * * * true", json!({"cron": "5 * * * *"}), "write 5-59/15"),
        (
            "busybox",
            "TZ=Asia/Tokyo\n@daily true",
            json!({"env": {"TZ": null}}),
            "tab:1: warning: BusyBox knows only",
        ),
        ("busybox", "0 0 * * * echo a#b", json!({"command": "echo a"}), "at any `#`"),
        (
            "busybox",
            "# old \\\n@daily false\n0 0 * * * echo \\\n  a # b",
            json!({"command": "echo   a"}),
            "tab:2: warning: the comment",
        ),
        ("busybox", "# min hour day month weekday command\n@daily true", json!({"description": null}), ""),
        (
            "cron",
            "@daily echo \"day-$(date +%F)\"",
            json!({"command": "echo \"day-$(date +", "stdin": "F)\"\n"}),
            "write `\\%`",
        ),
        ("cron", "@daily date +%F", json!({"command": "date +"}), "write `\\%`"),
        (
            "cron",
            "# ignore_warnings: dialect, pipeline\n@daily ls | wc %in",
            json!({"stdin": "in\n", "ignore_warnings": ["pipeline"]}),
            "",
        ),
        ("cron", "0 9 * * sat-sun true", json!({"enabled": false}), "cronie would run it. Write `6-7`"),
        ("cron", "0 22-2 * * * true", json!({"enabled": false}), "write `22-23,0-2`"),
        (
            "cron",
            "MAILTO=opsteam, root\n@daily true",
            json!({"email_output_to": ["opsteam@localhost", "root"]}),
            "",
        ),
        ("cron", "MAILTO=/dev/null\n@daily true", json!({"email_output_to": null}), "not a mail address"),
        (
            "cron",
            "PASSWORD=pa$$word\nA=1 # one\n@daily true",
            json!({"env": {"A": "1 # one"}}),
            "tab:2: warning: cron has no comments",
        ),
        ("cron", "@daily echo \\", json!({"command": "echo \\"}), "does not continue a line"),
        ("cron", "@daily root true", json!({"user": null}), "needs --system-crontab"),
    ] {
        let world = with_crontab(lines);
        let ran = world.sched(&["import", "crontab", "tab", "--dialect", dialect]).ok().complains(warning);
        assert_eq!(ran.err.is_empty(), warning.is_empty(), "{lines}: {}", ran.err);
        let event = &serde_yaml::from_str::<Value>(&ran.out).unwrap()["events"][0];
        for (key, value) in expected.as_object().unwrap() {
            match value.as_object() {
                Some(map) => {
                    map.iter().for_each(|(name, value)| assert_eq!(event[key][name], *value, "{lines}"))
                }
                None => assert_eq!(event[key], *value, "{lines}: {key}"),
            }
        }
        under(&world, dialect, &["check", "--strict"])
            .exits(if warning.is_empty() { 0 } else { 2 })
            .says(warning);
    }
}

#[test]
fn a_field_is_never_taken_for_a_command() {
    for (dialect, line, cause) in [
        ("cron", "*/10 * * * * * * /bin/echo tick", "`--dialect supercronic`"),
        ("cron", "0 30 9 * * mon-fri report", "`mon-fri` looks like a sixth field"),
        ("cron", "0 0 1 1 * 2030 report", "sixth field"),
        ("cron", "0 12 * * ? * report", "sixth field"),
        ("cron", "@daily * report", "sixth field"),
        ("cron", "0 0 * * 1#2 report", "`--dialect supercronic`"),
        ("cron", "export A=1", "no `export`"),
        ("cron", "0\u{a0}3 * * * report", "no-break spaces"),
        ("cron", "\u{1b}[32m# report\u{1b}[0m", "colour codes"),
        ("cron", "H * * * * report", "`jitter`"),
        ("busybox", "*/10 * * * * * report", "`--dialect supercronic`"),
        ("busybox", "0 0 * * 7 report", "write 0 for Sunday"),
        ("busybox", "0 0 * * 1#2 report", "leaves no command"),
        ("busybox", "SHELL=\"/bin/bash\"", "keeps the quotes"),
        ("supercronic", "0 0 9 * * mon-fri report", "reads six fields as minute"),
        ("supercronic", "0 0 9 * * * * * report", "at most seven"),
        ("supercronic", "*/60 * * * * report", "the largest is 59"),
        ("supercronic", "45 4 * * 6-7 report", "runs backwards"),
        ("supercronic", "@reboot report", "a schedule file does"),
        ("supercronic", "* * * * * *", "there is no command"),
    ] {
        let world = with_crontab(format!("{line}\n* * * * * touch good\n"));
        under(&world, dialect, &["run", "--wait"]).exits(2).complains("tab:1: error").complains(cause);
        assert!(world.has("good"));
    }
    let world = with_crontab("0 30 9 * * 1 root report\n");
    world.sched(&["check", "--system-crontab", "tab"]).exits(2).says("sixth field");
    world.write("tab", "0 0 * * * 0 true\n");
    world.sched(&["check", "--system-crontab", "tab"]).ok();
    world.sched(&["list", "--dialect", "busybox"]).exits(2).complains("is for --crontab");
}

#[test]
fn under_supercronic_a_job_runs_in_the_daemons_folder_and_never_overlaps() {
    let world = World::empty();
    world.write_program("app/job.sh", &format!("#!/bin/sh\necho \"$1\" >> ../ran; cd ..; {AWAIT_GO}"));
    world.write("schedules/tab", "* * * * * * * ./job.sh 100%\n0 0 * * 0-7 true\n");
    let mut command = world.program(crate::world::SCHED);
    command.current_dir(world.path("app")).args([
        "work",
        "--crontab",
        "../schedules/tab",
        "--dialect",
        "supercronic",
    ]);
    let mut work = world.start_as("work", &mut command);
    world.await_text("work.out", "skipped");
    assert_eq!(world.lines("ran"), ["100%"]);
    world.await_text("work.err", "tab:2: warning: supercronic reads `0-7` as Sunday alone");
    work.signal(Signal::USR2);
    world.await_text("work.out", "reloaded the schedule");
    world.go();
    work.signal(Signal::TERM);
    assert_eq!(work.code(), 0);
}

#[test]
fn another_encoding_does_no_harm_in_a_comment() {
    let world = with_crontab(
        b"# f\xfcr\n* * * * * touch one # f\xfcr\n* * * * * touch f\xfcr\n* * * * * touch two\n",
    );
    let ran = under(&world, "cron", &["run", "--wait"]).exits(2);
    assert_eq!(ran.err, "tab:3: error: the line is in another encoding; save the file as UTF-8\n");
    assert!(world.has("one") && world.has("two"));
}

#[test]
fn the_jobs_of_an_account_without_a_home_run_in_the_root_folder() {
    let world = with_crontab("* * * * * pwd > $TMPDIR/folder\n").set("HOME", "/nonexistent");
    under(&world, "cron", &["run", "--wait", "--at", &minute(0)]).silent();
    assert_eq!(world.read("folder"), "/\n");
}

#[test]
fn a_file_that_cron_would_skip_is_named() {
    let world = World::empty();
    world.write("cron.d/jobs.cron", "@daily true\n");
    world.write("cron.d/jobs.dpkg-old", "@daily true\n");
    world
        .sched(&["check", "--crontab", "cron.d"])
        .ok()
        .says("cron.d/jobs.cron: warning: cron skips")
        .hides("dpkg-old");
    world.sched(&["check", "--strict", "--crontab", "cron.d/jobs.cron"]).ok().says("1 valid event");
}

#[test]
fn busyboxs_own_folder_runs_each_file_as_its_account() {
    let world = World::empty();
    world.write("crontabs/nobody", "@daily true\n");
    let yaml = world.sched(&["import", "crontab", "crontabs/nobody", "--dialect", "busybox"]).ok().out;
    assert_includes(
        &serde_yaml::from_str(&yaml).unwrap(),
        &json!({"events": [{"user": "nobody", "cwd": "/"}]}),
    );
}
