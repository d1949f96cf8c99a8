//! Stopping and watching a job's processes.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};

use crate::measure::Target::AtMost;
use crate::measure::{Project, Table, median, succeed};

pub fn run(table: &mut Table) {
    for (what, start) in [("in one group", ""), ("each in its own session", "setsid")] {
        let seconds = median((0..3).map(|_| stop_1000(start)).collect());
        table.check(&format!("Stopping 1,000 processes, {what}"), seconds, "s", AtMost(1.0));
    }
    table.check("Watching 100 jobs with a memory_limit", watch_100(), "% core", AtMost(5.0));
}

fn await_lines(project: &Project, count: usize) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while fs::read_to_string(project.path("started")).unwrap_or_default().lines().count() < count {
        assert!(Instant::now() < deadline, "the jobs did not start");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Seconds from the start of `sched kill` until it has seen the run closed.
fn stop_1000(start: &str) -> f64 {
    let command = format!(
        "command: for n in $(seq 1000); do {start} sh -c 'echo >> started; exec sleep 100' & done; wait"
    );
    let keys = [&command, "cron: '* * * * *'", "run_in_background: true", "without_overlapping: true"];
    let project = Project::new(1, |_| keys.map(String::from).into());
    succeed(project.sched(&["run"]));
    await_lines(&project, 1000);
    let began = Instant::now();
    succeed(project.sched(&["kill", "event-0"]));
    let seconds = began.elapsed().as_secs_f64();
    while wait(WaitOptions::empty()).is_ok() {}
    assert!(began.elapsed() < Duration::from_secs(10), "a process outlived the kill");
    seconds
}

/// The supervisor's share of a core, over 20 s. Each job is a shell and its child.
fn watch_100() -> f64 {
    let keys = [
        "command: echo >> started; sleep 100; true",
        "cron: '* * * * *'",
        "run_in_background: true",
        "memory_limit: 1G",
    ];
    let project = Project::new(100, |_| keys.map(String::from).into());
    let mut tick = project.sched(&["run", "--wait"]).stderr(Stdio::null()).spawn().unwrap();
    await_lines(&project, 100);
    let cpu_seconds = || {
        let stat = fs::read_to_string(format!("/proc/{}/stat", tick.id())).unwrap();
        let ticks: u64 = stat.split(' ').skip(13).take(2).map(|field| field.parse::<u64>().unwrap()).sum();
        ticks as f64 / rustix::param::clock_ticks_per_second() as f64
    };
    let (before, began) = (cpu_seconds(), Instant::now());
    std::thread::sleep(Duration::from_secs(20));
    let share = (cpu_seconds() - before) / began.elapsed().as_secs_f64();
    kill_process(Pid::from_child(&tick), Signal::TERM).unwrap();
    tick.wait().unwrap();
    share * 100.0
}
