//! The host that the storm befalls: its folder and clock, and the processes that serve its schedule.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use chrono::Utc;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::super::long_runs::{binary, keep_if_failing};
use super::super::namespaces::processes;
use super::trace::{BEGIN, ESCAPED};
use crate::clock::with_clock;
use crate::fleet::Redis;
use crate::upgrade::RELEASED;
use crate::world::{Ran, World, eventually, rfc3339};

pub struct Host {
    pub world: World,
    /// With it, ticks come from two state folders, and `work` is an executor.
    pub redis: Option<Redis>,
    /// How far the clock of every `sched` is set off, in seconds.
    offset: i64,
    /// The size of the state's volume, in bytes.
    volume: u64,
    /// Each with the minute that it serves.
    pub ticks: Vec<(Child, i64)>,
    pub backfills: Vec<Child>,
    work: Option<Child>,
}

impl Host {
    pub fn new(is_release: bool, redis: Option<Redis>, slots: usize) -> Self {
        let url = redis.as_ref().map(Redis::url).unwrap_or_default();
        let binary = if is_release { RELEASED.clone() } else { binary() };
        let world =
            World::empty().set("SCHED_REDIS_URL", &url).set("SCHED_REDIS_LEASE", "3s").set("SCHED", &binary);
        let volume = (512 << 20) + 4096 * slots as u64;
        world.shell(&format!("mkdir state; mount -t tmpfs -o size={volume} none state")).ok();
        world.shell("cp \"$SCHED\" one; cp one two; ln one sched").ok();
        world.write("escaped", ESCAPED);
        let mut host =
            Self { world, redis, offset: 0, volume, ticks: Vec::new(), backfills: Vec::new(), work: None };
        // The hosts' clocks run fast, and their slots are to be past by the clock of Redis too.
        host.step_clock(if url.is_empty() { 0 } else { -10 * 86_400 });
        host
    }

    fn sched(&self, arguments: &[&str]) -> Command {
        let mut command = self.world.program("./sched");
        let log = fs::File::options().append(true).create(true).open(self.world.path("errors")).unwrap();
        with_clock(&mut command, &self.world.path("clock")).args(arguments).stdout(Stdio::null()).stderr(log);
        command
    }

    /// Runs a command under the host's clock.
    pub fn ask(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.sched(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()))
    }

    pub fn now(&self) -> i64 {
        Utc::now().timestamp() + self.offset
    }

    pub fn minute(&self) -> i64 {
        self.now().div_euclid(60)
    }

    pub fn step_clock(&mut self, seconds: i64) {
        self.offset += seconds;
        self.world.write("clock", format!("{:+}", self.offset));
    }

    pub fn start_tick(&mut self, minute: i64, flags: &[&str]) {
        let tick = self.sched(&["run", "--at", &rfc3339(minute * 60)]).args(flags).spawn().unwrap();
        self.ticks.push((tick, minute));
    }

    pub fn start_backfill(&mut self, arguments: &[&str]) {
        let backfill = self.sched(&["backfill", "--param", "by=backfill"]).args(arguments).spawn().unwrap();
        self.backfills.push(backfill);
    }

    /// Forgets the processes that have ended, and starts `work` again if it is among them.
    pub fn reap(&mut self) {
        if self.work.as_mut().is_none_or(|work| work.try_wait().unwrap().is_some()) {
            let executor = self.redis.as_ref().map(|_| "--executor");
            self.work = Some(self.sched(&["work", "--grace", "50ms"]).args(executor).spawn().unwrap());
        }
        self.ticks.retain_mut(|(tick, _)| tick.try_wait().unwrap().is_none());
        self.backfills.retain_mut(|backfill| backfill.try_wait().unwrap().is_none());
    }

    /// It waits for as long as jobs go on.
    pub fn await_fewer_ticks(&mut self, limit: usize) {
        let trace = self.world.path("trace");
        let length = || fs::metadata(&trace).unwrap().len();
        let mut has_room = || {
            self.reap();
            self.ticks.len() < limit && processes("__supervise").len() < 2 * limit
        };
        while !has_room() {
            let before = length();
            std::thread::sleep(Duration::from_millis(20));
            eventually(|| has_room() || length() > before, || "a tick or a supervisor is stuck".to_owned());
        }
    }

    /// Shrinking it is quicker than filling it. A few pages to spare fail a write halfway.
    pub fn fill_disk(&self, spare_pages: u64) {
        let room = rustix::fs::statvfs(self.world.path("state")).unwrap();
        let used = (room.f_blocks - room.f_bfree) * room.f_frsize;
        self.world.shell(&format!("mount -o remount,size={} state", used + spare_pages * 4096));
    }

    pub fn free_disk(&self) {
        self.world.shell(&format!("mount -o remount,size={} state", self.volume)).ok();
    }

    /// With `work` still there and nothing new starting, every lock must come free as its job ends, and every
    /// wait must end.
    pub fn check_locks_come_free(&self, has_ps: bool) {
        self.ask(&["pause"]).ok();
        // It fails while the database is being rebuilt.
        let listed = || serde_json::from_str::<Vec<Value>>(&self.ask(&["list", "--json"]).out).ok();
        let is_locked = |event: &Value| event["locked"] == true;
        eventually(
            || {
                [BEGIN, "\0backfill\0"].iter().all(|text| processes(text).is_empty())
                    && listed().is_some_and(|events| !events.iter().any(is_locked))
            },
            || format!("a lock outlived its job: {}{}", self.ask(&["list"]).out, self.ask(&["ps"]).out),
        );
        let is_empty = || {
            self.ask(&["clear-cache"]);
            !has_ps || self.ask(&["ps", "--json"]).out.trim() == "[]"
        };
        eventually(is_empty, || format!("a run is stuck: {}", self.ask(&["ps"]).out));
        self.ask(&["resume"]).ok();
    }

    /// Lets every process end, and leaves the app paused and the clock a day later.
    pub fn settle(&mut self) {
        if let Some(mut work) = self.work.take() {
            // It may have ended already.
            let _ = kill_process(Pid::from_child(&work), Signal::TERM);
            work.wait().unwrap();
        }
        let children = self.ticks.drain(..).map(|(tick, _)| tick).chain(self.backfills.drain(..));
        children.for_each(|mut child| _ = child.wait().unwrap());
        eventually(
            || ["__supervise", BEGIN, "escaped"].iter().all(|text| processes(text).is_empty()),
            || "a run is stuck".to_owned(),
        );
        // One more tick closes what the last faults left open, and as the first of a day it searches for
        // damage. The pause keeps it from starting anything.
        self.ask(&["pause"]).ok();
        self.step_clock(86_400);
        self.sched(&["run", "--wait", "--at", "2000-01-01"]).status().unwrap();
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        keep_if_failing(&self.world);
        self.world.shell("umount --lazy state");
    }
}
