//! A run's processes: which are stopped with it, which are not, and what they use.

pub mod escapes;
mod resources;

use rustix::process::{Signal, kill_process, kill_process_group};

use crate::world::{World, await_death, column, crash, event, eventually, is_alive, pid_of};

/// It notes TERM and goes on. `workers/NAME` is locked for as long as it or its child lives.
pub const WORKER: &str = "#!/bin/sh
cd \"${0%/*}\"
PATH=/usr/bin:/bin
exec 9> workers/$1
flock 9
trap '' PIPE
trap \"true > signalled/$1\" TERM HUP
echo $$ > started/$1
while [ -e schedules ]; do sleep 0.5 & wait $!; done
";

/// Starts `$W` with no parent, session, variable or descriptor of the job's.
pub const HIDDEN: &str = "(env -i setsid bash -c 'exec $0 $1 100<&-' $W >/dev/null 2>&1 &)";

const BACKGROUND: [&str; 3] = ["without_overlapping: true", "run_in_background: true", "kill_after: 100ms"];

pub fn with_worker(world: World) -> World {
    world.write_program("worker", WORKER);
    world.shell("mkdir -m 777 workers started signalled").ok();
    world
}

#[track_caller]
fn assert_untouched(world: &World, worker: &str) {
    world.shell(&format!("flock -n workers/{worker} true")).exits(1);
    assert!(!world.has(&format!("signalled/{worker}")), "{worker} got a signal");
}

#[test]
fn what_an_earlier_run_or_a_hook_left_behind_is_not_stopped() {
    for daemon in ["($W &)", "(setsid $W &)", HIDDEN, "(env -i prlimit --locks=unlimited setsid $W &)"] {
        let leave = |name| format!("W=\"$PWD/worker {name}\"; {daemon}");
        let command = format!("if mkdir first; then {}; else $NOTE_PIDS; $AWAIT_GO; fi", leave("earlier"));
        let hook = |key, name| format!("{key}: {:?}", format!("[ ! -e first ] || {{ {}; }}", leave(name)));
        let hooks = [hook("before", "hook"), hook("when", "test")];
        let world =
            with_worker(World::with_job(&command, &[&BACKGROUND[..], &[&hooks[0], &hooks[1]]].concat()));
        world.tick(0).silent();
        world.await_outcomes(&["succeeded"]);
        eventually(|| !world.is_locked(), || "a daemon keeps the lock".to_owned());
        world.tick(1).silent();
        world.pids(0);
        ["earlier", "hook", "test"].iter().for_each(|name| world.await_file(&format!("started/{name}")));
        world.sched(&["kill", "job"]).ok();
        ["earlier", "hook", "test"].iter().for_each(|name| assert_untouched(&world, name));
    }
}

#[test]
fn another_run_of_the_same_supervisor_is_not_stopped() {
    let command = format!("W=\"$PWD/worker $SCHED_EVENT\"; {HIDDEN}; $AWAIT_GO");
    let world =
        with_worker(World::with_events(&["a", "b", "c"].map(|name| event(name, &command, &BACKGROUND))));
    world.tick(0).silent();
    ["a", "b", "c"].iter().for_each(|name| world.await_file(&format!("started/{name}")));
    world.sched(&["kill", "b"]).ok();
    world.shell("flock -n workers/b true").ok();
    ["a", "c"].iter().for_each(|name| assert_untouched(&world, name));
}

#[test]
fn runs_that_a_job_starts_through_sched_are_not_its_processes() {
    let other = |name| event(name, &format!("exec ./worker {name}"), &["frequency: never"]);
    let command = "$SCHED trigger triggered; $SCHED test tested >/dev/null & $AWAIT_GO";
    let world = with_worker(World::with_events(&[
        event("job", command, &BACKGROUND),
        other("triggered"),
        other("tested"),
    ]));
    world.tick(0).silent();
    ["triggered", "tested"].iter().for_each(|name| world.await_file(&format!("started/{name}")));
    world.sched(&["kill", "job"]).ok();
    ["triggered", "tested"].iter().for_each(|name| assert_untouched(&world, name));
    assert_eq!(world.outcomes(), ["interrupted", "running", "running"]);
}

#[test]
fn a_reused_pid_is_not_signalled() {
    let world = with_worker(World::with_job("$NOTE_PIDS; $AWAIT_GO", &[BACKGROUND[1], "timeout: 1h"]));
    world.tick(0).silent();
    world.crash_first_run();
    let stranger = world.start_as("stranger", world.program("./worker").arg("stranger"));
    world.await_file("started/stranger");
    let store = world.database();
    let reuse = "UPDATE open_runs SET pid = ?1, tree = json_set(tree, '$.leader.pid', ?1, '$.leader.started', 1), deadline = 0";
    assert_eq!(store.execute(reuse, [stranger.0.id()]), Ok(1));
    world.sched(&["kill", "job"]).ok().says("is not running");
    world.tick(0).ok().hides("stopping");
    assert_untouched(&world, "stranger");
}

fn lost_run_with_hidden_worker() -> World {
    let world = with_worker(World::with_job(
        &format!("W=\"$PWD/worker w\"; {HIDDEN}; $NOTE_PIDS; $AWAIT_GO"),
        &BACKGROUND,
    ));
    world.tick(0).silent();
    world.await_lines("started/w", 1);
    world.crash_first_run();
    world
}

#[test]
fn a_lost_runs_lock_lasts_until_a_child_that_closed_it_has_ended() {
    let world = lost_run_with_hidden_worker();
    world.tick(1).ok();
    assert_eq!((world.outcomes(), world.is_locked()), (vec!["lost".to_owned(), "skipped".to_owned()], true));
    kill_process_group(pid_of(&world.read("started/w")), Signal::KILL).unwrap();
    eventually(|| !world.is_locked(), || "still locked".to_owned());
}

#[test]
fn a_job_that_forks_as_fast_as_it_can_is_stopped() {
    let command =
        "trap '' TERM; exec 9> busy; flock 9; while [ -e schedules ]; do (env -i setsid sleep 5 &); done";
    let world = World::with_job(command, &["timeout: 300ms", "kill_after: 50ms"]);
    world.tick(0).exits(1).complains("timed out after").hides("ran past");
    world.shell("flock -n busy true").ok();
}

#[test]
fn the_library_stops_the_whole_tree_too() {
    let world = with_worker(World::new(""));
    let mut schedule = sched::Schedule::new("shop").base(world.root()).state_dir(world.path("state"));
    let command = format!("W=\"$PWD/worker w\"; {HIDDEN}; sleep 30");
    schedule.exec("job", command).every_minute().set("timeout", ["3s"]).set("kill_after", ["500ms"]);
    assert_eq!(schedule.tick().unwrap().runs[0].outcome, sched::Outcome::TimedOut);
    assert!(world.has("signalled/w"));
    world.shell("flock -n workers/w true").ok();
}

fn reason_of_lost_run(world: &World) -> String {
    column(&world.history(), "reason").remove(0)
}

#[test]
fn the_record_of_a_lost_run_says_that_its_output_ended_the_job() {
    let world = World::with_job("$NOTE_PIDS; $AWAIT_GO; echo output; touch done", &BACKGROUND);
    world.tick(0).silent();
    let (supervisor, job) = world.pids(0);
    crash(supervisor);
    world.go();
    await_death(job);
    world.tick(0).ok().complains("the job ended too, perhaps unfinished").hides("went on");
    assert!(!world.has("done") && reason_of_lost_run(&world).contains("SIGPIPE"));
}

#[test]
fn a_job_that_is_said_to_have_gone_on_can_still_print() {
    let keys = [BACKGROUND[1], "send_output_to: out"];
    let world = World::with_job("echo early; $NOTE_PIDS; $AWAIT_GO; echo late; touch done", &keys);
    world.tick(0).silent();
    let (supervisor, job) = world.pids(0);
    world.await_text("out", "early");
    crash(supervisor);
    world.tick(0).ok().complains("the job itself went on");
    world.go();
    world.await_file("done");
    world.await_text("out", "early\nlate\n");
    await_death(job);
    world.tick(0).silent();
    assert_eq!(
        reason_of_lost_run(&world),
        "its supervisor died; the job ended later, with an unknown result"
    );
}

#[test]
fn the_record_of_a_lost_run_says_who_stopped_its_job() {
    let world = World::with_job("$NOTE_PIDS; $AWAIT_GO", &BACKGROUND);
    world.tick(0).silent();
    let (supervisor, job) = world.pids(0);
    kill_process(supervisor, Signal::KILL).unwrap();
    await_death(supervisor);
    world.tick(0).ok();
    world.sched(&["kill", "job"]).ok();
    assert!(!is_alive(job));
    world.tick(0).silent();
    assert_eq!(reason_of_lost_run(&world), "its supervisor died; later stopped by `sched kill`");
}

#[test]
#[ignore = "needs python3"]
fn one_who_checks_a_lost_runs_lock_is_not_taken_for_its_process() {
    let world = lost_run_with_hidden_worker();
    // As `sched list` does, but for longer.
    let check = "import fcntl, glob, time; lock = open(glob.glob('state/locks/*.lock')[0]); fcntl.flock(lock, fcntl.LOCK_EX); \
                 open('checking', 'w'); time.sleep(99)";
    let mut checker = world.start_as("checker", world.program("python3").args(["-c", check]));
    world.await_file("checking");
    world.sched(&["kill", "job"]).ok();
    assert!(world.has("signalled/w") && checker.0.try_wait().unwrap().is_none());
}
