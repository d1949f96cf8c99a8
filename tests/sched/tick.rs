//! What one tick does.

use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rustix::process::Signal;

use crate::world::{SCHED, World, column, crash, event, minute};

#[test]
fn a_slot_runs_once_however_many_ticks_see_it() {
    let world = World::with_events(&[
        event("plain", "echo $SCHED_SLOT >> plain", &[]),
        event("locked", "echo $SCHED_SLOT >> locked", &["without_overlapping: true"]),
    ]);
    let ticks: Vec<_> = (0..20).map(|_| world.start_tick(5)).collect();
    ticks.into_iter().for_each(|mut tick| assert_eq!(tick.code(), 0, "{}", world.read("run.err")));
    world.tick_at("2026-01-05T10:05:59Z").silent();
    // The clock is set back, and passes the minute again.
    [7, 4, 5, 6, 7].into_iter().for_each(|number| world.tick(number).silent());
    for file in ["plain", "locked"] {
        assert_eq!(world.lines(file), [5, 7, 4, 6].map(minute));
    }
}

#[test]
fn a_rehearsals_claim_blocks_only_other_rehearsals() {
    let world = World::with_job("echo ran >> ran", &[]);
    world.tick_at("2999-01-01 00:00").silent();
    world.tick_at("2999-01-01 00:00").silent();
    assert_eq!(world.lines("ran").len(), 1);
    let store = world.database();
    assert_eq!(store.query_row("SELECT min(rehearsal) FROM claims", [], |row| row.get(0)), Ok(1));
    // The same claims, as if the rehearsal had covered the present.
    store.execute("UPDATE claims SET first = 0, step = 60", []).unwrap();
    world.sched(&["run"]).silent();
    assert_eq!(world.lines("ran").len(), 2);
}

#[test]
fn background_events_start_at_once_and_foreground_ones_keep_their_order() {
    let world = World::with_events(&[
        event("slow", "$AWAIT_GO; echo slow >> order", &[]),
        event("detached", "echo detached >> order", &["run_in_background: true"]),
        event("late", "echo late $SCHED_SLOT >> order", &[]),
    ]);
    let mut tick = world.start_tick(0);
    world.await_lines("order", 1);
    world.go();
    assert_eq!(tick.code(), 0);
    assert_eq!(world.lines("order"), ["detached", "slow", "late 2026-01-05T10:00:00Z"]);
}

#[test]
fn a_background_run_outlives_the_pipeline_and_a_hangup() {
    let world = World::with_job("$AWAIT_GO; touch done", &["run_in_background: true"]);
    let script = "$SCHED run 2>&1 3>&1 | cat; kill -HUP 0";
    assert_eq!(world.start_as("caller", world.program("/bin/sh").args(["-c", script])).code(), -1);
    assert!(!world.has("done"));
    world.go();
    world.await_outcomes(&["succeeded"]);
}

#[test]
fn wait_covers_background_runs() {
    let world = World::with_job("sleep 0.2; exit 4", &["run_in_background: true"]);
    world.sched(&["run", "--wait"]).exits(1).complains("exit code 4");
}

#[test]
fn a_background_failure_is_printed_once_by_the_next_tick() {
    let world = World::with_job("echo no space; exit 4", &["run_in_background: true", "cron: 0 10 * * *"]);
    world.tick(0).silent();
    crate::world::eventually(
        || world.tick(1).ok().err.contains("exit code 4 "),
        || "never printed".to_owned(),
    );
    world.tick(2).silent();
}

#[test]
fn a_signal_reaches_the_job_and_nothing_more_starts() {
    for (signal, name) in
        [(Signal::TERM, "TERM"), (Signal::INT, "INT"), (Signal::HUP, "HUP"), (Signal::QUIT, "QUIT")]
    {
        let world = World::with_events(&[
            event(
                "first",
                &format!("ulimit -c 0; trap 'touch trapped; exit 0' {name}; touch ready; $AWAIT_GO"),
                &["mutex: db"],
            ),
            event("second", "touch second", &[]),
        ]);
        let mut tick = world.start_tick(0);
        world.await_file("ready");
        tick.signal(signal);
        assert_eq!(tick.code(), 1);
        assert!(world.has("trapped") && !world.has("second") && !world.is_locked(), "{name}");
        assert_eq!(world.outcomes(), ["interrupted", "skipped"]);
        assert!(column(&world.history(), "reason")[1].contains("never started"));
    }
}

#[test]
fn a_killed_ticks_unstarted_claim_is_recorded_and_caught_up() {
    let world = World::with_events(&[
        event("first", "$NOTE_PIDS; $AWAIT_GO", &["cron: 0 10 * * *"]),
        event("second", "echo $SCHED_SLOT >> second", &["cron: 0 10 * * *", "catch_up: true"]),
    ]);
    let _tick = world.start_tick(0);
    crash(world.pids(0).0);
    world.tick(1).ok().complains("never started");
    world.tick(2).silent();
    assert_eq!(world.lines("second"), [minute(0)]);
    assert_eq!(world.outcomes(), ["lost", "skipped", "succeeded"]);
}

#[test]
fn a_job_inherits_no_ignored_signal() {
    let world = World::with_job("kill -USR1 $$; exit 0", &[]);
    world.shell("trap '' USR1 HUP; $SCHED run").exits(1).complains("killed by SIGUSR1");
    assert_eq!(world.history()[0]["signal"], 10);
}

#[test]
fn two_projects_of_one_user_do_not_collide() {
    let world = World::empty();
    for project in ["one/shop", "two/shop"] {
        world.write(
            &format!("{project}/schedules/a.yaml"),
            format!("events:\n{}", event("backup", "touch ran", &["mutex: db"])),
        );
        world.sched(&["run", "-s", &format!("{project}/schedules"), "--at", &minute(0)]).silent();
        assert!(world.has(&format!("{project}/ran")));
    }
    // Another way to the same project is the same project.
    world
        .shell(&format!(
            "ln -s one/shop link; rm link/ran; $SCHED run -s link/schedules/a.yaml --at {}",
            minute(0)
        ))
        .silent();
    assert!(!world.has("link/ran"));
}

fn received(args: &str, keys: &[&str]) -> Vec<String> {
    let world = World::with_job(" printf '%s\\0' first\n", &[&[&*format!("args: {args}")], keys].concat());
    let output = world.sched(&["test", "job"]).ok().out;
    output.split_terminator('\0').skip(1).map(String::from).collect()
}

#[test]
fn awkward_args_reach_the_job_unchanged() {
    let args = ["$(id)", "a;b", "it's \"x\"", "two\nlines", "100%", "*", "", "!", "~", "A=b", "#", "\\"];
    for shell in ["shell: /bin/sh", "shell: bash -o pipefail"] {
        assert_eq!(received(&serde_json::to_string(&args).unwrap(), &[shell]), args);
    }
    let map = "{--queue: mail, --force: , --id: [1, 2], -t: [a, b]}";
    assert_eq!(received(map, &[]), ["--queue=mail", "--force", "--id=1", "--id=2", "-t", "a", "-t", "b"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_args_reach_the_job_unchanged(args in prop::collection::vec("[^\\x00]{0,12}|[ -~\n]{0,12}", 0..12)) {
        let escaped = |arg: &String| arg.chars().map(|letter| format!("\\U{:08x}", u32::from(letter))).collect::<String>();
        let yaml: Vec<String> = args.iter().map(|arg| format!("\"{}\"", escaped(arg))).collect();
        prop_assert_eq!(received(&format!("[{}]", yaml.join(", ")), &[]), args);
    }
}

#[test]
fn tests_and_the_hook_of_a_run_that_cannot_start_get_the_last_success() {
    let note = "echo ${SCHED_LAST_SUCCESS-unset} >> learnt";
    for key in ["when", "on_failure"] {
        let world = World::with_job("echo $SCHED_SLOT > slot", &[&format!("{key}: {note}"), "env_file: env"]);
        world.write("env", "");
        world.tick(0).silent();
        let first_slot = world.lines("slot").pop();
        if key == "on_failure" {
            world.write("env", "no assignment");
        }
        world.tick(1).exits((key == "on_failure").into());
        assert_eq!(world.lines("learnt").pop(), first_slot, "{key}");
    }
}

#[test]
fn a_missing_folder_or_shell_fails_the_run() {
    for background in ["run_in_background: false", "run_in_background: true"] {
        let world = World::with_job("touch ran", &["cwd: gone", background]);
        world.tick(0).exits(1).complains("gone does not exist");
        assert!(!world.has("ran"));
        assert_eq!(world.outcomes(), ["failed"]);
        World::with_job("true", &["shell: no-such-shell", background])
            .tick(0)
            .exits(1)
            .complains("cannot start no-such-shell");
    }
}

#[test]
fn a_shell_is_found_by_the_jobs_own_path_as_a_shell_would_find_it() {
    let world = World::with_job("the command", &["shell: wrapper", "env: {PATH: 'gone:plain:bin:/bin'}"]);
    world.write("plain/wrapper", "not executable");
    world.tick(0).exits(1).complains("cannot start wrapper: Permission denied");
    world.write_program("bin/wrapper", "echo \"$@\" > ran");
    world.tick(1).silent();
    assert_eq!(world.lines("ran"), ["-c the command"]);
}

#[test]
fn without_a_state_only_unlocked_events_run() {
    let world = World::with_events(&[
        event("locked", "touch locked", &["without_overlapping: true"]),
        event("plain", "touch plain", &[]),
        event("detached", "touch detached", &["run_in_background: true"]),
    ]);
    world.write("state", "a file");
    world
        .tick(0)
        .exits(1)
        .complains(&world.path("state").to_string_lossy())
        .complains("shop/locked did not run");
    world.await_file("detached");
    assert!(world.has("plain") && !world.has("locked"));
}

#[test]
fn the_job_gets_its_folder_variables_and_input() {
    let command =
        "echo $PWD $CALLER $FILE $OWN $SCHED_APP $SCHED_EVENT $SCHED_ATTEMPT $SCHED_MUTEX $SCHED_RUN_ID; cat";
    let keys = ["cwd: sub", "env_file: .env", "env: {OWN: own}", "stdin: \"one\\ntwo\"", "mutex: db"];
    let world = World::with_job(command, &keys).set("CALLER", "caller").set("FILE", "caller");
    world.write("sub/file", "");
    world.write(".env", "\u{feff}# note\r\nexport FILE=\"from file\"\r\nOWN=file ");
    world.tick(0).silent();
    let (folder, id) = (world.path("sub").canonicalize().unwrap(), &column(&world.history(), "id")[0]);
    let expected = format!("{} caller from file own shop job 1 shop/db {id}\none\ntwo", folder.display());
    assert_eq!(world.sched(&["logs", id]).out, expected);
    assert_eq!(world.path("state").metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn when_skip_and_environments_decide_whether_it_runs() {
    let world = World::with_events(&[
        event("passes", "true", &["when: ['true', 'test -d schedules']", "skip: 'false'"]),
        event("when", "true", &["when: ['true', 'exit 3']"]),
        event("skip", "true", &["skip: ['false', 'true']"]),
        event("staged", "true", &["environments: staging"]),
        event("off", "true", &["enabled: false"]),
    ]);
    world.tick(0).silent();
    assert_eq!(world.outcomes(), ["succeeded", "skipped", "skipped"]);
    assert_eq!(world.history()[1]["reason"], "the `when` test `exit 3` gave exit code 3");
    world.sched(&["--env", "staging", "run", "--at", &minute(0)]).silent();
    assert_eq!(column(&world.history(), "event")[3..], ["staged"]);
    World::with_job("true", &["skip: no-such-program"]).tick(0).ok().complains("could not run");
    World::with_job("true", &["when: no-such-program"]).tick(0).exits(1).complains("could not run");
}

#[test]
fn a_dry_run_prints_commands_and_changes_nothing() {
    let world = World::with_events(&[
        event("due", "echo", &["args: [\"it's\"]", "when: touch tested", "send_output_to: out"]),
        event("later", "true", &["cron: 0 0 * * *"]),
    ]);
    let ran =
        world.sched(&["run", "--dry-run", "--at", &minute(0)]).ok().says("# later: would not run: not due");
    assert!(!world.has("state") && !world.has("tested") && !world.has("out"));
    world.shell(&ran.out).silent();
    assert_eq!(world.read("out"), "it's\n");
    world.tick(0).silent();
    world.sched(&["run", "--dry-run", "--at", &minute(0)]).says("served already");
}

#[test]
fn an_idle_tick_leaves_the_database_closed() {
    let world = World::with_job("true", &["cron: 0 0 1 1 *"]);
    // The first tick of a day does open it, so try again should midnight fall between the two.
    let closed = (0..2).any(|_| {
        world.shell("rm -rf state").ok();
        world.tick(0).silent();
        world.write("state/state.db", "not a database");
        world.tick(1).ok();
        world.read("state/state.db") == "not a database"
    });
    assert!(closed);
}

#[test]
fn an_upgrade_during_a_tick_does_not_stop_background_runs() {
    let world = World::with_events(&[
        event("deploy", "rm bin/sched", &["then_run: detached"]),
        event("detached", "touch done", &["frequency: never", "run_in_background: true"]),
    ]);
    world.shell(&format!("mkdir bin; cp {SCHED} bin; bin/sched run")).silent();
    world.await_file("done");
}

#[test]
fn each_different_error_of_the_state_is_reported_once() {
    let world = World::with_events(&["a", "b", "c"].map(|name| event(name, "echo output", &[])));
    world.tick(0).silent();
    world.shell("cd state && rm -r logs && touch logs && cd apps/* && rm tick && mkdir tick").ok();
    let errors = world.tick(1).exits(1).err;
    let count = |text| errors.lines().filter(|line| line.contains(text)).count();
    assert_eq!((count("/tick: "), count("/logs/"), errors.lines().count()), (1, 1, 2), "{errors}");
}
