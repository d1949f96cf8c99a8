//! What takes root to set up. Mounts are made in a namespace of the test's own.

mod daily_storm;
mod doctor;
mod fleet_storm;
mod generators;
mod host;
mod long_runs;
mod namespaces;
mod processes;
mod real_crons;
mod state;
mod storm;

use std::os::unix::fs::MetadataExt;

use rustix::process::{Signal, kill_process};

use crate::servers::HttpServer;
use crate::world::{AWAIT_GO, Ran, SCHED, World, column, event, eventually, minute, pid_of};

/// Shell text that runs what follows as an ordinary account.
const AS_NOBODY: &str = "setpriv --reuid=65534 --regid=65534 --clear-groups";

/// Runs the script with a volume of this size for the state. `tick N` serves a minute and notes its exit status.
fn on_small_volume(world: &World, size: &str, script: &str) -> Ran {
    let script = format!(
        "mkdir state; mount -t tmpfs -o size={size} none state || exit
        tick() {{ $SCHED run --at 2026-01-05T10:$(printf %02d $1)Z; echo $? >> codes; }}
        {script}"
    );
    Ran::of(world.program("unshare").args(["--mount", "sh", "-c", &script]))
}

#[test]
#[ignore = "needs root"]
fn a_job_its_tests_and_its_hooks_run_as_its_user() {
    let keys = [
        "user: nobody",
        "env_file: .env",
        "without_overlapping: true",
        "send_output_to: open/logs/out",
        "when: id -un > open/when",
        "after: echo $(id -un) $(cat $SCHED_LOG) > open/after",
    ];
    let command =
        "echo $(id -un) $(id -G) $USER ${ROOTS:-clean} $(ls /proc/$$/fd/ | grep -c ...) >/dev/stderr";
    let world = World::with_job(command, &keys).set("ROOTS", "secret");
    world.shell("chmod 755 .; mkdir -m 777 open; echo 'ROOTS=${ROOTS}' > .env").ok();
    world.tick(0).silent();
    assert_eq!(world.read("open/logs/out"), "nobody 65534 nobody clean 1\n");
    assert_eq!(
        world.read("open/when") + &world.read("open/after"),
        "nobody\nnobody nobody 65534 nobody clean 1\n"
    );
    assert_eq!(world.path("open/logs/out").metadata().unwrap().uid(), 65534);
}

#[test]
#[ignore = "needs root and strace"]
fn a_users_job_inherits_none_of_roots_descriptors_on_an_old_kernel() {
    let world = World::with_job("ls -l /proc/$$/fd/", &["user: nobody", "without_overlapping: true"]);
    let old_kernel = "strace -f -o trace -e trace=close_range -e inject=close_range:error=EINVAL";
    world.shell(&format!("chmod 755 .; echo secret > private; {old_kernel} $SCHED run 7< private")).silent();
    assert!(world.read("trace").contains("INJECTED"));
    world.sched(&["logs", "job"]).ok().says("/locks/").hides("private");
}

#[test]
#[ignore = "needs root"]
fn a_users_paths_are_opened_with_that_users_rights() {
    for key in ["send_output_to: open/link", "env_file: open/link", "cwd: private"] {
        let world = World::with_job("echo overwritten", &["user: nobody", key]);
        world.shell("chmod 755 .; mkdir -m 777 open; mkdir -m 700 private; echo A=1 > private/file; ln -s ../private/file open/link").ok();
        world.tick(0).exits(1).complains("Permission denied");
        assert_eq!(world.read("private/file"), "A=1\n");
    }
}

#[test]
#[ignore = "needs root"]
fn root_refuses_a_schedule_that_everyone_can_write() {
    let world = World::with_job("touch ran", &[]);
    world.shell("chmod 666 schedules/main.yaml; $SCHED run").exits(2).complains("everyone can write");
    assert!(!world.has("ran"));
}

#[test]
#[ignore = "needs root"]
fn on_a_full_disk_an_unlocked_job_runs_and_nothing_is_damaged() {
    let world = World::with_events(&[
        event("plain", "echo output; echo $SCHED_SLOT >> plain", &[]),
        event("locked", "echo $SCHED_SLOT >> locked", &["without_overlapping: true"]),
        event("paused", "touch paused", &[]),
    ]);
    let script =
        "$SCHED pause paused; tick 0; cat /dev/zero > state/filler; tick 1; rm state/filler; tick 2; tick 0
        cp -r state kept";
    on_small_volume(&world, "2m", script).ok().complains("shop/locked did not run");
    assert_eq!(world.lines("codes"), ["0", "1", "0", "0"]);
    assert_eq!((world.lines("plain").len(), world.lines("locked").len(), world.has("paused")), (3, 2, false));
    let store = rusqlite::Connection::open(world.path("kept/state.db")).unwrap();
    assert_eq!(store.pragma_query_value(None, "integrity_check", |row| row.get(0)), Ok("ok".to_owned()));
    assert_eq!(world.json(&["history", "--state-dir", "kept"]).len(), 6);
}

#[test]
#[ignore = "needs root"]
fn on_a_full_disk_an_undelivered_alert_is_not_repeated_after_each_run() {
    let server = HttpServer::start();
    let keys = ["frequency: everySecond", "env_file: .env", "alert_webhook: ${HOOK}"];
    let world = World::with_job("echo >> ran; false", &keys);
    world.write(".env", format!("HOOK={}/broken", server.url));
    let script = format!(
        "mkdir state; mount -t tmpfs -o size=2m none state || exit
        ({AWAIT_GO}; cat /dev/zero > state/filler; touch full) &
        exec $SCHED work"
    );
    let _work = world.start_as("work", world.program("unshare").args(["--mount", "sh", "-c", &script]));
    let await_runs = |count| world.await_lines("ran", world.lines("ran").len() + count);
    server.await_requests(1);
    world.go();
    world.await_file("full");
    await_runs(2);
    world.write(".env", format!("HOOK={}/heard", server.url));
    await_runs(4);
    // The start of a minute retries it.
    assert!(server.targets().iter().filter(|target| target.ends_with("/heard")).count() <= 1);
}

#[test]
#[ignore = "needs root"]
fn a_locked_job_that_fills_the_disk_is_not_retried_unrecorded() {
    let keys = ["without_overlapping: true", "retries: 1", "retry_delay: 1ms"];
    let world =
        World::with_job("echo $SCHED_ATTEMPT >> ran; cat /dev/zero 2>/dev/null > state/filler", &keys);
    on_small_volume(&world, "2m", "$SCHED run").exits(1).complains("could not start");
    assert_eq!(world.lines("ran"), ["1"]);
}

#[test]
#[ignore = "needs root"]
fn as_pid_1_a_tick_waits_for_background_runs() {
    let world = World::with_job("sleep 0.3; touch done; exit 3", &["run_in_background: true"]);
    world.shell("unshare --pid --fork --mount-proc $SCHED run").exits(1).complains("exit code 3");
    assert!(world.has("done"));
}

#[test]
#[ignore = "needs root"]
fn as_pid_1_work_reaps_orphans_and_loses_no_exit_status() {
    let world = World::with_events(&[
        event("orphans", "for i in 1 2 3 4 5 6; do (true &); done; exit 7", &["frequency: everySecond"]),
        event(
            "zombies",
            "grep -l 'State:.Z' /proc/[0-9]*/status | tr '\\n' ' ' >> zombies; echo >> zombies",
            &["frequency: everySecond"],
        ),
    ]);
    let mut namespace = world.start_as(
        "work",
        world.program("unshare").args(["--pid", "--kill-child", "--mount-proc", SCHED, "work"]),
    );
    world.await_lines("zombies", 4);
    let children = format!("/proc/{0}/task/{0}/children", namespace.0.id());
    let init = pid_of(&std::fs::read_to_string(children).unwrap());
    kill_process(init, Signal::USR2).unwrap();
    world.await_text("work.out", "reloaded the schedule");
    kill_process(init, Signal::TERM).unwrap();
    assert_eq!(namespace.code(), 0);
    let looks = world.lines("zombies");
    assert!(looks[1].split_whitespace().all(|zombie| !looks[3].contains(zombie)), "{looks:?}");
    let mut codes = column(&world.json(&["history", "orphans"]), "exit_code");
    codes.retain(|code| code != "null");
    assert!(codes.len() >= 3 && codes.iter().all(|code| code == "7"), "{codes:?}");
}

#[test]
#[ignore = "needs root"]
fn reboot_runs_once_in_each_container() {
    for mounts in ["--mount-proc", ""] {
        let world = World::with_job("echo >> ran", &["cron: '@reboot'"]);
        let container = |script: &str| format!("unshare --pid --fork {mounts} sh -c '{script}'");
        (0..5).for_each(|_| world.shell(&container("$SCHED run && $SCHED run && sleep 0.02")).silent());
        assert_eq!(world.lines("ran").len(), 5, "one after another, {mounts}");
        let ticks = container("for n in 1 2 3 4 5 6 7 8; do $SCHED run; sleep 0.02; done");
        world.shell(&format!("{ticks} & {ticks}; wait")).silent();
        assert_eq!(world.lines("ran").len(), 7, "side by side, {mounts}");
    }
}

#[test]
#[ignore = "needs root"]
fn runs_that_get_no_thread_or_process_are_recorded_as_failed() {
    // The limit counts all of an account's processes, so this test has an account to itself.
    let limited =
        |limit| format!("prlimit --nproc={limit} setpriv --reuid=64123 --regid=64123 --clear-groups ./sched");
    let world = World::with_job("exec flock held true", &["frequency: everySecond"]);
    world.shell("chmod 777 .; cp $SCHED sched; install -m 666 /dev/null held").ok();
    let held = std::fs::File::open(world.path("held")).unwrap();
    held.lock().unwrap();
    let mut work =
        world.start_as("work", world.program("sh").args(["-c", &format!("exec {} work", limited(9))]));
    let failures = || world.outcomes().iter().filter(|outcome| *outcome == "failed").count();
    eventually(|| failures() >= 3, || world.read("work.err"));
    held.unlock().unwrap();
    work.signal(Signal::TERM);
    assert_eq!(work.code(), 0);
    let open = || {
        let store = world.database();
        store.query_row("SELECT count(*) FROM open_runs", [], |row| row.get::<_, i64>(0)).unwrap()
    };
    assert_eq!(open(), 0);

    world.schedule(&format!("app: shop\nevents:\n{}", event("job", "true", &["run_in_background: true"])));
    for limit in 1..=3 {
        world
            .shell(&format!("{} run --at {}", limited(limit), minute(limit)))
            .exits(1)
            .complains("could not start");
        assert_eq!((open(), &world.history().pop().unwrap()["outcome"]), (0, &"failed".into()), "{limit}");
    }
}

#[test]
#[ignore = "needs root"]
fn a_crontab_runs_under_an_account_with_no_passwd_entry_and_no_state_folder() {
    for home in ["-u HOME", "HOME=/"] {
        let world = World::empty();
        world.write("tab", "* * * * * pwd >> $TMPDIR/folders\n");
        let sched = format!(
            "env -u SCHED_STATE_DIR {home} setpriv --reuid=64125 --regid=64125 --clear-groups ./sched"
        );
        let tick = format!("{sched} run --wait --at {} --crontab tab --dialect busybox", minute(0));
        world.shell(&format!("chmod 777 .; cp $SCHED sched; {tick} && {tick}")).silent();
        assert_eq!(world.lines("folders"), ["/"]);
        world.shell(&format!("chown 0 sched-64125; {tick}")).exits(2).complains("give --state-dir");
    }
}
