//! A run's processes under other accounts, and as PID 1.

use rustix::process::{Signal, kill_process, kill_process_group};

use super::AS_NOBODY;
use crate::fleet::Redis;
use crate::processes::escapes::{Account, Escapes};
use crate::processes::with_worker;
use crate::scenarios::Kind;
use crate::world::{Ran, SCHED, World, crash, event, eventually, minute, pid_of};

#[test]
#[ignore = "needs root"]
fn an_ordinary_account_stops_every_escape() {
    let escapes = Escapes::with(Account::Nobody, &[], &[]);
    escapes.tick().line_up("wait", &[]).kill_each().all_ended_as("interrupted");
}

#[test]
#[ignore = "needs root"]
fn root_stops_every_escape_of_a_users_job() {
    Escapes::new(&["user: nobody"]).tick().line_up("replace", &[]).all_ended_as("interrupted");
}

#[test]
#[ignore = "needs root"]
fn as_pid_1_it_stops_every_escape() {
    let escapes = Escapes::new(&["cron: '@reboot'"]);
    let mut command = escapes.world.program("unshare");
    command.args(["--pid", "--kill-child", "--mount-proc", SCHED, "work", "--grace", "0s"]);
    let mut namespace = escapes.world.start_as("work", &mut command);
    escapes.line_up("wait", &[]);
    let children = format!("/proc/{0}/task/{0}/children", namespace.0.id());
    kill_process(pid_of(&std::fs::read_to_string(children).unwrap()), Signal::TERM).unwrap();
    escapes.all_ended_as("interrupted");
    assert_eq!(namespace.code(), 0);
}

#[test]
#[ignore = "needs root"]
fn with_another_namespaces_proc_the_jobs_group_is_still_stopped() {
    let world = with_worker(World::with_job("./worker w & wait", &["timeout: 2s", "kill_after: 100ms"]));
    let script = "$SCHED run; test -e signalled/w && flock -n workers/w true";
    world.shell(&format!("unshare --pid --fork python3 -c 'import os, sys; sys.exit(os.system(sys.argv[1]) > 0)' '{script}'")).ok();
}

/// Start times count in clock ticks, so it takes a few rounds for a job and its child to share one.
#[test]
#[ignore = "needs root"]
fn a_child_whose_pid_has_wrapped_around_is_stopped() {
    let last_pid = "/proc/sys/kernel/ns_last_pid";
    let child = "setsid env -i prlimit --locks=unlimited sleep 999 >/dev/null 2>&1";
    let world = World::with_job(&format!("echo 299 > {last_pid}; {child} & echo $$ $! > pids; wait"), &[]);
    let script = format!(
        "mkfifo pids
        for minute in 0 1 2 3 4 5 6 7 8 9; do
            echo $(($(cat /proc/sys/kernel/pid_max) - 100)) > {last_pid}
            $SCHED run --at 2026-01-05T10:0${{minute}}Z &
            read job child < pids
            test $child -lt $job || exit
            $SCHED kill job; wait
            grep -qs . /proc/$child/cmdline && echo $minute >> survivors
        done
        true"
    );
    Ran::of(world.program("unshare").args(["--pid", "--kill-child", "--mount-proc", "sh", "-c", &script]))
        .ok();
    assert_eq!(world.read("survivors"), "");
    assert_eq!(world.outcomes(), ["interrupted"; 10]);
}

/// `sched` runs as nobody, and its job starts a worker under yet another account, as `sudo` would.
fn world_with_foreign_worker(kind: Kind, keys: &[&str]) -> World {
    let keys = [keys, &["without_overlapping: true", "kill_after: 100ms"]].concat();
    let as_other = "setpriv --reuid=65533 env -i prlimit --locks=unlimited setsid";
    let command =
        format!("echo $PPID > parent; {as_other} bash -c 'exec ./worker w 100<&-' >/dev/null 2>&1 & wait");
    let world = with_worker(World::with_events(&[kind.event("job", &command, &keys)]));
    world.shell("chmod 777 .; cp $SCHED sched").ok();
    world
}

/// It may change its account, but not signal another's processes.
fn as_nobody(world: &World, arguments: &str) -> Ran {
    world.shell(&format!("{AS_NOBODY} --inh-caps=+setuid --ambient-caps=+setuid ./sched {arguments}"))
}

fn the_lock_outlasts_the_worker(world: &World, outcome: &str) {
    world.await_lines("started/w", 1);
    let pid = world.read("started/w").trim().to_owned();
    let named = format!("pid {pid}");
    eventually(|| as_nobody(world, "status").out.contains(&named), || as_nobody(world, "status").out);
    as_nobody(world, "status").exits(1).says("cannot be signalled");
    as_nobody(world, "kill job").exits(1).complains(&named);
    as_nobody(world, &format!("run --at {}", minute(1)));
    eventually(
        || world.outcomes().get(1).is_some_and(|outcome| outcome == "skipped"),
        || format!("{:?}", world.history()),
    );
    kill_process_group(pid_of(&pid), Signal::KILL).unwrap();
    world.await_outcomes(&[outcome, "skipped"]);
    eventually(
        || as_nobody(world, "list --json").out.contains("\"locked\": false"),
        || as_nobody(world, "list --json").out,
    );
    as_nobody(world, "status").hides("cannot be signalled");
}

#[test]
#[ignore = "needs root"]
fn a_process_that_cannot_be_signalled_keeps_the_lock_after_a_timeout() {
    let world = world_with_foreign_worker(Kind::Local, &["timeout: 3s"]);
    as_nobody(&world, &format!("run --at {}", minute(0))).ok();
    the_lock_outlasts_the_worker(&world, "interrupted");
}

#[test]
#[ignore = "needs root and redis-server"]
fn a_process_that_cannot_be_signalled_keeps_the_lock_after_kill() {
    let redis = Redis::start("");
    for (kind, supervisor_dies) in [(Kind::Local, false), (Kind::Local, true), (Kind::OneServer, false)] {
        let world = world_with_foreign_worker(kind, &[]).set("SCHED_REDIS_URL", &redis.url());
        as_nobody(&world, &format!("run --at {}", minute(0))).ok();
        world.await_lines("started/w", 1);
        if supervisor_dies {
            eventually(|| !world.history()[0]["pid"].is_null(), || "no pid".to_owned());
            crash(pid_of(&world.read("parent")));
        }
        as_nobody(&world, "kill job").exits(1);
        the_lock_outlasts_the_worker(&world, if supervisor_dies { "lost" } else { "interrupted" });
    }
}

#[test]
#[ignore = "needs root"]
fn only_root_can_raise_a_priority() {
    let world = World::with_events(&[event("job", "nice", &["nice: -5", "user: nobody"])]);
    world.shell("chmod 777 .; cp $SCHED sched; $SCHED test job").ok().says("-5");
    as_nobody(&world, "test job --state-dir other")
        .exits(1)
        .complains("only root can run a job with a `nice` below 0");
}
