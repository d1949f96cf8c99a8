//! Each way in which a child gets away from its job, against each way of stopping the job.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::{Signal, geteuid, kill_process};

use super::{HIDDEN, WORKER};
use crate::fleet::Redis;
use crate::world::{PAST, Ran, Running, World, crash, event, eventually, minute, pid_of};

/// `$W` is the worker's command. The job goes on after each of these.
const ESCAPES: &[(&str, &str)] = &[
    ("plain", "$W"),
    ("background", "$W &"),
    ("timeout", "timeout 1h $W"),
    ("job-control", "bash -c 'set -m; $0 $1 & wait' $W"),
    ("setsid", "setsid $W & wait"),
    ("nohup", "(nohup $W >/dev/null 2>&1 &)"),
    ("double-fork", "setsid --fork $W"),
    ("no-variables", "(env -i setsid $W &)"),
    ("no-sign-at-all", HIDDEN),
    ("no-mark", "(env -i prlimit --locks=unlimited setsid $W &)"),
    ("only-the-lock", "(env -i prlimit --locks=unlimited setsid $W >/dev/null 2>&1 &)"),
    (
        "only-its-parent",
        "env -i prlimit --locks=unlimited setsid bash -c 'exec $0 $1 100<&-' $W >/dev/null 2>&1 & wait",
    ),
    (
        "stopped",
        "setsid $W & until [ -e started/$SCHED_EVENT ]; do sleep 0.1; done; kill -STOP $!; while [ -e schedules ]; do sleep 1; done; kill -CONT $!",
    ),
    ("terminal", "SHELL=/bin/sh script -qec \"setsid --wait $W\" /dev/null"),
    ("tmux", "SHELL=/bin/sh tmux -S tmux/$SCHED_EVENT new-session -d \"setsid --fork $W; sleep 30\""),
    ("php", "php -r 'exec(\"setsid $argv[1] $argv[2] >/dev/null 2>&1 &\");' $W"),
    (
        "perl",
        "perl -MPOSIX -e 'fork and exit; setsid; fork and exit; POSIX::close($_) for 0..200; %ENV = (); exec @ARGV' $W",
    ),
    (
        "python",
        "python3 -c 'import subprocess as s, sys; \
         s.Popen(sys.argv[1:], env={}, start_new_session=True, stdout=s.DEVNULL, stderr=s.DEVNULL)' $W",
    ),
    (
        "node",
        "node -e 'require(\"child_process\").spawn(process.argv[1], process.argv.slice(2), \
         {detached: true, stdio: \"ignore\", env: {}}).unref()' $W",
    ),
];

const ESCAPES_OF_ROOT: &[(&str, &str)] = &[
    ("su", "su -s /bin/sh nobody -c \"$W\""),
    ("su-login-daemon", "su - -s /bin/sh nobody -c \"nohup $W >/dev/null 2>&1 &\""),
    ("runuser", "/usr/sbin/runuser -u nobody -- setsid $W"),
    ("setpriv", "(env -i setpriv --reuid=65534 --regid=65534 --clear-groups setsid $W >/dev/null 2>&1 &)"),
];

/// Dozens of jobs that polled faster would starve the other tests.
const AWAIT_GO_SLOWLY: &str = "while [ ! -e go ] && [ -e schedules ]; do sleep 1; done";

#[derive(Clone, Copy, PartialEq)]
pub enum Account {
    Own,
    Nobody,
}

/// A job for each escape, and behind each a run that waits for its lock and then looks for its worker.
pub struct Escapes {
    pub world: World,
    names: Vec<&'static str>,
    account: Account,
    /// Keys for the jobs and for the runs behind them.
    shared_keys: Vec<&'static str>,
    _redis: Option<Redis>,
    _turn: MutexGuard<'static, ()>,
}

/// Each has hundreds of processes, so only two go on at once.
fn await_turn() -> MutexGuard<'static, ()> {
    static TURNS: [Mutex<()>; 2] = [Mutex::new(()), Mutex::new(())];
    static ARRIVED: AtomicUsize = AtomicUsize::new(0);
    TURNS[ARRIVED.fetch_add(1, Ordering::Relaxed) % 2].lock().unwrap_or_else(PoisonError::into_inner)
}

impl Escapes {
    pub fn new(keys: &[&str]) -> Self {
        Self::with(Account::Own, &[], keys)
    }

    fn shared(key: &'static str) -> Self {
        Self::with(Account::Own, &[key], &[])
    }

    pub fn with(account: Account, shared_keys: &[&'static str], keys: &[&str]) -> Self {
        let turn = await_turn();
        let redis = (!shared_keys.is_empty()).then(|| Redis::start(""));
        let world = World::empty()
            .set("SCHED_REDIS_URL", &redis.as_ref().map(Redis::url).unwrap_or_default())
            .set("SCHED_REDIS_LEASE", "12s");
        world.write_program("worker", WORKER);
        world.shell("chmod 777 .; mkdir -m 777 workers started signalled checked tmux; cp $SCHED sched").ok();
        let as_root = geteuid().is_root() && account == Account::Own && !keys.contains(&"user: nobody");
        let escapes: Vec<_> = ESCAPES.iter().chain(ESCAPES_OF_ROOT.iter().filter(|_| as_root)).collect();
        let mut keys = [keys, shared_keys, &["without_overlapping: true", "kill_after: 2s"]].concat();
        keys.extend(Some(PAST).filter(|_| !keys.iter().any(|key| key.starts_with("cron:"))));
        let job = |(name, escape): &&(&str, &str)| {
            let grow = "[ ! -e go ] || (head -c 110M /dev/zero; sleep 30) | tail";
            let command = format!(
                "echo $PPID > parent; W=\"$PWD/worker {name}\"; ({escape}\n) & {AWAIT_GO_SLOWLY}; {grow}; wait"
            );
            event(name, &command, &keys)
        };
        let head = "app: shop\ndefaults: {run_in_background: true, timezone: UTC}\nevents:\n";
        world.schedule(&format!("{head}{}", escapes.iter().map(job).collect::<String>()));
        let names = escapes.iter().map(|(name, _)| *name).collect();
        Self { world, names, account, shared_keys: shared_keys.to_vec(), _redis: redis, _turn: turn }
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.world.program("setpriv");
        if self.account == Account::Nobody {
            command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
        }
        command.arg("./sched").args(arguments);
        command
    }

    pub fn sched(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        self.world.start_as(arguments[0], &mut self.command(arguments))
    }

    pub fn tick(&self) -> &Self {
        self.sched(&["run", "--at", &minute(0)]).ok();
        self
    }

    #[track_caller]
    fn await_all_in(&self, folder: &str) {
        let missing = || {
            self.names.iter().filter(|name| !self.world.has(&format!("{folder}/{name}"))).collect::<Vec<_>>()
        };
        eventually(|| missing().is_empty(), || format!("not {folder}: {:?}", missing()));
    }

    /// Once every worker runs, starts the runs that take each lock at the first moment.
    pub fn line_up(&self, on_overlap: &str, flags: &[&str]) -> &Self {
        self.await_all_in("started");
        let check = |name: &&str| {
            let keys = [&format!("mutex: {name}"), &format!("on_overlap: {on_overlap}"), PAST];
            let sharing = self.shared_keys.iter().map(|_| "on_one_server: true");
            let keys: Vec<&str> = keys.into_iter().chain(sharing).collect();
            let command =
                format!("flock -n workers/{name} true || echo {name} >> overlaps; touch checked/{name}");
            event(&format!("after-{name}"), &command, &keys)
        };
        let head = "app: shop\ndefaults: {run_in_background: true, timezone: UTC}\nevents:\n";
        self.world
            .write("checks.yaml", format!("{head}{}", self.names.iter().map(check).collect::<String>()));
        self.sched(&[&["run", "--schedule", "checks.yaml", "--at", &minute(1)], flags].concat()).ok();
        self
    }

    pub fn kill_each(&self) -> &Self {
        let kills: Vec<_> = self.names.iter().map(|name| self.start(&["kill", name])).collect();
        for mut kill in kills {
            assert_eq!(kill.code(), 0, "{}", self.world.read("kill.err"));
        }
        self
    }

    fn supervisor(&self) -> rustix::process::Pid {
        pid_of(&self.world.read("parent"))
    }

    /// Every worker got TERM, and was gone before its lock was free.
    #[track_caller]
    pub fn all_ended_as(&self, outcome: &str) {
        self.await_all_in("checked");
        assert_eq!(self.world.read("overlaps"), "");
        self.await_all_in("signalled");
        let outcomes = || {
            let history: Vec<serde_json::Value> = self.sched(&["history", "--json"]).json();
            let jobs = history.iter().filter(|run| self.names.iter().any(|name| run["event"] == *name));
            jobs.map(|run| run["outcome"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
        };
        eventually(|| outcomes() == vec![outcome; self.names.len()], || format!("{:?}", outcomes()));
    }
}

macro_rules! ways_of_stopping {
    ($($name:ident $body:block)*) => {$(
        #[test]
        #[ignore = "needs php, node, perl, python3, tmux and redis-server"]
        fn $name() $body
    )*};
}

ways_of_stopping! {
    timeout {
        Escapes::new(&["timeout: 15s"]).tick().line_up("wait", &[]).all_ended_as("timed_out");
    }
    kill {
        Escapes::new(&[]).tick().line_up("wait", &[]).kill_each().all_ended_as("interrupted");
    }
    replace {
        Escapes::new(&[]).tick().line_up("replace", &[]).all_ended_as("interrupted");
    }
    memory_limit {
        let escapes = Escapes::new(&["memory_limit: 100M"]);
        escapes.tick().line_up("wait", &[]).world.go();
        escapes.all_ended_as("failed");
    }
    term_to_a_tick {
        let escapes = Escapes::new(&[]);
        let tick = escapes.start(&["run", "--wait", "--at", &minute(0)]);
        escapes.line_up("wait", &[]);
        tick.signal(Signal::TERM);
        escapes.all_ended_as("interrupted");
    }
    term_to_a_detached_supervisor {
        let escapes = Escapes::new(&[]);
        kill_process(escapes.tick().line_up("wait", &[]).supervisor(), Signal::TERM).unwrap();
        escapes.all_ended_as("interrupted");
    }
    term_to_work {
        let escapes = Escapes::new(&["cron: '@reboot'"]);
        let mut work = escapes.start(&["work", "--grace", "0s"]);
        escapes.line_up("wait", &[]);
        work.signal(Signal::TERM);
        escapes.all_ended_as("interrupted");
        assert_eq!(work.code(), 0);
    }
    a_later_tick_after_the_supervisor_died {
        let escapes = Escapes::new(&["timeout: 1h"]);
        crash(escapes.tick().line_up("wait", &[]).supervisor());
        let store = escapes.world.database();
        store.execute("UPDATE open_runs SET deadline = deadline - 3600000", []).unwrap();
        escapes.sched(&["run", "--at", &minute(0)]).complains("it is past its timeout");
        escapes.all_ended_as("lost");
    }
    kill_after_the_supervisor_died {
        let escapes = Escapes::new(&[]);
        crash(escapes.tick().line_up("wait", &[]).supervisor());
        escapes.kill_each().all_ended_as("lost");
    }
    kill_on_an_executor {
        let escapes = Escapes::shared("route: first");
        let _executor = escapes.start(&["work", "--executor", "--node", "a", "--state-dir", "executor"]);
        escapes.world.await_text("work.out", "joined shop");
        escapes.tick().line_up("wait", &[]).kill_each().all_ended_as("interrupted");
    }
    a_lease_that_lapses {
        let escapes = Escapes::shared("on_one_server: true");
        let frozen = escapes.tick().line_up("wait", &["--state-dir", "other-host"]).supervisor();
        kill_process(frozen, Signal::STOP).unwrap();
        escapes.await_all_in("checked");
        crash(frozen);
        escapes.all_ended_as("lost");
    }
}

#[test]
fn in_the_foreground_three_ticks_leave_no_worker() {
    for escape in ["timeout 1h $W; true", "setsid $W & wait", &format!("{HIDDEN}; $AWAIT_GO")] {
        let keys = ["without_overlapping: true", "timeout: 1s", "kill_after: 100ms"];
        let world = World::with_job(&format!("W=\"$PWD/worker $SCHED_RUN_ID\"; {escape}"), &keys);
        world.write_program("worker", WORKER);
        world.shell("mkdir workers started signalled").ok();
        (0..3).for_each(|number| drop(world.tick(number).exits(1).complains("timed out")));
        assert_ne!(fs::read_dir(world.path("started")).unwrap().count(), 0);
        world.shell("for worker in workers/*; do flock -n $worker true || exit; done").ok();
    }
}
