//! `sched work`: how promptly it starts a job, what it costs at rest, and whether it grows.

use std::fs;
use std::process::Child;
use std::thread::sleep;
use std::time::{Duration, Instant};

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use rustix::process::{Pid, Signal, kill_process};

use crate::measure::Target::AtMost;
use crate::measure::{Project, Table, idle_cron, median, succeed};

/// A `sched` that stays running until it is dropped.
pub struct Daemon(Child);

impl Daemon {
    pub fn start(mut command: std::process::Command) -> Self {
        Self(command.spawn().unwrap())
    }

    fn proc(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.0.id())
    }

    fn resident_mib(&self) -> f64 {
        let status = fs::read_to_string(self.proc("status")).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
    }

    fn descriptors(&self) -> f64 {
        fs::read_dir(self.proc("fd")).unwrap().count() as f64
    }

    fn cpu_seconds(&self) -> f64 {
        let of_thread = |task: std::io::Result<fs::DirEntry>| {
            let text = fs::read_to_string(task.unwrap().path().join("schedstat")).unwrap();
            text.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9
        };
        fs::read_dir(self.proc("task")).unwrap().map(of_thread).sum()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
        self.0.wait().unwrap();
    }
}

const DELAY_PROBE: &str = "date \"+$SCHED_SLOT %s.%N\" >> starts";

/// Starts the same job with no scheduler, at the half seconds so that the two do not meet.
fn bare_timer(project: &Project, slots: i64) {
    let first = Utc::now().trunc_subsecs(0) + TimeDelta::milliseconds(1500);
    for slot in (0..slots).map(|number| first + TimeDelta::seconds(number)) {
        let mut job = project.program("/bin/sh");
        job.args(["-c", DELAY_PROBE]).env("SCHED_SLOT", slot.to_rfc3339());
        sleep((slot - Utc::now()).to_std().unwrap_or_default());
        succeed(job);
    }
}

/// An event that notes each second's slot and the moment at which its own `date` ran.
pub fn delay_probe_keys() -> Vec<String> {
    vec![format!("command: {DELAY_PROBE}"), "frequency: everySecond".to_owned()]
}

/// The median of what that event noted, in milliseconds.
pub fn median_delay(project: &Project) -> f64 {
    let delay = |line: &str| {
        let (slot, start) = line.split_once(' ').unwrap();
        (start.parse::<f64>().unwrap()
            - DateTime::parse_from_rfc3339(slot).unwrap().timestamp_millis() as f64 / 1000.0)
            * 1000.0
    };
    median(fs::read_to_string(project.path("starts")).unwrap().lines().map(delay).collect())
}

pub fn run(table: &mut Table) {
    let [project, bare] = [1, 0].map(|count| Project::new(count, |_| delay_probe_keys()));
    let daemon = Daemon::start(project.sched(&["work"]));
    bare_timer(&bare, 60);
    drop(daemon);
    let [ours, floor] = [&project, &bare].map(median_delay);
    table.check("From the slot to the job's own clock reading", ours, "ms", AtMost(5.0));
    table.figure("  a bare timer", floor, "ms");
    table.check("  the bare timer", ours / floor, "times", AtMost(1.5));

    let project = Project::new(1000, |number| vec![format!("cron: \"{}\"", idle_cron(number))]);
    let daemon = Daemon::start(project.sched(&["work"]));
    sleep(Duration::from_secs(2));
    let before = daemon.cpu_seconds();
    sleep(Duration::from_secs(60));
    table.check(
        "Idle with 1,000 events: share of a core",
        (daemon.cpu_seconds() - before) / 60.0 * 100.0,
        "%",
        AtMost(0.1),
    );
    table.check("  memory", daemon.resident_mib(), "MiB", AtMost(12.0));
}

pub fn soak(table: &mut Table) {
    let keys = |number| {
        vec![
            format!("command: echo {number}"),
            "frequency: everySecond".to_owned(),
            format!("without_overlapping: {}", number % 2 == 0),
        ]
    };
    let project = Project::new(400, keys);
    let daemon = Daemon::start(project.sched(&["work"]));
    sleep(Duration::from_secs(2));
    // The least of several looks, so that no job that happens to be running counts.
    let at_rest_after = |runs| {
        while project.successes() < runs {
            sleep(Duration::from_millis(500));
        }
        let (start, mut least) = (Instant::now(), (f64::MAX, f64::MAX));
        while start.elapsed() < Duration::from_secs(3) {
            least = (least.0.min(daemon.resident_mib()), least.1.min(daemon.descriptors()));
            sleep(Duration::from_millis(20));
        }
        least
    };
    let (early, late) = (at_rest_after(20_000), at_rest_after(100_000));
    table.figure("Memory after 20,000 runs", early.0, "MiB");
    table.check("  after 100,000", late.0, "MiB", AtMost((early.0 * 1.1).ceil()));
    table.check("Open descriptors after 100,000 runs (bound: after 20,000)", late.1, "", AtMost(early.1));
}
