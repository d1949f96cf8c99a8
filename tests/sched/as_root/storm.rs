//! The fault storm: overlapping ticks and `work` serve a schedule while things break at random.
//!
//! `STORM_SLOTS` and `STORM_SEED` make it longer or different. The seed fixes the order of the
//! faults; what each one hits also depends on the machine's pace. It runs in namespaces of its own,
//! so every process that it can see is one that it started, and the disk that it fills is its own.

use std::collections::HashSet;
use std::process::{Child, Command};
use std::time::Duration;
use std::{env, fs};

use chrono::{DateTime, Utc};
use rustix::process::{Signal, kill_process, kill_process_group};

use super::storm_audit::wrong_results;
use super::storm_verdict::{Excuses, Violation, claimed_slots, violations};
use crate::clock::with_clock;
use crate::fleet::Redis;
use crate::upgrade::RELEASED;
use crate::world::{Ran, SCHED, World, event, eventually, pid_of};

/// Each job writes a line at its start and at its end. The order of the lines is the order in time.
/// A kill can cut a write short, so each entry is marked at both ends.
const TRACE: &str =
    "echo @ begin $SCHED_RUN_ID $SCHED_EVENT $SCHED_SLOT $SCHED_ATTEMPT ${SCHED_MUTEX:--} . >> trace";
const END: &str = "echo @ end $SCHED_RUN_ID . >> trace";

const FAST: &str = "cron: '*/5 * * * * *'";
const LOCKED: &str = "without_overlapping: true";
const DETACHED: &str = "run_in_background: true";

/// A name, what the job does between its two lines of the trace, and its keys.
const EVENTS: [(&str, &str, &[&str]); 17] = [
    ("plain", "true", &["cron: '*/2 * * * * *'"]),
    ("chatty", "echo some output", &[FAST, DETACHED]),
    ("locked", "sleep 0.01", &[FAST, LOCKED]),
    ("detached", "sleep 0.02", &[FAST, LOCKED, DETACHED]),
    ("left", "sleep 0.01", &[FAST, "mutex: pair"]),
    ("right", "echo output; sleep 0.01", &[FAST, "mutex: pair", DETACHED]),
    ("waits", "sleep 0.03", &["cron: '*/20 * * * * *'", "on_overlap: wait", DETACHED]),
    ("replaces", "sleep 0.3", &["on_overlap: replace", DETACHED]),
    (
        "retries",
        "test $SCHED_ATTEMPT = 2 || exit",
        &["cron: '*/20 * * * * *'", LOCKED, "retries: 1", "retry_delay: 10ms"],
    ),
    ("overdue", "sleep 1", &[LOCKED, DETACHED, "timeout: 100ms"]),
    ("catches-up", "true", &["cron: '*/3 * * * *'", "catch_up: true"]),
    ("catches-up-locked", "sleep 0.05", &["cron: '*/2 * * * *'", "catch_up: true", LOCKED, DETACHED]),
    ("hooked", "sleep 0.01", &[LOCKED, "before: 'true'", "after: 'true'"]),
    ("tested", "true", &["when: 'true'"]),
    ("own-group", "timeout 9 sh escaped $SCHED_RUN_ID", &[LOCKED, DETACHED, "timeout: 100ms"]),
    ("own-session", "setsid sh escaped $SCHED_RUN_ID & wait", &["on_overlap: replace", DETACHED]),
    (
        "daemon",
        "(env -i setsid sh escaped $SCHED_RUN_ID >/dev/null 2>&1 &); sleep 1",
        &[LOCKED, DETACHED, "timeout: 100ms"],
    ),
];

/// A child that has left its job's group. It writes a line if nothing stops it.
const ESCAPED: &str = "sleep 0.8; echo @ survived $1 . >> trace";

/// Each leaves the folder's copy of the claims, without which a slot may be served again.
const STATE_FAULTS: [&str; 8] = [
    "dd if=/dev/zero of=state/state.db bs=100 count=1 conv=notrunc",
    "dd if=one of=state/state.db bs=4096 skip=$PAGE seek=$PAGE count=1 conv=notrunc",
    "truncate -s $((PAGE * 3000)) state/state.db",
    "rm state/state.db*",
    "rm state/state.db-wal state/state.db-shm",
    "cp backup state/state.db",
    "cp backup state/copy && mv state/copy state/state.db",
    "rm -r state/live",
];

/// What a storm serves.
pub(super) struct Workload {
    /// Top-level keys.
    pub head: String,
    /// As in [`EVENTS`]. One is named `plain`.
    pub events: Vec<(String, String, Vec<String>)>,
    /// With it, ticks come from two hosts, and `work` is an executor.
    pub redis: Option<Redis>,
}

impl Workload {
    fn usual() -> Self {
        let owned = |(name, work, keys): (&str, &str, &[&str])| {
            (name.to_owned(), work.to_owned(), keys.iter().map(ToString::to_string).collect())
        };
        Self { head: String::new(), events: EVENTS.map(owned).into(), redis: None }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum DisabledCheck {
    None,
    /// The database forgets each claim at once.
    Claims,
    /// Each job releases its own lock.
    Locks,
    /// The binary is the last release, which stops only a job's process group.
    Tree,
}

pub(super) struct Storm {
    pub world: World,
    pub workload: Workload,
    random: fastrand::Rng,
    disabled: DisabledCheck,
    /// How far the clock of every `sched` is set off, in seconds.
    offset: i64,
    /// Each with the minute that it serves.
    ticks: Vec<(Child, i64)>,
    work: Option<Child>,
    /// Steps until the disk is freed.
    full_for: u32,
    /// Whether it also damages and deletes the state.
    harms_state: bool,
    state_faults: u32,
    excuses: Excuses,
}

impl Storm {
    fn new(seed: u64, disabled: DisabledCheck) -> Self {
        Self::with(seed, disabled, Workload::usual())
    }

    pub fn of(seed: u64, workload: Workload) -> Self {
        Self::with(seed, DisabledCheck::None, workload)
    }

    fn with(seed: u64, disabled: DisabledCheck, workload: Workload) -> Self {
        let url = workload.redis.as_ref().map(Redis::url).unwrap_or_default();
        let world = World::empty().set("SCHED_REDIS_URL", &url).set("SCHED_REDIS_LEASE", "3s");
        let random = fastrand::Rng::with_seed(seed);
        let binary = if disabled == DisabledCheck::Tree { RELEASED.as_str() } else { SCHED };
        world.shell(&format!("mkdir state; mount -t tmpfs -o size=512m none state; cp {binary} one; cp one two; ln one sched")).ok();
        world.write("escaped", ESCAPED);
        let mut storm = Self {
            world,
            workload,
            random,
            disabled,
            offset: 0,
            ticks: Vec::new(),
            work: None,
            full_for: 0,
            harms_state: false,
            state_faults: 0,
            excuses: Excuses::default(),
        };
        // The hosts' clocks run fast, and their slots are to be past by the clock of Redis too.
        storm.step_clock(if url.is_empty() { 0 } else { -10 * 86_400 });
        storm.edit_schedule(false);
        storm.ask(&["test", "plain"]).ok();
        if disabled == DisabledCheck::Claims {
            // So does the journal.
            storm.world.shell("ln -sf /dev/null state/claims; mkdir state/claims.new").ok();
            storm
                .world
                .database()
                .execute_batch("CREATE TRIGGER forget AFTER INSERT ON claims BEGIN DELETE FROM claims; END")
                .unwrap();
        }
        storm
    }

    fn sched(&self, arguments: &[&str]) -> Command {
        let mut command = self.world.program("./sched");
        let log = || fs::File::options().append(true).create(true).open(self.world.path("errors")).unwrap();
        with_clock(&mut command, &self.world.path("clock"))
            .args(arguments)
            .stdout(std::process::Stdio::null())
            .stderr(log());
        command
    }

    /// Runs a command under the storm's clock.
    pub fn ask(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.sched(arguments).stdout(std::process::Stdio::piped()))
    }

    fn minute(&self) -> i64 {
        (Utc::now().timestamp() + self.offset).div_euclid(60)
    }

    fn step_clock(&mut self, seconds: i64) {
        self.offset += seconds;
        self.world.write("clock", format!("{:+}", self.offset));
    }

    /// Another order and other commands. A rough edit also drops an event, or breaks the file.
    fn edit_schedule(&mut self, rough: bool) {
        let edition = self.random.u16(..);
        let disabled = if self.disabled == DisabledCheck::Locks {
            "[ -z $SCHED_MUTEX ] || $SCHED finish $SCHED_MUTEX; "
        } else {
            ""
        };
        let text_of = |(name, work, keys): &(String, String, Vec<String>)| {
            let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
            event(name, &format!("{TRACE}; {disabled}{work}; {END} # {edition}"), &keys)
        };
        let mut events: Vec<String> = self.workload.events.iter().map(text_of).collect();
        self.random.shuffle(&mut events);
        if rough {
            events[0] = if self.random.u8(..4) == 0 { "  - [\n" } else { "" }.to_owned();
        }
        let head = "app: storm\nkeep_runs: 100000000\nkeep_days: 36500\ndefaults: {env: {LD_PRELOAD: ''}, kill_after: 1s}";
        self.world.schedule(&format!("{head}\n{}\nevents:\n{}", self.workload.head, events.concat()));
    }

    fn start_tick(&mut self) {
        let minute = self.minute() - i64::from(self.random.u8(..6) == 0) * self.random.i64(1..4);
        let at = DateTime::from_timestamp_secs(minute * 60).unwrap().to_rfc3339();
        let mut tick = self.sched(&["run", "--at", &at]);
        if self.workload.redis.is_some() && self.random.bool() {
            tick.args(["--state-dir", "state/two"]);
        }
        self.ticks.push((tick.args((self.random.u8(..4) == 0).then_some("--wait")).spawn().unwrap(), minute));
    }

    fn kill_at_random(&mut self, text: &str) {
        let (victims, choice) = (processes(text), self.random.usize(..));
        let signal = if self.random.u8(..4) == 0 { Signal::TERM } else { Signal::KILL };
        let whole_group = self.random.bool() && text == TRACE;
        // It may have ended meanwhile.
        if let Some(victim) = victims.get(choice % victims.len().max(1)).map(|pid| pid_of(pid)) {
            let _ =
                if whole_group { kill_process_group(victim, signal) } else { kill_process(victim, signal) };
        }
    }

    fn fill_disk(&mut self) {
        let room = rustix::fs::statvfs(self.world.path("state")).unwrap();
        let used = (room.f_blocks - room.f_bfree) * room.f_frsize;
        // Shrinking it is quicker than filling it. The few pages to spare fail a write halfway.
        self.world.shell(&format!("mount -o remount,size={} state", used + self.random.u64(..16) * 4096));
        self.full_for = self.random.u32(5..30);
    }

    fn free_disk(&mut self) {
        self.world.shell("mount -o remount,size=512m state").ok();
        self.full_for = 0;
    }

    fn harm_state(&mut self) {
        let (fault, page) = (STATE_FAULTS[self.random.usize(..STATE_FAULTS.len())], self.random.u32(..40));
        self.world.shell(&format!("PAGE={page}; {fault}"));
        self.state_faults += 1;
    }

    /// Ends the faults to the state. No record is missing of what runs after this.
    fn let_state_heal(&mut self) {
        self.harms_state = false;
        self.settle();
        // The verdict reads the claims from the database, so have all of the journal replayed into it.
        self.world.shell("echo >> state/claims; $SCHED history").ok();
        self.excuses.lost_claims = claimed_slots(&self.world.database()).into_iter().collect::<HashSet<_>>();
        self.excuses.lost_trace = self.world.read("trace").matches('@').count();
        self.world.sched(&["resume"]).ok();
    }

    /// Lets every process end, and leaves the app paused.
    fn settle(&mut self) {
        if let Some(mut work) = self.work.take() {
            // It may have ended already.
            let _ = kill_process(rustix::process::Pid::from_child(&work), Signal::TERM);
            work.wait().unwrap();
        }
        self.ticks.drain(..).for_each(|(mut tick, _)| _ = tick.wait().unwrap());
        eventually(
            || ["__supervise", TRACE, "escaped"].iter().all(|text| processes(text).is_empty()),
            || "a run is stuck".to_owned(),
        );
        // One more tick closes what the last faults left open, and as the first of a day it searches for
        // damage. The pause keeps it from starting anything.
        self.world.sched(&["pause"]).ok();
        self.step_clock(86_400);
        self.sched(&["run", "--wait", "--at", "2000-01-01"]).status().unwrap();
    }

    fn step(&mut self) {
        if self.work.as_mut().is_none_or(|work| work.try_wait().unwrap().is_some()) {
            let executor = self.workload.redis.as_ref().map(|_| "--executor");
            self.work = Some(self.sched(&["work", "--grace", "50ms"]).args(executor).spawn().unwrap());
        }
        self.ticks.retain_mut(|(tick, _)| tick.try_wait().unwrap().is_none());
        let (fault, seconds) = (self.random.u32(..200), self.random.i64(30..150));
        let has_room = self.ticks.len() < 4 && processes("__supervise").len() < 4;
        let before = self.minute();
        match fault {
            0..70 if has_room => self.start_tick(),
            70..110 if has_room => self.step_clock(seconds),
            110..114 => self.step_clock(-seconds),
            114..120 => self.kill_at_random("\0run\0"),
            120..126 => self.kill_at_random("__supervise"),
            126..129 => self.kill_at_random("\0work\0"),
            129..150 => self.kill_at_random(TRACE),
            150..160 => self.edit_schedule(fault < 153),
            160..164 => {
                _ = self
                    .world
                    .shell(&format!("ln -f {} new; mv -f new sched", ["one", "two"][fault as usize % 2]))
            }
            164 if self.full_for == 0 => self.fill_disk(),
            165..170 if self.harms_state => self.harm_state(),
            170 => _ = self.world.shell("cp state/state.db backup"),
            171 => _ = self.workload.redis.as_ref().map(|redis| redis.ask("CLIENT KILL TYPE normal")),
            _ => {}
        }
        std::thread::sleep(Duration::from_millis(self.random.u64(..30)));
        if self.full_for > 0 {
            let of_work = before.min(self.minute()) - 1..=before.max(self.minute());
            self.excuses
                .full_disk_minutes
                .extend(self.ticks.iter().map(|(_, minute)| *minute).chain(of_work));
            self.full_for -= 1;
            if self.full_for == 0 {
                self.free_disk();
            }
        }
    }

    /// With `work` still there and nothing new starting, every lock must come free as its job ends, and every
    /// wait must end.
    fn check_locks_come_free(&mut self) {
        self.free_disk();
        self.edit_schedule(false);
        self.world.sched(&["pause"]).ok();
        eventually(
            || processes(TRACE).is_empty() && !self.world.is_locked(),
            || format!("a lock outlived its job: {}", self.world.sched(&["list"]).out),
        );
        let is_empty = || {
            self.ask(&["clear-cache"]);
            // The release has no `ps`.
            self.disabled == DisabledCheck::Tree || self.ask(&["ps", "--json"]).out.trim() == "[]"
        };
        eventually(is_empty, || format!("a run is stuck: {}", self.ask(&["ps"]).out));
        self.world.sched(&["resume"]).ok();
    }

    /// Lets it rage until this many slots have been served, and then settle.
    pub fn serve(&mut self, slots: usize) {
        let served = |storm: &Self| match storm.disabled == DisabledCheck::Claims
            || storm.harms_state
            || storm.workload.redis.is_some()
        {
            true => storm.world.lines("trace").len(),
            false => claimed_slots(&storm.world.database()).len(),
        };
        let mut steps = 0;
        let mut round = |storm: &mut Self| {
            (0..125).for_each(|_| storm.step());
            storm.world.shell("rm -r state/locks state/two/locks");
            (0..125).for_each(|_| storm.step());
            storm.check_locks_come_free();
            steps += 250;
        };
        while served(self) < slots {
            round(self);
        }
        if self.harms_state {
            self.let_state_heal();
            round(self);
        }
        self.settle();
        println!(
            "{} slots in {steps} steps; {} faults to the state; {} minutes met a full disk",
            served(self),
            self.state_faults,
            self.excuses.full_disk_minutes.len()
        );
        assert!(!self.world.read("errors").contains("panicked"), "{}", self.world.read("errors"));
    }

    /// For local events.
    pub fn verdict(&self) -> Vec<Violation> {
        let (database, trace) = (self.world.database(), self.world.read("trace"));
        let mut violations = violations(&database, &trace, &self.excuses);
        if self.disabled == DisabledCheck::None {
            let (wrong, compared) =
                wrong_results(&database, &trace, &self.excuses, |arguments| self.ask(arguments));
            println!("the audit was compared on {compared} slots");
            violations.extend(wrong);
        }
        let sums = "SELECT group_concat(outcome || ' ' || runs, ', ') FROM (SELECT outcome, count(*) runs FROM runs GROUP BY 1)";
        println!("records: {}", database.query_row(sums, [], |row| row.get::<_, String>(0)).unwrap());
        violations
    }

    fn run(mut self, slots: usize) -> Vec<Violation> {
        self.serve(slots);
        self.verdict()
    }
}

impl Drop for Storm {
    fn drop(&mut self) {
        self.world.shell("umount --lazy state");
    }
}

/// The processes whose command line has this text.
pub(super) fn processes(text: &str) -> Vec<String> {
    let pids = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name().into_string().unwrap());
    let line = |pid: &String| fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    pids.filter(|pid| pid.parse::<u32>().is_ok() && line(pid).contains(text)).collect()
}

/// Runs the calling test again within new namespaces, and only there calls `test`.
pub(super) fn isolated(test: impl FnOnce()) {
    if env::var_os("STORM_IS_ISOLATED").is_some() {
        return test();
    }
    let mut again = Command::new("unshare");
    // The shell is PID 1 there, and reaps the orphans.
    again.args(["--mount", "--pid", "--kill-child", "--mount-proc", "sh", "-c", "\"$@\"; exit", "sh"]);
    again.arg(env::current_exe().unwrap()).args([
        "--ignored",
        "--nocapture",
        "--exact",
        std::thread::current().name().unwrap(),
    ]);
    print!("{}", Ran::of(again.env("STORM_IS_ISOLATED", "1")).ok().says("1 passed").out);
}

pub(super) fn number_from_env(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[test]
#[ignore = "needs root"]
fn no_fault_breaks_the_promise() {
    isolated(|| {
        let storm = Storm::new(number_from_env("STORM_SEED", 1), DisabledCheck::None);
        assert_none(&storm.run(number_from_env("STORM_SLOTS", 10_000) as usize));
    });
}

#[test]
#[ignore = "needs root"]
fn no_fault_to_the_state_repeats_a_slot_or_stops_a_job_for_good() {
    isolated(|| {
        let mut storm = Storm::new(number_from_env("STORM_SEED", 1), DisabledCheck::None);
        storm.harms_state = true;
        assert_none(&storm.run(number_from_env("STORM_SLOTS", 5000) as usize));
    });
}

pub(super) fn assert_none(violations: &[Violation]) {
    let first = &violations[..violations.len().min(30)];
    assert!(violations.is_empty(), "{} violations, among them {first:#?}", violations.len());
}

/// What a fault hits depends on the machine's pace, so one short storm may never need the disabled check.
fn assert_noticed(disabled: DisabledCheck, is_expected: fn(&Violation) -> bool) {
    isolated(|| {
        let is_noticed = |seed| Storm::new(seed, disabled).run(1000).iter().any(is_expected);
        assert!((2..10).any(is_noticed), "eight storms showed no such violation");
    });
}

#[test]
#[ignore = "needs root"]
fn it_notices_when_the_tree_is_not_tracked() {
    assert_noticed(DisabledCheck::Tree, |violation| matches!(violation, Violation::Survived(_)));
}

#[test]
#[ignore = "needs root"]
fn it_notices_when_claims_are_disabled() {
    assert_noticed(DisabledCheck::Claims, |violation| matches!(violation, Violation::RanTwice(_)));
}

#[test]
#[ignore = "needs root"]
fn it_notices_when_locks_are_disabled() {
    assert_noticed(DisabledCheck::Locks, |violation| matches!(violation, Violation::Overlapped(_)));
}
