//! The storm's course: rounds of random steps, each of which starts something or breaks something.

use std::time::Duration;

use rustix::process::{Signal, kill_process, kill_process_group};

use super::super::namespaces::processes;
use super::evidence::{Evidence, Excuses, count_claims};
use super::host::Host;
use super::trace::{BEGIN, HARMED};
use super::workload::{Disabled, Edit, Workload};
use crate::fleet::Redis;
use crate::world::{pid_of, rfc3339};

#[derive(Clone, Copy)]
enum Step {
    Tick,
    /// A minute later.
    NextTick,
    ClockAhead,
    Backfill,
    Backup,
    Cause(Fault),
}

#[derive(Clone, Copy)]
enum Fault {
    /// A process whose command line has this text.
    Kill(&'static str),
    ClockBack,
    Schedule(Edit),
    Generator(Edit),
    /// This copy takes its place.
    Binary(&'static str),
    FullDisk,
    /// Those to Redis are cut.
    Connections,
    State,
}

/// Each with its weight.
const STEPS: [(usize, Step); 22] = [
    (10, Step::Tick),
    (12, Step::NextTick),
    (3, Step::ClockAhead),
    (25, Step::Backfill),
    (2, Step::Backup),
    (3, Step::Cause(Fault::Kill("\0run\0"))),
    (4, Step::Cause(Fault::Kill("__supervise"))),
    (3, Step::Cause(Fault::Kill("\0work\0"))),
    (6, Step::Cause(Fault::Kill("\0backfill\0"))),
    (50, Step::Cause(Fault::Kill(BEGIN))),
    (2, Step::Cause(Fault::ClockBack)),
    (12, Step::Cause(Fault::Schedule(Edit::Whole))),
    (2, Step::Cause(Fault::Schedule(Edit::Partial))),
    (1, Step::Cause(Fault::Schedule(Edit::Broken))),
    (2, Step::Cause(Fault::Generator(Edit::Whole))),
    (4, Step::Cause(Fault::Generator(Edit::Partial))),
    (3, Step::Cause(Fault::Generator(Edit::Broken))),
    (2, Step::Cause(Fault::Binary("one"))),
    (2, Step::Cause(Fault::Binary("two"))),
    (1, Step::Cause(Fault::FullDisk)),
    (1, Step::Cause(Fault::Connections)),
    (6, Step::Cause(Fault::State)),
];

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

pub struct Storm {
    pub host: Host,
    pub workload: Workload,
    pub seed: u64,
    pub faults: usize,
    pub state_faults: usize,
    random: fastrand::Rng,
    /// Steps until the disk is freed.
    full_for: u32,
    /// Whether it also damages and deletes the state.
    harms_state: bool,
    excuses: Excuses,
}

impl Storm {
    /// It has room for this many slots.
    pub fn new(seed: u64, workload: Workload, redis: Option<Redis>, slots: usize) -> Self {
        let mut storm = Self {
            host: Host::new(workload.is_for_release(), redis, slots),
            workload,
            seed,
            faults: 0,
            state_faults: 0,
            random: fastrand::Rng::with_seed(seed),
            full_for: 0,
            harms_state: false,
            excuses: Excuses::default(),
        };
        storm.edit_schedule(Edit::Whole);
        storm.edit_generator(Edit::Whole);
        // These make the stores, and leave the generator's first answer in them.
        let host = &storm.host;
        host.ask(&["test", "plain"]).ok();
        host.redis.iter().for_each(|_| _ = host.ask(&["list", "--state-dir", "state/two"]).ok());
        host.world.write("trace", "");
        if storm.workload.lacks(Disabled::Claims) {
            // The journal must forget them too.
            host.world.shell("ln -sf /dev/null state/claims; mkdir state/claims.new").ok();
            let forget = "CREATE TRIGGER forget AFTER INSERT ON claims BEGIN DELETE FROM claims; END";
            host.world.database().execute_batch(forget).unwrap();
        }
        if storm.workload.lacks(Disabled::Results) {
            let swap = "CREATE TRIGGER swap AFTER INSERT ON slot_results BEGIN
                UPDATE slot_results SET results = replace(results, 't', 's') WHERE event = new.event; END";
            host.world.database().execute_batch(swap).unwrap();
        }
        storm
    }

    /// Goes on until this many slots have been claimed in all.
    pub fn serve(&mut self, slots: usize) {
        let (before, mut rounds) = (self.served().unwrap_or(0), 0);
        let mut served = before;
        while rounds == 0 || served < slots {
            // A count reads all the claims, so it is made only when half of the rest should be done.
            let for_rest = slots.saturating_sub(served) * rounds / (served - before).max(1);
            let batch = (for_rest / 2).clamp(1, rounds.max(1));
            (0..batch).for_each(|_| self.round());
            rounds += batch;
            served = served.max(self.served().unwrap_or(0));
        }
    }

    /// The same with faults to the state. No record is missing of what runs after this.
    pub fn serve_harming_state(&mut self, slots: usize) {
        self.harms_state = true;
        self.serve(slots);
        self.harms_state = false;
        self.host.settle();
        // The verdict reads the claims from the database, so have all of the journal replayed into it.
        self.host.world.shell("echo >> state/claims").ok();
        self.host.ask(&["history"]).ok();
        self.excuses.harmed_until = self.host.now() - 3600;
        self.host.ask(&["resume"]).ok();
    }

    pub fn settle(&mut self) -> Evidence {
        self.host.settle();
        let errors = self.host.world.read("errors");
        assert_eq!(errors.lines().find(|line| line.contains("panicked")), None);
        Evidence::gather(&self.host, std::mem::take(&mut self.excuses))
    }

    /// `None` while the database is damaged.
    fn served(&self) -> Option<usize> {
        match self.workload.lacks(Disabled::Claims) || self.host.redis.is_some() {
            true => Some(self.host.world.read("trace").matches("@ begin").count()),
            false => count_claims(&self.host.world),
        }
    }

    fn round(&mut self) {
        (0..60).for_each(|_| self.step());
        self.host.world.shell("rm -r state/locks state/two/locks state/state.db.damaged-*");
        self.faults += 1;
        (0..60).for_each(|_| self.step());
        self.free_disk();
        self.edit_schedule(Edit::Whole);
        self.edit_generator(Edit::Whole);
        self.host.await_fewer_ticks(2);
        self.host.check_locks_come_free(!self.workload.is_for_release());
    }

    /// A step waits until the host can take it, so that a slow machine gets no more faults for each slot.
    fn step(&mut self) {
        self.host.reap();
        let before = self.host.minute();
        let steps = STEPS.into_iter().flat_map(|(weight, step)| std::iter::repeat_n(step, weight));
        let step = self.random.choice(Vec::from_iter(steps)).unwrap();
        if matches!(step, Step::Tick | Step::NextTick | Step::ClockAhead) {
            self.note_full_disk(before);
            self.host.await_fewer_ticks(3);
        }
        match step {
            Step::Tick => self.start_tick(),
            Step::NextTick => {
                self.host.step_clock(60);
                self.start_tick();
            }
            Step::ClockAhead => self.host.step_clock(self.random.i64(30..150)),
            Step::Backfill if self.host.backfills.len() < 3 && !self.workload.is_for_release() => {
                self.backfill()
            }
            Step::Backup if self.harms_state => _ = self.host.world.shell("cp state/state.db backup"),
            Step::Cause(fault) => self.faults += usize::from(self.cause(fault)),
            Step::Backfill | Step::Backup => {}
        }
        std::thread::sleep(Duration::from_millis(self.random.u64(..30)));
        self.note_full_disk(before);
        if self.full_for == 1 {
            self.free_disk();
        }
        self.full_for = self.full_for.saturating_sub(1);
    }

    fn note_full_disk(&mut self, minute_before: i64) {
        if self.full_for > 0 {
            let of_work = minute_before.min(self.host.minute()) - 1..=minute_before.max(self.host.minute());
            let minutes = self.host.ticks.iter().map(|(_, minute)| *minute).chain(of_work);
            self.excuses.full_disk_minutes.extend(minutes);
        }
    }

    /// Says whether there was anything for it to hit.
    fn cause(&mut self, fault: Fault) -> bool {
        match fault {
            Fault::Kill(text) => return self.kill_at_random(text),
            Fault::ClockBack => self.host.step_clock(-self.random.i64(30..150)),
            Fault::Schedule(edit) => self.edit_schedule(edit),
            Fault::Generator(edit) => self.edit_generator(edit),
            Fault::Binary(copy) => _ = self.host.world.shell(&format!("ln -f {copy} new; mv -f new sched")),
            Fault::FullDisk if self.full_for == 0 => {
                self.host.fill_disk(self.random.u64(..16));
                self.full_for = self.random.u32(5..30);
            }
            Fault::Connections => {
                return self.host.redis.as_ref().map(|redis| redis.ask("CLIENT KILL TYPE normal")).is_some();
            }
            Fault::State if self.harms_state => self.harm_state(),
            Fault::FullDisk | Fault::State => return false,
        }
        true
    }

    fn start_tick(&mut self) {
        let minute = self.host.minute() - i64::from(self.random.u8(..6) == 0) * self.random.i64(1..4);
        let mut flags = Vec::from_iter((self.random.u8(..4) == 0).then_some("--wait"));
        if self.host.redis.is_some() && self.random.bool() {
            flags.extend(["--state-dir", "state/two"]);
        }
        self.host.start_tick(minute, &flags);
    }

    /// Of the last few minutes, in which ticks may still be at work.
    fn backfill(&mut self) {
        let since = rfc3339(self.host.now() - self.random.i64(60..400));
        let mut arguments = vec![self.workload.any_name(&mut self.random), "--since", &since];
        arguments.extend((self.random.u8(..4) > 0).then_some("--keep-going"));
        arguments.extend(self.workload.lacks(Disabled::Gaps).then_some("--again"));
        let at_once = if self.random.u8(..3) == 0 { 2 } else { 1 };
        (0..at_once).for_each(|_| self.host.start_backfill(&arguments));
    }

    fn edit_schedule(&mut self, edit: Edit) {
        self.host.world.schedule(&self.workload.schedule(&mut self.random, edit));
    }

    fn edit_generator(&mut self, edit: Edit) {
        self.host.world.write("generator", self.workload.generator(&mut self.random, edit));
    }

    fn kill_at_random(&mut self, text: &str) -> bool {
        let (victims, choice) = (processes(text), self.random.usize(..));
        let signal = if self.random.u8(..4) == 0 { Signal::TERM } else { Signal::KILL };
        let kill = if self.random.bool() && text == BEGIN { kill_process_group } else { kill_process };
        // It may have ended meanwhile.
        victims.get(choice % victims.len().max(1)).is_some_and(|pid| kill(pid_of(pid), signal).is_ok())
    }

    fn free_disk(&mut self) {
        self.host.free_disk();
        self.full_for = 0;
    }

    fn harm_state(&mut self) {
        self.excuses.note_records(&self.host.world);
        let (number, page) = (self.random.usize(..STATE_FAULTS.len()), self.random.u32(..40));
        let fault = STATE_FAULTS[number];
        self.host.world.shell(&format!("FAULT={number}; PAGE={page}; {HARMED}; {fault}; {HARMED}"));
        self.state_faults += 1;
    }
}
